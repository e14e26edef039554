"""The vision pipeline: one video in, its frames, tracked faces and bodies out."""

import io
import itertools
import json
import math
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, fields, replace
from typing import BinaryIO, Self

import numpy as np

from hpe.parameters import BODY_SEARCH, SEARCH, TURNING
from hpe.perception import models
from hpe.perception.faces import FaceNet
from hpe.picture import Picture
from hpe.schemas.choices import MAX_DISSENT, WHOLE, Camera, Piece, Turn, turn_of
from hpe.schemas.observations import ACTIVITY_SHAPE, Bodies, Faces
from hpe.schemas.settings import Extraction
from hpe.tracking.body_search import BodySearch
from hpe.tracking.face_analyzer import FaceAnalyzer
from hpe.tracking.movement import Comparison, Snapshot, corners_of, has_moved
from hpe.tracking.tracker import Tracker
from hpe.video import container, quality
from hpe.video.frames import Frames, without_gaps
from hpe.video.gate import StillnessGate
from hpe.video.quality import FrameStatistics, SeenFaces, changed_share
from hpe.video.sampling import Extent, Sample, Sampler, TimeRange

BURST = 10
TRACKS_A_PIECE = 1_000_000


def _any_moved(before: Picture, after: Picture, xywh: np.ndarray) -> bool:
    earlier, later = Snapshot(before.grey), Snapshot(after.grey)
    comparison = Comparison.of(earlier, later, corners_of(later), xywh)
    movement_px = [comparison.movement_px(box, BODY_SEARCH.face_tiles, xywh[:0]) for box in xywh]
    return bool(has_moved(np.array(movement_px), xywh).any())


class Orientation:
    """Takes a vote about once a second, until the picture has proved upright."""

    def __init__(self, analyzer: FaceAnalyzer, face_net: FaceNet) -> None:
        self._analyzer, self._face_net = analyzer, face_net
        self._votes: Counter[int] = Counter()
        self._lively_votes: Counter[int] = Counter()
        """Those whose face went on to move. An ornament can look like a face on its side."""
        self._last_found: dict[int, tuple[Picture, np.ndarray]] = {}
        """For each turn that got the last vote, the turned picture and its faces."""
        self._voted_s = self._next_search_s = -math.inf
        self._searched: np.ndarray | None = None
        """The thumbnail of the last picture in which no turn showed a face."""

    def vote(self, t_s: float, picture: Picture, small: np.ndarray, followed: list[Faces]) -> None:
        if t_s - self._voted_s < SEARCH.every_s or self.turn.proved_upright:
            return
        self._voted_s = t_s
        for deg, (before, xywh) in self._last_found.items():
            self._lively_votes[deg] += _any_moved(before, picture.turned(deg), xywh)
        self._last_found = {}
        if len(self._upright(picture, followed, 0)):
            self._votes[0] += 1
        elif t_s >= self._next_search_s and self._has_changed(small):
            for deg in (90, 180, 270):
                turned = picture.turned(deg)
                if len(xywh := self._upright(turned, self._analyzer.faces(turned), deg)):
                    self._last_found[deg] = turned, xywh
            found = list(self._last_found)
            self._votes.update(found)
            self._searched = None if found else small
            # A search costs three runs of the detector, so it is rarer as the recording goes on.
            promising = found and self._votes[found[0]] < TURNING.early_votes
            self._next_search_s = t_s if promising else t_s + max(1.9, min(t_s / 10, 30))

    def _has_changed(self, small: np.ndarray) -> bool:
        last = self._searched
        return (
            last is None
            or changed_share(small, last, SEARCH.min_change) > TURNING.min_changed_share
        )

    def _upright(self, picture: Picture, faces: Iterable[Faces], turn_deg: int) -> np.ndarray:
        """Return the boxes of the upright faces. The network takes one inverted face in ten for
        upright, so compare the two ways."""
        upright = []
        height, width = picture.grey.shape
        max_roll_deg = TURNING.max_quarter_roll_deg if turn_deg % 180 else TURNING.max_roll_deg
        for face in faces:
            if face.confidence > TURNING.sure_confidence and abs(face.angles_deg[2]) < max_roll_deg:
                x, y, w, h = face.xywh
                inverted = picture.turned(180), np.array([width - x - w, height - y - h, w, h])
                if self._face_net.log_odds(picture, face.xywh) > self._face_net.log_odds(*inverted):
                    upright.append(face.xywh)
        return np.reshape(upright, (-1, 4))

    def _best(self) -> int:
        lively = [
            deg
            for deg in (90, 180, 270)
            if self._lively_votes[deg] > TURNING.min_lively_share * self._votes[deg]
        ]
        best = max(lively, key=self._votes.__getitem__, default=0)
        votes = self._votes[best]
        needed = TURNING.min_half_turn_votes if best == 180 else TURNING.min_votes
        return best if votes >= needed and self._votes[0] <= MAX_DISSENT * votes else 0

    @property
    def turn(self) -> Turn:
        """The clockwise turn that the picture needs, by the votes so far."""
        best, upright = self._best(), self._votes[0]
        return Turn(best, upright > 0, upright >= TURNING.min_votes and not best)

    @property
    def is_upside_down(self) -> bool:
        """A quarter turn must wait for the end, since someone who is lying down may yet get up."""
        return self._votes[180] >= TURNING.early_votes and self._best() == 180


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
    smears_s: np.ndarray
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
    tracker = Tracker(analyzer, 1 + piece.number * TRACKS_A_PIECE)
    smears, stillness = quality.Smears(), StillnessGate()
    body_search = BodySearch(models.person_detector(settings))
    activity_by_time: dict[float, np.ndarray | None] = {}
    unstated = camera.rotation_deg is None
    orientation = (
        Orientation(analyzer, analyzer.face_net) if unstated and analyzer.face_net else None
    )
    times, after_skim, statistics, seen = array("d"), array("b"), array("f"), array("d")
    with container.opened(file) as (source, stream):
        sampler = Sampler(source, stream, settings, windows, on_progress, camera, piece)

        def emit(rows: list[Faces], bodies: list[Bodies]) -> None:
            if orientation and piece == WHOLE and orientation.is_upside_down:
                raise TurnedCameraError(180)
            assert sampler.upright is not None
            for faces in (columns for columns in rows if len(columns)):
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
            statistics.extend(astuple(quality.statistics_of(small, before)))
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
        emit(tracker.finish(), [])
        compared = {t_s: blocks for t_s, blocks in activity_by_time.items() if blocks is not None}
        return Survey(
            np.array(times),
            np.array(after_skim, bool),
            np.array(statistics).reshape(-1, len(fields(FrameStatistics))),
            np.reshape(seen, (-1, 4)),
            np.reshape(smears.found, (-1, 2)),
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
    reason = quality.reasons(t_s, measures, seen_faces, joined("smears_s"))
    skimmed = np.roll(joined("after_skim"), -1)
    frames = without_gaps(t_s, reason, skimmed, measures, pieces[-1].extent, settings, windows)
    activity = dict.fromkeys(joined("searched_s").tolist())
    activity.update(zip(joined("compared_s").tolist(), joined("activity"), strict=True))
    upright = any(piece.turn.seen_upright for piece in pieces)
    return replace(frames, activity_by_time=activity, faces_upright=upright)


def _have_moved(faces: list[Faces], bodies: Bodies) -> list[bool]:
    likely = bodies[bodies.confidence >= BODY_SEARCH.likely_confidence]
    return [bool(has_moved(row.movement_px, row.xywh)) for row in (*faces, *likely)]


def _in_bursts(sampler: Sampler) -> Iterator[tuple[Sample, np.ndarray | None]]:
    """Yield each sample with its thumbnail.

    Decoding and tracking push each other out of the caches, so let each have a longer turn.
    In a still room the sampler must not run ahead, since any sample may end the skimming.
    """
    samples = ((s, quality.thumbnail(s.picture.grey) if s.picture else None) for s in sampler)
    while burst := list(itertools.islice(samples, 1 if sampler.still_room else BURST)):
        yield from burst
