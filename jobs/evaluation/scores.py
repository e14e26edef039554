"""Accuracy and error of predicted angles (Wu 2015, section 5.1.2)."""

import numpy as np
import pandas as pd

STEP_DEG = 15


def errors(rows: pd.DataFrame, *angles: str) -> pd.DataFrame:
    """Return each angle's absolute error. `rows` has `yaw` and `found_yaw`, and so on."""
    return pd.DataFrame(
        {a: ((rows[f"found_{a}"] - rows[a] + 180) % 360 - 180).abs() for a in angles}
    )


def pose_scores(rows: pd.DataFrame, exact: pd.DataFrame) -> dict[str, float]:
    """`exact` says, for `yaw` and `tilt`, whether each answer is of the right class."""
    mean = errors(rows, "yaw", "tilt").mean()
    return {
        "exact_%": 100 * exact.all(axis=1).mean(),
        "yaw_exact_%": 100 * exact.yaw.mean(),
        "tilt_exact_%": 100 * exact.tilt.mean(),
        "yaw_error": mean.yaw,
        "tilt_error": mean.tilt,
        "summed_error": mean.sum(),
    }


def wilson(successes: pd.Series, count: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return the 95% interval of a share."""
    z = 1.96
    half = z * np.sqrt(successes * (count - successes) / count + z * z / 4)
    return (successes + z * z / 2 - half) / (count + z * z), (successes + z * z / 2 + half) / (
        count + z * z
    )
