"""From rough boxes to faces with poses, by whichever models the run uses."""

import math
from dataclasses import dataclass

import numpy as np

from hpe import boxes
from hpe.boxes import Detections
from hpe.detection import Detector
from hpe.picture import Picture
from hpe.pose.net import FaceNet, Readings
from hpe.pose.poses import Estimator
from hpe.tracking.track import Face

NEW_FACE_LOG_ODDS = 2.3
"""Raising it misses dim and half-hidden faces; lowering it starts tracks on the furniture."""
DOUBTFUL_LOG_ODDS = (-2.0, 7.0)
"""Outside these, a closer look would not change the answer."""
SETTLED_IOU = 0.7
"""A box that the face network moves further than this is read again from its new place."""


@dataclass(frozen=True)
class FaceAnalyzer:
    detector: Detector
    estimator: Estimator
    face_net: FaceNet | None
    """Confirms and corrects boxes. The papers' pipelines run without it."""

    def faces(self, picture: Picture) -> list[Face]:
        """Find every face of one picture, the most confident first."""
        return self.confirm(picture, self.detector(picture))

    def confirm(self, picture: Picture, found: Detections) -> list[Face]:
        """Keep the detector's finds that are faces, by its opinion and the face network's."""
        pairs = zip(self.read(picture, found, 0.03), found.confidence.tolist(), strict=True)
        return distinct(
            [face for face, first in pairs if face and self._is_face(picture, face, first)]
        )

    def _is_face(self, picture: Picture, face: Face, detector_confidence: float) -> bool:
        if self.face_net is None:
            return True
        # A room has many more places for a small lookalike than for a large one.
        prior = _log_odds(detector_confidence) + 0.3 * math.log(face.xywh[2:].max() / 24)
        odds = prior + _log_odds(face.confidence)
        if DOUBTFUL_LOG_ODDS[0] < odds < DOUBTFUL_LOG_ODDS[1]:
            odds = prior + self.face_net.log_odds(picture, face.xywh)
        return odds >= NEW_FACE_LOG_ODDS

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


def _log_odds(confidence: float) -> float:
    return math.log((confidence + 1e-6) / (1 - confidence + 1e-6))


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
