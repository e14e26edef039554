"""One recording as the inputs name it, and what its path and its file system say of it."""

import posixpath
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from hpe.jobs import locations
from hpe.jobs.inputs import timestamps
from hpe.schemas.rows import Description

_LIST_FROM = 20
"""From this many files in one remote folder, one listing is cheaper than asking for each."""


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
    for (filesystem, folder), paths in by_folder.items():
        if len(paths) >= _LIST_FROM and filesystem.exists(folder):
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
