"""Judge an ad log's lengths as a whole: in which unit are they, and could ads be so long?"""

import re
import statistics
from collections.abc import Callable

from hpe.jobs.inputs import headings, numbers, timestamps
from hpe.jobs.inputs.sheet import Sheet

MAX_TYPICAL_S = 240
MAX_TYPICAL_BESIDE_FPS_S = 120
"""Five seconds are 125 frames."""
_DAY_FRACTION = re.compile(r"0?[.,]00\d{3,}|\d([.,]\d+)?[eE]-0?[3-5]")
_MINUTES = re.compile(r"[0-2][.,]\d\d")
_BARE = re.compile(r"[\d.,]+")
_CLOCK = re.compile(r"\d*(:\d\d){1,2}([.,]\d+)?")
_WITH_UNIT = "If that is right, write it with its unit, as in"


def seconds(rows: Sheet, row: int, mark: str | None, fps: float | None) -> float:
    text = rows["duration"][row]
    if "frame" in rows.headings.get("duration", "").casefold() and _BARE.fullmatch(text):
        if not fps:
            raise ValueError("counts frames, so give their rate: an fps column, or --timecode-fps.")
        return numbers.number(text, mark) / fps
    if _DAY_FRACTION.fullmatch(text):  # a spreadsheet's time, saved without its format
        return timestamps.seconds_of_days(text)
    return numbers.seconds(text, mark, fps, is_length=True)


def check(rows: Sheet, lengths_s: dict[int, float], fps: Callable[[int], float | None]) -> None:
    """Note lengths that have no unit, and that as seconds are unlike those of ads."""
    cells, heading = rows["duration"], headings.plain(rows.headings.get("duration", ""))
    if "frame" in heading:
        return
    says_seconds = re.search("(s|secs?|seconds)$", heading)
    for form in (_CLOCK,) if says_seconds else (_CLOCK, _BARE):
        own = {
            row: length_s
            for row, length_s in lengths_s.items()
            if form.fullmatch(cells[row]) and not _DAY_FRACTION.fullmatch(cells[row])
        }
        if not own:
            continue
        typical_s = statistics.median_low(own.values())
        row = next(row for row, length_s in own.items() if length_s == typical_s)
        in_minutes = all(_MINUTES.fullmatch(cells[row]) for row in own)
        if form is _BARE and typical_s > MAX_TYPICAL_BESIDE_FPS_S and fps(row):
            cause = "which may be a count of frames; if so, call the column frames"
        elif typical_s > MAX_TYPICAL_S:
            cause = "too long for a typical ad; write half a minute as 30 or 0:00:30"
        elif form is _BARE and (in_minutes or (min(own.values()) < 1 and typical_s < 2)):
            cause = "too short for a typical ad; write half a minute as 30 or 0:30"
        else:
            continue
        message = f"{cells[row]!r} reads as {typical_s:g} s, {cause}. {_WITH_UNIT} {typical_s:g}s."
        rows.complain(row, "duration", message)
