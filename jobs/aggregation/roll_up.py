"""Per-ad figures over a range of dates, holding one date's rows at a time."""

import functools
import operator

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hpe.jobs.metrics import ads
from hpe.jobs.store.reading import Store, as_frame
from hpe.schemas import paths, tables
from hpe.schemas.arrow import table_of

ROWS_IN_HAND = 1_500_000
"""Of household, ad and second. With more, the curves are made in several passes."""


def with_sessions(rows: pd.DataFrame, sessions: pd.DataFrame) -> pd.DataFrame:
    own = sessions.set_index("session_id").reindex(rows.session_id).set_axis(rows.index)
    return rows.assign(household_stated=own.household_stated.eq(True), session_start=own.start_time)


def _tally(store: Store, date: str) -> ads.Tally:
    airings = with_sessions(store.of_date("airings", date), store.of_date("sessions", date))
    return ads.tally(airings, store.of_date("exposures", date))


def ad_metrics(store: Store, dates: list[str]) -> pd.DataFrame:
    total = functools.reduce(operator.add, (_tally(store, date) for date in dates or [""]))
    return as_frame(table_of(ads.metrics(total), tables.AD_METRICS))


def ad_seconds(store: Store, dates: list[str], metrics: pd.DataFrame) -> pd.DataFrame:
    sessions = store.of_dates("sessions", dates, ["household_id", "household_stated"])
    stated = sessions.groupby("household_id").household_stated.all()
    measured = metrics[metrics.airings > 0].sort_values("ad_id")
    sizes = measured.airings.clip(upper=len(stated)) * measured.duration_s
    parts = [tables.AD_SECONDS.empty_table()]
    for _, ad_ids in measured.ad_id.groupby(sizes.cumsum() // ROWS_IN_HAND):
        rows = _home_seconds(store, dates, pa.array(ad_ids, pa.string()))
        rows["household_stated"] = rows.household_id.map(stated).eq(True)
        parts.append(table_of(ads.curves(rows), tables.AD_SECONDS))
    return as_frame(pa.concat_tables(parts))


def _home_seconds(store: Store, dates: list[str], ad_ids: pa.Array) -> pd.DataFrame:
    keys, amounts = ["ad_id", "second", "household_id", "weight"], ["present_s", "attentive_s"]

    def summed(parts: list[pa.Table]) -> pa.Table:
        grouped = pa.concat_tables(parts).group_by(keys, use_threads=False)
        table = grouped.aggregate([(name, "sum") for name in amounts])
        return table.select([*keys, *(f"{name}_sum" for name in amounts)]).rename_columns(
            keys + amounts
        )

    held = [tables.AIRING_SECONDS.empty_table().select(keys + amounts)]
    for rows in store.stream("airing_seconds", dates, keys + amounts):
        held.append(rows.select(keys + amounts).filter(pc.is_in(rows["ad_id"], ad_ids)))
        if sum(map(len, held[1:])) > ROWS_IN_HAND:
            held = [summed(held)]
    return as_frame(summed(held))


def write(store: Store) -> pd.DataFrame:
    """Write `ad_metrics` and `ad_seconds`, and return the first."""
    dates = store.dates()
    metrics = ad_metrics(store, dates)
    for name, frame in ("ad_seconds", ad_seconds(store, dates, metrics)), ("ad_metrics", metrics):
        store.files.write_table(paths.of_whole(name), table_of(frame, tables.WHOLE[name]))
    return metrics
