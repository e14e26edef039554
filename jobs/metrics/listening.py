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


def tallies_of(sessions: pd.DataFrame, airings: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the rows that go into the tallies `clocks` and `hearing`."""
    listened = sessions[sessions.audible_s.notna()]
    is_wrong, is_fitted = has_wrong_clock(listened), listened.clock_ads.notna()
    clocks = pd.DataFrame(
        {
            "correction_s": listened.clock_correction_s.where(is_wrong, 0),
            "drift_s_per_h": listened.clock_drift_s_per_h.where(is_wrong, 0),
        }
    ).where(is_fitted)
    rows = airings[airings.heard_s.notna()]
    rows = rows[rows.twins.isna() | is_first_twin(rows)]
    is_unheard, is_clear = was_not_heard(rows), rows.twins.isna()
    hearing = pd.DataFrame(
        {
            "unheard_ad": rows.ad_id.where(is_unheard),
            "heard": ~is_unheard & is_clear,
            "only_heard": rows.source.eq("sound") & is_clear,
            "cut_short": rows.cut_short.eq(True) & is_clear,
            "ambiguous": ~is_clear,
            "not_heard": is_unheard,
            "still_counted": is_unheard & rows.reason.isna(),
        }
    )
    return {"clocks": clocks.assign(sessions=1, silent=listened.audible_s == 0), "hearing": hearing}


def is_first_twin(airings: pd.DataFrame) -> pd.Series:
    """An ambiguous airing has a row for each creative that it fits. This picks one of them."""
    return airings.ad_id < airings.twins


def figures(clocks: pd.DataFrame, hearing: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the report's tables, from the tallies of those names."""
    keys = ["correction_s", "drift_s_per_h"]
    by_error = clocks.groupby(keys, dropna=False)[["sessions", "silent"]].sum().astype(int)
    counts = hearing[["heard", "only_heard", "cut_short", "ambiguous", "not_heard"]].sum()
    by_ad = hearing.groupby("unheard_ad")[["not_heard", "still_counted"]].sum().astype(int)
    by_ad = by_ad.sort_values("not_heard", ascending=False, kind="stable")
    return {
        "clocks": by_error.reset_index().sort_values(
            keys, key=abs, ascending=False, ignore_index=True
        ),
        "heard": counts.astype(int).rename_axis("kind").reset_index(name="airings"),
        "unheard_ads": by_ad.rename_axis("ad_id").reset_index(),
    }
