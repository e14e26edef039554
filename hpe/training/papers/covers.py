"""Random things in front of a face, from which the patch forest learns what is not a face.

None is an upright block, and none is filled with noise: those are kept for measuring.
"""

import cv2
import numpy as np
from numpy.random import Generator

from hpe.papers.crops import SIDE_PX
from hpe.training import augment

_Y, _X = np.mgrid[:SIDE_PX, :SIDE_PX].astype(np.float32) - SIDE_PX / 2
_SIZE = SIDE_PX, SIDE_PX


def covered(rng: Generator, crop: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the crop behind a random cover, and which pixels are hidden.

    Some covers are cut from one of the crops in `others`.
    """
    hidden = (_oval, _polygon)[rng.integers(2)](rng).astype(bool)
    if rng.random() < 0.2:
        pattern = _scrap(rng, others[rng.integers(len(others))])
    else:
        pattern = (_shading, _stripes, _spots, _spots)[rng.integers(4)](rng)
    blurred = cv2.GaussianBlur(pattern.astype(np.float32), (0, 0), augment.log_uniform(rng, 0.4, 4))
    contrast = augment.log_uniform(rng, 2, 70) / (blurred.std() + 1e-6)
    grain = rng.normal(0, 3 * rng.random() ** 3, _SIZE)
    cover = rng.uniform(0, 255) + contrast * (blurred - blurred.mean()) + grain
    return np.where(hidden, cover.clip(0, 255).astype(np.uint8), crop), hidden


def _oval(rng: Generator) -> np.ndarray:
    centre, axes = rng.uniform(0.1, 0.9, 2) * SIDE_PX, rng.uniform(0.35, 1.1, 2) * SIDE_PX
    outline = tuple(centre), tuple(axes), rng.uniform(0, 180)
    return cv2.ellipse(np.zeros(_SIZE, np.uint8), outline, 1, -1)


def _polygon(rng: Generator) -> np.ndarray:
    count = rng.integers(3, 7)
    bearings = 2 * np.pi * (rng.random() + (np.arange(count) + rng.uniform(0, 0.6, count)) / count)
    spokes = rng.uniform(0.3, 0.65, count) * np.array([np.cos(bearings), np.sin(bearings)])
    corners = (rng.uniform(0.1, 0.9, 2) + spokes.T) * SIDE_PX
    return cv2.fillPoly(np.zeros(_SIZE, np.uint8), [corners.astype(np.int32)], 1)


def _shading(rng: Generator) -> np.ndarray:
    """A smooth thing, lit from one side."""
    x, y = rng.normal(0, SIDE_PX / 2, 2)
    return np.hypot(_X - x, _Y - y)


def _stripes(rng: Generator) -> np.ndarray:
    """Striped or checked cloth."""
    pattern = np.zeros(_SIZE)
    for bearing in rng.uniform(0, np.pi, rng.integers(1, 4)):
        across = _X * np.cos(bearing) + _Y * np.sin(bearing)
        pattern += np.sin(across / augment.log_uniform(rng, 1, 10) + rng.uniform(0, 2 * np.pi))
    return np.tanh(pattern * augment.log_uniform(rng, 0.3, 5))


def _spots(rng: Generator) -> np.ndarray:
    """Overlapping ovals of many sizes, which have edges much as a photograph has."""
    pattern, typical_px = np.zeros(_SIZE, np.uint8), augment.log_uniform(rng, 8, 50)
    for _ in range(int(2 * (SIDE_PX / typical_px) ** 2)):
        centre, axes = rng.uniform(0, SIDE_PX, 2), typical_px * rng.lognormal(0, 0.5, 2)
        outline = tuple(centre), tuple(axes), rng.uniform(0, 180)
        cv2.ellipse(pattern, outline, int(rng.integers(256)), -1)
    return pattern


def _scrap(rng: Generator, crop: np.ndarray) -> np.ndarray:
    """Skin and hair that are no upright face, as a hand or a neighbour's head shows."""
    centre = rng.uniform(0, SIDE_PX, 2).tolist()
    move = cv2.getRotationMatrix2D(centre, rng.uniform(60, 300), augment.log_uniform(rng, 0.7, 3))
    return cv2.warpAffine(np.ascontiguousarray(crop), move, _SIZE, borderMode=cv2.BORDER_REFLECT)
