"""The creatives, and an index that says which of them a snippet of sound may be from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import faiss
import numpy as np

from hpe.sound.parameters import PRINTING, SHORTLISTING
from hpe.sound.prints import Print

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
