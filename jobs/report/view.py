"""The words, charts and frames of one analysis, made once for the page, the deck and the files."""

from functools import cached_property
from typing import NamedTuple

from hpe.jobs.metrics.claims import ALL_LENGTHS
from hpe.jobs.metrics.money import PRICE
from hpe.jobs.report import charts, text, wording
from hpe.jobs.report.figures import Analysis
from hpe.jobs.report.text import Row, percent

FRAMES_IN_A_STRIP = 6
MAX_ADS_SHOWN, MAX_ADS_OF_A_CLIENT = 24, 120
"""So many ads have their own entry. The workbook has them all."""


class KeyFigure(NamedTuple):
    value: str
    label: str
    note: str
    term: str
    """Its entry among the page's terms."""


class View:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.title = analysis, text.titles(analysis.ads)
        self.frames: dict[str, dict[int, bytes]] = {}
        """For some ads, a JPEG of each second."""
        self.subject, self.scope = wording.subject(analysis), wording.scope(analysis)
        self.headline, self.findings = wording.headline(analysis), wording.findings(analysis)
        self.recommendations = wording.recommendations(analysis, self.headline, self.findings)
        shown = self.featured(
            MAX_ADS_OF_A_CLIENT if analysis.about.is_for_a_client else MAX_ADS_SHOWN
        )
        self.curves, self.trend = charts.of_ads(analysis, shown), charts.trend(analysis)
        self.overlaid = charts.overlaid(analysis, self.curves)
        self.ranking = charts.ranking(analysis)
        self.cut_charts, self.buy_charts = charts.of_cuts(analysis), charts.of_buys(analysis)

    def featured(self, count: int) -> list[str]:
        """Choose the ads to show in full: those named or with a finding, and then the highest."""
        rated = self.analysis.ads.dropna(subset="attention_rate").ad_id.tolist()
        about_ads = [
            finding.subject for finding in self.findings if finding.kind not in ("cut", "move")
        ]
        wanted = [*(self.analysis.about.named_pair or ()), *rated[:1], *about_ads, *rated]
        known = set(rated)
        chosen = set([ad_id for ad_id in dict.fromkeys(wanted) if ad_id in known][:count])
        return [ad_id for ad_id in rated if ad_id in chosen]

    @property
    def other_findings(self) -> list[str]:
        """Those about an ad that neither the headline nor a recommendation has given."""
        of_ads = (
            finding
            for finding in self.findings
            if finding.subject in self.title and finding.kind not in ("cut", "move")
        )
        said = ("ahead_of", self.headline.winner)
        return [
            finding.text
            for finding in of_ads
            if (finding.kind, finding.subject) != said and finding not in self.recommendations
        ]

    @property
    def moves(self) -> dict[str, str]:
        """What a move of money would gain, for each kind of buy in which one clearly would."""
        return {
            finding.subject: f"{finding.advice} {finding.text}"
            for finding in self.findings
            if finding.kind == "move"
        }

    @cached_property
    def key_figures(self) -> list[KeyFigure]:
        analysis, found = self.analysis, []
        for row in text.rows(analysis.overall):
            found.append(
                KeyFigure(
                    percent(row["starter_attention"]),
                    "of the ads was watched",
                    text.interval(row, "starter_attention"),
                    "watched",
                )
            )
        for row in text.rows(
            analysis.benchmark[
                (analysis.benchmark.length == ALL_LENGTHS) & analysis.benchmark.separable
            ]
        ):
            note = f"{wording.benchmark(row)}: {text.interval(row, 'difference')}"
            found.append(
                KeyFigure(
                    text.points(row["difference"]),
                    "points against other advertisers",
                    note,
                    "benchmark",
                )
            )
        for row in text.rows(analysis.frequency[:1] if found else analysis.frequency[:0]):
            found.append(
                KeyFigure(
                    percent(row["reach"]),
                    "of homes paid attention",
                    text.interval(row, "reach"),
                    "reach",
                )
            )
        for row in text.rows(analysis.spend[analysis.spend.ad_id.isna()].nlargest(1, "spend")):
            spent = text.money(row["spend"], row["currency"])
            priced = KeyFigure(
                text.money(row[PRICE], row["currency"]),
                "for 1,000 attentive seconds",
                f"{spent} spent",
                "price",
            )
            found.append(
                priced
                if row[PRICE]
                else KeyFigure(spent, "spent", text.counted(row["spots"], "spot"), "price")
            )
        return found

    @cached_property
    def ads(self) -> list[Row]:
        """The ads that have an entry, each with all that is said of it."""
        analysis = self.analysis
        rows = analysis.ads[analysis.ads.ad_id.isin(list(self.curves))]
        rows = rows.merge(analysis.standings.astype({"number": "Int64"}), how="left")
        costs = analysis.spend.sort_values("spend").drop_duplicates("ad_id", keep="last")
        ads = text.rows(rows.merge(analysis.reach, how="left").merge(costs, how="left"))
        turns = analysis.turns.groupby("ad_id").indices
        return [
            ad
            | {
                "title": self.title[ad["ad_id"]],
                "turns": text.rows(analysis.turns.iloc[turns.get(ad["ad_id"], [])]),
            }
            for ad in ads
        ]

    @staticmethod
    def figures(ad: Row) -> list[KeyFigure]:
        """Return the five that say most about an ad, of those that it has."""
        every = [
            ("adjusted_attention", percent, "In the same slots", text.interval(ad), "adjusted"),
            (
                "starter_attention",
                percent,
                "As it ran",
                text.interval(ad, "starter_attention"),
                "watched",
            ),
            ("attentive_s_per_starter", lambda s: f"{s:.1f} s", "Attentive seconds", "", "seconds"),
            (
                "brand_attentive_s",
                lambda s: f"{s:.1f} s",
                "On the brand",
                f"of {ad['brand_s'] or 0:g} s",
                "brand",
            ),
            (
                PRICE,
                lambda cost: text.money(cost, ad["currency"]),
                "For 1,000 attentive seconds",
                "",
                "price",
            ),
            ("tune_away_rate", percent, "Changed channel", "", "zapped"),
            ("attentive_reach", percent, "Homes that paid attention", "", "reach"),
            ("capture", percent, "First 3 seconds", "", "capture"),
        ]
        return [
            KeyFigure(write(ad[name]), *rest)
            for name, write, *rest in every
            if ad[name] is not None
        ][:5]

    def strip(self, ad_id: str) -> list[tuple[int, bytes | None]]:
        """Return the second and the frame at the middle of each equal part of the ad's curve."""
        frames, count = self.frames.get(ad_id), self.curves[ad_id].count
        parts = min(FRAMES_IN_A_STRIP, count)
        seconds = [int((part + 0.5) * count / parts) for part in range(parts)]
        return [(second, frames.get(second)) for second in seconds] if frames else []

    @cached_property
    def cuts(self) -> list[Row]:
        """Each cut with its verdict. One is drawn if it was asked for or has a finding."""
        found = []
        for cut, rows in wording.cut_rows(self.analysis).items():
            is_clear, verdict = wording.cut_verdict(self.analysis, cut, rows)
            is_named = cut in self.analysis.about.named_cuts
            chart = self.cut_charts.get(cut) if is_named or is_clear else None
            found.append(
                {
                    "title": wording.cut_title(cut),
                    "verdict": verdict,
                    "chart": chart,
                    "is_named": is_named,
                }
            )
        return sorted(found, key=lambda cut: not cut["is_named"])
