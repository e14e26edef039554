"""Add dates' tallies together, and take them out of a total again."""

import itertools
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from hpe.jobs.metrics import breakdowns
from hpe.schemas import tallies
from hpe.schemas.arrow import as_frame, table_of

MAX_WAITING_ROWS = 2_000_000
"""Rows are read until there are this many, and then added to the total in one step."""
_HOME_AND_AD = ["ad_id", "household_id"]


def added(name: str, parts: Iterable[pa.Table]) -> pa.Table:
    """Memory grows with the size of the result, and not with the number of parts."""
    total, waiting = tallies.SCHEMAS[name].empty_table(), []
    for part in parts:
        waiting.append(part)
        if sum(map(len, waiting)) > MAX_WAITING_ROWS:
            total, waiting = _merged(name, [total, *waiting]), []
    return _merged(name, [total, *waiting])


def _merged(name: str, parts: list[pa.Table]) -> pa.Table:
    rows, schema = pa.concat_tables(parts), tallies.SCHEMAS[name]
    if name == "first_exposures":
        return table_of(breakdowns.first_exposures(as_frame(rows)), schema)
    if name not in tallies.SUMMED:
        return rows
    tally = tallies.SUMMED[name]
    keys = ["shard", *tally.keys]
    grouped = rows.group_by(keys, use_threads=False)
    sums = grouped.aggregate([(number, "sum") for number in tally.numbers])
    columns = {key: sums[key] for key in keys} | {n: sums[f"{n}_sum"] for n in tally.numbers}
    columns |= {amount: pc.round(columns[amount], tallies.DECIMALS) for amount in tally.amounts}
    for amount in tally.weighted_amounts:
        # A weighted sum cannot be rounded, so one that should be zero may have a residue.
        name = tallies.weighted(amount)
        columns[name] = pc.if_else(pc.equal(columns[amount], 0), 0.0, columns[name])
    return pa.table(columns, schema=schema).filter(pc.field("rows") != 0)


def with_dates_replaced(
    name: str, total: pa.Table, old: Iterable[pa.Table], new: Iterable[pa.Table]
) -> pa.Table | None:
    """Take the `old` tallies out of a total, and add the `new`.

    Returns None if the result needs rows that the total did not keep, and so every date's tally.
    """
    if name in tallies.SUMMED:
        return added(name, itertools.chain([total], (_negated(name, own) for own in old), new))
    old_dates = pa.array({d for own in old for d in own["date"].unique().to_pylist()}, pa.string())
    is_replaced = pc.field("date").isin(old_dates)
    result = added(name, itertools.chain([total.filter(~is_replaced)], new))
    if name == "first_exposures" and len(old_dates) and _has_gaps(total, result):
        return None
    return result


def _negated(name: str, rows: pa.Table) -> pa.Table:
    amounts = tallies.SUMMED[name].numbers
    columns = [pc.negate(rows[n]) if n in amounts else rows[n] for n in rows.column_names]
    return pa.table(columns, schema=rows.schema)


def _has_gaps(before: pa.Table, after: pa.Table) -> bool:
    """Whether a home's first exposures may now include some that the total had left out.

    Those all come on or after the last date that was kept for a home with a full count.
    """

    def extent(rows: pa.Table) -> pa.Table:
        grouped = rows.group_by(_HOME_AND_AD, use_threads=False)
        return grouped.aggregate([("date", "max"), ("date", "count")])

    full = extent(before).filter(pc.field("date_count") == tallies.MAX_EXPOSURES)
    both = full.join(extent(after), _HOME_AND_AD, right_suffix="_after", use_threads=False)
    still_full = pc.field("date_count_after") == tallies.MAX_EXPOSURES
    return len(
        both.filter(still_full & (pc.field("date_max_after") <= pc.field("date_max")))
    ) < len(full)
