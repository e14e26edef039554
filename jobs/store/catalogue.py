"""Every recording that a store knows, by the date of its session. Dates are loaded on demand."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, fields, replace
from typing import Any

import pyarrow as pa

from hpe.jobs.store.partitions import Key, PartitionedTable, covering
from hpe.schemas.index import Partition, Period
from hpe.schemas.rows import (
    CATALOGUE,
    UNKNOWN_LENGTH_S,
    Description,
    Entry,
    Outcome,
    session_date,
)

Entries = dict[str, Entry]
"""By recording id."""

_DESCRIBED = [field.name for field in fields(Description)]
_OUTCOME = [field.name for field in fields(Outcome)]
_OWN = ("source", "intake_date", "listed_as")


def entries_of(table: pa.Table) -> list[Entry]:
    return [
        Entry(
            described=Description(**{name: row[name] for name in _DESCRIBED}),
            outcome=Outcome(**{name: row[name] for name in _OUTCOME}),
            failed_redo=row["failed_redo"] and Outcome(**json.loads(row["failed_redo"])),
            hearings=row["hearings"] or {},
            **{name: row[name] for name in _OWN},
        )
        for row in table.to_pylist(maps_as_pydicts="strict")
    ]


def _table(entries: list[Entry]) -> pa.Table:
    columns = {name: [getattr(e.described, name) for e in entries] for name in _DESCRIBED}
    columns |= {name: [getattr(e.outcome, name) for e in entries] for name in _OUTCOME}
    columns |= {name: [getattr(e, name) for e in entries] for name in (*_OWN, "hearings")}
    columns["failed_redo"] = [e.failed_redo and json.dumps(asdict(e.failed_redo)) for e in entries]
    return pa.table(columns, schema=CATALOGUE)


def file_name(source: str) -> str:
    return source.partition("::")[0].rpartition("/")[2]


def id_keys(entries: Iterable[Entry]) -> Iterator[Key]:
    for entry in entries:
        yield "recording_id", entry.described.recording_id
        yield "session_id", entry.described.session_id


def household_key(household_id: str) -> Key:
    return "household_id", household_id


def _keys(entry: Entry) -> Iterator[Key]:
    described, outcome = entry.described, entry.outcome
    yield from id_keys([entry])
    yield household_key(described.household_id)
    yield "source", entry.source
    if entry.listed_as != described.recording_id:
        yield "listed_as", entry.listed_as
    if described.session_name and described.session_name != described.session_id:
        yield "session_name", described.session_name
    if outcome.footage:
        yield "size", str(outcome.file_size)
        yield "footage" if described.start_time else "undated footage", outcome.footage
    if outcome.opening:
        yield "file name", file_name(entry.source)
        yield "opening", outcome.opening


def period_of(entries: Iterable[Entry]) -> Period | None:
    """Return the time, by the log's clock, in which these may have been recording."""
    return covering(
        (start_s, start_s + (e.outcome.duration_s if e.outcome.has_rows else UNKNOWN_LENGTH_S))
        for e in entries
        if (start_s := e.described.start_s) is not None
    )


def _partition(entries: list[Entry]) -> Partition:
    outcomes = [entry.outcome for entry in entries if entry.outcome.has_rows]
    recipes = Counter((outcome.settings or "{}", outcome.models or "{}") for outcome in outcomes)
    weights = [entry.described.weight for entry in entries if entry.described.weight] or [1]
    return Partition(
        period=period_of(entries),
        lacks_zones=any(
            e.described.start_time and e.described.utc_offset_s is None for e in entries
        ),
        segments=sorted({heading for entry in entries for heading in entry.described.segments}),
        weights=(min(weights), max(weights)),
        recipes=[(*recipe, count) for recipe, count in recipes.items()],
        tables=sorted({table for outcome in outcomes for table in outcome.stored_bytes}),
    )


def _by_date(entries: Entries) -> dict[str, Entries]:
    sessions = defaultdict(list)
    for name in sorted(entries):
        sessions[entries[name].described.session_id].append(entries[name])
    dates: dict[str, Entries] = defaultdict(dict)
    for members in sessions.values():
        dates[session_date(members)] |= {entry.described.recording_id: entry for entry in members}
    return dates


class Catalogue:
    def __init__(self, table: PartitionedTable) -> None:
        self.table = table
        self.entries: Entries = {}
        """Those of the loaded dates. Change, add or delete them here, and then `stage`."""
        self._as_loaded: dict[str, Entries] = {}

    @property
    def dates(self) -> list[str]:
        return sorted(self.table.partitions)

    def read(self, date: str) -> list[Entry]:
        """Return a date's entries as last staged, without loading them."""
        return entries_of(self.table.read(date))

    def load(self, dates: Iterable[str]) -> None:
        for date in sorted(set(dates) - self._as_loaded.keys()):
            self._as_loaded[date] = {e.described.recording_id: e for e in self.read(date)}
            for name, entry in self._as_loaded[date].items():
                self.entries.setdefault(name, replace(entry))

    def load_with(self, keys: Iterable[Key]) -> None:
        self.load(self.table.dates_with(keys))

    def unload(self) -> None:
        """Free the memory, and drop any change that has not been staged."""
        self.entries.clear()
        self._as_loaded.clear()

    def get(self, recording_id: str) -> Entry | None:
        if recording_id not in self.entries:
            self.load_with([("recording_id", recording_id)])
        return self.entries.get(recording_id)

    def stage(self) -> dict[str, list[Entry]]:
        """Pass the changes to the table. Return the changed entries by date, old and new."""
        loaded = {
            name: entry for loaded in self._as_loaded.values() for name, entry in loaded.items()
        }
        # A session is stored whole on one date, so its other recordings may have to move too.
        self.load_with(id_keys(e for name, e in self.entries.items() if e != loaded.get(name)))
        self.load(_by_date(self.entries))
        now, changes = _by_date(self.entries), {}
        for date, old in self._as_loaded.items():
            new = now[date]
            if new != old:
                names = [name for name in old | new if old.get(name) != new.get(name)]
                changes[date] = [
                    entry[name] for entry in (old, new) for name in names if name in entry
                ]
                self._as_loaded[date] = {name: replace(entry) for name, entry in new.items()}
                entries = [new[name] for name in sorted(new)]
                keys = (key for entry in entries for key in _keys(entry))
                self.table.put(date, _table(entries), _partition(entries), keys)
        return changes

    @property
    def segments(self) -> list[str]:
        """The manifests' own columns, over all dates."""
        return sorted(
            {name for partition in self.table.partitions.values() for name in partition.segments}
        )

    def recipes(self, dates: Iterable[str] | None = None) -> list[dict[str, Any]]:
        """Count the recordings by the settings and models that extracted them, commonest first."""
        counts: Counter[tuple[str, str]] = Counter()
        partitions = self.table.partitions
        for date in sorted(partitions.keys() & set(partitions if dates is None else dates)):
            counts.update(
                {(settings, models): n for settings, models, n in partitions[date].recipes}
            )
        return [
            {"recordings": count, "settings": json.loads(settings), "models": json.loads(models)}
            for (settings, models), count in counts.most_common()
        ]
