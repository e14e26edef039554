"""One person's rows of faces and bodies, and when they were sighted."""

from dataclasses import dataclass, field, fields
from functools import cached_property

import numpy as np

from hpe.parameters import GATE
from hpe.schemas.arrow import Column, Record
from hpe.viewers.parameters import ASSOCIATION
from hpe.viewers.session import SessionBodies, SessionFaces


@dataclass(eq=False)
class Tracklet:
    """Which of a session's face tracks and rows of bodies are one person's."""

    face_tracks: list[int] = field(default_factory=list)
    body_rows: list[int] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class Sightings(Record):
    """The samples in which one person's face or body was found, in order."""

    sample: Column
    t_s: Column
    head_xywh: Column
    """The face's box where there is one."""
    body_xywh: Column
    """That of the nearest search, if it is near; otherwise NaN."""
    sure: Column
    """How much was beyond doubt: 3 for the face, 2 for the body with its head, 1 for the body."""
    is_face: Column

    @property
    def places(self) -> np.ndarray:
        return np.stack([self.head_xywh, self.body_xywh], axis=1)

    def nearest(self, t_s: np.ndarray) -> np.ndarray:
        return _nearest(self.t_s, t_s)


def _nearest(times_s: np.ndarray, t_s: np.ndarray) -> np.ndarray:
    return np.asarray(np.interp(t_s, times_s, np.arange(len(times_s)))).round().astype(int)


def _sightings(faces: SessionFaces, bodies: SessionBodies) -> Sightings:
    seen = np.flatnonzero(faces.seen)
    sample, first = np.unique(np.append(faces.sample[seen], bodies.sample), return_index=True)
    t_s = np.append(faces.t_s[seen], bodies.t_s)[first]
    body_xywh = np.full((len(sample), 4), np.nan)
    sure = np.append(3 * faces.sure[seen], np.zeros(len(bodies), int))[first]
    if len(bodies):
        nearest = _nearest(bodies.t_s, t_s)
        near = np.abs(bodies.t_s[nearest] - t_s) <= ASSOCIATION.max_gap_s
        body_xywh[near] = bodies.xywh[nearest[near]]
        has_head = bodies.head_confidence >= GATE.likely_confidence
        of_bodies = (bodies.confidence >= GATE.sure_confidence) * (1 + has_head)
        sure = np.maximum(sure, near * of_bodies[nearest])
    head_xywh = np.vstack([faces.xywh[seen], bodies.head_xywh])[first]
    return Sightings(
        sample=sample,
        t_s=t_s,
        head_xywh=head_xywh,
        body_xywh=body_xywh,
        sure=sure,
        is_face=first < len(seen),
    )


@dataclass(frozen=True)
class Viewer:
    """A body, a face or both. Each has at most one row a sample."""

    faces: SessionFaces
    bodies: SessionBodies
    sightings: Sightings
    track_ids: list[int]

    @cached_property
    def colours(self) -> np.ndarray:
        """Summed histograms: those around the face, and those of the trunk."""
        # A trunk that does not show has the colours of the sofa.
        hips = self.bodies.trunk[:, 2:] - self.bodies.xywh[:, :2]
        sure = ((hips > 0) & (hips < self.bodies.xywh[:, 2:])).all(axis=1)
        sure &= self.bodies.confidence >= GATE.sure_confidence
        return np.array([self.faces.colours.sum(0), self.bodies.colours[sure].sum(0)], float)

    @cached_property
    def head_px(self) -> float:
        return float(np.median(self.sightings.head_xywh[:, 2:].max(axis=1)))


def _a_row_a_sample(tracks: list[SessionFaces]) -> SessionFaces:
    """The surest counts. Where a face has turned up elsewhere, its hiding place no longer does."""
    faces = SessionFaces.joined(tracks)
    starts = np.repeat([track.sample[0] for track in tracks], [len(track) for track in tracks])
    order = np.lexsort((-starts, ~faces.sure, ~faces.seen, faces.sample))
    kept = order[np.diff(faces.sample[order], prepend=-1) > 0]
    for member in fields(faces):  # one at a time, since an evening is too large to copy again
        setattr(faces, member.name, getattr(faces, member.name)[kept])
    return faces


def viewer_of(tracklet: Tracklet, tracks: list[SessionFaces], every: SessionBodies) -> Viewer:
    own = [tracks[index] for index in tracklet.face_tracks]
    faces = own[0] if len(own) == 1 else _a_row_a_sample(own)
    bodies = every[np.array(tracklet.body_rows, int)]
    order = np.lexsort((-bodies.confidence, bodies.sample))
    bodies = bodies[order[np.diff(bodies.sample[order], prepend=-1) > 0]]
    track_ids = [int(track.track_id[0]) for track in own]
    return Viewer(faces, bodies, _sightings(faces, bodies), track_ids)
