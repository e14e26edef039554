"""How much of what was logged could be measured, and which homes have a problem."""

import pandas as pd

from hpe.jobs.metrics.uncertainty import ratio

MAX_DARK_SHARE = 0.1
MAX_LOST_SHARE = 0.02
MIN_FACE_PX = 18


def funnel(airings: pd.DataFrame, exposures: pd.DataFrame) -> pd.Series:
    return pd.Series(
        {
            "logged": len(airings),
            "recorded": (airings.recorded_s > 0).sum(),
            "measurable": (airings.measured_s > 0).sum(),
            "present": (airings.present_s > 0).sum(),
            "attended": exposures.airing_id[exposures.attended].nunique(),
        }
    )


def homes(
    sessions: pd.DataFrame, recordings: pd.DataFrame, failed_sessions: pd.DataFrame
) -> pd.DataFrame:
    own = sessions.groupby("household_id")
    sums = own[["duration_s", "skipped_s", "dark_s", "lost_s", "viewers"]].sum()
    decoded_s = sums.duration_s - sums.skipped_s
    failed = (recordings.status == "failed").groupby(recordings.household_id).sum()
    table = pd.DataFrame(
        {
            "hours": sums.duration_s / 3600,
            "dark_share": ratio(sums.dark_s, decoded_s),
            "lost_share": ratio(sums.lost_s, decoded_s),
            "face_px": own.face_px.median(),
            "failed_recordings": failed.reindex(sums.index, fill_value=0),
        }
    )
    flags = pd.DataFrame(
        {
            "dark or covered": table.dark_share > MAX_DARK_SHARE,
            "gaps": table.lost_share > MAX_LOST_SHARE,
            "tiny faces": table.face_px < MIN_FACE_PX,
            "failed recordings": table.failed_recordings > 0,
            "not aggregated": sums.index.isin(failed_sessions.household_id),
            "nobody seen": (sums.viewers == 0) & (decoded_s > sums.lost_s),
        }
    )
    problems = [", ".join(flags.columns[row]) or None for row in flags.to_numpy(bool)]
    return table.assign(problems=pd.array(problems, "str")).reset_index()
