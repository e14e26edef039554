"""The files that extraction writes for each recording, such as its `frames` and `faces`."""

from collections.abc import Iterable

from hpe.jobs.store.files import Files
from hpe.schemas import paths, tables
from hpe.schemas.rows import Entry


def path_of(table: str, entry: Entry) -> str:
    return paths.of_recording(table, entry.intake_date, entry.described.recording_id)


def remove(files: Files, entries: Iterable[Entry]) -> None:
    for entry in entries:
        for table in tables.BY_RECORDING:
            files.remove(path_of(table, entry))


def lost(files: Files, entries: Iterable[Entry]) -> dict[str, str]:
    """Return the recordings with a file that is gone or altered, each with the cause.

    Only the files that a recording's own outcome lists are expected, since tables are added.
    """
    written = {
        entry.described.recording_id: {
            path_of(table, entry): size for table, size in entry.outcome.stored_bytes.items()
        }
        for entry in entries
        if entry.outcome.has_rows
    }
    sizes = files.sizes_of(path for own in written.values() for path in own)
    causes = {}
    for name, own in written.items():
        if gone := [path for path in own if not sizes.get(path)]:
            causes[name] = f"The store has lost {' and '.join(gone)}."
        elif altered := [path for path, size in own.items() if size not in (None, sizes[path])]:
            causes[name] = f"{' and '.join(altered)} is not as it was written."
    return causes
