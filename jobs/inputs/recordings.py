"""From a video, a folder, a glob or a manifest to the list of recordings."""

import glob
import posixpath
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from hpe.jobs import locations
from hpe.jobs.inputs import headings, moments, numbers, sheet
from hpe.jobs.inputs.problems import Problems
from hpe.jobs.locations import Location
from hpe.schemas.errors import InputError
from hpe.schemas.rows import Description
from hpe.schemas.settings import Inputs

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".asf", ".avi", ".dv", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg"}
    | {".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv"}
)
_HIDDEN = re.compile(r"(^|/)(\.[^./]|__MACOSX/|@eaDir/|\$RECYCLE\.BIN/)")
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
    from_manifest: bool

    @property
    def source(self) -> str:
        return locations.redacted(self.location)


def is_video(path: str) -> bool:
    return posixpath.splitext(path)[1].lower() in VIDEO_SUFFIXES


def _default_id(relative_path: str) -> str:
    return unicodedata.normalize("NFC", posixpath.splitext(relative_path)[0])


def find(location: Location, settings: Inputs, problems: Problems) -> list[Listed]:
    filesystem, path = locations.resolve(location)
    name = locations.redacted(str(location))
    try:
        if filesystem.isdir(path):
            listed = _files(location, filesystem, path, filesystem.find(path, detail=True))
        elif not filesystem.exists(path) and glob.has_magic(path):
            folder = posixpath.dirname(re.split(r"[*?\[]", path)[0])
            listed = _files(location, filesystem, folder, filesystem.glob(path, detail=True))
        elif is_video(locations.redacted(path)):
            info = filesystem.info(path)
            listed = _files(location, filesystem, posixpath.dirname(path), {path: info})
        else:
            listed = _manifest(location, settings, problems)
    except FileNotFoundError:
        raise InputError(f"{name} does not exist.") from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {locations.safe_message(str(error))}") from None
    if not listed and not problems:
        raise InputError(f"{name} has no video ({' '.join(sorted(VIDEO_SUFFIXES))}).")
    if settings.start_time_pattern:
        _start_times_from_paths(listed, settings, problems)
    return _without_repeats(listed, problems)


def _files(
    location: Location, filesystem: AbstractFileSystem, folder: str, infos: dict[str, Any]
) -> list[Listed]:
    listed = []
    for path, info in sorted(infos.items()):
        below = locations.redacted(path).removeprefix(locations.redacted(folder)).lstrip("/")
        if is_video(below) and not _HIDDEN.search(below) and info["type"] != "directory":
            name = _default_id(below.encode(errors="backslashreplace").decode())
            described = Description(recording_id=name, session_id=name, household_id=name)
            found = _stat(filesystem, path) if info.get("islink") else info
            listed.append(_listed(locations.sibling(location, filesystem, path), found, described))
    return listed


def _listed(
    location: str, info: dict[str, Any] | None, described: Description, from_manifest: bool = False
) -> Listed:
    if info is None:
        return Listed(location, 0, None, described, from_manifest)
    return Listed(
        location, info["size"] or 0, locations.fingerprint(info), described, from_manifest
    )


def _stat(filesystem: AbstractFileSystem, path: str) -> dict[str, Any] | None:
    try:
        info = filesystem.info(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return None if info["type"] == "directory" else dict(info)


def _stat_all(wanted: list[str]) -> list[dict[str, Any] | None]:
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
    return [known.get(pair) or _stat(*pair) for pair in resolved]


def _manifest(location: Location, settings: Inputs, problems: Problems) -> list[Listed]:
    rows = sheet.read(location, headings.MANIFEST, settings.manifest_columns, problems)
    filesystem, manifest_path = locations.resolve(location)
    folder = posixpath.dirname(locations.redacted(manifest_path))

    def full(row: int) -> str:
        path = rows["path"][row].replace("\\", "/")
        if not path or "\0" in path:
            raise ValueError("is not a path.")
        if "://" in path or re.match("[A-Za-z]:/", path):
            return locations.absolute(path)
        joined = posixpath.join(folder, path)
        return locations.sibling(
            location, filesystem, joined if "://" in joined else posixpath.normpath(joined)
        )

    found = rows.parsed("path", full)
    pairs = [
        (where, d) for where, d in zip(found, _descriptions(rows, settings), strict=True) if where
    ]
    infos = _stat_all([where for where, _ in pairs])
    listed = []
    for (where, described), info in zip(pairs, infos, strict=True):
        decomposed = unicodedata.normalize("NFD", where)  # as a Mac writes accents
        if info is None and decomposed != where and (info := _stat_all([decomposed])[0]):
            where = decomposed
        listed.append(_listed(where, info, described, from_manifest=True))
    return listed


def _descriptions(rows: sheet.Sheet, settings: Inputs) -> list[Description]:
    mark = numbers.decimal_mark(rows, ("weight", "clock_offset_s"))
    times, days, zones = rows["start_time"], rows["date"], rows["timezone"]
    calendar = moments.Calendar(
        settings.timezone, settings.date_order or moments.proven_order({*times, *days})
    )
    pattern = settings.start_time_pattern

    def start(row: int) -> datetime | None:
        if not numbers.is_nothing(times[row]):
            return calendar.moment(times[row], days[row], zones[row])
        return None

    def offset(row: int) -> float:
        text = rows["clock_offset_s"][row]
        return 0 if numbers.is_nothing(text) else numbers.seconds(text, mark)

    def weight(row: int) -> float | None:
        value = numbers.amount(rows["weight"][row], mark)
        if value is None:
            raise ValueError("is no weight, and other rows have one.")
        return value

    starts, offsets = rows.parsed("start_time", start), rows.parsed("clock_offset_s", offset)
    if pattern:
        paths = rows["path"]
        unset = [row for row in range(len(rows)) if numbers.is_nothing(times[row]) and zones[row]]
        named = rows.parsed("path", lambda row: _time_in(paths[row], pattern, zones[row]), unset)
        starts = [stated or other for stated, other in zip(starts, named, strict=True)]
    weighted = not all(map(numbers.is_nothing, rows["weight"]))
    weights = rows.parsed("weight", weight, None if weighted else [])
    described = []
    columns = [rows[c] for c in ("path", "recording_id", "session_id", "household_id", "channel")]
    for row, (path, stated_id, session, household, channel) in enumerate(
        zip(*columns, strict=True)
    ):
        name = stated_id or _default_id(
            locations.redacted(path).replace("\\", "/").removeprefix("./")
        )
        began, stated_weight = starts[row], weights[row]
        described.append(
            Description(
                recording_id=name,
                id_stated=bool(stated_id),
                session_id=session or name,
                household_id=household or session or name,
                household_stated=bool(household),
                start_time=began and began.astimezone(UTC),
                local_date=began.date().isoformat() if began else None,
                clock_offset_s=offsets[row] or 0.0,
                channel=channel or None,
                weight=1.0 if stated_weight is None else stated_weight,
                segments={
                    heading: cells[row] for heading, cells in rows.others.items() if cells[row]
                },
            )
        )
    return described


def _time_in(path: str, pattern: str, zone_name: str | None) -> datetime:
    found = moments.pattern_regex(pattern).findall(path.replace("\\", "/"))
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
        else moments.localised(read, moments.zone(zone_name) if zone_name else None)
    )


def _start_times_from_paths(listed: list[Listed], settings: Inputs, problems: Problems) -> None:
    assert settings.start_time_pattern
    for item in listed:
        if item.described.start_time is None:
            try:
                began = _time_in(item.source, settings.start_time_pattern, settings.timezone)
            except ValueError as error:
                problems.add(f"{item.source} {error}", kind="Start times in paths")
            else:
                item.described.start_time = began.astimezone(UTC)
                item.described.local_date = began.date().isoformat()


def _without_repeats(listed: list[Listed], problems: Problems) -> list[Listed]:
    by_id: dict[str, Listed] = {}
    for item in listed:
        name = item.described.recording_id
        first = by_id.setdefault(name, item)
        if first.location != item.location:
            problems.add(
                f"{first.source} and {item.source} would both be the recording {name!r}. Rename "
                "one, or give each a recording_id of its own in a manifest.",
                kind="Shared recording ids",
            )
        elif first.described != item.described:
            problems.add(
                f"{item.source} is listed twice as {name!r}, and the rows differ.",
                kind="Repeated recordings",
            )
    return list(by_id.values())
