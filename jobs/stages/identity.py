"""Say which stored recording each listed file is, if any.

A recording is its footage, and not its path: a file may be moved, and a camera may write the same
name every night. So footage is matched first, and paths and ids only among what is left.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from hpe.jobs import locations
from hpe.jobs.inputs.listed import Listed, stat
from hpe.jobs.inputs.sheet import Problems
from hpe.jobs.stages.tasks import ReadError, content_digest, opened_source, opening_digest
from hpe.jobs.store.catalogue import Catalogue, file_name
from hpe.jobs.store.partitions import Key
from hpe.schemas.rows import NEW_EVENING_S, UNKNOWN_LENGTH_S, Description, Entry, dated_id

LATEST_DATES = 2
"""A camera may write one path every night. Of its nights, only the last and the listed matter."""

Compare = Callable[[list[tuple[Listed, Entry]]], list[bool | None]]
"""Says whether each file shows its entry's footage, or gives None if the pictures cannot tell."""


class Digests:
    """A file's `content` and `opening`, as an `Outcome` would have them. It is read only once."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[str | None, str | None]] = {}

    def content(self, item: Listed) -> str | None:
        return self._both(item.location)[0]

    def opening(self, item: Listed) -> str | None:
        return self._both(item.location)[1]

    def _both(self, location: str) -> tuple[str | None, str | None]:
        if location not in self._known:
            try:
                with opened_source(location, block_bytes=1 << 16) as file:
                    self._known[location] = content_digest(file), opening_digest(file)
            except ReadError as error:
                # A guess would count the file twice or erase a night, so an outage stops the run.
                with locations.reaching(location):
                    if locations.is_url(location) and error.is_transient:
                        raise
                self._known[location] = None, None
        return self._known[location]


def load_candidates(listed: list[Listed], catalogue: Catalogue, digests: Digests) -> None:
    names = [item.described.recording_id for item in listed]
    dated = [dated_id(item.described.recording_id, item.described) for item in listed]
    catalogue.load_with(("recording_id", name) for name in (*names, *dated) if name)
    _load_latest(
        catalogue, [("listed_as", n) for n in names] + [("source", i.source) for i in listed]
    )
    # A start may have been corrected by up to half its recording's length.
    hours = {start_s // 3600 for item in listed if (start_s := item.described.start_s)}
    for hour in hours:
        near = 3600 * hour - UNKNOWN_LENGTH_S / 2, 3600 * (hour + 1) + UNKNOWN_LENGTH_S / 2
        catalogue.load(catalogue.table.dates_during(near))
    unchanged = {(e.source, e.outcome.fingerprint) for e in catalogue.entries.values()}
    others = [i for i in listed if i.fingerprint and (i.source, i.fingerprint) not in unchanged]
    _load_same_footage(others, catalogue, digests)


def _load_latest(catalogue: Catalogue, keys: list[Key]) -> None:
    found = catalogue.table.dates_by_key(keys).values()
    catalogue.load({date for dates in found for date in dates[-LATEST_DATES:]})


def _load_same_footage(listed: list[Listed], catalogue: Catalogue, digests: Digests) -> None:
    """A file is opened only if a stored recording has its size or its name."""
    hints = [(("size", str(item.size)), ("file name", file_name(item.source))) for item in listed]
    known = catalogue.table.dates_by_key(key for pair in hints for key in pair)
    of_any_date: list[Key] = []
    of_latest_dates: list[Key] = []
    for item, (size, name) in zip(listed, hints, strict=True):
        footage = [digests.content(item), item.fingerprint] if item.size and size in known else []
        keys = [("footage", stretch) for stretch in footage if stretch]
        of_any_date += [("undated footage", stretch) for stretch in footage if stretch]
        if name in known and (opening := digests.opening(item)):
            keys.append(("opening", opening))
        # Two recordings with different starts are never one, and those near its start are loaded.
        (of_latest_dates if item.described.start_time else of_any_date).extend(keys)
    catalogue.load_with(of_any_date)
    _load_latest(catalogue, of_latest_dates)


@dataclass
class Identification:
    recording_id: str
    known: Entry | None = None
    is_copy: bool = False
    """It repeats `known`, which the run also has under another path."""
    holds_another_night: bool = False
    """Its path holds another night's footage, which must not be taken for its own."""
    has_grown: bool = False


def _start_s(described: Description) -> float:
    return described.start_time.timestamp() if described.start_time else 0


def _recency_s(entry: Entry) -> float:
    return _start_s(entry.described) or entry.outcome.extracted_at_s or math.inf


def _starts_apart_s(item: Listed, entry: Entry) -> float | None:
    sides = _start_s(item.described), _start_s(entry.described)
    return abs(sides[0] - sides[1]) if all(sides) else None


def _same_start(item: Listed, entry: Entry) -> bool:
    """Starts within half the recording's length are one start, of which one is a correction."""
    return (_starts_apart_s(item, entry) or 0) <= entry.outcome.duration_s / 2


def _same_evening(item: Listed, entry: Entry) -> bool:
    is_near = (_starts_apart_s(item, entry) or 0) <= NEW_EVENING_S
    return is_near and not _is_a_later_night(item, entry)


def _is_a_later_night(item: Listed, entry: Entry) -> bool:
    """Whether the listed start is after the entry was extracted, and so cannot be the entry's."""
    measured_s = entry.outcome.extracted_at_s or 0
    return 0 < _start_s(entry.described) <= measured_s < _start_s(item.described)


def _is_left_over(item: Listed, entry: Entry) -> bool:
    """Whether the entry's footage is only listed again because a later night's is missing."""
    return _is_a_later_night(item, entry) and (_starts_apart_s(item, entry) or 0) > NEW_EVENING_S


def _could_be(item: Listed, entry: Entry) -> bool:
    """Whether these can be one recording without a correction of its home or its start."""
    new, old = item.described, entry.described
    homes_differ = new.household_stated and old.household_stated
    return _same_start(item, entry) and not (homes_differ and new.household_id != old.household_id)


def _same_home_and_start(item: Listed, entry: Entry) -> bool:
    sides = item.described, entry.described
    return _could_be(item, entry) and all(d.household_stated and d.start_time for d in sides)


def _is_named(item: Listed, entry: Entry) -> bool:
    return item.described.recording_id in (entry.described.recording_id, entry.listed_as)


def _shared_ending(source: str, other: str) -> int:
    """Return in how many names, from the file's upwards, two paths agree."""
    pairs = zip(reversed(source.split("/")), reversed(other.split("/")), strict=False)
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))


class Identifier:
    """Chooses among the catalogue's loaded entries, so call `candidates.load` first."""

    def __init__(
        self, listed: list[Listed], catalogue: Catalogue, digests: Digests, problems: Problems
    ) -> None:
        self._listed, self._catalogue = listed, catalogue
        self._digests, self._problems = digests, problems
        entries = dict(sorted(catalogue.entries.items()))
        self._by_source: dict[str, list[Entry]] = defaultdict(list)
        self._by_name: dict[str, list[Entry]] = defaultdict(list)
        self._by_footage: dict[str | None, list[Entry]] = defaultdict(list)
        self._sizes = {entry.outcome.file_size for entry in entries.values()}
        self._by_opening: dict[str, dict[str | None, list[Entry]]] = defaultdict(
            lambda: defaultdict(list)
        )
        self._listed_at: dict[str, list[Listed]] = defaultdict(list)
        # Each list of entries has the latest first.
        for entry in sorted(entries.values(), key=lambda e: -_recency_s(e)):
            self._by_source[entry.source].append(entry)
            if entry.outcome.footage:
                self._by_footage[entry.outcome.footage].append(entry)
            for name in {entry.described.recording_id, entry.listed_as}:
                self._by_name[name].append(entry)
            if entry.outcome.opening:
                self._by_opening[file_name(entry.source)][entry.outcome.opening].append(entry)
        for item in listed:
            self._listed_at[item.source].append(item)
        self._claimed: set[str] = set()
        self._shows: dict[tuple[str, str], bool | None] = {}
        """What `Compare` said, by a file's path and a recording's id."""

    def identities(self, compare: Compare) -> list[Identification]:
        """Return one for each listed file, in order."""
        found: dict[int, Identification] = {}

        def identify(*steps: Callable[[Listed], Identification | None]) -> None:
            for step, (index, item) in itertools.product(steps, enumerate(self._listed)):
                if index not in found and (identity := step(item)):
                    found[index] = identity
                    self._claimed.add(identity.recording_id)

        identify(self._unchanged, self._moved, self._renamed)
        left = (item for index, item in enumerate(self._listed) if index not in found)
        if pairs := [(item, entry) for item in left for entry in self._in_doubt(item)]:
            keys = ((item.source, entry.described.recording_id) for item, entry in pairs)
            self._shows = dict(zip(keys, compare(pairs), strict=True))
        identify(self._grown, self._changed, self._new)
        return [found[index] for index in range(len(self._listed))]

    def _in_doubt(self, item: Listed) -> list[Entry]:
        """Return the recordings that a changed file may be, where no start time settles it."""
        earlier = self._at_its_path(item)[:1] + self._begun_alike(item) if item.size else []
        return [
            entry
            for entry in earlier
            if entry.outcome.has_rows
            and _same_evening(item, entry)
            and not (_starts_apart_s(item, entry) is not None and _could_be(item, entry))
        ]

    def _is_another_version(self, item: Listed, entry: Entry) -> bool:
        """Whether a file that differs from the entry's is that footage, completed or repaired."""
        key, outcome = (item.source, entry.described.recording_id), entry.outcome
        if (shows := self._shows.get(key)) is not None:
            return shows
        is_undated = _starts_apart_s(item, entry) is None
        if key not in self._shows and (outcome.has_rows or not is_undated):
            return _same_start(item, entry)
        if item.size and outcome.opening and (opening := self._digests.opening(item)):
            return opening == outcome.opening
        return not outcome.has_rows or item.size < outcome.file_size  # which replaces no results

    def _holds(self, item: Listed, entry: Entry) -> bool:
        """Whether the file is the one that the entry was made from."""
        outcome = entry.outcome
        if not (item.fingerprint and outcome.fingerprint):
            return False
        as_listed = item.fingerprint == outcome.fingerprint
        if not outcome.has_rows or (as_listed and item.source == entry.source):
            return as_listed
        return (
            entry.outcome.file_size == item.size and self._digests.content(item) == outcome.content
        )

    def _unclaimed(self, entries: list[Entry]) -> list[Entry]:
        return [entry for entry in entries if entry.described.recording_id not in self._claimed]

    def _at_its_path(self, item: Listed) -> list[Entry]:
        there = self._unclaimed(self._by_source[item.source])
        return [entry for entry in there if _is_named(item, entry) or not item.described.id_stated]

    def _known(self, item: Listed, entry: Entry) -> Identification:
        unwritten = not entry.outcome.has_rows and self._holds_an_earlier_night(item)
        return Identification(entry.described.recording_id, entry, holds_another_night=unwritten)

    def _holds_an_earlier_night(self, item: Listed) -> bool:
        there = self._by_source[item.source]
        return any(_is_a_later_night(item, e) and self._holds(item, e) for e in there)

    def _unchanged(self, item: Listed) -> Identification | None:
        there = self._at_its_path(item)
        # If no stored night has the listed start, this may be the last one with a corrected start.
        for entry in [entry for entry in there if _same_start(item, entry)] or there[:1]:
            if self._holds(item, entry) and not _is_a_later_night(item, entry):
                return self._known(item, entry)
        return None

    def _is_still_there(self, entry: Entry, beside: Listed) -> bool:
        """Whether its file is unchanged at its path. One on another server than `beside` is not."""
        if entry.source in self._listed_at:
            return any(self._holds(item, entry) for item in self._listed_at[entry.source])
        if not (location := locations.with_credentials_of(beside.location, entry.source)):
            return False
        try:
            with locations.reaching(location):
                info = stat(*locations.resolve(location))
        except OSError:
            return False
        return info is not None and locations.fingerprint(info) == entry.outcome.fingerprint

    def _same_footage(self, item: Listed) -> list[Entry]:
        """Of several, unclaimed ones come first, then uncorrected ones, then the closest path."""
        if not item.size or item.size not in self._sizes:
            return []
        found = self._by_footage[self._digests.content(item)] + self._by_footage[item.fingerprint]
        return sorted(
            (e for e in found if not (_is_named(item, e) or _is_left_over(item, e))),
            key=lambda entry: (
                not self._unclaimed([entry]),
                not _could_be(item, entry),
                -_shared_ending(item.source, entry.source),
            ),
        )

    def _moved(self, item: Listed) -> Identification | None:
        """Known footage at another path, under its id or its file name."""
        for entry in self._unclaimed(self._by_name[item.described.recording_id]):
            if entry.source != item.source and self._holds(item, entry):
                return self._known(item, entry)
        name = file_name(item.source)
        return self._one_of(
            item, [e for e in self._same_footage(item) if file_name(e.source) == name]
        )

    def _renamed(self, item: Listed) -> Identification | None:
        return self._one_of(item, self._same_footage(item))

    def _one_of(self, item: Listed, same_footage: list[Entry]) -> Identification | None:
        name = item.described.recording_id
        for entry in (entry for entry in same_footage if self._continues(item, entry)):
            known_id = entry.described.recording_id
            # An id often holds the home or the start, and is then corrected with it.
            if not (item.described.id_stated and _could_be(item, entry)):
                return Identification(known_id, entry, is_copy=known_id in self._claimed)
            if _same_home_and_start(item, entry) or not entry.described.id_stated:
                self._problems.add(
                    f"{item.source} is already in the store as {known_id!r}, and would be counted "
                    f"twice as {name!r}. Give it that recording_id, or use a new store.",
                    kind="Renamed recordings",
                )
                return Identification(name)
        return None

    def _continues(self, item: Listed, entry: Entry) -> bool:
        """Whether the file is the entry's footage, moved or repeated.

        A copy under another name, while the original is still there, is a recording of its own.
        """
        repeats = file_name(item.source) == file_name(entry.source) and _could_be(item, entry)
        repeats = (repeats or _same_home_and_start(item, entry)) and not self._at_its_path(item)
        if repeats or not self._unclaimed([entry]):
            return repeats
        is_corrected = item.source == entry.source and not _could_be(item, entry)
        if is_corrected and _same_evening(item, entry):
            return True
        return not self._is_still_there(entry, item)

    def _begun_alike(self, item: Listed) -> list[Entry]:
        """Return those of shorter files, gone from elsewhere, with this name and opening."""
        namesakes = item.fingerprint and self._by_opening.get(file_name(item.source))
        alike = self._unclaimed(namesakes[self._digests.opening(item)]) if namesakes else []
        return [
            entry
            for entry in alike
            if entry.source != item.source
            and entry.outcome.file_size < item.size
            and (_is_named(item, entry) or not item.described.id_stated)
            and not self._is_still_there(entry, item)
        ]

    def _grown(self, item: Listed) -> Identification | None:
        """A file that was read in mid-upload, and has since been finished and moved."""
        for entry in self._begun_alike(item):
            if self._is_another_version(item, entry):
                return Identification(entry.described.recording_id, entry, has_grown=True)
        return None

    def _changed(self, item: Listed) -> Identification | None:
        """A known path or id whose file has changed, or is gone."""
        there = self._at_its_path(item)
        timed = [e for e in there if _starts_apart_s(item, e) is not None and _same_start(item, e)]
        if entry := next(
            (e for e in timed or there[:1] if self._is_another_version(item, e)), None
        ):
            identity = self._known(item, entry)
            identity.holds_another_night |= self._is_overwritten(item, entry)
            return identity
        named = self._unclaimed(self._by_name[item.described.recording_id])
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
            and (_recency_s(other) > _recency_s(entry) or self._holds(item, other))
            for other in self._by_source[item.source]
        )

    def _new(self, item: Listed) -> Identification:
        name = item.described.recording_id
        namesakes = [
            entry for entry in self._unclaimed(self._by_name[name]) if entry.listed_as == name
        ]
        if namesakes and all(entry.source != item.source for entry in namesakes):
            self._problems.add(
                f"The recording {name!r} is in the store from {namesakes[0].source}, and "
                f"{item.source} is another video. Give it a recording_id of its own in a manifest, "
                "or run on the folder that holds both, so that their ids differ.",
                kind="Recording ids that are taken",
            )
        endings = (entry.described.recording_id.rpartition("@")[2] for entry in self._by_name[name])
        last = max(
            (int(ending) for ending in endings if ending.isdecimal() and ending != name), default=1
        )
        numbered = (f"{name}@{number}" for number in itertools.count(last + 1))
        ids = itertools.chain([name, dated_id(name, item.described)], numbered)
        unused = next(i for i in ids if i and i not in self._claimed and not self._catalogue.get(i))
        return Identification(unused, holds_another_night=self._holds_an_earlier_night(item))
