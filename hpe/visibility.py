"""Whether the room can be seen in a frame, and if not, why."""

import itertools
from dataclasses import dataclass

import cv2
import numpy as np

from hpe import boxes
from hpe.schemas.states import Unmeasured

THUMBNAIL_STEP = 8

DARK_LEVEL = 22
"""With 95% of the picture below this, a face would be missed. Raising it loses dim rooms."""
MIN_STRUCTURE = 0.012
"""Local contrast, over brightness, that a tenth of a room has and a covered lens lacks."""
MAX_FROZEN_CHANGE, MAX_FROZEN_STEP = 0.006, 4
"""The share of pixels that an encoder may change in a frozen frame, and by how many levels."""
MIN_FROZEN_S = 2.0


@dataclass(frozen=True)
class Look:
    """What is kept of a picture to judge it by."""

    brightness: float
    highlights: float
    structure: float
    change: float


def thumbnail(grey: np.ndarray) -> np.ndarray:
    if min(grey.shape) < THUMBNAIL_STEP:
        return grey[:1, :1]
    return boxes.halved(boxes.halved(boxes.halved(grey)))


def look_at(small: np.ndarray, previous: np.ndarray | None) -> Look:
    brightness = cv2.mean(small)[0]
    coarse = cv2.resize(small, (48, 36), interpolation=cv2.INTER_LINEAR)
    coarse = cv2.blur(coarse.astype(np.float32), (2, 2))  # so that noise is not structure
    contrast = np.sort(cv2.absdiff(coarse, cv2.blur(coarse, (5, 5))), axis=None)
    change = 1.0
    if previous is not None and (steps := cv2.absdiff(small, previous)).max() <= MAX_FROZEN_STEP:
        change = cv2.countNonZero(steps) / small.size
    return Look(
        brightness,
        float(np.sort(coarse, axis=None)[int(0.95 * coarse.size)]),
        float(contrast[int(0.9 * coarse.size)]) / (brightness + 20),
        change,
    )


def reasons(
    t_s: np.ndarray, looks: np.ndarray, face_seen: np.ndarray, face_moved: np.ndarray
) -> np.ndarray:
    """Return each sample's `Unmeasured` reason or None. `looks` has `Look`'s fields as columns."""
    brightness, highlights, structure, change = looks.T
    blank = (structure < MIN_STRUCTURE) & ~face_seen
    dark = ((highlights < DARK_LEVEL) & ~face_seen) | (blank & (brightness < 2 * DARK_LEVEL))
    found = np.full(len(t_s), None, object)
    # A living face would move, but an empty room is nearly still anyway and needs more proof.
    found[_frozen(t_s, np.select([face_moved, face_seen], [1, change], 6 * change))] = (
        Unmeasured.FROZEN
    )
    found[blank] = Unmeasured.COVERED
    found[dark] = Unmeasured.DARK
    found[np.isnan(brightness)] = Unmeasured.DAMAGED
    return found


def _frozen(t_s: np.ndarray, change: np.ndarray) -> np.ndarray:
    # An encoder redraws a frozen picture at each key frame, and refines it for a moment after.
    unchanged, steady = change <= MAX_FROZEN_CHANGE, change <= 2.5 * MAX_FROZEN_CHANGE
    still = np.flatnonzero(steady)
    for before, after in itertools.pairwise(still):
        steady[before:after] |= after - before <= 3
    edges = np.flatnonzero(np.diff(steady, prepend=False, append=False)).reshape(-1, 2)
    frozen = np.zeros(len(t_s), bool)
    for start, end in edges:
        long_enough = t_s[end - 1] - t_s[max(start - 1, 0)] >= MIN_FROZEN_S
        frozen[start:end] = long_enough and unchanged[start:end].mean() >= 0.5
    return frozen
