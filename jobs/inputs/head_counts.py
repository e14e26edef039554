"""Read head counts: for each second of a recording, how many are there, and how many watch."""

import pandas as pd

from hpe.jobs.inputs import numbers, sheet
from hpe.jobs.inputs.headings import Layout
from hpe.jobs.inputs.problems import Problems
from hpe.jobs.locations import Location

HEAD_COUNTS = Layout(
    "a table of head counts",
    "",
    ("recording_id", "second", "people"),
    {"recording_id": "recording clip", "second": "", "people": "present", "watching": "attentive"},
)


def read(location: Location) -> pd.DataFrame:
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
