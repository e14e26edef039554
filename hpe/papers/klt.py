"""Weighted KLT tracking, and the three criteria of a valid step (Wu 2015, section 4.1)."""

from dataclasses import dataclass

import cv2
import numpy as np

from hpe.parameters import KLT
from hpe.picture import WINDOW_FACES, WINDOW_PX, Picture, Window, lbp_codes

_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.01)
_LBP_CLASSES = 10


@dataclass(frozen=True)
class Flow:
    before: np.ndarray
    after: np.ndarray
    share_kept: float


def feature_points(grey: np.ndarray, xywh: np.ndarray) -> np.ndarray:
    """Equation 4.1: the points of a box at which both eigenvalues of G are large."""
    left, top = np.maximum(xywh[:2], 0).astype(int)
    right, bottom = (xywh[:2] + xywh[2:]).astype(int)
    corners = cv2.goodFeaturesToTrack(grey[top:bottom, left:right], KLT.max_points, 0.02, 2)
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


def _uniform_class(code: int) -> int:
    """A pattern with at most two transitions is known by its set bits; the others are one class."""
    transitions = (code ^ (code >> 1 | (code & 1) << 7)).bit_count()
    return code.bit_count() if transitions <= 2 else _LBP_CLASSES - 1


_CLASS_OF_CODE = np.array([_uniform_class(code) for code in range(256)], np.uint8)


def joint_histogram(grey: np.ndarray, chroma: np.ndarray) -> np.ndarray:
    """Count a face's pixels by red, green, blue and texture together. Both planes are one size."""
    bgr = cv2.cvtColor(cv2.merge([grey, chroma]), cv2.COLOR_YCrCb2BGR)[1:-1, 1:-1]
    texture = cv2.LUT(lbp_codes(grey), _CLASS_OF_CODE)
    ranges = [0, 256] * 3 + [0, _LBP_CLASSES]
    return cv2.calcHist([bgr, texture], [0, 1, 2, 3], None, [3, 3, 3, _LBP_CLASSES], ranges).ravel()


def enough_points_kept(flow: Flow) -> bool:
    return len(flow.after) >= KLT.min_points and flow.share_kept >= KLT.min_share_kept


def _spread(points: np.ndarray) -> float:
    """Return the sum of the distances between all pairs."""
    plane = points[:, 0] + 1j * points[:, 1]
    return float(np.abs(plane[:, None] - plane).sum())


def layout_kept(flow: Flow) -> bool:
    return abs(_spread(flow.after) / _spread(flow.before) - 1) <= KLT.max_spread_change


def looks_kept(before: np.ndarray, after: np.ndarray) -> bool:
    return cv2.compareHist(before, after, cv2.HISTCMP_BHATTACHARYYA) <= KLT.max_histogram_distance


def _brightened(view: Picture) -> Picture:
    """Bringing every view to one brightness keeps flicker from passing for motion."""
    gain = 110 / max(14, cv2.mean(view.grey)[0])
    chroma = cv2.addWeighted(view.chroma, gain, view.chroma, 0, 128 * (1 - gain))
    return Picture(cv2.convertScaleAbs(view.grey, alpha=gain), chroma)


def _face(view: Picture, xywh: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the grey and the chroma of a box, both at half size."""
    x, y, w, h = (xywh / 2).tolist()
    left, top = (min(max(round(edge), 0), WINDOW_PX // 2 - 4) for edge in (x, y))
    part = np.s_[top : top + max(4, round(h)), left : left + max(4, round(w))]
    return view.halved().grey[part], view.chroma[part]


def step(
    before: Picture,
    after: Picture,
    xywh: np.ndarray,
    sigma_faces: float = KLT.sigma_faces,
    checked: bool = True,
) -> np.ndarray | None:
    """Figure 4.6. Return the face's new box, or None if the step is not valid."""
    window = Window.around(xywh)
    box, first, second = (
        window.inside(xywh),
        *(_brightened(window.view(p)) for p in (before, after)),
    )
    face = _face(first, box)
    flow = follow(first.grey, second.grey, feature_points(first.grey, box), face[0].std() + 2)
    if len(flow.after) < KLT.min_points:
        return None
    box[:2] += motion_vector(flow, sigma_faces * WINDOW_PX / WINDOW_FACES)
    looks = joint_histogram(*face), joint_histogram(*_face(second, box))
    is_valid = enough_points_kept(flow) and layout_kept(flow) and looks_kept(*looks)
    return window.outside(box) if is_valid or not checked else None
