"""The vision pipeline: one video in, its frames, tracked faces and bodies out."""

import itertools
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, fields, replace
from typing import BinaryIO

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hpe import frame_quality, models
from hpe.frame_quality import FrameStatistics
from hpe.freezes import SeenFaces
from hpe.orientation import Orientation
from hpe.parameters import FRAME_QUALITY
from hpe.schemas.camera import Camera
from hpe.schemas.observations import Bodies, Faces
from hpe.schemas.settings import Extraction
from hpe.schemas.states import Unmeasured
from hpe.tracking.body_search import BodySearch
from hpe.tracking.tracker import Tracker
from hpe.video import container
from hpe.video.sampling import Sample, Sampler, TimeRange

BURST = 10


class TurnedCameraError(Exception):
    """The rows so far are void. Observe the video again, with this as its `rotation_deg`."""

    def __init__(self, rotation_deg: int) -> None:
        self.rotation_deg = rotation_deg


@dataclass(frozen=True)
class Frames:
    """Rows that cover a recording from its start to its declared end, without gaps."""

    t_s: np.ndarray
    duration_s: np.ndarray
    reason: np.ndarray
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


def observe(
    file: BinaryIO,
    settings: Extraction,
    on_rows: Callable[[list[Faces], list[Bodies], float], None],
    windows: Sequence[TimeRange] | None = None,
    on_progress: Callable[[float], None] = lambda t_s: None,
    camera: Camera = Camera(),
) -> Frames:
    """`on_rows` gets rows as they are made, and the factor to full-size pixels."""
    analyzer = models.load(settings)
    tracker, smears = Tracker(analyzer), frame_quality.Smears()
    body_search = BodySearch(models.person_detector(settings))
    activity_by_time: dict[float, np.ndarray | None] = {}
    unstated = camera.rotation_deg is None
    orientation = (
        Orientation(analyzer, analyzer.face_net) if unstated and analyzer.face_net else None
    )
    times, statistics, seen = array("d"), array("f"), array("d")
    with container.opened(file) as (source, stream):
        sampler = Sampler(source, stream, settings, windows, on_progress, camera)

        def emit(rows: list[Faces], bodies: list[Bodies], finished: bool = False) -> None:
            if orientation and (turn_deg := orientation.turn_deg(finished)):
                raise TurnedCameraError(turn_deg)
            assert sampler.upright is not None
            for faces in (own for own in rows if len(own)):
                motion_px = np.linalg.norm(faces.motion, axis=1)
                columns = faces.t_s, faces.track_id, motion_px, faces.face_change
                seen.extend(np.column_stack(columns)[faces.seen].ravel())
            on_rows(rows, bodies, sampler.upright.to_full_size)

        previous = None
        for sample in _in_bursts(sampler):
            times.append(sample.t_s)
            if sample.picture is None:
                statistics.extend(astuple(FrameStatistics()))
                continue
            small = frame_quality.thumbnail(sample.picture.grey)
            statistics.extend(astuple(frame_quality.statistics_of(small, previous)))
            if sampler.decoder.hides_damage:
                smears.add(sample.t_s, small, sample.after_key_frame)
            faces, bodies = tracker.step(sample.t_s, sample.picture, small), []
            latest = tracker.latest_rows()
            if body_search.is_due(sample.t_s):
                found, activity_by_time[sample.t_s] = body_search(
                    sample.t_s, sample.picture, latest
                )
                bodies = [found]
            emit(faces, bodies)
            if orientation:
                orientation.vote(
                    sample.t_s, sample.picture, small, [row for row in latest if row.seen]
                )
            previous = small
        emit(tracker.finish(), [], finished=True)
        t_s, measures = (
            np.array(times),
            np.array(statistics).reshape(-1, len(fields(FrameStatistics))),
        )
        columns = np.reshape(seen, (-1, 4))
        seen_faces = SeenFaces(np.searchsorted(t_s, columns[:, 0]), *columns[:, 1:].T)
        reason = frame_quality.reasons(t_s, measures, seen_faces, smears.found)
        frames = _without_gaps(t_s, reason, measures, sampler, settings, windows)
    upright = bool(orientation and orientation.has_seen_upright)
    return replace(frames, activity_by_time=activity_by_time, faces_upright=upright)


def _in_bursts(sampler: Sampler) -> Iterator[Sample]:
    """Decoding and tracking push each other out of the caches, so let each have a longer turn."""
    samples = iter(sampler)
    while burst := list(itertools.islice(samples, BURST)):
        yield from burst


def _gaps(t_s: np.ndarray, end_s: float, sample_s: float) -> list[tuple[float, float]]:
    """Return the time for which no sample stands. A camera that slows down leaves none."""
    if not len(t_s):
        return [(0.0, end_s)]
    steps_s = np.diff(t_s, append=end_s)
    usual_s = np.median(
        sliding_window_view(np.pad(steps_s, 2, constant_values=sample_s), 5), axis=1
    )
    # At either end of a slow stretch, most of the neighbours are quick.
    usual_s = sliding_window_view(np.pad(usual_s, 1), 3).max(axis=1)
    lost = steps_s > np.maximum(FRAME_QUALITY.max_hold_s + sample_s, 2.5 * usual_s)
    inner = zip((t_s + np.maximum(usual_s, sample_s))[lost], (t_s + steps_s)[lost], strict=True)
    return [(0.0, t_s[0])] * bool(t_s[0] > 0) + list(inner)


def _without_gaps(
    t_s: np.ndarray,
    reason: np.ndarray,
    statistics: np.ndarray,
    sampler: Sampler,
    settings: Extraction,
    windows: Sequence[TimeRange] | None,
) -> Frames:
    assert sampler.upright is not None
    read_s = max([sampler.end_s, *t_s[-1:] + sampler.interval_s])
    # Containers round their lengths, and count a last frame in different ways.
    end_s = round(sampler.declared_s if sampler.declared_s > read_s + 0.5 else read_s, 3)
    gaps = _gaps(t_s, end_s, 1 / settings.samples_per_s)
    extra = [piece for gap in gaps for piece in _pieces(*gap, windows, read_s)]
    t_s = np.append(t_s, [start for start, _ in extra])
    reason = np.append(reason, np.array([why for _, why in extra], object))
    order = np.argsort(t_s, kind="stable")
    brightness, _, _, change, noise = np.vstack(
        [statistics, *[astuple(FrameStatistics())] * len(extra)]
    )[order].T
    return Frames(
        t_s[order],
        np.diff(t_s[order], append=max(end_s, t_s.max())),
        reason[order],
        brightness,
        change,
        noise,
        {},
        sampler.upright.full_size,
        sampler.raw_frame_rate,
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
