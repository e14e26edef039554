"""Find damage that a decoder drew without a word, as those of HEVC, VP8 and VP9 do.

A smear is made of blocks, whose edges lie on the codec's grid, and which earlier key frames lack.
A fitted judge weighs these signs in each sample.
"""

from collections import deque

import cv2
import numpy as np

from hpe import judges, weights
from hpe.judges import Evidence

MIN_SHARE, LEVELS = 0.03, 12
"""A picture is smeared if so much of it is so many grey levels from what it should be."""
GRIDS = 2, 4, 8
"""The sides of a codec's blocks, in pixels of a thumbnail."""
MAX_LOG_ODDS, SWITCH_COST = 3, 3
KEY_FRAMES, BATCH_SAMPLES = 3, 500


def _blockiness(picture: np.ndarray) -> np.ndarray:
    """Return how many more sharp steps lie on each grid than between the lines of any."""
    excess = np.zeros(len(GRIDS))
    for image in picture, picture.T:
        if image.shape[1] > max(GRIDS) + 1:
            is_sharp = (np.abs(np.diff(image)) > LEVELS).mean(axis=0)
            # Each line is set against those beside it, which an edge in the room would reach too.
            peaks = is_sharp[1:-1] - np.maximum(is_sharp[:-2], is_sharp[2:])
            by_chance = peaks[1::2].clip(0).mean()
            on_grid = (peaks[grid - 2 :: grid].clip(0) for grid in GRIDS)
            # A door's edge may lie on one line, so the best is left out.
            excess += [(lines.sum() - lines.max()) / len(lines) - by_chance for lines in on_grid]
    return excess


class Smears:
    def __init__(self) -> None:
        self._keys: deque[tuple[np.ndarray, float]] = deque(maxlen=KEY_FRAMES)
        """The samples after the latest key frames, any of which may be smeared too."""
        self._cases: dict[float, Evidence] = {}
        self._odds: dict[float, float] = {}

    def evidence(self, thumbnail: np.ndarray, after_key_frame: bool) -> Evidence:
        """Call with each sample in turn."""
        now = thumbnail.astype(np.int16)
        blocks, found = _blockiness(now), {"changed": 0.0}
        if self._keys:
            change = min(
                (now - key for key, _ in self._keys), key=lambda d: cv2.norm(d, cv2.NORM_L1)
            )
            found |= zip((f"changed_{grid}" for grid in GRIDS), _blockiness(change), strict=True)
            found["changed"] = float(np.mean(np.abs(change - int(change.mean())) > LEVELS))
            found["new_blocks"] = blocks.sum() - min(theirs for _, theirs in self._keys)
        if after_key_frame:
            self._keys.append((now, blocks.sum()))
        return found

    def add(self, t_s: float, thumbnail: np.ndarray, after_key_frame: bool) -> None:
        self._cases[t_s] = self.evidence(thumbnail, after_key_frame)
        if len(self._cases) >= BATCH_SAMPLES:
            self._judge()

    def _judge(self) -> None:
        if cases := judges.stacked(list(self._cases.values())):
            odds = judges.shipped("smeared", weights.SMEARS).log_odds(cases)
            self._odds |= zip(self._cases, odds.tolist(), strict=True)
        self._cases = {}

    def found_s(self) -> np.ndarray:
        """Return the smeared samples. A smear lasts, so a lone odd sample is none."""
        self._judge()
        odds = np.array(list(self._odds.values())).clip(-MAX_LOG_ODDS, MAX_LOG_ODDS)
        path = judges.likeliest_path(np.pad(odds, 1, constant_values=-np.inf), SWITCH_COST)
        return np.array(list(self._odds))[path[1:-1]]
