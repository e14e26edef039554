"""Our own face network: is this crop a face, where exactly, and how is the head turned?"""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from hpe import angles, boxes
from hpe.boxes import Detections
from hpe.picture import Picture
from hpe.pose.poses import Poses
from hpe.runtime import CPU, open_network

CROP_PX = 64
MARGIN = 1.15
"""The crop's side, over the longer side of the box."""

# The columns of the network's output.
IS_FACE, SHIFT, LOG_SIZE, ROTATION, LOG_ERROR = 0, slice(1, 3), slice(3, 5), slice(5, 14), 14
OUTPUTS = 15
_LEVELS = np.arange(256, dtype=np.float32)


def network_input(crops: np.ndarray) -> np.ndarray:
    """Standardise each crop by its middle, so that a dark face before a bright wall keeps its
    contrast."""
    inputs = np.empty((len(crops), 1, CROP_PX, CROP_PX), np.float32)
    for crop, row in zip(crops, inputs, strict=True):
        mean, spread = (value.item() for value in cv2.meanStdDev(crop[12:54, 16:48]))
        row[0] = cv2.LUT(crop, ((_LEVELS - mean) / (1.3 * spread + 1)).clip(-3, 3))
    return inputs


def _crop(grey: np.ndarray, square: np.ndarray) -> np.ndarray:
    """Halving and then interpolating is several times quicker than averaging at an odd ratio."""
    x, y, side, _ = square.tolist()
    patch = cv2.getRectSubPix(
        grey, (int(side), int(side)), (x + side / 2 - 0.5, y + side / 2 - 0.5)
    )
    while len(patch) >= 2 * CROP_PX:
        patch = boxes.halved(patch)
    return cv2.resize(patch, (CROP_PX, CROP_PX))


@dataclass(frozen=True)
class Readings:
    faces: Detections
    poses: Poses


class FaceNet:
    def __init__(self, path: Path, provider: str = CPU) -> None:
        self.session = open_network(path, provider)

    def __call__(self, picture: Picture, xywh: np.ndarray) -> Poses:
        return self.read(picture, xywh).poses

    def log_odds(self, picture: Picture, xywh: np.ndarray) -> float:
        """Judge one box from four crops. A face passes in all of them, and a lookalike in few."""
        views = [
            _crop(picture.grey, boxes.squares_around(xywh, MARGIN * scale))[:, ::direction]
            for scale, direction in ((1, 1), (1, -1), (1.15, -1), (0.88, 1))
        ]
        output = self.session.run(None, {"crops": network_input(np.stack(views))})[0]
        return float(output[:, IS_FACE].mean())

    def read(self, picture: Picture, xywh: np.ndarray) -> Readings:
        """Look at all the boxes in one call; each comes back corrected, with its confidence."""
        squares = boxes.squares_around(xywh, MARGIN)
        output = np.empty((0, OUTPUTS))
        if len(squares):
            crops = np.stack([_crop(picture.grey, square) for square in squares])
            output = self.session.run(None, {"crops": network_input(crops)})[0].astype(float)
        side = squares[:, 2:]
        corrected = boxes.from_centres(
            boxes.centres(squares) + output[:, SHIFT] * side, np.exp(output[:, LOG_SIZE]) * side
        )
        rotation = angles.nearest_rotation(output[:, ROTATION].reshape(-1, 3, 3))
        return Readings(
            Detections(corrected, 1 / (1 + np.exp(-output[:, IS_FACE]))),
            Poses(angles.to_angles(rotation), np.exp(output[:, LOG_ERROR])),
        )
