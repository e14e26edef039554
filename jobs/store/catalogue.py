"""Every recording that a store knows. Workers leave receipts; the driver folds them in."""

from collections.abc import Iterable
from dataclasses import asdict, fields

import pyarrow as pa
import pyarrow.compute as pc

from hpe.jobs.store.files import Files
from hpe.schemas import paths, tables
from hpe.schemas.rows import CATALOGUE, Description, Entry, Outcome
from hpe.schemas.states import Status

Catalogue = dict[str, Entry]

_DESCRIBED = [field.name for field in fields(Description)]
_OUTCOME = [field.name for field in fields(Outcome)]
_RESERVED = {*tables.RECORDINGS.names, "date"}


def load(files: Files) -> Catalogue:
    """Include what a stopped or running job has finished since the catalogue was saved."""
    waiting = files.names(paths.RECEIPTS)
    receipts = [files.read_json(f"{paths.RECEIPTS}/{name}") for name in waiting]
    catalogue = {}
    for part in files.batches(paths.CATALOGUE):
        for row in (row for batch in part.to_batches(5000) for row in batch.to_pylist()):
            row["segments"] = dict(row["segments"])
            catalogue[row["recording_id"]] = Entry(
                source=row["source"],
                intake_date=row["intake_date"],
                described=Description(**{name: row[name] for name in _DESCRIBED}),
                outcome=Outcome(**{name: row[name] for name in _OUTCOME}),
            )
    for receipt in filter(None, receipts):
        if receipt["recording_id"] in catalogue:
            catalogue[receipt["recording_id"]].outcome = Outcome(**receipt["outcome"])
    return catalogue


def leave_receipt(files: Files, recording_id: str, outcome: Outcome) -> None:
    receipt = {"recording_id": recording_id, "outcome": asdict(outcome)}
    files.write_json(paths.receipt(recording_id), receipt)


def save(files: Files, catalogue: Catalogue) -> None:
    """Call only while no worker is extracting, since this clears the receipts."""
    entries = [catalogue[name] for name in sorted(catalogue)]
    columns = {name: [getattr(e.described, name) for e in entries] for name in _DESCRIBED}
    columns |= {name: [getattr(e.outcome, name) for e in entries] for name in _OUTCOME}
    columns |= {name: [getattr(e, name) for e in entries] for name in ("source", "intake_date")}
    table = pa.table(columns, schema=CATALOGUE)
    files.write_table(paths.CATALOGUE, table)
    files.clear(paths.RECEIPTS)
    public = table.select(tables.RECORDINGS.names)
    for heading in sorted({heading for segments in columns["segments"] for heading in segments}):
        values = pa.array([segments.get(heading) for segments in columns["segments"]], pa.string())
        name = f"segment_{heading}" if heading in _RESERVED else heading
        public = public.append_column(tables.column(name, tables.TEXT, "A segment"), values)
    files.write_table(
        paths.of_whole("recordings"), public.filter(pc.field("status") != Status.PENDING.value)
    )


def remove_rows(files: Files, entries: Iterable[Entry]) -> None:
    for entry in entries:
        for table in tables.BY_RECORDING:
            files.remove(paths.of_recording(table, entry.intake_date, entry.described.recording_id))
