"""When and where to look for newcomers."""

import math

import cv2
import numpy as np

from hpe import boxes
from hpe.boxes import Detections
from hpe.parameters import BODY_SEARCH, SEARCH, SKIMMING
from hpe.perception.faces import Detector
from hpe.picture import Picture
from hpe.schemas.observations import Bodies
from hpe.tracking.body_search import has_face, reach_of
from hpe.video.quality import THUMBNAIL_STEP, covered, over_brightness


def _followed_bodies(shape: tuple[int, ...], face_xywh: np.ndarray, bodies: Bodies) -> np.ndarray:
    """Flag the bodies whose faces are followed, but for any other body's head."""
    followed = has_face(bodies, face_xywh)
    others = ~followed & (bodies.confidence >= BODY_SEARCH.likely_confidence)
    heads = boxes.squares_around(bodies.head_xywh[others], SEARCH.head_faces)
    return covered(shape, reach_of(bodies.xywh[followed])) & ~covered(shape, heads)


class NewcomerSearch:
    """Once a second, run the detector where the picture has changed since it was last searched."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._searched = np.empty((0, 0), np.float32)
        self._searched_s = self._swept_s = -math.inf
        self._searches = 0

    def is_due(self, t_s: float, after_skim: bool) -> bool:
        return t_s - self._searched_s >= (SKIMMING.unsearched_s if after_skim else SEARCH.every_s)

    def __call__(
        self,
        t_s: float,
        picture: Picture,
        thumbnail: np.ndarray,
        followed_xywh: np.ndarray,
        bodies: Bodies,
        least_face_px: float,
    ) -> Detections:
        """`least_face_px` is the smallest face in the room that has moved, or 0."""
        self._searched_s = t_s
        now = over_brightness(thumbnail)
        if t_s - self._swept_s >= SEARCH.sweep_every_s:
            self._swept_s, self._searched = t_s, now
            return self._detector(picture)
        found = []
        for region in self._changed(now, followed_xywh, bodies):
            (part, corner), scale = picture.part(region), 1
            while least_face_px / scale >= SEARCH.halve_from_px and min(part.grey.shape) >= 4:
                part, scale = part.halved(), 2 * scale
            faces = self._detector(part)
            found.append(
                Detections(faces.xywh * scale + np.array([*corner, 0, 0]), faces.confidence)
            )
        every = Detections.joined(found)
        return every[every.confidence >= SEARCH.min_confidence].distinct()

    def _changed(
        self, now: np.ndarray, followed_xywh: np.ndarray, bodies: Bodies
    ) -> list[np.ndarray]:
        changed = cv2.absdiff(now, self._searched) > SEARCH.min_change
        self._searches += 1
        if self._searches % SEARCH.own_every:
            changed &= ~_followed_bodies(now.shape, followed_xywh, bodies)
        np.copyto(self._searched, now, where=changed)
        changed &= ~covered(now.shape, boxes.squares_around(followed_xywh, SEARCH.head_faces))
        reach = 2 * SEARCH.margin_px // THUMBNAIL_STEP + 1
        grown = cv2.dilate(changed.view(np.uint8), np.ones((reach, reach), np.uint8))
        regions = cv2.connectedComponentsWithStats(grown)[2][1:, :4] * THUMBNAIL_STEP
        if (
            regions[:, 2:].prod(axis=1).sum()
            > SEARCH.whole_from_share * now.size * THUMBNAIL_STEP**2
        ):
            return [np.array([0, 0, *now.shape[::-1]]) * THUMBNAIL_STEP]
        return list(regions)
