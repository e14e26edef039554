"""Tell a frozen picture from a still room.

Stillness proves nothing: a camera that removes noise shows a quiet viewer, or an empty room, as
the same picture for seconds on end. A freeze shows as something stopping dead that otherwise never
stops: the camera's own noise, or a face that stays in view.
"""

from dataclasses import dataclass

import numpy as np

from hpe.runs import runs

MAX_STILL_CHANGE = 6
"""Grey levels by which an encoder may change a frozen picture."""
MAX_STILL_NOISE, MIN_LIVE_NOISE = 0.1, 0.35
"""Shares of the picture with noise in it. Closer together, an encoder's moods pass for freezes."""
MIN_MOTION_PX = 0.1
MAX_STILL_DRIFT = 0.01
"""Of `face_change`, from one sample to the next. Raising it takes in a quiet viewer's breathing."""
MAX_REDRAW_S = 0.7
"""An encoder redraws a frozen picture at each key frame, and refines it for a moment after."""
MIN_FROZEN_S = 2.0
BESIDE_S, MIN_LIVE_SHARE = 3.0, 0.6
"""How long is watched before and after a still stretch, and how much of that must be live."""
LONG_S, MIN_LIVE_SHARE_BEFORE_LONG = 60.0, 0.15
"""Nobody is as still as a picture for this long, so any face that was alive before will do."""


@dataclass(frozen=True)
class SeenFaces:
    """Parallel arrays, with a row for each face in each sample, in order of sample."""

    sample: np.ndarray
    track: np.ndarray
    motion_px: np.ndarray
    face_change: np.ndarray

    def drift(self) -> np.ndarray:
        """Return how far each row's `face_change` is from its track's row before."""
        order, drift = np.argsort(self.track, kind="stable"), np.zeros(len(self.track))
        same_track = np.diff(self.track[order]) == 0
        drift[order[1:]] = np.abs(np.diff(self.face_change[order])) * same_track
        return drift

    def rows(self, samples: slice) -> slice:
        return slice(*np.searchsorted(self.sample, [samples.start, samples.stop]))

    def moved(self, tracks: np.ndarray, samples: slice) -> np.ndarray:
        """Flag each of these samples in which one of these tracks moved."""
        rows = self.rows(samples)
        moving = np.isin(self.track[rows], tracks) & (self.motion_px[rows] > MIN_MOTION_PX)
        return np.isin(np.arange(samples.start, samples.stop), self.sample[rows][moving])


def frozen(t_s: np.ndarray, change: np.ndarray, noise: np.ndarray, faces: SeenFaces) -> np.ndarray:
    """Flag the frozen samples. `change` and `noise` are those of `frames`; NaN says nothing."""
    flags = np.zeros(len(t_s), bool)
    for start, end in _still_runs(t_s, change, noise, faces):
        reaches_s = [t_s[start] - LONG_S / 2, t_s[start] - BESIDE_S, t_s[end - 1] + BESIDE_S]
        long_before, first, last = np.searchsorted(t_s, reaches_s)
        sides = [slice(*side) for side in ((first, start), (end, last)) if side[1] - side[0] > 3]
        tracks, counts = np.unique(faces.track[faces.rows(slice(start, end))], return_counts=True)
        staying = tracks[counts > (end - start) / 2]
        live = [(noise[side] >= MIN_LIVE_NOISE) | faces.moved(staying, side) for side in sides]
        flags[start:end] = min((side.mean() for side in live), default=0) >= MIN_LIVE_SHARE
        if t_s[end - 1] - t_s[start] >= LONG_S and t_s[start] - t_s[long_before] >= BESIDE_S:
            before = faces.moved(staying, slice(long_before, start))
            flags[start:end] |= before.mean() >= MIN_LIVE_SHARE_BEFORE_LONG
    return flags


def _still_runs(
    t_s: np.ndarray, change: np.ndarray, noise: np.ndarray, faces: SeenFaces
) -> list[tuple[int, int]]:
    possible = ~(change > MAX_STILL_CHANGE)
    possible[faces.sample[faces.motion_px > MIN_MOTION_PX]] = False
    exact = possible & ~(noise > MAX_STILL_NOISE)
    exact[faces.sample[faces.drift() > MAX_STILL_DRIFT]] = False
    still = exact.copy()
    for start, end in runs(~exact):
        if start > 0 and end < len(t_s) and t_s[end] - t_s[start] <= MAX_REDRAW_S:
            still[start:end] = possible[start:end].all()
    return [
        (start, end)
        for start, end in runs(still)
        if t_s[end - 1] - t_s[max(start - 1, 0)] >= MIN_FROZEN_S
        and (exact[start:end] & ~np.isnan(noise[start:end])).mean() >= 0.7
    ]
