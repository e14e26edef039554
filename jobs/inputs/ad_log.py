"""Read an ad log into rows of `rows.AD_LOG`."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from hpe.jobs import locations
from hpe.jobs.inputs import completeness, headings, numbers, sheet, spot_labels, timestamps
from hpe.jobs.inputs.problems import Problems
from hpe.jobs.inputs.sheet import Sheet
from hpe.jobs.locations import Location
from hpe.schemas.errors import InputError
from hpe.schemas.rows import AUDIENCES, EVERYONE
from hpe.schemas.settings import Inputs

MAX_AD_S = 3600

_AIRED = (
    "aired air yes y true 1 ok played ran run broadcast transmitted complete completed makegood"
)
_NOT_AIRED = (
    "notaired unaired didnotair dna no n false 0 missed cancelled canceled preempted preempt "
    "dropped skipped bumped pulled notplayed failed"
)
_AD = "ad ads advert advertisement commercial com comm cm spot paid"
_NOT_AD = (
    "programme program prog pgm prg show content episode segment film movie news live promo "
    "trailer ident id bumper filler psa break"
)
_SKIPPED_BY_STATUS = dict.fromkeys(["", *_AIRED.split()]) | dict.fromkeys(
    _NOT_AIRED.split(), "not aired"
)
_SKIPPED_BY_TYPE = dict.fromkeys(["", *_AD.split()]) | dict.fromkeys(_NOT_AD.split(), "programme")


@dataclass(frozen=True)
class AdLog:
    name: str
    rows: pd.DataFrame
    counts: dict[str, int]
    """Airings, and the rows that were passed over or cut short, by why."""
    unused: dict[str, set[str]]
    """Some values of each column that we have no name for."""


def read(location: Location, settings: Inputs, problems: Problems) -> AdLog | None:
    """Return None if there were problems."""
    before = len(problems)
    rows = sheet.read(location, headings.AD_LOG, settings.ad_columns, problems)
    if not rows.columns.keys() & {"duration", "end"}:
        raise InputError(
            f"{rows.name}: an ad log needs the column duration or end. Rename one, or map it "
            "under [inputs.ad_columns] in the settings."
        )
    skipped = _skipped(rows)
    ads = [row for row, reason in enumerate(skipped) if not reason]
    mark = numbers.decimal_mark(rows, ("start", "duration", "end", "cost", "impressions"))
    times = _Times(rows, settings, mark, ads)
    starts, lengths = rows.parsed("start", times.start_s, ads), times.lengths_s(ads)
    for row, reason in enumerate(skipped):
        if reason:  # such a row may well have no time
            starts[row], lengths[row] = times.leniently(row)
    kinds, audiences = _audiences(rows, ads)
    for row in ads:
        if not rows["ad_id"][row]:
            rows.complain(row, "ad_id", "is empty. If this is no ad, mark it in a type column.")
    table = pd.DataFrame(
        {
            "log_path": locations.identity(location),
            "said_aired": [bool(text) for text in rows["status"]],
            "wall_clock": times.wall_clock,
            "audience_kind": kinds,
            "audience": audiences,
            "ad_id": rows["ad_id"],
            "start_s": np.array(starts, float).round(3),
            "duration_s": np.array(lengths, float).round(3),
            "local_date": times.local_dates,
            "skipped": pd.array(skipped, "str"),
            "utc_offset_s": times.utc_offsets_s,
            **spot_labels.read(rows, ads),
        }
    )
    if len(problems) > before:
        return None
    return _counted(rows, table.assign(lists_all_ads=completeness.lists_all_ads(rows, table)))


def _skipped(rows: Sheet) -> list[str | None]:
    def by(column: str, codes: dict[str, str | None], examples: str) -> list[str | None]:
        words = {text: headings.plain(text) for text in set(rows[column])}

        def decode(row: int) -> str | None:
            if words[cells[row]] not in codes:
                raise ValueError(f"is not known. Write {examples}.")
            return codes[words[cells[row]]]

        cells = rows[column]
        # A "type" in which no value is known is about something else, such as the ad's format.
        unrelated = column == "type" and not (set(words.values()) - {""}) & codes.keys()
        return rows.parsed(column, decode, [] if unrelated else None)

    kinds = by("type", _SKIPPED_BY_TYPE, "ad or programme")
    statuses = by("status", _SKIPPED_BY_STATUS, "aired or not aired")
    return [kind or status for kind, status in zip(kinds, statuses, strict=True)]


def _audiences(rows: Sheet, ads: list[int]) -> tuple[list[str], list[str]]:
    kinds, audiences = [EVERYONE] * len(rows), [""] * len(rows)
    filled = [column for column in AUDIENCES if any(rows[column])]
    for column in reversed(filled):
        for row, text in enumerate(rows[column]):
            if text:
                kinds[row], audiences[row] = column, text
    for row in ads if filled else []:
        if not audiences[row]:
            rows.complain(row, filled[0], "is empty, so nothing says who was shown this ad.")
    return kinds, audiences


class _Times:
    """The start and length of each row, as offsets or by the wall clock."""

    def __init__(self, rows: Sheet, settings: Inputs, mark: str | None, ads: list[int]) -> None:
        self._rows, self._mark, self._default_fps = rows, mark, settings.timecode_fps
        self._starts, self._ends, self._durations = rows["start"], rows["end"], rows["duration"]
        self._days, self._zones, self._rates = rows["date"], rows["timezone"], rows["fps"]
        order = settings.date_order or timestamps.proven_order(
            {*self._starts, *self._ends, *self._days}
        )
        self._calendar = timestamps.Calendar(settings.timezone, order)
        self._heading = headings.plain(rows.headings["start"])
        self._moments: dict[int, datetime] = {}
        self._offsets: dict[int, float] = {}
        sample = (ads or list(range(len(rows))))[:1000]
        starts = [self._starts[row] for row in sample]
        # Spreadsheet dates are counts of days, and usually have more decimals than offsets' three.
        serials = all(map(timestamps.is_serial, starts)) and max(map(len, starts)) > len(
            "46000.000"
        )
        self.wall_clock = serials or 2 * sum(map(self._is_wall_clock, sample)) > len(sample)
        self.local_dates: list[str | None] = [None] * len(rows)
        self.utc_offsets_s = np.full(len(rows), np.nan)

    def _is_wall_clock(self, row: int) -> bool:
        text = self._starts[row]
        if timestamps.has_date(text) or (timestamps.is_serial(text) and "date" in self._heading):
            return True
        clock = ":" in text or (len(text) == 6 and text.isdigit())
        return bool(self._days[row]) and clock and "offset" not in self._heading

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
        moment = self._calendar.moment(text, self._days[row], self._zones[row], self._fps(row))
        self._moments[row], self.local_dates[row] = moment, moment.date().isoformat()
        self.utc_offsets_s[row] = timestamps.utc_offset_s(moment)
        return moment.timestamp()

    def _stated_s(self, row: int) -> float:
        return numbers.seconds(self._durations[row], self._mark, self._fps(row))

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


def _counted(rows: Sheet, table: pd.DataFrame) -> AdLog:
    key = ["audience_kind", "audience", "start_s", "ad_id"]
    table = table.sort_values(
        [*key, "duration_s", "name", "brand", "campaign", "cost"], ignore_index=True
    )
    aired = table[table.skipped.isna()]
    table.loc[aired.index[aired.duplicated(key)], "skipped"] = "duplicate"
    aired = table[table.skipped.isna()]
    following = aired.groupby(key[:2]).start_s.shift(-1)
    counts = {"airings": len(aired), **table.skipped.value_counts().to_dict()}
    counts["overlapping"] = int((aired.start_s + aired.duration_s > following + 0.001).sum())
    unused = {heading: set(cells[:1000]) - {""} for heading, cells in rows.others.items()}
    return AdLog(rows.name, table, {str(why): n for why, n in counts.items() if n}, unused)
