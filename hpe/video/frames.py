"""Account for every second of a recording: sampled, skimmed, skipped or lost."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hpe.parameters import FRAME_QUALITY
from hpe.schemas.settings import Extraction
from hpe.schemas.states import Unmeasured
from hpe.video.quality import FrameStatistics
from hpe.video.sampling import Extent, TimeRange


@dataclass(frozen=True)
class Frames:
    """Rows that cover a recording from its start to its declared end, without gaps."""

    t_s: np.ndarray
    duration_s: np.ndarray
    reason: np.ndarray
    skimmed: np.ndarray
    brightness: np.ndarray
    change: np.ndarray
    noise: np.ndarray
    activity_by_time: dict[float, np.ndarray | None]
    """For each sample that was searched for bodies. None where nothing came before it."""
    full_size: tuple[int, int]
    raw_frame_rate: float | None
    cut_short_s: float
    faces_upright: bool = False
    """Whether a face showed that the picture, left unturned, is the right way up."""

    def seconds(self, *reasons: Unmeasured | None) -> float:
        return float(self.duration_s[[reason in reasons for reason in self.reason]].sum())


def _gaps(
    t_s: np.ndarray, skimmed: np.ndarray, end_s: float, sample_s: float
) -> list[tuple[float, float]]:
    """Return the time for which no sample stands. A camera that slows down leaves none."""
    if not len(t_s):
        return [(0.0, end_s)]
    steps_s = np.where(skimmed, sample_s, np.diff(t_s, append=end_s))
    usual_s = np.median(
        sliding_window_view(np.pad(steps_s, 2, constant_values=sample_s), 5), axis=1
    )
    # At either end of a slow stretch, most of the neighbours are quick.
    usual_s = sliding_window_view(np.pad(usual_s, 1), 3).max(axis=1)
    lost = steps_s > np.maximum(FRAME_QUALITY.max_hold_s + sample_s, 2.5 * usual_s)
    inner = zip((t_s + np.maximum(usual_s, sample_s))[lost], (t_s + steps_s)[lost], strict=True)
    return [(0.0, t_s[0])] * bool(t_s[0] > 0) + list(inner)


def without_gaps(
    t_s: np.ndarray,
    reason: np.ndarray,
    skimmed: np.ndarray,
    statistics: np.ndarray,
    extent: Extent,
    settings: Extraction,
    windows: Sequence[TimeRange] | None,
) -> Frames:
    read_s = max([extent.read_s, *t_s[-1:] + extent.interval_s])
    # Containers round their lengths, and count a last frame in different ways.
    end_s = round(extent.declared_s if extent.declared_s > read_s + 0.5 else read_s, 3)
    gaps = _gaps(t_s, skimmed, end_s, 1 / settings.samples_per_s)
    extra = [piece for gap in gaps for piece in _pieces(*gap, windows, read_s)]
    t_s = np.append(t_s, [start for start, _ in extra])
    reason = np.append(reason, np.array([why for _, why in extra], object))
    order = np.argsort(t_s, kind="stable")
    brightness, _, _, change, noise = np.vstack([statistics, *[FrameStatistics()] * len(extra)])[
        order
    ].T
    return Frames(
        t_s[order],
        np.diff(t_s[order], append=max(end_s, t_s.max())),
        reason[order],
        np.append(skimmed, np.zeros(len(extra), bool))[order],
        brightness,
        change,
        noise,
        {},
        extent.full_size,
        extent.raw_frame_rate,
        max(0.0, end_s - read_s),
    )


def _pieces(
    start_s: float, end_s: float, windows: Sequence[TimeRange] | None, read_s: float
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
