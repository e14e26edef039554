"""Refuse an ad log that matches no recording, before it can replace anything."""

import itertools
from collections.abc import Callable, Container
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from hpe.jobs.schedule import dates, layout
from hpe.jobs.schedule.layout import Session
from hpe.jobs.schedule.matching import Matcher
from hpe.jobs.store.catalogue import Entries
from hpe.jobs.store.logs import Logs
from hpe.jobs.store.state import State
from hpe.schemas.errors import InputError
from hpe.schemas.rows import EVERYONE, UNKNOWN_LENGTH_S

SESSIONS_A_PROBE = 64

Probe = Callable[[list[str]], Entries]
"""Returns those recordings' entries, with the lengths that their videos declare."""


class LogCheck:
    """Sets the rows that a new log added against the catalogue's loaded sessions."""

    def __init__(self, name: str, added: pd.DataFrame, state: State, slack_s: float) -> None:
        """`slack_s` is how far wrong a clock may be and still be corrected by the ads heard."""
        self._slack_s = slack_s
        self._name, self._state = name, state
        self.entries = dict(state.catalogue.entries)
        """A copy, in which a probed video's length can be put."""
        self.airings = added[added.skipped.isna()]
        tuned = dates.tuning_dates(state, self._sessions(), UNKNOWN_LENGTH_S)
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
            own = [
                recording.recording_id
                for recording in session.recordings
                if recording.recording_id in unread
            ]
            found = self._matches(session, session.possible_s + UNKNOWN_LENGTH_S * bool(own))
            if len(found) and not own:
                return
            if len(found):
                doubtful.append((found["start_s"].min(), session.session_id, own))
        doubtful.sort()
        edges = [0, *range(1, len(doubtful), SESSIONS_A_PROBE), len(doubtful)]
        for first, end in itertools.pairwise(edges):
            self.entries |= probe([name for *_, own in doubtful[first:end] for name in own])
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
