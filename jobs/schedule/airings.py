"""Rows of `airings`: what was on a session's screen, in which break, and what nobody was shown."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from hpe.jobs.schedule.layout import PlacedRecording, Session
from hpe.jobs.schedule.matching import DETAILS, LABELS, MATCH, Matcher
from hpe.schemas import paths, tables
from hpe.schemas.arrow import Columns, table_of
from hpe.schemas.settings import Ads
from hpe.schemas.slots import DAYPARTS, slots

SAME_START_S = 1.0
"""An ad logged twice within this time aired once. Logs repeat one that spans two files."""

WHOLE_SECOND_S = 0.3
"""A recording this near to a whole number of seconds is of an ad of that length."""


@dataclass(frozen=True)
class Schedule:
    airings: pd.DataFrame
    pieces: pd.DataFrame
    """When each `airing` was on screen, `from_s` and `to_s`: one piece, unless the home zapped.

    A piece is `overrun` if it ends because the log's next ad began, and not by the home's doing.
    """


def logged(matcher: Matcher, matches: np.ndarray) -> pd.DataFrame:
    """Join a session's matches to their rows of the log."""
    rows = matcher.rows.iloc[matches["row"]]
    return rows[[*LABELS, *DETAILS, "wall_clock"]].assign(
        source="log",
        heard_s=np.nan,
        speed=1.0,
        cut_short=None,
        twins=pd.Series(index=rows.index, dtype="str"),
        uncounted=pd.Series(index=rows.index, dtype="str"),  # why the sound rules it out
        spot_id=pd.array([f"{spot:016x}" for spot in matcher.spots[matches["row"]]], "str"),
        logged_s=rows.start_s.where(rows.wall_clock),
        **{name: matches[name] for name in MATCH.names or () if name != "row"},
    )


def arrange(rows: pd.DataFrame, session_s: float, settings: Ads) -> Schedule:
    rows = rows.sort_values(
        ["ad_id", "start_s", "from_s", "duration_s", "spot_id"], ignore_index=True
    )
    repeats = (rows.ad_id == rows.ad_id.shift()) & (rows.start_s.diff() <= SAME_START_S)
    rows["airing"] = (~repeats).cumsum()
    rows = rows.drop_duplicates(["airing", "tuned"]).sort_values(["tuned", "start_s", "ad_id"])
    rows = _with_breaks(rows, settings)
    rows["to_s"] = np.minimum(rows.end_s, rows.to_s)
    rows["from_s"] = np.maximum(rows.start_s, rows.from_s)
    # A row of offsets names this session, so it stays even if it is outside the footage.
    during = np.maximum(rows.from_s, 0) < np.minimum(rows.to_s, session_s)
    rows = rows[during | ~rows.wall_clock].sort_values(["from_s", "start_s", "ad_id"])
    on_screen = rows[(rows.from_s < rows.to_s) & rows.uncounted.isna()]
    together = on_screen.duplicated(["start_s", "from_s"], keep=False)
    rows["conflict"] = together.reindex(rows.index, fill_value=False)
    pieces = on_screen.assign(to_s=np.fmin(on_screen.to_s, on_screen.from_s.shift(-1)))[~together]
    following = on_screen.shift(-1)[~together]
    retuned = (pieces.tuned != following.tuned) & (pieces.tuned > 0) & (following.tuned > 0)
    pieces["overrun"] = (pieces.to_s < on_screen.to_s[~together]) & ~retuned
    airings = rows.drop_duplicates("airing").sort_values(["start_s", "ad_id"], ignore_index=True)
    number = pd.Index(airings.airing).get_indexer(pd.Index(pieces.airing))
    return Schedule(airings, pieces[["from_s", "to_s", "overrun"]].assign(airing=number))


def _with_breaks(rows: pd.DataFrame, settings: Ads) -> pd.DataFrame:
    rows = rows.assign(end_s=rows.start_s + rows.duration_s / rows.speed.fillna(1))
    ended_s = rows.groupby("tuned").end_s.cummax().groupby(rows.tuned).shift()
    opens = ~(rows.start_s - ended_s <= settings.break_gap_s)
    breaks = rows.assign(
        ended_s=ended_s.fillna(-np.inf),
        next_s=rows.groupby("tuned").start_s.shift(-1).fillna(np.inf),
    ).groupby(opens.cumsum())
    first_s, last_s = breaks.start_s.transform("min"), breaks.end_s.transform("max")
    programme = {
        "before_from_s": np.maximum(
            first_s - settings.programme_s, breaks.ended_s.transform("first")
        ),
        "before_to_s": first_s,
        "after_from_s": last_s,
        "after_to_s": np.minimum(last_s + settings.programme_s, breaks.next_s.transform("last")),
    }
    # Around one buyer's spots lie other ads, which must not pass for programme.
    is_known = breaks.lists_all_ads.transform("any")
    is_counted = is_known & rows.position.isna() & rows.slot.isna()
    counted_size = breaks.start_s.transform("size").where(is_known)
    rows = rows.assign(
        position=rows.position.mask(is_counted, breaks.cumcount() + 1),
        break_size=rows.break_size.fillna(counted_size),
        **{
            name: np.where(is_known, np.minimum(np.maximum(edge, rows.from_s), rows.to_s), 0)
            for name, edge in programme.items()
        },
    )
    return rows.assign(slot=slots(rows))


def daypart_of(utc_s: pd.Series, utc_offset_s: pd.Series | float) -> pd.Series:
    hours = (utc_s + utc_offset_s) % 86_400 / 3600
    names = np.array(list(DAYPARTS.values()))[np.searchsorted(list(DAYPARTS), hours, "right") - 1]
    return pd.Series(names, utc_s.index, "str").where(hours.notna())


def with_session_labels(airings: pd.DataFrame, session: Session) -> pd.DataFrame:
    """Fill in the channel and the daypart where the log gives none."""
    began_s = np.nan if session.start_s is None else session.start_s
    # Either the manifest or the log may be kept in UTC, so the one that is not comes first.
    own_s = session.utc_offset_s
    offset_s = own_s or airings.utc_offset_s.fillna(np.nan if own_s is None else 0)
    later_files_s = [recording.offset_s for recording in session.recordings[1:]]
    files = np.searchsorted(later_files_s, airings.start_s, "right")
    channels = pd.Series([session.recordings[n].channel for n in files], airings.index, "str")
    return airings.assign(
        daypart=airings.daypart.fillna(daypart_of(airings.start_s + began_s, offset_s)),
        channel=airings.channel.fillna(channels),
    )


def as_logged(airings: Columns) -> Columns:
    """Keep the log's own labels apart. The store fills in the creatives', which may change."""
    return airings | {f"logged_{name}": airings[name] for name in tables.LABELS}


def with_other_columns(airings: pa.Table, others: pd.Series) -> pa.Table:
    """Add the log's other columns. `others` has each row's, as JSON."""
    known = {text: json.loads(text) for text in others.dropna().unique()}
    each = [known.get(text, {}) for text in others]
    for name in sorted({name for cells in known.values() for name in cells}):
        airings = airings.append_column(name, pa.array([o.get(name) for o in each], pa.string()))
    return airings


def _row(session: Session, recording: PlacedRecording) -> dict[str, object]:
    length_s = recording.duration_s
    is_whole = round(length_s) > 0 and abs(length_s - round(length_s)) <= WHOLE_SECOND_S
    return dict(recording.ad) | {
        "spot_id": paths.digest(session.session_id, recording.recording_id),
        "source": "manifest",
        "wall_clock": False,
        "lists_all_ads": False,
        "start_s": recording.offset_s,
        "duration_s": float(round(length_s)) if is_whole else length_s,
        "from_s": recording.offset_s,
        "to_s": recording.offset_s + length_s,
        "tuned": 0,
    }


def with_stated_ads(logged: pd.DataFrame, session: Session) -> pd.DataFrame:
    """Add to the rows of `logged`. A log knows better when an ad began, so it wins."""
    from_s = logged.start_s.clip(lower=logged.from_s)
    to_s = (logged.start_s + logged.duration_s).clip(upper=logged.to_s)
    rows = [
        _row(session, recording)
        for recording in session.recordings
        if recording.ad
        and recording.duration_s
        and not (
            (from_s < recording.offset_s + recording.duration_s) & (to_s > recording.offset_s)
        ).any()
    ]
    if not rows:
        return logged
    if session.start_s is not None:  # without times, the files' order need not be that of viewing
        rows = [
            row | {"position": turn, "break_size": len(rows)} for turn, row in enumerate(rows, 1)
        ]
    types = logged.dtypes.to_dict() | {"spot_id": "str"}  # without rows, it has no type
    stated = pd.DataFrame(rows, columns=logged.columns).astype(types)
    return pd.concat([logged.astype(types), stated], ignore_index=True)


def _columns(matcher: Matcher, index: np.ndarray, reason: str) -> Columns:
    logged = matcher.rows.iloc[index]
    spots = [f"{spot:016x}" for spot in matcher.spots[index]]
    when = pd.to_datetime(logged.start_s.where(logged.wall_clock), unit="s", utc=True)
    dayparts = daypart_of(logged.start_s.where(logged.wall_clock), logged.utc_offset_s)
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
    return with_other_columns(table_of(as_logged(columns), tables.AIRINGS), columns["others"])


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
