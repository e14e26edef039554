"""When and where to look for newcomers."""

import math

import cv2
import numpy as np

from hpe import boxes
from hpe.boxes import Detections
from hpe.detection import Detector
from hpe.frame_quality import THUMBNAIL_STEP
from hpe.picture import Picture

EVERY_S = 1.0
EARLY_S = 0.1
"""Samples do not fall exactly on the second."""
SWEEP_EVERY_S = 15.0
"""The whole picture is searched this often, for a face that was missed and has not moved since."""
MIN_CHANGE = 0.09
"""A thumbnail pixel has changed when it differs by this share of the room's brightness."""
MARGIN_PX = 24
MIN_CONFIDENCE = 0.45
"""Between sweeps. Whatever moves is searched again a second later, so a faint find can wait."""
HALVE_FROM_PX = 66
"""Where every face is this large, a newcomer's is over a third of it, and half the size will do.
The sweep finds any other."""


def _clear(mask: np.ndarray, left: float, top: float, right: float, bottom: float) -> None:
    cv2.rectangle(mask, (int(left), int(top)), (int(right), int(bottom)), 0, -1)


class Search:
    """Once a second, run the detector where the picture has changed since it was last searched."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._searched = np.empty((0, 0), np.float32)
        self._searched_s = self._swept_s = -math.inf
        self._searches = 0

    def is_due(self, t_s: float) -> bool:
        return t_s - self._searched_s >= EVERY_S - EARLY_S

    def __call__(
        self,
        t_s: float,
        picture: Picture,
        thumbnail: np.ndarray,
        followed_xywh: np.ndarray,
        least_face_px: float,
    ) -> Detections:
        """`least_face_px` is the smallest face in the room that has moved, or 0."""
        self._searched_s = t_s
        now = thumbnail.astype(np.float32) / (cv2.mean(thumbnail)[0] + 10)
        if t_s - self._swept_s >= SWEEP_EVERY_S - EARLY_S:
            self._swept_s, self._searched = t_s, now
            return self._detector(picture)
        found = []
        for region in self._changed(now, followed_xywh):
            (part, corner), scale = picture.part(region), 1
            while least_face_px / scale >= HALVE_FROM_PX and min(part.grey.shape) >= 4:
                part, scale = part.halved(), 2 * scale
            faces = self._detector(part)
            found.append(
                Detections(faces.xywh * scale + np.array([*corner, 0, 0]), faces.confidence)
            )
        every = Detections.joined(found)
        return every[every.confidence >= MIN_CONFIDENCE].distinct()

    def _changed(self, now: np.ndarray, followed_xywh: np.ndarray) -> list[np.ndarray]:
        changed = (cv2.absdiff(now, self._searched) > MIN_CHANGE).view(np.uint8)
        heads = boxes.squares_around(followed_xywh, 1.4) / THUMBNAIL_STEP
        self._searches += 1
        # What moves on a viewer is nearly always their hands, so it waits for every second turn.
        for x, y, side, _ in heads if self._searches % 2 else []:
            _clear(changed, x - side / 2, y, x + 1.5 * side, y + 2.5 * side)
        np.copyto(self._searched, now, where=changed > 0)
        for x, y, side, _ in heads:
            _clear(changed, x, y, x + side, y + side)
        reach = 2 * MARGIN_PX // THUMBNAIL_STEP + 1
        grown = cv2.dilate(changed, np.ones((reach, reach), np.uint8))
        regions = cv2.connectedComponentsWithStats(grown)[2][1:, :4] * THUMBNAIL_STEP
        if regions[:, 2:].prod(axis=1).sum() > 0.8 * now.size * THUMBNAIL_STEP**2:
            return [np.array([0, 0, *now.shape[::-1]]) * THUMBNAIL_STEP]
        return list(regions)
