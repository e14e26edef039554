"""Where an ad runs, in words: its place in its break, and its part of the day."""

import numpy as np
import pandas as pd

SLOTS = ["first", "middle", "last", "alone", "not first", "unknown"]
"""`not first` is a later position in a break whose size is unknown."""
DAYPARTS = {0: "night", 6: "morning", 12: "afternoon", 17: "early evening", 20: "prime time"}
DAYPARTS |= {23: "night"}
"""By the local hour at which each begins."""


def slots(airings: pd.DataFrame) -> pd.Series:
    """Return each airing's `slot`, going by its position where it has none yet."""
    position, size = airings.position.astype(float), airings.break_size.astype(float)
    cases = {
        "unknown": position.isna(),
        "alone": (position == 1) & (size == 1),
        "first": position == 1,
        "last": position >= size,
        "middle": size.notna(),
    }
    found = np.select(list(cases.values()), list(cases), "not first")
    return airings.slot.fillna(pd.Series(found, airings.index, "str"))
