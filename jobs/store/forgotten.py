"""Households that have been forgotten. Only digests are kept, to know them if they come again."""

from dataclasses import dataclass
from typing import Self

import pandas as pd

from hpe.jobs.store import catalogue
from hpe.jobs.store.files import Files
from hpe.jobs.store.logs import Logs
from hpe.schemas import paths
from hpe.schemas.rows import Description, Entry


@dataclass(frozen=True)
class Forgotten:
    marks: frozenset[str]

    @classmethod
    def load(cls, files: Files) -> Self:
        return cls(frozenset(files.read_json(paths.FORGOTTEN, [])))

    def save(self, files: Files) -> None:
        files.write_json(paths.FORGOTTEN, sorted(self.marks))

    def plus(self, household_id: str, entries: list[Entry]) -> "Forgotten":
        marks = {paths.digest("household_id", household_id)}
        for entry in entries:
            marks.add(paths.digest("recording_id", entry.described.recording_id))
            marks.add(paths.digest("session_id", entry.described.session_id))
            marks.add(paths.digest("source", entry.source))
            if entry.outcome.has_rows:
                marks.add(paths.digest("content", entry.outcome.content))
        return Forgotten(self.marks | marks)

    def has(self, kind: str, value: str) -> bool:
        return bool(self.marks) and paths.digest(kind, value) in self.marks

    def covers(self, described: Description, source: str) -> bool:
        """A recording that a manifest puts in another home is that home's, whatever its id."""
        if self.has("household_id", described.household_id):
            return True
        unplaced = not described.household_stated
        return unplaced and (
            self.has("source", source) or self.has("recording_id", described.recording_id)
        )

    def without(self, logs: Logs, entries: catalogue.Catalogue) -> Logs:
        """Remove the log rows that are about a forgotten home, session or recording."""
        if not self.marks:
            return logs
        living = {
            (k, getattr(e.described, k))
            for e in entries.values()
            for k in ("recording_id", "session_id")
        }
        keys = pd.MultiIndex.from_frame(logs.ads[["audience_kind", "audience"]])
        gone = [key for key in keys.unique() if self.has(*key) and key not in living]
        homes = [
            home for home in logs.tuning.household_id.unique() if self.has("household_id", home)
        ]
        return Logs(logs.ads[~keys.isin(gone)], logs.tuning[~logs.tuning.household_id.isin(homes)])
