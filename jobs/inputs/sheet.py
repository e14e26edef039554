"""A user's table, with its header found and its columns named, and all that is wrong with it."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from hpe.jobs import locations
from hpe.jobs.inputs import cells
from hpe.jobs.inputs.headings import Layout
from hpe.schemas.errors import InputError

MAX_OF_A_KIND = 20

T = TypeVar("T")

_NOTE = re.compile(r"#\s.*|(grand |sub ?)?totals?\b.*|end of (report|log|file)\b.*", re.IGNORECASE)
_TOTAL = re.compile(r"(grand |sub ?)?totals?:?", re.IGNORECASE)
ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#NV"}
"""What a spreadsheet leaves where a formula failed."""
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?[Ee]\+\d\d")
_SHAPES = (
    re.compile(r".*\d:\d\d.*"),
    re.compile(r"[\d.,]+"),
    re.compile(r"\S.*\.[A-Za-z][A-Za-z0-9]{1,3}"),
)
"""A time, a number, and a file's name."""
_INVISIBLE = " \t\r\n\u00a0\u200b\ufeff"


class Problems:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._counts: Counter[str] = Counter()

    def __len__(self) -> int:
        return self._counts.total()

    def add(self, message: str, kind: str | None = None) -> None:
        """Messages of one `kind`, such as a file's column, are cut off after the first twenty."""
        self._counts[kind or message] += 1
        if self._counts[kind or message] <= MAX_OF_A_KIND:
            self._lines.append(message)

    def raise_any(self) -> None:
        more = [
            f"{kind}: and {count - MAX_OF_A_KIND:,} more."
            for kind, count in self._counts.items()
            if count > MAX_OF_A_KIND
        ]
        if self._lines:
            raise InputError("\n".join([*self._lines, *more]))


@dataclass(frozen=True)
class Sheet:
    name: str
    row_numbers: list[int]
    columns: dict[str, list[str]]
    headings: dict[str, str]
    others: dict[str, list[str]]
    """The columns that we have no name for, by their headings."""
    separator: str | None
    problems: Problems

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __getitem__(self, column: str) -> list[str]:
        """A column that the file lacks reads as empty cells."""
        return self.columns.get(column) or [""] * len(self)

    def with_column(self, heading: str) -> "Sheet":
        """Return the sheet with one of `others` as a column, under its heading."""
        if heading not in self.others:
            return self
        return replace(self, columns=self.columns | {heading: self.others[heading]})

    def require(self, *columns: str) -> None:
        """Note each empty cell of these columns."""
        for column in columns:
            for row in (row for row, text in enumerate(self[column]) if not text):
                self.complain(row, column, "is empty.")

    def check_ids(self, columns: Iterable[str], rows: Sequence[int] | None = None) -> None:
        """Note ids that a spreadsheet has destroyed, which would make different things one."""
        for column in columns:
            texts = self[column]
            lost = {text for text in set(texts) if text in ERRORS or _ROUNDED_ID.fullmatch(text)}
            for row in (range(len(self)) if rows is None else rows) if lost else ():
                if texts[row] in ERRORS:
                    self.complain(
                        row, column, f"{texts[row]!r} is a spreadsheet's error, not an id."
                    )
                elif texts[row] in lost:
                    cause = "is an id that a spreadsheet has rounded. Export the column as text."
                    self.complain(row, column, f"{texts[row]!r} {cause}")

    def complain(self, row: int, column: str, cause: str) -> None:
        heading = self.headings.get(column, column)
        place = f"{self.name}, row {self.row_numbers[row]}, column {heading!r}"
        self.problems.add(f"{place}: {cause}", kind=f"{self.name}, column {heading!r}")

    def parsed(
        self, column: str, parse: Callable[[int], T], rows: Iterable[int] | None = None
    ) -> list[T | None]:
        """Call `parse` with each row's index. A `ValueError` is noted, and gives None."""
        values: list[T | None] = [None] * len(self)
        for row in range(len(self)) if rows is None else rows:
            try:
                values[row] = parse(row)
            except ValueError as error:
                text = locations.redacted(self[column][row])[:80]
                self.complain(row, column, f"{text!r} {error}" if text else "is empty.")
        return values


def _tidy(text: str) -> str:
    text = text.strip(_INVISIBLE)
    if text.startswith(("'=", "'+", "'-", "'@")):  # as a CSV file marks text that is no formula
        text = text[1:]
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def _contents(location: locations.Location, name: str) -> bytes:
    with locations.reading_input(location):
        filesystem, path = locations.resolve(location)
        if (filesystem.size(path) or 0) > cells.MAX_BYTES:
            raise InputError(f"{name} is larger than {cells.MAX_BYTES // 10**6:,} MB. Split it.")
        return bytes(filesystem.cat_file(path))


def _find_header(
    name: str, grids: list[cells.Grid], layout: Layout, mapping: dict[str, str]
) -> tuple[cells.Grid, cells.Row]:
    def score(row: cells.Row) -> tuple[int, int, int]:
        found = layout.candidates(row[1], mapping)
        return len(found.keys() & layout.required), len(found), len(row[1]) if found else 0

    tops = [(grid, rows) for grid in grids if (rows := grid.top())]
    if not tops:
        raise InputError(f"{name} is empty.")
    best = [(grid, max(rows, key=score)) for grid, rows in tops]
    grid, header = max(best, key=lambda pair: score(pair[1]))
    missing = [c for c in layout.required if c not in layout.candidates(header[1], mapping)]
    if missing:
        raise InputError(
            f"{name}, row {header[0]}: {layout.kind} needs the column {' and '.join(missing)}, and "
            f"the headings are {locations.redacted(str(header[1]))[:300]}. Rename one{layout.hint}."
        )
    sheets = [g.sheet for g, row in best if g.sheet and score(row)[0] == len(layout.required)]
    if len(sheets) > 1:
        raise InputError(f"{name}: each of the sheets {sheets} looks like {layout.kind}. Keep one.")
    return grid, header


def read(
    location: locations.Location, layout: Layout, mapping: dict[str, str], problems: Problems
) -> Sheet:
    """Raise what makes the file unreadable as a whole; note what is wrong with single rows."""
    name = locations.redacted(str(location))
    grids = cells.grids(name, _contents(location, name))
    grid, (header_number, header) = _find_header(name, grids, layout, mapping)
    header = [_tidy(heading) for heading in header]
    found = layout.candidates(header, mapping)
    for column, places in found.items():
        if len(places) > 1:
            raise InputError(
                f"{name}, row {header_number}: each of {[header[place] for place in places]} could "
                f"be {column}. Remove one{layout.hint}."
            )
    numbers, rows = [], []
    for number, untidy in grid.rows():
        row = [_tidy(cell) for cell in untidy]
        row += [""] * (len(header) - len(row))
        filled = [cell for cell in row if cell]
        if number <= header_number or not filled or row == header:
            continue
        if _NOTE.fullmatch(filled[0]) and (len(filled) == 1 or _lacks_required(row, found, layout)):
            continue
        if any(row[len(header) :]):
            problems.add(
                f"{name}, row {number}: has more cells than the header. Quote any cell that "
                f"holds {grid.separator!r}.",
                kind=f"{name}, rows with too many cells",
            )
            continue
        numbers.append(number)
        rows.append(row)
    if _ends_in_sums(rows):
        del numbers[-1], rows[-1]
    cells.refuse_too_long(name, len(rows))
    if not rows:
        raise InputError(f"{name} has no usable row below its header.")
    needed = [rows[0][found[column][0]] for column in layout.required]
    _refuse_rows_elsewhere(name, grids, grid, needed, min(3, sum(map(bool, rows[0]))))
    known = {places[0] for places in found.values()}
    return Sheet(
        name,
        numbers,
        {column: [row[place] for row in rows] for column, (place,) in found.items()},
        {column: header[place] for column, (place,) in found.items()},
        {h: [row[i] for row in rows] for i, h in enumerate(header) if h and i not in known},
        grid.separator,
        problems,
    )


def _ends_in_sums(rows: list[list[str]]) -> bool:
    """Total is also a brand, so a complete row is taken for totals only if it holds a sum."""
    if len(rows) < 3 or not _TOTAL.fullmatch(next(filter(None, rows[-1]))):
        return False
    for *above, last in zip(*rows, strict=False):
        with suppress(ValueError):
            total = sum(float(text.replace(",", ".") or 0) for text in above)
            if total and math.isclose(total, float(last.replace(",", ".")), rel_tol=1e-4):
                return True
    return False


def _shapes(row: list[str]) -> set[re.Pattern[str]]:
    return {shape for shape in _SHAPES for text in row if shape.fullmatch(text)}


def _refuse_rows_elsewhere(
    name: str, grids: list[cells.Grid], chosen: cells.Grid, needed: list[str], width: int
) -> None:
    """Another sheet may hold notes, but rows like those of the `chosen` one must not be lost."""
    shapes = _shapes(needed)
    shapes = shapes & {_SHAPES[0]} or shapes  # an id may be a number on one sheet only
    for grid in (grid for grid in grids if grid.sheet and grid is not chosen and shapes):
        for number, row in grid.top():
            if sum(map(bool, row)) >= width and shapes <= _shapes(row):
                raise InputError(
                    f"{name}: the sheet {grid.sheet!r}, row {number}, looks like more rows of the "
                    f"sheet {chosen.sheet!r}. Move them there, or hide or remove that sheet."
                )


def _lacks_required(row: list[str], found: dict[str, list[int]], layout: Layout) -> bool:
    needed = [row[found[column][0]] for column in layout.required]
    return not all(needed) or all(map(_TOTAL.fullmatch, needed))
