"""What a report is asked to cover, checked against the columns and dates that a store has."""

import datetime
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from hpe.jobs.inputs.headings import plain
from hpe.jobs.metrics import cuts
from hpe.jobs.schedule.layout import OF_A_COPY_TEST
from hpe.jobs.store import publishing
from hpe.jobs.store.state import State
from hpe.schemas.errors import InputError
from hpe.schemas.tallies import BY_SEGMENT

Day = str | datetime.date | None
Names = str | Iterable[str] | None
Where = Mapping[str, object] | Names
"""Each column's value or values, or texts such as `channel=ITV1` and `programme!=News`."""

_SYNONYMS = {"ad": "ad_id", "advertiser": "brand", "date": "day", "program": "programme"}
_SYNONYMS |= dict.fromkeys(["duration", "duration_s"], "length")
_OF_ONE_HOME = re.compile(r"(household|home|session|recording|viewer)(_?id)?|path")


_CONDITION = re.compile(r"(?P<column>.*?)\s*(?P<operator>!\s*=|<>|≠|==?)(?P<value>.*)", re.DOTALL)
_OTHER_OPERATOR = re.compile(r"^\s*[-!~^¬]|[-+*/|&$<>!~^]\s*$")


@dataclass(frozen=True)
class Condition:
    """On one column. An airing without a value meets it only if nothing is `wanted`."""

    wanted: list[str] = field(default_factory=list)
    excluded: list[str] = field(default_factory=list)

    def is_met(self, values: pd.Series) -> pd.Series:
        values = folded_each(values)
        is_wanted = values.isin(list(map(folded, self.wanted))) | (not self.wanted)
        return is_wanted & ~values.isin(list(map(folded, self.excluded)))


@dataclass(frozen=True)
class Selection:
    dates: list[str]
    where: dict[str, Condition]
    """An airing is selected if it meets the condition on every column."""
    by: list[str]
    """The cuts that were asked for."""
    compare: tuple[str, str] | None
    titles: dict[str, str]
    """What the user calls each column that the store has."""

    @property
    def segments(self) -> list[str]:
        return [column for column in self.titles if column.startswith(BY_SEGMENT)]


def folded(text: str) -> str:
    """Values match whatever their case, their spacing and the form of their accents."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def folded_each(values: pd.Series) -> pd.Series:
    return values.map({value: folded(value) for value in values.dropna().unique()}).astype("str")


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "_", folded(heading)).strip("_")


def _listed(names: object) -> list[str]:
    if names is None:
        return []
    is_many = isinstance(names, Iterable) and not isinstance(names, str)
    return [str(name) for name in names] if is_many else [str(names)]  # type: ignore[attr-defined]


def _iso(day: Day, option: str) -> str | None:
    try:
        return None if day is None else datetime.date.fromisoformat(str(day)).isoformat()
    except ValueError:
        raise InputError(f"{option} is {day!r}; write a date such as 2026-03-14.") from None


def _dates(state: State, since: Day, until: Day) -> list[str]:
    first, last, known = _iso(since, "since"), _iso(until, "until"), sorted(state.index.derived)
    dates = [date for date in known if (first or date) <= date <= (last or date)]
    if (since or until) and not dates:
        extent = f"Its dates run from {known[0]} to {known[-1]}." if known else "It has none."
        raise InputError(f"{state.files.name} has nothing in that range of dates. {extent}")
    return dates


def _titles(state: State) -> dict[str, str]:
    titles = {name: name for name in (*cuts.BUILT_IN, *state.log_columns)}
    headings = state.catalogue.segments
    of_the_ads = OF_A_COPY_TEST if "adid" in map(plain, headings) else {}
    for heading in (own for own in headings if plain(own) not in of_the_ads):
        title = f"{heading} (manifest)" if _plain(heading) in titles else heading
        titles[BY_SEGMENT + publishing.segment_column(heading)] = title
    return titles


def _column(name: str, titles: dict[str, str]) -> str:
    if _OF_ONE_HOME.fullmatch(_plain(name)):
        raise InputError(f"A report never singles out a home, so it cannot go by {name!r}.")
    known = _SYNONYMS | {_plain(title): column for column, title in titles.items()}
    known |= {title: column for column, title in titles.items()}
    if _OTHER_OPERATOR.search(name) and folded(name) not in map(folded, titles.values()):
        raise InputError(f"There is no column {name!r}. A condition has only = or != in it.")
    if column := known.get(name) or known.get(_plain(name)):
        return column
    raise InputError(f"There is no column {name!r}. There are: {', '.join(titles.values())}.")


def _conditions(where: Where) -> list[tuple[str, bool, str]]:
    """Return each column and value, with whether that is wanted or else excluded."""
    if isinstance(where, Mapping):
        if empty := [column for column, values in where.items() if not _listed(values)]:
            raise InputError(f"The condition on {empty[0]!r} has no value.")
        return [(name, True, value) for name, values in where.items() for value in _listed(values)]
    found = []
    for text in _listed(where):
        if not (parts := _CONDITION.fullmatch(text)):
            raise InputError(
                f"The condition {text!r} is not of the form COLUMN=VALUE or COLUMN!=VALUE."
            )
        found.append((parts["column"], parts["operator"][0] == "=", parts["value"]))
    return found


def resolve(
    state: State,
    since: Day = None,
    until: Day = None,
    brand: Names = None,
    where: Where = None,
    by: Names = None,
    compare: Sequence[str] | None = None,
) -> Selection:
    titles = _titles(state)
    conditions: dict[str, Condition] = {}
    stated = _conditions({} if brand is None else {"brand": brand}) + _conditions(where)
    for name, is_wanted, value in stated:
        column = _column(name, titles)
        if not value.strip():  # such as an unset shell variable, which must not select everything
            raise InputError(f"The condition on {name!r} has no value.")
        if column == "length":
            value = re.sub(r"^\s*(\d+)(\.0*)?\s*s?$", r"\1 s", value)
        condition = conditions.setdefault(column, Condition())
        (condition.wanted if is_wanted else condition.excluded).append(value)
    pair = _listed(compare)
    if compare is not None and len(pair) != 2:
        raise InputError(f"A comparison is of two ads, and {len(pair)} were named.")
    return Selection(
        dates=_dates(state, since, until),
        where=conditions,
        by=list(dict.fromkeys(_column(name, titles) for name in _listed(by))),
        compare=(pair[0], pair[1]) if pair else None,
        titles=titles,
    )
