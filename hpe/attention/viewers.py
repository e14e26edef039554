"""One person's rows of faces and bodies, and when they were sighted."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from hpe.attention import linking
from hpe.attention.linking import Tracklet
from hpe.attention.parameters import LINKING
from hpe.attention.session import SessionBodies, SessionFaces


@dataclass(frozen=True)
class Sightings:
    """The samples in which one person's face or body was firmly found, in order."""

    sample: np.ndarray
    t_s: np.ndarray
    head_xywh: np.ndarray
    """The face's box where there is one."""
    body_xywh: np.ndarray
    """That of the nearest search, if it is near; otherwise NaN."""
    bodies: SessionBodies

    @classmethod
    def of(cls, faces: SessionFaces, bodies: SessionBodies) -> "Sightings":
        """A weak box may be anything, so it counts only where there is nothing better."""
        seen, is_firm = np.flatnonzero(faces.seen), linking.is_firm(bodies)
        has_face = np.isin(bodies.sample, faces.sample[seen])
        bodies = bodies[is_firm | has_face] if len(seen) or is_firm.any() else bodies
        sample, first = np.unique(np.append(faces.sample[seen], bodies.sample), return_index=True)
        t_s = np.append(faces.t_s[seen], bodies.t_s)[first]
        body_xywh = np.full((len(sample), 4), np.nan)
        if len(bodies):
            nearest = np.interp(t_s, bodies.t_s, np.arange(len(bodies))).round().astype(int)
            near = np.abs(bodies.t_s[nearest] - t_s) <= LINKING.max_body_age_s
            body_xywh[near] = bodies.xywh[nearest[near]]
        return cls(
            sample, t_s, np.vstack([faces.xywh[seen], bodies.head_xywh])[first], body_xywh, bodies
        )


@dataclass(frozen=True)
class Viewer:
    """A body, a face or both. Each has at most one row a sample."""

    faces: SessionFaces
    bodies: SessionBodies
    sightings: Sightings
    track_ids: list[int]

    @cached_property
    def head_px(self) -> float:
        return float(np.median(self.sightings.head_xywh[:, 2:].max(axis=1)))


def _a_row_a_sample(tracks: list[SessionFaces]) -> SessionFaces:
    """Where a face has turned up elsewhere, the place where it was hidden no longer counts."""
    faces = SessionFaces.joined(tracks)
    starts = np.repeat([track.sample[0] for track in tracks], [len(track) for track in tracks])
    order = np.lexsort((-starts, ~faces.seen, faces.sample))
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
    return Viewer(faces, bodies, Sightings.of(faces, bodies), track_ids)
