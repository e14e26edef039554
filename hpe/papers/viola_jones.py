"""Viola and Jones's cascades, frontal and profile (Wu 2015, section 2.4.2)."""

from pathlib import Path

import cv2
import numpy as np

from hpe import boxes
from hpe.boxes import Detections
from hpe.picture import Picture
from hpe.schemas.errors import ModelError

_CASCADES = Path(cv2.__file__).parent / "data"
FRONTAL = _CASCADES / "haarcascade_frontalface_alt2.xml"
PROFILE = _CASCADES / "haarcascade_profileface.xml"

# From a cascade's square to the hairline-to-chin box that the estimators trained on: the shift of
# the centre, then the size, in sides of the square. Medians over Pointing'04.
_FRONTAL_BOX = np.array([0.0, 0.04, 0.86, 1.12])
_PROFILE_BOX = np.array([-0.03, 0.04, 0.68, 0.92])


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
