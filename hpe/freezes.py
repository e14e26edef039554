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

    def stirred(self) -> np.ndarray:
        order = np.argsort(self.track, kind="stable")
        drift = np.zeros(len(order))
        drift[order[1:]] = np.abs(np.diff(self.face_change[order])) * (
            np.diff(self.track[order]) == 0
        )
        return (self.motion_px > MIN_MOTION_PX) | (drift > MAX_STILL_DRIFT)

    def rows(self, samples: slice) -> slice:
        return slice(*np.searchsorted(self.sample, [samples.start, samples.stop]))


def frozen(t_s: np.ndarray, change: np.ndarray, noise: np.ndarray, faces: SeenFaces) -> np.ndarray:
    """Flag the frozen samples. `change` and `noise` are those of `frames`; NaN says nothing."""
    flags = np.zeros(len(t_s), bool)
    for start, end in _still_runs(t_s, change, noise, faces):
        reaches_s = [t_s[start] - LONG_S / 2, t_s[start] - BESIDE_S, t_s[end - 1] + BESIDE_S]
        long_before, first, last = np.searchsorted(t_s, reaches_s)
        sides = [slice(*side) for side in ((first, start), (end, last)) if side[1] - side[0] > 3]
        noisy = [(noise[side] >= MIN_LIVE_NOISE).mean() for side in sides]
        flags[start:end] = min(noisy, default=0) >= MIN_LIVE_SHARE
        tracks, counts = np.unique(faces.track[faces.rows(slice(start, end))], return_counts=True)
        for track in tracks[counts > (end - start) / 2]:
            lively = [_moving_share(faces, track, side) for side in sides]
            flags[start:end] |= min(lively, default=0) >= MIN_LIVE_SHARE
            if t_s[end - 1] - t_s[start] >= LONG_S:
                before = _moving_share(faces, track, slice(long_before, start))
                flags[start:end] |= before >= MIN_LIVE_SHARE_BEFORE_LONG
    return flags


def _still_runs(
    t_s: np.ndarray, change: np.ndarray, noise: np.ndarray, faces: SeenFaces
) -> list[tuple[int, int]]:
    possible = ~(change > MAX_STILL_CHANGE)
    exact = possible & ~(noise > MAX_STILL_NOISE)
    exact[faces.sample[faces.stirred()]] = False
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


def _moving_share(faces: SeenFaces, track: int, samples: slice) -> float:
    rows = faces.rows(samples)
    moved = (faces.track[rows] == track) & (faces.motion_px[rows] > MIN_MOTION_PX)
    return float(moved.sum() / max(1, samples.stop - samples.start))
