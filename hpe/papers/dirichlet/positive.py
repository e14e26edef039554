"""Which patches show the head, and not what covers it (Liu 2016, section 2.1 and figure 3)."""

import math

import cv2
import numpy as np

from hpe.papers import trees
from hpe.papers.dirichlet import patches
from hpe.papers.trees import Trees

MAX_HIDDEN_SHARE = 0.15
"""A patch is positive if no more of it than this is hidden."""
MIN_PROBABILITY = 0.4
MIN_POSITIVE = 20
"""This many patches are kept even if classified as negative, so that every face gets a pose."""
SMOOTHING_CELLS = 3.0
WEIGHT_POWER = 3
"""Raising it trusts doubtful patches less: covered faces gain, and clean ones lose."""


def classified(
    forest: Trees, positive_share: np.ndarray, value: trees.TestValue, starts: np.ndarray
) -> np.ndarray:
    """Return p(k = 1 | P) for each patch of the grid."""
    reached = forest.leaves(value, np.arange(len(forest)), starts)
    return positive_share[reached].mean(axis=0, dtype=np.float32)


def known(hidden: np.ndarray) -> np.ndarray:
    """Return what a faultless classifier would, given which pixels are hidden."""
    x, y = patches.grid().T
    return (patches.hidden_shares(hidden)[y, x] <= MAX_HIDDEN_SHARE).astype(np.float32)


def smoothed(probability: np.ndarray) -> np.ndarray:
    """Average each patch's probability with its neighbours', since a cover is all of a piece."""
    square = probability.reshape(math.isqrt(len(probability)), -1)
    return cv2.GaussianBlur(square, (0, 0), SMOOTHING_CELLS / patches.GRID_CELLS).ravel()


def weights(probability: np.ndarray) -> np.ndarray:
    """Return each patch's weight in the vote, which is 0 for a negative one."""
    kept = probability >= min(MIN_PROBABILITY, np.sort(probability)[-MIN_POSITIVE])
    return kept * np.maximum(probability, 0.01) ** WEIGHT_POWER
