"""Households that have been forgotten. Only digests are kept, to know them if they come again."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import pandas as pd

from hpe.jobs.store import catalogue
from hpe.jobs.store.files import Files
from hpe.jobs.store.logs import Logs
from hpe.schemas import paths
from hpe.schemas.rows import Description, Entry

_ID_KINDS = ("recording_id", "session_id")
MAX_WORDS = 24
"""Of an id, that are searched for a home's name."""


def _homes_named_in(name: str) -> Iterator[str]:
    """Yield the parts of a recording's or session's id that could be its home, the longest first.

    A bare number could be a date or a count, so it must be the id's start or a folder's name.
    """
    words = list(itertools.islice(re.finditer(r"[^\W_]+", name), MAX_WORDS))
    pairs = itertools.combinations_with_replacement(words, 2)
    spans = ((first.start(), last.end()) for first, last in pairs)
    for start, end in sorted(spans, key=lambda span: span[0] - span[1]):
        part = name[start:end]
        if start == 0 or re.search(r"[^\W\d_]", part) or part in name.split("/")[:-1]:
            yield part


@dataclass(frozen=True)
class Forgotten:
    marks: frozenset[str]

    @classmethod
    def load(cls, files: Files) -> Self:
        return cls(frozenset(files.read_json(paths.FORGOTTEN, [])))

    def save(self, files: Files) -> None:
        files.write_json(paths.FORGOTTEN, sorted(self.marks))

    def plus_household(self, household_id: str) -> "Forgotten":
        return Forgotten(self.marks | {paths.digest("household_id", household_id)})

    def plus_recordings(self, entries: Iterable[Entry]) -> "Forgotten":
        marks = set()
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
        ads, tuning, described = logs.ads, logs.tuning, [e.described for e in entries.values()]
        stated = {*ads.household_id.dropna().unique(), *tuning.household_id.unique()}
        homes = {home for home in stated if self.has("household_id", home)}
        others = (stated - homes) | {one.household_id for one in described}
        living = {(kind, getattr(one, kind)) for one in described for kind in _ID_KINDS}

        def is_gone(kind: str, name: str, home: str) -> bool:
            if (kind, name) in living or home:
                return home in homes and (kind, name) not in living
            # Nothing but its id says whose a recording is that never arrived.
            parts = _homes_named_in(name) if kind in _ID_KINDS else ()
            owner = next((p for p in parts if p in others or self.has("household_id", p)), None)
            return self.has(kind, name) or (owner is not None and owner not in others)

        keys = pd.MultiIndex.from_frame(
            ads[["audience_kind", "audience", "household_id"]].fillna("")
        )
        kept = ads[~keys.isin([key for key in keys.unique() if is_gone(*key)])]
        return Logs(
            kept.assign(household_id=kept.household_id.mask(kept.household_id.isin(homes))),
            tuning[~tuning.household_id.isin(homes)],
        )
