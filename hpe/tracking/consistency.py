"""The three criteria of a valid tracking step (Wu 2015, section 4.1.3 and appendix D)."""

import cv2
import numpy as np

from hpe.parameters import KLT
from hpe.picture import lbp_codes
from hpe.tracking.klt import Flow

_LBP_CLASSES = 10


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
