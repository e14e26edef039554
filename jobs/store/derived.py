"""The files of one date in the derived tables, `sessions` to `airing_seconds`."""

import contextlib
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from hpe.jobs.store.files import Files, with_schema
from hpe.jobs.store.writing import StoreWriter
from hpe.schemas import paths, tables
from hpe.schemas.index import DerivedDate

Rows = dict[str, pa.Table]
"""By the name of the table."""


def _schemas(store: StoreWriter) -> dict[str, pa.Schema]:
    """Every date gets every log's columns, since readers need all files to agree."""
    own = (tables.column(name, tables.TEXT, "From the ad log") for name in store.state.log_columns)
    return tables.BY_DATE | {"airings": pa.schema([*tables.AIRINGS, *own])}


def rows_of_dates(files: Files, name: str, dates: list[str], *columns: str) -> pa.Table:
    """Read some dates of a table without listing its others. By default, every column is read."""
    schema = pa.schema(f for f in tables.BY_DATE[name] if not columns or f.name in columns)
    each = (files.read_table(paths.of_date(name, date), schema) for date in dates)
    return pa.concat_tables([schema.empty_table(), *each])


def rows_of_session(files: Files, date: str, session_id: str) -> Rows:
    wanted, found = pc.field("session_id") == session_id, {}
    for name, declared in tables.BY_DATE.items():
        with files.parquet(path := paths.of_date(name, date)) as parquet:
            schema = pa.unify_schemas([declared, parquet.schema_arrow])
        own = [rows.filter(wanted) for rows in files.batches(path, schema)]
        found[name] = pa.concat_tables([schema.empty_table(), *own])
    return found


def align_airings(store: StoreWriter) -> None:
    """Give each date's `airings` the columns that the logs now have, without aggregating it."""
    files, index, schema = store.files, store.index, _schemas(store)["airings"]
    if index.columns.get("log", []) == store.state.log_columns:
        return
    index.columns["log"] = [""]  # matches no list of columns, so a stopped run's work is repeated
    store.commit()
    for date, written in index.derived.items():
        if not written.sizes or is_damaged(files, date, written):
            index.stale_dates.add(date)
            continue
        store.check_lock()
        with files.writing(path := paths.of_date("airings", date), schema) as sink:
            for rows in files.batches(path, schema):
                sink.add(rows)
        written.sizes["airings"] = files.size(path)
    index.columns["log"] = store.state.log_columns
    store.commit()


def is_damaged(files: Files, date: str, written: DerivedDate) -> bool:
    own = {name: paths.of_date(name, date) for name in tables.BY_DATE}
    sizes = files.sizes_of(own.values())
    return any(
        not sizes.get(path) or sizes[path] != written.sizes.get(name, sizes[path])
        for name, path in own.items()
    )


def rewrite(store: StoreWriter, date: str, kept: list[str | None], new: Iterable[Rows]) -> None:
    """Add `new` to the rows of the sessions in `kept`, where None is the unmatched airings."""
    files, keep, schemas = store.files, pa.array(kept, pa.string()), _schemas(store)
    with contextlib.ExitStack() as stack:
        sinks = {}
        for name, schema in schemas.items():
            sinks[name] = stack.enter_context(files.writing(paths.of_date(name, date), schema))
            for old in files.batches(paths.of_date(name, date), schema) if kept else []:
                sinks[name].add(old.filter(pc.is_in(old["session_id"], keep)))
        for rows in new:
            for name, table in rows.items():
                sinks[name].add(with_schema(table, schemas[name]))
        store.check_lock()
    store.index.derived[date].sizes = {n: files.size(paths.of_date(n, date)) for n in sinks}


def remove(store: StoreWriter, date: str) -> None:
    store.check_lock()
    for name in tables.BY_DATE:
        store.files.remove(paths.of_date(name, date))
        store.files.remove_if_empty(f"{name}/date={date}")
    del store.index.derived[date]
