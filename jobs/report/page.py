"""Fill the report's template."""

from datetime import UTC, datetime
from typing import Any

import jinja2
import pandas as pd

from hpe.jobs.report import charts, exports, wording
from hpe.jobs.report.analysis import Analysis
from hpe.jobs.store.reading import Store
from hpe.jobs.store.state import State
from hpe.schemas.version import release

MAX_ADS_FOR_ALL_PAIRS = 6


def _rows(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _by_ad(table: pd.DataFrame) -> dict[Any, list[dict[Any, Any]]]:
    grouped: dict[Any, list[dict[Any, Any]]] = {}
    for row in _rows(table):
        grouped.setdefault(row["ad_id"], []).append(row)
    return grouped


def _number(value: float | None, digits: int = 0) -> str:
    return "n/a" if value is None else f"{value:,.{digits}f}"


def render(store: Store, analysis: Analysis, note: str | None) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hpe.jobs.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": wording.percent, "points": wording.points, "number": _number}
    rated = analysis.ads.dropna(subset="attention_rate")
    draw, curves = charts.Curves(), analysis.ad_seconds.groupby("ad_id")
    ads = _rows(rated)
    for ad in ads:
        curve = curves.get_group(ad["ad_id"])
        ad |= {"chart": draw(curve, ad["duration_s"]), "turns": wording.turns(curve)}
    holds, variants = wording.survival(analysis)
    return environment.get_template("report.html").render(
        note=note,
        finding=wording.finding(analysis),
        dates=analysis.dates,
        title=wording.titles(analysis.ads),
        ads=ads,
        unrated=_rows(analysis.ads[analysis.ads.attention_rate.isna()]),
        comparisons=_rows(exports.key_comparisons(analysis, MAX_ADS_FOR_ALL_PAIRS)),
        comparison_count=len(analysis.comparisons),
        slots=_rows(analysis.slots),
        ad_slots=_by_ad(analysis.ad_slots),
        wear_out=_rows(analysis.wear_out),
        ad_wear_out=_by_ad(analysis.ad_wear_out),
        breakdowns={
            name: _rows(rows) for name, rows in analysis.breakdowns.groupby("by", sort=False)
        },
        holds=holds,
        variants=_rows(variants),
        funnel=_rows(analysis.funnel),
        not_counted=_rows(analysis.not_counted),
        failed_sessions=_rows(analysis.failed_sessions),
        homes=len(analysis.homes),
        hours=analysis.homes.hours.sum(),
        troubled=_rows(analysis.homes.dropna(subset="problems")),
        settings=store.settings.model_dump(include={"attention", "ads"}),
        recipes=State(store.files).catalogue.recipes(analysis.dates),
        version=release(),
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
    )
