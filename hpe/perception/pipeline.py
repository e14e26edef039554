"""The vision pipeline: one video in, its frames, tracked faces and bodies out."""

import io
import itertools
import json
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import BinaryIO, Self

import numpy as np

from hpe import boxes
from hpe.parameters import GATE
from hpe.perception import appearance, models, movement, search
from hpe.perception.analyzer import FaceAnalyzer
from hpe.perception.following import Follower
from hpe.perception.movement import Comparison, Snapshot
from hpe.perception.orientation import Orientation
from hpe.perception.people import PersonDetector
from hpe.schemas.choices import WHOLE, Camera, Piece, Turn, turn_of
from hpe.schemas.observations import ACTIVITY_SHAPE, Bodies, Faces
from hpe.schemas.settings import Extraction
from hpe.video import container, quality
from hpe.video.frames import Frames, without_gaps
from hpe.video.gate import Gate
from hpe.video.quality import FrameStatistics, SeenFaces
from hpe.video.sampling import Extent, Sample, Sampler, TimeRange
from hpe.video.smears import Smears

BURST = 10
TRACKS_A_PIECE = 1_000_000
FRAMES_EVERY = 5
"""The edges of screens and mirrors are sought once in so many comparisons."""


class TurnedCameraError(Exception):
    """The rows so far are void. Observe the video again, with this as its `rotation_deg`."""

    def __init__(self, rotation_deg: int) -> None:
        self.rotation_deg = rotation_deg


@dataclass(frozen=True)
class Survey:
    """What the samples of one piece showed, before any of them is judged."""

    t_s: np.ndarray
    after_skim: np.ndarray
    statistics: np.ndarray
    """Rows of `FrameStatistics`."""
    seen: np.ndarray
    """For each face that was seen: the time, its track, its motion and its change."""
    smeared_s: np.ndarray
    searched_s: np.ndarray
    compared_s: np.ndarray
    activity: np.ndarray
    """For each of `compared_s`, the searches that had an earlier picture to go by."""
    extent: Extent
    turn: Turn

    def to_bytes(self) -> bytes:
        members, buffer = vars(self).copy(), io.BytesIO()
        members["facts"] = json.dumps([members.pop("extent"), members.pop("turn")], default=float)
        np.savez_compressed(buffer, **members)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        arrays = dict(np.load(io.BytesIO(content)))
        extent, turn = json.loads(arrays.pop("facts").item())
        return cls(**arrays, extent=Extent(*extent), turn=Turn(*turn))


OnRows = Callable[[list[Faces], list[Bodies], float], None]
"""Gets rows as they are made, and the factor to full-size pixels."""


def observe(
    file: BinaryIO,
    settings: Extraction,
    on_rows: OnRows,
    windows: Sequence[TimeRange] | None = None,
    on_progress: Callable[[float], None] = lambda t_s: None,
    camera: Camera = Camera(),
) -> Frames:
    whole = survey(file, settings, on_rows, windows, on_progress, camera, WHOLE)
    return frames_of([whole], settings, windows)


class _Room:
    """What is known of one video so far. The networks themselves keep nothing."""

    def __init__(self, analyzer: FaceAnalyzer, detector: PersonDetector | None, first_id: int):
        self._analyzer, self._detector = analyzer, detector
        self.gate, self.follower = Gate(), Follower(analyzer, first_id)
        self._bodies = Bodies.of(0)
        self._last: Snapshot | None = None
        self._corners = np.empty((0, 2), np.float32)
        self._comparisons, self._cornered_s = itertools.count(), -np.inf

    def look(self, sample: Sample, small: np.ndarray) -> tuple[Faces, Bodies, np.ndarray | None]:
        """Do what the gate asks. Return the faces that are seen, the bodies and the activity."""
        t_s, picture, brightness = sample.t_s, sample.picture, float(small.mean())
        assert picture is not None
        faces = self.follower.latest
        look = self.gate.look(t_s, small, sample.after_skim, faces, self._bodies)
        if look.detects_bodies and self._detector:
            self._bodies = search.bodies_in(picture, self._detector, self.gate, brightness)
            self._bodies.measured_s[:] = t_s
        bodies = self._bodies[np.delete(np.arange(len(self._bodies)), look.awaited)]
        bodies.t_s[:] = t_s
        fresh = bodies if look.detects_bodies else bodies[:0]
        if len(found := search.newcomers(picture, look, faces[faces.seen], fresh, self._analyzer)):
            self.follower.admit(found)
            faces = self.follower.latest
        faces = faces[faces.seen]
        last, self._last = self._last, Snapshot(picture.grey)
        is_likely = bodies.confidence >= GATE.likely_confidence
        if last and look.measures_movement and len(faces) + len(bodies):
            assert look.activity is not None
            if t_s - self._cornered_s >= GATE.sweep_s:
                self._corners, self._cornered_s = movement.corners_of(self._last), t_s
            people = np.vstack([bodies.xywh[is_likely], boxes.squares_around(faces.xywh, 2)])
            comparison = Comparison.of(last, self._last, look.activity, self._corners, people)
            with_frames = next(self._comparisons) % FRAMES_EVERY == 0
            search.measure_life(comparison, look, faces, bodies, with_frames)
        if look.detects_bodies or look.studied:
            roll_deg = faces.angles_deg[:, 2]
            faces.colours = appearance.face_colours(picture, faces.xywh, roll_deg, brightness)
        self.follower.amend(faces)
        moved = [movement.has_moved(r.movement_px, r.xywh) for r in (faces, bodies[is_likely])]
        self.gate.saw(look, np.concatenate(moved))
        return faces, bodies, look.activity


def survey(
    file: BinaryIO,
    settings: Extraction,
    on_rows: OnRows,
    windows: Sequence[TimeRange] | None,
    on_progress: Callable[[float], None],
    camera: Camera,
    piece: Piece,
) -> Survey:
    analyzer = models.load(settings)
    room = _Room(analyzer, models.person_detector(settings), 1 + piece.number * TRACKS_A_PIECE)
    gate, smears = room.gate, Smears()
    activity_by_time: dict[float, np.ndarray | None] = {}
    unstated = camera.rotation_deg is None
    orientation = (
        Orientation(analyzer, analyzer.face_net) if unstated and analyzer.face_net else None
    )
    times, after_skim, statistics, seen = array("d"), array("b"), array("f"), array("d")
    with container.opened(file) as opened:
        sampler = Sampler(
            *opened, settings, windows, on_progress, camera, piece, lambda: gate.still_room
        )

        def emit(rows: list[Faces], bodies: list[Bodies]) -> None:
            assert sampler.upright is not None
            for faces in rows:
                motion_px = np.linalg.norm(faces.motion, axis=1)
                columns = faces.t_s, faces.track_id, motion_px, faces.face_change
                seen.frombytes(np.column_stack(columns)[faces.seen].tobytes())
            on_rows(rows, bodies, sampler.upright.to_full_size)

        previous = None
        for sample, small in _in_bursts(sampler, gate):
            times.append(sample.t_s)
            after_skim.append(sample.after_skim)
            if sample.picture is None or small is None:
                statistics.extend(FrameStatistics())
                gate.forget()
                continue
            # Noise between two key frames is the encoder's, and says nothing of a freeze.
            statistics.extend(quality.statistics_of(small, None if sample.after_skim else previous))
            previous, bodies = small, []
            if sampler.decoder.hides_damage:
                smears.add(sample.t_s, small, sample.after_key_frame)
            room.follower.step(sample.t_s, sample.picture, sample.after_skim)
            if gate.check(sample.t_s, small):
                faces, found, activity_by_time[sample.t_s] = room.look(sample, small)
                bodies = [found]
                if orientation and not sample.after_skim:
                    orientation.vote(sample.t_s, sample.picture, small, faces)
                    if piece == WHOLE and orientation.is_upside_down:
                        raise TurnedCameraError(180)
            emit(room.follower.finished(), bodies)
        emit(room.follower.finished(is_end=True), [])
        compared = {t_s: blocks for t_s, blocks in activity_by_time.items() if blocks is not None}
        return Survey(
            np.array(times),
            np.array(after_skim, bool),
            np.array(statistics).reshape(-1, len(FrameStatistics._fields)),
            np.reshape(seen, (-1, 4)),
            smears.found_s(),
            np.array(list(activity_by_time), float),
            np.array(list(compared), float),
            np.array(list(compared.values()), np.uint8).reshape(-1, *ACTIVITY_SHAPE),
            sampler.extent,
            orientation.turn if orientation else Turn(),
        )


def frames_of(
    pieces: list[Survey], settings: Extraction, windows: Sequence[TimeRange] | None
) -> Frames:
    """Judge a whole video's samples together, since a freeze or a gap may span its pieces."""
    if turn_deg := turn_of([piece.turn for piece in pieces]):
        raise TurnedCameraError(turn_deg)

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(piece, name) for piece in pieces])

    t_s, measures, seen = joined("t_s"), joined("statistics"), joined("seen")
    seen_faces = SeenFaces(np.searchsorted(t_s, seen[:, 0]), *seen[:, 1:].T)
    reason = quality.reasons(t_s, measures, seen_faces, joined("smeared_s"))
    skimmed = np.roll(joined("after_skim"), -1)
    frames = without_gaps(t_s, reason, skimmed, measures, pieces[-1].extent, settings, windows)
    activity = dict.fromkeys(joined("searched_s").tolist())
    activity.update(zip(joined("compared_s").tolist(), joined("activity"), strict=True))
    upright = any(piece.turn.seen_upright for piece in pieces)
    return replace(frames, activity_by_time=activity, faces_upright=upright)


def _in_bursts(sampler: Sampler, gate: Gate) -> Iterator[tuple[Sample, np.ndarray | None]]:
    """Yield each sample with its thumbnail.

    Decoding and tracking push each other out of the caches, so let each have a longer turn.
    In a still room the sampler must not run ahead, since any sample may end the skimming.
    """
    samples = ((s, quality.thumbnail(s.picture.grey) if s.picture else None) for s in sampler)
    while burst := list(itertools.islice(samples, 1 if gate.still_room else BURST)):
        yield from burst
