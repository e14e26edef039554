"""Load the few dates of the catalogue that could hold an earlier sighting of a listed file."""

from hpe.jobs import locations
from hpe.jobs.extraction.source import ReadError, opened_source
from hpe.jobs.extraction.task import content_digest, opening_digest
from hpe.jobs.inputs.listed import Listed
from hpe.jobs.store.catalogue import Catalogue, file_name
from hpe.jobs.store.partitions import Key
from hpe.schemas.rows import UNKNOWN_LENGTH_S, dated_id

LATEST_DATES = 2
"""A camera may write one path every night. Of its nights, only the last and the listed matter."""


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


def load(listed: list[Listed], catalogue: Catalogue, digests: Digests) -> None:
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
        keys = [("footage", own) for own in footage if own]
        of_any_date += [("undated footage", own) for own in footage if own]
        if name in known and (opening := digests.opening(item)):
            keys.append(("opening", opening))
        # Two recordings with different starts are never one, and those near its start are loaded.
        (of_latest_dates if item.described.start_time else of_any_date).extend(keys)
    catalogue.load_with(of_any_date)
    _load_latest(catalogue, of_latest_dates)
