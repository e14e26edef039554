"""Boxes, as rows of (x, y, w, h) with (x, y) the top left corner, and crops around them."""

from dataclasses import dataclass

import cv2
import numpy as np

from hpe.parameters import CONFIRMATION


@dataclass(frozen=True)
class Detections:
    """The faces of one picture, as parallel arrays. A box runs from hairline to chin."""

    xywh: np.ndarray
    confidence: np.ndarray

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, which: np.ndarray | slice) -> "Detections":
        return Detections(self.xywh[which], self.confidence[which])

    @staticmethod
    def joined(parts: "list[Detections]") -> "Detections":
        return Detections(
            np.concatenate([np.empty((0, 4)), *(part.xywh for part in parts)]),
            np.concatenate([np.empty(0), *(part.confidence for part in parts)]),
        )

    def distinct(self) -> "Detections":
        """Keep the most confident of each set of boxes on one face, the best first."""
        area = self.xywh[:, 2:].prod(axis=1)
        # An eye that passes for a face must not hide the face that it is in.
        alike = area[:, None] < 4 * area
        return self[suppress(same_face(self.xywh, self.xywh) & alike, self.confidence)]


def suppress(clash: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Return the rows that clash with no kept row of higher confidence, the best first."""
    kept: list[int] = []
    for index in np.argsort(-confidence, kind="stable").tolist():
        if not clash[index, kept].any():
            kept.append(index)
    return np.array(kept, int)


def centres(xywh: np.ndarray) -> np.ndarray:
    return xywh[..., :2] + xywh[..., 2:] / 2


def from_centres(centre: np.ndarray, wh: np.ndarray) -> np.ndarray:
    return np.concatenate([centre - wh / 2, wh], axis=-1)


def grown(xywh: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    """Move each side outwards by a share of the box's width or height."""
    return from_centres(centres(xywh), xywh[..., 2:] * (1 + 2 * share))


def hull(xywh: list[np.ndarray]) -> np.ndarray:
    """Return the least box that holds all these."""
    corners = np.array([(box[:2], box[:2] + box[2:]) for box in xywh]).reshape(-1, 2)
    return np.append(corners.min(axis=0), np.ptp(corners, axis=0))


def _intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    low = np.maximum(first[:, None, :2], second[None, :, :2])
    high = np.minimum((first[:, :2] + first[:, 2:])[:, None], second[:, :2] + second[:, 2:])
    return np.maximum(high - low, 0).prod(axis=2)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared = _intersection(first, second)
    return shared / (first[:, 2:].prod(axis=1)[:, None] + second[:, 2:].prod(axis=1) - shared)


def overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the share of the smaller box that the other covers, for each pair."""
    smaller = np.minimum(first[:, 2:].prod(axis=1)[:, None], second[:, 2:].prod(axis=1))
    return _intersection(first, second) / smaller


def paired_overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the same for each box and the other's box of the same row."""
    low = np.maximum(first[:, :2], second[:, :2])
    high = np.minimum(first[:, :2] + first[:, 2:], second[:, :2] + second[:, 2:])
    smaller = np.minimum(first[:, 2:].prod(axis=1), second[:, 2:].prod(axis=1))
    return np.maximum(high - low, 0).prod(axis=1) / smaller


def same_face(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return, for each pair of boxes, whether they hold one face."""
    return overlap(first, second) > CONFIRMATION.same_face_overlap


def has_any(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Flag each of the first boxes that holds, or lies in, any of the second."""
    return np.asarray(same_face(first, second).any(axis=1))


def is_same_face(first: list[float], second: list[float]) -> bool:
    """The same for one pair, in a tenth of the time."""
    (x, y, w, h), (other_x, other_y, other_w, other_h) = first, second
    across = max(min(x + w, other_x + other_w) - max(x, other_x), 0)
    down = max(min(y + h, other_y + other_h) - max(y, other_y), 0)
    return across * down > CONFIRMATION.same_face_overlap * min(w * h, other_w * other_h)


def faces_apart(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the distance between boxes' centres, in longer sides of the larger. It broadcasts."""
    size = np.maximum(first[..., 2:].max(axis=-1), second[..., 2:].max(axis=-1))
    return np.linalg.norm(centres(first) - centres(second), axis=-1) / size


def crop(image: np.ndarray, xywh: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Cut a box out to a fraction of a pixel, at (width, height); the edges repeat outside."""
    x, y, w, h = xywh.tolist()
    middle = x + w / 2 - 0.5, y + h / 2 - 0.5  # OpenCV counts from a pixel's centre
    return resized(cv2.getRectSubPix(image, (max(2, round(w)), max(2, round(h))), middle), size)


def resized(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    shrinking = size[0] < image.shape[1]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def squares_around(xywh: np.ndarray, margin: float) -> np.ndarray:
    """Return squares of `margin` times each box's longer side, in whole pixels."""
    side = np.maximum(np.rint(margin * xywh[..., 2:].max(axis=-1, keepdims=True)), 2)
    return from_centres(centres(xywh), np.repeat(side, 2, axis=-1))


def quick_square(image: np.ndarray, left: int, top: int, side: int, size: int) -> np.ndarray:
    """Cut out whole pixels and scale them to `size`: several times cheaper than `crop`."""
    height, width = image.shape[:2]
    x, y = min(max(left, 0), width - 1), min(max(top, 0), height - 1)
    patch = image[y : max(top + side, y + 1), x : max(left + side, x + 1)]
    if patch.shape[:2] != (side, side):
        before = (
            min(max(y - top, 0), side - len(patch)),
            min(max(x - left, 0), side - patch.shape[1]),
        )
        after = side - len(patch) - before[0], side - patch.shape[1] - before[1]
        patch = cv2.copyMakeBorder(
            patch, before[0], after[0], before[1], after[1], cv2.BORDER_REPLICATE
        )
    while len(patch) >= 2 * size:
        patch = halved(patch)
    return cv2.resize(patch, (size, size))


def halved(image: np.ndarray) -> np.ndarray:
    height, width = len(image) // 2, image.shape[1] // 2
    even = image[: 2 * height, : 2 * width]
    return cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
