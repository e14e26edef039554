"""How figures and users' names are written."""

import datetime
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import pandas as pd

ISOLATE, END_ISOLATE = "\u2068", "\u2069"
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
_SYMBOLS = {"GBP": "£", "EUR": "€", "USD": "$", "$": "$", "JPY": "¥", "INR": "₹"}

Row = dict[Any, Any]


def rows(table: pd.DataFrame) -> list[Row]:
    cells = table.to_numpy(object, copy=True)
    cells[pd.isna(cells)] = None
    return [dict(zip(table.columns, row, strict=True)) for row in cells]


def name(text: str) -> str:
    """Return a user's text such that it cannot reorder the line around it."""
    text = _CONTROLS.sub(" ", text)
    is_right_to_left = any(unicodedata.bidirectional(c) in ("R", "AL", "AN") for c in text)
    return f"{ISOLATE}{text}{END_ISOLATE}" if is_right_to_left else text


def with_marks(text: str) -> str:
    """Swap isolates for left-to-right marks, which slides and fonts have known for longer."""
    return text.replace(ISOLATE, "\u200e").replace(END_ISOLATE, "\u200e")


def slug(text: str) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower())[:40].strip("-")


def percent(share: float | None) -> str:
    return "n/a" if pd.isna(share) else f"{share:.0%}"


def points(difference: float | None) -> str:
    if difference is None or pd.isna(difference):
        return "n/a"
    digits = 1 if 0.0005 <= abs(difference) <= 0.005 else 0  # an end that is not 0 must not look it
    written = f"{100 * difference:+.{digits}f}"
    return "0" if written[1:] == "0" else written.replace("-", "\u2212")


def number(value: float | None, digits: int = 0) -> str:
    return "n/a" if pd.isna(value) else f"{value:,.{digits}f}"


def money(amount: float | None, currency: str | None) -> str:
    if amount is None or pd.isna(amount):
        return "n/a"
    symbol = _SYMBOLS.get(currency or "", f"{name(currency or '')}\u00a0" if currency else "")
    return symbol + number(amount, 0 if amount >= 100 else 2 if amount >= 0.1 or not amount else 3)


def day(date: str, with_year: bool = False) -> str:
    parsed = datetime.date.fromisoformat(date)
    return f"{parsed.day} {parsed:%B}" + f" {parsed.year}" * with_year


def period(dates: Sequence[str]) -> str:
    """Write 1 to 28 March 2026, with the month and the year twice only if they change."""
    if len(dates) < 2:
        return "".join(day(date, True) for date in dates)
    first, last = dates[0], dates[-1]
    start = day(first, first[:4] != last[:4])
    return f"{start.split()[0] if first[:7] == last[:7] else start} to {day(last, True)}"


def interval(row: Row, column: str = "adjusted_attention") -> str:
    low, high = row[f"{column}_low"], row[f"{column}_high"]
    write = points if column in ("difference", "programme_gap") else percent
    return "no interval" if pd.isna(low) else f"{write(low)} to {write(high)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def ordinal(count: int) -> str:
    return f"{count}{ {1: 'st', 2: 'nd', 3: 'rd'}.get(count, 'th') }"


def listed(names: Sequence[str], limit: int = 3) -> str:
    shown = (
        names if len(names) <= limit else [*names[: limit - 1], f"{len(names) - limit + 1} others"]
    )
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def titles(ads: pd.DataFrame) -> dict[str, str]:
    """An ad goes by its name, with its id beside it if another has the same name."""
    named = ads.name.where(~ads.name.duplicated(keep=False), ads.name + " (" + ads.ad_id + ")")
    return dict(zip(ads.ad_id, map(name, named.fillna("Ad " + ads.ad_id)), strict=True))
