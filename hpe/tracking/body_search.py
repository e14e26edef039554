"""About once a second: find the bodies in the picture, and measure what has moved."""

import math
from dataclasses import replace

import cv2
import numpy as np

from hpe import boxes
from hpe.detection.people import PersonDetector, to_xywh
from hpe.parameters import BODY_SEARCH, TRACKING
from hpe.picture import Picture
from hpe.schemas.observations import Bodies, Faces
from hpe.tracking import appearance, movement
from hpe.tracking.movement import Comparison, Snapshot

_NO_BOXES = np.empty((0, 4))


class BodySearch:
    def __init__(self, detector: PersonDetector | None) -> None:
        """Without a detector, only the movement of faces is measured."""
        self._detector = detector
        self._before: Snapshot | None = None
        self._bodies = Bodies.of(0)
        self._corners = np.empty((0, 2), np.float32)
        self._searched_s = self._detected_s = self._cornered_s = -math.inf

    def is_due(self, t_s: float) -> bool:
        return t_s - self._searched_s >= BODY_SEARCH.every_s

    def __call__(
        self, t_s: float, picture: Picture, faces: list[Faces]
    ) -> tuple[Bodies, np.ndarray | None]:
        """Return the bodies and the activity, and set the `movement_px` of these single rows."""
        now, before = Snapshot(picture.grey), self._before
        follows = t_s - self._searched_s <= BODY_SEARCH.every_s + TRACKING.max_step_s
        self._before, self._searched_s = now, t_s
        if before is None or not follows:
            return self._detect(t_s, picture), None
        if t_s - self._cornered_s >= BODY_SEARCH.refresh_s:
            self._corners, self._cornered_s = movement.corners_of(now), t_s
        heads = [boxes.squares_around(face.xywh, BODY_SEARCH.head_faces) for face in faces]
        likely = self._bodies.xywh[self._bodies.confidence >= BODY_SEARCH.likely_confidence]
        comparison = Comparison.of(before, now, self._corners, np.vstack([likely, *heads]))
        activity = comparison.activity
        # An unchanged picture would give the same boxes again.
        if activity.any() or t_s - self._detected_s >= BODY_SEARCH.refresh_s:
            self._detect(t_s, picture)
        bodies = replace(self._bodies, t_s=np.full(len(self._bodies), t_s))
        bodies.movement_px = np.array(
            [self._movement_px(comparison, index) for index in range(len(bodies))]
        )
        for face, head in zip(faces, heads, strict=True):
            if face.seen:
                face.movement_px = comparison.movement_px(
                    face.xywh, BODY_SEARCH.face_tiles, _NO_BOXES
                )
            else:
                face.movement_px = comparison.movement_px(head, BODY_SEARCH.body_tiles, _NO_BOXES)
        return bodies, activity

    def _movement_px(self, comparison: Comparison, index: int) -> float:
        """Whoever stands before a poster must not lend it their movement."""
        xywh, confidence = self._bodies.xywh, self._bodies.confidence
        hides = confidence > min(confidence[index], BODY_SEARCH.likely_confidence)
        hides[index] = False
        reach = boxes.from_centres(
            boxes.centres(xywh), xywh[:, 2:] * (1 + 2 * BODY_SEARCH.reach_share)
        )
        # The more confident of two neighbours keeps what lies outside the other's own box.
        hiding = np.where((confidence > confidence[index])[:, None], reach, xywh)
        return comparison.movement_px(xywh[index], BODY_SEARCH.body_tiles, hiding[hides])

    def _detect(self, t_s: float, picture: Picture) -> Bodies:
        self._detected_s = t_s
        if self._detector is not None:
            small, scale = picture, 1
            while min(small.grey.shape) >= 2 * BODY_SEARCH.min_side_px:
                small, scale = small.halved(), 2 * scale
            found = self._detector.detect(small.bgr, BODY_SEARCH.min_confidence)
            xywh, brightness = to_xywh(found.xyxy), cv2.mean(small.grey)[0]
            self._bodies = Bodies.of(
                len(found),
                t_s=t_s,
                xywh=xywh,
                confidence=found.score,
                head_xywh=to_xywh(found.head_xyxy),
                head_confidence=found.head_score,
            ).scaled(scale)
            for colours, box in zip(self._bodies.colours, xywh, strict=True):
                colours[:] = appearance.body_colours(small, box, brightness)
        return self._bodies
