"""The columns of `airings` that follow from an airing's time, its session and its log's row."""

import json
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa

from hpe.jobs.inputs import timestamps
from hpe.jobs.schedule.layout import Session
from hpe.schemas.arrow import Columns
from hpe.schemas.slots import DAYPARTS
from hpe.schemas.tables import LABELS


def dayparts(utc_s: pd.Series, utc_offset_s: pd.Series | float) -> pd.Series:
    hours = (utc_s + utc_offset_s) % 86_400 / 3600
    names = np.array(list(DAYPARTS.values()))[np.searchsorted(list(DAYPARTS), hours, "right") - 1]
    return pd.Series(names, utc_s.index, "str").where(hours.notna())


def offset_in_zone(utc_s: float, local_date: str | None, zone_name: str) -> float | None:
    """Return the zone's UTC offset at a time, unless the time's stored date shows another zone."""
    local = datetime.fromtimestamp(utc_s, timestamps.zone(zone_name))
    return timestamps.utc_offset_s(local) if local.date().isoformat() == local_date else None


def of_session(airings: pd.DataFrame, session: Session) -> pd.DataFrame:
    """Fill in the channel and the daypart where the log gives none."""
    began_s = np.nan if session.start_s is None else session.start_s
    # Either the manifest or the log may be kept in UTC, so the one that is not comes first.
    own_s = session.utc_offset_s
    offset_s = own_s or airings.utc_offset_s.fillna(np.nan if own_s is None else 0)
    later_files_s = [recording.offset_s for recording in session.recordings[1:]]
    files = np.searchsorted(later_files_s, airings.start_s, "right")
    channels = pd.Series([session.recordings[n].channel for n in files], airings.index, "str")
    return airings.assign(
        daypart=airings.daypart.fillna(dayparts(airings.start_s + began_s, offset_s)),
        channel=airings.channel.fillna(channels),
    )


def as_logged(airings: Columns) -> Columns:
    """Keep the log's own labels apart. The store fills in the creatives', which may change."""
    return airings | {f"logged_{name}": airings[name] for name in LABELS}


def with_other_columns(airings: pa.Table, others: pd.Series) -> pa.Table:
    """Add the log's other columns. `others` has each row's, as JSON."""
    known = {text: json.loads(text) for text in others.dropna().unique()}
    each = [known.get(text, {}) for text in others]
    for name in sorted({name for own in known.values() for name in own}):
        airings = airings.append_column(name, pa.array([o.get(name) for o in each], pa.string()))
    return airings
