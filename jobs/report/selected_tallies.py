"""Tally the airings that a selection picks, from the dates' own rows.

Other advertisers' airings go no further than this module, except as sums for the benchmark.
"""

from collections import defaultdict
from collections.abc import Iterable

import pandas as pd
import pyarrow as pa

from hpe.jobs.metrics import ads, benchmark, cuts, tallying, totals, uncertainty
from hpe.jobs.metrics.uncertainty import MIN_HOUSEHOLDS
from hpe.jobs.report.selection import Selection, folded, folded_each
from hpe.jobs.schedule import layout
from hpe.jobs.store import publishing, tally_files
from hpe.jobs.store.state import State
from hpe.schemas import paths, tables, tallies
from hpe.schemas.arrow import as_frame
from hpe.schemas.errors import InputError

DATES_AT_A_TIME = 14
"""Tallies wait until this many dates have been read, and are then added up."""
MAX_VALUES_LISTED = 20
_EVERY_SHARD = range(tallies.SHARDS)
_OF_THE_DATE = ("day", "week")
_AN_AIRING = ["ad_id", "session_id", "start_s"]


def rows_of(state: State, date: str) -> dict[str, pd.DataFrame]:
    """Return what `tallying.of_date` takes, with the logs' own columns."""
    schemas = {name: tables.BY_DATE[name] for name in tallying.TABLES}
    own = [(name, pa.string()) for name in state.log_columns]
    schemas["airings"] = pa.schema([*tables.AIRINGS, *own])
    rows = {
        name: state.files.read_table(paths.of_date(name, date), s) for name, s in schemas.items()
    }
    rows["recordings"] = publishing.recordings_of(state.catalogue, date)
    frames = {name: as_frame(table) for name, table in rows.items()}
    frames["airings"]["recording_id"] = layout.recordings_of(
        frames["airings"], state.catalogue.read(date)
    )
    return tallying.completed(frames)


def sessions_tally(state: State) -> pd.DataFrame:
    """Return the whole store's. A store of format 1 has none, and reading it never changes it."""
    if state.index.totals:
        return as_frame(
            tally_files.of_totals(state.files, "sessions", state.index.totals, range(1))
        )
    dates = state.index.derived if state.format_version == 1 else ()
    each = (tallying.of_date(date, rows_of(state, date))["sessions"] for date in dates)
    return as_frame(totals.added("sessions", each))


class SelectedTallies:
    is_whole_store = False
    parts = (_EVERY_SHARD,)

    def __init__(
        self, state: State, selection: Selection, columns: list[str], brands: pd.Series
    ) -> None:
        """`columns` are the cuts to tally. `brands` has each ad's, for log rows that omit it."""
        self._state, self._selection, self._columns = state, selection, columns
        self._brands = brands
        self._tallies: dict[str, list[pa.Table]] = {name: [] for name in tallies.SCHEMAS}
        self._others: list[pd.DataFrame] = []
        self._own_brands: set[str] = set()
        self._spellings: dict[str, dict[str, str]] = defaultdict(dict)
        """For each column of a condition, the values that it has, by their folded form."""
        self._homes: dict[tuple[str, str], set[str]] = defaultdict(set)
        """By column and folded value, the homes that a condition selects, or leaves out."""
        self._selected_homes: set[str] = set()
        self._dates = self._dates_met()
        for number, date in enumerate(selection.dates + self._dates_paid_from(), 1):
            self._add(date, rows_of(state, date))
            if number % DATES_AT_A_TIME == 0:
                self._tallies = {n: [totals.added(n, own)] for n, own in self._tallies.items()}
        self._check_conditions()

    def _dates_met(self) -> list[str]:
        """Return those that meet the conditions on the date. One may have costs and no airing."""
        dates = pd.Series(self._selection.dates, dtype="str")
        is_met = pd.Series(True, dates.index)
        for column in self._selection.where.keys() & _OF_THE_DATE:
            values = pd.Series([cuts.period(column, date) for date in dates], dtype="str")
            self._spellings[column] |= {value: value for value in values}
            is_met &= self._selection.where[column].is_met(values)
        return dates[is_met].tolist()

    def _dates_paid_from(self) -> list[str]:
        """Return other dates whose sessions were shown spots that aired on the selected ones."""
        state, dates = self._state, self._selection.dates
        if not state.index.totals or len(dates) == len(state.index.derived):
            return []
        spots = as_frame(
            tally_files.of_totals(state.files, "spots", state.index.totals, _EVERY_SHARD)
        )
        return sorted(set(ads.spots_of_dates(spots, dates).date) - set(dates))

    def _add(self, date: str, rows: dict[str, pd.DataFrame]) -> None:
        airings, sessions, recordings = rows["airings"], rows["sessions"], rows["recordings"]
        airings = airings.assign(brand=airings.brand.fillna(airings.ad_id.map(self._brands)))
        by_recording, where = cuts.segments(recordings), self._selection.where
        values = {column: cuts.values(column, date, airings, by_recording) for column in where}
        is_met = pd.DataFrame({c: where[c].is_met(own) for c, own in values.items()}, airings.index)
        for column, own in values.items():
            self._spellings[column] |= {folded(value): value for value in own.dropna().unique()}
        paid = airings[is_met.drop(columns=list(_OF_THE_DATE), errors="ignore").all(axis=1)]
        # A spot is paid for on the date it aired, which need not be its session's.
        self._tallies["spots"].append(tallying.spots_of(date, paid))
        if date not in self._selection.dates:
            return
        self._note_homes(airings, sessions, values, is_met)
        if segments := where.keys() & self._selection.segments:
            for column in segments:
                own = cuts.values(column, date, recordings, by_recording)
                recordings = recordings[where[column].is_met(own)]
            sessions = sessions[sessions.session_id.isin(recordings.session_id)]
        sessions = sessions if date in self._dates else sessions[:0]
        chosen = airings[is_met.all(axis=1)]
        in_context = is_met.drop(columns=list(cuts.OF_THE_AD), errors="ignore").all(axis=1)
        self._note_others(airings[in_context].drop(chosen.index), sessions)
        self._own_brands.update(folded_each(chosen.brand).fillna(""))
        selected = {
            name: rows[name][rows[name].airing_id.isin(chosen.airing_id)]
            for name in ("exposures", "airing_seconds")
        }
        selected |= {"airings": chosen, "sessions": sessions, "recordings": recordings}
        for name, table in tallying.of_date(date, selected, self._columns).items():
            if name != "spots":
                self._tallies[name].append(table)

    def _note_homes(
        self,
        airings: pd.DataFrame,
        sessions: pd.DataFrame,
        values: dict[str, pd.Series],
        is_met: pd.DataFrame,
    ) -> None:
        """Count the homes that are left out too: they are the difference between two reports."""
        is_stated = airings.session_id.isin(sessions.session_id[sessions.household_stated])
        for column, own in values.items():
            homes = airings.household_id[is_stated & is_met.drop(columns=column).all(axis=1)]
            for value, ids in homes.groupby(folded_each(own[homes.index])):
                self._homes[column, str(value)].update(ids)
        self._selected_homes.update(airings.household_id[is_stated & is_met.all(axis=1)])

    def _note_others(self, airings: pd.DataFrame, sessions: pd.DataFrame) -> None:
        rows = tallying.with_sessions(airings[airings.present_s > 0], sessions)
        rows = rows.assign(
            brand=folded_each(rows.brand).fillna(""), length=cuts.lengths(rows.duration_s)
        )
        self._others.append(uncertainty.summed(rows, benchmark.KEYS, tallies.WATCHING))
        if len(self._others) > DATES_AT_A_TIME:
            self._others = [self._summed_others()]

    def _summed_others(self) -> pd.DataFrame:
        rows = pd.concat(self._others, ignore_index=True)
        return uncertainty.summed(rows, benchmark.KEYS, tallies.WATCHING)

    def _check_conditions(self) -> None:
        where, titles = self._selection.where, self._selection.titles
        conditions = [
            (column, value) for column, own in where.items() for value in own.wanted + own.excluded
        ]
        for column, value in conditions:
            if folded(value) not in self._spellings[column]:
                known = _some(self._spellings[column].values()) if column in cuts.BUILT_IN else ""
                if (twin := f"{titles[column]} (manifest)") in titles.values():
                    known += f" The manifest's column of that name is {twin!r}."
                raise InputError(f"No airing in these dates has {titles[column]} {value!r}.{known}")
        if where and self.tally("spots", _EVERY_SHARD).empty:
            raise InputError("No airing in these dates meets all of those conditions together.")
        for column, value in conditions:
            leaves_out_nobody = (
                value in where[column].excluded and not self._homes[column, folded(value)]
            )
            if column in self._selection.segments and not (
                leaves_out_nobody or self._is_shared(column, value)
            ):
                raise InputError(
                    f"Fewer than {MIN_HOUSEHOLDS} known homes in this selection have "
                    f"{titles[column]} {value!r}, so a report of them could identify someone."
                )
        if where.keys() & self._selection.segments and len(self._selected_homes) < MIN_HOUSEHOLDS:
            raise InputError(
                f"Fewer than {MIN_HOUSEHOLDS} known homes are left in this selection, so a report "
                "of them could identify someone."
            )

    def _is_shared(self, column: str, value: str) -> bool:
        return len(self._homes[column, folded(value)]) >= MIN_HOUSEHOLDS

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
                    self._spellings[column][folded(value)]
                    if column in cuts.PUBLIC or self._is_shared(column, value)
                    else "(withheld)"
                    for value in values
                ]
        return {label: values for label, values in shown.items() if values}

    def others(self) -> pd.DataFrame | None:
        """Return the viewing of other brands' ads, if the selection is of certain ads."""
        if not self._selection.where.keys() & set(cuts.OF_THE_AD):
            return None
        rows = self._summed_others()
        return rows[~rows.brand.isin(self._own_brands)]

    def tally(self, name: str, shards: range) -> pd.DataFrame:
        rows = as_frame(totals.added(name, self._tallies[name]))
        if name == "spots":
            return ads.spots_of_dates(rows, self._dates)
        return self._first_exposures(rows) if name == "first_exposures" else rows

    def _first_exposures(self, selected: pd.DataFrame) -> pd.DataFrame:
        """Return the whole store's for the selected ads, since a home's count runs over all."""
        state, name = self._state, "first_exposures"
        if state.index.totals:
            every = tally_files.of_totals(state.files, name, state.index.totals, _EVERY_SHARD)
        elif self._selection.where or len(self._selection.dates) < len(state.index.derived):
            each = (tallying.of_date(d, rows_of(state, d))[name] for d in state.index.derived)
            every = totals.added(name, each)
        else:
            return selected
        rows = as_frame(every).merge(selected[_AN_AIRING].assign(selected=True), how="left")
        return rows[rows.ad_id.isin(selected.ad_id)].assign(selected=rows.selected.eq(True))


def _some(values: Iterable[str]) -> str:
    ordered = sorted(values)
    more = ", and others" if len(ordered) > MAX_VALUES_LISTED else ""
    return f" There are: {', '.join(ordered[:MAX_VALUES_LISTED])}{more}." if ordered else ""
