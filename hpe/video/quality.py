"""Whether the room can be seen in a frame: it may be dark, covered or frozen.

Stillness proves nothing: a camera that removes noise shows a quiet viewer, or an empty room, as
the same picture for seconds on end. A freeze shows as something stopping dead that otherwise never
stops: the camera's own noise, or a face that stays in view.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from hpe import boxes
from hpe.parameters import FRAME_QUALITY, FREEZES
from hpe.schemas.arrow import runs
from hpe.schemas.states import Unmeasured

THUMBNAIL_STEP = 8

NOISE_TILES = (8, 6)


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
        moving = np.isin(self.track[rows], tracks) & (self.motion_px[rows] > FREEZES.min_motion_px)
        return np.isin(np.arange(samples.start, samples.stop), self.sample[rows][moving])


def frozen(t_s: np.ndarray, change: np.ndarray, noise: np.ndarray, faces: SeenFaces) -> np.ndarray:
    """Flag the frozen samples. `change` and `noise` are those of `frames`; NaN says nothing."""
    flags = np.zeros(len(t_s), bool)
    for start, end in _still_runs(t_s, change, noise, faces):
        reaches_s = [
            t_s[start] - FREEZES.long_s / 2,
            t_s[start] - FREEZES.beside_s,
            t_s[end - 1] + FREEZES.beside_s,
        ]
        long_before, first, last = np.searchsorted(t_s, reaches_s)
        sides = [slice(*side) for side in ((first, start), (end, last)) if side[1] - side[0] > 3]
        tracks, counts = np.unique(faces.track[faces.rows(slice(start, end))], return_counts=True)
        staying = tracks[counts > (end - start) / 2]
        live = [
            (noise[side] >= FREEZES.min_live_noise) | faces.moved(staying, side) for side in sides
        ]
        flags[start:end] = min((side.mean() for side in live), default=0) >= FREEZES.min_live_share
        if (
            t_s[end - 1] - t_s[start] >= FREEZES.long_s
            and t_s[start] - t_s[long_before] >= FREEZES.beside_s
        ):
            before = faces.moved(staying, slice(long_before, start))
            flags[start:end] |= before.mean() >= FREEZES.min_live_share_before_long
    return flags


def _still_runs(
    t_s: np.ndarray, change: np.ndarray, noise: np.ndarray, faces: SeenFaces
) -> list[tuple[int, int]]:
    possible = ~(change > FREEZES.max_still_change)
    possible[faces.sample[faces.motion_px > FREEZES.min_motion_px]] = False
    exact = possible & ~(noise > FREEZES.max_still_noise)
    exact[faces.sample[faces.drift() > FREEZES.max_still_drift]] = False
    still = exact.copy()
    for start, end in runs(~exact):
        if start > 0 and end < len(t_s) and t_s[end] - t_s[start] <= FREEZES.max_redraw_s:
            still[start:end] = possible[start:end].all()
    found = []
    for start, end in runs(still):
        # A skimmed room has no noise stored. It continues a freeze, and cannot show one.
        known = start + np.flatnonzero(~np.isnan(noise[start:end]))
        if (
            t_s[known] - t_s[np.maximum(known - 1, 0)]
        ).sum() >= FREEZES.min_frozen_s - 1e-6 and exact[known].mean() >= FREEZES.min_exact_share:
            found.append((start, end))
    return found


class FrameStatistics(NamedTuple):
    """What is kept of a picture to judge it by. The last two are columns of `frames`."""

    brightness: float = math.nan
    highlights: float = math.nan
    structure: float = math.nan
    change: float = math.nan
    noise: float = math.nan


def thumbnail(grey: np.ndarray) -> np.ndarray:
    if min(grey.shape) < THUMBNAIL_STEP:
        return grey[:1, :1]
    return boxes.halved(boxes.halved(boxes.halved(grey)))


def statistics_of(small: np.ndarray, previous: np.ndarray | None) -> FrameStatistics:
    brightness = cv2.mean(small)[0]
    coarse = cv2.resize(small, (48, 36), interpolation=cv2.INTER_LINEAR)
    coarse = cv2.blur(coarse.astype(np.float32), (2, 2))  # so that noise is not structure
    contrast = np.sort(cv2.absdiff(coarse, cv2.blur(coarse, (5, 5))), axis=None)
    change = noise = math.nan
    if previous is not None:
        change = float(cv2.norm(small, previous, cv2.NORM_INF))
        # Light moves a tile's pixels all one way, and noise moves them both ways.
        rose, fell = (
            cv2.resize(cv2.compare(small, previous, way), NOISE_TILES, interpolation=cv2.INTER_AREA)
            for way in (cv2.CMP_GT, cv2.CMP_LT)
        )
        noise = float(np.count_nonzero(np.minimum(rose, fell)) / rose.size)
    return FrameStatistics(
        brightness,
        float(np.sort(coarse, axis=None)[int(0.95 * coarse.size)]),
        float(contrast[int(0.9 * coarse.size)]) / (brightness + 20),
        change,
        noise,
    )


def reasons(
    t_s: np.ndarray,
    statistics: np.ndarray,
    faces: SeenFaces,
    smeared_s: np.ndarray,
) -> np.ndarray:
    """Return each sample's `Unmeasured` reason or None, from rows of `FrameStatistics`."""
    brightness, highlights, structure, change, noise = statistics.T
    face_seen = np.isin(np.arange(len(t_s)), faces.sample)
    blank = (structure < FRAME_QUALITY.min_structure) & ~face_seen
    dark = ((highlights < FRAME_QUALITY.dark_level) & ~face_seen) | (
        blank & (brightness < 2 * FRAME_QUALITY.dark_level)
    )
    found = np.full(len(t_s), None, object)
    found[frozen(t_s, change, noise, faces)] = Unmeasured.FROZEN
    found[np.isin(t_s, smeared_s)] = Unmeasured.DAMAGED
    found[blank] = Unmeasured.COVERED
    found[dark] = Unmeasured.DARK
    found[np.isnan(brightness)] = Unmeasured.DAMAGED
    return found
