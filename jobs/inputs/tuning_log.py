"""Read a tuning log, which says when each home showed which channel, into `rows.TUNING_LOG`."""

from datetime import datetime

import numpy as np
import pandas as pd

from hpe.jobs import locations
from hpe.jobs.inputs import headings, numbers, sheet, timestamps
from hpe.jobs.inputs.sheet import Problems
from hpe.jobs.locations import Location
from hpe.schemas.settings import Inputs

MAX_OVERLAP_S = 1.0


def read(location: Location, settings: Inputs, problems: Problems) -> pd.DataFrame:
    rows = sheet.read(location, headings.TUNING_LOG, settings.tuning_columns, problems)
    froms, tos, days, zones, delays = (rows[c] for c in ("from", "to", "date", "timezone", "delay"))
    order = settings.date_order or timestamps.proven_order({*froms, *tos, *days})
    calendar = timestamps.Calendar(settings.timezone, order)
    mark = numbers.decimal_mark(rows, ["delay"])
    rows.check_ids(("household_id", "channel"))
    next_day = timestamps.rows_past_midnight(rows, "from", froms, rows["household_id"])
    starts = rows.parsed(
        "from",
        lambda row: calendar.moment(froms[row], days[row], zones[row], None, row in next_day),
    )

    def end(row: int) -> float:
        start: datetime | None = starts[row]
        assert start is not None
        end_s = calendar.end(tos[row], start, days[row], zones[row], None).timestamp()
        if end_s < start.timestamp():
            raise ValueError("is before the start.")
        return end_s

    def delay(row: int) -> float:
        return 0 if numbers.is_nothing(delays[row]) else numbers.seconds(delays[row], mark)

    rows.require("household_id", "channel")
    begun = [row for row, start in enumerate(starts) if start]
    table = pd.DataFrame(
        {
            "log_path": locations.identity(location),
            "utc_offset_s": [timestamps.utc_offset_s(start) if start else 0 for start in starts],
            "household_id": rows["household_id"],
            "channel": rows["channel"],
            "from_s": np.array([start and start.timestamp() for start in starts], float),
            "to_s": np.array(rows.parsed("to", end, begun), float),
            "delay_s": np.array(rows.parsed("delay", delay), float),
        }
    )
    table = table.drop_duplicates().sort_values(["household_id", "from_s", "to_s"])
    following = table.groupby("household_id").from_s.shift(-1)
    for row in table.index[table.to_s > following + MAX_OVERLAP_S]:
        rows.complain(row, "to", f"{tos[row]!r} is after the home's next row begins.")
    return table.assign(to_s=np.fmin(table.to_s, following)).reset_index(drop=True)
