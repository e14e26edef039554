"""What a home's other sessions say of where its screen is. Only that level crosses sessions."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from hpe.attention.calibrated import LEVELS_DEG
from hpe.cluster.isolation import Call, Fault
from hpe.cluster.pool import Pool
from hpe.jobs.aggregation.faults import stop_on_outage
from hpe.jobs.schedule.layout import Session
from hpe.jobs.store.files import Files
from hpe.schemas import paths, rows
from hpe.schemas.settings import Attention

NEIGHBOURS = 3
"""Sessions on each side in time. More would keep a moved camera's old level for longer."""


class Levels:
    def __init__(self, sessions: list[Session], settings: Attention) -> None:
        self._settings = settings
        self._sessions: dict[str, Session] = {}
        self.others: dict[str, list[str]] = defaultdict(list)
        """For each session, the fingerprints of the footage that it learns from."""
        self._evidence: dict[str, np.ndarray] = {}
        homes = defaultdict(list)
        for session in sessions if settings.rule == "calibrated" else []:
            if session.household_stated and session.duration_s:
                homes[session.household_id].append(session)
        stated = settings.model_dump_json()
        for own in (own for own in homes.values() if len(own) > 1):
            own.sort(key=lambda session: (session.date, session.start_s or 0))
            marks = [paths.digest(rows.AGGREGATION_VERSION, s.parts, stated) for s in own]
            self._sessions |= zip(marks, own, strict=True)
            for index, session in enumerate(own):
                before = marks[max(0, index - NEIGHBOURS) : index]
                self.others[session.session_id] = before + marks[index + 1 : index + 1 + NEIGHBOURS]

    def gather(self, changed: list[Session], files: Files, pool: Pool) -> None:
        """A session that cannot be read is taken out of these sessions' `others`."""
        stored = files.read_table(paths.LEVELS, rows.LEVELS)
        values = stored["evidence"].combine_chunks().flatten().to_numpy()
        pairs = zip(
            stored["fingerprint"].to_pylist(), values.reshape(-1, len(LEVELS_DEG)), strict=True
        )
        self._evidence = {mark: evidence for mark, evidence in pairs if mark in self._sessions}
        wanted = {mark for session in changed for mark in self.others[session.session_id]}
        missing = sorted(wanted - self._evidence.keys())
        function = "hpe.jobs.aggregation.session:level_evidence"
        calls = (
            Call(function, (files.location, self._sessions[m], self._settings)) for m in missing
        )
        for index, result in pool.map("levels", calls):
            if isinstance(result, Fault):
                stop_on_outage(result)  # its own aggregation reports any other cause
            else:
                self._evidence[missing[index]] = result
        for session in changed:
            others = self.others[session.session_id]
            others[:] = [mark for mark in others if mark in self._evidence]
        if missing or len(self._evidence) != len(stored):
            columns = [list(self._evidence), list(self._evidence.values())]
            files.write_table(paths.LEVELS, pa.table(columns, schema=rows.LEVELS))

    def of_others(self, session: Session) -> np.ndarray:
        each = (self._evidence[mark] for mark in self.others[session.session_id])
        return sum(each, np.zeros(len(LEVELS_DEG)))
