"""About once a second: find the bodies in the picture, and measure what has moved."""

import math
from dataclasses import replace

import cv2
import numpy as np

from hpe import boxes
from hpe.parameters import BODY_SEARCH, CONFIRMATION, SKIMMING, TRACKING
from hpe.perception.people import PersonDetector, to_xywh
from hpe.picture import Picture
from hpe.schemas.observations import ACTIVITY_SHAPE, Bodies, Faces
from hpe.tracking import appearance, movement
from hpe.tracking.framing import Edges
from hpe.tracking.movement import Comparison, Snapshot
from hpe.video import gate
from hpe.video.quality import covered

_NO_BOXES = np.empty((0, 4))


def reach_of(xywh: np.ndarray) -> np.ndarray:
    return boxes.from_centres(boxes.centres(xywh), xywh[:, 2:] * (1 + 2 * BODY_SEARCH.reach_share))


def has_face(bodies: Bodies, face_xywh: np.ndarray) -> np.ndarray:
    """Flag the likely bodies that have one of these faces in their box."""
    is_inside = boxes.overlap(bodies.xywh, face_xywh) > CONFIRMATION.same_face_overlap
    return is_inside.any(axis=1) & (bodies.confidence >= BODY_SEARCH.likely_confidence)


def _movement_of_faces(bodies: Bodies, faces: list[Faces]) -> np.ndarray:
    """Each face lends its movement to the most confident body whose head it is at, or to none."""
    movement_px = np.zeros(len(bodies))
    is_near = (
        boxes.faces_apart(bodies.head_xywh[:, None], np.reshape([f.xywh for f in faces], (-1, 4)))
        < BODY_SEARCH.max_followed_faces
    )
    for face, candidates in zip(faces, is_near.T, strict=True):
        if candidates.any():
            movement_px[(bodies.confidence * candidates).argmax()] = face.movement_px
    return movement_px


def _other_heads(face: Faces, faces: list[Faces]) -> np.ndarray:
    """A head that nods before a portrait must not lend it its movement."""
    xywh = np.reshape([other.xywh for other in faces if other.seen], (-1, 4))
    others = xywh[boxes.faces_apart(xywh, face.xywh) > BODY_SEARCH.other_head_faces / 2]
    return boxes.squares_around(others, BODY_SEARCH.other_head_faces)


def _all_have_lively_faces(bodies: Bodies, faces: list[Faces]) -> bool:
    lively = [f.xywh for f in faces if f.seen and movement.has_moved(f.movement_px, f.xywh)]
    likely = bodies.confidence >= BODY_SEARCH.likely_confidence
    return bool(has_face(bodies, np.reshape(lively, (-1, 4)))[likely].all())


class BodySearch:
    def __init__(self, detector: PersonDetector | None) -> None:
        """Without a detector, only the movement of faces is measured."""
        self._detector = detector
        self._before: Snapshot | None = None
        self._thumbnail = np.empty((0, 0), np.uint8)
        self.bodies = Bodies.of(0)
        self._faces_then: dict[int, np.ndarray] = {}
        """The box of each track when the detector last ran."""
        self._embodied: list[int] = []
        """Those of the tracks that were seen within a likely body."""
        self._detections: dict[int, int] = {}
        """How often the detector has run during each of the tracks."""
        self._can_wait = False
        self._first_seen_s: dict[int, float] = {}
        self._framed_s, self._began_s = -math.inf, math.inf
        self._corners = np.empty((0, 2), np.float32)
        self._searched_s = self._detected_s = self._cornered_s = self._waived_s = -math.inf

    def is_due(self, t_s: float, thumbnail: np.ndarray, faces: list[Faces]) -> bool:
        """A search can wait while each body's face is followed and nothing else changes."""
        waited_s = t_s - self._searched_s
        if waited_s < BODY_SEARCH.every_s:
            return False
        if not self._can_wait or waited_s >= BODY_SEARCH.followed_every_s:
            return True
        if self._waived_s > self._searched_s:
            return False
        self._waived_s = t_s
        likely = self.bodies.xywh[self.bodies.confidence >= BODY_SEARCH.likely_confidence]
        elsewhere = ~covered(thumbnail.shape, reach_of(likely))
        changed = gate.changed(self._thumbnail, thumbnail) & elsewhere
        return self._has_strayed(faces) or bool(changed.mean() > BODY_SEARCH.stray_share)

    def __call__(
        self,
        t_s: float,
        picture: Picture,
        thumbnail: np.ndarray,
        faces: list[Faces],
        after_skim: bool,
    ) -> tuple[Bodies, np.ndarray | None]:
        """Return the bodies and the activity, and set the `movement_px` of these single rows."""
        is_bare = not faces and not (self.bodies.confidence >= BODY_SEARCH.likely_confidence).any()
        if after_skim and is_bare and t_s - self._detected_s < SKIMMING.unsearched_s:
            self._searched_s, count = t_s, len(self.bodies)
            unmoved = replace(self.bodies, t_s=np.full(count, t_s), movement_px=np.zeros(count))
            return unmoved, np.zeros(ACTIVITY_SHAPE, np.uint8)
        now, before = Snapshot(picture.grey), self._before
        every_s = BODY_SEARCH.followed_every_s if self._can_wait else BODY_SEARCH.every_s
        self._can_wait = is_explained = False
        follows = after_skim or t_s - self._searched_s <= every_s + TRACKING.max_step_s
        self._before, self._thumbnail, self._searched_s = now, thumbnail, t_s
        if before is None or not follows:
            return self._detect(t_s, picture, faces), None
        refresh_s = SKIMMING.unsearched_s if after_skim else BODY_SEARCH.refresh_s
        if t_s - self._cornered_s >= max(refresh_s, BODY_SEARCH.corners_s):
            self._corners, self._cornered_s = movement.corners_of(now), t_s
        heads = [boxes.squares_around(face.xywh, BODY_SEARCH.head_faces) for face in faces]
        likely = self.bodies.xywh[self.bodies.confidence >= BODY_SEARCH.likely_confidence]
        comparison = Comparison.of(before, now, self._corners, np.vstack([likely, *heads]))
        activity = comparison.activity
        if activity.any() and not after_skim:
            is_explained = self._is_explained(activity, faces, picture.grey.shape)
            refresh_s = BODY_SEARCH.followed_refresh_s if is_explained else 0
        if t_s - self._detected_s >= refresh_s:
            self._detect(t_s, picture, faces)
        bodies = replace(self.bodies, t_s=np.full(len(self.bodies), t_s))
        for face, head in zip(faces, heads, strict=True):
            if face.seen:
                others = _other_heads(face, faces)
                face.movement_px = comparison.movement_px(face.xywh, BODY_SEARCH.face_tiles, others)
            else:
                face.movement_px = comparison.movement_px(head, BODY_SEARCH.body_tiles, _NO_BOXES)
        # A body moved at least as far as its face did, which mostly saves measuring it.
        bodies.movement_px = _movement_of_faces(bodies, [face for face in faces if face.seen])
        for index in np.flatnonzero(~movement.has_moved(bodies.movement_px, bodies.xywh)).tolist():
            box, hidden_by = bodies.xywh[index], self._hiding(index)
            bodies.movement_px[index] = comparison.movement_px(
                box, BODY_SEARCH.body_tiles, hidden_by
            )
        self._study(t_s, comparison, [face for face in faces if face.seen], bodies)
        self._can_wait = is_explained and _all_have_lively_faces(bodies, faces)
        return bodies, activity

    def _study(
        self, t_s: float, comparison: Comparison, faces: list[Faces], bodies: Bodies
    ) -> None:
        """Measure, for part of the time, what tells a person from a picture or a screen."""
        length_s, period_s = BODY_SEARCH.studied_s
        self._first_seen_s = {face.track_id: t_s for face in faces} | self._first_seen_s
        self._began_s = min(self._began_s, t_s)
        is_due = (t_s - self._began_s) % period_s < length_s
        studied = [f for f in faces if is_due or t_s - self._first_seen_s[f.track_id] < length_s]
        for face in studied:
            head = boxes.squares_around(face.xywh, BODY_SEARCH.head_faces)
            square = boxes.squares_around(face.xywh, 1)
            face.deformation_px, face.misfit = comparison.deformation(
                square, head, _other_heads(face, faces)
            )
        unknown = np.full((4, len(bodies)), np.nan)
        bodies.deformation_px, bodies.misfit, bodies.head_misfit, bodies.framed = unknown
        faceless = ~has_face(bodies, np.reshape([face.xywh for face in faces], (-1, 4)))
        is_likely = bodies.confidence >= BODY_SEARCH.likely_confidence
        for index in np.flatnonzero((faceless & is_likely) | is_due).tolist():
            box, hidden_by = bodies.xywh[index], self._hiding(index)
            measured = comparison.deformation(box, box, hidden_by)
            bodies.deformation_px[index], bodies.misfit[index] = measured
            if bodies.head_confidence[index] >= BODY_SEARCH.least_head_confidence:
                head = bodies.head_xywh[index]
                around = boxes.squares_around(head, BODY_SEARCH.around_heads)
                bodies.head_misfit[index] = comparison.deformation(head, around, hidden_by)[1]
        is_wanted = studied or (is_due and len(bodies))
        if is_wanted and t_s - self._framed_s >= BODY_SEARCH.frames_s:
            self._framed_s, edges = t_s, Edges(comparison.after)
            for face in studied:
                face.framed = edges.framed(face.xywh)
            is_studied = has_face(bodies, np.reshape([face.xywh for face in studied], (-1, 4)))
            for index in np.flatnonzero(is_studied | (is_likely & is_due)).tolist():
                bodies.framed[index] = edges.framed(bodies.xywh[index])

    def _has_strayed(self, faces: list[Faces]) -> bool:
        """Whether a face that had a body when the detector last ran is now lost or elsewhere."""
        seen = {face.track_id: face.xywh for face in faces if face.seen}
        return any(
            track not in seen
            or boxes.faces_apart(seen[track], self._faces_then[track])
            > BODY_SEARCH.max_followed_faces
            for track in self._embodied
        )

    def _is_explained(
        self, activity: np.ndarray, faces: list[Faces], shape: tuple[int, ...]
    ) -> bool:
        """Whether all clear change is within bodies whose faces are where they were detected."""
        seen = {face.track_id: face.xywh for face in faces if face.seen}
        is_new = any(self._detections.get(t, 0) < BODY_SEARCH.first_detections for t in seen)
        if not seen or is_new or self._has_strayed(faces):
            return False
        # A face that was hidden when its body was detected may have taken that body elsewhere.
        unhidden = [xywh for track, xywh in seen.items() if track not in self._embodied]
        if has_face(self.bodies, np.reshape(unhidden, (-1, 4))).any():
            return False
        followed = has_face(self.bodies, np.array(list(seen.values())))
        block = np.array(shape[::-1]) / ACTIVITY_SHAPE[::-1]
        corners = np.argwhere(activity >= BODY_SEARCH.unexplained_activity)[:, ::-1] * block
        active = np.column_stack([corners, np.broadcast_to(block, corners.shape)])
        within = boxes.overlap(active, reach_of(self.bodies.xywh[followed])).any(axis=1)
        return bool(followed.any() and np.count_nonzero(~within) <= BODY_SEARCH.stray_blocks)

    def _hiding(self, index: int) -> np.ndarray:
        """Whoever stands before a poster must not lend it their movement."""
        xywh, confidence = self.bodies.xywh, self.bodies.confidence
        hides = confidence > min(confidence[index], BODY_SEARCH.likely_confidence)
        hides[index] = False
        # The more confident of two neighbours keeps what lies outside the other's own box.
        hiding = np.where((confidence > confidence[index])[:, None], reach_of(xywh), xywh)
        return np.asarray(hiding[hides])

    def _detect(self, t_s: float, picture: Picture, faces: list[Faces]) -> Bodies:
        self._detected_s, self._faces_then = t_s, {face.track_id: face.xywh for face in faces}
        self._detections = {t: self._detections.get(t, 0) + 1 for t in self._faces_then}
        if self._detector is not None:
            small, scale = picture, 1
            while min(small.grey.shape) >= 2 * BODY_SEARCH.min_side_px:
                small, scale = small.halved(), 2 * scale
            found = self._detector.detect(small.bgr, BODY_SEARCH.min_confidence)
            xywh, brightness = to_xywh(found.xyxy), cv2.mean(small.grey)[0]
            self.bodies = Bodies.of(
                len(found),
                t_s=t_s,
                xywh=xywh,
                confidence=found.score,
                head_xywh=to_xywh(found.head_xyxy),
                head_confidence=found.head_score,
            ).scaled(scale)
            for colours, box in zip(self.bodies.colours, xywh, strict=True):
                colours[:] = appearance.body_colours(small, box, brightness)
        self._embodied = [
            f.track_id for f in faces if f.seen and has_face(self.bodies, f.xywh[None]).any()
        ]
        return self.bodies
