"""What was on one session's screen: its airings, their breaks, and the programme around them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hpe.jobs.schedule.matching import DETAILS, LABELS, Matcher
from hpe.schemas.settings import Ads
from hpe.schemas.slots import slots

SAME_START_S = 1.0
"""An ad logged twice within this time aired once. Logs repeat one that spans two files."""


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
        cut_short=None,
        twins=pd.Series(index=rows.index, dtype="str"),
        uncounted=pd.Series(index=rows.index, dtype="str"),  # why the sound rules it out
        spot_id=pd.array([f"{spot:016x}" for spot in matcher.spots[matches["row"]]], "str"),
        logged_s=rows.start_s.where(rows.wall_clock),
        **{name: matches[name] for name in ("start_s", "from_s", "to_s", "tuned")},
    )


def arrange(rows: pd.DataFrame, session_s: float, settings: Ads) -> Schedule:
    rows = rows.sort_values(
        ["ad_id", "start_s", "from_s", "duration_s", "spot_id"], ignore_index=True
    )
    repeats = (rows.ad_id == rows.ad_id.shift()) & (rows.start_s.diff() <= SAME_START_S)
    rows["airing"] = (~repeats).cumsum()
    rows = rows.drop_duplicates(["airing", "tuned"]).sort_values(["tuned", "start_s", "ad_id"])
    rows = _with_breaks(rows, settings)
    rows["to_s"] = np.minimum(rows.start_s + rows.duration_s, rows.to_s)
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
    rows = rows.assign(end_s=rows.start_s + rows.duration_s)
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
