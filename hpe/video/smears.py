"""Find damage that a decoder drew without a word, as those of HEVC, VP8 and VP9 do.

A smear appears at a stroke, stays, and is gone at a stroke with the next key frame, which puts the
room back as it was. People do not keep time with key frames. A fitted judge weighs these signs.
"""

from collections import deque

import numpy as np

from hpe import judges, weights
from hpe.judges import Cases
from hpe.video.gate import changed

MAX_SAMPLES = 100
"""That are kept between two key frames."""


def evidence(thumbnails: list[np.ndarray]) -> Cases:
    """Take the samples between two key frames, with one more on each side. Each is a case."""
    before, *between, redrawn = thumbnails
    healed = changed(between[-1], redrawn)
    if not healed.any():
        return {}
    steps = np.array(list(map(changed, thumbnails[:-2], between)))
    unlike = np.array([changed(redrawn, small) & healed for small in between])
    restored = ~changed(before, redrawn)
    # A smear that came with the key frame itself is in the first step.
    sudden = (steps & healed).sum(axis=(1, 2)) / healed.sum()
    return {
        "healed": healed.mean(),
        "healed_over_usual": healed.mean() / (np.median(steps.mean(axis=(1, 2))) + 1 / 100),
        "healed_afresh": (healed & ~steps[-1]).mean(),
        "unlike": unlike.mean(axis=(1, 2)),
        "unlike_of_healed": unlike.sum(axis=(1, 2)) / healed.sum(),
        "restored": (unlike & restored).mean(axis=(1, 2)),
        "sudden": np.maximum.accumulate(sudden),
    }


class Smears:
    def __init__(self) -> None:
        self.found_s: list[float] = []
        """The samples that are smeared."""
        self._recent: deque[tuple[float, np.ndarray]] = deque(maxlen=MAX_SAMPLES)

    def add(self, t_s: float, thumbnail: np.ndarray, after_key_frame: bool) -> None:
        self._recent.append((t_s, thumbnail))
        if after_key_frame and len(self._recent) > 2:
            times_s, thumbnails = zip(*self._recent, strict=True)
            if cases := evidence(list(thumbnails)):
                odds = judges.shipped("smeared", weights.SMEARS).log_odds(cases)
                self.found_s += np.array(times_s[1:-1])[odds > 0].tolist()
        while after_key_frame and len(self._recent) > 2:
            self._recent.popleft()
