"""What was observed in one session, as parallel arrays on the session's own clock."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class SampleGrid:
    """The session cut into consecutive stretches: one for each sample, and one for each gap."""

    edges_s: np.ndarray
    reason: np.ndarray
    """Why a cell is unmeasured; empty where it is measured."""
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


@dataclass(frozen=True)
class Faces:
    """Rows of the `faces` table, in order of time. `track` is unique within the session."""

    cell: np.ndarray
    t_s: np.ndarray
    track: np.ndarray
    stored_track: np.ndarray
    """A `track` that runs across a cut between two files is several of these."""
    xywh: np.ndarray
    angles_deg: np.ndarray
    seen: np.ndarray
    sure: np.ndarray
    """Seen, and beyond doubt a face."""
    motion: np.ndarray
    face_change: np.ndarray
    body_change: np.ndarray
    body_match: np.ndarray
    colours: np.ndarray
    """Zeros in the rows that have none."""

    def __len__(self) -> int:
        return len(self.cell)

    def __getitem__(self, which: np.ndarray | slice) -> "Faces":
        return Faces(*(getattr(self, field.name)[which] for field in fields(self)))

    @staticmethod
    def joined(parts: "list[Faces]") -> "Faces":
        columns = (np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Faces))
        whole = Faces(*columns)
        return whole[np.argsort(whole.cell, kind="stable")]

    @property
    def centre(self) -> np.ndarray:
        return self.xywh[:, :2] + self.xywh[:, 2:] / 2

    @property
    def size(self) -> np.ndarray:
        """The longer side, which neither a turned nor a rolled head changes much."""
        return self.xywh[:, 2:].max(axis=1)

    def tracks(self) -> "list[Faces]":
        """Split by track, the earliest first. Each has a row a cell, from its first seen on."""
        order = np.lexsort((-self.size, ~self.seen, self.cell, self.track))
        is_new = np.diff([self.track[order], self.cell[order]], prepend=-1).any(axis=0)
        order = order[is_new]
        parts = [
            self[rows] for rows in np.split(order, np.flatnonzero(np.diff(self.track[order])) + 1)
        ]
        tracks = [part[part.seen.argmax() :] for part in parts if part.seen.any()]
        return sorted(tracks, key=lambda track: (track.cell[0], track.xywh[0, 0]))
