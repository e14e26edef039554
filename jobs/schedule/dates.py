"""Read as much of a store's catalogue and logs as it takes to say what aired on some dates."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from hpe.jobs.schedule import labels, layout
from hpe.jobs.schedule.layout import Session
from hpe.jobs.schedule.matching import Matcher
from hpe.jobs.store import links, logs
from hpe.jobs.store.partitions import Key, covering
from hpe.jobs.store.state import State
from hpe.schemas.index import Period
from hpe.schemas.rows import UNKNOWN_LENGTH_S, Entry


def _periods(sessions: Iterable[Session], extra_s: float) -> list[Period | None]:
    """One for each date, since the dates may lie far apart."""
    by_date: dict[str, Period | None] = {}
    for session in sessions:
        if session.start_s is not None:
            own = session.start_s, session.start_s + session.duration_s + extra_s
            by_date[session.date] = covering([by_date.get(session.date), own])
    return list(by_date.values())


def _ids(sessions: Iterable[Session]) -> list[Key]:
    return [
        key
        for session in sessions
        for recording in session.recordings
        for key in (("recording_id", recording.recording_id), ("session_id", session.session_id))
    ]


def ad_dates(state: State, sessions: list[Session], extra_s: float = 0) -> set[str]:
    """Return the dates of the ad log that can reach these sessions, were each `extra_s` longer."""
    timed = (links.ad_log_dates(state, period) for period in _periods(sessions, extra_s))
    return state.ad_log.dates_with(_ids(sessions)).union(*timed)


def tuning_dates(state: State, sessions: list[Session], extra_s: float = 0) -> set[str]:
    return set().union(*map(state.tuning_log.dates_during, _periods(sessions, extra_s)))


def logs_before_extraction(state: State, sessions: list[Session]) -> logs.Logs:
    """Return the rows that can reach these sessions, however long their videos turn out to be."""
    return state.logs(*(of(state, sessions, UNKNOWN_LENGTH_S) for of in (ad_dates, tuning_dates)))


def _in_zone(entry: Entry, zone_name: str | None) -> Entry:
    own = entry.described
    if own.utc_offset_s is not None or not (own.start_time and zone_name):
        return entry
    offset_s = labels.offset_in_zone(own.start_time.timestamp(), own.local_date, zone_name)
    return replace(entry, described=replace(own, utc_offset_s=offset_s))


def _ads_in_zone(ads: pd.DataFrame, zone_name: str | None) -> pd.DataFrame:
    if not zone_name:
        return ads
    bare = ads[ads.wall_clock & ads.utc_offset_s.isna() & ads.start_s.notna()]
    times = zip(bare.start_s, bare.local_date, strict=True)
    offsets_s = pd.Series(
        [labels.offset_in_zone(*own, zone_name) for own in times], bare.index, float
    )
    return ads.assign(utc_offset_s=ads.utc_offset_s.fillna(offsets_s))


@dataclass(frozen=True)
class DateSchedule:
    entries: list[Entry]
    sessions: list[Session]
    matcher: Matcher
    unmatched: dict[str, np.ndarray]
    """For each of the dates, the positions in `matcher.rows` of its ads that reach no session."""

    @classmethod
    def load(cls, state: State, dates: list[str]) -> Self:
        entries = [entry for date in dates for entry in state.catalogue.read(date)]
        sessions = layout.sessions(_in_zone(entry, state.index.timezone) for entry in entries)
        # An ad of these dates may reach a session of another, such as one begun before midnight.
        reachable: set[str] = set()
        rivals = set(dates)  # another date's file may hold a row that overrules one of these
        for own in (state.logs([date]).ads for date in dates):
            rivals |= state.ad_log.dates_during(logs.airtime_of(own))
            rivals |= state.ad_log.dates_with(logs.audience_keys(own))
            reachable |= links.session_dates(state, logs.airtime_of(own), logs.ids_named(own))
        others = sorted(reachable - set(dates))
        every = sessions + layout.sessions(e for date in others for e in state.catalogue.read(date))
        stored = state.logs({*rivals, *ad_dates(state, sessions)}, tuning_dates(state, every))
        matcher = Matcher(replace(stored, ads=_ads_in_zone(stored.ads, state.index.timezone)))
        every = [matcher.with_clock(session) for session in every]
        sessions = every[: len(sessions)]
        for session in every:
            matcher(session, session.duration_s)
        logged = {date: own.channels for date, own in state.ad_log.partitions.items()}
        sessions = [
            replace(
                s,
                unlogged=tuple(matcher.unlogged(s, logged.get(s.date, ())).items()),
                has_tuning=matcher.has_tuning(s),
            )
            for s in sessions
        ]
        positions = np.flatnonzero(matcher.aired & ~matcher.reached)
        left = logs.ad_dates(matcher.rows.iloc[positions])
        by_date = {str(date): own for date, own in left.groupby(left).indices.items()}
        # A date on which money was spent is reported on, even if its spots' sessions began earlier.
        paid = set(logs.ad_dates(matcher.rows[matcher.aired & matcher.rows.cost.notna()]))
        unmatched = {d: positions[by_date.get(d, [])] for d in dates if d in by_date or d in paid}
        return cls(entries, sessions, matcher, unmatched)
