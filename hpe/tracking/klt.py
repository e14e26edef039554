"""Weighted KLT tracking (Wu 2015, section 4.1)."""

from dataclasses import dataclass

import cv2
import numpy as np

from hpe.parameters import KLT

_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, KLT.iterations, KLT.min_update_px)


@dataclass(frozen=True)
class Flow:
    before: np.ndarray
    after: np.ndarray
    share_kept: float


def feature_points(grey: np.ndarray, xywh: np.ndarray) -> np.ndarray:
    """Equation 4.1: the points of a box at which both eigenvalues of G are large."""
    left, top = np.maximum(xywh[:2], 0).astype(int)
    right, bottom = (xywh[:2] + xywh[2:]).astype(int)
    corners = cv2.goodFeaturesToTrack(
        grey[top:bottom, left:right], KLT.max_points, KLT.min_corner_quality, 2
    )
    if corners is None:
        return np.empty((0, 2), np.float32)
    return corners[:, 0] + np.array([left, top], np.float32)


def follow(before: np.ndarray, after: np.ndarray, points: np.ndarray, contrast: float) -> Flow:
    """Equations 4.2 and 4.3, over a pyramid; points whose windows no longer match are dropped."""
    if not len(points):
        return Flow(points, points, 0.0)
    moved, found, residual = cv2.calcOpticalFlowPyrLK(
        before,
        after,
        points,
        points.copy(),
        winSize=(KLT.window_px, KLT.window_px),
        maxLevel=2,
        criteria=_STOP,
    )
    kept = (found[:, 0] == 1) & (residual[:, 0] < KLT.max_residual * contrast)
    return Flow(points[kept], moved[kept], np.count_nonzero(kept) / len(points))


def gaussian_weights(points: np.ndarray, sigma: float) -> np.ndarray:
    """Equations 4.5 and 4.6. The factor before the exponential cancels."""
    offsets = points - points.sum(axis=0) / len(points)
    weights = np.exp((offsets * offsets).sum(axis=1) / (-2 * sigma**2))
    return weights / weights.sum()


def motion_vector(flow: Flow, sigma: float) -> np.ndarray:
    """Equation 4.4. An infinite `sigma` gives the plain mean."""
    return gaussian_weights(flow.before, sigma) @ (flow.after - flow.before)
