"""List a folder of creatives, and read its table of names, brands and campaigns."""

import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

from hpe.jobs import locations
from hpe.jobs.inputs import headings, listed, numbers, recordings, sheet
from hpe.jobs.inputs.listed import default_id
from hpe.jobs.inputs.sheet import Problems
from hpe.jobs.locations import Location
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Inputs

SOUND_SUFFIXES = frozenset(
    {".aac", ".ac3", ".aif", ".aiff", ".caf", ".eac3", ".flac", ".m4a", ".mka", ".mp2", ".mp3"}
    | {".oga", ".ogg", ".opus", ".w64", ".wav", ".wma"}
)
SUFFIXES = SOUND_SUFFIXES | recordings.VIDEO_SUFFIXES
TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".xlsx", ".parquet"})
MAX_FILE_S = 600
LABELS = ("name", "brand", "campaign")
_SPAN = re.compile(r"(\d+(?:[.,]\d+)?)\s*s?\s*(?:[-\u2013]|to)\s*(\d+(?:[.,]\d+)?)\s*s?")
_TABLE = headings.Layout(
    "a table of creatives",
    "",
    ("ad_id",),
    {name: headings.AD_LOG.synonyms[name] for name in ("ad_id", *LABELS)}
    | {"brand_seconds": "branding brandedseconds brandonscreen"}
    | {"start": "som adstart startins", "duration": "length dur adlength"},
)


@dataclass(frozen=True)
class CreativeFile:
    ad_id: str
    location: str = field(repr=False)
    """With any credentials, so never stored or shown."""
    fingerprint: str
    stated: tuple[float | None, float | None] = (None, None)
    """The ad's start within the file, and its length, if the table gives them."""

    @property
    def source(self) -> str:
        return locations.redacted(self.location)


@dataclass(frozen=True)
class CreativeFolder:
    files: list[CreativeFile]
    labels: dict[str, dict[str, str]]
    """By ad id. It may name ads that have no file."""
    passed_over: list[str]


def _suffix(path: str) -> str:
    return posixpath.splitext(path)[1].lower()


def find(location: Location, settings: Inputs, problems: Problems) -> CreativeFolder:
    name = locations.redacted(str(location))
    with locations.reading_input(location):
        filesystem, root = locations.resolve(location)
        if not filesystem.isdir(root):
            what = "is not a folder" if filesystem.exists(root) else "does not exist"
            raise InputError(
                f"The folder of creatives {name} {what}. Give it with --creatives, or give "
                '--creatives "" to stop a store from listening.'
            )
        found = listed.folder_contents(filesystem, root)
    for folder, cause in found.unreadable.items():
        problems.add(f"{locations.redacted(folder)}: {cause}")
    by_id, tables, passed_over = defaultdict(list), [], []
    for path, info in sorted(found.files.items()):
        absolute = locations.sibling(location, root, path)
        below = path.removeprefix(root).lstrip("/")
        if listed.HIDDEN.search(below) or posixpath.basename(path).startswith("~$"):
            continue
        if _suffix(path) in SUFFIXES:
            ad_id = default_id(posixpath.basename(path)).strip()
            by_id[ad_id].append(CreativeFile(ad_id, absolute, locations.fingerprint(info)))
        elif _suffix(path) in TABLE_SUFFIXES:
            tables.append(absolute)
        else:
            passed_over.append(below)
    if not by_id:
        raise InputError(f"{name} has no creative. Creatives end in: {' '.join(sorted(SUFFIXES))}.")
    for ad_id, files in by_id.items():
        if len(files) > 1:
            problems.add(
                f"{' and '.join(file.source for file in files)} are each the ad {ad_id!r}. "
                "Keep one, or rename the others.",
                kind="Creatives with one name",
            )
    table = _the_table(name, tables)
    labels, stated = _read_table(table, problems) if table else ({}, {})
    every = [
        replace(files[0], stated=stated.get(ad_id, (None, None)))
        for ad_id, files in sorted(by_id.items())
    ]
    return CreativeFolder(every, labels, passed_over)


def _the_table(folder: str, tables: list[str]) -> str | None:
    stems = (default_id(posixpath.basename(locations.redacted(table))) for table in tables)
    named = [
        table for table, stem in zip(tables, stems, strict=True) if stem.lower() == "creatives"
    ]
    if len(named or tables) > 1:
        raise InputError(
            f"{folder} has several tables. Call the one with the ads' names creatives.csv or "
            "creatives.xlsx, and give no other that name."
        )
    return next(iter(named or tables), None)


def _read_table(location: str, problems: Problems) -> tuple[dict[str, dict[str, str]], dict]:
    """Return each ad's labels, and its stated start and length."""
    rows = sheet.read(location, _TABLE, {}, problems)
    columns = {name: rows[name] for name in (*LABELS, "brand_seconds")}
    labels: dict[str, dict[str, str]] = {}
    for row, ad_id in enumerate(rows["ad_id"]):
        stated = {name: cells[row] for name, cells in columns.items() if cells[row]}
        if not ad_id:
            rows.complain(row, "ad_id", "is empty.")
        elif labels.setdefault(ad_id, stated) != stated:
            rows.complain(row, "ad_id", f"{ad_id!r} has other labels in an earlier row.")
    rows.parsed("brand_seconds", lambda row: spans(rows["brand_seconds"][row]))
    mark = numbers.decimal_mark(rows, ("start", "duration"))

    def seconds(column: str) -> list[float | None]:
        def parse(row: int) -> float:
            if not 0 <= (value := numbers.seconds(rows[column][row], mark, None)) <= MAX_FILE_S:
                raise ValueError("is not a number of seconds within the file.")
            return value

        return rows.parsed(column, parse, [row for row, text in enumerate(rows[column]) if text])

    times = zip(seconds("start"), seconds("duration"), strict=True)
    return labels, dict(zip(rows["ad_id"], times, strict=True))


def spans(text: str) -> list[tuple[float, float]]:
    """Read seconds of an ad such as `0-3; 27.5-30`. Spans that overlap count once."""
    found: list[tuple[float, float]] = []
    parts = [
        _SPAN.fullmatch(part.strip())
        for listed in re.split(r";|,\s", text)
        # Within one span, a comma is a decimal mark.
        for part in (listed.split(",") if listed.count("-") > 1 else [listed])
        if part.strip()
    ]
    ends = [[float(end.replace(",", ".")) for end in part.groups()] for part in parts if part]
    if len(ends) < len(parts) or any(start >= end for start, end in ends):
        raise ValueError("is not a list of seconds such as 0-3; 27-30.")
    for start, end in sorted(ends):
        if found and start <= found[-1][1]:
            start, end = found[-1][0], max(end, found.pop()[1])
        found.append((start, end))
    return found
