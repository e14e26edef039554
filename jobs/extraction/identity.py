"""Say which stored recording each listed file is, if any.

A recording is its footage, and not its path: a file may be moved, and a camera may write the same
name every night. So footage is matched first, and paths and ids only among what is left.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass

from hpe.jobs import locations
from hpe.jobs.extraction.source import ReadError, opened_source
from hpe.jobs.extraction.task import content_digest, opening_digest
from hpe.jobs.inputs.listed import Listed, stat
from hpe.jobs.inputs.problems import Problems
from hpe.jobs.store.catalogue import Catalogue
from hpe.schemas.rows import Description, Entry, dated_id


@dataclass
class Identity:
    recording_id: str
    known: Entry | None = None
    is_copy: bool = False
    """It repeats `known`, which the run also has under another path."""
    file_is_anothers: bool = False
    """Its path holds another night's footage, which must not be taken for its own."""
    has_grown: bool = False


def _start_s(described: Description) -> float:
    return described.start_time.timestamp() if described.start_time else 0


def _same_start(item: Listed, entry: Entry) -> bool:
    """Two recordings from one camera cannot overlap by half, so a nearer start is a correction."""
    if not (item.described.start_time and entry.described.start_time):
        return True
    apart_s = abs(_start_s(item.described) - _start_s(entry.described))
    return apart_s <= entry.outcome.duration_s / 2


def _is_a_later_night(item: Listed, entry: Entry) -> bool:
    """Footage that had been measured before the stated start cannot be from then."""
    measured_s = entry.outcome.extracted_at_s or 0
    return 0 < _start_s(entry.described) <= measured_s < _start_s(item.described)


def _could_be(item: Listed, entry: Entry) -> bool:
    """Whether the manifest leaves it open that these are one recording."""
    new, old = item.described, entry.described
    homes_differ = new.household_stated and old.household_stated
    return _same_start(item, entry) and not (homes_differ and new.household_id != old.household_id)


def _same_home_and_start(item: Listed, entry: Entry) -> bool:
    sides = item.described, entry.described
    return _could_be(item, entry) and all(d.household_stated and d.start_time for d in sides)


def _is_named(item: Listed, entry: Entry) -> bool:
    return item.described.recording_id in (entry.described.recording_id, entry.listed_as)


def _file_name(source: str) -> str:
    return source.partition("::")[0].rpartition("/")[2]


class Identifier:
    def __init__(self, listed: list[Listed], entries: Catalogue, problems: Problems) -> None:
        self._listed, self._entries, self._problems = listed, entries, problems
        self._by_source: dict[str, list[Entry]] = defaultdict(list)
        self._by_name: dict[str, list[Entry]] = defaultdict(list)
        self._by_size: dict[str, list[Entry]] = defaultdict(list)
        self._by_opening: dict[str, dict[str | None, list[Entry]]] = defaultdict(
            lambda: defaultdict(list)
        )
        self._listed_at: dict[str, list[Listed]] = defaultdict(list)
        # Each list of entries has the latest start first.
        for entry in sorted(entries.values(), key=lambda e: -_start_s(e.described)):
            self._by_source[entry.source].append(entry)
            self._by_size[(entry.outcome.fingerprint or "").partition(":")[0]].append(entry)
            for name in {entry.described.recording_id, entry.listed_as}:
                self._by_name[name].append(entry)
            if entry.outcome.opening:
                self._by_opening[_file_name(entry.source)][entry.outcome.opening].append(entry)
        for item in listed:
            self._listed_at[item.source].append(item)
        self._digests: dict[str, tuple[str | None, str | None]] = {}
        self._claimed: set[str] = set()

    def identities(self) -> list[Identity]:
        """Return one for each listed file, in order."""
        found: dict[int, Identity] = {}
        for step in (self._unchanged, self._moved, self._grown, self._changed, self._new):
            for index, item in enumerate(self._listed):
                if index not in found and (identity := step(item)):
                    found[index] = identity
                    self._claimed.add(identity.recording_id)
        return [found[index] for index in range(len(self._listed))]

    def digests(self, item: Listed) -> tuple[str | None, str | None]:
        """Return the file's `content` and `opening`, as an `Outcome` would have them."""
        if item.location not in self._digests:
            try:
                with opened_source(item.location, block_bytes=1 << 16) as file:
                    self._digests[item.location] = content_digest(file), opening_digest(file)
            except ReadError as error:
                # A guess would count the file twice or erase a night, so an outage stops the run.
                with locations.reaching(item.location):
                    if locations.is_url(item.location) and error.is_transient:
                        raise
                self._digests[item.location] = None, None
        return self._digests[item.location]

    def _holds(self, item: Listed, entry: Entry) -> bool:
        """Whether the file is the one that the entry was made from."""
        outcome = entry.outcome
        if not (item.fingerprint and outcome.fingerprint):
            return False
        as_listed = item.fingerprint == outcome.fingerprint
        if not outcome.has_rows or (as_listed and item.source == entry.source):
            return as_listed
        same_size = outcome.fingerprint.partition(":")[0] == str(item.size)
        return same_size and self.digests(item)[0] == outcome.content

    def _free(self, entries: list[Entry]) -> list[Entry]:
        return [entry for entry in entries if entry.described.recording_id not in self._claimed]

    def _at_its_path(self, item: Listed) -> list[Entry]:
        there = self._free(self._by_source[item.source])
        return [entry for entry in there if _is_named(item, entry) or not item.described.id_stated]

    def _known(self, item: Listed, entry: Entry) -> Identity:
        unwritten = not entry.outcome.has_rows and self._holds_an_earlier_night(item)
        return Identity(entry.described.recording_id, entry, file_is_anothers=unwritten)

    def _holds_an_earlier_night(self, item: Listed) -> bool:
        there = self._by_source[item.source]
        return any(_is_a_later_night(item, e) and self._holds(item, e) for e in there)

    def _unchanged(self, item: Listed) -> Identity | None:
        there = self._at_its_path(item)
        # With a start that no night has, it is the last night with its start corrected.
        for entry in [entry for entry in there if _same_start(item, entry)] or there[:1]:
            if self._holds(item, entry) and not _is_a_later_night(item, entry):
                return self._known(item, entry)
        return None

    def _is_still_there(self, entry: Entry) -> bool:
        """A server that this run was not given is not asked."""
        if entry.source in self._listed_at:
            return any(self._holds(item, entry) for item in self._listed_at[entry.source])
        if locations.is_url(entry.source):
            return False
        try:
            info = stat(*locations.resolve(entry.source))
        except OSError:
            return False
        return info is not None and locations.fingerprint(info) == entry.outcome.fingerprint

    def _moved(self, item: Listed) -> Identity | None:
        name, stated = item.described.recording_id, item.described.id_stated
        for entry in self._free(self._by_name[name]):
            if entry.source != item.source and self._holds(item, entry):
                return self._known(item, entry)
        for entry in self._by_size[str(item.size)] if item.size else []:
            if _is_named(item, entry) or not _could_be(item, entry):
                continue
            identity = self._renamed(item, entry)
            if identity and not stated:
                return identity
            if identity and (_same_home_and_start(item, entry) or not entry.described.id_stated):
                self._problems.add(
                    f"{item.source} is already in the store as {identity.recording_id!r}, and "
                    f"would be counted twice as {name!r}. Give it that recording_id, or use a new "
                    "store.",
                    kind="Renamed recordings",
                )
                return Identity(name)
        return None

    def _renamed(self, item: Listed, entry: Entry) -> Identity | None:
        """A copy under another name, beside its original, is taken to be meant as a recording."""
        free = bool(self._free([entry]))
        repeats = _file_name(item.source) == _file_name(entry.source)
        repeats = (repeats or _same_home_and_start(item, entry)) and not self._at_its_path(item)
        if (repeats or (free and not self._is_still_there(entry))) and self._holds(item, entry):
            return Identity(entry.described.recording_id, entry, is_copy=not free)
        return None

    def _grown(self, item: Listed) -> Identity | None:
        """A file that was read in mid-upload, and has since been finished and perhaps moved."""
        namesakes = item.fingerprint and self._by_opening.get(_file_name(item.source))
        for entry in self._free(namesakes[self.digests(item)[1]]) if namesakes else []:
            was_shorter = int((entry.outcome.fingerprint or "0").partition(":")[0]) < item.size
            is_meant = _is_named(item, entry) or not item.described.id_stated
            if (
                was_shorter
                and is_meant
                and _could_be(item, entry)
                and not self._is_still_there(entry)
            ):
                return Identity(entry.described.recording_id, entry, has_grown=True)
        return None

    def _changed(self, item: Listed) -> Identity | None:
        """A known path or id whose file has changed, or is gone."""
        there = self._at_its_path(item)
        if entry := next((entry for entry in there if _same_start(item, entry)), None):
            identity = self._known(item, entry)
            identity.file_is_anothers |= self._is_overwritten(item, entry)
            return identity
        named = self._free(self._by_name[item.described.recording_id])
        for entry in [*there[:1], *named[:1]]:
            never_read = not entry.outcome.has_rows and entry.source != item.source
            if never_read or (item.fingerprint is None and not _is_a_later_night(item, entry)):
                return self._known(item, entry)
        return None

    def _is_overwritten(self, item: Listed, entry: Entry) -> bool:
        """Whether the camera has since used the path for a later recording."""
        own_s = _start_s(item.described)
        for other in self._listed_at[item.source]:
            is_new = not self._by_name[other.described.recording_id]
            if other is not item and (_start_s(other.described), is_new) > (own_s, False):
                return True
        return any(
            other is not entry
            and (_start_s(other.described) > _start_s(entry.described) or self._holds(item, other))
            for other in self._by_source[item.source]
        )

    def _new(self, item: Listed) -> Identity:
        name = item.described.recording_id
        namesakes = [entry for entry in self._free(self._by_name[name]) if entry.listed_as == name]
        if namesakes and all(entry.source != item.source for entry in namesakes):
            self._problems.add(
                f"The recording {name!r} is in the store from {namesakes[0].source}, and "
                f"{item.source} is another video. Give it a recording_id of its own in a manifest, "
                "or run on the folder that holds both, so that their ids differ.",
                kind="Recording ids that are taken",
            )
        numbered = (f"{name}@{number}" for number in itertools.count(2))
        ids = itertools.chain([name, dated_id(name, item.described)], numbered)
        unused = next(i for i in ids if i and i not in self._entries and i not in self._claimed)
        return Identity(unused, file_is_anothers=self._holds_an_earlier_night(item))
