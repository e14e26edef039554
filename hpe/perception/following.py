"""Follow each face from sample to sample, and read it again whenever its pixels change."""

import itertools
import math
from bisect import bisect
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from hpe import boxes
from hpe.parameters import FOLLOWING, GATE
from hpe.perception.analyzer import Earlier, FaceAnalyzer, may_be
from hpe.perception.appearance import Patch
from hpe.picture import Picture
from hpe.schemas.observations import Faces

EYE_BATCH_SAMPLES = 5
"""Reading the eyes of several samples at once is quicker, and keeps their pictures in memory."""
_STILL = np.zeros(2)


class _Hiding(NamedTuple):
    """The place of a face that no longer shows."""

    own_pixels: np.ndarray
    match: float
    changed_s: float
    matched_s: float


class Track(NamedTuple):
    id: int
    born_s: float
    face: Faces
    picture: Picture
    """Both as it was last read."""
    xywh: np.ndarray
    """Where it has moved since."""
    first: Patch
    latest: Patch
    """The face at that reading, and when it last changed. While hidden, its head and shoulders."""
    hiding: _Hiding | None = None

    @classmethod
    def of(cls, number: int, born_s: float, now: "_Sample", face: Faces) -> "Track":
        face.t_s, face.measured_s, face.track_id = now.t_s, now.t_s, number
        patch = now.patches[number] = Patch.of_face(now.picture.grey, face.xywh)
        return cls(number, born_s, face, now.picture, face.xywh, patch, patch)

    def is_lost(self, t_s: float) -> bool:
        """A false box matches its place for ever, but it was seen only briefly."""
        if self.hiding is None:
            return False
        earned_s = FOLLOWING.still_s_per_seen_s * (self.face.t_s - self.born_s)
        waited_s = max(t_s - self.hiding.matched_s, t_s - self.hiding.changed_s - earned_s)
        return bool(waited_s > FOLLOWING.patience_s)


@dataclass
class _Sample:
    t_s: float
    picture: Picture
    step_s: float
    is_even: bool
    rows: dict[int, Faces] = field(default_factory=dict)
    patches: dict[int, Patch] = field(default_factory=dict)

    def has_face_at(self, xywh: np.ndarray) -> bool:
        box, rows = xywh.tolist(), self.rows.values()
        return any(row.seen and boxes.is_same_face(box, row.xywh.tolist()) for row in rows)


def _stale(tracks: list[Track], now: _Sample) -> dict[int, Earlier]:
    """Return the faces to read again, or to look for again, by their tracks.

    Those that can wait do so for every second sample, since a larger batch is quicker.
    """
    ages_s, changes = FOLLOWING.min_change
    stale, is_urgent = {}, now.is_even
    for track in tracks:
        change = (track.latest if track.hiding else track.first).change(now.patches[track.id])
        age_s = math.inf if track.hiding else abs(now.t_s - track.face.t_s)
        if change >= changes[bisect(ages_s, age_s)]:
            picture = None if track.hiding else track.picture
            stale[track.id] = Earlier(track.face, picture, not track.hiding and change < changes[0])
            is_urgent |= change >= changes[0] or now.step_s > ages_s[0]
    return stale if is_urgent else {}


def _hidden(
    track: Track, now: _Sample, has_changed: bool, recent: Iterable[_Sample]
) -> tuple[Track, Faces]:
    if hiding := track.hiding:
        patch = now.patches[track.id]
        change = track.latest.change(patch)
    else:
        track = track._replace(first=Patch.of_bust(track.picture.grey, track.face.xywh))
        own = track.first.own_pixels([s.picture.grey for s in recent if s.t_s < track.face.t_s])
        hiding = _Hiding(own, math.nan, now.t_s, now.t_s)
        patch, change, has_changed = track.first.again(now.picture.grey), math.nan, True
    if has_changed:
        hiding = hiding._replace(
            match=track.first.match(patch, hiding.own_pixels), changed_s=now.t_s
        )
        track = track._replace(latest=patch)
    if hiding.match >= FOLLOWING.min_match:
        hiding = hiding._replace(matched_s=now.t_s)
    row = Faces(track_id=track.id, xywh=track.xywh, measured_s=hiding.changed_s)
    row.body_change, row.body_match = change, hiding.match
    return track._replace(hiding=hiding), row


def _seen(was: Track, now: _Sample, read: Faces | None) -> tuple[Track, Faces]:
    """Small changes add up until they can be measured, so a frozen face has no motion at all."""
    track, patch = was, now.patches[was.id]
    change = math.nan if was.hiding else was.latest.change(patch)
    has_changed = change >= FOLLOWING.min_change[1][-1]
    if read is not None:
        track = Track.of(was.id, was.born_s, now, read)
    elif has_changed:
        track = was._replace(
            xywh=was.xywh + np.append(was.latest.shift(patch), _STILL), latest=patch
        )
    row = track.face.copied()
    row.xywh, row.face_change = track.xywh, change
    if not was.hiding:
        row.motion = boxes.centres(track.xywh - was.xywh) if has_changed else _STILL
    return track, row


def advanced(
    tracks: list[Track], now: _Sample, analyzer: FaceAnalyzer, recent: Iterable[_Sample] = ()
) -> list[Track]:
    """Give the sample a row for each track, and return the tracks as they then are."""
    now.patches |= {track.id: track.first.again(now.picture.grey) for track in tracks}
    stale = _stale(tracks, now)
    read = dict(zip(stale, analyzer.follow(list(stale.values()), now.picture), strict=True))
    result = []
    for was in tracks:
        face = read.get(was.id, None if was.hiding else was.face)
        if face is None or now.has_face_at(face.xywh):
            track, row = _hidden(was, now, was.id in read, recent)
        else:
            track, row = _seen(was, now, read.get(was.id))
        row.t_s, now.rows[track.id] = now.t_s, row
        result.append(track)
    return result


class Follower:
    """Rows come out a second or two late, since a newcomer is traced back to their arrival."""

    def __init__(self, analyzer: FaceAnalyzer, first_id: int = 1) -> None:
        self._analyzer, self._ids = analyzer, itertools.count(first_id)
        self._tracks: list[Track] = []
        self._samples: deque[_Sample] = deque()

    def step(self, t_s: float, picture: Picture, after_skim: bool) -> None:
        last = self._samples[-1] if self._samples else _Sample(t_s, picture, 0, False)
        if not after_skim and t_s - last.t_s > FOLLOWING.max_step_s:
            self._tracks = []
        now = _Sample(t_s, picture, t_s - last.t_s, not last.is_even)
        self._samples.append(now)
        # Where two tracks end on one face, it belongs to the one that was seen there.
        self._tracks.sort(key=lambda track: (track.hiding is not None, track.id))
        self._tracks = [
            track
            for track in advanced(self._tracks, now, self._analyzer, self._samples)
            if not (track.hiding and (track.is_lost(t_s) or now.has_face_at(track.face.xywh)))
        ]

    @property
    def latest(self) -> Faces:
        return Faces.stacked(list(self._samples[-1].rows.values()))

    def amend(self, faces: Faces) -> None:
        """Take some of those back, with whatever else has been measured of them."""
        self._samples[-1].rows.update(zip(faces.track_id.tolist(), faces, strict=True))

    def admit(self, found: Faces) -> None:
        """Start a track for each of these faces of the latest sample, unless it has one."""
        now = self._samples[-1]
        for face in found:
            if len(self._tracks) < FOLLOWING.max_tracks and not now.has_face_at(face.xywh):
                track = Track.of(next(self._ids), now.t_s, now, face)
                now.rows[track.id] = face.copied()
                self._trace_back(track)
                # Someone who turned quickly would otherwise be there twice: hidden, and seen.
                self._tracks = [
                    old for old in self._tracks if not (old.hiding and may_be(old.face, face))
                ]
                self._tracks.append(track)

    def _trace_back(self, track: Track) -> None:
        for later, sample in itertools.pairwise(reversed(self._samples)):
            if (
                track.born_s - later.t_s >= GATE.every_s
                or later.t_s - sample.t_s > FOLLOWING.max_step_s
            ):
                return
            (track,) = advanced([track], sample, self._analyzer)
            if track.hiding:
                del sample.rows[track.id]
                return
            # Its motion and its change were measured backwards.
            sample.rows[track.id] = replace(track.face, t_s=sample.t_s, xywh=track.xywh)

    def finished(self, is_end: bool = False) -> list[Faces]:
        """Return the rows that no newcomer can add to any more, once they make a batch."""
        latest_s = math.inf if is_end or not self._samples else self._samples[-1].t_s
        count = sum(latest_s - sample.t_s >= GATE.every_s for sample in self._samples)
        if count < EYE_BATCH_SAMPLES and not is_end:
            return []
        samples = [self._samples.popleft() for _ in range(count)]
        if not (places := [(sample, track) for sample in samples for track in sample.rows]):
            return []
        faces = Faces.stacked([sample.rows[track] for sample, track in places])
        # Eyes move while a pose holds, so they are read again if any of the face's pixels change,
        # unless so much has changed that the pose is out of date.
        read_in, last = np.arange(len(faces)), dict[int, tuple[int, Patch]]()
        is_behind = (faces.measured_s != faces.t_s) & (
            faces.face_change > FOLLOWING.min_change[1][1]
        )
        for row in np.flatnonzero(faces.seen).tolist():
            sample, track = places[row]
            patch = sample.patches[track]
            source, then = last.get(track, (row, patch))
            if then.square == patch.square and (
                is_behind[row] or then.largest_change(patch) < FOLLOWING.min_eye_change
            ):
                read_in[row], patch = source, then
            last[track] = read_in[row], patch
        self._analyzer.read_eyes([sample.picture for sample, _ in places], faces, read_in)
        return [faces]
