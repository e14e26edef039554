"""What a home's other sessions say of the height of its screen. Nothing else crosses sessions."""

import contextlib
from collections import defaultdict

import numpy as np
import pyarrow as pa

from hpe.attention import parameters
from hpe.attention.calibrated import LEVELS_DEG
from hpe.attention.rules import RULES
from hpe.cluster.isolation import Call, Fault
from hpe.cluster.pool import Pool
from hpe.jobs.aggregation.faults import stop_on_outage
from hpe.jobs.schedule import layout
from hpe.jobs.schedule.layout import Session
from hpe.jobs.store import links
from hpe.jobs.store.links import NEIGHBOURS
from hpe.jobs.store.state import State
from hpe.schemas import paths, rows
from hpe.schemas.errors import LostFileError
from hpe.schemas.settings import Attention


def _calibrates(session: Session) -> bool:
    return session.household_stated and any(
        recording.extraction for recording in session.recordings
    )


class ScreenCalibration:
    """For the sessions of some dates. Each session's evidence is computed once, and stored."""

    def __init__(
        self, state: State, dates: list[str], sessions: list[Session], settings: Attention
    ) -> None:
        self._state, self._dates, self._settings = state, dates, settings
        self._sessions: dict[str, Session] = {}
        """By the fingerprint of their footage, as is their evidence."""
        self._evidence: dict[str, np.ndarray] = {}
        self.neighbours: dict[str, list[str]] = defaultdict(list)
        """For each session, the fingerprints of the footage that it learns from."""
        self.incomplete_dates: set[str] = set()
        """Those with a session that had to do without a neighbour's evidence."""
        if not RULES[settings.rule].learns_from_other_sessions:
            return
        rules = rows.AGGREGATION_VERSION, parameters.digest(), settings.model_dump_json()
        for own in self._by_home(list(filter(_calibrates, sessions))).values():
            own.sort(key=lambda session: (session.date, session.start_s or 0, session.session_id))
            digests = [paths.digest(rules, session.recordings) for session in own]
            self._sessions |= zip(digests, own, strict=True)
            for n, session in enumerate(own):
                before, after = digests[max(0, n - NEIGHBOURS) : n], digests[n + 1 :][:NEIGHBOURS]
                self.neighbours[session.session_id] = before + after

    def _by_home(self, sessions: list[Session]) -> dict[str, list[Session]]:
        """Group the sessions by home, with their neighbours from other dates."""
        homes = defaultdict(list)
        for session in sessions:
            homes[session.household_id].append(session)
        nearby = links.neighbour_dates(self._state, {(s.household_id, s.date) for s in sessions})
        for date in sorted(nearby - set(self._dates)):
            own = [e for e in self._state.catalogue.read(date) if e.described.household_id in homes]
            for session in filter(_calibrates, layout.sessions(own)):
                homes[session.household_id].append(session)
        return homes

    def gather(self, changed: list[Session], pool: Pool) -> None:
        """A neighbour that cannot be read is taken out of these sessions' `neighbours`."""
        wanted = {digest for session in changed for digest in self.neighbours[session.session_id]}
        dates = {*self._dates, *(self._sessions[digest].date for digest in wanted)}
        stored = {date: self._stored(date) for date in dates}
        self._evidence = {digest: own for date in dates for digest, own in stored[date].items()}
        missing = sorted(wanted - self._evidence.keys())
        location, function = (
            self._state.files.location,
            "hpe.jobs.aggregation.session:level_evidence",
        )
        calls = (Call(function, (location, self._sessions[d], self._settings)) for d in missing)
        added: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
        for index, result in pool.map("calibrate", calls):
            digest = missing[index]
            if isinstance(result, Fault):
                stop_on_outage(result)  # the neighbour's own aggregation reports any other cause
            else:
                self._evidence[digest] = added[self._sessions[digest].date][digest] = result
        for session in changed:
            own = self.neighbours[session.session_id]
            if not self._evidence.keys() >= set(own):
                own[:] = [digest for digest in own if digest in self._evidence]
                self.incomplete_dates.add(session.date)
        for date, before in stored.items():
            # Only of its own dates does this know every session, and so which evidence is obsolete.
            is_whole = date in self._dates
            kept = {d: e for d, e in before.items() if d in self._sessions or not is_whole}
            if added[date] or len(kept) < len(before):
                after = kept | added[date]
                table = pa.table([list(after), list(after.values())], schema=rows.CALIBRATION)
                self._state.calibration.put(date, table)

    def _stored(self, date: str) -> dict[str, np.ndarray]:
        with contextlib.suppress(LostFileError):  # it is computed again
            table = self._state.calibration.read(date)
            return dict(
                zip(table["fingerprint"].to_pylist(), table["evidence"].to_numpy(), strict=True)
            )
        return {}

    def evidence_of_neighbours(self, session: Session) -> np.ndarray:
        each = (self._evidence[digest] for digest in self.neighbours[session.session_id])
        return sum(each, np.zeros(len(LEVELS_DEG)))
