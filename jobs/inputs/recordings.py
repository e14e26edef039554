"""From a video, a folder, a glob or a manifest to the list of recordings."""

import glob
import posixpath
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from fsspec import AbstractFileSystem
from fsspec.utils import glob_translate

from hpe.jobs import locations
from hpe.jobs.inputs import headings, listed, numbers, sheet, timestamps
from hpe.jobs.inputs.listed import Listed, default_id, listed_file, stat, stat_all, time_in_path
from hpe.jobs.inputs.sheet import Problems
from hpe.jobs.locations import Location
from hpe.schemas import zones
from hpe.schemas.choices import MAX_FRAME_RATE, MAX_OFFSET_M
from hpe.schemas.errors import InputError
from hpe.schemas.rows import CAMERA_POSITION, Description
from hpe.schemas.settings import Inputs

VIDEO_SUFFIXES = frozenset(
    {".3g2", ".3gp", ".asf", ".avi", ".dav", ".dv", ".f4v", ".flv", ".m2t", ".m2ts", ".m4v", ".mkv"}
    | {".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv"}
    | {".264", ".265", ".avc", ".h264", ".h265", ".hevc"}
)


def read_manifest(location: Location, settings: Inputs, problems: Problems) -> list[Listed]:
    rows = sheet.read(location, headings.MANIFEST, settings.manifest_columns, problems)
    _, manifest_path = locations.resolve(location)
    folder = posixpath.dirname(locations.redacted(manifest_path))

    def full(row: int) -> str:
        path = rows["path"][row].replace("\\", "/")
        if not path or "\0" in path:
            raise ValueError("is not a path.")
        if "://" in path or re.match("[A-Za-z]:/", path):
            return locations.absolute(path)
        joined = posixpath.join(folder, path)
        return locations.sibling(
            location, manifest_path, joined if "://" in joined else posixpath.normpath(joined)
        )

    found = rows.parsed("path", full)
    starts, descriptions = _starts(rows, settings), _descriptions(rows)
    is_weighted = not all(map(numbers.is_nothing, rows["weight"]))
    unset = set() if is_weighted else {"weight"}
    columns = frozenset(rows.columns.keys() - unset | set(map(headings.plain, rows.others)))
    named = [(row, where) for row, where in enumerate(found) if where]
    listed, zone_names = [], rows["timezone"]
    for (row, where), info in zip(named, stat_all([where for _, where in named]), strict=True):
        decomposed = unicodedata.normalize("NFD", where)  # as a Mac writes accents
        if info is None and decomposed != where and (info := stat_all([decomposed])[0]):
            where = decomposed
        listed.append(item := listed_file(where, info, descriptions[row]))
        item.columns, item.zone_name = columns, zone_names[row]
        if began := starts[row]:
            item.start_at(began, is_stated=True)
    return listed


def _starts(rows: sheet.Sheet, settings: Inputs) -> list[datetime | None]:
    times, days, zone_names = rows["start_time"], rows["date"], rows["timezone"]
    calendar = timestamps.Calendar(
        settings.timezone, settings.date_order or timestamps.proven_order({*times, *days})
    )
    given = [row for row, text in enumerate(times) if not numbers.is_nothing(text)]
    return rows.parsed(
        "start_time", lambda row: calendar.moment(times[row], days[row], zone_names[row]), given
    )


def _households(rows: sheet.Sheet) -> list[str]:
    """A row without a home takes its session's. Any other would pass for a home of its own."""
    stated = ["" if numbers.is_nothing(text) else text for text in rows["household_id"]]
    pairs = list(zip(rows["session_id"], stated, strict=True))
    by_session = {session: home for session, home in pairs if session and home}
    homes = [home or by_session.get(session, "") for session, home in pairs]
    for row, text in enumerate(rows["household_id"]) if any(homes) else ():
        if not homes[row] and text not in sheet.ERRORS:
            cause = f"{text!r} names no home" if text else "is empty"
            rows.complain(row, "household_id", f"{cause}, and other rows have one. Fill it in.")
    return homes


def _descriptions(rows: sheet.Sheet) -> list[Description]:
    mark = numbers.decimal_mark(rows, ("weight", "clock_offset_s", *CAMERA_POSITION))
    weight_mark = numbers.mark_of_weights(rows, "weight", ("clock_offset_s", *CAMERA_POSITION))
    rows.check_ids(("recording_id", "session_id", "household_id", "channel"))
    homes = _households(rows)

    def offset(row: int) -> float:
        text = rows["clock_offset_s"][row]
        return 0 if numbers.is_nothing(text) else numbers.seconds(text, mark)

    def weight(row: int) -> float | None:
        value = numbers.amount(rows["weight"][row], weight_mark)
        if value is None:
            raise ValueError("is no weight, and other rows have one.")
        return value

    def rotation(row: int) -> int:
        degrees = numbers.number(re.sub("(?i)°|deg(rees)?", "", rows["rotation_deg"][row]), mark)
        if degrees % 90:
            raise ValueError("is not 0, 90, 180 or 270.")
        return int(degrees % 360)

    def frame_rate(row: int) -> float:
        # No camera films thousands of frames a second, so any mark is a decimal one.
        text = rows["frame_rate"][row].casefold().removesuffix("fps").replace(",", ".")
        above, _, below = text.partition("/")  # as in ffprobe's 30000/1001
        frames, seconds = numbers.number(above, "."), numbers.number(below or "1", ".")
        if not 0 < frames <= MAX_FRAME_RATE * seconds:
            raise ValueError(f"is not a frame rate above 0 and up to {MAX_FRAME_RATE}.")
        return frames / seconds

    def filled(column: str) -> list[int]:
        return [row for row, text in enumerate(rows[column]) if not numbers.is_nothing(text)]

    def metres(column: str) -> list[float | None]:
        """A home's rows that leave it empty take the value on which its others agree."""

        def length(row: int) -> float:
            text = rows[column][row].casefold()
            # No camera is a thousand metres away, so any mark is a decimal one.
            value = numbers.number(re.sub("c?m$", "", text).replace(",", "."), ".")
            value /= 100 if text.endswith("cm") else 1
            if abs(value) > MAX_OFFSET_M:
                raise ValueError(f"is more than {MAX_OFFSET_M} m. Give it in metres.")
            return value

        values = rows.parsed(column, length, filled(column))
        of_home: dict[str, set[float]] = defaultdict(set)
        for home, value in zip(homes, values, strict=True):
            of_home[home] |= {value} if home and value is not None else set()
        agreed = {home: of_one.pop() for home, of_one in of_home.items() if len(of_one) == 1}
        return [agreed.get(home, v) for home, v in zip(homes, values, strict=True)]

    ignored = rows.parsed(
        "ignore", lambda row: zones.as_text(zones.parse(rows["ignore"][row])), filled("ignore")
    )
    above_m, right_m = map(metres, CAMERA_POSITION)
    rotations = rows.parsed("rotation_deg", rotation, filled("rotation_deg"))
    frame_rates = rows.parsed("frame_rate", frame_rate, filled("frame_rate"))
    offsets = rows.parsed("clock_offset_s", offset)
    weighted = not all(map(numbers.is_nothing, rows["weight"]))
    weights = rows.parsed("weight", weight, None if weighted else [])
    described = []
    columns = rows["path"], rows["recording_id"], rows["session_id"], homes, rows["channel"]
    for row, (path, stated_id, session, household, channel) in enumerate(
        zip(*columns, strict=True)
    ):
        name = stated_id or default_id(
            locations.redacted(path).replace("\\", "/").removeprefix("./")
        )
        stated_weight = weights[row]
        described.append(
            Description(
                recording_id=name,
                id_stated=bool(stated_id),
                session_id=session or name,
                session_name=session or None,
                household_id=household or session or name,
                household_stated=bool(household),
                clock_offset_s=offsets[row] or 0.0,
                channel=channel or None,
                weight=1.0 if stated_weight is None else stated_weight,
                stated_rotation_deg=rotations[row],
                stated_frame_rate=frame_rates[row],
                camera_above_m=above_m[row],
                camera_right_m=right_m[row],
                ignore=ignored[row],
                segments={
                    heading: cells[row] for heading, cells in rows.others.items() if cells[row]
                },
            )
        )
    return described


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
            listing = _files(location, path, listed.folder_contents(filesystem, path))
        elif not filesystem.exists(path) and glob.has_magic(path):
            listing = _files(location, *_matching(filesystem, path))
        elif is_video(locations.redacted(path)):
            one = listed.FolderContents({path: filesystem.info(path)})
            listing = _files(location, posixpath.dirname(path), one)
        else:
            listing = Listing(read_manifest(location, settings, problems))
    if not listing.recordings and not problems:
        lines = [f"{locations.redacted(str(location))} has no video."]
        lines += [f"Videos end in: {' '.join(sorted(VIDEO_SUFFIXES))}."]
        lines += [f"{folder}: {cause}" for folder, cause in listing.unreadable.items()]
        raise InputError("\n".join(lines))
    if settings.start_time_pattern:
        _start_times_from_paths(listing.recordings, settings, problems)
    listing.recordings = _without_repeats(listing.recordings, problems)
    return listing


def _matching(filesystem: AbstractFileSystem, pattern: str) -> tuple[str, listed.FolderContents]:
    """Return the folder in which a glob starts, and what it matches."""
    folder = posixpath.dirname(re.split(r"[*?\[]", pattern)[0])
    parts = pattern.removeprefix(folder).lstrip("/").split("/")
    found = listed.folder_contents(filesystem, folder, None if "**" in pattern else len(parts))
    # An unreadable folder matters only if the glob could have gone on into it.
    ways_in = [posixpath.join(folder, *parts[:count]) for count in range(1, len(parts) + 1)]
    wanted, on_the_way = (
        re.compile("|".join(map(glob_translate, w))) for w in ([pattern], ways_in)
    )
    return folder, listed.FolderContents(
        {path: info for path, info in found.files.items() if wanted.match(path)},
        {path: cause for path, cause in found.unreadable.items() if on_the_way.match(path)},
    )


def _files(location: Location, folder: str, contents: listed.FolderContents) -> Listing:
    filesystem, own_path = locations.resolve(location)

    def shown(path: str) -> str:
        below = locations.redacted(path).removeprefix(locations.redacted(folder)).lstrip("/")
        return below.encode(errors="backslashreplace").decode()

    listing = Listing([], [], {shown(path): cause for path, cause in contents.unreadable.items()})
    for path, info in sorted(contents.files.items()):
        below = shown(path)
        if listed.HIDDEN.search(below) or info["type"] == "directory":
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
                f"{' or '.join(reading.isoformat() for reading in error.readings)}."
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
