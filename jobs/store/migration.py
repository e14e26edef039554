"""Bring a store of an earlier format up to date. Each step is safe to stop and to repeat."""

import contextlib
import logging
from dataclasses import replace

import pyarrow as pa

from hpe.jobs.store import catalogue, remembered
from hpe.jobs.store.files import Files
from hpe.schemas import observations, paths
from hpe.schemas.states import Status


def _to_format_2(files: Files) -> None:
    # Readers take a folder's columns from its first file, so every file needs the new ones.
    for path in files.sizes("frames"):
        if path.endswith(".parquet"):
            # A damaged file is its own recording's trouble, and aggregation reports it.
            with contextlib.suppress(pa.ArrowInvalid):
                files.write_table(path, files.read_table(path, observations.FRAMES))
    # Format 1 called a recording pending while it was extracted again, though its rows stood.
    entries = catalogue.load(files)
    redone = [
        e for e in entries.values() if e.outcome.status == Status.PENDING and e.outcome.content
    ]
    for entry in redone:
        status = Status.PARTIAL if entry.outcome.error else Status.OK
        entry.outcome = replace(entry.outcome, status=status)
    catalogue.save(files, entries)
    # Format 1 listed the defaults too, which would now pass for the user's own choices.
    remembered.save(files, remembered.load(files))


_STEPS = {2: _to_format_2}


def migrate(files: Files) -> None:
    """Call with the store's lock held."""
    found = files.read_json(paths.FORMAT)["format_version"]
    for version in range(found + 1, paths.FORMAT_VERSION + 1):
        logging.getLogger("hpe").info("Upgrading the store to format %d", version)
        _STEPS[version](files)
        files.write_json(paths.FORMAT, {"format_version": version})
