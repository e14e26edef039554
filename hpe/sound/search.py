"""Go through a room's sound once: shortlist with the index, and check each proposal in full."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from hpe.schemas.hearing import Heard
from hpe.sound import choosing, prints
from hpe.sound.decoding import RATE
from hpe.sound.fits import Fit, fit_near
from hpe.sound.library import SNIPPET_FRAMES, Library, Votes
from hpe.sound.parameters import AUDIBILITY, SHORTLISTING
from hpe.sound.prints import FPS

REACH = SHORTLISTING.room_hop
"""Votes for starts this many frames apart are for one airing."""


@dataclass(frozen=True)
class Found:
    heard: list[Heard]
    audible: list[tuple[float, float]]
    """When the room had more than a steady noise in it."""
    duration_s: float


def search(
    pieces: Iterable[np.ndarray], library: Library, on_progress: Callable[[], None] = lambda: None
) -> Found:
    samples = 0

    def counted() -> Iterator[np.ndarray]:
        nonlocal samples
        for piece in pieces:
            samples += len(piece)
            on_progress()
            yield piece

    scan, lively = _Scan(library), [np.empty(0, bool)]
    for block in prints.of_room(counted(), round(SHORTLISTING.block_s * FPS)):
        scan.add(block.frames)
        lively.append(_is_lively(block.loudness_db))
    heard = choosing.choose(scan.finish(), samples / RATE)
    edges = np.flatnonzero(np.diff(np.concatenate(lively), prepend=False, append=False))
    audible = (edges * AUDIBILITY.stretch_s).reshape(-1, 2).tolist()
    return Found(heard, [(from_s, to_s) for from_s, to_s in audible], samples / RATE)


def _is_lively(loudness_db: np.ndarray) -> np.ndarray:
    size = round(AUDIBILITY.stretch_s * FPS)
    stretches = loudness_db[: len(loudness_db) // size * size].reshape(-1, size, AUDIBILITY.parts)
    low, high = np.sort(stretches, axis=1)[:, [size // 8, -1 - size // 8]].transpose(1, 0, 2)
    return (high - low).max(axis=1) > AUDIBILITY.min_swing_db


class _Scan:
    """Holds only as much of the room's print as the longest creative needs."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._frames = np.empty((0, library.creatives[0].print.frames.shape[1]), np.float32)
        self._first = self._asked = 0
        self._votes = Votes(np.empty(0, int), np.empty(0, int), np.empty(0))
        self._fits: list[Fit] = []

    def add(self, frames: np.ndarray) -> None:
        needed = self._library.lengths.max() + SNIPPET_FRAMES + 4 * REACH
        dropped = max(0, len(self._frames) - needed)
        self._frames = np.concatenate([self._frames[dropped:], frames])
        self._first += dropped
        old = self._votes
        new = self._library.votes(self._frames[self._asked - self._first :], self._asked)
        self._votes = Votes(
            np.append(old.creative, new.creative),
            np.append(old.start, new.start),
            np.append(old.weight, new.weight),
        )
        end = self._first + len(self._frames)
        self._asked = max(self._asked, end - SNIPPET_FRAMES + SHORTLISTING.room_hop)
        self._check(ended_by=end - 2 * REACH)

    def finish(self) -> list[Fit]:
        self._check(ended_by=np.inf)
        return self._fits

    def _check(self, ended_by: float) -> None:
        votes = self._votes
        due = votes.start + self._library.lengths[votes.creative] <= ended_by
        self._votes = Votes(votes.creative[~due], votes.start[~due], votes.weight[~due])
        for number, start in _proposals(votes.creative[due], votes.start[due], votes.weight[due]):
            creative = self._library.creatives[number]
            if fit := fit_near(creative, start, REACH, self._frames, self._first):
                self._fits.append(fit)


def _proposals(
    creative: np.ndarray, start: np.ndarray, weight: np.ndarray
) -> Iterator[tuple[int, int]]:
    """Yield the creatives and starts with the most votes, the best first."""
    keys, which = np.unique((creative << 40) + (start + (1 << 39)), return_inverse=True)
    own = np.bincount(which, weight, len(keys))
    totals = np.append(0, own.cumsum())
    near = (
        totals[keys.searchsorted(keys + REACH, "right")] - totals[keys.searchsorted(keys - REACH)]
    )
    enough = np.flatnonzero(near >= SHORTLISTING.min_votes)
    covered: set[int] = set()
    count = 0
    for key in keys[enough[np.argsort(-(near + own)[enough], kind="stable")]].tolist():
        if key not in covered and count < SHORTLISTING.max_proposals:
            covered.update(range(key - REACH, key + REACH + 1))
            count += 1
            yield key >> 40, key % (1 << 40) - (1 << 39)
