"""From rough boxes to faces with poses, by whichever models the run uses."""

from dataclasses import dataclass

import numpy as np

from hpe import boxes
from hpe.boxes import Detections
from hpe.detection import Detector
from hpe.picture import Picture
from hpe.pose.net import FaceNet, Readings
from hpe.pose.poses import Estimator
from hpe.tracking.track import Face

NEW_FACE_CONFIDENCE = 0.9
"""Raising it misses dim and half-hidden faces; lowering it starts tracks on the furniture."""
KNOWN_FACE_CONFIDENCE = 0.5
SETTLED_IOU = 0.7
"""A box that the face network moves further than this is read again from its new place."""


@dataclass(frozen=True)
class Reader:
    detector: Detector
    estimator: Estimator
    face_net: FaceNet | None
    """Confirms and corrects boxes. The papers' pipelines run without it."""

    def faces(self, picture: Picture) -> list[Face]:
        """Find every face of one picture, the most confident first."""
        found = self.read(picture, self.detector(picture), NEW_FACE_CONFIDENCE)
        return distinct([face for face in found if face])

    def read(self, picture: Picture, rough: Detections, min_confidence: float) -> list[Face | None]:
        """Return a face for each box, or None where the face network sees none."""
        if not len(rough):
            return []
        if self.face_net is None:
            return list(_faces(Readings(rough, self.estimator(picture, rough.xywh))))
        faces = _faces(self.face_net.read(picture, rough.xywh))
        corrected = np.array([face.xywh for face in faces])
        moved = boxes.iou(corrected, rough.xywh).diagonal() < SETTLED_IOU
        again = np.flatnonzero(moved & [face.confidence > 0.1 for face in faces])
        if len(again):
            second = _faces(self.face_net.read(picture, corrected[again]))
            for index, face in zip(again, second, strict=True):
                faces[index] = face
        confirmed = [face if face.confidence >= min_confidence else None for face in faces]
        if self.estimator is self.face_net:
            return confirmed
        return [face and self._with_own_pose(picture, face) for face in confirmed]

    def _with_own_pose(self, picture: Picture, face: Face) -> Face:
        poses = self.estimator(picture, face.xywh[None])
        return Face(face.xywh, face.confidence, poses.angles_deg[0], float(poses.error_deg[0]))


def _faces(readings: Readings) -> list[Face]:
    found, poses = readings.faces, readings.poses
    columns = found.xywh, found.confidence.tolist(), poses.angles_deg, poses.error_deg.tolist()
    return [Face(*row) for row in zip(*columns, strict=True)]


def same_face(first: np.ndarray, others: list[np.ndarray]) -> bool:
    """Whether another box covers most of this one, or this one most of it."""
    x, y, w, h = first.tolist()  # for so few boxes, plain floats are ten times quicker
    for left, top, width, height in (other.tolist() for other in others):
        across, down = (
            min(x + w, left + width) - max(x, left),
            min(y + h, top + height) - max(y, top),
        )
        if across > 0 and across * down > 0.6 * min(w * h, width * height):
            return True
    return False


def distinct(faces: list[Face]) -> list[Face]:
    kept: list[Face] = []
    for face in sorted(faces, key=lambda face: -face.confidence):
        if not same_face(face.xywh, [other.xywh for other in kept]):
            kept.append(face)
    return kept
