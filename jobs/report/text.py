"""How figures and users' names are written."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import pandas as pd

ISOLATE, END_ISOLATE = "\u2068", "\u2069"
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufffe\uffff]")

Row = dict[Any, Any]


def rows(table: pd.DataFrame) -> list[Row]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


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
    return f"{round(100 * difference):+d}".replace("-", "\u2212").replace("+0", "0")


def number(value: float | None, digits: int = 0) -> str:
    return "n/a" if pd.isna(value) else f"{value:,.{digits}f}"


def money(row: Row, column: str) -> str:
    """Write one of the amounts of a row of `spend`, with its currency if the log gave one."""
    if row[column] is None:
        return "n/a"
    amount = number(row[column], 0 if column == "spend" and row[column] >= 100 else 2)
    return f"{name(row['currency'])} {amount}" if row["currency"] else amount


def interval(row: Row, column: str = "starter_attention") -> str:
    low, high = row[f"{column}_low"], row[f"{column}_high"]
    write = points if column in ("difference", "programme_gap") else percent
    return "no interval" if pd.isna(low) else f"{write(low)} to {write(high)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def ordinal(count: int) -> str:
    return f"{count}{ {2: 'nd', 3: 'rd'}.get(count, 'th') }"


def listed(names: Sequence[str], limit: int = 3) -> str:
    shown = (
        names if len(names) <= limit else [*names[: limit - 1], f"{len(names) - limit + 1} others"]
    )
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def titles(ads: pd.DataFrame) -> dict[str, str]:
    """An ad goes by its name, with its id beside it if another has the same name."""
    named = ads.name.where(~ads.name.duplicated(keep=False), ads.name + " (" + ads.ad_id + ")")
    return dict(zip(ads.ad_id, map(name, named.fillna("Ad " + ads.ad_id)), strict=True))
