"""From rough boxes to faces with poses, by whichever models the run uses."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hpe import boxes
from hpe.boxes import Detections
from hpe.papers import klt
from hpe.parameters import CONFIRMATION, FOLLOWING
from hpe.perception.eyes import EyeNet
from hpe.perception.faces import Detector, Estimator, FaceNet
from hpe.picture import Picture, Window
from hpe.schemas.observations import Faces

_TINY = 1e-6


class Earlier(NamedTuple):
    """A face as it was last read."""

    face: Faces
    picture: Picture | None
    """None if it has been hidden since."""
    looks_alike: bool
    """Whether its place still looks much the same."""


def may_be(earlier: Faces, later: Faces) -> bool:
    """Whether one face can have become the other from one sample to the next."""
    sizes = sorted((earlier.size, later.size))
    is_near = math.dist(earlier.centre, later.centre) < FOLLOWING.max_jump_faces * sizes[1]
    return bool(is_near and sizes[1] < FOLLOWING.max_size_ratio * sizes[0])


@dataclass(frozen=True)
class FaceAnalyzer:
    """It keeps no state, so one serves every video of a process."""

    detector: Detector
    estimator: Estimator
    face_net: FaceNet | None
    """Confirms and corrects boxes. The papers' pipelines run without it."""
    eye_net: EyeNet | None = None

    def faces(self, picture: Picture) -> Faces:
        """Find every face of one picture, the most confident first."""
        faces = self.confirm(picture, self.detector(picture))
        if self.face_net and self.face_net is self.estimator:  # again, from its own box
            again = self.face_net.read(picture, faces.xywh, mirrored_too=True)
            faces = replace(again, confidence=faces.confidence)
        self.read_eyes([picture] * len(faces), faces, np.arange(len(faces)))
        return faces

    def follow(self, earlier: list[Earlier], picture: Picture) -> list[Faces | None]:
        """Find each face again: where it was, or else where the detector finds it nearby."""
        in_place = {
            n: self._expected(was, then, picture) for n, (was, then, _) in enumerate(earlier)
        }
        found: dict[int, Faces] = {}
        # The pose of a head that moves fast is soon replaced, so it is not worth a second crop.
        is_steady = all(one.looks_alike for one in earlier)
        for n, face in self._read_each(in_place, picture, is_steady):
            # A face that has changed much must be clear, or a track would settle on the furniture
            # that its owner leaves behind.
            if (earlier[n].looks_alike or self._is_clear(face)) and may_be(earlier[n].face, face):
                found[n] = face
        # A face that becomes doubtful may have left its box to its hair.
        nearby = {
            n: self._nearest(was, picture)
            for n, (was, *_) in enumerate(earlier)
            if n not in found
            or was.confidence >= CONFIRMATION.sure_confidence > found[n].confidence
        }
        for n, face in self._read_each(nearby, picture):
            is_better = n not in found or face.confidence > found[n].confidence
            if is_better and self._is_clear(face) and may_be(earlier[n].face, face):
                found[n] = face
        return [found.get(n) for n in range(len(earlier))]

    def _is_clear(self, face: Faces) -> bool:
        return self.face_net is None or face.confidence >= FOLLOWING.min_confidence[1]

    def _read_each(
        self, rough: dict[int, Detections], picture: Picture, mirrored_too: bool = False
    ) -> list[tuple[int, Faces]]:
        """Each has one box or none. Return those that hold a face."""
        if not (rough := {n: one for n, one in rough.items() if len(one)}):
            return []
        every = Detections.joined(list(rough.values()))
        read = self.read(picture, every, FOLLOWING.min_confidence[0], mirrored_too)
        return [(n, face) for n, face in zip(rough, read, strict=True) if face.seen]

    def _expected(self, face: Faces, then: Picture | None, now: Picture) -> Detections:
        """The face network corrects a box itself. Without it, Wu's tracker must move the box."""
        xywh = face.xywh if self.face_net else klt.step(then, now, face.xywh) if then else None
        moved = np.reshape([] if xywh is None else xywh, (-1, 4))
        return Detections(moved, np.full(len(moved), face.confidence))

    def _nearest(self, face: Faces, picture: Picture) -> Detections:
        window = Window.around(face.xywh)
        found = self.detector(window.view(picture))
        found = Detections(window.outside(found.xywh), found.confidence)
        return found[boxes.faces_apart(found.xywh, face.xywh).argsort()[:1]]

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
        prior = _log_odds(detector_confidence)
        odds = prior + _log_odds(face.confidence)
        low, high = CONFIRMATION.doubtful_log_odds
        if low < odds < high:
            odds = prior + self.face_net.log_odds(picture, face.xywh)
        return odds >= CONFIRMATION.min_log_odds

    def read(
        self, picture: Picture, rough: Detections, min_confidence: float, mirrored_too: bool = False
    ) -> Faces:
        """Return a row for each box, which is not `seen` where the face network sees no face."""
        if self.face_net is None or not len(rough):
            faces = Faces.of(len(rough), xywh=rough.xywh, confidence=rough.confidence, seen=True)
        else:
            faces = self.face_net.read(picture, rough.xywh, mirrored_too)
            moved = boxes.iou(faces.xywh, rough.xywh).diagonal() < CONFIRMATION.settled_iou
            again = moved & (faces.confidence > CONFIRMATION.min_confidence)
            if again.any():
                faces[again] = self.face_net.read(picture, faces.xywh[again])
            faces.seen = faces.confidence >= min_confidence
        if self.estimator is not self.face_net and faces.seen.any():
            poses = self.estimator(picture, faces.xywh[faces.seen])
            faces.angles_deg[faces.seen] = poses.angles_deg
            faces.pose_error_deg[faces.seen] = poses.error_deg
        return faces


def _log_odds(confidence: float) -> float:
    return math.log((confidence + _TINY) / (1 - confidence + _TINY))
