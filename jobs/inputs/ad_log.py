"""Read an ad log into rows of `rows.AD_LOG`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hpe.jobs import locations
from hpe.jobs.inputs import completeness, headings, sheet, spot_labels, statuses
from hpe.jobs.inputs.ad_times import Times
from hpe.jobs.inputs.problems import Problems
from hpe.jobs.inputs.sheet import Sheet
from hpe.jobs.locations import Location
from hpe.schemas.errors import InputError
from hpe.schemas.rows import AUDIENCES, EVERYONE
from hpe.schemas.settings import Inputs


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
    skipped, has_status = statuses.read(rows)
    ads = [row for row, reason in enumerate(skipped) if not reason]
    rows.check_ids(("ad_id", *AUDIENCES), ads)
    kinds, audiences = _audiences(rows, ads)
    times = Times(rows, settings, ads, [name.casefold() for name in audiences])
    starts, lengths = rows.parsed("start", times.start_s, ads), times.lengths_s(ads)
    for row, reason in enumerate(skipped):
        if reason:  # such a row may well have no time
            starts[row], lengths[row] = times.leniently(row)
    for row in ads:
        if not rows["ad_id"][row]:
            rows.complain(row, "ad_id", "is empty. If this is no ad, mark it in a type column.")
    table = pd.DataFrame(
        {
            "log_path": locations.identity(location),
            "said_aired": has_status,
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
