"""DuckDB, in bounded memory. It is handed rows, and opens no file, server or extension itself."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa

Relation = duckdb.DuckDBPyRelation
MEMORY_MB = 400
"""Beyond this it spills into a temporary folder."""
GROUPED_SHARE = 1 / 2
"""A GROUP BY fails unless a part of what it spilled fits, so the limit grows with its input."""
_MACROS = """
    CREATE MACRO share(part, whole) AS sum(part) / nullif(sum(whole), 0);
    CREATE MACRO total(amount) AS coalesce(sum(amount), 0);
"""


def frame(rows: Relation) -> pd.DataFrame:
    """Through Arrow, so that text and nulls have the types that pandas gives them in Parquet."""
    table = rows.to_arrow_table()
    plain = [
        pa.float64() if pa.types.is_decimal(kind) else getattr(kind, "value_type", kind)
        for kind in table.schema.types
    ]
    return table.cast(pa.schema(zip(table.column_names, plain, strict=True))).to_pandas()


class Database:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection, self._memory_mb = connection, MEMORY_MB

    def run(self, sql: str, **parameters: Any) -> None:
        self._connection.execute(sql, parameters or None)

    def rows(self, sql: str, **parameters: Any) -> Relation:
        return self._connection.sql(sql, params=parameters or None)

    def frame(self, sql: str, **parameters: Any) -> pd.DataFrame:
        return frame(self.rows(sql, **parameters))

    def of(self, rows: pd.DataFrame) -> Relation:
        return self._connection.from_arrow(pa.Table.from_pandas(rows, preserve_index=False))

    def name(self, **tables: pa.Table | pd.DataFrame) -> None:
        for name, rows in tables.items():
            is_frame = isinstance(rows, pd.DataFrame)
            self._connection.register(
                name, pa.Table.from_pandas(rows, preserve_index=False) if is_frame else rows
            )

    @contextlib.contextmanager
    def beside(self) -> Iterator["Database"]:
        """Yield a second connection, which can be asked while the first is in a statement."""
        with self._connection.cursor() as cursor:
            yield Database(cursor)

    def stream(self, sql: str, name: str, schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
        """Run a statement that reads these parts once, as the table `name`."""
        failures: list[BaseException] = []
        beside = self._connection.cursor()

        def batches() -> Iterator[pa.RecordBatch]:
            read_mb = 0.0
            try:
                for part in parts:
                    read_mb += part.nbytes / 1e6
                    while GROUPED_SHARE * read_mb > self._memory_mb:
                        self._memory_mb += MEMORY_MB // 4
                        beside.execute(f"SET memory_limit = '{self._memory_mb}MB'")
                    yield from part.to_batches()
            except (Exception, KeyboardInterrupt) as error:  # DuckDB would keep only its text
                failures.append(error)

        self._connection.register(name, pa.RecordBatchReader.from_batches(schema, batches()))
        try:
            self.run(sql)
        finally:
            self._connection.unregister(name)
            beside.close()
        if failures:
            raise failures[0]


@contextlib.contextmanager
def connect() -> Iterator[Database]:
    with tempfile.TemporaryDirectory(prefix="hpe-") as spill:
        settings: dict[str, Any] = {
            "memory_limit": f"{MEMORY_MB}MB",
            "temp_directory": spill,
            "threads": 1,  # so that sums are taken in one order
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
        }
        with duckdb.connect(config=settings) as connection:
            connection.execute(f"SET enable_progress_bar = false; {_MACROS}")
            yield Database(connection)
