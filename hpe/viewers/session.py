"""What was observed in one session, as parallel arrays on the session's own clock."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from hpe import boxes
from hpe.schemas.arrow import Column
from hpe.schemas.observations import ACTIVITY_SHAPE, Bodies, Faces
from hpe.schemas.zones import Zone


@dataclass(frozen=True)
class SampleGrid:
    """The session as consecutive intervals: one for each sampled picture, and one for each gap."""

    edges_s: np.ndarray
    reason: np.ndarray
    """Why a sample is unmeasured; empty where it is measured."""
    frame_size: tuple[int, int]

    def __len__(self) -> int:
        return len(self.reason)

    @cached_property
    def measured(self) -> np.ndarray:
        return self.reason == ""

    @cached_property
    def step_s(self) -> float:
        lengths = np.diff(self.edges_s)[self.measured]
        return float(np.median(lengths)) if len(lengths) else 1.0


@dataclass(slots=True, kw_only=True)
class SessionFaces(Faces):
    """A session's faces. `track_id` is unique within the session."""

    sample: Column = 0
    """Each row's index in the `SampleGrid`."""
    stored_track_id: Column = 0
    """A track that runs across a cut between two files is several of these."""
    recording: Column = 0
    """Which of the session's files the row is from."""
    sure: Column = False
    """Seen, and beyond doubt a face."""

    def in_time_order(self) -> "SessionFaces":
        is_sorted = (np.diff(self.sample) >= 0).all()
        return self if is_sorted else self[np.argsort(self.sample, kind="stable")]

    def tracks(self, used: np.ndarray) -> "list[SessionFaces]":
        """Split these rows by track, the earliest first: a row a sample, from its first seen on.

        An evening is too large to copy, so it is left sorted by track, and each is a view of it.
        """
        order = np.lexsort((-self.size, ~self.seen, self.sample, self.track_id))
        order = order[used[order]]
        order = order[np.diff([self.track_id[order], self.sample[order]], prepend=-1).any(axis=0)]
        every = np.append(order, np.setdiff1d(np.arange(len(self)), order))
        for name in self.__dataclass_fields__:
            setattr(self, name, getattr(self, name)[every])
        starts = np.flatnonzero(np.diff(self.track_id[: len(order)], prepend=-1))
        parts = [self[start:end] for start, end in pairwise([*starts, len(order)])]
        tracks = [part[part.seen.argmax() :] for part in parts if part.seen.any()]
        return sorted(tracks, key=lambda track: (track.sample[0], track.xywh[0, 0]))


@dataclass(slots=True, kw_only=True)
class SessionBodies(Bodies):
    sample: Column = 0


@dataclass(frozen=True)
class Searches:
    """The samples that were searched for bodies. Early recordings have none."""

    sample: np.ndarray
    activity: np.ndarray
    """For each, how much each block of the picture changed since the one before, in percent."""


def blocks_of(xywh: np.ndarray, frame_size: tuple[int, int]) -> np.ndarray:
    """Return the share of each of those blocks that each box covers."""
    scale = np.array(ACTIVITY_SHAPE[::-1]) / frame_size
    low, high = xywh[..., :2] * scale, (xywh[..., :2] + xywh[..., 2:]) * scale
    across, down = (
        np.minimum(high[..., [axis]], blocks + 1) - np.maximum(low[..., [axis]], blocks)
        for axis, blocks in enumerate(map(np.arange, ACTIVITY_SHAPE[::-1]))
    )
    return down.clip(0)[..., :, None] * across.clip(0)[..., None, :]


@dataclass(frozen=True)
class Observed:
    grid: SampleGrid
    faces: SessionFaces
    bodies: SessionBodies
    searches: Searches
    zones: Sequence[Zone] = ()

    def is_ignored(self, head_xywh: np.ndarray) -> np.ndarray:
        shares = (boxes.centres(head_xywh) / self.grid.frame_size)[:, None]
        low, high = np.reshape(self.zones, (-1, 2, 2)).transpose(1, 0, 2)
        return np.asarray(((shares >= low) & (shares <= high)).all(axis=2).any(axis=1))
