"""Each start and length of an ad log. Their kind and unit are judged on the whole log."""

import re
import statistics
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime

import numpy as np

from hpe.jobs.inputs import headings, numbers, timestamps
from hpe.jobs.inputs.sheet import Sheet
from hpe.schemas.errors import InputError
from hpe.schemas.rows import ID_AUDIENCES
from hpe.schemas.settings import Inputs

MAX_TYPICAL_S = 240
MAX_TYPICAL_BESIDE_FPS_S = 120
"""Five seconds are 125 frames."""
_DAY_FRACTION = re.compile(r"0?[.,]00\d{3,}|\d([.,]\d+)?[eE]-0?[3-5]")
_MINUTES = re.compile(r"[0-2][.,]\d\d")
_BARE = re.compile(r"[\d.,]+")
_CLOCK = re.compile(r"\d*(:\d\d){1,2}([.,]\d+)?")
_WITH_UNIT = "If that is right, write it with its unit, as in"

SAMPLE = 1000
_OFFSETS = "If they count from a recording's first frame, call the column offset."
_TIME_AS_A_FRACTION = re.compile(r"[01]?[.,]\d+|[01]")
_DOTTED = re.compile(r"([0-3]?\d)[.,h]([0-5]\d)(?:\.([0-5]\d))?")
_PACKED = re.compile(r"[0-2]?\d[0-5]\d")
_PACKED_WITH_SECONDS = re.compile(r"[0-3]?\d[0-5]\d[0-5]\d")
_LIKE_A_TIME_OF_DAY = re.compile(r"(0[5-9]|[12]\d)(:?[0-5]\d|\.[0-5]\d)(:[0-5]\d)?")

Spelling = Callable[[str], str]
"""Rewrites a start or an end as a time that `timestamps` reads."""

MAX_AD_S = 3600


def _lengths_s(rows: Sheet, row: int, mark: str | None, fps: float | None) -> float:
    text = rows["duration"][row]
    if "frame" in rows.headings.get("duration", "").casefold() and _BARE.fullmatch(text):
        if not fps:
            raise ValueError("counts frames, so give their rate: an fps column, or --timecode-fps.")
        return numbers.number(text, mark) / fps
    if _DAY_FRACTION.fullmatch(text):  # a spreadsheet's time, saved without its format
        return timestamps.seconds_of_days(text)
    return numbers.seconds(text, mark, fps, is_length=True)


def _check_lengths(
    rows: Sheet, lengths_s: dict[int, float], fps: Callable[[int], float | None]
) -> None:
    """Note lengths that have no unit, and that as seconds are unlike those of ads."""
    cells, heading = rows["duration"], headings.plain(rows.headings.get("duration", ""))
    if "frame" in heading:
        return
    says_seconds = re.search("(s|secs?|seconds)$", heading)
    for form in (_CLOCK,) if says_seconds else (_CLOCK, _BARE):
        matching = {
            row: length_s
            for row, length_s in lengths_s.items()
            if form.fullmatch(cells[row]) and not _DAY_FRACTION.fullmatch(cells[row])
        }
        if not matching:
            continue
        typical_s = statistics.median_low(matching.values())
        row = next(row for row, length_s in matching.items() if length_s == typical_s)
        in_minutes = all(_MINUTES.fullmatch(cells[row]) for row in matching)
        if form is _BARE and typical_s > MAX_TYPICAL_BESIDE_FPS_S and fps(row):
            cause = "which may be a count of frames; if so, call the column frames"
        elif typical_s > MAX_TYPICAL_S:
            cause = "too long for a typical ad; write half a minute as 30 or 0:00:30"
        elif form is _BARE and (in_minutes or (min(matching.values()) < 1 and typical_s < 2)):
            cause = "too short for a typical ad; write half a minute as 30 or 0:30"
        else:
            continue
        message = f"{cells[row]!r} reads as {typical_s:g} s, {cause}. {_WITH_UNIT} {typical_s:g}s."
        rows.complain(row, "duration", message)


def wall_clock_spelling(rows: Sheet, ads: list[int]) -> Spelling | None:
    """Return None for offsets. Refuse a column that could be either."""
    cells, heading = rows["start"], headings.plain(rows.headings["start"])
    starts = [cells[row] for row in (ads or range(len(rows))) if cells[row]]
    top = starts[:SAMPLE]
    # An offset has three decimals at most, and a spreadsheet's count of days usually more.
    is_precise = any(len(text) > len("46000.000") for text in top)
    serials = all(map(timestamps.is_serial, top)) and ("date" in heading or is_precise)
    if not top:
        return None
    if serials or 2 * sum(map(timestamps.has_date, top)) > len(top):
        return str
    if "offset" in heading:
        return None
    is_fraction = all(map(_TIME_AS_A_FRACTION.fullmatch, top)) and any(
        len(text) > len("0.000") for text in top
    )
    names_recordings = any(any(rows[column]) for column in ID_AUDIENCES)
    if any(rows["date"]):
        if is_fraction and not names_recordings:
            return _from_fraction
        if 2 * sum(bool(re.search(r":|[ap]\.?m", text.lower())) for text in top) > len(top):
            return str
        if all(len(text) == 6 and text.isdigit() for text in top):
            return str
        if not names_recordings:
            return _of_bare_numbers(rows, set(starts))
    elif not names_recordings:
        _refuse_undated_times(rows, top)
    if is_fraction and max(map(len, top)) > len("0.00000"):
        raise _refusal(rows, top[0], "looks like a spreadsheet's fraction of a day. Give seconds.")
    return None


def _refusal(rows: Sheet, example: str, cause: str) -> InputError:
    return InputError(f"{rows.name}, column {rows.headings['start']!r}: {example[:80]!r} {cause}")


def _from_fraction(text: str) -> str:
    if not _TIME_AS_A_FRACTION.fullmatch(text):
        return text
    minutes, seconds = divmod(timestamps.seconds_of_days(text), 60)
    return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:05.2f}"


def _from_dotted(text: str) -> str:
    return ":".join(found.groups("00")) if (found := _DOTTED.fullmatch(text)) else text


def _of_bare_numbers(rows: Sheet, starts: set[str]) -> Spelling:
    """Beside a channel and a date they are times of day, if all fit one way of writing those."""
    if any(rows["channel"]):
        # 20.25 and 20.50 may as well be decimal hours.
        is_hours = all(re.fullmatch(r"\d+[.,](00|25|50)", text) for text in starts)
        if all(map(_DOTTED.fullmatch, starts)) and not is_hours:
            return _from_dotted
        if all(map(_PACKED.fullmatch, starts)) and 4 in set(map(len, starts)):
            return lambda text: f"{text[:-2]}:{text[-2:]}" if _PACKED.fullmatch(text) else text
        if all(map(_PACKED_WITH_SECONDS.fullmatch, starts)) and 6 in set(map(len, starts)):
            return lambda text: text.zfill(6) if text.isdigit() else text
    cause = f"has a date beside it, and is no clear time of day. Write times as 20:15. {_OFFSETS}"
    raise _refusal(rows, min(starts), cause)


def _refuse_undated_times(rows: Sheet, starts: list[str]) -> None:
    """Read as offsets, times of day would put the ads into every session of every night."""
    for heading, cells in rows.others.items():
        filled = [text for text in cells[:SAMPLE] if text]
        if filled and all(map(timestamps.is_date, filled)):
            raise _refusal(
                rows,
                starts[0],
                f"may be a time on the date under {heading!r}. If so, call that column date, or "
                f"map it under [inputs.ad_columns] in the settings. {_OFFSETS}",
            )
    is_broadcast = any(rows["channel"]) or any(rows["timezone"])
    if is_broadcast and all(map(_LIKE_A_TIME_OF_DAY.fullmatch, starts)):
        raise _refusal(rows, starts[0], f"looks like a time of day. Add a date column. {_OFFSETS}")


class Times:
    def __init__(
        self, rows: Sheet, settings: Inputs, ads: list[int], whose: Sequence[Hashable]
    ) -> None:
        """`ads` is the rows that aired, and `whose` each row's audience."""
        self._rows, self._default_fps = rows, settings.timecode_fps
        self._mark = numbers.decimal_mark(rows, ("start", "duration", "end", "cost", "impressions"))
        spelling = wall_clock_spelling(rows, ads)
        self.wall_clock = spelling is not None
        self._starts, self._ends = (list(map(spelling or str, rows[c])) for c in ("start", "end"))
        self._durations = rows["duration"]
        self._days, self._zones, self._rates = rows["date"], rows["timezone"], rows["fps"]
        order = settings.date_order or timestamps.proven_order(
            {*self._starts, *self._ends, *self._days}
        )
        self._calendar = timestamps.Calendar(settings.timezone, order)
        self._next_day = (
            timestamps.rows_past_midnight(rows, "start", self._starts, whose) if spelling else ()
        )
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
        return _lengths_s(self._rows, row, self._mark, self._fps(row))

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
        _check_lengths(self._rows, unconfirmed, self._fps)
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
