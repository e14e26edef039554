"""How much of what was logged could be measured, and which homes have a problem."""

import pandas as pd

from hpe.jobs.metrics.uncertainty import NOBODY, ratio
from hpe.schemas.tallies import FUNNEL, GAZE_COUNTS, SUMMED

MAX_DARK_SHARE = 0.1
MAX_LOST_SHARE = 0.02
MAX_UNLOGGED_SHARE = 0.1
MIN_FACE_PX = 18
MAX_GAZE_OFFSET_DEG = 14
"""Gaze that rests further from the screen than this suggests a camera that is not on it."""


def gaze_flags(sessions: pd.DataFrame) -> dict[str, pd.Series]:
    """Return `GAZE_COUNTS` for each row of the `sessions` table."""
    offset = sessions.gaze_offset_deg
    flags = offset.notna(), offset > MAX_GAZE_OFFSET_DEG, offset < -MAX_GAZE_OFFSET_DEG
    return dict(zip(GAZE_COUNTS, flags, strict=True))


def misplaced_cameras(sums: pd.DataFrame) -> pd.DataFrame:
    """Flag the homes whose gaze rests off the screen in most sessions, from `GAZE_COUNTS`."""
    return pd.DataFrame(
        {
            "camera may be below the screen": 2 * sums.gazing_above > sums.with_gaze,
            "camera may be above the screen": 2 * sums.gazing_below > sums.with_gaze,
        }
    )


def funnel(tally: pd.DataFrame) -> pd.DataFrame:
    """Return how many airings reached each stage, from being logged to being attended."""
    return tally[FUNNEL].sum().astype(int).rename_axis("stage").reset_index(name="airings")


def not_counted(tally: pd.DataFrame) -> pd.DataFrame:
    counts = tally.groupby("reason").logged.sum().astype(int)
    return counts.sort_values(ascending=False, kind="stable").reset_index(name="airings")


def why_unrated(tally: pd.DataFrame) -> pd.DataFrame:
    """Return the ads at which no viewer was seen, each with the furthest that an airing got."""
    rated = tally.ad_id[tally.present > 0]
    rows = tally[~tally.ad_id.isin(rated)]
    rows = rows.assign(reason=rows.reason.fillna(NOBODY), is_measured=rows.measurable > 0)
    rows = rows.sort_values(["ad_id", "is_measured", "recorded", "logged", "reason"])
    return rows.drop_duplicates("ad_id", keep="last")[["ad_id", "reason"]].reset_index(drop=True)


def problem_counts(listed: pd.DataFrame) -> pd.DataFrame:
    """Count the `homes` that have each problem, without saying which they are."""
    counts = listed.problems.dropna().str.split(", ").explode().astype("str").value_counts()
    return counts.sort_index().rename_axis("problem").reset_index(name="homes")


def homes(sessions: pd.DataFrame, failed_homes: list[str]) -> pd.DataFrame:
    """`sessions` is the tally of that name. `failed_homes` have a session that was left out."""
    sums = sessions.groupby("household_id")[SUMMED["sessions"].amounts].sum()
    decoded_s = sums.duration_s - sums.skipped_s
    faces = sessions[["household_id", "face_px"]].loc[
        sessions.index.repeat(sessions.rows.astype(int))
    ]
    table = pd.DataFrame(
        {
            "hours": sums.duration_s / 3600,
            "dark_share": ratio(sums.dark_s, decoded_s),
            "lost_share": ratio(sums.lost_s, decoded_s),
            "face_px": faces.groupby("household_id").face_px.median(),
            "unlogged_hours": sums.unlogged_s / 3600,
            "failed_recordings": sums.failed_recordings.astype(int),
        }
    )
    flags = pd.DataFrame(
        {
            "dark or covered": table.dark_share > MAX_DARK_SHARE,
            "gaps": table.lost_share > MAX_LOST_SHARE,
            "tiny faces": table.face_px < MIN_FACE_PX,
            "failed recordings": table.failed_recordings > 0,
            "channel without a log": sums.unlogged_s > MAX_UNLOGGED_SHARE * sums.duration_s,
            "not aggregated": sums.index.isin(failed_homes),
            "nobody seen": (sums.viewers == 0) & (decoded_s > sums.lost_s),
        }
    ).join(misplaced_cameras(sums))
    problems = [", ".join(flags.columns[row]) or None for row in flags.to_numpy(bool)]
    return table.assign(problems=pd.array(problems, "str")).reset_index()
