"""All the faces of one video: follow, re-detect, and start tracks for newcomers."""

import itertools
import math
from collections import deque
from dataclasses import dataclass, field

import cv2
import numpy as np

from hpe import boxes
from hpe.boxes import Detections
from hpe.picture import Picture
from hpe.tracking import search
from hpe.tracking.face_analyzer import FaceAnalyzer, same_face
from hpe.tracking.track import Face, Observation, Track

MAX_STEP_S = 1.5
"""Nothing is followed across a longer gap; aggregation joins the tracks on its two sides."""
MAX_TRACKS = 40
FOLLOWED_CONFIDENCE, REGAINED_CONFIDENCE = 0.5, 0.9
"""Lowering the second lets a track settle on the furniture when its person has gone."""


@dataclass
class _Moment:
    t_s: float
    picture: Picture
    brightness: float
    observations: dict[int, Observation] = field(default_factory=dict)

    def seen_boxes(self) -> list[np.ndarray]:
        return [row.xywh for row in self.observations.values() if row.face]


def _could_be(track: Track, face: Face) -> bool:
    size, own = face.xywh[2:].max(), track.xywh[2:].max()
    apart = math.hypot(*(boxes.centres(face.xywh) - boxes.centres(track.xywh)))
    return bool(apart < 0.9 * max(size, own) and 0.62 < size / own < 1.6)


class Tracker:
    """Observations come out a second late, since a newcomer is traced back to their arrival."""

    def __init__(self, reader: FaceAnalyzer) -> None:
        self._reader = reader
        self._search = search.Search(reader.detector)
        self._tracks: list[Track] = []
        self._recent: deque[_Moment] = deque()
        self._ids = itertools.count(1)

    def step(self, t_s: float, picture: Picture, thumbnail: np.ndarray) -> list[Observation]:
        finished = []
        if self._recent and t_s - self._recent[-1].t_s > MAX_STEP_S:
            finished = self.finish()
        now = _Moment(t_s, picture, cv2.mean(thumbnail)[0])
        self._follow(now)
        self._recent.append(now)
        if self._search.is_due(t_s):
            moving = [t.xywh[2:].max() for t in self._tracks if t.seen and t.has_moved]
            followed = np.reshape(now.seen_boxes(), (-1, 4))
            self._admit(
                now, self._search(t_s, picture, thumbnail, followed, min(moving, default=0))
            )
        while t_s - self._recent[0].t_s >= search.EVERY_S - search.EARLY_S:
            finished += self._recent.popleft().observations.values()
        return finished

    def faces_in_view(self) -> list[Face]:
        """Return the faces of the last step."""
        return [row.face for row in self._recent[-1].observations.values() if row.face]

    def finish(self) -> list[Observation]:
        finished = [row for moment in self._recent for row in moment.observations.values()]
        self._recent.clear()
        self._tracks = []
        self._search = search.Search(self._reader.detector)
        return finished

    def _follow(self, now: _Moment) -> None:
        for track in self._tracks:
            track.advance(now.t_s, now.picture)
        # Where two tracks end on one face, it belongs to the one that followed it there.
        self._tracks.sort(key=lambda track: (not track.consistent, not track.seen, track.id))
        for track, face in zip(self._tracks, self._faces(self._tracks, now.picture), strict=True):
            if face and not same_face(face.xywh, now.seen_boxes()):
                now.observations[track.id] = track.see(now.picture, face, now.brightness)
            else:
                now.observations[track.id] = track.miss()
        seen = now.seen_boxes()
        self._tracks = [
            track
            for track in self._tracks
            if track.seen or not (track.is_lost or same_face(track.xywh, seen))
        ]

    def _is_own(self, track: Track, face: Face) -> bool:
        """A face that the track did not follow must be near, as large, and beyond doubt."""
        doubted = self._reader.face_net and face.confidence < REGAINED_CONFIDENCE
        return track.consistent or (_could_be(track, face) and not doubted)

    def _faces(self, tracks: list[Track], picture: Picture) -> list[Face | None]:
        """Read each face where KLT puts it, and where that fails, detect it anew nearby."""
        faces = {track.id: track.observation.face for track in tracks}

        def read(guesses: dict[Track, Detections]) -> None:
            rough = Detections.joined(list(guesses.values()))
            for track, face in zip(
                guesses, self._reader.read(picture, rough, FOLLOWED_CONFIDENCE), strict=True
            ):
                faces[track.id] = face if face and self._is_own(track, face) else None

        changed = [track for track in tracks if not (track.unchanged or faces[track.id])]
        followed = (t for t in changed if t.consistent or (t.seen and self._reader.face_net))
        if not changed:
            return list(faces.values())
        read({t: Detections(t.xywh[None], np.array([t.confidence])) for t in followed})
        lost = {t: self._redetected(t) for t in changed if not (faces[t.id] or t.consistent)}
        if any(map(len, lost.values())):
            read({track: found for track, found in lost.items() if len(found)})
        return list(faces.values())

    def _redetected(self, track: Track) -> Detections:
        found = self._reader.detector(Picture(track.view.grey, track.view.chroma))
        if not len(found):
            return found
        found = Detections(track.window.outside(found.xywh), found.confidence)
        distances = np.linalg.norm(boxes.centres(found.xywh) - boxes.centres(track.xywh), axis=1)
        return found[distances.argsort()[: int(distances.min() < 1.2 * track.xywh[2:].max())]]

    def _admit(self, now: _Moment, found: Detections) -> None:
        unknown = np.array([not same_face(box, now.seen_boxes()) for box in found.xywh], bool)
        for face in self._reader.confirm(now.picture, found[unknown]):
            if len(self._tracks) < MAX_TRACKS and not same_face(face.xywh, now.seen_boxes()):
                track = Track(next(self._ids), now.t_s, now.picture, face)
                now.observations[track.id] = track.see(now.picture, face, now.brightness)
                self._trace_back(Track(track.id, now.t_s, now.picture, face))
                # Or someone who turned quickly would be there twice: hidden, and seen.
                self._tracks = [t for t in self._tracks if t.seen or not _could_be(t, face)]
                self._tracks.append(track)

    def _trace_back(self, track: Track) -> None:
        for moment in list(self._recent)[-2::-1]:
            track.advance(moment.t_s, moment.picture)
            (face,) = self._faces([track], moment.picture)
            if not face or same_face(face.xywh, moment.seen_boxes()):
                return
            track.see(moment.picture, face, moment.brightness)
            # Without the motion, which was measured backwards.
            moment.observations[track.id] = Observation(moment.t_s, track.id, face.xywh, face)
