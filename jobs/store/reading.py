"""A store's tables as DataFrames."""

import contextlib
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from hpe.jobs.locations import Location
from hpe.jobs.store import configuration, formats, writing
from hpe.jobs.store.files import Files
from hpe.jobs.store.state import StoreState, read_unlocked
from hpe.schemas import paths, tables
from hpe.schemas.arrow import as_frame
from hpe.schemas.errors import InputError, StoreError
from hpe.schemas.settings import Settings

_DATE = pa.field("date", pa.string())


class Store:
    """Each table is an attribute, such as `store.ad_metrics`, read anew on each use."""

    def __init__(self, location: Location) -> None:
        self.files = Files(location)
        formats.require_store(self.files)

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
        return configuration.remembered(self.files)

    def require_aggregated(self) -> None:
        if self.files.exists(paths.STALE):
            raise StoreError(
                f"{self.files.name} has changed since it was last aggregated, or a run is writing "
                "to it. Run `hpe aggregate` on it, or wait for that run."
            )

    def table(
        self, name: str, columns: list[str] | None = None, filters: Any = None
    ) -> pd.DataFrame:
        """`columns` and `filters` are those of `pandas.read_parquet`.

        The table has every declared column. One that an older file lacks is null for its rows.
        """
        if name not in tables.ALL:
            raise InputError(f"A store has no table {name!r}. It has: {', '.join(tables.ALL)}.")
        if name == "recordings" and self._is_half_upgraded():
            raise StoreError(
                f"{self.files.name} is being upgraded, or its upgrade was stopped. Nothing is "
                "lost: wait for that run, or finish it with `hpe aggregate`."
            )
        schema, partitioning = tables.ALL[name], None
        if name in tables.BY_RECORDING or name in tables.BY_DATE:
            schema = schema.append(_DATE)
            partitioning = ds.partitioning(pa.schema([_DATE]), flavor="hive")
        with self.files.reaching():
            # A table that a later release added has no folder until the store is next written to.
            if not self.files.exists(name) and name not in self._tables_written():
                return as_frame(schema.empty_table().select(columns or schema.names))
            where, filesystem = self.files.path(name), self.files.for_arrow()
            if name in ("recordings", "airings"):  # which have the inputs' own columns too
                found = pq.ParquetDataset(where, filesystem, partitioning=None).schema
                schema = pa.schema([*schema, *(f for f in found if f.name not in schema.names)])
            rows = pq.read_table(
                where,
                columns=columns,
                filters=filters,
                schema=schema,
                filesystem=filesystem,
                partitioning=partitioning,
            )
        return as_frame(rows)

    def _is_half_upgraded(self) -> bool:
        with contextlib.suppress(ValueError):  # the tables are whole without the index
            index = self.files.read_json(paths.INDEX, {})
            return bool(index.get("obsolete_files")) and formats.version(self.files) > 1
        return False

    def _tables_written(self) -> set[str]:
        state = StoreState(self.files)
        stored = {
            name for date in state.catalogue.table.partitions.values() for name in date.tables
        }
        return stored | (tables.ALL.keys() - tables.BY_RECORDING.keys())

    def recording(self, recording_id: str) -> "pd.Series[Any]":
        """Return one row of `recordings`, without reading the other dates."""

        def of_its_date(state: StoreState) -> pa.Table:
            dates = state.catalogue.table.dates_with([("recording_id", recording_id)])
            return writing.recordings_of(state.catalogue, min(dates, default=""))

        rows = as_frame(read_unlocked(self.files, of_its_date))
        found = rows[rows.recording_id == recording_id]
        if found.empty:
            raise StoreError(f"{self.files.name} has no recording {recording_id!r}.")
        return found.iloc[0]

    def of_recording(self, name: str, recording_id: str) -> pd.DataFrame:
        """Read one recording's `frames`, `faces` or `bodies`, without listing the others."""
        schema = tables.BY_RECORDING[name]
        entry = read_unlocked(self.files, lambda state: state.catalogue.get(recording_id))
        if entry is None:
            raise StoreError(f"{self.files.name} has no recording {recording_id!r}.")
        if name not in entry.outcome.stored_bytes:
            return as_frame(schema.empty_table())
        path = paths.of_recording(name, entry.intake_date, recording_id)
        return as_frame(self.files.read_table(path, schema))
