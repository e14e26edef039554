"""Read CSV, fixed columns, xlsx, Parquet and BXF as rows of text, whatever the file is called."""

import csv
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import Any
from xml.etree import ElementTree

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from bs4 import UnicodeDammit

from hpe.schemas.errors import InputError

MAX_ROWS = 5_000_000
MAX_BYTES = 1_000_000_000
HEADER_WITHIN_ROWS = 50
SEPARATORS = ",;\t|"
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]{1,3})(\d+):[A-Z]+(\d+)""")
_RULE = re.compile(r"(?m)^ *[-=]+(?: +[-=]+){2,} *$")
_CHANNEL = re.compile(r"""(?i)\s*channel: *['"]?(.+?)['"]?\s*""")
_BXF = {
    "ad_id": ("ISCI", "AlternateId", "HouseNumber"),
    "name": ("Name",),
    "status": ("Status",),
    "type": ("Type",),
    "start": ("StartDateTime//{*}SmpteTimeCode", "StartDateTime//{*}UtcDateTime"),
    "duration": ("Duration//{*}SmpteTimeCode",),
}
"""Where an as-run event has each column, the best first."""

Row = tuple[int, list[str]]
"""The number that an editor shows for a row, and its cells."""


@dataclass(frozen=True)
class Grid:
    """One way to read a file: a sheet of a workbook, or the text split at one separator."""

    rows: Callable[[], Iterator[Row]]
    separator: str | None = None
    sheet: str | None = None

    def top(self) -> list[Row]:
        rows: list[Row] = []
        with suppress(InputError):  # broken quoting may only mean that the separator is another
            rows.extend(islice((row for row in self.rows() if any(row[1])), HEADER_WITHIN_ROWS))
        return rows


def refuse_too_long(name: str, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{name} has more than {MAX_ROWS:,} rows. Split it, by date for example.")


def grids(name: str, raw: bytes) -> list[Grid]:
    if raw.startswith(b"PAR1"):
        return [_parquet(name, raw)]
    if raw.startswith(b"PK\x03\x04"):
        return _workbook(name, raw)
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(
            f"{name} is an old .xls workbook, or has a password. Save it as xlsx or CSV."
        )
    text = UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise InputError(f"{name} is not a CSV, TSV, xlsx or Parquet file.")
    refuse_too_long(name, max(map(text.count, "\r\n")) - HEADER_WITHIN_ROWS)
    if text.lstrip().startswith("<"):
        return [_bxf(name, text)]
    if rule := _RULE.search(text[:20_000].replace("\r", "\n")):
        return [_fixed_width(text, rule[0])]
    return [_text(name, text, separator) for separator in SEPARATORS]


def _fixed_width(text: str, rule: str) -> Grid:
    """A rule under the headings shows where each column begins. A title may name the channel."""

    def rows() -> Iterator[Row]:
        starts = [dashes.start() for dashes in re.finditer(r"\S+", rule)]
        spans: list[Any] = list(zip([0, *starts[1:]], [*starts[1:], None], strict=True))
        source = io.StringIO(text.replace(rule, ""), newline=None)
        table = pd.read_fwf(
            source, colspecs=spans, header=None, dtype=str, na_filter=False, skip_blank_lines=False
        )
        titles = text[: text.index(rule)].splitlines()[:-1]
        if channel := next(filter(None, map(_CHANNEL.fullmatch, titles)), None):
            table["channel"] = (table != "").any(axis=1).map({True: channel[1], False: ""})
            table.loc[len(titles), "channel"] = "channel"
        return enumerate(table.to_numpy().tolist(), 1)

    return Grid(rows)


def _bxf(name: str, text: str) -> Grid:
    """SMPTE 2021's as-run log. A row's number is its event's."""
    try:
        schedules = ElementTree.fromstring(text.lstrip()).findall(".//{*}Schedule")
    except ElementTree.ParseError as error:
        raise InputError(f"{name} is XML that cannot be read: {error}") from None
    found = [[*_BXF, "channel", "date", "fps"]]
    for schedule in schedules:
        station = next(schedule.iterfind(".//{*}Channel"), schedule)
        for event in schedule.iterfind(".//{*}AsRun"):
            detail = next(event.iterfind(".//{*}AsRunDetail"), event)
            row = []
            for column, places in _BXF.items():
                within = event if column in ("ad_id", "name") else detail
                texts = (within.findtext(f".//{{*}}{place}") for place in places)
                row.append(next(filter(None, texts), ""))
            start = next(detail.iterfind(".//{*}SmpteDateTime"), detail)
            row += [station.get("shortName", ""), start.get("broadcastDate", "")]
            found.append([*row, start.get("frameRate", "")])
    if len(found) == 1:
        raise InputError(f"{name} is XML, but not a BXF as-run log: it has no AsRun in a Schedule.")
    return Grid(lambda: enumerate(found))


def _text(name: str, text: str, separator: str) -> Grid:
    def rows() -> Iterator[Row]:
        tidy = re.sub(f'" +(?=[{separator}\r\n]|$)', '"', text)
        source = io.StringIO(tidy, newline=None)
        reader = csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)
        number = 1
        try:
            for cells in reader:
                yield number, cells
                number = reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{name}, row {number}: a quote is not closed ({error}).") from None

    return Grid(rows, separator=separator)


def _parquet(name: str, raw: bytes) -> Grid:
    try:
        file = pq.ParquetFile(pa.BufferReader(raw))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name} is a damaged Parquet file: {error}") from None
    refuse_too_long(name, file.metadata.num_rows)

    def rows() -> Iterator[Row]:
        yield 0, file.schema_arrow.names
        number = 0
        for batch in file.iter_batches(10_000):
            for values in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                number += 1
                yield number, [_as_text(value) for value in values]

    return Grid(rows)


def _workbook(name: str, raw: bytes) -> list[Grid]:
    import openpyxl

    try:
        unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(raw)).infolist())
        if unpacked > MAX_BYTES:
            raise InputError(f"{name} unpacks to more than {MAX_BYTES // 10**6:,} MB.")
        book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{name} is not a workbook that can be read: {error}") from None

    def grid(sheet: Any) -> Grid:
        def rows() -> Iterator[Row]:
            sheet.reset_dimensions()  # some writers declare a wrong size
            shown = (
                [_as_shown(cell.value, cell.number_format or "", book.epoch) for cell in cells]
                for cells in sheet.iter_rows()
            )
            yield from _filled_down(enumerate(shown, 1), merged)

        # openpyxl lists merged cells only if it loads the whole sheet into memory.
        with sheet._get_source() as source:
            merged = _MERGED.findall(source.read())
        return Grid(rows, sheet=sheet.title)

    return [grid(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"]


def _filled_down(rows: Iterable[Row], merged: list[tuple[bytes, ...]]) -> Iterator[Row]:
    """Give a merged cell's text to each row that it spans. The file has it only in the first."""
    from openpyxl.utils import column_index_from_string

    beginning: dict[int, dict[int, int]] = defaultdict(dict)
    for letters, first, last in merged:
        beginning[int(first)][column_index_from_string(letters.decode()) - 1] = int(last)
    spanning: dict[int, tuple[int, str]] = {}
    for number, cells in rows:
        for column, (until, text) in spanning.items() if any(cells) else ():
            if number <= until:
                cells += [""] * (column + 1 - len(cells))
                cells[column] = text
        for column, until in beginning.get(number, {}).items():
            spanning[column] = until, cells[column] if column < len(cells) else ""
        yield number, cells


def _as_shown(value: object, number_format: str, epoch: datetime) -> str:
    """Write a cell as its author saw it: Excel keeps a typed 0:30 as half an hour, and 007 as 7."""
    if value is None or isinstance(value, str):
        return value or ""
    number_format = re.sub(r'\[\$.*?\]|".*?"', "", number_format.lower())  # a locale, or plain text
    if isinstance(value, datetime) and value.year <= max(epoch.year, 1900):  # a time past 24:00
        value = value - max(epoch, datetime(1899, 12, 31))
    if isinstance(value, time):
        value = datetime.combine(date.min, value) - datetime.min
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds(), 3), 60)
        clock = f"{int(minutes // 60)}:{int(minutes % 60):02}"
        return clock if "s" not in number_format and not seconds else f"{clock}:{seconds:06.3f}"
    if isinstance(value, datetime) and "h" not in number_format and value.time() == time():
        value = value.date()
    if isinstance(value, int | float) and "e+" in number_format and float(f"{value:.5e}") == value:
        return f"{value:.5E}"  # it may have lost digits on the way here
    if isinstance(value, int | float) and re.fullmatch("00+", number_format):
        return _as_text(value).zfill(len(number_format))
    return _as_text(value)


def _as_text(value: object) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value.isoformat() if isinstance(value, date | time) else str(value)
