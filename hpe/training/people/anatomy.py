"""From a person's box and COCO's 17 keypoints to their head and their rough shape."""

from dataclasses import dataclass

import cv2
import numpy as np

NOSE, EYES, EARS, SHOULDERS, HIPS = [0], [1, 2], [3, 4], [5, 6], [11, 12]
TORSO = [5, 6, 12, 11]
LIMBS = ((5, 7), (7, 9), (6, 8), (8, 10), (11, 13), (13, 15), (12, 14), (14, 16))
TRUNK = ((5, 6), (5, 11), (6, 12), (11, 12))
SHAPE_POINTS = 256


@dataclass(frozen=True)
class Person:
    xyxy: np.ndarray
    keypoints: np.ndarray
    """(17, 2), NaN where a point was not drawn."""
    head: np.ndarray
    """Centre x, centre y and side; NaN where the keypoints do not tell."""
    shape: np.ndarray
    """Points spread over the body, so that its box stays tight when it is turned or cut."""

    @property
    def size(self) -> float:
        return float((self.xyxy[2:] - self.xyxy[:2]).max())

    @property
    def has_keypoints(self) -> bool:
        return bool(np.isfinite(self.keypoints).any())


def person(xyxy: np.ndarray, keypoints: np.ndarray | None = None) -> Person:
    """`keypoints` is in COCO's form: x, y and a flag that is 0 for a point not drawn."""
    points = np.full((17, 2), np.nan)
    if keypoints is not None:
        rows = keypoints.reshape(17, 3)
        points = np.where(rows[:, 2:] > 0, rows[:, :2], np.nan)
    head = _head(points, xyxy)
    return Person(xyxy, points, head, _shape(points, head, xyxy))


def _middle(points: np.ndarray) -> np.ndarray:
    drawn = points[np.isfinite(points[:, 0])]
    return drawn.mean(axis=0) if len(drawn) else np.full(2, np.nan)


def _head(points: np.ndarray, xyxy: np.ndarray) -> np.ndarray:
    neck, face = _middle(points[SHOULDERS]), _middle(points[NOSE + EYES])
    spine, ears = neck - _middle(points[HIPS]), _middle(points[EARS])
    centre = _middle(np.array([face, ears, ears]))
    # Any one length may be foreshortened, so the longest is the best measure of the head.
    lengths = [(3, 4, 1.4), (1, 2, 3.0), (0, 3, 1.6), (0, 4, 1.6), (5, 6, 0.6)]
    sides = [ratio * np.linalg.norm(points[a] - points[b]) for a, b, ratio in lengths]
    sides += [0.43 * np.linalg.norm(spine), 0.9 * np.linalg.norm(centre - neck)]
    side = np.fmax.reduce(sides)
    if np.isnan(centre[0]):  # seen from behind, or out of the picture
        upward = spine / (np.linalg.norm(spine) + 1e-6) if np.isfinite(spine[0]) else (0, -1)
        centre = neck + 0.8 * side * np.array(upward)
    inside = (centre > xyxy[:2]).all() and (centre < xyxy[2:]).all()
    if not (inside and side > 0):
        return np.full(3, np.nan)
    return np.array([*centre, min(side, 1.2 * (xyxy[2:] - xyxy[:2]).min())])


def figure(
    points: np.ndarray, head: np.ndarray, size: tuple[int, int], thickness: float
) -> np.ndarray:
    """Draw a stick figure's mask of (width, height), with limbs `thickness` heads wide."""
    mask = np.zeros(size[::-1], np.uint8)
    unit = head[2] if np.isfinite(head[2]) else max(size) / 5
    width = max(1, round(unit * thickness))
    joints = np.vstack([points, head[:2], _middle(points[SHOULDERS])])
    drawn = np.isfinite(joints[:, 0])
    pixels = np.nan_to_num(joints).round().astype(np.int32)
    for a, b in (*LIMBS, *TRUNK, (17, 18)):
        if drawn[a] and drawn[b]:
            cv2.line(mask, pixels[a].tolist(), pixels[b].tolist(), 1, width)
    if drawn[TORSO].sum() >= 3:
        cv2.fillConvexPoly(mask, pixels[TORSO][drawn[TORSO]], 1)
    if drawn[17]:
        cv2.circle(mask, pixels[17].tolist(), round(unit * (0.2 + 0.5 * thickness)), 1, -1)
    return mask


def _shape(points: np.ndarray, head: np.ndarray, xyxy: np.ndarray) -> np.ndarray:
    corner, wh = xyxy[:2], xyxy[2:] - xyxy[:2]
    scale = 48 / wh.max()
    width, height = np.maximum(wh * scale, 4).astype(int).tolist()
    mask = figure((points - corner) * scale, (head - (*corner, 0)) * scale, (width, height), 0.6)
    if min(mask.any(axis=0).mean(), mask.any(axis=1).mean()) < 0.8:  # keypoints are missing
        cv2.ellipse(mask, ((width / 2, height / 2), (width, height), 0), 1, -1)
    spread = np.argwhere(mask)[:, ::-1].astype(float)
    spread = spread[np.random.default_rng(0).choice(len(spread), SHAPE_POINTS)]
    return corner + (spread - spread.min(axis=0)) / np.maximum(np.ptp(spread, axis=0), 1) * wh
