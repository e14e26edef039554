"""Every figure of the report, as tables."""

import datetime
from dataclasses import dataclass, fields

import pandas as pd

from hpe.jobs.aggregation import roll_up
from hpe.jobs.locations import Location
from hpe.jobs.metrics import breakdowns, coverage, uncertainty
from hpe.jobs.store import failed_sessions
from hpe.jobs.store.reading import Store
from hpe.schemas import tables
from hpe.schemas.errors import InputError
from hpe.schemas.rows import FailedSession

Day = str | datetime.date | None

MIN_HOMES_FOR_A_NAME = 10
"""From this many homes on, a manifest column that no two share is a name and not a segment."""
_COUNTED = [
    "ad_id",
    "session_id",
    "household_id",
    "weight",
    "start_s",
    "position",
    "break_size",
    "reason",
]
_COUNTED += [name for name in tables.AIRINGS.names if name.endswith(("present_s", "attentive_s"))]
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
    dates = store.dates(_iso(since, "since"), _iso(until, "until"))
    if (since or until) and not dates:
        known = store.dates()
        extent = f"Its dates run from {known[0]} to {known[-1]}." if known else "It has none."
        raise InputError(f"{store.files.name} has nothing in that range of dates. {extent}")
    whole = not (since or until)
    ads = store.ad_metrics if whole else roll_up.ad_metrics(store, dates)
    ads = ads.sort_values(
        "attention_rate_low", key=pd.Series.isna, kind="stable", ignore_index=True
    )
    # A home's first exposure may lie before the range.
    so_far = store.dates(until=dates[-1]) if dates else []
    sessions = store.of_dates("sessions", so_far)
    history = pd.concat([_counted(store, date) for date in so_far or [""]], ignore_index=True)
    history = roll_up.with_sessions(history, sessions)
    airings, sessions = history[history.date.isin(dates)], sessions[sessions.date.isin(dates)]
    numbered = breakdowns.with_exposure_number(history)
    numbered = numbered[numbered.date.isin(dates)]
    recordings = store.recordings
    recordings = recordings[recordings.session_id.isin(sessions.session_id)]
    groupings = _groupings(airings, ads, recordings)
    slotted = breakdowns.with_slot(airings)
    stages, reasons = zip(*(_losses(store, date) for date in dates or [""]), strict=True)
    failed = pd.DataFrame(failed_sessions.load(store.files), columns=list(_FAILED_SESSION))
    failed = failed[failed.date.isin(dates)].astype(_FAILED_SESSION).reset_index(drop=True)
    return Analysis(
        dates=dates,
        ads=ads,
        ad_seconds=store.ad_seconds if whole else roll_up.ad_seconds(store, dates, ads),
        comparisons=uncertainty.differences(airings, "ad_id"),
        slots=breakdowns.by(slotted, "slot"),
        ad_slots=breakdowns.by(slotted, "ad_id", "slot"),
        wear_out=breakdowns.wear_out(numbered),
        ad_wear_out=breakdowns.wear_out(numbered, "ad_id"),
        breakdowns=_broken_down(airings, groupings),
        ad_breakdowns=_broken_down(
            airings, {n: v for n, v in groupings.items() if n not in ("brand", "campaign")}, "ad_id"
        ),
        sensitivity=breakdowns.sensitivity(airings).reset_index(),
        funnel=_total(stages, "stage"),
        not_counted=_total(reasons, "reason"),
        homes=coverage.homes(sessions, recordings, failed),
        failed_sessions=failed,
    )


def _counted(store: Store, date: str) -> pd.DataFrame:
    rows = store.of_date("airings", date, _COUNTED)
    return rows[rows.reason.isna()].drop(columns="reason")


def _losses(store: Store, date: str) -> tuple[pd.Series, pd.Series]:
    airings = store.of_date("airings", date, ["recorded_s", "measured_s", "present_s", "reason"])
    exposures = store.of_date("exposures", date, ["airing_id", "attended"])
    return coverage.funnel(airings, exposures), airings.reason.value_counts()


def _total(counts: tuple[pd.Series, ...], name: str) -> pd.DataFrame:
    total = pd.concat(counts).groupby(level=0, sort=False).sum()
    return total.rename_axis(name).reset_index(name="airings")


def _groupings(
    airings: pd.DataFrame, ads: pd.DataFrame, recordings: pd.DataFrame
) -> dict[str, pd.Series]:
    labels = ads.set_index("ad_id")
    groupings = {name: airings.ad_id.map(labels[name]) for name in ("brand", "campaign")}
    groupings["day"] = airings.date
    for name in recordings.columns.difference(tables.RECORDINGS.names):
        sharing = recordings.groupby(name).household_id.nunique()
        if len(sharing) < MIN_HOMES_FOR_A_NAME or sharing.max() > 1:
            own = airings.session_id.map(recordings.groupby("session_id")[name].first())
            groupings[f"{name} (manifest)" if name in groupings else name] = own
    return {
        name: values for name, values in groupings.items() if name == "day" or values.notna().any()
    }


def _broken_down(
    airings: pd.DataFrame, groupings: dict[str, pd.Series], *also: str
) -> pd.DataFrame:
    parts = {
        name: breakdowns.by(
            airings.assign(value=values.astype("str").fillna("(not given)")), "value", *also
        )
        for name, values in groupings.items()
    }
    return pd.concat(parts, names=["by"]).reset_index("by").reset_index(drop=True)
