"""Numbers and lengths of time, as people and spreadsheets write them.

A `ValueError`'s message continues a sentence that begins with the cell's text.
"""

import math
import re
from collections.abc import Iterable

from hpe.jobs.inputs.sheet import Sheet

NOTHING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d\d)*(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_ORNAMENT = re.compile(r"[\s'\u2019$€£¥₹]|^[A-Z]{3}|[A-Z]{3}$")
_CLOCK = re.compile(r"(?:(\d+):)?(\d*):([0-5]\d(?:[.,]\d+)?)")
_TIMECODE = re.compile(r"(\d+)[:;]([0-5]\d)[:;]([0-5]\d)([:;])(\d\d\d?)")
_UNITS = re.compile(
    r"(?:pt)?(?:([\d.,]+) ?h(?:ours?|rs?)? ?)?(?:([\d.,]+) ?(?:m(?:in(?:ute)?s?)?|') ?)?"
    r"(?:([\d.,]+) ?(?:s(?:ec(?:ond)?s?)?\.?|\"|''|\u2033))?"
)


def is_nothing(text: str) -> bool:
    return text.casefold() in NOTHING


def _marks_shown(sheet: Sheet, columns: Iterable[str]) -> set[str]:
    marks = set()
    for column in columns:
        for text in set(sheet[column]):
            digits = _ORNAMENT.sub("", text)
            if re.fullmatch(r"[+-]?[\d.,]*[.,]\d+", digits) and not _EITHER_WAY.fullmatch(digits):
                last = max(".,", key=digits.rfind)
                marks.add(last if digits.count(last) == 1 else ".,".replace(last, ""))
    return marks


def decimal_mark(sheet: Sheet, columns: Iterable[str]) -> str | None:
    """Return the mark that the file's unmistakable numbers use, or None if they do not show it."""
    marks = _marks_shown(sheet, columns)
    if len(marks) == 1:
        return marks.pop()
    return "." if not marks and sheet.separator in (",", None) else None


def _doubtful(sheet: Sheet, column: str) -> tuple[list[str], list[str]]:
    """Return a column's numbers such as 1.200, and its whole ones."""
    texts = [_ORNAMENT.sub("", text) for text in set(sheet[column])]
    return list(filter(_EITHER_WAY.fullmatch, texts)), list(filter(str.isdecimal, texts))


def mark_of_totals(sheet: Sheet, column: str, others: Iterable[str]) -> str | None:
    """Return the decimal mark of money or counts, in which three digits are seldom decimals."""
    shown, doubtful = _marks_shown(sheet, [column]), _doubtful(sheet, column)[0]
    used = {text[-4] for text in doubtful}
    if shown or len(used) != 1:
        return shown.pop() if len(shown) == 1 else None
    # A workbook's own numbers come with a point, and without trailing zeros.
    if sheet.separator is None and used == {"."} and not any(t.endswith("0") for t in doubtful):
        return "."
    return None if decimal_mark(sheet, others) in used else ".,".replace(used.pop(), "")


def mark_of_weights(sheet: Sheet, column: str, others: Iterable[str]) -> str | None:
    """Return the decimal mark of weights, which are either all near 1 or all in the hundreds."""
    doubtful, whole = _doubtful(sheet, column)
    used, mark = {text[-4] for text in doubtful}, decimal_mark(sheet, [column, *others])
    if _marks_shown(sheet, [column]) or len(used) != 1:
        return decimal_mark(sheet, [column]) if doubtful else mark
    sign = used.pop()
    if sizes := [int(text) for text in whole if int(text)]:
        return ".,".replace(sign, "") if min(sizes) >= 100 else sign
    is_round = all(text.endswith("00") for text in doubtful)
    is_usual = sign == "." or sheet.separator == ";"
    return mark or (sign if is_usual and not is_round else None)


def number(text: str, mark: str | None) -> float:
    digits = _ORNAMENT.sub("", text).replace("\uff0e", ".").replace("\u2212", "-")
    if mark is None and _EITHER_WAY.fullmatch(digits):
        raise ValueError(
            "may have a decimal mark or a thousands mark. Write it without the latter."
        )
    for decimal in sorted(_GROUPED, key=lambda other: other != mark):
        if _GROUPED[decimal].fullmatch(digits) and (
            decimal == mark or not _EITHER_WAY.fullmatch(digits)
        ):
            digits = digits.replace(".,".replace(decimal, ""), "")
            break
    digits = digits.replace(",", ".")
    if not _PLAIN.fullmatch(digits) or not math.isfinite(float(digits)):
        raise ValueError("is not a number.")
    return float(digits)


def amount(text: str, mark: str | None) -> float | None:
    """Read an optional number that cannot be negative."""
    if is_nothing(text):
        return None
    if (value := number(text, mark)) < 0:
        raise ValueError("is negative.")
    return value


def seconds(
    text: str, mark: str | None, fps: float | None = None, is_length: bool = False
) -> float:
    """Read 90, 90s, 1m30s, :30, 1:30, 0:01:30.5 or a timecode, with or without a sign."""
    sign = -1 if text.startswith(("-", "\u2212")) else 1
    body = text.lstrip("+-\u2212").casefold()
    if found := _TIMECODE.fullmatch(body):
        return sign * timecode(found, fps, is_length)
    if found := _CLOCK.fullmatch(body):
        hours, minutes, rest = (float((part or "0").replace(",", ".")) for part in found.groups())
        if found[1] and minutes > 59:
            raise ValueError("has more than 59 minutes.")
        return sign * (3600 * hours + 60 * minutes + rest)
    found = _UNITS.fullmatch(body)
    parts = found.groups() if found and any(found.groups()) else (None, None, body)
    total = 0.0
    for part, unit in zip(parts, (3600, 60, 1), strict=True):
        if part is not None:
            try:
                # Times have milliseconds far more often than they have a thousands mark.
                total += unit * number(part, mark or ("," if "," in part else "."))
            except ValueError:
                raise ValueError("is not a time such as 30, 30s, 0:30 or 0:00:30.5.") from None
    return sign * total


def timecode(found: re.Match[str], fps: float | None, is_length: bool = False) -> float:
    """SMPTE 12M. A semicolon marks drop-frame counting."""
    if fps is None:
        raise ValueError("is a timecode, so give its frame rate: an fps column, or --timecode-fps.")
    hours, minutes, whole, frame = (int(found[part]) for part in (1, 2, 3, 5))
    nominal = round(fps)
    fractional = abs(fps - nominal * 1000 / 1001) < min(0.01, abs(fps - nominal))
    if frame >= nominal:
        raise ValueError(f"counts frame {frame}, at {fps:g} frames a second.")
    all_minutes = 60 * hours + minutes
    count = (60 * all_minutes + whole) * nominal + frame
    if found[4] == ";":
        if not fractional or nominal % 30:
            raise ValueError(
                f"is drop-frame, which needs 29.97 or 59.94 frames a second, not {fps:g}."
            )
        if is_length:  # drop-frame counting keeps to the clock, and a length skips no frame
            return 60 * all_minutes + whole + frame / fps
        if minutes % 10 and whole == 0 and frame < nominal // 15:
            raise ValueError("names a frame that drop-frame counting leaves out.")
        count -= nominal // 15 * (all_minutes - all_minutes // 10)
    return count / (nominal * 1000 / 1001 if fractional else fps)
