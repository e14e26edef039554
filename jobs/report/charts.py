"""What each chart shows. The page, the image files and the deck each draw these in their way."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from hpe.jobs.metrics.claims import ALL_LENGTHS
from hpe.jobs.metrics.money import PRICE
from hpe.jobs.report import text, wording
from hpe.jobs.report.figures import Analysis

BLUE, GREEN, ORANGE, GREY = "#2f6fbe", "#1d8a5a", "#d2691e", "#8892a0"
MAX_BARS = 16


@dataclass(frozen=True)
class Series:
    label: str
    colour: str
    values: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class Lines:
    title: str
    series: list[Series]
    dates: list[str] = field(default_factory=list)
    """One for each value. Without them, the values are an ad's seconds."""
    falls: list[int] = field(default_factory=list)
    """The seconds at which it clearly loses viewers."""

    @property
    def count(self) -> int:
        return max(len(series.values) for series in self.series)


@dataclass(frozen=True)
class Bars:
    title: str
    labels: list[str]
    series: Series
    colours: list[str]
    written: list[str]
    """Each value, as it is printed."""
    notes: list[str]
    as_measured: np.ndarray | None = None
    is_share: bool = True

    @property
    def labels_with_notes(self) -> list[str]:
        both = zip(self.labels, self.notes, strict=True)
        return [f"{label} ({note})" if note else label for label, note in both]

    @property
    def top(self) -> float:
        """Where the scale ends. A price's interval may be far longer than is worth drawing."""
        most = np.nanmax(self.series.values)
        return (
            1
            if self.is_share
            else float(np.clip(np.nanmax([most, *self.series.high]), most, 1.5 * most))
        )


def _series(
    label: str, colour: str, rows: pd.DataFrame, column: str = "starter_attention"
) -> Series:
    ends = rows.reindex(columns=[f"{column}{end}" for end in ("", "_low", "_high")])
    return Series(label, colour, *ends.to_numpy(float).T)


def of_ads(analysis: Analysis, ad_ids: list[str]) -> dict[str, Lines]:
    title, found, usual = text.titles(analysis.ads), {}, analysis.usual_seconds
    curves = analysis.ad_seconds[analysis.ad_seconds.ad_id.isin(ad_ids)]
    for ad in text.rows(analysis.ads[analysis.ads.ad_id.isin(ad_ids)]):
        rows = curves[curves.ad_id == ad["ad_id"]].set_index("second")
        seconds = range(max(rows.index.max() + 1, math.ceil(ad["duration_s"] - 0.002)))
        rows = rows.reindex(seconds)
        series = [_series("Watching", BLUE, rows)]
        if rows.starter_attention.isna().all():
            series = [_series("Watching, of those in the room", BLUE, rows, "attention_rate")]
        others = usual[usual.duration_s == round(ad["duration_s"])].set_index("second")
        if len(others):
            whose = "Other advertisers'" if analysis.about.is_for_a_client else "All"
            series.append(
                _series(f"{whose} {ad['duration_s']:.0f} s ads", GREY, others.reindex(seconds))
            )
        if ad["tune_away_rate"]:
            series.append(_series("Changed channel", ORANGE, rows, "tune_away_rate"))
        falls = analysis.turns[
            (analysis.turns.ad_id == ad["ad_id"]) & (analysis.turns.difference < 0)
        ]
        found[ad["ad_id"]] = Lines(title[ad["ad_id"]], series, falls=falls.second.tolist())
    return found


def overlaid(analysis: Analysis, curves: dict[str, Lines]) -> Lines | None:
    pair = [curves[ad_id] for ad_id in analysis.about.named_pair or () if ad_id in curves]
    if len(pair) < 2:
        return None
    series = [
        Series(
            curve.title, colour, curve.series[0].values, curve.series[0].low, curve.series[0].high
        )
        for curve, colour in zip(pair, (BLUE, ORANGE), strict=True)
    ]
    return Lines(" against ".join(curve.title for curve in pair), series)


def trend(analysis: Analysis) -> Lines | None:
    table = analysis.breakdowns
    by_week = (table.by == "week").any() and "day" not in analysis.about.named_cuts
    step = "week" if by_week else "day"
    rows = table[table.by == step].set_index("value")
    if rows.starter_attention.count() < 3:
        return None
    every = pd.date_range(rows.index.min(), rows.index.max(), freq="7D" if by_week else "D")
    dates = every.strftime("%Y-%m-%d").tolist()
    series = _series("Watched", BLUE, rows.reindex(dates))
    return Lines(f"Share watched, by {step}", [series], list(map(text.day, dates)))


def _ends(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep the highest and the lowest, where there are too many for one chart."""
    half = MAX_BARS // 2
    return rows if len(rows) <= MAX_BARS else pd.concat([rows[:half], rows[-half:]])


def _titled(title: str, rows: pd.DataFrame) -> str:
    return title + f" (the highest and lowest of {len(rows):,})" * (len(rows) > MAX_BARS)


def _shares(
    title: str,
    rows: pd.DataFrame,
    labels: list[str],
    colours: list[str],
    notes: list[str],
    column: str,
) -> Bars:
    raw = rows.starter_attention.to_numpy(float) if column == "adjusted_attention" else None
    return Bars(
        title,
        labels,
        _series("Watched", BLUE, rows, column),
        colours,
        list(map(text.percent, rows[column])),
        notes,
        raw,
    )


def ranking(analysis: Analysis) -> Bars | None:
    """If no ad can be ranked, it shows the shares as they were measured, in grey."""
    ranked, title = analysis.standings.merge(analysis.ads), text.titles(analysis.ads)
    column, heading = "adjusted_attention", "Share of each ad watched, in the same slots and homes"
    if ranked.empty:
        column, heading = "starter_attention", "Share of each ad watched, as it ran"
        ranked = analysis.ads.dropna(subset=column)
    if ranked.empty:
        return None
    ads, has_brands = text.rows(rows := _ends(ranked)), ranked.brand.nunique() > 1
    labels = [(f"{ad['number']}. " if "number" in ad else "") + title[ad["ad_id"]] for ad in ads]
    notes = [
        (f"{text.name(ad['brand'])}, " if has_brands and ad["brand"] else "")
        + f"{ad['duration_s']:g} s"
        for ad in ads
    ]
    colours = [standing_colour(ad, len(ranked)) if "number" in ad else GREY for ad in ads]
    others = analysis.benchmark[analysis.benchmark.length == ALL_LENGTHS].dropna(subset=column)
    extra = len(others)
    return _shares(
        _titled(heading, ranked),
        pd.concat([rows, others]),
        labels + ["Other advertisers"] * extra,
        colours + [GREY] * extra,
        notes + [""] * extra,
        column,
    )


def standing_colour(ad: text.Row, count: int) -> str:
    """Green is clearly ahead of most of the other ads, and orange clearly behind most."""
    return (
        GREEN
        if 2 * ad["ahead_of_count"] >= count
        else ORANGE
        if 2 * ad["behind_count"] >= count
        else BLUE
    )


def of_cuts(analysis: Analysis) -> dict[str, Bars]:
    found = {}
    for cut, every in wording.cut_rows(analysis).items():
        column = (
            "adjusted_attention"
            if every.adjusted_attention_low.count() > 1
            else "starter_attention"
        )
        known = every.dropna(subset=column if cut in analysis.about.named_cuts else f"{column}_low")
        if len(rows := _ends(known.sort_values(column, ascending=False, kind="stable"))):
            title = _titled(f"Share watched, by {wording.cut_title(cut)}", known)
            labels = list(map(text.day if cut in ("day", "week") else text.name, rows.value))
            notes = [text.counted(count, "home") for count in rows.starter_households]
            found[cut] = _shares(title, rows, labels, [BLUE] * len(rows), notes, column)
    return found


def of_buys(analysis: Analysis) -> dict[str, Bars]:
    """Return the prices of each kind of buy that has several, with those of a clear move first."""
    found, moves = {}, analysis.moves[analysis.moves.clear].set_index("by")
    for by, every in analysis.buys.dropna(subset=f"{PRICE}_low").groupby("by", sort=False):
        if len(rows := every.nlargest(MAX_BARS // 2, "spend").sort_values(PRICE)) > 1:
            ends = (
                {moves.to_value[by]: GREEN, moves.from_value[by]: ORANGE}
                if by in moves.index
                else {}
            )
            rows = (
                pd.concat([rows, every[every.value.isin(list(ends))]])
                .drop_duplicates()
                .sort_values(PRICE)
            )
            buys, kind = text.rows(rows), wording.cut_title("slot" if by == "position" else str(by))
            found[str(by)] = Bars(
                f"Cost of 1,000 attentive seconds, by {kind}"
                + " (the largest buys)" * (len(every) > len(rows)),
                list(map(text.name, rows.value)),
                _series("Cost", BLUE, rows, PRICE),
                [ends.get(buy["value"], BLUE) for buy in buys],
                [text.money(buy[PRICE], buy["currency"]) for buy in buys],
                [f"{text.money(buy['spend'], buy['currency'])} spent" for buy in buys],
                is_share=False,
            )
    return {by: found[by] for by in [*moves.index, *found] if by in found}
