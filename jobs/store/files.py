"""A store's files, local or remote. Every write appears whole or not at all."""

import contextlib
import json
import os
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem

from hpe.jobs import locations

UNFINISHED = "_state/unfinished"
ROWS_A_GROUP = 100_000


def conformed(frame: pd.DataFrame | dict[str, Any], schema: pa.Schema) -> pa.Table:
    """Make a table of exactly this schema. NaN becomes null."""
    columns = [pa.array(frame[field.name], from_pandas=True).cast(field.type) for field in schema]
    return pa.Table.from_arrays(columns, schema=schema)


class RowSink:
    """Takes rows in any portions, and writes them in groups of a useful size."""

    def __init__(self, writer: pq.ParquetWriter, rows_a_group: int) -> None:
        self._writer, self._rows_a_group = writer, rows_a_group
        self._waiting: list[pa.Table] = []
        self._count = 0
        self.written = 0

    def add(self, table: pa.Table) -> None:
        self._waiting.append(table)
        self._count += len(table)
        self.written += len(table)
        if self._count >= self._rows_a_group:
            self.flush()

    def flush(self) -> None:
        if self._count:
            self._writer.write_table(pa.concat_tables(self._waiting).combine_chunks())
        self._waiting, self._count = [], 0


class Files:
    def __init__(self, location: locations.Location, drafts: str = UNFINISHED) -> None:
        self._drafts = drafts
        self.filesystem, root = locations.resolve(location)
        self._root = root.rstrip("/")
        self.location = locations.sibling(location, self.filesystem, self._root)
        self.name = locations.redacted(str(location))
        self._local = isinstance(self.filesystem, LocalFileSystem)

    def path(self, relative: str) -> str:
        return f"{self._root}/{relative}" if relative else self._root

    def exists(self, relative: str) -> bool:
        return bool(self.filesystem.exists(self.path(relative)))

    def names(self, folder: str) -> list[str]:
        try:
            found = self.filesystem.ls(self.path(folder), detail=False)
        except FileNotFoundError:
            return []
        inside = (path.rstrip("/") for path in found if path.rstrip("/") != self.path(folder))
        return sorted(path.rpartition("/")[2] for path in inside)

    def remove(self, relative: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.filesystem.rm_file(self.path(relative))

    def remove_if_empty(self, folder: str) -> None:
        if self._local:  # an object store has no folders
            with contextlib.suppress(OSError):
                Path(self.path(folder)).rmdir()

    def clear(self, folder: str) -> None:
        for name in self.names(folder):
            self.remove(f"{folder}/{name}")

    @contextlib.contextmanager
    def replacing(self, relative: str) -> Iterator[Path]:
        """Yield a local path to write; it takes the file's place only if nothing was raised."""
        folder = Path(self.path(self._drafts) if self._local else tempfile.gettempdir())
        folder.mkdir(parents=True, exist_ok=True)
        draft = folder / f".hpe-{uuid.uuid4().hex}"
        try:
            yield draft
            if self._local:
                with draft.open("rb+") as file:
                    os.fsync(file.fileno())
                Path(self.path(relative)).parent.mkdir(parents=True, exist_ok=True)
                draft.replace(self.path(relative))
            else:
                if "s3" not in self.filesystem.protocol:  # where it would try to make the bucket
                    self.filesystem.makedirs(self.path(relative).rpartition("/")[0], exist_ok=True)
                self.filesystem.put_file(str(draft), self.path(relative))
        finally:
            draft.unlink(missing_ok=True)

    def write_bytes(self, relative: str, content: bytes) -> None:
        with self.replacing(relative) as draft:
            draft.write_bytes(content)

    def write_json(self, relative: str, value: object) -> None:
        self.write_bytes(relative, json.dumps(value, indent=1).encode())

    def read_json(self, relative: str, default: Any = None) -> Any:
        try:
            return json.loads(self.filesystem.cat_file(self.path(relative)))
        except FileNotFoundError:
            return default

    @contextlib.contextmanager
    def writing(
        self, relative: str, schema: pa.Schema, rows_a_group: int = ROWS_A_GROUP
    ) -> Iterator[RowSink]:
        with (
            self.replacing(relative) as draft,
            pq.ParquetWriter(draft, schema, compression="zstd") as writer,
        ):
            sink = RowSink(writer, rows_a_group)
            yield sink
            sink.flush()

    def write_table(self, relative: str, table: pa.Table) -> None:
        with self.writing(relative, table.schema) as sink:
            sink.add(table)

    def batches(self, relative: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Stream a file that may not exist."""
        try:
            file = self.filesystem.open(self.path(relative), "rb")
        except FileNotFoundError:
            return
        with file:
            parquet = pq.ParquetFile(file)
            for group in range(parquet.num_row_groups):
                yield parquet.read_row_group(group, columns, use_threads=False)

    def read_table(
        self, relative: str, schema: pa.Schema, columns: list[str] | None = None
    ) -> pa.Table:
        """Read a file; one that does not exist has no rows."""
        parts = list(self.batches(relative, columns))
        return (
            pa.concat_tables(parts)
            if parts
            else schema.empty_table().select(columns or schema.names)
        )
