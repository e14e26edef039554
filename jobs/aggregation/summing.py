"""Tally one date, or sum one part of the totals. These run in a worker's child process."""

from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from hpe.jobs.metrics import ads, tallying, totals
from hpe.jobs.schedule import layout
from hpe.jobs.store import catalogue, tally_files
from hpe.jobs.store.files import Files
from hpe.schemas import paths, tables, tallies
from hpe.schemas.arrow import as_frame
from hpe.schemas.index import Totals
from hpe.schemas.rows import CATALOGUE


@dataclass(frozen=True)
class PartToSum:
    number: int
    shards: range
    version: str
    """Of the totals to write."""
    tallies: dict[str, str]
    """By date, the version of the tallies that the totals must include."""
    earlier: Totals | None
    """The totals to start from."""


@dataclass(frozen=True)
class SummedPart:
    metrics: pd.DataFrame
    curves: pd.DataFrame
    rows: int
    """In its largest tally."""


def tally_date(store: str, date: str, version: str, catalogue_path: str | None) -> int:
    """Write the date's tallies, and return how many rows the largest has.

    A date without sessions has no file in the catalogue.
    """
    files, entries = Files(store), []
    stored = {
        n: files.read_table(paths.of_date(n, date), tables.BY_DATE[n]) for n in tallying.TABLES
    }
    stored["recordings"] = tables.RECORDINGS.empty_table()
    if catalogue_path:
        entries = catalogue.entries_of(files.read_table(catalogue_path, CATALOGUE))
        with files.parquet(paths.recordings_of(date)) as parquet:
            stored["recordings"] = parquet.read(use_threads=False)
    rows = {name: as_frame(table) for name, table in stored.items()}
    rows["airings"]["recording_id"] = layout.recordings_of(rows["airings"], entries)
    made = tallying.of_date(date, rows)
    for name, table in made.items():
        tally_files.write(files, paths.tally(name, date, version), table)
    return max(map(len, made.values()))


def sum_part(store: str, part: PartToSum) -> SummedPart:
    """Write the part's totals, and return its ads' figures."""
    files, summed = Files(store), {}
    for name in tallies.SCHEMAS:
        summed[name] = _total(files, name, part)
        tally_files.write(files, paths.total(name, part.number, part.version), summed[name])
    metrics = ads.unranked(as_frame(summed["homes"]), as_frame(summed["spots"]))
    curves = ads.curves(as_frame(summed["seconds"]))
    return SummedPart(metrics, curves, max(map(len, summed.values())))


def _total(files: Files, name: str, part: PartToSum) -> pa.Table:
    if part.earlier:
        wanted, included = part.tallies.items(), part.earlier.tallies.items()
        old, new = (
            tally_files.of_dates(files, name, dict(sorted(versions)), part.shards)
            for versions in (included - wanted, wanted - included)
        )
        earlier = tally_files.of_totals(files, name, part.earlier, part.shards)
        if (total := totals.with_dates_replaced(name, earlier, old, new)) is not None:
            return total
    return totals.added(name, tally_files.of_dates(files, name, part.tallies, part.shards))
