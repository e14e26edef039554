"""What each chart shows. The page, the image files and the deck each draw these in their way."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from hpe.jobs.metrics.benchmark import ALL_LENGTHS
from hpe.jobs.report import text, wording
from hpe.jobs.report.figures import Analysis

BLUE, ORANGE, GREY = "#1f5fa8", "#c2570c", "#8892a0"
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


@dataclass(frozen=True)
class Bars:
    title: str
    labels: list[str]
    series: Series
    colours: list[str]


def _series(label: str, colour: str, rows: pd.DataFrame) -> Series:
    columns = (f"starter_attention{end}" for end in ("", "_low", "_high"))
    return Series(label, colour, *(rows[column].to_numpy(float) for column in columns))


def _every_second(curve: pd.DataFrame, duration_s: float) -> pd.DataFrame:
    count = max(curve.second.to_numpy().max(initial=0) + 1, math.ceil(duration_s - 0.002))
    return curve.set_index("second").reindex(range(count))


def of_ads(analysis: Analysis) -> dict[str, Lines]:
    """Return the curve of each ad that had a viewer at its start."""
    title, curves, found = text.titles(analysis.ads), analysis.ad_seconds.groupby("ad_id"), {}
    for ad in text.rows(analysis.ads.dropna(subset="attention_rate")):
        rows = _every_second(curves.get_group(ad["ad_id"]), ad["duration_s"])
        series = [_series("Watching", BLUE, rows)]
        if ad["tune_away_rate"]:
            left, none = rows.tune_away_rate.to_numpy(float), np.full(len(rows), np.nan)
            series.append(Series("Changed channel", ORANGE, left, none, none))
        if rows.starter_attention.isna().all():  # as in a format 1 store, which lacks starters'
            rate = (rows[f"attention_rate{end}"].to_numpy(float) for end in ("", "_low", "_high"))
            series = [Series("Watching, of those in the room", BLUE, *rate)]
        found[ad["ad_id"]] = Lines(title[ad["ad_id"]], series)
    return found


def overlaid(analysis: Analysis, curves: dict[str, Lines]) -> Lines | None:
    pair = [curves[ad_id] for ad_id in analysis.about.named_pair or () if ad_id in curves]
    if len(pair) < 2:
        return None
    series = [
        Series(own.title, colour, own.series[0].values, own.series[0].low, own.series[0].high)
        for own, colour in zip(pair, (BLUE, ORANGE), strict=True)
    ]
    return Lines(" against ".join(own.title for own in pair), series)


def trend(analysis: Analysis) -> Lines | None:
    table = analysis.breakdowns
    by_week = (table.by == "week").any() and "day" not in analysis.about.named_cuts
    step = "week" if by_week else "day"
    rows = table[table.by == step].set_index("value")
    if rows.starter_attention.count() < 2:
        return None
    every = pd.date_range(rows.index.min(), rows.index.max(), freq="7D" if by_week else "D")
    dates = every.strftime("%Y-%m-%d").tolist()
    return Lines(
        f"Share watched, by {step}", [_series("Watched", BLUE, rows.reindex(dates))], dates
    )


def _ends(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep the highest and the lowest, where there are too many for one chart."""
    half = MAX_BARS // 2
    return rows if len(rows) <= MAX_BARS else pd.concat([rows[:half], rows[-half:]])


def _titled(title: str, rows: pd.DataFrame) -> str:
    return title + f" (the highest and lowest of {len(rows):,})" * (len(rows) > MAX_BARS)


def ranking(analysis: Analysis) -> Bars | None:
    ranked, title = analysis.standings.merge(analysis.ads), text.titles(analysis.ads)
    if ranked.empty:
        return None
    rows, has_brands = _ends(ranked), ranked.brand.nunique() > 1
    labels = [
        f"{ad['number']}. {title[ad['ad_id']]} ("
        + (f"{text.name(ad['brand'])}, " if has_brands and ad["brand"] else "")
        + f"{ad['duration_s']:g} s)"
        for ad in text.rows(rows)
    ]
    others = analysis.benchmark[analysis.benchmark.length == ALL_LENGTHS]
    return Bars(
        _titled("Share of each ad watched", ranked),
        labels + ["Other advertisers"] * len(others),
        _series("Watched", BLUE, pd.concat([rows, others])),
        [BLUE] * len(rows) + [GREY] * len(others),
    )


def of_cuts(analysis: Analysis) -> dict[str, Bars]:
    found = {}
    for cut, every in wording.cut_rows(analysis).items():
        known = every.dropna(subset="starter_attention_low")
        if len(rows := _ends(known)):
            title = _titled(f"Share watched, by {text.name(cut)}", known)
            labels = list(map(text.name, rows.value))
            found[cut] = Bars(title, labels, _series("Watched", BLUE, rows), [BLUE] * len(rows))
    return found


def featured(analysis: Analysis, count: int) -> list[str]:
    """Choose the ads to show in full: those named or with a finding, and then the highest."""
    rated = analysis.ads.dropna(subset="attention_rate").ad_id.tolist()
    about_ads = [own.subject for own in wording.findings(analysis) if own.kind != "cut"]
    wanted = [*(analysis.about.named_pair or ()), *rated[:1], *about_ads, *rated]
    known = set(rated)
    chosen = [ad_id for ad_id in dict.fromkeys(wanted) if ad_id in known][:count]
    return [ad_id for ad_id in rated if ad_id in chosen]
