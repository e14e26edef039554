"""Every figure of the report, as tables. They come from tallies, never from the dates' rows."""

import datetime
from dataclasses import dataclass, fields

import pandas as pd

from hpe.jobs.locations import Location
from hpe.jobs.metrics import ads, breakdowns, coverage, uncertainty
from hpe.jobs.report.selection import Selection
from hpe.jobs.store import failed_sessions
from hpe.jobs.store.reading import Store
from hpe.jobs.store.state import State
from hpe.schemas.errors import InputError, LostFileError
from hpe.schemas.rows import FailedSession
from hpe.schemas.slots import SLOTS
from hpe.schemas.tallies import AD_AND_HOME, BY_SEGMENT, BY_SLOT, DECIMALS, HOME, VIEWING, weighted

Day = str | datetime.date | None

MIN_HOMES_FOR_A_NAME = 10
"""From this many homes on, a manifest column that no two share is a name and not a segment."""
NOT_GIVEN = "(not given)"
_LABELS = ("brand", "campaign")
_FAILED_SESSION = {field.name: field.type for field in fields(FailedSession)}


@dataclass(frozen=True)
class Analysis:
    dates: list[str]
    ads: pd.DataFrame
    """`ad_metrics` for these dates; the ads that have an interval come first."""
    ad_seconds: pd.DataFrame
    comparisons: pd.DataFrame
    slots: pd.DataFrame
    ad_slots: pd.DataFrame
    wear_out: pd.DataFrame
    ad_wear_out: pd.DataFrame
    breakdowns: pd.DataFrame
    ad_breakdowns: pd.DataFrame
    sensitivity: pd.DataFrame
    funnel: pd.DataFrame
    not_counted: pd.DataFrame
    homes: pd.DataFrame
    failed_sessions: pd.DataFrame


def _iso(day: Day, option: str) -> str | None:
    try:
        return None if day is None else datetime.date.fromisoformat(str(day)).isoformat()
    except ValueError:
        raise InputError(f"{option} is {day!r}; write a date such as 2026-03-14.") from None


def analyse(store: Location | Store, *, since: Day = None, until: Day = None) -> Analysis:
    """Both limits are session dates, and both are included."""
    store = store if isinstance(store, Store) else Store(store)
    store.require_aggregated()
    state, first, last = State(store.files), _iso(since, "since"), _iso(until, "until")
    known = sorted(state.index.derived)
    dates = [date for date in known if (first or date) <= date <= (last or date)]
    if (since or until) and not dates:
        extent = f"Its dates run from {known[0]} to {known[-1]}." if known else "It has none."
        raise InputError(f"{store.files.name} has nothing in that range of dates. {extent}")
    try:
        return _analysis(store, Selection(state, dates))
    except LostFileError as error:
        store.require_aggregated()  # a run may have begun since, and replaced the file
        raise LostFileError(f"{error} `hpe aggregate --verify` makes it again.") from error


def _analysis(store: Store, selection: Selection) -> Analysis:
    first_part = selection.parts[0]
    segments = _segments(selection.tally("segments", first_part))
    parts = [_of_part(selection, shards, segments) for shards in selection.parts]
    joined = {name: _joined([part[name] for part in parts]) for name in parts[0]}
    if selection.is_whole_store:
        metrics, curves = store.ad_metrics, store.ad_seconds
    else:
        metrics, curves = ads.ranked([joined["metrics"]]), _in_order(joined["curves"], "second")
    metrics = metrics.sort_values(
        "attention_rate_low", key=pd.Series.isna, kind="stable", ignore_index=True
    )
    failed = pd.DataFrame(failed_sessions.load(store.files), columns=list(_FAILED_SESSION))
    failed = failed[failed.date.isin(selection.dates)].astype(_FAILED_SESSION)
    funnel = selection.tally("funnel", first_part)
    overall, by_ad = _breakdowns(joined, metrics, segments)
    return Analysis(
        dates=selection.dates,
        ads=metrics,
        ad_seconds=curves,
        comparisons=uncertainty.differences(joined["viewing"], "ad_id"),
        slots=breakdowns.by(joined["home_slots"], "slot"),
        ad_slots=_in_order(joined["ad_slots"], "slot"),
        wear_out=breakdowns.wear_out(joined["home_exposures"]),
        ad_wear_out=_in_order(joined["ad_wear_out"], "exposure"),
        breakdowns=overall,
        ad_breakdowns=by_ad,
        sensitivity=_in_order(joined["sensitivity"]),
        funnel=coverage.funnel(funnel),
        not_counted=coverage.not_counted(funnel),
        homes=coverage.homes(selection.tally("sessions", first_part), failed),
        failed_sessions=failed.reset_index(drop=True),
    )


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """An empty part is left out, since its columns have no types to go by."""
    return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)


def _in_order(rows: pd.DataFrame, *within_ad: str) -> pd.DataFrame:
    return rows.sort_values(["ad_id", *within_ad], ignore_index=True)


def _summed(rows: pd.DataFrame, keys: list[str], amounts: list[str] = VIEWING) -> pd.DataFrame:
    products = {weighted(amount): uncertainty.weighted(rows, amount) for amount in amounts}
    grouped = rows.assign(**products).groupby(keys, as_index=False, observed=True)
    return grouped[[*amounts, *products]].sum()


def _segments(tally: pd.DataFrame) -> list[str]:
    """Return the manifest's columns that divide the homes into groups, and do not name them."""
    sharing = tally.groupby(["segment", "value"]).household_id.nunique().groupby("segment")
    is_segment = (sharing.size() < MIN_HOMES_FOR_A_NAME) | (sharing.max() > 1)
    return is_segment.index[is_segment].tolist()


def _of_part(selection: Selection, shards: range, segments: list[str]) -> dict[str, pd.DataFrame]:
    """Return these ads' own figures, and the sums by home that the figures of all ads need."""
    homes, cuts = selection.tally("homes", shards), selection.tally("cuts", shards)
    slots = cuts[cuts.by == BY_SLOT]
    slots = slots.assign(slot=pd.Categorical(slots.value, SLOTS))
    viewing = _summed(slots, list(AD_AND_HOME))
    segmented = _by_segment(cuts, viewing, segments)
    # A home's first exposure may lie before the selected dates.
    later = breakdowns.later_exposures(selection.tally_of_all_dates("first_exposures", shards))
    later = later[later.date.isin(selection.dates)]
    with_first = [*VIEWING, *(f"first_{amount}" for amount in VIEWING)]
    figures = {
        "viewing": viewing,
        "home_slots": _summed(slots, [*HOME, "slot"]),
        "ad_slots": breakdowns.by(slots, "ad_id", "slot"),
        "home_segments": _summed(segmented, [*HOME, "by", "value"]),
        "ad_segments": breakdowns.by(segmented, "by", "value", "ad_id"),
        "home_exposures": _summed(later, [*HOME, "exposure"], with_first),
        "ad_wear_out": breakdowns.wear_out(later, "ad_id"),
        "sensitivity": breakdowns.sensitivity(homes).reset_index(),
        "day_rates": selection.tally("day_rates", shards),
    }
    if not selection.is_whole_store:  # whose figures are stored as tables
        figures["metrics"] = ads.unranked(homes, selection.tally("spots", shards))
        figures["curves"] = ads.curves(selection.tally("seconds", shards))
    return figures


def _by_segment(cuts: pd.DataFrame, viewing: pd.DataFrame, segments: list[str]) -> pd.DataFrame:
    """Return each segment's cuts. Viewing that has none of its values is `NOT_GIVEN`."""
    keys, parts = list(AD_AND_HOME), [cuts[:0]]
    for name in segments:
        own = cuts[cuts.by == f"{BY_SEGMENT}{name}"]
        rest = viewing.set_index(keys).sub(_summed(own, keys).set_index(keys), fill_value=0)
        rest = rest[rest.present_s.round(DECIMALS) > 0].reset_index().assign(value=NOT_GIVEN)
        parts += [own.assign(by=name), rest.assign(by=name)]
    return _joined(parts)[[*keys, "by", "value", *VIEWING, *map(weighted, VIEWING)]]


def _breakdowns(
    joined: dict[str, pd.DataFrame], metrics: pd.DataFrame, segments: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the rates by brand, campaign, day and segment: of all ads together, and of each."""
    viewing, overall = joined["viewing"], {}
    for name in _LABELS:
        values = viewing.ad_id.map(metrics.set_index("ad_id")[name]).astype("str")
        if values.notna().any():
            overall[name] = breakdowns.by(viewing.assign(value=values.fillna(NOT_GIVEN)), "value")
    days = joined["day_rates"].drop(columns="shard").rename(columns={"date": "value"})
    overall["day"] = days[days.ad_id.isna()].drop(columns="ad_id").sort_values("value")
    by_ad = {"day": days.dropna(subset="ad_id")}
    for name in segments:
        homes, each = (
            rows[rows.by == name] for rows in (joined[f"{n}_segments"] for n in ("home", "ad"))
        )
        if (homes.value != NOT_GIVEN).any():
            title = f"{name} (manifest)" if name in (*_LABELS, "day") else name
            overall[title], by_ad[title] = breakdowns.by(homes, "value"), each.drop(columns="by")
    by_ad = {name: rows.sort_values(["value", "ad_id"]) for name, rows in by_ad.items()}
    return _labelled(overall), _labelled(by_ad)


def _labelled(parts: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(parts, names=["by"]).reset_index("by").reset_index(drop=True)
