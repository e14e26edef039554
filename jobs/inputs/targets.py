"""Read a population's shares, to which the homes are weighted."""

from collections import defaultdict

from hpe.jobs.inputs import headings, numbers, sheet
from hpe.jobs.inputs.sheet import Problems
from hpe.jobs.locations import Location
from hpe.schemas.index import Shares
from hpe.schemas.settings import Inputs

_LAYOUT = headings.Layout(
    "a table of targets",
    "",
    ("column", "value", "share"),
    {"column": "variable dimension", "value": "category level", "share": "target percent"},
)
ROUNDING = 0.015


def read(location: Location, settings: Inputs, problems: Problems) -> Shares:
    """A column's shares may sum to 1 or to 100. No location gives no targets."""
    if location == "":
        return {}
    rows = sheet.read(location, _LAYOUT, {}, problems)
    rows.require("column", "value")

    def share(row: int) -> float:
        text = rows["share"][row]
        # No share is in the thousands, so any mark is a decimal one.
        value = numbers.number(text.removesuffix("%").replace(",", "."), ".")
        if value <= 0:
            raise ValueError("is not above 0. To leave homes out, give them a weight of 0.")
        return value / (100 if text.endswith("%") else 1)

    found: Shares = defaultdict(dict)
    names: dict[str, str] = {}
    for row, amount in enumerate(rows.parsed("share", share)):
        column, value = rows["column"][row], rows["value"][row]
        of_column = found[names.setdefault(headings.plain(column), column)]
        if value.casefold() in map(str.casefold, of_column):
            rows.complain(row, "value", f"is given twice for {column}.")
        of_column[value] = amount or 0
    for column, shares in found.items() if not problems else ():
        total = sum(shares.values())
        if min(abs(total - 1), abs(total / 100 - 1)) > ROUNDING:
            problems.add(f"The targets for {column} sum to {total:g}, and not to 1 or to 100.")
        found[column] = {value: amount / total for value, amount in shares.items()}
    return dict(found)
