"""A state table that is kept in one file for each date, and can say which dates hold a key.

Changes stay in memory until `write`, and count only once the index is committed.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from hpe.jobs.store.files import Files
from hpe.schemas import paths
from hpe.schemas.errors import LostFileError
from hpe.schemas.index import Index, Partition, Period, TableFiles, new_version

_KEYS = pa.schema([("key", pa.uint64()), ("day", pa.uint8())])

Key = tuple[str, str]
"""A kind, such as `session_id`, and a value."""


def _hashed(keys: Iterable[Key]) -> np.ndarray:
    texts = (f"{kind}:{value}".encode(errors="backslashreplace") for kind, value in keys)
    digests = (hashlib.blake2b(text, digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def overlap(first: Period | None, second: Period | None) -> bool:
    return bool(first and second and first[0] <= second[1] and second[0] <= first[1])


def covering(periods: Iterable[Period | None]) -> Period | None:
    known = [period for period in periods if period]
    return (min(p[0] for p in known), max(p[1] for p in known)) if known else None


class _KeyIndex:
    """For each month, the sorted digests of its keys beside the day on which each occurs."""

    def __init__(self, files: Files, name: str, current: dict[str, str]) -> None:
        self._files, self._name, self._paths = files, name, current
        self._months: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self._unsorted: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
        self._changed: set[str] = set()

    def put(self, date: str, keys: Iterable[Key]) -> None:
        month, digests = date[:7], np.unique(_hashed(keys))
        if len(digests) or month in self._paths.keys() | self._changed:
            self._unsorted[month][int(date[8:])] = digests
            self._changed.add(month)

    def _month(self, month: str) -> tuple[np.ndarray, np.ndarray]:
        if month not in self._months:
            path = self._paths.get(month)
            rows = _read(self._files, path, _KEYS) if path else _KEYS.empty_table()
            self._months[month] = rows["key"].to_numpy(), rows["day"].to_numpy()
        if new := self._unsorted.pop(month, None):
            keys, days = self._months[month]
            kept = ~np.isin(days, list(new))
            keys = np.concatenate([keys[kept], *new.values()])
            new_days = (np.full(len(of_day), day, np.uint8) for day, of_day in new.items())
            order = keys.argsort(kind="stable")
            self._months[month] = keys[order], np.concatenate([days[kept], *new_days])[order]
        return self._months[month]

    def dates(self, keys: list[Key]) -> dict[Key, list[str]]:
        wanted = _hashed(keys)
        found: dict[Key, list[str]] = defaultdict(list)
        for month in sorted(self._paths.keys() | self._changed) if keys else []:
            digests, days = self._month(month)
            firsts, ends = (digests.searchsorted(wanted, side) for side in ("left", "right"))
            dates = [f"{month}-{day:02}" for day in range(32)]
            for n in np.flatnonzero(firsts < ends):
                found[keys[n]] += [dates[day] for day in sorted(days[firsts[n] : ends[n]].tolist())]
        return dict(found)

    def write(self) -> None:
        for month in sorted(self._changed):
            rows = pa.table(list(self._month(month)), _KEYS)
            self._paths.pop(month, None)
            if len(rows):
                self._paths[month] = paths.of_state(self._name, f"keys-{month}", new_version())
                self._files.write_table(self._paths[month], rows)
        self._changed.clear()


def _read(files: Files, path: str, schema: pa.Schema) -> pa.Table:
    try:
        return files.read_table(path, schema)
    except LostFileError as error:
        raise LostFileError(f"{error} Restore its _state folder.") from error


class PartitionedTable:
    def __init__(self, files: Files, index: Index, name: str, schema: pa.Schema) -> None:
        self._files, self.name, self.schema = files, name, schema
        current = index.tables.setdefault(name, TableFiles())
        self.partitions = current.partitions
        self._keys = _KeyIndex(files, name, current.keys)
        self._unwritten: dict[str, pa.Table] = {}

    def read(self, *dates: str) -> pa.Table:
        """Dates that the table does not have give no rows."""
        parts = [
            self._unwritten[date]
            if date in self._unwritten
            else _read(self._files, self.partitions[date].path, self.schema)
            for date in sorted(self.partitions.keys() & dates)
        ]
        return pa.concat_tables(parts or [self.schema.empty_table()])

    def put(
        self,
        date: str,
        rows: pa.Table,
        partition: Partition | None = None,
        keys: Iterable[Key] = (),
    ) -> None:
        """Replace all the rows of a date."""
        self._keys.put(date, keys)
        if len(rows):
            self._unwritten[date], self.partitions[date] = rows, partition or Partition()
        else:
            self._unwritten.pop(date, None)
            self.partitions.pop(date, None)

    def dates_by_key(self, keys: Iterable[Key]) -> dict[Key, list[str]]:
        """Return the dates of each of these keys that occurs, the earliest first."""
        return self._keys.dates(list(set(keys)))

    def dates_with(self, keys: Iterable[Key]) -> set[str]:
        return {date for dates in self.dates_by_key(keys).values() for date in dates}

    def dates_during(self, period: Period | None) -> set[str]:
        return {
            date for date, partition in self.partitions.items() if overlap(partition.period, period)
        }

    def write_rows(self) -> None:
        """Call this during a change to many dates, so that their rows leave memory."""
        for date in sorted(self._unwritten):
            self.partitions[date].path = paths.of_state(self.name, date, new_version())
            self._files.write_table(self.partitions[date].path, self._unwritten.pop(date))

    def write(self) -> None:
        self.write_rows()
        self._keys.write()
