"""All the faces of one video: follow, re-detect, and start tracks for newcomers."""

import itertools
from collections import deque
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from hpe import boxes
from hpe.boxes import Detections
from hpe.parameters import SEARCH, TRACKING
from hpe.picture import Picture
from hpe.schemas.observations import Faces
from hpe.tracking.face_analyzer import FaceAnalyzer
from hpe.tracking.search import NewcomerSearch
from hpe.tracking.track import Track


@dataclass
class _TrackedSample:
    t_s: float
    picture: Picture
    brightness: float
    row_of_track: dict[int, Faces] = field(default_factory=dict)

    def seen_boxes(self) -> np.ndarray:
        return np.reshape([row.xywh for row in self.row_of_track.values() if row.seen], (-1, 4))

    def has_face_at(self, xywh: np.ndarray) -> bool:
        seen = self.seen_boxes()
        return len(seen) > 0 and bool(boxes.same_face(xywh[None], seen).any())


def _could_be(track: Track, face: Faces) -> bool:
    ratio = face.size / track.xywh[2:].max()
    near = boxes.faces_apart(face.xywh, track.xywh) < TRACKING.max_jump_faces
    return bool(near and max(ratio, 1 / ratio) < TRACKING.max_size_ratio)


class Tracker:
    """Rows come out a second late, since a newcomer is traced back to their arrival."""

    def __init__(self, analyzer: FaceAnalyzer) -> None:
        self._analyzer = analyzer
        self._search = NewcomerSearch(analyzer.detector)
        self._tracks: list[Track] = []
        self._recent: deque[_TrackedSample] = deque()
        self._ids = itertools.count(1)

    def step(
        self, t_s: float, picture: Picture, thumbnail: np.ndarray, after_skim: bool
    ) -> list[Faces]:
        """Return the faces of each sample that is finished."""
        finished = []
        if self._recent and not after_skim and t_s - self._recent[-1].t_s > TRACKING.max_step_s:
            finished = self.finish()
        now = _TrackedSample(t_s, picture, cv2.mean(thumbnail)[0])
        self._follow(now)
        self._recent.append(now)
        if self._search.is_due(t_s, after_skim):
            moving = [t.xywh[2:].max() for t in self._tracks if t.seen and t.has_moved]
            found = self._search(t_s, picture, thumbnail, now.seen_boxes(), min(moving, default=0))
            self._admit(now, found)
        while t_s - self._recent[0].t_s >= SEARCH.every_s:
            finished.append(self._finished(self._recent.popleft()))
        return finished

    def latest_rows(self) -> list[Faces]:
        """Return the last step's single rows, which have not come out yet and can be added to."""
        return list(self._recent[-1].row_of_track.values())

    def finish(self) -> list[Faces]:
        finished = [self._finished(sample) for sample in self._recent]
        self._recent.clear()
        self._tracks = []
        self._search = NewcomerSearch(self._analyzer.detector)
        return finished

    def _finished(self, sample: _TrackedSample) -> Faces:
        """The eyes are read in every sample, since they move while a pose is held."""
        faces = Faces.stacked(list(sample.row_of_track.values()))
        self._analyzer.read_eyes(sample.picture, faces)
        return faces

    def _follow(self, now: _TrackedSample) -> None:
        for track in self._tracks:
            track.advance(now.t_s, now.picture)
        # Where two tracks end on one face, it belongs to the one that followed it there.
        self._tracks.sort(key=lambda track: (not track.consistent, not track.seen, track.id))
        for track, face in zip(self._tracks, self._faces(self._tracks, now.picture), strict=True):
            if face is None or now.has_face_at(face.xywh):
                now.row_of_track[track.id] = track.miss()
            else:
                if track.vacant_s > TRACKING.patience_s:  # whoever sits down may be someone else
                    track.id = next(self._ids)
                now.row_of_track[track.id] = track.see(now.picture, face, now.brightness)
        self._tracks = [
            t for t in self._tracks if t.seen or not (t.is_lost or now.has_face_at(t.xywh))
        ]

    def _is_own(self, track: Track, face: Faces) -> bool:
        """A face that KLT did not follow must be near the track, as large, and beyond doubt."""
        doubted = self._analyzer.face_net and face.confidence < TRACKING.regained_confidence
        return track.consistent or (_could_be(track, face) and not doubted)

    def _faces(self, tracks: list[Track], picture: Picture) -> list[Faces | None]:
        """Read each face where KLT puts it, and where that fails, detect it anew nearby."""
        faces = {track: track.held for track in tracks}

        def read(guesses: dict[Track, Detections]) -> None:
            if guesses := {track: found for track, found in guesses.items() if len(found)}:
                rough = Detections.joined(list(guesses.values()))
                found = self._analyzer.read(picture, rough, TRACKING.followed_confidence)
                for track, face in zip(guesses, found, strict=True):
                    faces[track] = face if face.seen and self._is_own(track, face) else None

        changed = [track for track in tracks if not track.unchanged and track.held is None]
        followed = (t for t in changed if t.consistent or (t.seen and self._analyzer.face_net))
        read({t: Detections(t.xywh[None], np.array([t.confidence])) for t in followed})
        read({t: self._redetected(t) for t in changed if faces[t] is None and not t.consistent})
        return list(faces.values())

    def _redetected(self, track: Track) -> Detections:
        """Return the detector's nearest box in the track's window, if one is near enough."""
        found = self._analyzer.detector(Picture(track.view.grey, track.view.chroma))
        found = Detections(track.window.outside(found.xywh), found.confidence)
        distances = np.linalg.norm(boxes.centres(found.xywh) - boxes.centres(track.xywh), axis=1)
        nearest = distances.argsort()[:1]
        return found[nearest[distances[nearest] < TRACKING.search_faces * track.xywh[2:].max()]]

    def _admit(self, now: _TrackedSample, found: Detections) -> None:
        unknown = found[boxes.same_face(found.xywh, now.seen_boxes()).sum(axis=1) == 0]
        for face in self._analyzer.confirm(now.picture, unknown) if len(unknown) else ():
            if len(self._tracks) < TRACKING.max_tracks and not now.has_face_at(face.xywh):
                track = Track(next(self._ids), now.t_s, now.picture, face)
                now.row_of_track[track.id] = track.see(now.picture, face, now.brightness)
                self._trace_back(Track(track.id, now.t_s, now.picture, face))
                # Someone who turned quickly would otherwise be there twice: hidden, and seen.
                self._tracks = [t for t in self._tracks if t.seen or not _could_be(t, face)]
                self._tracks.append(track)

    def _trace_back(self, track: Track) -> None:
        for sample in list(self._recent)[-2::-1]:
            track.advance(sample.t_s, sample.picture)
            (face,) = self._faces([track], sample.picture)
            if face is None or sample.has_face_at(face.xywh):
                return
            track.see(sample.picture, face, sample.brightness)
            # The row leaves out the motion, which was measured backwards.
            sample.row_of_track[track.id] = replace(face, t_s=sample.t_s, track_id=track.id)
