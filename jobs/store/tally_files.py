"""Write tallies and totals, and read back the rows of some of their shards."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from hpe.jobs.store.files import Files, with_schema
from hpe.schemas import paths, tallies
from hpe.schemas.index import Totals

ROWS_A_GROUP = 25_000


def shards_of(part: int, parts: int) -> range:
    return range(part * tallies.SHARDS // parts, (part + 1) * tallies.SHARDS // parts)


def write(files: Files, path: str, rows: pa.Table) -> None:
    """In order of shard, so that a reader can skip the row groups of other shards."""
    with files.writing(path, rows.schema, ROWS_A_GROUP) as sink:
        sink.add(rows.sort_by("shard"))


def _read(files: Files, path: str, name: str, shards: range) -> pa.Table:
    with files.parquet(path) as parquet:
        ranges = (
            parquet.metadata.row_group(group).column(0).statistics
            for group in range(parquet.num_row_groups)
        )
        groups = [
            n for n, own in enumerate(ranges) if own.min < shards.stop and own.max >= shards.start
        ]
        rows = parquet.read_row_groups(groups, use_threads=False)
    wanted = (pc.field("shard") >= shards.start) & (pc.field("shard") < shards.stop)
    return with_schema(rows, tallies.SCHEMAS[name]).filter(wanted)


def of_dates(
    files: Files, name: str, versions: dict[str, str], shards: range
) -> Iterator[pa.Table]:
    for date, version in versions.items():
        yield _read(files, paths.tally(name, date, version), name, shards)


def of_totals(files: Files, name: str, totals: Totals, shards: range) -> pa.Table:
    return pa.concat_tables(
        _read(files, paths.total(name, part, totals.version), name, shards)
        for part in range(totals.parts)
        if (own := shards_of(part, totals.parts)).start < shards.stop and shards.start < own.stop
    )
