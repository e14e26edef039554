"""A store's tables as DataFrames."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import pyarrow as pa

from hpe.jobs.locations import Location
from hpe.jobs.store import format as store_format
from hpe.jobs.store import remembered
from hpe.jobs.store.files import Files
from hpe.schemas import paths, tables
from hpe.schemas.errors import InputError, StoreError
from hpe.schemas.settings import Settings


def as_frame(table: pa.Table) -> pd.DataFrame:
    frame: pd.DataFrame = table.to_pandas()
    return frame


class Store:
    """Each table is an attribute, such as `store.ad_metrics`, read anew on each use."""

    def __init__(self, location: Location) -> None:
        self.files = Files(location)
        store_format.require(self.files)

    def __repr__(self) -> str:
        return f"Store({self.files.name!r})"

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in tables.ALL:
            raise AttributeError(f"A store has no table {name!r}. It has: {', '.join(tables.ALL)}.")
        return self.table(name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *tables.ALL]

    @property
    def settings(self) -> Settings:
        """The settings that the store remembers."""
        return remembered.load(self.files)

    def require_aggregated(self) -> None:
        if self.files.exists(paths.BEHIND):
            raise StoreError(
                f"{self.files.name} has changed since it was last aggregated, or a run is writing "
                "to it. Run `hpe aggregate` on it, or wait for that run."
            )

    def table(
        self, name: str, columns: list[str] | None = None, filters: Any = None
    ) -> pd.DataFrame:
        """`columns` and `filters` are those of `pandas.read_parquet`."""
        if name not in tables.ALL:
            raise InputError(f"A store has no table {name!r}. It has: {', '.join(tables.ALL)}.")
        where = self.files.path(name)
        with self.files.reaching():
            return pd.read_parquet(
                where, columns=columns, filters=filters, filesystem=self.files.for_arrow()
            )

    def dates(self, since: str | None = None, until: str | None = None) -> list[str]:
        """Return the dates that have derived rows, both limits included."""
        found = [
            n.removeprefix("date=") for n in self.files.names("airings") if n.startswith("date=")
        ]
        return [date for date in found if (since or date) <= date <= (until or date)]

    def of_date(self, name: str, date: str, columns: list[str] | None = None) -> pd.DataFrame:
        table = self.files.read_table(paths.of_date(name, date), tables.BY_DATE[name], columns)
        return as_frame(table).assign(date=pd.array([date] * len(table), "str"))

    def of_dates(
        self, name: str, dates: list[str], columns: list[str] | None = None
    ) -> pd.DataFrame:
        return pd.concat(
            [self.of_date(name, date, columns) for date in dates or [""]], ignore_index=True
        )

    def stream(self, name: str, dates: list[str], columns: list[str]) -> Iterator[pa.Table]:
        for date in dates:
            yield from self.files.batches(paths.of_date(name, date), columns)

    def recording(self, recording_id: str) -> "pd.Series[Any]":
        found = self.table("recordings", filters=[("recording_id", "==", recording_id)])
        if found.empty:
            raise StoreError(f"{self.files.name} has no recording {recording_id!r}.")
        return found.iloc[0]

    def of_recording(self, name: str, recording_id: str) -> pd.DataFrame:
        """Read one recording's `frames` or `faces`, without listing the others."""
        path = paths.of_recording(name, self.recording(recording_id).intake_date, recording_id)
        return as_frame(self.files.read_table(path, tables.BY_RECORDING[name]))
