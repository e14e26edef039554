"""What every pose estimator returns."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hpe.picture import Picture


@dataclass(frozen=True)
class Poses:
    angles_deg: np.ndarray
    """Rows of yaw, pitch and roll, in true degrees."""
    error_deg: np.ndarray
    """How far each rotation is expected to be off; NaN where the estimator cannot say."""


class Estimator(Protocol):
    def __call__(self, picture: Picture, xywh: np.ndarray) -> Poses: ...
