"""All the faces of one video: follow, re-detect, and start tracks for newcomers."""

import itertools
import math
from collections import deque
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from hpe import boxes
from hpe.boxes import Detections
from hpe.parameters import SEARCH, TRACKING
from hpe.picture import Picture
from hpe.schemas.observations import Bodies, Faces
from hpe.tracking.face_analyzer import FaceAnalyzer
from hpe.tracking.search import NewcomerSearch
from hpe.tracking.track import Track

EYE_BATCH_SAMPLES = 5
"""Reading the eyes of several samples at once is quicker, and keeps their pictures in memory."""


@dataclass
class _TrackedSample:
    t_s: float
    picture: Picture
    brightness: float
    row_of_track: dict[int, Faces] = field(default_factory=dict)
    passed_over: set[int] = field(default_factory=set)

    def seen_boxes(self) -> np.ndarray:
        return np.reshape([row.xywh for row in self.row_of_track.values() if row.seen], (-1, 4))

    def has_face_at(self, xywh: np.ndarray) -> bool:
        box, rows = xywh.tolist(), self.row_of_track.values()
        return any(row.seen and boxes.is_same_face(box, row.xywh.tolist()) for row in rows)


def _could_be(track: Track, face: Faces) -> bool:
    ratio = face.size / track.xywh[2:].max()
    near = boxes.faces_apart(face.xywh, track.xywh) < TRACKING.max_jump_faces
    return bool(near and max(ratio, 1 / ratio) < TRACKING.max_size_ratio)


def _has_stayed(track: Track, face: Faces) -> bool:
    near = math.dist(face.centre, boxes.centres(track.xywh)) < TRACKING.max_direct_faces * face.size
    return bool(near and face.confidence >= TRACKING.regained_confidence)


class Tracker:
    """Rows come out a second or two late, since a newcomer is traced back to their arrival."""

    def __init__(self, analyzer: FaceAnalyzer, first_id: int = 1) -> None:
        self._analyzer = analyzer
        self._search = NewcomerSearch(analyzer.detector)
        self._tracks: list[Track] = []
        self._recent: deque[_TrackedSample] = deque()
        self._settled: list[_TrackedSample] = []
        self._ids = itertools.count(first_id)

    def step(
        self,
        t_s: float,
        picture: Picture,
        thumbnail: np.ndarray,
        bodies: Bodies,
        after_skim: bool,
    ) -> list[Faces]:
        """Return the faces of the samples that are finished. `bodies` are the latest found."""
        finished = []
        if self._recent and not after_skim and t_s - self._recent[-1].t_s > TRACKING.max_step_s:
            finished = self.finish()
        now = _TrackedSample(t_s, picture, cv2.mean(thumbnail)[0])
        self._follow(now)
        self._recent.append(now)
        if self._search.is_due(t_s, after_skim):
            moving = [t.xywh[2:].max() for t in self._tracks if t.seen and t.has_moved]
            followed, least_px = now.seen_boxes(), min(moving, default=0)
            self._admit(now, self._search(t_s, picture, thumbnail, followed, bodies, least_px))
        while t_s - self._recent[0].t_s >= SEARCH.every_s:
            self._settled.append(self._recent.popleft())
        return finished + (self._finished() if len(self._settled) >= EYE_BATCH_SAMPLES else [])

    def latest_rows(self) -> list[Faces]:
        """Return the last step's single rows, which have not come out yet and can be added to."""
        return list(self._recent[-1].row_of_track.values())

    def finish(self) -> list[Faces]:
        self._settled += self._recent
        self._recent.clear()
        self._tracks = []
        self._search = NewcomerSearch(self._analyzer.detector)
        return self._finished()

    def _finished(self) -> list[Faces]:
        """Eyes move while a pose is held, so they are read whenever the face is looked at."""
        samples, self._settled = self._settled, []
        faces = Faces.stacked([row for sample in samples for row in sample.row_of_track.values()])
        places = [(sample, track_id) for sample in samples for track_id in sample.row_of_track]
        last_read: dict[int, int] = {}
        read_in = np.zeros(len(faces), int)
        for row, (sample, track_id) in enumerate(places):
            if track_id not in sample.passed_over:
                last_read[track_id] = row
            read_in[row] = last_read.setdefault(track_id, row)
        self._analyzer.read_eyes([sample.picture for sample, _ in places], faces, read_in)
        return [faces]

    def _follow(self, now: _TrackedSample) -> None:
        faces = self._faces(self._tracks, now)
        now.passed_over = {track.id for track in self._tracks if track.is_passed_over}
        # Where two tracks end on one face, it belongs to the one that followed it there.
        self._tracks.sort(key=lambda track: (not track.consistent, not track.seen, track.id))
        for track in self._tracks:
            if (face := faces[track]) is None or now.has_face_at(face.xywh):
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

    def _faces(self, tracks: list[Track], sample: _TrackedSample) -> dict[Track, Faces | None]:
        """Read each face that changed: where it was, or else where KLT puts it, or else where the
        detector finds it nearby."""
        for track in tracks:
            track.compare(sample.t_s, sample.picture)
        direct = [t for t in tracks if t.changed_much and self._analyzer.face_net]
        for track in tracks:
            if track not in direct:
                track.follow()
        faces = {track: None if track in direct else track.held for track in tracks}

        def read(guesses: dict[Track, Detections]) -> dict[Track, Faces]:
            if not (guesses := {track: found for track, found in guesses.items() if len(found)}):
                return {}
            rough = Detections.joined(list(guesses.values()))
            # While heads move fast, a pose lasts for one sample, and is not worth a second view.
            found = self._analyzer.read(
                sample.picture, rough, TRACKING.followed_confidence, both_ways=not direct
            )
            return {track: face for track, face in zip(guesses, found, strict=True) if face.seen}

        def own(found: dict[Track, Faces]) -> dict[Track, Faces]:
            return {track: face for track, face in found.items() if self._is_own(track, face)}

        def in_place(tracks: list[Track]) -> dict[Track, Detections]:
            followed = (t for t in tracks if t.consistent or (t.seen and self._analyzer.face_net))
            return {t: Detections(t.xywh[None], np.array([t.confidence])) for t in followed}

        changed = [track for track in tracks if not track.unchanged and faces[track] is None]
        found, missed = read(in_place(changed)), []
        for track in direct:
            if (face := found.pop(track, None)) is not None and _has_stayed(track, face):
                track.jump_to(face)
                faces[track] = face
            else:
                track.held = None
                track.follow()
                missed.append(track)
        faces |= own(found | read(in_place(missed)))
        lost = (track for track in changed if faces[track] is None and not track.consistent)
        return faces | own(read({track: self._redetected(track) for track in lost}))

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
            face = self._faces([track], sample)[track]
            if face is None or sample.has_face_at(face.xywh):
                return
            track.see(sample.picture, face, sample.brightness)
            # The row leaves out the motion, which was measured backwards.
            sample.row_of_track[track.id] = replace(face, t_s=sample.t_s, track_id=track.id)
