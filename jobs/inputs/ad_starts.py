"""Judge an ad log's starts as a whole: are they offsets, or times by the wall clock?"""

import re
from collections.abc import Callable

from hpe.jobs.inputs import headings, timestamps
from hpe.jobs.inputs.sheet import Sheet
from hpe.schemas.errors import InputError
from hpe.schemas.rows import ID_AUDIENCES

SAMPLE = 1000
_OFFSETS = "If they count from a recording's first frame, call the column offset."
_DAY_FRACTION = re.compile(r"[01]?[.,]\d+|[01]")
_DOTTED = re.compile(r"([0-3]?\d)[.,h]([0-5]\d)(?:\.([0-5]\d))?")
_PACKED = re.compile(r"[0-2]?\d[0-5]\d")
_PACKED_WITH_SECONDS = re.compile(r"[0-3]?\d[0-5]\d[0-5]\d")
_LIKE_A_TIME_OF_DAY = re.compile(r"(0[5-9]|[12]\d)(:?[0-5]\d|\.[0-5]\d)(:[0-5]\d)?")

Spelling = Callable[[str], str]
"""Rewrites a start or an end as a time that `timestamps` reads."""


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
    is_fraction = all(map(_DAY_FRACTION.fullmatch, top)) and any(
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
    if not _DAY_FRACTION.fullmatch(text):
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
