"""The creatives: read from their files, and indexed by what a snippet of them sounds like."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import BinaryIO

import faiss
import numpy as np

from hpe.schemas.errors import VideoError
from hpe.sound import decoding, prints
from hpe.sound.parameters import MATCHING, PRINTING, SHORTLISTING
from hpe.sound.prints import FPS, Print

SNIPPET_FRAMES = SHORTLISTING.pooled_frames * SHORTLISTING.steps


@dataclass(frozen=True)
class Creative:
    ad_id: str
    duration_s: float
    print: Print


@dataclass(frozen=True)
class Votes:
    """Parallel arrays. Each row says that a creative may have started at a frame of the room."""

    creative: np.ndarray
    start: np.ndarray
    weight: np.ndarray


@cache
def _scramble() -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    orders = np.array([rng.permutation(PRINTING.bands) for _ in range(SHORTLISTING.steps)])
    return orders, rng.choice(np.array([-1, 1], np.float32), orders.shape)


def _snippets(frames: np.ndarray, hop: int) -> np.ndarray:
    """Return a unit vector for every `hop` frames. It is a count sketch, which keeps angles."""
    count, pool = max(0, (len(frames) - SNIPPET_FRAMES) // hop + 1), SHORTLISTING.pooled_frames
    sketch = np.zeros((count, PRINTING.bands), np.float32)
    for step, (order, signs) in enumerate(zip(*_scramble(), strict=True)):
        pooled = np.zeros_like(sketch)
        for first in range(step * pool, (step + 1) * pool):
            pooled += frames[first::hop][:count]
        sketch += pooled.take(order, axis=1) * signs
    return sketch / (np.linalg.norm(sketch, axis=1, keepdims=True) + 1e-6)


def _empty_index() -> faiss.IndexPQ:
    """Sketches are close to Gaussian, so one quantiser suits every library."""
    faiss.omp_set_num_threads(1)
    size = PRINTING.bands
    index = faiss.IndexPQ(size, size // 2, 4, faiss.METRIC_INNER_PRODUCT)
    points = np.random.default_rng(0).normal(0, size**-0.5, (4096, 2)).astype(np.float32)
    means = faiss.Kmeans(2, 16, seed=0)
    means.train(points)
    assert means.centroids is not None
    faiss.copy_array_to_vector(np.tile(np.ravel(means.centroids), size // 2), index.pq.centroids)
    index.is_trained = True
    return index


class Library:
    def __init__(
        self, creatives: Sequence[Creative], on_progress: Callable[[], None] = lambda: None
    ) -> None:
        self.creatives = creatives
        self.lengths = np.array([len(creative.print.frames) for creative in creatives])
        codes, counts = _empty_index(), []
        for creative in creatives:
            snippets = _snippets(creative.print.frames, SHORTLISTING.creative_hop)
            codes.add(snippets)
            counts.append(len(snippets))
            on_progress()
        self._index = faiss.IndexPQFastScan(codes)  # type: ignore[arg-type]
        self._codes = codes  # the fast index keeps a pointer into it
        self._creative = np.repeat(np.arange(len(counts)), counts)
        self._frame = SHORTLISTING.creative_hop * np.concatenate([np.arange(n) for n in counts])

    def votes(self, frames: np.ndarray, first: int, hop: int = SHORTLISTING.room_hop) -> Votes:
        """`first` is the number of the first of these frames."""
        snippets = _snippets(frames, hop)
        sounding = np.flatnonzero(snippets.any(axis=1))
        similarity, found = self._index.search(snippets[sounding], SHORTLISTING.neighbours)
        kept = (similarity > SHORTLISTING.min_similarity) & (found >= 0)
        at = first + hop * sounding[kept.nonzero()[0]]
        return Votes(
            self._creative[found[kept]],
            at - self._frame[found[kept]],
            similarity[kept] - SHORTLISTING.min_similarity,
        )


def read_creative(ad_id: str, file: BinaryIO) -> Creative:
    """Raises `VideoError` if the ad could never be found by its sound."""
    with decoding.opened(file) as track:
        if not track.exists:
            raise VideoError("It has no sound that can be decoded.")
        printed = prints.of_creative(track)
    duration_s = max(track.duration_s, track.picture_s or 0)
    is_padded = abs(duration_s - round(duration_s)) <= PRINTING.whole_second_s
    return Creative(ad_id, float(round(duration_s, 0 if is_padded else 2)), printed)


def same_sounding(
    library: Library, on_progress: Callable[[], None] = lambda: None
) -> list[tuple[str, str]]:
    """Return the pairs that sound the same from start to end, however they were encoded."""
    pairs = set()
    for creative in library.creatives:
        on_progress()
        for other, shift in _lookalikes(creative, library):
            pair = min(creative.ad_id, other.ad_id), max(creative.ad_id, other.ad_id)
            if pair not in pairs and _sound_the_same(creative, other, shift):
                pairs.add(pair)
    return sorted(pairs)


def _lookalikes(creative: Creative, library: Library) -> Iterator[tuple[Creative, int]]:
    """Ask the index about the creative's richest moment."""
    frames, length = creative.print.frames, SNIPPET_FRAMES + SHORTLISTING.creative_hop
    richness = np.convolve(np.abs(frames).sum(axis=1), np.ones(length), "valid")
    first = int(richness.argmax())
    votes = library.votes(frames[first : first + length], first, hop=1)
    for number, start in set(zip(votes.creative.tolist(), votes.start.tolist(), strict=True)):
        other = library.creatives[number]
        apart_s = max(abs(start) / FPS, abs(other.duration_s - creative.duration_s))
        if other is not creative and apart_s <= MATCHING.duplicate_s:
            yield other, start


def _sound_the_same(creative: Creative, other: Creative, shift: int) -> bool:
    ours, others = creative.print.frames[max(0, shift) :], other.print.frames[max(0, -shift) :]
    seconds = int(min(len(ours), len(others)) / FPS)
    both = np.array([f[: round(seconds * FPS)].reshape(seconds, -1) for f in (ours, others)], float)
    power = (both**2).sum(axis=2).mean(axis=0)
    product = (both[0] * both[1]).sum(axis=1)
    return bool((product >= MATCHING.duplicate * power)[power > 0.1 * power.mean()].all())
