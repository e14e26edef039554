"""The face detectors of Wu 2015 (section 2.4.1): blobs of skin colour, and Viola and Jones's."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from hpe import boxes, weights
from hpe.boxes import Detections
from hpe.picture import Picture
from hpe.schemas.errors import ModelError

BINS = 32
THRESHOLDS = (0.0, 1.0, 2.0)
"""Of the log ratio. A face that merges with a beige wall at one may separate at a higher one."""
MIN_SIDE_PX = 12
MIN_FILL = 0.45
MAX_DETECTIONS = 24
HEIGHT_OVER_WIDTH = 1.35

_CASCADES = Path(cv2.__file__).parent / "data"
FRONTAL = _CASCADES / "haarcascade_frontalface_alt2.xml"
PROFILE = _CASCADES / "haarcascade_profileface.xml"

# From a cascade's square to the hairline-to-chin box that the estimators trained on: the shift of
# the centre, then the size, in sides of the square. Medians over Pointing'04.
_FRONTAL_BOX = np.array([0.0, 0.04, 0.86, 1.12])
_PROFILE_BOX = np.array([-0.03, 0.04, 0.68, 0.92])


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


def _load(path: Path) -> cv2.CascadeClassifier:
    if not path.is_file():
        raise ModelError(f"{path} is missing. Install opencv-python-headless below version 5.")
    return cv2.CascadeClassifier(str(path))


def _detect(cascade: cv2.CascadeClassifier, grey: np.ndarray, shape: np.ndarray) -> Detections:
    found, neighbours = cascade.detectMultiScale2(grey, scaleFactor=1.12, minNeighbors=3)
    squares = np.reshape(found, (-1, 4)).astype(float)
    side = squares[:, 2:3]
    xywh = boxes.from_centres(boxes.centres(squares) + shape[:2] * side, shape[2:] * side)
    votes = np.reshape(neighbours, -1).astype(float)
    return Detections(xywh, votes / (votes + 2))


class ViolaJones:
    def __init__(self) -> None:
        self.frontal, self.profile = _load(FRONTAL), _load(PROFILE)

    def __call__(self, picture: Picture) -> Detections:
        grey = np.ascontiguousarray(picture.grey)
        # The profile cascade detects faces turned one way only, so run it on the mirror image too.
        other_side = _detect(self.profile, cv2.flip(grey, 1), _PROFILE_BOX)
        other_side.xywh[:, 0] = grey.shape[1] - other_side.xywh[:, 0] - other_side.xywh[:, 2]
        found = [
            _detect(self.frontal, grey, _FRONTAL_BOX),
            _detect(self.profile, grey, _PROFILE_BOX),
        ]
        return Detections.joined([*found, other_side]).distinct()
