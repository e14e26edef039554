"""Read what the job is checked against: coded seconds, and counts of heads."""

import pandas as pd

from hpe.jobs.inputs import headings, numbers, sheet
from hpe.jobs.inputs.headings import Layout
from hpe.jobs.inputs.sheet import Problems
from hpe.jobs.locations import Location
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Inputs

STATES = ["attentive", "away", "absent", "unmeasured"]
_OF_THE_REVIEW = {"watching": "attentive", "not watching": "away"}
MAX_SPAN_S = 86_400

HEAD_COUNTS = Layout(
    "a table of head counts",
    "",
    ("recording_id", "second", "people"),
    {"recording_id": "recording clip", "second": "", "people": "present", "watching": "attentive"},
)


def coded_seconds(location: Location, settings: Inputs) -> pd.DataFrame:
    problems = Problems()
    rows = sheet.read(location, headings.CODED_SECONDS, settings.truth_columns, problems)
    if not ("second" in rows.columns or rows.columns.keys() >= {"start", "end"}):
        raise InputError(f"{rows.name} needs the column second, or the columns start and end.")
    rows.require("recording_id", "seat")
    rows.check_ids(("recording_id", "seat", "ad_id"))
    mark = numbers.decimal_mark(rows, ("second", "start", "end", "x", "y"))

    def seconds(row: int) -> range:
        """A span has the seconds of which it covers most."""
        if "second" in rows.columns:
            if (value := numbers.seconds(rows["second"][row], mark)) < 0 or value != int(value):
                raise ValueError("is not a whole second, counted from 0.")
            return range(int(value), int(value) + 1)
        start_s, end_s = (numbers.seconds(rows[name][row], mark) for name in ("start", "end"))
        if not 0 <= start_s < end_s <= MAX_SPAN_S:
            raise ValueError("is not after its start, and within a day of the first frame.")
        return range(int(start_s + 0.5), int(end_s + 0.5))

    def state(row: int) -> str:
        word = rows["state"][row].casefold()
        if (word := _OF_THE_REVIEW.get(word, word)) not in STATES:
            raise ValueError(f"is none of {', '.join(STATES)}.")
        return word

    states = rows.parsed("state", state)
    there = [row for row, word in enumerate(states) if word in STATES[:2] or rows["x"][row]]
    there = there if rows.columns.keys() & {"x", "y"} else []
    timed_by = "second" if "second" in rows.columns else "end"

    def place(column: str) -> pd.Series:
        values = rows.parsed(column, lambda row: numbers.number(rows[column][row], mark), there)
        return pd.Series(values, dtype=float)

    table = pd.DataFrame(
        {
            "recording_id": rows["recording_id"],
            "second": rows.parsed(timed_by, seconds),
            "seat": rows["seat"],
            "x": place("x"),
            "y": place("y"),
            "state": states,
            "ad_id": pd.array([text or None for text in rows["ad_id"]], "str"),
        }
    )
    table = (
        table.explode("second").dropna(subset="second").astype({"second": int}).drop_duplicates()
    )
    for row in table.index[table.duplicated(["recording_id", "second", "seat"])].unique():
        rows.complain(row, "seat", "is coded twice for this second, in different ways.")
    problems.raise_any()
    table = table.reset_index(drop=True)
    places = table.groupby(["recording_id", "seat"])[["x", "y"]].ffill()
    return table.assign(x=places.x, y=places.y)


def head_counts(location: Location) -> pd.DataFrame:
    """`watching` is NaN where it was left empty."""
    problems = Problems()
    rows = sheet.read(location, HEAD_COUNTS, {}, problems)
    rows.require("recording_id")
    rows.check_ids(["recording_id"])
    mark = numbers.decimal_mark(rows, ("second", "people", "watching"))

    def counts(column: str) -> pd.Series:
        def count(row: int) -> float | None:
            if column == "watching" and numbers.is_nothing(rows[column][row]):
                return None
            value = numbers.number(rows[column][row], mark)
            if value < 0 or value != int(value):
                raise ValueError("is not a whole number from 0 upwards.")
            return value

        return pd.Series(rows.parsed(column, count), dtype=float)

    columns = {name: counts(name) for name in ("second", "people", "watching")}
    table = pd.DataFrame({"recording_id": rows["recording_id"], **columns}).drop_duplicates()
    for row in table.index[table.duplicated(["recording_id", "second"]) & table.second.notna()]:
        rows.complain(row, "second", "is counted twice, in different ways.")
    for row in table.index[table.watching > table.people]:
        rows.complain(row, "watching", "is more than the people who are there.")
    problems.raise_any()
    return table.astype({"second": int}).reset_index(drop=True)
