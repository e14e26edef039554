"""What a user can choose, or say of a camera. The command line needs these before it has parsed."""

from dataclasses import dataclass
from typing import Literal

DetectorName = Literal["net", "viola-jones", "skin", "yunet"]
EstimatorName = Literal["net", "coarse-to-fine", "dirichlet-forest"]
RuleName = Literal["calibrated", "base-frame"]
DateOrder = Literal["DMY", "MDY"]
Impressions = Literal["people", "sets"]

MAX_FRAME_RATE = 240
"""A higher one is a clock's rate: a browser's WebM may claim 1000."""
MAX_OFFSET_M = 10
"""How far a camera may be stated to be from the centre of its screen."""
MAX_DISSENT = 0.1
"""A picture stays as it is if faces were upright in it for this share of the best turn's time."""


@dataclass(frozen=True)
class Camera:
    rotation_deg: int | None = None
    """How far to turn the picture clockwise, after any tag. None leaves it to the faces."""
    frame_rate: float | None = None
    """Of a raw stream, whatever the stream says."""
    default_frame_rate: float | None = None
    """Of a raw stream that states none."""
