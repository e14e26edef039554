"""Lay one creative over the room's print, and say which part of it was heard."""

from dataclasses import dataclass

import numpy as np

from hpe.sound.library import Creative
from hpe.sound.parameters import MATCHING
from hpe.sound.prints import FPS, UNIT


@dataclass(frozen=True)
class Fit:
    """The arrays have a value for each frame of the creative."""

    creative: Creative
    start: int
    """The frame of the room at which it starts. Negative if that was before the recording."""
    start_s: float
    match: np.ndarray
    weight: np.ndarray
    """How much sound the frame has: about 1 on average, and 0 outside the recording."""

    @property
    def end(self) -> int:
        return self.start + len(self.match)

    def gain(self, bar: float = MATCHING.chance) -> np.ndarray:
        """Return each frame's evidence for a match of more than `bar`."""
        return (self.match - bar * self.weight) / FPS


def best_run(gain: np.ndarray) -> tuple[int, int, float]:
    """Return the first index, the end and the sum of the run with the greatest sum."""
    totals = np.append(0, gain.cumsum())
    end = int((totals - np.minimum.accumulate(totals)).argmax())
    first = end - int(totals[end::-1].argmin())
    return first, end, float(totals[end] - totals[first])


def fit_near(
    creative: Creative, start: int, reach: int, room: np.ndarray, first: int
) -> Fit | None:
    """Try the starts within `reach` frames. `room` holds the room's frames from `first` on."""
    frames = creative.print.frames.astype(np.float32)
    weight = np.sqrt(np.einsum("ij,ij->i", frames, frames)) / UNIT

    def at(start: int) -> Fit:
        low, high = np.clip([first - start, first + len(room) - start], 0, len(frames))
        match, inside = np.zeros((2, len(frames)), np.float32)
        under = room[start + low - first :][: high - low]
        match[low:high] = np.einsum("ij,ij->i", frames[low:high], under) / UNIT
        inside[low:high] = weight[low:high]
        return Fit(creative, start, start / FPS, match, inside)

    # Neighbouring frames overlap, so a start that is a little off still shows much of the match.
    if best_run(at(start).gain(MATCHING.chance / 2))[2] < MATCHING.min_evidence / 2:
        return None
    fits = [at(start + shift) for shift in range(-reach - 1, reach + 2)]
    runs = [best_run(fit.gain()) for fit in fits]
    best = 1 + int(np.argmax([evidence for _, _, evidence in runs[1:-1]]))
    low, high, evidence = runs[best]
    before, peak, after = (float(fit.match[low:high].sum()) for fit in fits[best - 1 : best + 2])
    if evidence < MATCHING.min_evidence or peak <= max(before, after):
        return None
    fit = fits[best]
    between = (after - before) / (2 * (2 * peak - before - after))  # the top of a parabola
    return Fit(creative, fit.start, (fit.start + between) / FPS, fit.match, fit.weight)
