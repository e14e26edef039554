"""Learn the two colour histograms of the skin detector."""

from collections.abc import Iterable

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter

from hpe import boxes
from hpe.papers.skin import BINS, SkinDetector, colour_bins


def _oval(shape: tuple[int, ...], xywh: np.ndarray, scale: float) -> np.ndarray:
    mask = np.zeros(shape[:2], np.uint8)
    cv2.ellipse(mask, (tuple(boxes.centres(xywh)), tuple(xywh[2:] * scale), 0), 1, -1)
    return mask.astype(bool)


def fit(pictures: Iterable[tuple[np.ndarray, np.ndarray]]) -> SkinDetector:
    """Learn from pictures and their face boxes.

    The middle of a face counts as skin, and pixels far from every face as background. Each face has
    the same weight, whatever its size.
    """
    skin, other = np.zeros((2, BINS**3))
    for bgr, faces in pictures:
        bins, far = colour_bins(bgr), np.ones(bgr.shape[:2], bool)
        for xywh in faces:
            inside = bins[_oval(bgr.shape, xywh, 0.7)]
            skin += np.bincount(inside, minlength=BINS**3) / max(1, len(inside))
            far &= ~_oval(bgr.shape, xywh, 2.2)
        other += np.bincount(bins[far], minlength=BINS**3)

    def density(counts: np.ndarray) -> np.ndarray:
        return gaussian_filter(counts.reshape((BINS,) * 3) / counts.sum(), 0.5).ravel()

    return SkinDetector(
        np.log((density(skin) + 1e-7) / (density(other) + 1e-6)).clip(-4, 4).astype(np.float32)
    )
