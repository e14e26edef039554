"""Say whom the rows of a new ad log are for, and refuse one that matches no recording."""

import itertools
from collections.abc import Callable, Container
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from hpe.jobs.inputs.ad_log import AdLog
from hpe.jobs.inputs.cells import MAX_ROWS
from hpe.jobs.schedule import layout, matching
from hpe.jobs.schedule.layout import Session
from hpe.jobs.schedule.matching import Matcher
from hpe.jobs.store import logs
from hpe.jobs.store.catalogue import Entries
from hpe.jobs.store.logs import Logs
from hpe.jobs.store.state import StoreState, session_dates
from hpe.schemas.errors import InputError
from hpe.schemas.rows import AUDIENCES, EVERYONE, ID_AUDIENCES, UNKNOWN_LENGTH_S

SESSIONS_A_PROBE = 64

Probe = Callable[[list[str]], Entries]
"""Returns those recordings' entries, with the lengths that their videos declare."""


def reachable_dates(state: StoreState, rows: pd.DataFrame, is_for_whole_store: bool) -> set[str]:
    """Return the dates of the sessions that a log's rows could be about."""
    names_no_session = ~rows.wall_clock & ~rows.audience_kind.isin(ID_AUDIENCES)
    if is_for_whole_store and names_no_session.any():
        timed = [date for date, partition in state.ad_log.partitions.items() if partition.period]
        if len(timed) > 1 and rows.audience_kind[names_no_session].ne("household_id").any():
            raise InputError(
                "The ad log gives offsets and names no recording, so it would overrule the stored "
                "logs in every session of every night. Name each row's recording or session, or "
                "give dates and times."
            )
        return set(state.catalogue.dates)
    return session_dates(state, logs.airtime_of(rows), logs.ids_named(rows))


def addressed(
    log: AdLog, tuning: pd.DataFrame | None, scope: list[Session], channel_key: Callable[[str], str]
) -> pd.DataFrame:
    """Return the rows to store. `scope` is the sessions that a row is about if it names none."""
    rows = log.rows
    is_for_everyone = (rows.audience_kind == EVERYONE).all()
    if is_for_everyone:
        _refuse_unnamed_audience(log, scope)
    if not rows.wall_clock.any():
        return _bound_to_sessions(log.name, rows, scope, channel_key)
    channels = {
        channel_key(recording.channel)
        for s in scope
        for recording in s.recordings
        if recording.channel
    }
    channels |= set() if tuning is None else set(map(channel_key, tuning.channel.unique()))
    if len(channels) > 1 and is_for_everyone:
        raise InputError(
            f"{log.name} has no channel column, and the homes watched {len(channels)} "
            "channels. Add one, to say who was shown its ads."
        )
    return rows


def _refuse_unnamed_audience(log: AdLog, scope: list[Session]) -> None:
    """A column of homes under a heading of its own would otherwise show every ad to everyone."""
    for kind in AUDIENCES if len(scope) > 1 else ():
        known = {name for session in scope for name in session.names(kind)}
        for heading, values in log.unused.items():
            if 2 * len(values & known) > len(values):
                raise InputError(
                    f"{log.name}, column {heading!r}: its values look like {kind}, and no column "
                    "says who was shown the ads. Rename it, or map it under [inputs.ad_columns] in "
                    "the settings. If every session saw every ad, remove it."
                )


def _bound_to_sessions(
    name: str, rows: pd.DataFrame, scope: list[Session], channel_key: Callable[[str], str]
) -> pd.DataFrame:
    """An offset means something in one session only, so it must not reach later nights' too."""
    audiences = pd.DataFrame(
        {
            (kind, audience, session.session_id)
            for session in scope
            for kind, audience in (
                (EVERYONE, ""),
                ("household_id", session.household_id),
                *(
                    ("channel", channel_key(recording.channel))
                    for recording in session.recordings
                    if recording.channel
                ),
            )
        },
        columns=["audience_kind", "key", "session"],
        dtype="str",
    )
    key = rows.audience.where(rows.audience_kind != "channel", rows.audience.map(channel_key))
    keyed = rows.assign(key=key)
    on = ["audience_kind", "key"]
    counts = keyed[on].merge(audiences.value_counts(on).reset_index(), on=on)
    several = counts[(counts.audience_kind == "household_id") & (counts["count"] > 1)]
    if len(several):
        raise InputError(
            f"{name} gives offsets for the household {several.key.iloc[0]!r}, which has "
            f"{several['count'].iloc[0]} sessions. Name the session or the recording, or give "
            "wall-clock times."
        )
    if counts["count"].sum() > MAX_ROWS:
        raise InputError(
            f"{name} gives offsets for every session, which makes more than {MAX_ROWS:,} airings. "
            "Name each row's session or recording, or give wall-clock times."
        )
    bound = keyed.merge(audiences, how="left", on=on)
    return bound.assign(
        audience_kind=bound.audience_kind.where(bound.session.isna(), "session_id"),
        audience=bound.session.fillna(bound.audience),
    )


class LogCheck:
    """Sets the rows that a new log added against the catalogue's loaded sessions."""

    def __init__(self, name: str, added: pd.DataFrame, state: StoreState, slack_s: float) -> None:
        """`slack_s` is how far wrong a clock may be and still be corrected by the ads heard."""
        self._slack_s = slack_s
        self._name, self._state = name, state
        self.entries = dict(state.catalogue.entries)
        """A copy, in which a probed video's length can be put."""
        self.airings = added[added.skipped.isna()]
        tuned = matching.tuning_dates(state, self._sessions(), UNKNOWN_LENGTH_S)
        self._tuning = state.logs((), tuned).tuning
        self._matcher = Matcher(Logs(self.airings, self._tuning, state.index.channel_aliases))

    def _sessions(self) -> list[Session]:
        return layout.sessions(self.entries.values())

    def _matches(self, session: Session, length_s: float, exactly: bool = False) -> np.ndarray:
        found = self._matcher(session, length_s)
        is_unplaced = session.placed_until_s < length_s
        return found[
            self._matcher.during(found, length_s, 0 if exactly else self._slack_s) | is_unplaced
        ]

    def matched(self) -> int:
        """Return how many of the airings fall in some footage, or may, if it cannot be read."""
        each = (
            self._matches(s, s.possible_s, exactly=True)["row"].tolist() for s in self._sessions()
        )
        return len(set().union(*each))

    def require_a_match(self, unread: Container[str] = (), probe: Probe = lambda _: {}) -> None:
        """`unread` is the recordings whose length is not known, or may have changed.

        One match is enough, so their videos are opened only until it is found. The likeliest
        session is tried first and alone, which nearly always settles it.
        """
        if self.airings.empty:
            return
        doubtful = []
        for session in self._sessions():
            untimed = [
                recording.recording_id
                for recording in session.recordings
                if recording.recording_id in unread
            ]
            found = self._matches(session, session.possible_s + UNKNOWN_LENGTH_S * bool(untimed))
            if len(found) and not untimed:
                return
            if len(found):
                doubtful.append((found["start_s"].min(), session.session_id, untimed))
        doubtful.sort()
        edges = [0, *range(1, len(doubtful), SESSIONS_A_PROBE), len(doubtful)]
        for first, end in itertools.pairwise(edges):
            self.entries |= probe(
                [name for *_, described in doubtful[first:end] for name in described]
            )
            tried = {session_id for _, session_id, _ in doubtful[first:end]}
            entries = (e for e in self.entries.values() if e.described.session_id in tried)
            if any(len(self._matches(s, s.possible_s)) for s in layout.sessions(entries)):
                return
        raise InputError(self._refusal())

    def _refusal(self) -> str:
        catalogue, rows = self._state.catalogue, self.airings
        catalogue.load(catalogue.dates[:1] + catalogue.dates[-1:])  # for the range of the whole
        sessions = layout.sessions((catalogue.entries | self.entries).values())
        low, high = rows.start_s.min(), (rows.start_s + rows.duration_s).max()
        if rows.wall_clock.any():
            logged, recorded = f"{_utc(low)} to {_utc(high)}", _wall_range(sessions)
        else:
            longest_s = max((session.duration_s for session in sessions), default=0)
            logged = f"{low:g} s to {high:g} s"
            recorded = f"0 s to {longest_s:g} s" if longest_s else "0 s on (not opened yet)"
        lines = [
            f"No airing in {self._name} matches a recording.",
            f"  The log runs from {logged}.",
            f"  The recordings run from {recorded}.",
        ]
        for kind, named in rows[rows.audience_kind != EVERYONE].groupby("audience_kind").audience:
            known = {value for session in sessions for value in session.names(str(kind))}
            known |= set(self._tuning.channel) if kind == "channel" else set()
            lines.append(
                f"  Its {kind} is {_some(set(named))}; the recordings have {_some(known)}."
            )
        return "\n".join(lines)


def _some(names: set[str]) -> str:
    return ", ".join(map(repr, sorted(names)[:4])) + ", ..." * (len(names) > 4) or "none"


def _utc(moment_s: float) -> str:
    return f"{datetime.fromtimestamp(moment_s, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _wall_range(sessions: list[Session]) -> str:
    spans = [(s.start_s, s.start_s + s.duration_s) for s in sessions if s.start_s is not None]
    if not spans:
        return "no known time: give each a start_time in a manifest, or set start_time_pattern"
    opened = all(recording.extraction for session in sessions for recording in session.recordings)
    last = "" if opened else " and on, for as long as the videos last"
    return f"{_utc(min(spans)[0])} to {_utc(max(end for _, end in spans))}{last}"
