"""Read a creative from its file, and find those that are the same ad twice."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np

from hpe.schemas.errors import VideoError
from hpe.sound import decoding, prints
from hpe.sound.library import SNIPPET_FRAMES, Creative, Library
from hpe.sound.parameters import MATCHING, PRINTING, SHORTLISTING
from hpe.sound.prints import FPS


def read(ad_id: str, file: BinaryIO) -> Creative:
    """Raises `VideoError` if the ad could never be found by its sound."""
    with decoding.opened(file) as track:
        if not track.exists:
            raise VideoError("It has no sound that can be decoded.")
        own = prints.of_creative(track)
    duration_s = max(track.duration_s, track.picture_s or 0)
    is_padded = abs(duration_s - round(duration_s)) <= PRINTING.whole_second_s
    return Creative(ad_id, float(round(duration_s, 0 if is_padded else 2)), own)


def duplicates(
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
    own, others = creative.print.frames[max(0, shift) :], other.print.frames[max(0, -shift) :]
    seconds = int(min(len(own), len(others)) / FPS)
    both = np.array([f[: round(seconds * FPS)].reshape(seconds, -1) for f in (own, others)], float)
    power = (both**2).sum(axis=2).mean(axis=0)
    product = (both[0] * both[1]).sum(axis=1)
    return bool((product >= MATCHING.duplicate * power)[power > 0.1 * power.mean()].all())
