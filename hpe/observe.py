"""The vision pipeline: one video in, its frames and tracked faces out."""

import itertools
import math
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass
from typing import BinaryIO

import numpy as np

from hpe import models, visibility
from hpe.schemas.settings import Extraction
from hpe.schemas.states import Unmeasured
from hpe.tracking.track import Observation
from hpe.tracking.tracker import Tracker
from hpe.video import container
from hpe.video.sampling import Sample, Sampler, Window

BURST = 10
MIN_MOTION_PX = 0.1
MAX_HOLD_S = 1.05
"""A sample stands for the time up to the next, unless that is longer than this."""


@dataclass(frozen=True)
class Frames:
    """Rows that cover a recording from its first frame to its declared end, without gaps."""

    t_s: np.ndarray
    duration_s: np.ndarray
    reason: np.ndarray
    brightness: np.ndarray
    full_size: tuple[int, int]
    cut_short_s: float

    def seconds(self, *reasons: Unmeasured | None) -> float:
        return float(self.duration_s[[reason in reasons for reason in self.reason]].sum())


def observe(
    file: BinaryIO,
    settings: Extraction,
    on_faces: Callable[[list[Observation], float], None],
    windows: Sequence[Window] | None = None,
    on_progress: Callable[[float], None] = lambda t_s: None,
) -> Frames:
    """`on_faces` gets rows as they are made, and the factor from their pixels to full size."""
    tracker = Tracker(models.load(settings))
    times, looks, seen_at, moved_at = array("d"), array("f"), array("d"), array("d")
    with container.opened(file) as (source, stream):
        sampler = Sampler(source, stream, settings, windows, on_progress)

        def emit(rows: list[Observation]) -> None:
            assert sampler.upright is not None
            seen_at.extend({row.t_s for row in rows if row.face})
            moved_at.extend({row.t_s for row in rows if math.hypot(*row.motion) > MIN_MOTION_PX})
            on_faces(rows, sampler.upright.to_full_size)

        previous = None
        for sample in _in_bursts(sampler):
            times.append(sample.t_s)
            if sample.picture is None:
                looks.extend([math.nan] * 4)
                continue
            small = visibility.thumbnail(sample.picture.grey)
            looks.extend(astuple(visibility.look_at(small, previous)))
            emit(tracker.step(sample.t_s, sample.picture, small))
            previous = small
        emit(tracker.finish())
        t_s, measures = np.array(times), np.array(looks).reshape(-1, 4)
        reason = visibility.reasons(t_s, measures, np.isin(t_s, seen_at), np.isin(t_s, moved_at))
        return _without_gaps(t_s, reason, measures[:, 0], sampler, settings, windows)


def _in_bursts(sampler: Sampler) -> Iterator[Sample]:
    """Decoding and tracking push each other out of the caches, so let each have a longer turn."""
    samples = iter(sampler)
    while burst := list(itertools.islice(samples, BURST)):
        yield from burst


def _without_gaps(
    t_s: np.ndarray,
    reason: np.ndarray,
    brightness: np.ndarray,
    sampler: Sampler,
    settings: Extraction,
    windows: Sequence[Window] | None,
) -> Frames:
    assert sampler.upright is not None
    read_s = max([sampler.end_s, *t_s[-1:] + sampler.interval_s])
    # Containers round their lengths, and count a last frame in different ways.
    end_s = round(sampler.declared_s if sampler.declared_s > read_s + 0.5 else read_s, 3)
    step_s = max(1 / settings.samples_per_s, sampler.interval_s)
    following = np.append(t_s[1:], end_s)[: len(t_s)]
    held = following - t_s <= max(MAX_HOLD_S, 2.5 * sampler.interval_s) + step_s * (step_s < 1)
    gaps = [(start + step_s, end) for start, end in zip(t_s[~held], following[~held], strict=True)]
    if not len(t_s) or t_s[0] > 0:
        gaps.append((0.0, t_s[0] if len(t_s) else end_s))
    extra = [piece for gap in gaps for piece in _pieces(*gap, windows, read_s)]
    t_s = np.append(t_s, [start for start, _ in extra])
    reason = np.append(reason, np.array([why for _, why in extra], object))
    brightness = np.append(brightness, np.full(len(extra), np.nan))
    order = np.argsort(t_s, kind="stable")
    duration_s = np.diff(t_s[order], append=max(end_s, t_s.max()))
    return Frames(
        t_s[order],
        duration_s,
        reason[order],
        brightness[order],
        sampler.upright.full_size,
        max(0.0, end_s - read_s),
    )


def _pieces(
    start_s: float, end_s: float, windows: Sequence[Window] | None, read_s: float
) -> list[tuple[float, Unmeasured]]:
    """Split a gap into what was passed over on purpose, and what was wanted or is not there."""
    if windows is None:
        return [(start_s, Unmeasured.MISSING)]
    edges = [read_s, *(edge for window in windows for edge in window)]
    starts = sorted({start_s, *(edge for edge in edges if start_s + 0.5 < edge < end_s - 0.5)})
    pieces = []
    for start, end in zip(starts, [*starts[1:], end_s], strict=True):
        middle = (start + end) / 2
        lost = middle > read_s or any(low <= middle < high for low, high in windows)
        pieces.append((start, Unmeasured.MISSING if lost else Unmeasured.SKIPPED))
    return pieces
