"""Find each session's rows of the logs, reading only the dates that can bear on it."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from hpe.jobs.inputs import timestamps
from hpe.jobs.schedule import clock, layout, revisions
from hpe.jobs.schedule.layout import Session
from hpe.jobs.store import logs
from hpe.jobs.store.logs import Logs, within_span
from hpe.jobs.store.partitions import Key, covering
from hpe.jobs.store.state import CONTEXT_S, StoreState, ad_log_dates, session_dates
from hpe.schemas.index import Period
from hpe.schemas.rows import EVERYONE, NOT_AIRED, SPOT_LABELS, UNKNOWN_LENGTH_S, Entry

LABELS = ["ad_id", "start_local_date", *SPOT_LABELS]
"""The columns of `Matcher.rows` that `airings` has too."""
DETAILS = ["duration_s", "utc_offset_s", "lists_all_ads", "others"]

NO_CHANNEL = "(not given)"

MATCH = np.dtype(
    [
        ("row", np.int64),
        ("start_s", float),  # these three are from the session's first frame
        ("from_s", float),  # the stretch in which the home was shown that row's channel
        ("to_s", float),
        ("tuned", np.int64),  # which such stretch it is; 0 if it is the whole session
        ("is_recorded", bool),  # whether the home watched it later than it was broadcast
        ("in_a_skip", bool),  # whether the TV jumped ahead at about that time
    ]
)


@dataclass(frozen=True, slots=True)
class _Route:
    """One way in which rows of a log can reach a session."""

    wall_clock: bool
    kind: str
    audience: str
    shift_s: float
    """Added to a logged time, it gives the session's."""
    from_s: float = -math.inf
    to_s: float = math.inf
    tuned: int = 0
    is_recorded: bool = False
    is_logged: bool = False
    """Whether a tuning log gives `from_s` and `to_s`."""


def _hashes(rows: pd.DataFrame) -> np.ndarray:
    return pd.util.hash_pandas_object(rows, index=False).to_numpy()


class Matcher:
    def __init__(self, logs: Logs) -> None:
        key = ["wall_clock", "audience_kind", "audience"]
        self.rows = rows = revisions.standing_ads(logs).sort_values(
            [*key, "start_s", "ad_id", "duration_s"], ignore_index=True
        )
        rows["start_local_date"] = rows.local_date.where(rows.wall_clock)
        self._channel_key = functools.cache(logs.channel_key)
        self._is_marker = rows.skipped.eq(NOT_AIRED).to_numpy()
        self.aired = rows.skipped.isna().to_numpy()
        self.duration_s = rows.duration_s.to_numpy()
        self.log = rows.log.to_numpy()
        self.spots = _hashes(rows[[*key, "start_s", "ad_id"]])
        self.contents = self.spots ^ _hashes(rows[[*LABELS, *DETAILS]])
        """A hash of all that a row says. `spots` hashes only its audience, start and ad."""
        self.reached = np.zeros(len(rows), bool)
        """Rows that have met a session, even if a later log replaced them there."""
        self._start_s, self._ad_ids = rows.start_s.to_numpy(), rows.ad_id.to_numpy()
        self._channels = rows.audience.where(rows.audience_kind == "channel", "").to_numpy()
        self._is_wall_clock = rows.wall_clock.to_numpy(bool)
        firsts = rows[key].drop_duplicates()
        edges = itertools.pairwise([*firsts.index, len(rows)])
        self._ranges = dict(zip(firsts.itertuples(index=False, name=None), edges, strict=True))
        # For each audience, the `PATHLESS` logs that name it and the time that each covers.
        self._spans = defaultdict(list)
        named = rows.dropna(subset="span_from_s").drop_duplicates([*key, "log"])
        named = named[[*key, "log", "span_from_s", "span_to_s"]]
        for *audience, log, low, high in named.itertuples(index=False, name=None):
            self._spans[tuple(audience)].append((log, low, high))
        self._tuning = revisions.standing_tuning(logs.tuning)
        self._tuning_rows = self._tuning.groupby("household_id").indices
        self._tuned_s = self._tuning[["from_s", "to_s", "delay_s"]].to_numpy()
        self._tuned_to = self._tuning.channel.to_numpy()

    def __call__(self, session: Session, duration_s: float) -> np.ndarray:
        """Return the aired rows that reach a session of this length, as records of `MATCH`."""
        matches, met = self._on_its_clock(session, duration_s, CONTEXT_S * bool(session.clock))
        is_offset = ~self._is_wall_clock[met["row"]]
        self.reached[met["row"][is_offset | self.during(met, duration_s)]] = True
        return matches

    def with_clock(self, session: Session) -> Session:
        """Return the session with its clock fitted to the log, if the ads heard allow that."""
        if not (session.sound and session.sound.heard):
            return session
        matches, _ = self._on_its_clock(replace(session, clock=None), session.possible_s, CONTEXT_S)
        matches = matches[np.less(*self.shown(matches))]
        logged = defaultdict(set)
        for row, start_s in zip(matches["row"], matches["start_s"], strict=True):
            logged[self._ad_ids[row]].add((start_s, self._channels[row]))
        pairs = [
            (number, guess.start_s, *spot)
            for number, heard in enumerate(session.sound.heard)
            for guess in heard.guesses
            for spot in sorted(logged[guess.ad_id])
        ]

        def fitted(*channels: str) -> clock.Clock | None:
            chosen = sorted({pair[:3] for pair in pairs if pair[3] in channels})
            return clock.fit(*np.reshape(chosen, (-1, 3)).T)

        # A streamed or paused channel lags by itself. The promptest shows the camera's clock.
        names = sorted({pair[3] for pair in pairs})
        each = {name: one for name in names if len(names) > 1 and (one := fitted(name))}
        by_lag = sorted(each.values(), key=lambda one: one.main.lag_s)
        if by_lag and by_lag[-1].main.lag_s - by_lag[0].main.lag_s > 2 * clock.TOLERANCE_S:
            return replace(session, clock=by_lag[0], channel_clocks=tuple(each.items()))
        return replace(session, clock=fitted(*names))

    def _on_its_clock(
        self, session: Session, duration_s: float, slack_s: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that stand, and all that were met, with the session's clock applied."""
        routes = list(self._routes(session, duration_s, slack_s))
        both = self._along_all(routes, duration_s)
        # A tuning log keeps the broadcaster's time, and a manifest the camera's.
        edges = ("from_s", "to_s") if any(route.is_logged for route in routes) else ()
        for matches in both if session.clock else ():
            assert session.clock
            logged_s, channels = matches["start_s"].copy(), self._channels[matches["row"]]
            for channel, fitted in ((None, session.clock), *session.channel_clocks):
                rows = slice(None) if channel is None else channels == channel
                matches["start_s"][rows] = fitted.corrected(logged_s[rows])
                matches["in_a_skip"][rows] = fitted.skips(logged_s[rows])
            for edge in edges:
                matches[edge] = session.clock.corrected(matches[edge])
        return both

    def _along_all(self, routes: list[_Route], duration_s: float) -> tuple[np.ndarray, np.ndarray]:
        found = [np.empty(0, MATCH)]
        replacing, audiences = [], set()
        for route in routes:
            key = self._key(route)
            if key not in self._ranges:
                continue
            found.append(self._along(route, *self._ranges[key], duration_s))
            # A home shows one channel at a time, so channels cannot dispute a moment.
            audiences |= (
                {route.kind if route.kind == "channel" else key} if len(found[-1]) else set()
            )
            for log, low, high in self._spans[key]:
                low, high = (low, high) if route.wall_clock else (-math.inf, math.inf)
                low = max(low + route.shift_s, route.from_s)
                high = min(high + route.shift_s, route.to_s)
                if low < duration_s + CONTEXT_S and high > -CONTEXT_S:
                    replacing.append((log, low, high))
        matches = met = np.concatenate(found)
        if len(audiences) > 1:
            matches = matches[~self._overruled(matches)]
        matches = matches[self.aired[matches["row"]]]
        oldest = self.log[matches["row"]].min(initial=1 << 30)
        for log, low, high in (span for span in replacing if span[0] > oldest):
            start_s, end_s = self.shown(matches)
            spanned = within_span(start_s, end_s - start_s, low, high) & (start_s < end_s)
            matches = matches[~(spanned & (self.log[matches["row"]] < log))]
        return matches, met

    def _key(self, route: _Route) -> tuple[bool, str, str]:
        name = self._channel_key(route.audience) if route.kind == "channel" else route.audience
        return route.wall_clock, route.kind, name

    def _overruled(self, matches: np.ndarray) -> np.ndarray:
        """Set rows for different audiences, such as a home and its channel, against each other."""
        start_s, end_s = self.shown(matches)
        rows = self.rows.iloc[matches["row"]].assign(start_s=start_s, duration_s=end_s - start_s)
        is_shown = (matches["start_s"] < matches["to_s"]) & (end_s >= start_s)
        return revisions.overruled(rows, np.where(is_shown, -1, np.arange(len(rows))))[0]

    def unlogged(self, session: Session, logged: Iterable[str]) -> dict[str, float]:
        """Return the seconds that a session spent on each channel that no ad log covers.

        `logged` is the channels that have ads on its date. A log for the home itself covers all.
        """
        covered, length_s = set(map(self._channel_key, logged)), session.duration_s
        seconds: dict[str, float] = defaultdict(float)
        has_channel = False
        for route in self._routes(session, length_s):
            key = self._key(route)
            rows = self._along(route, *self._ranges.get(key, (0, 0)), length_s)["row"]
            has_ads, has_channel = self.aired[rows].any(), has_channel or route.kind == "channel"
            if route.kind != "channel" and has_ads:
                return {}
            if route.kind == "channel" and not has_ads and key[2] not in covered:
                seconds[route.audience] += min(route.to_s, length_s) - max(route.from_s, 0)
        if (
            covered
            and not has_channel
            and not any(recording.ad for recording in session.recordings)
        ):
            seconds[NO_CHANNEL] = length_s
        return {
            name: round(length_s, 3) for name, length_s in sorted(seconds.items()) if length_s > 0
        }

    def has_tuning(self, session: Session) -> bool:
        return any(route.tuned for route in self._routes(session, session.duration_s))

    def shown(self, matches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        end_s = matches["start_s"] + self.duration_s[matches["row"]]
        return np.maximum(matches["start_s"], matches["from_s"]), np.minimum(end_s, matches["to_s"])

    def during(self, matches: np.ndarray, duration_s: float, slack_s: float = 0) -> np.ndarray:
        start_s, end_s = self.shown(matches)
        return np.maximum(start_s, -slack_s) < np.minimum(end_s, duration_s + slack_s)

    def _along(self, route: _Route, first: int, end: int, duration_s: float) -> np.ndarray:
        if route.wall_clock:
            near = max(route.from_s, 0) - CONTEXT_S, min(route.to_s, duration_s) + CONTEXT_S
            first, end = first + np.searchsorted(
                self._start_s[first:end], np.subtract(near, route.shift_s)
            )
        rows = first + np.flatnonzero(self.aired[first:end] | self._is_marker[first:end])
        matches = np.zeros(len(rows), MATCH)
        matches["is_recorded"] = route.is_recorded
        matches["row"], matches["start_s"] = rows, (self._start_s[rows] + route.shift_s).round(3)
        matches["from_s"], matches["to_s"], matches["tuned"] = route.from_s, route.to_s, route.tuned
        return matches

    def _routes(self, session: Session, duration_s: float, slack_s: float = 0) -> Iterator[_Route]:
        """`slack_s` is how far wrong the session's clock may be."""
        for recording in session.recordings:
            # A file without rows has no length, so its ads must not fall on the next file.
            to_s = (
                math.inf
                if recording.extraction or recording is session.recordings[-1] or session.start_s
                else -math.inf
            )
            yield _Route(
                False,
                "recording_id",
                recording.recording_id,
                recording.offset_s - recording.clock_offset_s,
                to_s=to_s,
            )
        shift_s = -session.recordings[0].clock_offset_s
        yield _Route(False, "session_id", session.session_id, shift_s, to_s=session.placed_until_s)
        if session.start_s is not None:
            for kind, audience in (
                *(("recording_id", recording.recording_id) for recording in session.recordings),
                ("session_id", session.session_id),
                ("household_id", session.household_id),
                (EVERYONE, ""),
            ):
                yield _Route(True, kind, audience, -session.start_s)
            stated = _by_manifest(session, session.start_s)
            is_tuned = not stated or self._tuned(session, session.start_s, duration_s, 0)
            yield from (
                self._tuned(session, session.start_s, duration_s, slack_s) if is_tuned else stated
            )

    def _tuned(
        self, session: Session, start_s: float, duration_s: float, slack_s: float
    ) -> list[_Route]:
        rows = np.asarray(self._tuning_rows.get(session.household_id, []), int)
        from_s, to_s, delay_s = (self._tuned_s[rows] - (start_s, start_s, 0)).round(3).T
        near = np.flatnonzero((from_s < duration_s + slack_s) & (to_s > -slack_s))
        return [
            _Route(
                True,
                "channel",
                self._tuned_to[rows[n]],
                delay_s[n] - start_s,
                from_s[n],
                to_s[n],
                number,
                is_logged=True,
                is_recorded=delay_s[n] >= clock.MIN_SKIP_S,
            )
            for number, n in enumerate(near, 1)
        ]


def _by_manifest(session: Session, start_s: float) -> list[_Route]:
    firsts = [
        next(recordings)
        for _, recordings in itertools.groupby(session.recordings, lambda p: p.channel)
    ]
    edges = itertools.pairwise(
        [-math.inf, *(recording.offset_s for recording in firsts[1:]), math.inf]
    )
    return [
        _Route(
            True,
            "channel",
            recording.channel,
            -start_s,
            *window,
            number * (len(firsts) > 1),
        )
        for number, (recording, window) in enumerate(zip(firsts, edges, strict=True), 1)
        if recording.channel
    ]


def _periods(sessions: Iterable[Session], extra_s: float) -> list[Period | None]:
    """One for each date, since the dates may lie far apart."""
    by_date: dict[str, Period | None] = {}
    for session in sessions:
        if session.start_s is not None:
            period = session.start_s, session.start_s + session.duration_s + extra_s
            by_date[session.date] = covering([by_date.get(session.date), period])
    return list(by_date.values())


def _ids(sessions: Iterable[Session]) -> list[Key]:
    return [
        key
        for session in sessions
        for recording in session.recordings
        for key in (("recording_id", recording.recording_id), ("session_id", session.session_id))
    ]


def ad_dates(state: StoreState, sessions: list[Session], extra_s: float = 0) -> set[str]:
    """Return the dates of the ad log that can reach these sessions, were each `extra_s` longer."""
    timed = (ad_log_dates(state, period) for period in _periods(sessions, extra_s))
    return state.ad_log.dates_with(_ids(sessions)).union(*timed)


def tuning_dates(state: StoreState, sessions: list[Session], extra_s: float = 0) -> set[str]:
    return set().union(*map(state.tuning_log.dates_during, _periods(sessions, extra_s)))


def logs_before_extraction(state: StoreState, sessions: list[Session]) -> logs.Logs:
    """Return the rows that can reach these sessions, however long their videos turn out to be."""
    return state.logs(*(of(state, sessions, UNKNOWN_LENGTH_S) for of in (ad_dates, tuning_dates)))


def _in_zone(entry: Entry, zone_name: str | None) -> Entry:
    described = entry.described
    if described.utc_offset_s is not None or not (described.start_time and zone_name):
        return entry
    offset_s = timestamps.offset_in_zone(
        described.start_time.timestamp(), described.local_date, zone_name
    )
    return replace(entry, described=replace(described, utc_offset_s=offset_s))


def _ads_in_zone(ads: pd.DataFrame, zone_name: str | None) -> pd.DataFrame:
    if not zone_name:
        return ads
    bare = ads[ads.wall_clock & ads.utc_offset_s.isna() & ads.start_s.notna()]
    times = zip(bare.start_s, bare.local_date, strict=True)
    offsets_s = pd.Series(
        [timestamps.offset_in_zone(*time, zone_name) for time in times], bare.index, float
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
    def load(cls, state: StoreState, dates: list[str]) -> Self:
        entries = [entry for date in dates for entry in state.catalogue.read(date)]
        sessions = layout.sessions(_in_zone(entry, state.index.timezone) for entry in entries)
        # An ad of these dates may reach a session of another, such as one begun before midnight.
        reachable: set[str] = set()
        rivals = set(dates)  # another date's file may hold a row that overrules one of these
        for of_date in (state.logs([date]).ads for date in dates):
            rivals |= state.ad_log.dates_during(logs.airtime_of(of_date))
            rivals |= state.ad_log.dates_with(logs.audience_keys(of_date))
            reachable |= session_dates(state, logs.airtime_of(of_date), logs.ids_named(of_date))
        others = sorted(reachable - set(dates))
        every = sessions + layout.sessions(e for date in others for e in state.catalogue.read(date))
        stored = state.logs({*rivals, *ad_dates(state, sessions)}, tuning_dates(state, every))
        matcher = Matcher(replace(stored, ads=_ads_in_zone(stored.ads, state.index.timezone)))
        if state.index.has_stopped_listening:  # then a log stands as it was written
            every = [replace(s, sound=None) if len(matcher(s, s.duration_s)) else s for s in every]
        every = [matcher.with_clock(session) for session in every]
        sessions = every[: len(sessions)]
        for session in every:
            matcher(session, session.duration_s)
        logged = {date: partition.channels for date, partition in state.ad_log.partitions.items()}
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
        by_date = {str(date): places for date, places in left.groupby(left).indices.items()}
        # A date on which money was spent is reported on, even if its spots' sessions began earlier.
        paid = set(logs.ad_dates(matcher.rows[matcher.aired & matcher.rows.cost.notna()]))
        unmatched = {d: positions[by_date.get(d, [])] for d in dates if d in by_date or d in paid}
        return cls(entries, sessions, matcher, unmatched)
