"""Households that have been forgotten. Only digests are kept, to know them if they come again."""

import itertools
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from hpe.jobs.store.catalogue import Catalogue, household_key
from hpe.jobs.store.files import Files
from hpe.jobs.store.logs import Logs, ids_named
from hpe.schemas import paths
from hpe.schemas.rows import ID_AUDIENCES, Description, Entry

HIDDEN_LOG = "hidden-"
MAX_WORDS = 24
"""Only the first so many words of an id are searched for a household's name."""
_DATE = re.compile(
    r"(?<!\d)((19|20)\d\d([-/_.])\d\d?\3\d\d?|\d\d?([-/_.])\d\d?\4(19|20)\d\d)(?!\d)"
)


def _parts(name: str) -> list[str]:
    """Return the runs of words of a recording's or session's id, the longest first, less dates."""
    found = []
    for piece in _DATE.sub("\0", name).split("\0"):
        words = list(itertools.islice(re.finditer(r"[^\W_]+", piece), MAX_WORDS))
        pairs = itertools.combinations_with_replacement(words, 2)
        found += [piece[first.start() : last.end()] for first, last in pairs]
    return sorted(found, key=len, reverse=True)


def _home_of(name: str, homes: list[str]) -> str | None:
    """Choose among the known homes that are `_parts` of an id.

    A bare number could be an hour or a count. It must begin the id, or be its only home and a
    folder's name or all that stands beside a date.
    """
    for home in homes:
        if re.search(r"[^\W\d_]", home) or re.match(
            rf"{re.escape(home)}(?![^\W_])", _DATE.sub("x", name)
        ):
            return home
    is_plain = len(set(homes)) == 1 and (homes[0] in name.split("/")[:-1] or _parts(name) == homes)
    return homes[0] if is_plain else None


@dataclass(frozen=True)
class Forgotten:
    digests: frozenset[str]

    @classmethod
    def load(cls, files: Files) -> Self:
        return cls(frozenset(files.read_json(paths.FORGOTTEN, [])))

    def save(self, files: Files) -> None:
        files.write_json(paths.FORGOTTEN, sorted(self.digests))

    def plus_household(self, household_id: str) -> "Forgotten":
        return Forgotten(self.digests | {paths.digest("household_id", household_id)})

    def plus_recordings(self, entries: Iterable[Entry]) -> "Forgotten":
        digests = set()
        for entry in entries:
            for kind in ID_AUDIENCES:
                names = getattr(entry.described, kind), entry.name_in_logs(kind)
                digests |= {paths.digest(kind, name) for name in names}
            digests.add(paths.digest("source", entry.source))
            if entry.outcome.has_rows:
                digests.add(paths.digest("content", entry.outcome.content))
        return Forgotten(self.digests | digests)

    def has(self, kind: str, value: str) -> bool:
        return bool(self.digests) and paths.digest(kind, value) in self.digests

    def covers(self, described: Description, source: str) -> bool:
        """A recording that a manifest puts in another home is that home's, whatever its id."""
        if self.has("household_id", described.household_id):
            return True
        return not described.household_stated and (
            self.has("source", source) or self.has("recording_id", described.recording_id)
        )

    def log_name(self, path: str) -> str:
        """Return a log's path, or a digest of it if any run of its words is a forgotten home."""
        if not self.digests or path.startswith(HIDDEN_LOG):
            return path
        text = unicodedata.normalize("NFC", path)
        pairs = itertools.combinations_with_replacement(re.finditer(r"[^\W_]+", text), 2)
        if any(self.has("household_id", text[first.start() : last.end()]) for first, last in pairs):
            return f"{HIDDEN_LOG}{paths.digest(path)}"
        return path

    def without(self, logs: Logs, catalogue: Catalogue, logged_homes: Iterable[str] = ()) -> Logs:
        """Remove the log rows that are about a forgotten home, session or recording.

        `logged_homes` are the households that other dates of the logs name.
        """
        if not self.digests:
            return logs
        ads, tuning, named = logs.ads, logs.tuning, ids_named(logs.ads)
        stated = {*logged_homes, *ads.household_id.dropna().unique(), *tuning.household_id.unique()}
        forgotten_homes = {home for home in stated if self.has("household_id", home)}
        stored_ids = catalogue.table.dates_by_key(named).keys()
        # Nothing but its id says whose a recording is that never arrived.
        guesses = {key[1]: _parts(key[1]) for key in named if key not in stored_ids}
        wanted = (household_key(home) for guessed in guesses.values() for home in guessed)
        other_homes = {home for _, home in catalogue.table.dates_by_key(wanted)}
        other_homes |= stated - forgotten_homes

        def is_forgotten(kind: str, name: str, home: str) -> bool:
            if (kind, name) in stored_ids:
                return False
            if home:
                return home in forgotten_homes
            parts = guesses[name] if kind in ID_AUDIENCES else []
            homes = [
                part for part in parts if part in other_homes or self.has("household_id", part)
            ]
            guess = _home_of(name, homes)
            return (guess is not None and guess not in other_homes) or self.has(kind, name)

        keys = pd.MultiIndex.from_frame(
            ads[["audience_kind", "audience", "household_id"]].fillna("")
        )
        kept = ads[~keys.isin([key for key in keys.unique() if is_forgotten(*key)])]
        homes = kept.household_id.mask(kept.household_id.isin(forgotten_homes))
        tuning = tuning[~tuning.household_id.isin(forgotten_homes)]
        return replace(logs, ads=kept.assign(household_id=homes), tuning=tuning)
