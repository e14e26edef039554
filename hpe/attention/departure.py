"""What an attention rule says of one viewer's faces."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Departure:
    """Parallel arrays, with a row for each face that was seen."""

    distance: np.ndarray
    """From the screen, where 1 is the tolerance. Infinite while the eyes are closed."""
    downwards: np.ndarray
    by_eyes: np.ndarray
    """Whether the eyes are closed or lowered while the head faces the screen."""
    head_only: np.ndarray
    """Whether the eyes were not used."""
