"""From rough boxes to faces with poses, by whichever models the run uses."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hpe import boxes
from hpe.boxes import Detections
from hpe.parameters import CONFIRMATION
from hpe.perception.eyes import EyeNet
from hpe.perception.faces import Detector, Estimator, FaceNet
from hpe.picture import Picture
from hpe.schemas.observations import Faces

_TINY = 1e-6


@dataclass(frozen=True)
class FaceAnalyzer:
    detector: Detector
    estimator: Estimator
    face_net: FaceNet | None
    """Confirms and corrects boxes. The papers' pipelines run without it."""
    eye_net: EyeNet | None = None

    def faces(self, picture: Picture) -> Faces:
        """Find every face of one picture, the most confident first."""
        faces = self.confirm(picture, self.detector(picture))
        if self.face_net is self.estimator:  # from its own box, as a face that is followed is read
            again = self.read(picture, Detections(faces.xywh, faces.confidence), 0)
            faces = replace(again, confidence=faces.confidence)
        self.read_eyes([picture] * len(faces), faces, np.arange(len(faces)))
        return faces

    def read_eyes(self, pictures: list[Picture], faces: Faces, read_in: np.ndarray) -> None:
        """Fill in the eyes of the faces that are seen. Each takes those of the row `read_in`,
        which are read from that row's picture."""
        if self.eye_net and faces.seen.any():
            seen = faces.seen
            rows, source = np.unique(read_in[seen], return_inverse=True)
            greys = [pictures[row].grey for row in rows.tolist()]
            eyes = self.eye_net.read_each(greys, faces.xywh[rows], faces.angles_deg[rows])[source]
            faces.gaze_deg[seen], faces.gaze_error_deg[seen] = eyes.gaze_deg, eyes.gaze_error_deg
            faces.eyes_closed[seen], faces.eyes_readable[seen] = eyes.closed, eyes.readable

    def confirm(self, picture: Picture, found: Detections) -> Faces:
        """Keep the detector's boxes that are faces, by its opinion and the face network's."""
        faces = self.read(picture, found, CONFIRMATION.min_confidence)
        for index in np.flatnonzero(faces.seen).tolist():
            faces.seen[index] = self._is_face(picture, faces[index], found.confidence[index])
        faces = faces[faces.seen]
        return faces[boxes.suppress(boxes.same_face(faces.xywh, faces.xywh), faces.confidence)]

    def _is_face(self, picture: Picture, face: Faces, detector_confidence: float) -> bool:
        if self.face_net is None:
            return True
        by_size = CONFIRMATION.size_log_odds * math.log(face.size / CONFIRMATION.neutral_face_px)
        prior = _log_odds(detector_confidence) + by_size
        odds = prior + _log_odds(face.confidence)
        low, high = CONFIRMATION.doubtful_log_odds
        if low < odds < high:
            odds = prior + self.face_net.log_odds(picture, face.xywh)
        return odds >= CONFIRMATION.min_log_odds

    def read(
        self, picture: Picture, rough: Detections, min_confidence: float, both_ways: bool = True
    ) -> Faces:
        """Return a row for each box, which is not `seen` where the face network sees no face."""
        if self.face_net is None or not len(rough):
            faces = Faces.of(len(rough), xywh=rough.xywh, confidence=rough.confidence, seen=True)
        else:
            faces = self.face_net.read(picture, rough.xywh, both_ways)
            moved = boxes.iou(faces.xywh, rough.xywh).diagonal() < CONFIRMATION.settled_iou
            again = moved & (faces.confidence > CONFIRMATION.min_reread_confidence)
            if again.any():
                faces[again] = self.face_net.read(picture, faces.xywh[again], both_ways)
            faces.seen = faces.confidence >= min_confidence
        if self.estimator is not self.face_net and faces.seen.any():
            poses = self.estimator(picture, faces.xywh[faces.seen])
            faces.angles_deg[faces.seen] = poses.angles_deg
            faces.pose_error_deg[faces.seen] = poses.error_deg
        return faces


def _log_odds(confidence: float) -> float:
    return math.log((confidence + _TINY) / (1 - confidence + _TINY))
