"""What the sound says of the sessions' clocks, and of the logged ads."""

import pandas as pd

MIN_ERROR_S = 0.5
"""A clock that is out by less than this, at the start and at the end, is right."""


def has_wrong_clock(sessions: pd.DataFrame) -> pd.Series:
    at_start_s = sessions.clock_correction_s
    at_end_s = at_start_s + sessions.clock_drift_s_per_h * sessions.duration_s / 3600
    return (at_start_s.abs() >= MIN_ERROR_S) | (at_end_s.abs() >= MIN_ERROR_S)


def was_not_heard(airings: pd.DataFrame) -> pd.Series:
    """Logged ads that would have been heard, had they aired."""
    return airings.heard_s == 0
