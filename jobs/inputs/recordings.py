"""From a video, a folder, a glob or a manifest to the list of recordings."""

import glob
import posixpath
import re
from dataclasses import dataclass, field

from fsspec import AbstractFileSystem
from fsspec.utils import glob_translate

from hpe.jobs import locations
from hpe.jobs.inputs import folders, manifest, timestamps
from hpe.jobs.inputs.listed import Listed, default_id, listed_file, stat, time_in_path
from hpe.jobs.inputs.problems import Problems
from hpe.jobs.locations import Location
from hpe.schemas.errors import InputError
from hpe.schemas.rows import Description
from hpe.schemas.settings import Inputs

VIDEO_SUFFIXES = frozenset(
    {".3g2", ".3gp", ".asf", ".avi", ".dav", ".dv", ".f4v", ".flv", ".m2t", ".m2ts", ".m4v", ".mkv"}
    | {".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv"}
    | {".264", ".265", ".avc", ".h264", ".h265", ".hevc"}
)


@dataclass
class Listing:
    recordings: list[Listed]
    passed_over: list[str] = field(default_factory=list)
    """A folder's files that are not named as videos are."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """Folders and broken links, each with the cause."""


def is_video(path: str) -> bool:
    return posixpath.splitext(path)[1].lower() in VIDEO_SUFFIXES


def find(location: Location, settings: Inputs, problems: Problems) -> Listing:
    with locations.reading_input(location):
        filesystem, path = locations.resolve(location)
        if filesystem.isdir(path):
            listing = _files(location, path, folders.contents(filesystem, path))
        elif not filesystem.exists(path) and glob.has_magic(path):
            listing = _files(location, *_matching(filesystem, path))
        elif is_video(locations.redacted(path)):
            one = folders.Contents({path: filesystem.info(path)})
            listing = _files(location, posixpath.dirname(path), one)
        else:
            listing = Listing(manifest.read(location, settings, problems))
    if not listing.recordings and not problems:
        lines = [f"{locations.redacted(str(location))} has no video."]
        lines += [f"Videos end in: {' '.join(sorted(VIDEO_SUFFIXES))}."]
        lines += [f"{folder}: {cause}" for folder, cause in listing.unreadable.items()]
        raise InputError("\n".join(lines))
    if settings.start_time_pattern:
        _start_times_from_paths(listing.recordings, settings, problems)
    listing.recordings = _without_repeats(listing.recordings, problems)
    return listing


def _matching(filesystem: AbstractFileSystem, pattern: str) -> tuple[str, folders.Contents]:
    """Return the folder in which a glob starts, and what it matches."""
    folder = posixpath.dirname(re.split(r"[*?\[]", pattern)[0])
    parts = pattern.removeprefix(folder).lstrip("/").split("/")
    found = folders.contents(filesystem, folder, None if "**" in pattern else len(parts))
    # An unreadable folder matters only if the glob could have gone on into it.
    ways_in = [posixpath.join(folder, *parts[:count]) for count in range(1, len(parts) + 1)]
    wanted, on_the_way = (
        re.compile("|".join(map(glob_translate, w))) for w in ([pattern], ways_in)
    )
    return folder, folders.Contents(
        {path: info for path, info in found.files.items() if wanted.match(path)},
        {path: cause for path, cause in found.unreadable.items() if on_the_way.match(path)},
    )


def _files(location: Location, folder: str, contents: folders.Contents) -> Listing:
    filesystem, own_path = locations.resolve(location)

    def shown(path: str) -> str:
        below = locations.redacted(path).removeprefix(locations.redacted(folder)).lstrip("/")
        return below.encode(errors="backslashreplace").decode()

    listing = Listing([], [], {shown(path): cause for path, cause in contents.unreadable.items()})
    for path, info in sorted(contents.files.items()):
        below = shown(path)
        if folders.HIDDEN.search(below) or info["type"] == "directory":
            continue
        found = stat(filesystem, path) if info.get("islink") or info["type"] == "link" else info
        if is_video(below):
            name = default_id(below)
            described = Description(recording_id=name, session_id=name, household_id=name)
            where = locations.sibling(location, own_path, path)
            listing.recordings.append(listed_file(where, found, described))
        elif found is None:
            listing.unreadable[below] = "The link leads nowhere."
        else:
            listing.passed_over.append(below)
    return listing


def _start_times_from_paths(listed: list[Listed], settings: Inputs, problems: Problems) -> None:
    """A path without a usable time fails alone, unless none fits the settings."""
    assert settings.start_time_pattern
    misfits = []
    for item in (item for item in listed if item.described.start_time is None):
        zone_name = item.zone_name or settings.timezone
        try:
            began = time_in_path(item.source, settings.start_time_pattern, zone_name)
        except timestamps.ClockChangeError as error:
            item.start_problem = (
                f"The time in its path {error.cause}. List it in a manifest, with the start_time "
                f"{' or '.join(own.isoformat() for own in error.readings)}."
            )
        except ValueError as error:
            item.start_problem = (
                f"Its path {error} Rename it, or give its start_time in a manifest."
            )
            misfits.append(f"{item.source} {error}")
        else:
            item.start_at(began, is_stated=False)
    for misfit in misfits if len(misfits) == len(listed) else ():
        hint = 'A store keeps this setting; start_time_pattern = "" ends it.'
        problems.add(f"{misfit} {hint}", kind="Start times in paths")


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
