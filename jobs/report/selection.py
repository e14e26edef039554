"""The tallies of the dates that a report covers, for one part of the ads at a time."""

from collections.abc import Iterator
from functools import cached_property

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hpe.jobs.metrics import tallying, totals
from hpe.jobs.store import publishing, tally_files
from hpe.jobs.store.state import State
from hpe.schemas import paths, tables, tallies
from hpe.schemas.arrow import as_frame


class Selection:
    def __init__(self, state: State, dates: list[str]) -> None:
        self._state, self.dates = state, dates
        self.is_whole_store = len(dates) == len(state.index.derived)

    @property
    def parts(self) -> list[range]:
        """The shards of each part. Tallies that are about no ad lie in the first."""
        count = self._state.index.totals.parts if self._state.index.totals else 1
        return [tally_files.shards_of(number, count) for number in range(count)]

    def tally(self, name: str, shards: range) -> pd.DataFrame:
        """Return a tally, summed over the selected dates."""
        if self.is_whole_store:
            return self.tally_of_all_dates(name, shards)
        stored = self._state.index.totals
        if stored and name in tallies.DATED:
            rows = tally_files.of_totals(self._state.files, name, stored, shards)
            return as_frame(rows.filter(pc.field("date").isin(self.dates)))
        return as_frame(totals.added(name, self._of_dates(name, self.dates, shards)))

    def tally_of_all_dates(self, name: str, shards: range) -> pd.DataFrame:
        index = self._state.index
        if index.totals:
            return as_frame(tally_files.of_totals(self._state.files, name, index.totals, shards))
        return as_frame(totals.added(name, self._of_dates(name, sorted(index.derived), shards)))

    def _of_dates(self, name: str, dates: list[str], shards: range) -> Iterator[pa.Table]:
        if stored := self._state.index.totals:
            versions = {date: stored.tallies[date] for date in dates}
            return tally_files.of_dates(self._state.files, name, versions, shards)
        return (self._computed[date][name] for date in dates)

    @cached_property
    def _computed(self) -> dict[str, dict[str, pa.Table]]:
        """A store of format 1 has no tallies, and reading a store never changes it."""
        files, made = self._state.files, {}
        for date in self._state.index.derived:
            rows = {
                name: files.read_table(paths.of_date(name, date), tables.BY_DATE[name])
                for name in tallying.TABLES
            }
            rows["recordings"] = publishing.recordings_of(self._state.catalogue, date)
            made[date] = tallying.of_date(date, {n: as_frame(own) for n, own in rows.items()})
        return made
