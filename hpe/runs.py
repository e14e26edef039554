"""Unbroken runs in an array of flags."""

import numpy as np


def runs(flags: np.ndarray) -> np.ndarray:
    """Return the first index of each unbroken run of True, and the index after its last."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
