"""Our own detector: one small convolutional network, run on each level of a pyramid."""

from pathlib import Path

import cv2
import numpy as np

from hpe import boxes
from hpe.boxes import Detections
from hpe.picture import Picture
from hpe.runtime import CPU, open_network

STRIDE = 8
UNIT_PX = 24
"""Sizes are predicted as the logarithm of their ratio to this."""
PYRAMID_STEP = 2.8
FACE_PX = (12.0, 58.0)
"""The longer side of the faces that one level learns. The levels overlap."""

# The first layer sees only differences, so on a logarithm it cannot see the room's brightness.
_LOGARITHM = np.log(np.arange(256, dtype=np.float32) + 6)


def network_input(grey: np.ndarray) -> np.ndarray:
    """Pad to whole cells, plus the pixel on each side that the first layer uses up."""
    height, width = grey.shape
    below, right = 1 + -height % STRIDE, 1 + -width % STRIDE
    padded = cv2.copyMakeBorder(grey, 1, below, 1, right, cv2.BORDER_REPLICATE)
    return cv2.LUT(padded, _LOGARITHM)


class NetDetector:
    MAX_FINDS = 64

    def __init__(self, path: Path, provider: str = CPU, min_confidence: float = 0.2) -> None:
        self.session = open_network(path, provider)
        self.min_confidence = min_confidence

    def __call__(self, picture: Picture) -> Detections:
        level = picture.grey
        height, width = level.shape
        found = []
        while min(level.shape) >= FACE_PX[0]:
            scale = np.array([width / level.shape[1], height / level.shape[0]] * 2)
            faces = self._on_level(level)
            found.append(Detections(faces.xywh * scale, faces.confidence))
            if min(level.shape) <= FACE_PX[1]:  # no larger face fits
                break
            smaller = np.rint(np.array(level.shape[::-1]) / PYRAMID_STEP).astype(int)
            # Halving first is several times faster than averaging areas at an odd ratio.
            half = boxes.resized(level, (level.shape[1] // 2, level.shape[0] // 2))
            level = cv2.resize(half, (smaller[0], smaller[1]))
        return Detections.joined(found).distinct()[: self.MAX_FINDS]

    def _on_level(self, grey: np.ndarray) -> Detections:
        maps = self.session.run(None, {"image": network_input(grey)[None, None]})[0][0]
        logit = maps[0]
        floor = np.log(self.min_confidence / (1 - self.min_confidence))
        if logit.max() < floor:
            return Detections(np.empty((0, 4)), np.empty(0))
        peaks = (logit >= floor) & (logit >= cv2.dilate(logit, np.ones((3, 3), np.uint8)))
        row, column = np.nonzero(peaks)
        cells = maps[:, row, column].T.astype(float)
        centre = (np.stack([column, row], axis=1) + 0.5 + cells[:, 1:3]) * STRIDE
        xywh = boxes.from_centres(centre, UNIT_PX * np.exp(cells[:, 3:5]))
        return Detections(xywh, 1 / (1 + np.exp(-cells[:, 0])))
