"""A face's patches, the tests on them, and which of them show the head (Liu 2016).

No channel depends on the crop as a whole, so a cover changes only the cells near it.

Channels are kept in cells of 2 px, as integral images of 16 bits. Those overflow, but still give
exact sums, since no rectangle of a patch sums to more than 65,535.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np
from numpy.random import Generator

from hpe.papers import features, trees
from hpe.papers.trees import Trees
from hpe.picture import lbp_codes

CELL_PX = 2
CELLS = 63
PATCH_CELLS = 8
"""Larger patches tell more of a clean face, but few of them fit beside a large cover."""
POSITIONS = CELLS - PATCH_CELLS + 1
"""The places that a patch can take along a side of the crop."""
GRID_CELLS = 2
MAX_RECTANGLE_CELLS = 6
SINGLE_SHARE = 0.6
"""The share of the tests of texture that have one rectangle."""
COMPONENTS = 10
TEXTURES = COMPONENTS + 4
"""Gabor components, two Sobel directions, LBP and grey. Two channels of position follow."""
GREY = TEXTURES - 1
CHANNELS = TEXTURES + 2
ROW = (CELLS + 1) * CHANNELS
VALUES_PER_FACE = (CELLS + 1) * ROW

GABOR_FLOOR = 0.02
SOBEL_FLOOR = 0.3
"""Responses below these floors are mostly noise, and are not raised to full contrast."""

SQUARES = 6
MAX_UNIFORMITY = 0.6
STEPS_PER_GREY_LEVEL = 16
"""Thresholds are whole numbers, so a test's value is in fractions of a grey level."""

MAX_HIDDEN_SHARE = 0.15
"""A patch is positive if no more of it than this is hidden."""
MIN_PROBABILITY = 0.4
MIN_POSITIVE = 20
"""This many patches are kept even if classified as negative, so that every face gets a pose."""
SMOOTHING_CELLS = 3.0
WEIGHT_POWER = 3
"""Raising it trusts doubtful patches less: covered faces gain, and clean ones lose."""


@cache
def _bank() -> features.GaborBank:
    return features.GaborBank(0.35, scales=7, orientations=5, side=features.SIDE_PX)


def log_grey(crop: np.ndarray) -> np.ndarray:
    """Return levels whose differences are nearly the same in any strength of light."""
    return 1.8 * (np.log(crop.astype(np.float32) + 8) - 4.3)  # the 8 quietens noise in the dark


def gabor_channels(crop: np.ndarray) -> np.ndarray:
    """Return a row of 35 magnitudes for each cell, relative to that cell's own contrast."""
    magnitudes = _bank().magnitudes(log_grey(crop)).reshape(35, -1)
    return np.sqrt(magnitudes / (magnitudes.mean(axis=0) + GABOR_FLOOR)).T


def _sobel_channels(pixels: np.ndarray) -> np.ndarray:
    """Return the gradient's direction, shortened where the gradient is faint."""
    across, down = (cv2.Sobel(pixels, -1, *order) for order in ((1, 0), (0, 1)))
    return 128 + 127 * np.dstack([across, down]) / (np.hypot(across, down) + SOBEL_FLOOR)[..., None]


def integral_channels(crop: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """`projection` has the principal components as columns, and their offsets as a last row."""
    pixels = log_grey(crop)
    codes = np.pad(lbp_codes(cv2.blur(crop, (3, 3))), 1, "edge").astype(np.float32)
    plain = np.dstack([_sobel_channels(pixels), codes, 128 + 48 * pixels])
    plain = np.pad(plain, ((0, 1), (0, 1), (0, 0)), "edge")
    channels = np.dstack(
        [
            (gabor_channels(crop) @ projection[:-1] + projection[-1]).reshape(CELLS, CELLS, -1),
            cv2.resize(plain, (CELLS, CELLS), interpolation=cv2.INTER_AREA),
            *4 * np.mgrid[:CELLS, :CELLS].astype(np.float32),
        ]
    )
    return cv2.integral(channels.clip(0, 255).astype(np.uint8)).astype(np.uint16).ravel()


def foreground(crop: np.ndarray) -> np.ndarray:
    """Figure 2: a square at the edge whose grey level is nearly uniform is background."""
    side = len(crop) // SQUARES
    levels = np.clip(6 * log_grey(crop) + 18, 0, 31).astype(int)[2:, 2:]
    levels = levels[: side * SQUARES, : side * SQUARES]
    square = np.arange(SQUARES**2).reshape(SQUARES, SQUARES).repeat(side, 0).repeat(side, 1)
    shares = np.bincount((square * 32 + levels).ravel(), minlength=SQUARES**2 * 32) / side**2
    kept = (shares.reshape(SQUARES, SQUARES, -1) ** 2).sum(axis=2) < MAX_UNIFORMITY
    kept[1:-1, 1:-1] = True  # inner squares are always kept, since a cheek is uniform too
    return kept


def grid() -> np.ndarray:
    """Return the top left cells, as (x, y), of a face's patches, row by row."""
    steps = np.arange(0, POSITIONS, GRID_CELLS)
    return np.dstack(np.meshgrid(steps, steps)).reshape(-1, 2)


def squares_of(corners: np.ndarray) -> np.ndarray:
    """Return the index, in the flattened `foreground`, of the square at each patch's centre."""
    column, row = (centres(corners) * SQUARES / features.SIDE_PX).astype(int).T
    return row * SQUARES + column


def hidden_shares(hidden: np.ndarray) -> np.ndarray:
    """Given which pixels are hidden, return the hidden share of the patch at each [y, x]."""
    sums = cv2.integral(np.pad(hidden.astype(np.uint8), (0, 1), "edge"))[::CELL_PX, ::CELL_PX]
    rows = sums[PATCH_CELLS:] - sums[:-PATCH_CELLS]
    return (rows[:, PATCH_CELLS:] - rows[:, :-PATCH_CELLS]) / (PATCH_CELLS * CELL_PX) ** 2


def centres(corners: np.ndarray) -> np.ndarray:
    return (corners + PATCH_CELLS / 2) * CELL_PX


def starts(corners: np.ndarray) -> np.ndarray:
    """Return the index of each patch's top left cell in the flattened integral images."""
    return corners[..., 0] * CHANNELS + corners[..., 1] * ROW


@dataclass(frozen=True)
class RectangleTests:
    """Equation 2. A test whose second rectangle is empty gives the mean of the first."""

    rows: np.ndarray
    """The channel, then left, top, right and bottom of each of the two rectangles."""

    @classmethod
    def random(cls, rng: Generator, count: int, geometric_share: float) -> "RectangleTests":
        size = rng.integers(2, MAX_RECTANGLE_CELLS + 1, (count, 2, 2))
        low = rng.integers(PATCH_CELLS + 1 - size)
        geometric = rng.random(count) < geometric_share
        channel = np.where(
            geometric, rng.integers(TEXTURES, CHANNELS, count), rng.integers(TEXTURES, size=count)
        )
        # Grey is only ever compared with grey, since its level depends on the light.
        size[geometric | ((rng.random(count) < SINGLE_SHARE) & (channel != GREY)), 1] = 0
        edges = np.concatenate([low, low + size], axis=2).reshape(count, 8)
        return cls(np.column_stack([channel, edges]).astype(np.uint8))

    @cached_property
    def offsets(self) -> np.ndarray:
        left, top, right, bottom = np.moveaxis(
            self.rows[:, 1:].reshape(-1, 2, 4).astype(np.uint32), 2, 0
        )
        corners = [x * CHANNELS + y * ROW for y in (top, bottom) for x in (left, right)]
        return np.stack(corners, axis=2).reshape(-1, 8) + self.rows[:, :1]

    @cached_property
    def weights(self) -> np.ndarray:
        edges = self.rows[:, 1:].reshape(-1, 2, 4)
        areas = (edges[..., 2:] - edges[..., :2]).prod(axis=2)
        return (STEPS_PER_GREY_LEVEL / np.maximum(areas, 1)).astype(np.float32)

    def values(
        self, features_flat: np.ndarray, tests: np.ndarray, start_index: np.ndarray
    ) -> np.ndarray:
        c = features_flat.take(self.offsets.take(tests, axis=0) + start_index[:, None]).T
        weights = self.weights.take(tests, axis=0).T
        return (c[0] - c[1] - c[2] + c[3]) * weights[0] - (c[4] - c[5] - c[6] + c[7]) * weights[1]


def classified_positive(
    forest: Trees, positive_share: np.ndarray, value: trees.TestValue, starts: np.ndarray
) -> np.ndarray:
    """Return p(k = 1 | P) for each patch of the grid."""
    reached = forest.leaves(value, np.arange(len(forest)), starts)
    return positive_share[reached].mean(axis=0, dtype=np.float32)


def known_positive(hidden: np.ndarray) -> np.ndarray:
    """Return what a faultless classifier would, given which pixels are hidden."""
    x, y = grid().T
    return (hidden_shares(hidden)[y, x] <= MAX_HIDDEN_SHARE).astype(np.float32)


def smoothed(probability: np.ndarray) -> np.ndarray:
    """Average each patch's probability with its neighbours', since a cover is all of a piece."""
    square = probability.reshape(math.isqrt(len(probability)), -1)
    return cv2.GaussianBlur(square, (0, 0), SMOOTHING_CELLS / GRID_CELLS).ravel()


def positive_weights(probability: np.ndarray) -> np.ndarray:
    """Return each patch's weight in the vote, which is 0 for a negative one."""
    kept = probability >= min(MIN_PROBABILITY, np.sort(probability)[-MIN_POSITIVE])
    return kept * np.maximum(probability, 0.01) ** WEIGHT_POWER
