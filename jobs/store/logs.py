"""The ad and tuning logs that a store has gathered. They are matched anew at each aggregation."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from hpe.jobs.store.files import Files
from hpe.jobs.store.reading import as_frame
from hpe.schemas import paths, rows
from hpe.schemas.arrow import table_of

TOUCH_S = 1.0
"""Two logs that follow each other may overlap by this much, through rounding alone."""


def within_span(
    start_s: np.ndarray, duration_s: np.ndarray, from_s: float, to_s: float
) -> np.ndarray:
    shared_s = np.minimum(start_s + duration_s, to_s) - np.maximum(start_s, from_s)
    return shared_s >= np.minimum(TOUCH_S + 0.001, duration_s / 2)


@dataclass(frozen=True)
class Logs:
    ads: pd.DataFrame
    tuning: pd.DataFrame

    @classmethod
    def load(cls, files: Files) -> Self:
        ads = files.read_table(paths.AD_LOG, rows.AD_LOG)
        return cls(as_frame(ads), as_frame(files.read_table(paths.TUNING_LOG, rows.TUNING_LOG)))

    def save(self, files: Files) -> None:
        files.write_table(paths.TUNING_LOG, table_of(self.tuning, rows.TUNING_LOG))
        files.write_table(paths.AD_LOG, table_of(self.ads, rows.AD_LOG))

    @property
    def latest(self) -> int:
        return int(self.ads.log.max()) if len(self.ads) else 0

    def with_ads(self, new: pd.DataFrame, today: str) -> "Logs":
        """Drop the rows that the new log replaces for everyone. Matching finds the others."""
        old, key = self.ads, ["audience_kind", "audience"]
        replaced = pd.MultiIndex.from_frame(old[key]).isin(
            pd.MultiIndex.from_frame(new[key].drop_duplicates())
        )
        if new.wall_clock.any():
            times = old.start_s.to_numpy(), old.duration_s.to_numpy()
            spanned = within_span(*times, new.span_from_s.iloc[0], new.span_to_s.iloc[0])
            replaced &= old.wall_clock.to_numpy() & (spanned | old.start_s.isna().to_numpy())
        added = as_frame(table_of(new.assign(log=self.latest + 1, intake_date=today), rows.AD_LOG))
        return Logs(pd.concat([old[~replaced], added], ignore_index=True), self.tuning)

    def with_tuning(self, new: pd.DataFrame) -> "Logs":
        """For each home that it names, the new log replaces what lies within its span."""
        old = self.tuning
        spans = new.groupby("household_id").agg(low=("from_s", "min"), high=("to_s", "max"))
        low, high = (old.household_id.map(spans[edge]).astype(float) for edge in ("low", "high"))
        before = old.assign(to_s=np.fmin(old.to_s, low))
        after = old.assign(from_s=np.maximum(old.from_s, high))
        whole = pd.concat([before, after, new], ignore_index=True)
        return Logs(
            self.ads, whole[whole.from_s < whole.to_s].sort_values(["household_id", "from_s"])
        )
