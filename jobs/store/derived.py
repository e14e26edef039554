"""The files of one date in the derived tables, `sessions` to `airing_seconds`."""

import contextlib
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from hpe.jobs.store.files import Files
from hpe.jobs.store.writing import StoreWriter
from hpe.schemas import paths, tables
from hpe.schemas.index import DerivedDate

Rows = dict[str, pa.Table]
"""By the name of the table."""


def rows_of_session(files: Files, date: str, session_id: str) -> Rows:
    wanted = pc.field("session_id") == session_id
    return {
        name: pa.concat_tables(
            [schema.empty_table()]
            + [rows.filter(wanted) for rows in files.batches(paths.of_date(name, date), schema)]
        )
        for name, schema in tables.BY_DATE.items()
    }


def is_damaged(files: Files, date: str, written: DerivedDate) -> bool:
    own = {name: paths.of_date(name, date) for name in tables.BY_DATE}
    sizes = files.sizes_of(own.values())
    return any(
        not sizes.get(path) or sizes[path] != written.sizes.get(name, sizes[path])
        for name, path in own.items()
    )


def rewrite(store: StoreWriter, date: str, kept: list[str | None], new: Iterable[Rows]) -> None:
    """Add `new` to the rows of the sessions in `kept`, where None is the unmatched airings."""
    files, keep = store.files, pa.array(kept, pa.string())
    with contextlib.ExitStack() as stack:
        sinks = {}
        for name, schema in tables.BY_DATE.items():
            sinks[name] = stack.enter_context(files.writing(paths.of_date(name, date), schema))
            for old in files.batches(paths.of_date(name, date), schema) if kept else []:
                sinks[name].add(old.filter(pc.is_in(old["session_id"], keep)))
        for rows in new:
            for name, table in rows.items():
                sinks[name].add(table)
        store.check_lock()
    store.index.derived[date].sizes = {n: files.size(paths.of_date(n, date)) for n in sinks}


def remove(store: StoreWriter, date: str) -> None:
    store.check_lock()
    for name in tables.BY_DATE:
        store.files.remove(paths.of_date(name, date))
        store.files.remove_if_empty(f"{name}/date={date}")
    del store.index.derived[date]
