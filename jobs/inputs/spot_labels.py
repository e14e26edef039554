"""What an ad log says of each spot besides its time: labels, position, price and other columns."""

import json
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from hpe.jobs.inputs import headings, numbers
from hpe.jobs.inputs.sheet import ERRORS, Sheet
from hpe.schemas import tables
from hpe.schemas.arrow import Columns

_TEXTS = ("household_id", "name", "brand", "campaign", "channel", "programme", "daypart")
_RESERVED = {*tables.AIRINGS.names, "date"}
_NUMBERED = re.compile(r"#?0*([1-9]\d?)(?:\.0|st|nd|rd|th)?(?: ?(?:/|of) ?0*([1-9]\d?))?")
_SLOT_WORDS = {
    "first": "first f fib firstinbreak",
    "middle": "middle mid m",
    "last": "last l lib lastinbreak 99",
    "alone": "alone only solus",
}
_SLOTS = {word: slot for slot, words in _SLOT_WORDS.items() for word in words.split()}
_SYMBOLS = {"£": "GBP", "€": "EUR", "₹": "INR"}
_CURRENCY = re.compile(r"[A-Z]{1,2}\$|[$€£¥₹]|(?<![A-Za-z])[A-Z]{3}(?![A-Za-z])")

Position = tuple[int | None, int | None, str | None]
"""Its number, the size of its break, and its slot, each if it is stated."""


def read(rows: Sheet, ads: list[int]) -> Columns:
    """Return these columns of `rows.AD_LOG`. `ads` is the rows that aired."""
    others = dict(rows.others)
    positions = _positions(rows, ads)
    if positions is None:  # the heading means something else here, such as the kind of break
        others[rows.headings["position"]] = rows["position"]
    number, size, slot = zip(*positions or [(None, None, None)] * len(rows), strict=True)
    cost = _amounts(rows, "cost", ads)
    return {
        **{column: _texts(rows[column]) for column in _TEXTS},
        "position": np.array(number, float),
        "break_size": np.array(size, float),
        "slot": pd.array(slot, "str"),
        "cost": cost,
        "currency": pd.Series(_currency(rows, cost), range(len(rows)), "str").mask(np.isnan(cost)),
        "impressions": _amounts(rows, "impressions", ads),
        "others": _as_json(others, len(rows)),
    }


def _texts(cells: Sequence[str]) -> pd.Series:
    return pd.Series([None if not text or text in ERRORS else text for text in cells], dtype="str")


def _amounts(rows: Sheet, column: str, ads: list[int]) -> np.ndarray:
    cells = rows[column]
    mark = numbers.mark_of_totals(rows, column, ("cost", "impressions", "start", "duration", "end"))
    wanted = ads if column in rows.columns else []
    return np.array(
        rows.parsed(column, lambda row: numbers.amount(cells[row], mark), wanted), float
    )


def _currency(rows: Sheet, cost: np.ndarray) -> str | None:
    """Return the log's one currency, from its costs, its currency column or the costs' heading."""
    first_rows: dict[str, int] = {}
    costs, codes = rows["cost"], rows["currency"]
    for row in np.flatnonzero(~np.isnan(cost)).tolist():
        code = "" if numbers.is_nothing(codes[row]) else codes[row].upper()
        for name in [code] if code else []:
            first_rows.setdefault(_SYMBOLS.get(name, name), row)
        for name in _CURRENCY.findall(costs[row]):
            if not (code and name in "$¥"):  # several currencies share these signs
                first_rows.setdefault(_SYMBOLS.get(name, name), row)
    if len(first_rows) > 1:
        (first, _), (second, row), *_ = first_rows.items()
        rows.complain(row, "cost", f"is in {second}, and others are in {first}. Convert them.")
    in_heading = re.findall(
        f"[$€£¥₹]|{headings.CURRENCIES.upper()}", rows.headings.get("cost", "").upper()
    )
    return next((_SYMBOLS.get(name, name) for name in (*first_rows, *in_heading)), None)


def _position(text: str) -> Position | None:
    if numbers.is_nothing(text) or text == "0":
        return None, None, None
    if slot := _SLOTS.get(headings.plain(text)):
        return (1 if slot in ("first", "alone") else None), (1 if slot == "alone" else None), slot
    found = _NUMBERED.fullmatch(text.casefold())
    return (int(found[1]), int(found[2]) if found[2] else None, None) if found else None


def _positions(rows: Sheet, ads: list[int]) -> list[Position] | None:
    """Return None if the column holds anything but positions."""
    cells, sizes = rows["position"], rows["break_size"]
    known = {text: _position(text) for text in set(cells)}
    if not all(known[cells[row]] for row in ads):
        return None
    found = (known[text] or (None, None, None) for text in cells)
    return [
        (number, size or (int(text) if text.isdecimal() and len(text) < 4 else None), slot)
        for (number, size, slot), text in zip(found, sizes, strict=True)
    ]


def _as_json(others: dict[str, list[str]], count: int) -> pd.Series:
    """Names are in lower case, since logs differ in that, and SQL does not tell the two apart."""
    named: dict[str, list[str]] = {}
    for heading, cells in others.items():
        name = re.sub(r"[\W_]+", "_", heading.casefold()).strip("_") or "column"
        while name in _RESERVED or name in named:
            name = f"log_{name}"
        named[name] = cells
    names = sorted(named)
    each = list(zip(*(named[name] for name in names), strict=True)) or [()] * count
    filled = {own: {n: t for n, t in zip(names, own, strict=True) if t} for own in set(each)}
    texts = {own: json.dumps(values) if values else "" for own, values in filled.items()}
    return _texts([texts[own] for own in each])
