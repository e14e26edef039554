"""Faces as blobs of skin colour (Wu 2015, section 2.4.1 and appendix B). Needs colour and light."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from hpe import weights
from hpe.boxes import Detections
from hpe.picture import Picture

BINS = 32
THRESHOLDS = (0.0, 1.0, 2.0)
"""Of the log ratio. A face that merges with a beige wall at one may separate at a higher one."""
MIN_SIDE_PX = 12
MIN_FILL = 0.45
MAX_DETECTIONS = 24
HEIGHT_OVER_WIDTH = 1.35


def colour_bins(bgr: np.ndarray) -> np.ndarray:
    return (bgr // (256 // BINS)).astype(np.int32) @ np.array([BINS**2, BINS, 1], np.int32)


@dataclass(frozen=True)
class SkinDetector:
    log_ratio: np.ndarray
    """For each colour bin, the log of its likelihood on skin over its likelihood elsewhere."""

    def __call__(self, picture: Picture) -> Detections:
        likelihood = cv2.blur(self.log_ratio[colour_bins(picture.bgr)], (5, 5))
        found = Detections.joined([_components(likelihood, floor) for floor in THRESHOLDS])
        return found.distinct()[:MAX_DETECTIONS]

    def save(self, path: Path) -> None:
        weights.save(path, {"log_ratio": self.log_ratio.astype(np.float16)})

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(weights.load(path, "log_ratio")["log_ratio"].astype(np.float32))


def _components(likelihood: np.ndarray, threshold: float) -> Detections:
    skin = cv2.morphologyEx(
        (likelihood > threshold).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)
    )
    x, y, w, h, area = cv2.connectedComponentsWithStats(skin)[2][1:].T.astype(float)
    fill = area / (w * h)
    shaped = (w >= MIN_SIDE_PX) & (h > 0.8 * w) & (h < 2.4 * w) & (fill >= MIN_FILL)
    # A blob that is taller than a face includes the neck, so its lower part is cut off.
    xywh = np.column_stack([x, y, w, np.minimum(h, HEIGHT_OVER_WIDTH * w)])
    return Detections(xywh, fill * area / (area + 30))[shaped]
