"""A recording's own files, and how a worker's results enter the store by way of a receipt.

A worker writes its rows to a staging folder, and then a receipt. Only the driver moves them into
the tables, so whatever stops a run, a recording has all its old rows or a receipt for all its new.
"""

import contextlib
import uuid
from collections.abc import Iterable
from dataclasses import asdict

import pyarrow as pa
import pyarrow.compute as pc

from hpe.jobs.store.files import Files
from hpe.schemas import paths, tables
from hpe.schemas.observations import Hearing
from hpe.schemas.rows import Entry, Outcome
from hpe.schemas.states import Status

HAS_ROWS = pc.field("status").isin([Status.OK.value, Status.PARTIAL.value])


def path_of(table: str, entry: Entry) -> str:
    return paths.of_recording(table, entry.intake_date, entry.described.recording_id)


def remove_files(files: Files, entries: Iterable[Entry]) -> None:
    for entry in entries:
        for table in tables.BY_RECORDING:
            files.remove(path_of(table, entry))


def lost_files(files: Files, entries: Iterable[Entry]) -> dict[str, str]:
    """Return the recordings with a file that is gone or altered, each with the cause."""
    measured = (entry for entry in entries if entry.outcome.has_rows)
    listed = ((e.described.recording_id, e.intake_date, e.outcome.stored_bytes) for e in measured)
    return _lost(files, listed)


def lost_files_of(files: Files, catalogue: pa.Table) -> dict[str, str]:
    """The same for rows of the catalogue, without the cost of making them entries."""
    rows = catalogue.filter(HAS_ROWS).select(["recording_id", "intake_date", "stored_bytes"])
    names, dates, sizes = (column.to_pylist() for column in rows.columns)
    return _lost(files, zip(names, dates, map(dict, sizes), strict=True))


def _lost(files: Files, listed: Iterable[tuple[str, str, dict[str, int | None]]]) -> dict[str, str]:
    """Only the files that a recording's own outcome lists are expected, since tables are added."""
    written = {
        name: {paths.of_recording(table, date, name): size for table, size in sizes.items()}
        for name, date, sizes in listed
    }
    sizes = files.sizes_of(path for of_recording in written.values() for path in of_recording)
    causes = {}
    for name, expected in written.items():
        if gone := [path for path in expected if not sizes.get(path)]:
            causes[name] = f"The store has lost {' and '.join(gone)}."
        elif altered := [
            path for path, size in expected.items() if size not in (None, sizes[path])
        ]:
            causes[name] = f"{' and '.join(altered)} is not as it was written."
    return causes


def open_batch(files: Files) -> str:
    """Name this extraction, so that late receipts from a killed run's workers are ignored."""
    batch = uuid.uuid4().hex[:12]
    files.write_json(paths.BATCH, batch)
    return batch


def close_batch(files: Files) -> None:
    """Call once the catalogue holds what the receipts say."""
    files.remove(paths.BATCH)
    files.clear(paths.RECEIPTS)
    files.clear(paths.HEARING_RECEIPTS)
    files.clear(paths.STAGED)


def leave_receipt(files: Files, batch: str, recording_id: str, outcome: Outcome) -> None:
    receipt = {"recording_id": recording_id, "batch": batch, "outcome": asdict(outcome)}
    files.write_json(paths.receipt(recording_id), receipt)


def leave_hearing(files: Files, batch: str, recording_id: str, hearing: Hearing) -> None:
    receipt = {"recording_id": recording_id, "batch": batch, "hearing": hearing.to_json()}
    files.write_json(paths.hearing_receipt(recording_id), receipt)


def waiting_hearings(files: Files) -> dict[str, Hearing]:
    batch, folder = files.read_json(paths.BATCH, ""), paths.HEARING_RECEIPTS
    found = (files.read_json(f"{folder}/{name}") for name in files.names(folder))
    return {
        receipt["recording_id"]: Hearing.from_json(receipt["hearing"])
        for receipt in found
        if receipt and receipt["batch"] == batch
    }


def waiting_receipts(files: Files) -> tuple[str, dict[str, Outcome]]:
    """Return the open batch, and its outcomes by recording."""
    batch = files.read_json(paths.BATCH, "")
    found = (files.read_json(f"{paths.RECEIPTS}/{name}") for name in files.names(paths.RECEIPTS))
    return batch, {
        receipt["recording_id"]: Outcome(**receipt["outcome"])
        for receipt in found
        if receipt and receipt.get("batch", "") == batch
    }


def take_in(files: Files, batch: str, entry: Entry, outcome: Outcome) -> None:
    """Safe to repeat, when a run was stopped halfway through it."""
    name = entry.described.recording_id
    earlier_tables = entry.outcome.stored_bytes.keys()
    if not entry.take(outcome):
        return
    for table in outcome.stored_bytes:
        with contextlib.suppress(FileNotFoundError):
            files.move(paths.staged(table, batch, name), path_of(table, entry))
    for table in earlier_tables - outcome.stored_bytes.keys():
        files.remove(path_of(table, entry))
