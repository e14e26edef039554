"""Wall-clock times. Neither a zone nor the order of day and month is ever guessed.

A `ValueError`'s message continues a sentence that begins with the cell's text.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from hpe.jobs.inputs import numbers
from hpe.jobs.inputs.sheet import Sheet

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)|(?:19|20)\d{6}"
    r"|\d\d?(?:st|nd|rd|th)?[- ][a-z]{3,9}\.?,?[- ](?:\d{4}|\d\d)"
    r"|[a-z]{3,9}\.? \d\d?(?:st|nd|rd|th)?,? \d{4}"
)
_DATED = re.compile(rf"{_WEEKDAY}({_DATE})(?:(?:t|_|,? +(?:at )?)(.+))?", re.IGNORECASE)
_TIME = re.compile(
    r"(\d\d?)(?::(\d\d)(?::(\d\d(?:[.,]\d+)?)(?:[:;](\d\d))?)?|(\d\d)(\d\d))"
    r"\s*(?:([ap])\.?m\.?)?\s*(.*)",
    re.IGNORECASE,
)
_OFFSET = re.compile(r"(?:utc|gmt)?([+-])(\d\d?)(?::?(\d\d))?")
_SERIAL = re.compile(r"[3-7]\d{4}([.,]\d+)?")
_UNIX = re.compile(r"[12]\d{9}(\.\d+)?")
_SPREADSHEET_ZERO = datetime(1899, 12, 30)

DAY_S, NOON_S, DAWN_S = 86_400, 12 * 3600, 6 * 3600
CLOSE_S = 600
"""Neighbouring rows that would be this close across midnight are unlikely to be so by chance."""


@cache
def _zone_names() -> dict[str, str]:
    # No abbreviations: EST is a fixed offset to the database, and New York to most people.
    return {name.casefold(): name for name in available_timezones() if "/" in name}


@lru_cache(maxsize=1000)
def zone(text: str) -> tzinfo:
    name = text.casefold().strip("[]")
    if name in ("z", "utc", "gmt"):
        return UTC
    if (found := _OFFSET.fullmatch(name)) and int(found[2]) <= 14:
        offset = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return timezone(-offset if found[1] == "-" else offset)
    if name in _zone_names():
        return ZoneInfo(_zone_names()[name])
    raise ValueError(f"has the zone {text!r}, which is not one like Europe/London, UTC or +01:00.")


def utc_offset_s(moment: datetime) -> float:
    return (moment.utcoffset() or timedelta()).total_seconds()


def has_date(text: str) -> bool:
    return bool(_DATED.fullmatch(text) or _UNIX.fullmatch(text))


def is_date(text: str) -> bool:
    """Whether this is a day, perhaps with the midnight that a database adds to one."""
    found = _DATED.fullmatch(text)
    return bool(found and not (found[2] or "").strip("0:.Z"))


def clock_s(text: str) -> float | None:
    """Return the whole seconds since midnight, if this is a time of day without a date."""
    try:
        without_frames = re.sub(r"^(\d+:\d\d:\d\d)[:;]\d\d", r"\1", text)
        return None if has_date(text) else _time_of_day(without_frames, None)[0].total_seconds()
    except ValueError:
        return None


def seconds_of_days(text: str) -> float:
    """Five decimals of a day are 0.9 s, so few decimals cannot mean a fraction of a second."""
    days = Decimal(text.replace(",", "."))
    return round(float(days) * 86400, 2 if int(days.as_tuple().exponent) <= -8 else 0)


def is_serial(text: str) -> bool:
    """Whether this could be a spreadsheet's count of days."""
    return bool(_SERIAL.fullmatch(text))


def proven_order(texts: Iterable[str]) -> str | None:
    """Return DMY or MDY if a day above 12 shows it, and no other date says otherwise."""
    orders = set()
    for text in texts:
        if found := re.match(r"\D*(\d\d?)[-/.](\d\d?)[-/.]\d\d", text):
            orders |= {
                order for order, day in (("DMY", found[1]), ("MDY", found[2])) if int(day) > 12
            }
    return orders.pop() if len(orders) == 1 else None


@lru_cache(maxsize=10_000)
def _day(text: str, order: str | None) -> date:
    parts = re.findall(r"[a-z]{3,}|\d+", text.casefold())
    if len(parts) == 1:
        parts = [text[:4], text[4:6], text[6:]]
    if len(parts[0]) == 4 and parts[0].isdigit():
        year, month, day = parts
    else:
        day, month, year = parts
        if day.isalpha() or (month.isdigit() and order == "MDY"):
            day, month = month, day
        elif month.isdigit() and order is None and int(day) != int(month):
            raise ValueError("may have the day or the month first. Give --date-order DMY or MDY.")
    try:
        month_number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
        return date(int(year) + 2000 * (len(year) == 2), month_number, int(day))
    except ValueError:
        raise ValueError(f"is not a date{f' in the order {order}' if order else ''}.") from None


def _time_of_day(text: str, fps: float | None) -> tuple[timedelta, str]:
    """Return the time since midnight, which may pass 24 h, and the text that follows it."""
    found = _TIME.fullmatch(text)
    if not found:
        raise ValueError("has no time of day such as 20:15:30.")
    hour, minute = int(found[1]), int(found[2] or found[5])
    second = float((found[3] or found[6] or "0").replace(",", "."))
    if minute > 59 or second >= 60 or hour > (12 if found[7] else 47):
        raise ValueError("is not a time of day.")
    if found[4]:  # a time-of-day timecode is kept to the wall clock, so only its frames count
        second += numbers.seconds(f"0:00:00:{found[4]}", ".", fps)
    if found[7]:
        hour = hour % 12 + 12 * (found[7].lower() == "p")
    return timedelta(hours=hour, minutes=minute, seconds=second), found[8]


class ClockChangeError(ValueError):
    """A local time that happens twice, or never. It could mean either of `readings`."""

    def __init__(self, first: datetime, second: datetime) -> None:
        self.readings = first, second
        self.cause = (
            f"does not exist in {first.tzinfo}: the clocks skip it"
            if first.timestamp() > second.timestamp()
            else f"happens twice in {first.tzinfo}, as the clocks go back"
        )
        super().__init__(f"{self.cause}. Add {first:%z} or {second:%z}.")


def localised(naive: datetime, where: tzinfo | None) -> datetime:
    if where is None:
        raise ValueError(
            "has no time zone. Add an offset or a timezone column, or give --timezone."
        )
    first, second = naive.replace(tzinfo=where), naive.replace(tzinfo=where, fold=1)
    if first.utcoffset() != second.utcoffset():
        raise ClockChangeError(first, second)
    return first


@dataclass(frozen=True)
class Calendar:
    """Reads one file's times, with its default time zone and its order of day and month."""

    default_zone: str | None
    order: str | None

    def moment(
        self,
        text: str,
        day: str = "",
        zone_name: str = "",
        fps: float | None = None,
        is_next_day: bool = False,
    ) -> datetime:
        """Read a date and time, or a time and the `day` and `zone_name` from other columns."""
        name = zone_name or self.default_zone
        home = zone(name) if name else None
        if _UNIX.fullmatch(text):
            return datetime.fromtimestamp(float(text), home or UTC)
        if is_serial(text) and not day:
            if text.isdigit():
                raise ValueError("has no time of day such as 20:15:30.")
            return localised(self._serial(text), home)
        if found := _DATED.fullmatch(text):
            day, text = found[1], found[2] or ""
        since_midnight, written_zone = _time_of_day(text, fps)
        naive = self._midnight(day) + since_midnight + timedelta(days=is_next_day)
        if not written_zone:
            return localised(naive, home)
        stated = localised(naive, zone(written_zone))
        return stated.astimezone(home) if home else stated

    def _midnight(self, day: str) -> datetime:
        if is_serial(day):
            return self._serial(day).replace(hour=0, minute=0, second=0, microsecond=0)
        found = _DATED.fullmatch(day)
        if not found:
            raise ValueError(f"has the date {day!r}, which is not one." if day else "has no date.")
        return datetime.combine(_day(found[1], self.order), datetime.min.time())

    @staticmethod
    def _serial(text: str) -> datetime:
        return _SPREADSHEET_ZERO + timedelta(seconds=seconds_of_days(text))

    def end(
        self, text: str, start: datetime, day: str, zone_name: str, fps: float | None
    ) -> datetime:
        """Read the end of something. A bare time that is before its start is on the next day."""
        if has_date(text) or (is_serial(text) and not day):
            return self.moment(text, "", zone_name, fps)
        since_midnight, written_zone = _time_of_day(text, fps)
        where = zone(written_zone) if written_zone else start.tzinfo
        begun = start.astimezone(where).replace(tzinfo=None)
        naive = datetime.combine(begun.date(), datetime.min.time()) + since_midnight % timedelta(
            days=1
        )
        # An end only a little before its start is a mistake or a clock change, not the next day.
        return localised(naive + timedelta(days=naive < begun - timedelta(hours=1)), where)


def pattern_regex(pattern: str) -> re.Pattern[str]:
    """Return a regular expression for the text that a `strptime` pattern would read."""
    codes = {"Y": r"\d{4}", "f": r"\d{1,6}", "j": r"\d{3}", "b": "[A-Za-z]{3}", "%": "%"}
    codes |= {"z": r"(?:Z|[+-]\d\d:?\d\d)", "p": "[AaPp][Mm]"} | dict.fromkeys("ymdHIMS", r"\d\d")
    pieces = re.split("(%.)", pattern)
    used = {piece[1] for piece in pieces[1::2]}
    if used - codes.keys() or not all(used & set(group) for group in ("Yy", "dj", "HI", "M")):
        raise ValueError("needs a year, day, hour and minute, as in %Y%m%d_%H%M%S.")
    parts = (codes[piece[1]] if n % 2 else re.escape(piece) for n, piece in enumerate(pieces))
    return re.compile(rf"(?<!\d){''.join(parts)}(?!\d)")


def rows_past_midnight(
    rows: Sheet, column: str, times: Sequence[str], whose: Sequence[Hashable]
) -> set[int]:
    """Go by the order of each audience's rows under each date. `times` is that column's."""
    clocks_s = {text: clock_s(text) for text in set(times)}
    groups: dict[Hashable, dict[int, float]] = defaultdict(dict)
    for row, (text, day) in enumerate(zip(times, rows["date"], strict=True)):
        if day and (time_s := clocks_s[text]) is not None:
            groups[whose[row], day][row] = time_s
    found: set[int] = set()
    for group in groups.values():
        in_order = list(group.items())
        if _is_sorted(in_order):
            continue
        late = _after_turn(in_order)
        if not late and not _is_sorted(in_order[::-1]):  # some logs put the newest first
            late = _after_turn(in_order[::-1])
            for (_, before_s), (row, after_s) in itertools.pairwise([] if late else in_order):
                if 0 <= after_s + DAY_S - before_s <= CLOSE_S:
                    cause = "may be on its date or the day after, as the rows are out of order"
                    rows.complain(row, column, f"{times[row]!r} {cause}. Sort them by time.")
        found.update(late)
    # Once one audience shows that the dates are broadcast days, that holds for the others too.
    for group in groups.values() if found else ():
        found.update(group if max(group.values()) < DAWN_S else ())
    return found


def _is_sorted(clocks: list[tuple[int, float]]) -> bool:
    return all(first[1] <= second[1] for first, second in itertools.pairwise(clocks))


def _after_turn(clocks: list[tuple[int, float]]) -> list[int]:
    """Return the rows after the clock turns from evening to morning, if it otherwise only rises."""
    steps = enumerate(itertools.pairwise(clock_s for _, clock_s in clocks), 1)
    # A minute's disorder is common, where a log's rows come from several machines.
    falls = [(n, before - after) for n, (before, after) in steps if before - after > 60]
    if len(falls) != 1 or falls[0][1] < NOON_S or clocks[-1][1] >= NOON_S:
        return []
    return [row for row, _ in clocks[falls[0][0] :]]


def offset_in_zone(utc_s: float, local_date: str | None, zone_name: str) -> float | None:
    """Return the zone's UTC offset at a time, unless the time's stored date shows another zone."""
    local = datetime.fromtimestamp(utc_s, zone(zone_name))
    return utc_offset_s(local) if local.date().isoformat() == local_date else None
