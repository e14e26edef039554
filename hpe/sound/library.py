"""The creatives, indexed by what a snippet of each sounds like, at each pitch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import faiss
import numpy as np

from hpe.sound import prints
from hpe.sound.parameters import MATCHING, PRINTING, SHORTLISTING, SPEEDS
from hpe.sound.prints import FPS, Print

SNIPPET_FRAMES = SHORTLISTING.pooled_frames * SHORTLISTING.steps


@dataclass(frozen=True)
class Creative:
    ad_id: str
    duration_s: float
    print: Print
    trimmed_s: tuple[float, float] = (0, 0)
    """How much of its file comes before it, and after it."""


@dataclass(frozen=True)
class Votes:
    """Parallel arrays. Each row says that a creative may have started at a frame of the room."""

    version: np.ndarray
    """A place in `Library.versions`."""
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


class _Index:
    def __init__(
        self, versions: dict[int, tuple[Creative, float]], hop: int, on_progress: Callable[[], None]
    ) -> None:
        self._codes, counts = _empty_index(), []  # the fast index keeps a pointer into this
        for creative, pitch in versions.values():
            snippets = _snippets(prints.at_pitch(creative.print.frames, pitch), hop)
            self._codes.add(snippets)
            counts.append(len(snippets))
            on_progress()
        self._index = faiss.IndexPQFastScan(self._codes)  # type: ignore[arg-type]
        self._version = np.repeat(list(versions), counts)
        self._frame = hop * np.concatenate([np.arange(n) for n in counts])

    def hits(self, snippets: np.ndarray, at: np.ndarray, least: float) -> list[np.ndarray]:
        """Return each hit's version, its frame, the room's frame, and its weight."""
        similarity, found = self._index.search(snippets, SHORTLISTING.neighbours)
        kept = (similarity > least) & (found >= 0)
        rows = found[kept]
        return [
            self._version[rows],
            self._frame[rows],
            at[kept.nonzero()[0]],
            similarity[kept] - least,
        ]


class Library:
    def __init__(
        self, creatives: Sequence[Creative], on_progress: Callable[[], None] = lambda: None
    ) -> None:
        self.creatives = creatives
        self.versions = [(one, pitch) for pitch in (1.0, *SPEEDS.pitches) for one in creatives]
        self._pitches = np.array([pitch for _, pitch in self.versions])
        frames = np.array([len(creative.print.frames) for creative, _ in self.versions])
        self.lengths = np.ceil(frames / (1 - SPEEDS.max_change)).astype(int)
        """The most frames that each version can take."""
        # The other pitches are many, so they are kept apart, where they crowd nothing out.
        numbered = list(enumerate(self.versions))
        self._own = _Index(dict(numbered[: len(creatives)]), SHORTLISTING.creative_hop, on_progress)
        self._others = _Index(dict(numbered[len(creatives) :]), SPEEDS.creative_hop, on_progress)

    def votes(self, frames: np.ndarray, first: int, hop: int = SHORTLISTING.room_hop) -> Votes:
        """`first` is the number of the first of these frames."""
        snippets = _snippets(frames, hop)
        sounding = np.flatnonzero(snippets.any(axis=1))
        asked = snippets[sounding], first + hop * sounding
        both = (
            self._own.hits(*asked, SHORTLISTING.min_similarity),
            self._others.hits(*asked, SPEEDS.min_similarity),
        )
        version, frame, at, weight = map(np.concatenate, zip(*both, strict=True))
        return Votes(version, at - (frame / self._pitches[version]).round().astype(int), weight)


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
    for number, start in set(zip(votes.version.tolist(), votes.start.tolist(), strict=True)):
        other, pitch = library.versions[number]
        apart_s = max(abs(start) / FPS, abs(other.duration_s - creative.duration_s))
        if other is not creative and pitch == 1 and apart_s <= MATCHING.duplicate_s:
            yield other, start


def _sound_the_same(creative: Creative, other: Creative, shift: int) -> bool:
    ours, others = creative.print.frames[max(0, shift) :], other.print.frames[max(0, -shift) :]
    seconds = int(min(len(ours), len(others)) / FPS)
    both = np.array([f[: round(seconds * FPS)].reshape(seconds, -1) for f in (ours, others)], float)
    power = (both**2).sum(axis=2).mean(axis=0)
    product = (both[0] * both[1]).sum(axis=1)
    return bool((product >= MATCHING.duplicate * power)[power > 0.1 * power.mean()].all())
