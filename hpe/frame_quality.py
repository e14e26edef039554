"""Whether the room can be seen in a frame, and if not, why."""

import itertools
import math
from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from hpe import boxes, freezes
from hpe.parameters import FRAME_QUALITY
from hpe.schemas.states import Unmeasured

THUMBNAIL_STEP = 8

NOISE_TILES = (8, 6)


@dataclass(frozen=True)
class FrameStatistics:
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


def covered(shape: tuple[int, ...], xywh: np.ndarray) -> np.ndarray:
    """Flag a thumbnail's pixels in these boxes of the picture."""
    mask = np.zeros(shape, np.uint8)
    for x, y, w, h in (xywh / THUMBNAIL_STEP).tolist():
        cv2.rectangle(mask, (int(x), int(y)), (int(x + w), int(y + h)), 1, -1)
    return mask.view(bool)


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


def over_brightness(small: np.ndarray) -> np.ndarray:
    """The 10 grey levels keep the noise of a dark room from passing for change."""
    return small.astype(np.float32) / (cv2.mean(small)[0] + 10)


def changed_share(first: np.ndarray, second: np.ndarray, by: float) -> float:
    """Return the share of two thumbnails that differs by this much of their own brightness."""
    one, other = over_brightness(first), over_brightness(second)
    return np.count_nonzero(cv2.absdiff(one, other) > by) / one.size


class Smears:
    """Finds damage that a decoder drew without a word: a key frame changes much of the picture at
    a stroke, and puts it back as it was before."""

    def __init__(self) -> None:
        self.found: list[tuple[float, float]] = []
        self._recent: deque[tuple[float, np.ndarray]] = deque(
            maxlen=FRAME_QUALITY.max_smear_samples
        )
        """The samples since the last key frame, and the one before it."""

    def add(self, t_s: float, small: np.ndarray, after_key_frame: bool) -> None:
        recent = self._recent
        if after_key_frame and recent:
            if len(recent) > 1 and (onset_s := self._onset_s(small)) is not None:
                self.found.append((onset_s, t_s))
            self._recent = deque([recent[-1]], FRAME_QUALITY.max_smear_samples)
        self._recent.append((t_s, small))

    def _onset_s(self, redrawn: np.ndarray) -> float | None:
        (_, earlier), (_, last) = self._recent[-2], self._recent[-1]
        healed, usual = (
            changed_share(last, other, FRAME_QUALITY.smear_contrast) for other in (redrawn, earlier)
        )
        if healed >= max(
            FRAME_QUALITY.min_smeared_share, 2 * usual
        ):  # flicker changes as much at every step
            for (later_s, _), (_, earlier) in itertools.pairwise(reversed(self._recent)):
                if changed_share(redrawn, earlier, FRAME_QUALITY.smear_contrast) < healed / 2:
                    return later_s
        return None


def reasons(
    t_s: np.ndarray,
    statistics: np.ndarray,
    faces: freezes.SeenFaces,
    smears: list[tuple[float, float]],
) -> np.ndarray:
    """Return each sample's `Unmeasured` reason or None, from rows of `FrameStatistics`."""
    brightness, highlights, structure, change, noise = statistics.T
    face_seen = np.isin(np.arange(len(t_s)), faces.sample)
    blank = (structure < FRAME_QUALITY.min_structure) & ~face_seen
    dark = ((highlights < FRAME_QUALITY.dark_level) & ~face_seen) | (
        blank & (brightness < 2 * FRAME_QUALITY.dark_level)
    )
    found = np.full(len(t_s), None, object)
    found[freezes.frozen(t_s, change, noise, faces)] = Unmeasured.FROZEN
    for start, end in np.searchsorted(t_s, smears).reshape(-1, 2):
        found[start:end] = Unmeasured.DAMAGED
    found[blank] = Unmeasured.COVERED
    found[dark] = Unmeasured.DARK
    found[np.isnan(brightness)] = Unmeasured.DAMAGED
    return found
