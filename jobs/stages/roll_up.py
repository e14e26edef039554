"""Keep each month's tallies, and make `ad_metrics` and `ad_seconds` from their sum.

A tally's file is named for all that it was made from, so it is never out of date: it is either
there, or still to be made. A night makes its own month's again, and reads no other month's rows.
"""

from collections.abc import Iterator

import pyarrow as pa

from hpe.jobs.metrics import ads, database, tallies
from hpe.jobs.metrics.database import Database
from hpe.jobs.metrics.tallies import TALLIES
from hpe.jobs.store.files import ROWS_A_GROUP, Files
from hpe.jobs.store.writing import StoreWriter
from hpe.schemas import paths, tables
from hpe.schemas.arrow import table_of
from hpe.schemas.choices import Impressions
from hpe.schemas.index import AdTables, Index

_LABELS = pa.schema(map(tables.AIRINGS.field, TALLIES["labels"].keys))


def _of_months(index: Index, name: str) -> list[str]:
    return list(index.tally_paths(name, tallies.VERSION).values())


def _sum_path(name: str, months: list[str]) -> str:
    return paths.tally(name, "earlier", paths.digest(months))


def _made_from(index: Index, impressions: Impressions) -> str:
    return paths.digest([_of_months(index, name) for name in TALLIES], impressions)


def is_up_to_date(store: StoreWriter, impressions: Impressions) -> bool:
    """Also forgets the tallies whose files are lost."""
    index, files = store.index, store.files
    index.tallies = set(files.sizes_of(index.tallies))
    made = index.ad_tables
    return bool(
        made
        and made.made_from == _made_from(index, impressions)
        and files.sizes_of(made.sizes) == made.sizes
        and all(index.tallies.issuperset(_of_months(index, name)) for name in TALLIES)
    )


def _keep(store: StoreWriter, path: str, rows: database.Relation) -> None:
    reader = rows.to_arrow_reader(ROWS_A_GROUP)
    store.check_lock()
    with store.files.writing(path, reader.schema) as sink:
        for batch in reader:
            sink.add(pa.Table.from_batches([batch]))
    store.index.tallies.add(path)


def _tally_month(store: StoreWriter, db: Database, month: str) -> None:
    state, index = store.state, store.index
    wanted = {name: index.tally_paths(name, tallies.VERSION)[month] for name in TALLIES}
    missing = {name: path for name, path in wanted.items() if path not in index.tallies}
    dates = [date for date in sorted(index.derived) if date.startswith(month)]
    if missing.keys() == {"labels"}:
        only_labels = "SELECT *, true AS selected, true AS paid, NULL AS cost FROM labelled"
        parts = (state.rows("airings", date, _LABELS) for date in dates)
        db.stream(f"CREATE OR REPLACE TABLE airings AS {only_labels}", "labelled", _LABELS, parts)
    elif missing:
        tallies.load(db, dates, state.rows)
        tallies.add_seconds(db, dates, state.rows)
    for name, path in missing.items():
        _keep(store, path, db.rows(TALLIES[name].query))


def _add_up(db: Database, files: Files, name: str, parts: list[str]) -> None:
    with files.parquet(parts[0]) as parquet:
        schema = parquet.schema_arrow

    def rows() -> Iterator[pa.Table]:
        for path in parts:
            yield from files.batches(path, schema)

    tallies.add_up(db, name, schema, rows())


def _history(store: StoreWriter, db: Database, name: str) -> set[str]:
    """Make the table `name` from every month. Return the tallies that the next night can use.

    The months before the last seldom change, so their sum is kept too.
    """
    *earlier, last = months = _of_months(store.index, name)
    sums = [*earlier[:1], *(_sum_path(name, earlier[:end]) for end in range(2, len(earlier) + 1))]
    known = max((n for n, path in enumerate(sums) if path in store.index.tallies), default=0)
    for number in range(known + 1, len(sums)):  # a month at a time, which bounds the memory
        _add_up(db, store.files, name, [sums[number - 1], earlier[number]])
        _keep(store, sums[number], db.rows(f"FROM {name}"))
    earlier = sums[-1:]
    _add_up(db, store.files, name, [*earlier, last])
    return {*months, *earlier}


def update(store: StoreWriter, impressions: Impressions) -> None:
    index, files, needed = store.index, store.files, set()
    made = {name: schema.empty_table() for name, schema in tables.WHOLE.items()}
    with database.connect() as db:
        for month in index.tally_paths("homes", tallies.VERSION):
            _tally_month(store, db, month)
    if index.derived:
        with database.connect() as db:
            for name in TALLIES:
                needed |= _history(store, db, name)
            made["ad_seconds"] = table_of(ads.curves(db), tables.AD_SECONDS)
            made["ad_metrics"] = table_of(ads.metrics(db, impressions), tables.AD_METRICS)
    store.check_lock()
    for name, rows in made.items():
        files.write_table(paths.of_whole(name), rows)
    for path in sorted(index.tallies - needed - store.state.committed_files):
        files.remove(path)
    sizes = files.sizes_of(map(paths.of_whole, made))
    index.tallies = needed
    index.ad_tables = AdTables(made_from=_made_from(index, impressions), sizes=sizes)
    store.commit()
