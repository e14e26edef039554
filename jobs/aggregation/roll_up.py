"""Bring the totals, `ad_metrics` and `ad_seconds` up to date with the dates' tallies.

Only the tallies of dates that changed are read: their old version is taken out of the totals, and
their new one added. The ads are dealt out to the workers in parts of a bounded size.
"""

import math
from typing import Any

import numpy as np
import pandas as pd

from hpe.cluster.isolation import Call, Fault
from hpe.cluster.pool import Pool
from hpe.jobs import faults
from hpe.jobs.aggregation.summing import PartToSum, SummedPart
from hpe.jobs.metrics import ads, totals
from hpe.jobs.store import tally_files
from hpe.jobs.store.files import Files
from hpe.jobs.store.writing import StoreWriter
from hpe.schemas import paths, tables, tallies
from hpe.schemas.arrow import as_frame, table_of
from hpe.schemas.errors import LostFileError, StoreError
from hpe.schemas.index import Totals, new_version

ROWS_A_PART = 1_000_000
"""Of the largest tally. Raising it makes fewer tasks, each of which needs more memory."""
_SUMMING = "hpe.jobs.aggregation.summing"


def _result(answer: Any, what: str) -> Any:
    if isinstance(answer, Fault):
        message = f"{what}: {faults.cause_of(answer)}"
        if faults.is_the_programs(answer):
            faults.raise_any([message])
        raise (LostFileError if "LostFileError" in answer.classes else StoreError)(message)
    return answer


def tally_dates(store: StoreWriter, dates: list[str], pool: Pool) -> None:
    """Call once the dates' derived rows and `recordings` are written."""
    versions = {date: new_version() for date in dates if date in store.index.derived}
    entries = {date: own.path for date, own in store.state.catalogue.table.partitions.items()}
    calls = (
        Call(f"{_SUMMING}:tally_date", (store.files.location, date, version, entries.get(date)))
        for date, version in versions.items()
    )
    answers = dict(pool.map("tally", calls))
    for number, (date, version) in enumerate(versions.items()):
        rows = _result(answers[number], f"The rows of {date} could not be tallied")
        store.index.derived[date].tally, store.index.derived[date].tally_rows = version, rows


def _most_rows(files: Files, versions: dict[str, str]) -> float:
    """Bound these dates' sum of the largest tally: a row for each home and second of an ad."""
    every = range(tallies.SHARDS)
    homes, spots = (
        as_frame(totals.added(name, tally_files.of_dates(files, name, versions, every)))
        for name in ("sessions", "spots")
    )
    return homes.household_id.nunique() * np.ceil(spots.groupby("ad_id").duration_s.max()).sum()


def _parts_needed(store: StoreWriter) -> int:
    index, earlier = store.index, store.index.totals
    new = {
        d: v for d, v in index.tally_versions().items() if not earlier or d not in earlier.tallies
    }
    rows: float = sum(index.derived[date].tally_rows for date in new)
    if rows > ROWS_A_PART:  # dates mostly repeat each other's homes and ads
        rows = min(rows, _most_rows(store.files, new))
    rows += earlier.rows if earlier else 0
    return min(tallies.SHARDS, max(1, math.ceil(rows / ROWS_A_PART)))


def update_totals(store: StoreWriter, pool: Pool) -> None:
    index, files = store.index, store.files
    versions, earlier = index.tally_versions(), index.totals
    count, version = _parts_needed(store), new_version()
    if earlier and 2 * len(versions.items() & earlier.tallies.items()) < len(versions):
        earlier = None  # adding every date is less work than replacing most of them
    parts = [
        PartToSum(number, tally_files.shards_of(number, count), version, versions, earlier)
        for number in range(count)
    ]
    calls = (Call(f"{_SUMMING}:sum_part", (files.location, part)) for part in parts)
    answers = list(pool.map("roll up", calls, ordered=True))  # all end before any error is raised
    summed: list[SummedPart] = [
        _result(own, "The totals could not be summed") for _, own in answers
    ]
    curves = pd.concat([part.curves for part in summed]).sort_values(["ad_id", "second"])
    store.check_lock()
    for name, rows in (
        ("ad_seconds", curves),
        ("ad_metrics", ads.ranked([p.metrics for p in summed])),
    ):
        files.write_table(paths.of_whole(name), table_of(rows, tables.WHOLE[name]))
    index.totals = Totals(
        version=version,
        tallies=versions,
        parts=count,
        rows=sum(part.rows for part in summed),
        table_sizes=files.sizes_of(map(paths.of_whole, tables.WHOLE)),
    )
    store.commit()
