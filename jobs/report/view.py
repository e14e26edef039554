"""The words, charts and frames of one analysis, made once for the page, the deck and the files."""

from functools import cached_property

from hpe.jobs.report import charts, text, wording
from hpe.jobs.report.figures import Analysis
from hpe.jobs.report.text import Row

FRAMES_IN_A_STRIP = 6
MAX_NAMES = 3
"""An ad that is ahead of more ads than this lists their numbers in the ranking."""


class View:
    def __init__(self, analysis: Analysis, frames: dict[str, dict[int, bytes]]) -> None:
        """`frames` has, for some ads, a JPEG of each second."""
        self.analysis, self._frames = analysis, frames
        self.title = text.titles(analysis.ads)
        self.subject, self.scope = wording.subject(analysis), wording.scope(analysis)
        self.headline, self.findings = wording.headline(analysis), wording.findings(analysis)
        self.curves = charts.of_ads(analysis)
        self.overlaid, self.trend = charts.overlaid(analysis, self.curves), charts.trend(analysis)

    @property
    def bullets(self) -> list[str]:
        """The findings that the headline has not already given."""
        said = None if self.analysis.about.named_pair else wording.winner(self.analysis)
        return [own.text for own in self.findings if (own.kind, own.subject) != ("ahead_of", said)]

    @cached_property
    def ads(self) -> list[Row]:
        """The ads that had a viewer, each with all that is said of it."""
        analysis = self.analysis
        rows = analysis.ads.dropna(subset="attention_rate")
        rows = rows.merge(analysis.standings.astype({"number": "Int64"}), how="left")
        clear = analysis.comparisons[analysis.comparisons.clear]
        ahead_of, behind = clear.groupby("a").b.agg(list), clear.groupby("b").a.agg(list)
        ads = text.rows(rows.merge(analysis.reach, how="left"))
        by_id: dict[str, Row] = {ad["ad_id"]: ad | {"turns": [], "wear_out": []} for ad in ads}
        for row in text.rows(analysis.turns):
            by_id[row["ad_id"]]["turns"].append(row)
        for row in text.rows(analysis.ad_wear_out[analysis.ad_wear_out.clear]):
            by_id[row["ad_id"]]["wear_out"].append(row)
        for ad_id, ad in by_id.items():
            ad["title"] = self.title[ad_id]
            for name, others in ("ahead_of", ahead_of), ("behind", behind):
                ad[name] = self._named(others.get(ad_id, []), ad[name])
        return list(by_id.values())

    def _named(self, ad_ids: list[str], numbers: str) -> str | None:
        if len(ad_ids) > MAX_NAMES:
            return f"{len(ad_ids)} ads: nos. {numbers}"
        return text.listed([self.title[ad_id] for ad_id in ad_ids]) if ad_ids else None

    def strip(self, ad_id: str) -> list[tuple[int, bytes | None]]:
        """Return the second and the frame at the middle of each equal part of the ad's curve."""
        frames, count = self._frames.get(ad_id), len(self.curves[ad_id].series[0].values)
        parts = min(FRAMES_IN_A_STRIP, count)
        seconds = [int((part + 0.5) * count / parts) for part in range(parts)]
        return [(second, frames.get(second)) for second in seconds] if frames else []

    def scene(self, ad_id: str, second: int) -> bytes | None:
        """Return what was on screen at this second."""
        return self._frames.get(ad_id, {}).get(second)

    def cuts(self) -> list[Row]:
        """Return each cut with its verdict: those that were asked for first, then findings."""
        found = []
        for cut, rows in wording.cut_rows(self.analysis).items():
            is_clear, verdict = wording.cut_verdict(self.analysis, cut, rows)
            is_named = cut in self.analysis.about.named_cuts
            known = rows if is_named else rows.dropna(subset="starter_attention_low")
            found.append(
                {"name": cut, "verdict": verdict, "is_clear": is_clear, "is_named": is_named}
                | {"rows": text.rows(known.dropna(subset="starter_attention"))}
                | {"left_out": len(rows) - known.starter_attention.count()}
            )
        return sorted(found, key=lambda cut: (not cut["is_named"], not cut["is_clear"]))

    def delivery(self) -> list[Row]:
        """Return reach and costs: of all the ads, then of each. A row has one currency."""
        analysis = self.analysis
        rated = analysis.ads.dropna(subset="attention_rate").ad_id
        table = analysis.reach.merge(analysis.spend, how="left")
        order = table.ad_id.map({ad_id: place for place, ad_id in enumerate(rated)})
        table = table.assign(order=order)[table.ad_id.isna() | order.notna()]
        rows = text.rows(table.sort_values("order", na_position="first", kind="stable"))
        return [row | {"title": self.title.get(row["ad_id"], "All these ads")} for row in rows]
