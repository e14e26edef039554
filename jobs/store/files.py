"""A store's files, local or remote. Every write appears whole or not at all."""

import contextlib
import json
import os
import threading
import uuid
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem
from pyarrow.fs import FSSpecHandler, PyFileSystem

from hpe.jobs import locations
from hpe.schemas.errors import LostFileError

UNFINISHED = "_state/unfinished"
DRAFT_PREFIX = ".hpe-"
ROWS_A_GROUP = 100_000
LIST_FROM = 20
"""From this many files in one remote folder, one listing is cheaper than asking for each."""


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
            rows = pa.concat_tables(self._waiting).combine_chunks()
            self._writer.write_table(rows, row_group_size=2 * self._rows_a_group)
        self._waiting, self._count = [], 0


def with_schema(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Return exactly the declared columns. Those that an older file lacks are null."""
    columns = [
        table[field.name] if field.name in table.column_names else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


class _OneReadAtATime(FSSpecHandler):
    """Arrow reads on many threads, and two requests at once deadlock an SFTP connection."""

    _turn = threading.Lock()

    def open_input_file(self, path: str) -> pa.NativeFile:
        with self._turn:
            return pa.BufferReader(self.fs.cat_file(path))


class Files:
    """A server that does not answer raises `OutageError`, whatever its file system would."""

    def __init__(self, location: locations.Location, drafts: str = UNFINISHED) -> None:
        self._drafts = drafts
        self.filesystem, root = locations.resolve(location)
        self._root = root.rstrip("/")
        self.location = locations.sibling(location, root, self._root)
        self.name = locations.redacted(str(location))
        self._local = isinstance(self.filesystem, LocalFileSystem)
        self._has_folders = not self.filesystem.async_impl
        """An object store has none, and shows an upload only once it is whole."""

    def reaching(self) -> contextlib.AbstractContextManager[None]:
        if self._has_folders:
            self.filesystem.invalidate_cache()
        return locations.reaching(self.location)

    def for_arrow(self) -> AbstractFileSystem | PyFileSystem:
        has_one_connection = self._has_folders and not self._local
        return (
            PyFileSystem(_OneReadAtATime(self.filesystem))
            if has_one_connection
            else self.filesystem
        )

    def path(self, relative: str) -> str:
        return f"{self._root}/{relative}" if relative else self._root

    def exists(self, relative: str) -> bool:
        """fsspec's own `exists` answers no when the server does not answer."""
        with self.reaching(), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            self.filesystem.info(self.path(relative))
            return True
        return False

    def size(self, relative: str) -> int:
        with self.reaching():
            return int(self.filesystem.size(self.path(relative)))

    def modified_s(self, relative: str) -> float | None:
        """Return None on a file system that keeps no times."""
        with self.reaching(), contextlib.suppress(NotImplementedError):
            return float(self.filesystem.modified(self.path(relative)).timestamp())
        return None

    def _listing(self, folder: str) -> dict[str, dict[str, Any]]:
        found = []
        with self.reaching(), contextlib.suppress(FileNotFoundError):
            found = self.filesystem.ls(self.path(folder), detail=True)
        inside = {info["name"].rstrip("/"): info for info in found}
        inside.pop(self.path(folder), None)
        return {path.rpartition("/")[2]: info for path, info in inside.items()}

    def names(self, folder: str) -> list[str]:
        return sorted(self._listing(folder))

    def sizes(self, folder: str, besides: Container[str] = ()) -> dict[str, int]:
        """Return the size of each file below a folder, by its path in the store."""
        if not (self._has_folders or besides):  # one request, however many dates there are
            with self.reaching():
                infos = self.filesystem.find(self.path(folder), detail=True)
            return {
                path.removeprefix(f"{self._root}/"): info["size"] for path, info in infos.items()
            }
        found: dict[str, int] = {}
        for name, info in self._listing(folder).items():
            relative = f"{folder}/{name}".lstrip("/")
            if relative in besides:
                continue
            is_folder = info["type"] == "directory"
            found |= self.sizes(relative) if is_folder else {relative: info["size"]}
        return found

    def sizes_of(self, relatives: Iterable[str]) -> dict[str, int]:
        """Return the size of each of these files that exists."""
        by_folder = defaultdict(list)
        for relative in relatives:
            by_folder[relative.rpartition("/")[0]].append(relative)
        found: dict[str, int] = {}
        for folder, wanted in by_folder.items():
            if len(wanted) >= LIST_FROM and not self._local:
                listed = self.sizes(folder)
                found |= {path: listed[path] for path in wanted if path in listed}
                continue
            for relative in wanted:
                with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                    # fsspec gathers more than the size, and a year has half a million files.
                    path = self.path(relative)
                    found[relative] = os.path.getsize(path) if self._local else self.size(relative)  # noqa: PTH202
        return found

    def remove(self, relative: str) -> None:
        with self.reaching(), contextlib.suppress(FileNotFoundError):
            self.filesystem.rm_file(self.path(relative))

    def remove_if_empty(self, folder: str) -> None:
        if self._has_folders:
            with self.reaching(), contextlib.suppress(OSError):
                self.filesystem.rmdir(self.path(folder))

    def clear(self, folder: str) -> None:
        for name in self.names(folder):
            self.remove(f"{folder}/{name}")

    def _with_its_folder(self, relative: str) -> str:
        path = self.path(relative)
        if self._has_folders:
            folder = path.rpartition("/")[0] or "/"
            try:
                self.filesystem.makedirs(folder, exist_ok=True)
            except OSError:  # over SFTP, another writer may make it between the look and the call
                self.filesystem.makedirs(folder, exist_ok=True)
        return path

    def move(self, source: str, target: str) -> None:
        with self.reaching():
            paths = self.path(source), self._with_its_folder(target)
            if self._local:
                os.replace(*paths)  # noqa: PTH105
            elif self._has_folders:
                self.filesystem.mv(*paths)
            else:  # `mv` would read a bracket in a name as a pattern
                self.filesystem.cp_file(*paths)
                self.filesystem.rm_file(paths[0])

    @contextlib.contextmanager
    def replacing(self, relative: str) -> Iterator[Path]:
        """Yield a local path to write; it takes the file's place only if nothing was raised."""
        name = f"{DRAFT_PREFIX}{uuid.uuid4().hex}"
        beside = f"{self._drafts}/{name}".lstrip("/")
        draft = Path(self._with_its_folder(beside) if self._local else Path(gettempdir(), name))
        try:
            yield draft
            if self._local:
                with draft.open("rb+") as file:
                    os.fsync(file.fileno())
            else:
                with self.reaching():
                    target = self._with_its_folder(beside if self._has_folders else relative)
                    self.filesystem.put_file(str(draft), target)
            if self._has_folders:
                self.move(beside, relative)
        finally:
            draft.unlink(missing_ok=True)

    def write_bytes(self, relative: str, content: bytes) -> None:
        with self.replacing(relative) as draft:
            draft.write_bytes(content)

    def write_json(self, relative: str, value: object) -> None:
        self.write_bytes(relative, json.dumps(value, indent=1).encode())

    def read_bytes(self, relative: str, start: int | None = None) -> bytes:
        with self.reaching():
            return bytes(self.filesystem.cat_file(self.path(relative), start=start))

    def read_json(self, relative: str, default: Any = None) -> Any:
        try:
            return json.loads(self.read_bytes(relative))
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

    @contextlib.contextmanager
    def parquet(self, relative: str) -> Iterator[pq.ParquetFile]:
        """Open a file that should exist. Raises `LostFileError` if it is gone or damaged."""
        with self.reaching():
            try:
                with self.filesystem.open(self.path(relative), "rb") as file:
                    yield pq.ParquetFile(file)
            except (FileNotFoundError, pa.ArrowInvalid) as error:
                cause = "has lost" if isinstance(error, FileNotFoundError) else "has a damaged"
                raise LostFileError(f"{self.name} {cause} {relative}.") from error

    def batches(self, relative: str, schema: pa.Schema) -> Iterator[pa.Table]:
        """Stream a file with exactly the columns of `schema`. Those that it lacks are null."""
        with self.parquet(relative) as parquet:
            for group in range(parquet.num_row_groups):
                rows = parquet.read_row_group(group, schema.names, use_threads=False)
                yield with_schema(rows, schema)

    def read_table(self, relative: str, schema: pa.Schema) -> pa.Table:
        return pa.concat_tables([schema.empty_table(), *self.batches(relative, schema)])
