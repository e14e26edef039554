"""Every recording that a store knows."""

import json
from collections.abc import Iterable
from dataclasses import asdict, fields

import pyarrow as pa
import pyarrow.compute as pc

from hpe.jobs.store import receipts
from hpe.jobs.store.files import Files
from hpe.schemas import paths, tables
from hpe.schemas.errors import StoreError
from hpe.schemas.rows import CATALOGUE, Description, Entry, Outcome
from hpe.schemas.states import Status

Catalogue = dict[str, Entry]

_DESCRIBED = [field.name for field in fields(Description)]
_OUTCOME = [field.name for field in fields(Outcome)]
_OWN = ("source", "intake_date", "listed_as")
_RESERVED = {*tables.RECORDINGS.names, "date"}


def saved(files: Files) -> Catalogue:
    public = paths.of_whole("recordings")
    # Going on would take every recording for gone, and empty the derived tables.
    if not files.exists(paths.CATALOGUE) and any(map(len, files.batches(public, ["status"]))):
        raise StoreError(f"{files.name} has lost {paths.CATALOGUE}. Restore its _state folder.")
    catalogue = {}
    for batch in files.read_table(paths.CATALOGUE, CATALOGUE).to_batches(5000):
        for row in batch.to_pylist():
            row["segments"] = dict(row["segments"])
            catalogue[row["recording_id"]] = Entry(
                described=Description(**{name: row[name] for name in _DESCRIBED}),
                outcome=Outcome(**{name: row[name] for name in _OUTCOME}),
                failed_redo=row["failed_redo"] and Outcome(**json.loads(row["failed_redo"])),
                **{name: row[name] for name in _OWN},
            )
    return catalogue


def load(files: Files) -> Catalogue:
    """Include what a stopped or running job has finished since the catalogue was saved."""
    _, outcomes = receipts.waiting(files)
    catalogue = saved(files)
    for name in outcomes.keys() & catalogue.keys():
        catalogue[name].take(outcomes[name])
    return catalogue


def save(files: Files, catalogue: Catalogue) -> None:
    """Call only while no worker is extracting, since this clears the receipts."""
    entries = [catalogue[name] for name in sorted(catalogue)]
    columns = {name: [getattr(e.described, name) for e in entries] for name in _DESCRIBED}
    columns |= {name: [getattr(e.outcome, name) for e in entries] for name in _OUTCOME}
    columns |= {name: [getattr(e, name) for e in entries] for name in _OWN}
    columns["failed_redo"] = [e.failed_redo and json.dumps(asdict(e.failed_redo)) for e in entries]
    shown = columns | {"error": [entry.last_attempt.error for entry in entries]}
    public = pa.table({name: shown[name] for name in tables.RECORDINGS.names}, tables.RECORDINGS)
    for heading in sorted({heading for segments in columns["segments"] for heading in segments}):
        values = pa.array([segments.get(heading) for segments in columns["segments"]], pa.string())
        name = f"segment_{heading}" if heading in _RESERVED else heading
        public = public.append_column(tables.column(name, tables.TEXT, "A segment"), values)
    # The catalogue goes last: while it is old, the next run still finds this work to do.
    files.write_table(
        paths.of_whole("recordings"), public.filter(pc.field("status") != Status.PENDING.value)
    )
    files.write_table(paths.CATALOGUE, pa.table(columns, schema=CATALOGUE))
    receipts.close_batch(files)


def _row_files(entry: Entry) -> list[str]:
    name = entry.described.recording_id
    return [paths.of_recording(table, entry.intake_date, name) for table in tables.BY_RECORDING]


def remove_rows(files: Files, entries: Iterable[Entry]) -> None:
    for entry in entries:
        for path in _row_files(entry):
            files.remove(path)


def lost_rows(files: Files, entries: Iterable[Entry]) -> dict[str, str]:
    """Return the recordings whose `frames` or `faces` are gone or altered, each with the cause."""
    sizes = {path: n for table in tables.BY_RECORDING for path, n in files.sizes(table).items()}
    lost = {}
    for entry in (entry for entry in entries if entry.outcome.has_rows):
        own, name = _row_files(entry), entry.described.recording_id
        if gone := [path for path in own if not sizes.get(path)]:
            lost[name] = f"The store has lost {' and '.join(gone)}."
        elif entry.outcome.stored_bytes not in (None, sum(sizes[path] for path in own)):
            lost[name] = f"{' or '.join(own)} is not as it was written."
    return lost
