"""The crop that both papers' estimators start from."""

import numpy as np

from hpe import boxes

SIDE_PX = 125
MARGIN = 1.1
"""The crop is square, since the shape of a detector's box would leak the pose."""


def face(grey: np.ndarray, xywh: np.ndarray) -> np.ndarray:
    return boxes.crop(grey, boxes.squares_around(xywh, MARGIN), (SIDE_PX, SIDE_PX))


def standardised(grey: np.ndarray) -> np.ndarray:
    pixels = grey.astype(np.float32)
    return (pixels - pixels.mean()) / (pixels.std() + 1)
