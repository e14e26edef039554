"""How much of what was logged could be measured and heard, and which homes have a problem."""

import pandas as pd

from hpe.jobs.metrics.database import Database
from hpe.jobs.metrics.uncertainty import NOBODY, ratio

MAX_DARK_SHARE = 0.1
MAX_LOST_SHARE = 0.02
MAX_UNLOGGED_SHARE = 0.1
MAX_UNSURE_SHARE = 0.5
STOPPED, MIN_STOPPED_DAYS = "stopped sending", 2
MIN_FACE_PX = 18
MAX_GAZE_OFFSET_DEG = 14
"""Gaze that rests further from the screen than this suggests a camera that is not on it."""
MIN_CLOCK_ERROR_S = 0.5
"""A clock that is out by less than this, at the start and at the end, is right."""

_FUNNEL = """
    SELECT count(*) AS logged, count_if(recorded_s > 0) AS recorded,
        count_if(measured_s > 0) AS measurable, count_if(present_s > 0) AS present,
        count_if(attended > 0) AS attended
    FROM airings WHERE selected
"""
_NOT_COUNTED = """
    SELECT reason, count(*) AS airings FROM airings WHERE selected AND NOT counted
    GROUP BY reason ORDER BY airings DESC, reason
"""
# Of an ad's airings, those that got furthest give the reason.
_UNRATED = """
    SELECT ad_id, arg_max(reason, (measurable > 0, recorded, logged, reason)) AS reason
    FROM (
        SELECT ad_id, coalesce(reason, $nobody) AS reason, count(*) AS logged,
            count_if(recorded_s > 0) AS recorded, count_if(measured_s > 0) AS measurable,
            count_if(present_s > 0) AS present
        FROM airings WHERE selected GROUP BY ALL
    )
    GROUP BY ad_id HAVING sum(present) = 0 ORDER BY ad_id
"""
# An ambiguous airing has a row for each creative that it fits, and counts once.
_LISTENED = "airings WHERE selected AND heard_s IS NOT NULL AND (twins IS NULL OR ad_id < twins)"
_HEARD = f"""
    SELECT count_if(heard_s > 0 AND twins IS NULL) AS heard,
        count_if(source = 'sound' AND twins IS NULL) AS only_heard,
        count_if(cut_short AND twins IS NULL) AS cut_short,
        count(twins) AS ambiguous, count_if(heard_s = 0) AS not_heard
    FROM {_LISTENED}
"""
_UNHEARD = f"""
    SELECT ad_id, count(*) AS not_heard, count_if(counted)::BIGINT AS still_counted
    FROM {_LISTENED} AND heard_s = 0 GROUP BY ad_id ORDER BY not_heard DESC, ad_id
"""


def of_airings(db: Database) -> dict[str, pd.DataFrame]:
    """Return the report's tables of how many airings reached each stage, and why not the rest."""

    def counts(query: str, of_what: str) -> pd.DataFrame:
        return (
            db.frame(query)
            .melt(var_name=of_what, value_name="airings")
            .fillna(0)
            .astype({"airings": int})
        )

    return {
        "funnel": counts(_FUNNEL, "stage"),
        "not_counted": db.frame(_NOT_COUNTED),
        "unrated": db.frame(_UNRATED, nobody=NOBODY),
        "heard": counts(_HEARD, "kind"),
        "unheard_ads": db.frame(_UNHEARD),
    }


def has_wrong_clock(sessions: pd.DataFrame) -> pd.Series:
    at_start_s = sessions.clock_correction_s
    at_end_s = at_start_s + sessions.clock_drift_s_per_h * sessions.duration_s / 3600
    return (at_start_s.abs() >= MIN_CLOCK_ERROR_S) | (at_end_s.abs() >= MIN_CLOCK_ERROR_S)


def clocks(sessions: pd.DataFrame) -> pd.DataFrame:
    """Count the sessions by their clock's error. One that could not be fitted has none."""
    rows = sessions[sessions.audible_s.notna()]
    errors = rows[["clock_correction_s", "clock_drift_s_per_h"]].where(
        has_wrong_clock(rows), 0, axis=0
    )
    errors = errors.where(rows.clock_ads.notna(), axis=0).rename(
        columns=lambda n: n.removeprefix("clock_")
    )
    keys = errors.columns.tolist()
    counts = errors.assign(sessions=1, silent=rows.audible_s == 0).groupby(keys, dropna=False).sum()
    return counts.reset_index().sort_values(keys, key=abs, ascending=False, ignore_index=True)


def misplaced_cameras(sessions: pd.DataFrame) -> pd.DataFrame:
    """Flag the homes whose gaze rests off the screen in most sessions."""
    offset = sessions.gaze_offset_deg
    flags = {
        "camera may be below the screen": offset > MAX_GAZE_OFFSET_DEG,
        "camera may be above the screen": offset < -MAX_GAZE_OFFSET_DEG,
    }
    counts = pd.DataFrame(flags).groupby(sessions.household_id).sum()
    return counts.gt(offset.groupby(sessions.household_id).count() / 2, axis=0)


def problem_counts(listed: pd.DataFrame) -> pd.DataFrame:
    """Count the `homes` that have each problem, without saying which they are."""
    counts = listed.problems.dropna().str.split(", ").explode().astype("str").value_counts()
    return counts.sort_index().rename_axis("problem").reset_index(name="homes")


def counted(sessions: pd.DataFrame) -> pd.DataFrame:
    """Return the sessions that put their home in the tabulation of their date."""
    return sessions[(sessions.measured_s > 0) & (sessions.weight > 0)]


def in_tabulation(sessions: pd.DataFrame) -> pd.DataFrame:
    each = counted(sessions).groupby("date").household_id.nunique()
    return (
        each.reindex(sorted(set(sessions.date)), fill_value=0)
        .rename_axis("date")
        .reset_index(name="homes")
    )


def _have_stopped(sessions: pd.DataFrame) -> pd.Series:
    """Flag the homes that have been silent for longer than is usual for them, or else for the
    panel. Where most homes come only once, as in a copy test, none has stopped."""
    days = sessions[["household_id"]].assign(day=pd.to_datetime(sessions.date))
    days = days.drop_duplicates().sort_values("day")
    usual = days.groupby("household_id").day.diff().dt.days.groupby(days.household_id).median()
    silent = (days.day.max() - days.groupby("household_id").day.max()).dt.days
    is_a_panel = usual.notna().mean() >= 1 / 2
    return (silent >= MIN_STOPPED_DAYS) & (silent > usual.fillna(usual.median())) & is_a_panel


def homes(sessions: pd.DataFrame, failed_homes: list[str]) -> pd.DataFrame:
    """`sessions` also count their `failed_recordings`. `failed_homes` had a session left out."""
    amounts = ["duration_s", "skipped_s", "dark_s", "lost_s", "unlogged_s", "unsure_s", "viewers"]
    sums = sessions.groupby("household_id")[[*amounts, "failed_recordings"]].sum()
    decoded_s = sums.duration_s - sums.skipped_s
    table = pd.DataFrame(
        {
            "last_seen": sessions.groupby("household_id").date.max(),
            "hours": sums.duration_s / 3600,
            "dark_share": ratio(sums.dark_s, decoded_s),
            "lost_share": ratio(sums.lost_s, decoded_s),
            "face_px": sessions.face_px.round(1).groupby(sessions.household_id).median(),
            "unlogged_hours": sums.unlogged_s / 3600,
            "failed_recordings": sums.failed_recordings.astype(int),
        }
    )
    flags = pd.DataFrame(
        {
            STOPPED: _have_stopped(sessions),
            "TV off or not heard": sessions.tv_off.eq(True).groupby(sessions.household_id).mean()
            > 1 / 2,
            "dark or covered": table.dark_share > MAX_DARK_SHARE,
            "gaps": table.lost_share > MAX_LOST_SHARE,
            "tiny faces": table.face_px < MIN_FACE_PX,
            "failed recordings": table.failed_recordings > 0,
            "channel without a log": sums.unlogged_s > MAX_UNLOGGED_SHARE * sums.duration_s,
            "not aggregated": sums.index.isin(failed_homes),
            "unsure who is a person": sums.unsure_s > MAX_UNSURE_SHARE * decoded_s,
            "nobody seen": (sums.viewers == 0) & (decoded_s > sums.lost_s),
        }
    ).join(misplaced_cameras(sessions))
    problems = [", ".join(flags.columns[row]) or None for row in flags.to_numpy(bool)]
    return table.assign(problems=pd.array(problems, "str")).reset_index()
