"""The vision pipeline: one video in, its frames, tracked faces and bodies out."""

import itertools
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, fields, replace
from typing import BinaryIO

import numpy as np

from hpe import frame_quality, models
from hpe.frame_quality import FrameStatistics
from hpe.frames import Frames, without_gaps
from hpe.freezes import SeenFaces
from hpe.orientation import Orientation
from hpe.parameters import BODY_SEARCH
from hpe.schemas.camera import Camera
from hpe.schemas.observations import Bodies, Faces
from hpe.schemas.settings import Extraction
from hpe.stillness import Stillness
from hpe.tracking.body_search import BodySearch
from hpe.tracking.movement import has_moved
from hpe.tracking.tracker import Tracker
from hpe.video import container
from hpe.video.sampling import Sample, Sampler, TimeRange

BURST = 10


class TurnedCameraError(Exception):
    """The rows so far are void. Observe the video again, with this as its `rotation_deg`."""

    def __init__(self, rotation_deg: int) -> None:
        self.rotation_deg = rotation_deg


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
    tracker, smears, stillness = Tracker(analyzer), frame_quality.Smears(), Stillness()
    body_search = BodySearch(models.person_detector(settings))
    activity_by_time: dict[float, np.ndarray | None] = {}
    unstated = camera.rotation_deg is None
    orientation = (
        Orientation(analyzer, analyzer.face_net) if unstated and analyzer.face_net else None
    )
    times, after_skim, statistics, seen = array("d"), array("b"), array("f"), array("d")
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
        for sample, small in _in_bursts(sampler):
            times.append(sample.t_s)
            after_skim.append(sample.after_skim)
            if sample.picture is None or small is None:
                statistics.extend(astuple(FrameStatistics()))
                stillness.forget()
                sampler.still_room = None
                continue
            # Noise between two key frames is the encoder's, and says nothing of a freeze.
            before = None if sample.after_skim else previous
            statistics.extend(astuple(frame_quality.statistics_of(small, before)))
            if sampler.decoder.hides_damage:
                smears.add(sample.t_s, small, sample.after_key_frame)
            faces = tracker.step(
                sample.t_s, sample.picture, small, body_search.bodies, sample.after_skim
            )
            bodies = []
            latest = tracker.latest_rows()
            stillness.check(small)
            if body_search.is_due(sample.t_s, small, latest):
                found, activity = body_search(
                    sample.t_s, sample.picture, small, latest, sample.after_skim
                )
                bodies, activity_by_time[sample.t_s] = [found], activity
                if activity is None:
                    stillness.forget()
                stillness.add(small, _have_moved(latest, found))
            emit(faces, bodies)
            if orientation and not sample.after_skim:
                orientation.vote(
                    sample.t_s, sample.picture, small, [row for row in latest if row.seen]
                )
            previous, sampler.still_room = small, stillness.room
        emit(tracker.finish(), [], finished=True)
        t_s = np.array(times)
        measures = np.array(statistics).reshape(-1, len(fields(FrameStatistics)))
        columns = np.reshape(seen, (-1, 4))
        seen_faces = SeenFaces(np.searchsorted(t_s, columns[:, 0]), *columns[:, 1:].T)
        reason = frame_quality.reasons(t_s, measures, seen_faces, smears.found)
        skimmed = np.roll(np.array(after_skim, bool), -1)
        frames = without_gaps(t_s, reason, skimmed, measures, sampler, settings, windows)
    upright = bool(orientation and orientation.has_seen_upright)
    return replace(frames, activity_by_time=activity_by_time, faces_upright=upright)


def _have_moved(faces: list[Faces], bodies: Bodies) -> list[bool]:
    likely = bodies[bodies.confidence >= BODY_SEARCH.likely_confidence]
    return [bool(has_moved(row.movement_px, row.xywh)) for row in (*faces, *likely)]


def _in_bursts(sampler: Sampler) -> Iterator[tuple[Sample, np.ndarray | None]]:
    """Yield each sample with its thumbnail.

    Decoding and tracking push each other out of the caches, so let each have a longer turn.
    In a still room the sampler must not run ahead, since any sample may end the skimming.
    """
    samples = ((s, frame_quality.thumbnail(s.picture.grey) if s.picture else None) for s in sampler)
    while burst := list(itertools.islice(samples, 1 if sampler.still_room else BURST)):
        yield from burst
