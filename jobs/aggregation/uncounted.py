"""Rows of `airings` for logged ads that could not be set against any footage."""

import numpy as np
import pandas as pd
import pyarrow as pa

from hpe.jobs.schedule import labels
from hpe.jobs.schedule.layout import Session
from hpe.jobs.schedule.matching import LABELS, Matcher
from hpe.schemas import paths, tables
from hpe.schemas.arrow import Columns, table_of
from hpe.schemas.slots import slots


def _columns(matcher: Matcher, index: np.ndarray, reason: str) -> Columns:
    logged = matcher.rows.iloc[index]
    spots = [f"{spot:016x}" for spot in matcher.spots[index]]
    when = pd.to_datetime(logged.start_s.where(logged.wall_clock), unit="s", utc=True)
    dayparts = labels.dayparts(logged.start_s.where(logged.wall_clock), logged.utc_offset_s)
    amounts = [name for name in tables.AIRINGS.names if name.endswith("_s") and name != "heard_s"]
    return (
        dict.fromkeys(tables.AIRINGS.names)
        | dict.fromkeys(amounts, 0.0)
        | {name: logged[name] for name in (*LABELS, "duration_s", "others")}
        | {"airing_id": spots, "spot_id": spots, "reason": reason, "source": "log"}
        | {"daypart": logged.daypart.fillna(dayparts), "slot": slots(logged)}
        | {"start_time": when.dt.round("ms"), "start_s": logged.start_s.mask(logged.wall_clock)}
    )


def _table(columns: Columns) -> pa.Table:
    return labels.with_other_columns(
        table_of(labels.as_logged(columns), tables.AIRINGS), columns["others"]
    )


def unmatched(matcher: Matcher, index: np.ndarray) -> pa.Table:
    return _table(_columns(matcher, index, "no recording"))


def of_failed_session(matcher: Matcher, session: Session) -> pa.Table:
    matches = matcher(session, session.duration_s)
    matches = matches[matcher.during(matches, session.duration_s)]
    matches = matches[np.unique(matches["row"], return_index=True)[1]]
    columns = _columns(matcher, matches["row"], "not aggregated")
    columns |= {name: getattr(session, name) for name in ("session_id", "household_id", "weight")}
    columns["start_s"] = matches["start_s"]
    columns["airing_id"] = [paths.digest(session.session_id, spot) for spot in columns["spot_id"]]
    return _table(columns)
