"""The files that the inputs name: listing a folder, and what a file's path and size say of it."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from hpe.jobs import locations
from hpe.jobs.inputs import timestamps
from hpe.schemas import paths
from hpe.schemas.rows import Description

HIDDEN = re.compile(r"(^|/)(\.[^./]|(__MACOSX|@eaDir|\$RECYCLE\.BIN|lost\+found)(/|$))")

_LIST_FROM = 20
"""From this many files in one remote folder, one listing is cheaper than asking for each."""


@dataclass
class FolderContents:
    files: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What the file system says of each path."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """Folders, each with the cause."""


def folder_contents(
    filesystem: AbstractFileSystem, folder: str, depth: int | None = None
) -> FolderContents:
    """fsspec's `find` leaves out linked and unreadable folders without a word."""
    if filesystem.async_impl:  # an object store has neither, and lists all in one request
        return FolderContents(filesystem.find(folder, maxdepth=depth, detail=True))
    found = FolderContents()
    local = isinstance(filesystem, LocalFileSystem)
    # Links go last, so that a folder which is reached in two ways goes by its own name.
    real, visited = [(folder, 1)], set()
    linked: list[tuple[str, int]] = []
    while real or linked:
        path, level = (real or linked).pop()
        if (identity := os.path.realpath(path) if local else path) in visited:
            continue
        visited.add(identity)
        try:
            inside = sorted(filesystem.ls(path, detail=True), key=lambda info: info["name"])
        except OSError as error:
            if path == folder or not (local or isinstance(error, PermissionError)):
                raise
            found.unreadable[path] = f"The folder cannot be read ({error.strerror or error})."
            continue
        if {paths.FORMAT, "_state"} <= {info["name"].rpartition("/")[2] for info in inside}:
            continue  # a store
        for info in reversed(inside):
            name = info["name"].rstrip("/")
            is_link = bool(info.get("islink")) or info["type"] == "link"
            if HIDDEN.search(name.removeprefix(folder)):
                continue
            if not (info["type"] == "directory" or (is_link and filesystem.isdir(name))):
                found.files[name] = info
            elif is_link and not local:  # where nothing would tell a loop
                found.unreadable[name] = "A link to a folder is followed only on a local disk."
            elif depth is None or level < depth:
                (linked if is_link else real).append((name, level + 1))
    return found


@dataclass(slots=True)
class Listed:
    location: str
    """With any credentials, so never stored or shown."""
    size: int
    fingerprint: str | None
    """None if there is no such file."""
    described: Description
    columns: frozenset[str] = frozenset()
    """Its manifest's: ours by name, and the others as plain headings. The rest are not changed."""
    zone_name: str | None = None
    start_problem: str | None = None
    """Why its path does not give its start, though the settings say that it should."""

    def start_at(self, began: datetime, is_stated: bool) -> None:
        self.described = replace(
            self.described,
            start_time=began.astimezone(UTC),
            start_stated=is_stated,
            local_date=began.date().isoformat(),
            utc_offset_s=timestamps.utc_offset_s(began),
        )

    @property
    def source(self) -> str:
        return locations.redacted(self.location)


def default_id(relative_path: str) -> str:
    return unicodedata.normalize("NFC", posixpath.splitext(relative_path)[0])


def listed_file(location: str, info: dict[str, Any] | None, described: Description) -> Listed:
    if info is None:
        return Listed(location, 0, None, described)
    return Listed(location, info["size"] or 0, locations.fingerprint(info), described)


def stat(filesystem: AbstractFileSystem, path: str) -> dict[str, Any] | None:
    try:
        info = filesystem.info(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return None if info["type"] == "directory" else dict(info)


def stat_all(wanted: list[str]) -> list[dict[str, Any] | None]:
    resolved = [locations.resolve(location) for location in wanted]
    by_folder = defaultdict(list)
    for filesystem, path in resolved:
        if not isinstance(filesystem, LocalFileSystem) and "://" not in path:
            by_folder[filesystem, posixpath.dirname(path)].append(path)
    known: dict[tuple[AbstractFileSystem, str], dict[str, Any]] = {}
    for (filesystem, folder), wanted in by_folder.items():
        if len(wanted) >= _LIST_FROM and filesystem.exists(folder):
            known |= {
                (filesystem, info["name"]): info for info in filesystem.ls(folder, detail=True)
            }
    return [known.get(pair) or stat(*pair) for pair in resolved]


def time_in_path(path: str, pattern: str, zone_name: str | None) -> datetime:
    found = timestamps.pattern_regex(pattern).findall(path.replace("\\", "/"))
    if not found:
        raise ValueError(f"has no time of the form {pattern}.")
    if len(set(found)) > 1:
        raise ValueError(f"has several times of the form {pattern}. Make the pattern longer.")
    try:
        read = datetime.strptime(found[0], pattern)
    except ValueError:
        raise ValueError(f"has {found[0]!r}, which is not a time of the form {pattern}.") from None
    return (
        read
        if read.tzinfo
        else timestamps.localised(read, timestamps.zone(zone_name) if zone_name else None)
    )
