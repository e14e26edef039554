"""What a store knows of its recordings and logs, and which of their dates bear on each other.

A run reads these dates, and marks them stale. The answers may hold too many dates, never too few.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hpe.jobs.store import formats
from hpe.jobs.store.catalogue import Catalogue
from hpe.jobs.store.creatives import Creatives
from hpe.jobs.store.files import Files
from hpe.jobs.store.forgotten import Forgotten
from hpe.jobs.store.logs import Logs
from hpe.jobs.store.partitions import Key, PartitionedTable, overlap
from hpe.schemas import paths, rows, tables
from hpe.schemas.arrow import as_frame
from hpe.schemas.errors import LostFileError
from hpe.schemas.index import Period
from hpe.schemas.states import Status

T = TypeVar("T")

CONTEXT_S = 3600.0
"""Ads this far outside a session are matched too, since they give the others' place in a break."""


class StoreState:
    """Changes stay in memory until a `StoreWriter` commits them."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.format_version = formats.version(files)
        self.index = index = formats.read_index(files, self.format_version)
        self.committed_files = index.versioned_files()
        self.catalogue = Catalogue(PartitionedTable(files, index, "catalogue", rows.CATALOGUE))
        self.ad_log = PartitionedTable(files, index, "ad_log", rows.AD_LOG)
        self.tuning_log = PartitionedTable(files, index, "tuning_log", rows.TUNING_LOG)
        self.fingerprints = PartitionedTable(files, index, "fingerprints", rows.FINGERPRINTS)
        self.forgotten = Forgotten.load(files)
        self.creatives = Creatives(files)
        self.caveats: list[str] = []
        """What a report should say of the store."""
        formats.convert(self)

    @property
    def tables(self) -> list[PartitionedTable]:
        logs = self.ad_log, self.tuning_log
        return [self.catalogue.table, *logs, self.fingerprints]

    @property
    def dates(self) -> set[str]:
        """Every date that has a session, a row of an ad log or derived rows."""
        return {*self.catalogue.dates, *self.ad_log.partitions, *self.index.derived}

    @property
    def log_columns(self) -> list[str]:
        """The ad logs' own columns, over all dates. `airings` has them after its declared ones."""
        return sorted(
            {name for partition in self.ad_log.partitions.values() for name in partition.segments}
        )

    def logs(self, ad_dates: Iterable[str], tuning_dates: Iterable[str] = ()) -> Logs:
        ads, tuning = self.ad_log.read(*ad_dates), self.tuning_log.read(*tuning_dates)
        return Logs(as_frame(ads), as_frame(tuning), self.index.channel_aliases)

    def rows(self, name: str, date: str, schema: pa.Schema) -> pa.Table:
        """Return these columns of one date of a derived table."""
        if date not in self.index.derived:
            return schema.empty_table()
        old = formats.completed_airings(self.files, date, schema) if name == "airings" else None
        return self.files.read_table(paths.of_date(name, date), schema) if old is None else old

    def frame(self, name: str, dates: Iterable[str], *columns: str) -> pd.DataFrame:
        """Read some dates of a derived table, without listing its others."""
        schema = pa.schema(f for f in tables.BY_DATE[name] if not columns or f.name in columns)
        parts = [self.rows(name, date, schema) for date in dates]
        return as_frame(pa.concat_tables(parts or [schema.empty_table()]))

    def sessions(self, dates: Collection[str]) -> pd.DataFrame:
        """Return that table, with each session's date and how many of its recordings failed."""
        failed: Counter[str] = Counter()
        for date in dates:
            of_date = self.catalogue.table.read(date).filter(
                pc.field("status") == Status.FAILED.value
            )
            failed.update(of_date["session_id"].to_pylist())
        parts = [self.rows("sessions", date, tables.SESSIONS) for date in dates]
        rows = as_frame(pa.concat_tables(parts or [tables.SESSIONS.empty_table()]))
        each = (date for date, part in zip(dates, parts, strict=True) for _ in range(len(part)))
        rows["date"] = pd.array(list(each), "str")
        return rows.assign(failed_recordings=[failed[name] for name in rows.session_id])


def read_unlocked(files: Files, read: Callable[[StoreState], T]) -> T:
    """Start again if a run commits meanwhile, and removes a version that `read` still needed."""
    while True:
        state = StoreState(files)
        try:
            return read(state)
        except LostFileError:
            if StoreState(files).committed_files == state.committed_files:
                raise


def _as_broadcast(state: StoreState, recorded: Period | None) -> list[Period]:
    """Return when the ads that bear on footage of this period were broadcast, for each delay."""
    if recorded is None:
        return []
    tuning = state.tuning_log.partitions.values()
    hours = {
        0,
        *(
            n
            for partition in tuning
            if overlap(partition.period, recorded)
            for n in partition.delay_hours
        ),
    }
    first_s, last_s = recorded[0] - CONTEXT_S, recorded[1] + CONTEXT_S
    return [(first_s - 3600 * (n + 1), last_s - 3600 * n) for n in hours]


def ad_log_dates(state: StoreState, recorded: Period | None, ids: Iterable[Key] = ()) -> set[str]:
    """Return the dates of the ad log that can reach footage of this period, or with these ids."""
    timed = map(state.ad_log.dates_during, _as_broadcast(state, recorded))
    return state.ad_log.dates_with(ids).union(*timed)


def session_dates(state: StoreState, broadcast: Period | None, ids: Iterable[Key] = ()) -> set[str]:
    """Return the dates of the sessions that ads of this period, or for these ids, can reach."""
    table = state.catalogue.table
    timed = table.partitions.items() if broadcast else []
    reached = {
        date
        for date, partition in timed
        if any(overlap(period, broadcast) for period in _as_broadcast(state, partition.period))
    }
    return reached | table.dates_with(ids)
