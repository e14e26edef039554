"""The start and length of each row of an ad log, as offsets or by the wall clock."""

from collections.abc import Callable, Hashable, Sequence
from datetime import datetime

import numpy as np

from hpe.jobs.inputs import ad_lengths, ad_starts, midnight, numbers, timestamps
from hpe.jobs.inputs.sheet import Sheet
from hpe.schemas.settings import Inputs

MAX_AD_S = 3600


class Times:
    def __init__(
        self, rows: Sheet, settings: Inputs, ads: list[int], whose: Sequence[Hashable]
    ) -> None:
        """`ads` is the rows that aired, and `whose` each row's audience."""
        self._rows, self._default_fps = rows, settings.timecode_fps
        self._mark = numbers.decimal_mark(rows, ("start", "duration", "end", "cost", "impressions"))
        spelling = ad_starts.wall_clock_spelling(rows, ads)
        self.wall_clock = spelling is not None
        self._starts, self._ends = (list(map(spelling or str, rows[c])) for c in ("start", "end"))
        self._durations = rows["duration"]
        self._days, self._zones, self._rates = rows["date"], rows["timezone"], rows["fps"]
        order = settings.date_order or timestamps.proven_order(
            {*self._starts, *self._ends, *self._days}
        )
        self._calendar = timestamps.Calendar(settings.timezone, order)
        self._next_day = midnight.rows_past(rows, "start", self._starts, whose) if spelling else ()
        self._moments: dict[int, datetime] = {}
        self._offsets: dict[int, float] = {}
        self.local_dates: list[str | None] = [None] * len(rows)
        self.utc_offsets_s = np.full(len(rows), np.nan)

    def _fps(self, row: int) -> float | None:
        if not self._rates[row]:
            return self._default_fps
        try:
            return numbers.number(self._rates[row].replace(",", "."), ".")
        except ValueError:
            raise ValueError(
                f"has the frame rate {self._rates[row]!r}, which is no number."
            ) from None

    def start_s(self, row: int) -> float:
        text = self._starts[row]
        if not self.wall_clock:
            if timestamps.has_date(text):
                raise ValueError("is a wall-clock time, in a log of offsets.")
            self._offsets[row] = numbers.seconds(text, self._mark, self._fps(row))
            return self._offsets[row]
        moment = self._calendar.moment(
            text, self._days[row], self._zones[row], self._fps(row), row in self._next_day
        )
        self._moments[row], self.local_dates[row] = moment, moment.date().isoformat()
        self.utc_offsets_s[row] = timestamps.utc_offset_s(moment)
        return moment.timestamp()

    def _stated_s(self, row: int) -> float:
        return ad_lengths.seconds(self._rows, row, self._mark, self._fps(row))

    def _until_end_s(self, row: int) -> float:
        if row in self._offsets:
            return numbers.seconds(self._ends[row], self._mark, self._fps(row)) - self._offsets[row]
        start = self._moments[row]
        end = self._calendar.end(
            self._ends[row], start, self._days[row], self._zones[row], self._fps(row)
        )
        return end.timestamp() - start.timestamp()

    def lengths_s(self, ads: list[int]) -> list[float | None]:
        def checked(length_s: Callable[[int], float]) -> Callable[[int], float]:
            def parse(row: int) -> float:
                if not 0 < (value := length_s(row)) <= MAX_AD_S:
                    raise ValueError(
                        f"makes the ad {value:g} s long; it must be 0 to {MAX_AD_S} s."
                    )
                return value

            return parse

        ended = [row for row in ads if self._ends[row] or "duration" not in self._rows.columns]
        started = [row for row in ended if row in self._moments or row in self._offsets]
        by_end = self._rows.parsed("end", checked(self._until_end_s), started)
        timed = set(ads).difference(row for row in ended if not self._durations[row])
        stated = self._rows.parsed("duration", checked(self._stated_s), sorted(timed))
        for row in started:
            first, second = stated[row], by_end[row]
            if first and second and abs(first - second) > 1.001:
                self._rows.complain(
                    row, "end", f"is {second:g} s after the start, not {first:g} s."
                )
        unconfirmed = {row: s for row in sorted(timed) if (s := stated[row]) and not by_end[row]}
        ad_lengths.check(self._rows, unconfirmed, self._fps)
        return [first or second for first, second in zip(stated, by_end, strict=True)]

    def leniently(self, row: int) -> tuple[float | None, float]:
        start_s = None
        try:
            start_s = self.start_s(row)
            return start_s, max(
                0, self._stated_s(row) if self._durations[row] else self._until_end_s(row)
            )
        except ValueError:
            return start_s, 0
