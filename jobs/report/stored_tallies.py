"""The stored tallies of some dates, for one part of the ads at a time. No date's rows are read."""

import pandas as pd
import pyarrow.compute as pc

from hpe.jobs.metrics import ads, totals
from hpe.jobs.store import tally_files
from hpe.jobs.store.files import Files
from hpe.schemas import tallies
from hpe.schemas.arrow import as_frame
from hpe.schemas.index import Totals


class StoredTallies:
    def __init__(self, files: Files, stored: Totals, dates: list[str]) -> None:
        self._files, self._stored, self._dates = files, stored, dates
        self.is_whole_store = len(dates) == len(stored.tallies)
        self.parts = [tally_files.shards_of(n, stored.parts) for n in range(stored.parts)]
        """The shards of each part. Tallies that are about no ad lie in the first."""

    def tally(self, name: str, shards: range) -> pd.DataFrame:
        """Return a tally, summed over the dates. First exposures are those of the whole store."""
        if self.is_whole_store or name in tallies.DATED:
            rows = tally_files.of_totals(self._files, name, self._stored, shards)
            if not self.is_whole_store and name == "spots":
                return ads.spots_of_dates(as_frame(rows), self._dates)
            if not self.is_whole_store and name != "first_exposures":
                rows = rows.filter(pc.field("date").isin(self._dates))
            return as_frame(rows)
        versions = {date: self._stored.tallies[date] for date in self._dates}
        each = tally_files.of_dates(self._files, name, versions, shards)
        return as_frame(totals.added(name, each))
