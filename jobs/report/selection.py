"""What a report is asked to cover, checked against a store, and marked among its airings."""

import datetime
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd
import pyarrow as pa

from hpe.jobs.inputs.headings import plain
from hpe.jobs.metrics import tallies
from hpe.jobs.metrics.database import Database
from hpe.jobs.metrics.uncertainty import MIN_HOUSEHOLDS
from hpe.jobs.schedule import layout
from hpe.jobs.schedule.layout import OF_A_COPY_TEST
from hpe.jobs.store import writing
from hpe.jobs.store.state import StoreState, session_dates
from hpe.schemas.arrow import as_frame
from hpe.schemas.errors import InputError
from hpe.schemas.rows import Entry
from hpe.schemas.states import Status

Day = str | datetime.date | None
Names = str | Iterable[str] | None
Where = Mapping[str, object] | Names
"""Each column's value or values, or texts such as `channel=ITV1` and `programme!=News`."""

OF_THE_AD = ("ad_id", "name", "brand", "campaign")
OF_THE_DATE = ("day", "week")
PUBLIC = (*OF_THE_AD, "length", "daypart", "programme", "slot", "source", *OF_THE_DATE)
"""Columns that say nothing of a home. Any other may name a person, so rare values are withheld."""
BUILT_IN = (*PUBLIC, "channel", "position", "break_size", "currency")
BY_SEGMENT = "manifest:"
"""This comes before the name of a manifest's column."""
MAX_VALUES_LISTED = 20
_EXPRESSIONS = {name: f'"{name}"::VARCHAR' for name in BUILT_IN} | {
    "length": "format('{:.0f} s', round_even(duration_s, 0))",
    "day": "date",
    "week": "strftime(date_trunc('week', date::DATE), '%Y-%m-%d')",
}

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

    @property
    def inputs_columns(self) -> dict[str, str]:
        """The needed columns of the manifest and the logs, each with a name that is safe in SQL."""
        needed = dict.fromkeys([*self.segments, *self.where, *self.by])
        return {name: f"own_{n}" for n, name in enumerate(needed) if name not in BUILT_IN}

    def expression(self, column: str) -> str:
        """Return the SQL that gives an airing's value of a column, as text."""
        return (_EXPRESSIONS | self.inputs_columns)[column]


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


def _dates(state: StoreState, since: Day, until: Day) -> list[str]:
    first, last, known = _iso(since, "since"), _iso(until, "until"), sorted(state.index.derived)
    dates = [date for date in known if (first or date) <= date <= (last or date)]
    if (since or until) and not dates:
        extent = f"Its dates run from {known[0]} to {known[-1]}." if known else "It has none."
        raise InputError(f"{state.files.name} has nothing in that range of dates. {extent}")
    return dates


def _titles(state: StoreState) -> dict[str, str]:
    titles = {name: name for name in (*BUILT_IN, *state.log_columns)}
    headings = state.catalogue.segments
    of_the_ads = OF_A_COPY_TEST if "adid" in map(plain, headings) else {}
    for heading in (heading for heading in headings if plain(heading) not in of_the_ads):
        title = f"{heading} (manifest)" if _plain(heading) in titles else heading
        titles[BY_SEGMENT + writing.segment_column(heading)] = title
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
    state: StoreState,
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


class Selected:
    """Loads the table `airings`, and marks its rows as `selected`, `paid` or a `rival`'s."""

    def __init__(
        self, db: Database, state: StoreState, selection: Selection, brands: pd.DataFrame
    ) -> None:
        """`brands` has each `ad_id` and its `brand`, for rows of a log that omit it."""
        self._db, self._state, self._selection = db, state, selection
        where = selection.where
        tallies.load(db, selection.dates + self._dates_paid_from(), self._read)
        db.name(brands=brands, dates=pd.DataFrame({"date": pd.array(selection.dates, "str")}))
        db.run("""UPDATE airings SET brand = known.brand FROM brands AS known
                  WHERE airings.brand IS NULL AND airings.ad_id = known.ad_id""")
        self._values = {column: self._values_of(column) for column in where}
        on_dates, parameters = self._is_met(where.keys() & OF_THE_DATE)
        self._dates_met = db.frame(
            f"SELECT date FROM dates WHERE {on_dates}", **parameters
        ).date.tolist()
        others, parameters = self._is_met(where.keys() - set(OF_THE_DATE))
        # A spot is paid for on the date on which it aired, which need not be its session's.
        db.run(
            f"""UPDATE airings SET in_period = date IN (FROM dates),
                selected = {others} AND list_contains($dates::VARCHAR[], date),
                paid = {others}
                    AND list_contains($dates::VARCHAR[], coalesce(start_local_date, date))""",
            dates=self._dates_met,
            **parameters,
        )
        self._check()
        self.has_rivals = bool(where.keys() & OF_THE_AD)
        """Whether the selection is of certain ads, so that the others make a benchmark."""
        if self.has_rivals:
            self._mark_rivals()
        tallies.add_seconds(db, selection.dates, state.rows)

    def _dates_paid_from(self) -> list[str]:
        """Return other dates whose sessions may have been shown spots of the selected ones."""
        state, dates = self._state, set(self._selection.dates)
        logs = (partition for date, partition in state.ad_log.partitions.items() if date in dates)
        reached = set().union(
            *(
                session_dates(state, partition.period)
                for partition in logs
                if dates != state.index.derived.keys()
            )
        )
        return sorted(reached & state.index.derived.keys() - dates)

    def _segments(self, entries: list[Entry]) -> pd.DataFrame:
        """Return each recording's session, and its values of the manifest's own columns."""
        described = [e.described for e in entries if e.outcome.status != Status.PENDING]
        columns = {
            BY_SEGMENT + writing.segment_column(name): [d.segments.get(name) for d in described]
            for name in self._state.catalogue.segments
        }
        columns["session_id"] = [d.session_id for d in described]
        return pd.DataFrame(columns, [d.recording_id for d in described], dtype="str")

    def _read(self, name: str, date: str, schema: pa.Schema) -> pa.Table:
        selection = self._selection
        if name != "airings":
            return self._state.rows(name, date, schema)
        of_logs = [
            column for column in selection.inputs_columns if column not in selection.segments
        ]
        rows = self._state.rows(
            name, date, pa.schema([*schema, *((n, pa.string()) for n in of_logs)])
        )
        if selection.segments:
            times = as_frame(rows.select(["session_id", "start_s", "duration_s"]))
            entries = self._state.catalogue.read(date)
            of_rows = self._segments(entries).reindex(layout.recordings_of(times, entries))
            for column in selection.segments:
                rows = rows.append_column(column, pa.array(of_rows[column], pa.string()))
        return rows.rename_columns(selection.inputs_columns)

    def _values_of(self, column: str) -> pd.Series:
        source = "dates" if column in OF_THE_DATE else "airings"
        query = f"SELECT DISTINCT {self._selection.expression(column)} AS value FROM {source}"
        return self._db.frame(f"{query} ORDER BY value").value.dropna()

    def _is_met(self, columns: Iterable[str]) -> tuple[str, dict[str, list[str]]]:
        """Return a condition in SQL, and its parameters: the values as the inputs spell them."""
        clauses, parameters = ["true"], {}
        for number, column in enumerate(sorted(columns)):
            condition, values = self._selection.where[column], self._values[column]
            parameters[f"met{number}"] = values[condition.is_met(values)].tolist()
            value = self._selection.expression(column)
            is_in = f"list_contains($met{number}::VARCHAR[], {value})"
            clauses.append(f"if({value} IS NULL, {not condition.wanted}, {is_in})")
        return " AND ".join(clauses), parameters

    def _mark_rivals(self) -> None:
        brands = self._db.frame(
            "SELECT DISTINCT coalesce(brand, '') AS brand, selected FROM airings"
        )
        is_own = folded_each(brands.brand).isin(folded_each(brands.brand[brands.selected]))
        context, parameters = self._is_met(self._selection.where.keys() - set(OF_THE_AD))
        self._db.run(
            f"""UPDATE airings SET rival = true
                WHERE in_period AND {context}
                    AND list_contains($rivals::VARCHAR[], coalesce(brand, ''))""",
            rivals=brands.brand[~is_own].tolist(),
            **parameters,
        )

    def _homes(self, column: str | None = None, value: str = "") -> int:
        """Count the named homes that are selected, or that would be with this value of a column."""
        clause, parameters = self._is_met(self._selection.where.keys() - {column})
        if column:
            parameters["spelt"] = self._spellings(column, value)
            clause += f" AND list_contains($spelt::VARCHAR[], {self._selection.expression(column)})"
        query = f"""SELECT count(DISTINCT household_id) AS homes FROM airings
                    WHERE in_period AND household_stated AND {clause}"""
        return int(self._db.frame(query, **parameters).homes[0])

    def _spellings(self, column: str, value: str) -> list[str]:
        return self._values[column][folded_each(self._values[column]) == folded(value)].tolist()

    def _check(self) -> None:
        where = self._selection.where
        titles = self._selection.titles
        segments = self._selection.segments
        stated = [
            (name, value)
            for name, condition in where.items()
            for value in condition.wanted + condition.excluded
        ]
        for column, value in stated:
            if not self._spellings(column, value):
                known = _some(self._values[column].tolist()) if column in BUILT_IN else ""
                if (twin := f"{titles[column]} (manifest)") in titles.values():
                    known += f" The manifest's column of that name is {twin!r}."
                raise InputError(f"No airing in these dates has {titles[column]} {value!r}.{known}")
        if (
            where
            and self._db.frame(
                "SELECT 1 FROM airings WHERE selected OR (paid AND cost IS NOT NULL) LIMIT 1"
            ).empty
        ):
            raise InputError("No airing in these dates meets all of those conditions together.")
        # The homes that are left out count too: they are the difference between two reports.
        for column, value in (pair for pair in stated if pair[0] in segments):
            if (value in where[column].excluded) <= self._homes(column, value) < MIN_HOUSEHOLDS:
                raise InputError(
                    f"Fewer than {MIN_HOUSEHOLDS} known homes in this selection have "
                    f"{titles[column]} {value!r}, so a report of them could identify someone."
                )
        if where.keys() & segments and self._homes() < MIN_HOUSEHOLDS:
            raise InputError(
                f"Fewer than {MIN_HOUSEHOLDS} known homes are left in this selection, so a report "
                "of them could identify someone."
            )

    def conditions(self) -> dict[str, list[str]]:
        """Return the conditions as a report may show them, in the inputs' own spelling."""
        shown = {}
        for column, condition in self._selection.where.items():
            title = self._selection.titles[column]
            for label, values in (
                (title, condition.wanted),
                (f"{title} other than", condition.excluded),
            ):
                shown[label] = [
                    self._spellings(column, value)[0]
                    if column in PUBLIC or self._homes(column, value) >= MIN_HOUSEHOLDS
                    else "(withheld)"
                    for value in values
                ]
        return {label: values for label, values in shown.items() if values}

    def sessions(self) -> pd.DataFrame:
        """Return those that meet the conditions on the date and on the manifest's columns."""
        rows, where = self._state.sessions(self._dates_met), self._selection.where
        if not (rows.size and (columns := where.keys() & self._selection.segments)):
            return rows
        files = pd.concat(map(self._segments, map(self._state.catalogue.read, self._dates_met)))
        is_met = pd.DataFrame({column: where[column].is_met(files[column]) for column in columns})
        return rows[rows.session_id.isin(files.session_id[is_met.all(axis=1)])]


def _some(values: list[str]) -> str:
    more = ", and others" if len(values) > MAX_VALUES_LISTED else ""
    return f" There are: {', '.join(values[:MAX_VALUES_LISTED])}{more}." if values else ""
