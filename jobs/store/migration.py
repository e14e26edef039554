"""Bring a store that an earlier release wrote up to date. Any step can be stopped and repeated."""

import logging
from dataclasses import replace

import pyarrow as pa

from hpe.jobs.store import configuration, formats, results, writing
from hpe.jobs.store.files import Files
from hpe.jobs.store.writing import StoreWriter
from hpe.schemas import paths, tables
from hpe.schemas.errors import LostFileError
from hpe.schemas.rows import Entry

log = logging.getLogger("hpe")


def _to_format_2(store: StoreWriter) -> None:
    """`State` has converted the catalogue and the logs in memory. This only adds files."""
    store.commit_index()
    # Format 1 listed the defaults too, which would now pass for the user's own choices.
    configuration.remember(store.files, configuration.remembered(store.files))


def _to_format_3(store: StoreWriter) -> None:
    """The next aggregation makes the months' tallies, in place of the dates' and their totals."""
    folders = paths.TALLIES, formats.TOTALS
    old = [path for folder in folders for path in store.files.sizes(folder)]
    store.index.obsolete_files = sorted({*store.index.obsolete_files, *old})
    store.index.aggregated_with = ""  # if this is stopped, an earlier release sums afresh too
    store.mark_stale()
    store.commit_index()


_STEPS = {2: _to_format_2, 3: _to_format_3}


def migrate(store: StoreWriter) -> None:
    """A step leaves the old format whole. Its files go only once `store.json` names the new."""
    for version, step in _STEPS.items():
        if store.state.format_version < version:
            log.info("Upgrading the store to format %d", version)
            step(store)
            store.check_lock()
            formats.mark(store.files, version)
            store.state.format_version = version
    if store.index.obsolete_files:
        store.files.write_bytes(paths.UPGRADING, b"An upgrade was stopped. Run `hpe aggregate`.")
        for path in store.index.obsolete_files:
            store.files.remove(path)
        writing.publish_recordings(store.state)
        writing.keep_tables_readable(store.state)
        store.files.remove(paths.UPGRADING)
        store.index.obsolete_files = []
        store.commit()


def add_missing_columns(store: StoreWriter) -> None:
    """Give older recordings' files the columns that were declared since, as nulls.

    pandas would silently drop a column that a table's first file lacks, and Polars would fail.
    """
    known, catalogue = store.index.columns, store.state.catalogue
    outdated = [n for n, s in tables.BY_RECORDING.items() if set(s.names) - {*known.get(n, [])}]
    if not outdated:
        return
    for date in catalogue.dates:
        if set(outdated) & set(catalogue.table.partitions[date].tables):
            log.info("Adding new columns to the recordings of %s", date)
            catalogue.unload()
            catalogue.load([date])
            for entry in catalogue.entries.values():
                store.check_lock()
                _widen_files(store.files, entry, outdated)
            store.commit()
    for name in outdated:
        store.files.remove(paths.placeholder(name))  # a table that needs one gets a new one
    known |= {name: tables.BY_RECORDING[name].names for name in outdated}
    store.commit()


def _widen_files(files: Files, entry: Entry, outdated: list[str]) -> None:
    sizes = dict(entry.outcome.stored_bytes)
    for name in sizes.keys() & outdated:
        path, declared = results.path_of(name, entry), tables.BY_RECORDING[name]
        try:
            with files.parquet(path) as parquet:
                stored = parquet.schema_arrow
            if set(declared.names) - set(stored.names):
                if sizes[name] not in (None, files.size(path)):
                    continue  # rewriting an altered file would hide that it was altered
                others = [field for field in stored if field.name not in declared.names]
                schema = pa.schema([*declared, *others])
                with files.writing(path, schema) as sink:
                    for rows in files.batches(path, schema):
                        sink.add(rows)
        except LostFileError:
            continue  # its session's aggregation reports it
        sizes[name] = files.size(path)
    entry.outcome = replace(entry.outcome, stored_bytes=sizes)
