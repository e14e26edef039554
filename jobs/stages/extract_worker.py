"""Look at one video, or extract it into the store. This runs in a worker's child process."""

import contextlib
import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from hpe.cluster.child import heartbeat
from hpe.jobs import locations
from hpe.jobs.stages.tasks import (
    END_BYTES,
    PAUSES_S,
    ReadError,
    Recipe,
    Task,
    content_digest,
    is_unreachable,
    opened_source,
    opening_digest,
)
from hpe.jobs.store import results
from hpe.jobs.store.files import Files, RowSink
from hpe.perception import models
from hpe.perception.pipeline import Survey, TurnedCameraError, frames_of, observe, survey
from hpe.schemas import observations, paths, tables
from hpe.schemas.arrow import Record, table_of
from hpe.schemas.choices import WHOLE, Camera, Outline, Piece, Turn
from hpe.schemas.errors import ModelError, VideoError
from hpe.schemas.observations import Bodies, Faces
from hpe.schemas.rows import Outcome
from hpe.schemas.settings import Extraction
from hpe.schemas.states import Status, Unmeasured
from hpe.video import container
from hpe.video.frames import Frames
from hpe.video.sampling import Sampler, TimeRange

TRIAL_S = 10.0

MAX_LOST_S = 1.0
RECORDS_IN_HAND, ROWS_A_GROUP = 500, 20_000


def probe(location: str, settings: Extraction, camera: Camera) -> tuple[float, int]:
    """Return the length and the pixels in a frame. Only the first frame is decoded."""
    with opened_source(location) as file, container.opened(file) as (source, stream):
        declared_s = container.declared_s(source, stream)
        sampler = Sampler(source, stream, settings, [(0, 0.01)], lambda _: heartbeat(), camera)
        for _ in sampler:
            if declared_s:
                break
        codec = stream.codec_context
        return declared_s or sampler.declared_s, codec.width * codec.height


def outline(task: Task, min_length_s: float) -> Outline | None:
    """Return None for a video that says that it is shorter."""
    with opened_source(task.location) as file, container.opened(file) as (source, stream):
        if (container.declared_s(source, stream) or min_length_s) < min_length_s:
            return None
        sampler = Sampler(source, stream, task.settings, None, lambda _: heartbeat(), task.camera)
        return sampler.outline()


def trial_s(location: str, settings: Extraction, camera: Camera) -> float:
    """Return how long the video's first `TRIAL_S` take to extract."""
    models.load(settings)

    def stop_in_time(t_s: float) -> None:
        heartbeat()
        if t_s > TRIAL_S:
            raise TimeoutError

    started = time.perf_counter()
    with opened_source(location) as file, contextlib.suppress(TimeoutError, TurnedCameraError):
        observe(file, settings, lambda *_: None, None, stop_in_time, camera)
    return time.perf_counter() - started


class _RowBuffer:
    """Gathers rows, since Arrow is slow for a few at a time."""

    def __init__(self, recording_id: str, sink: RowSink) -> None:
        self._recording_id, self._sink = recording_id, sink
        self._rows: list[Record] = []
        self._scale = 1.0

    def add(self, rows: Sequence[Record], to_full_size: float) -> None:
        self._rows += [record for record in rows if len(record)]
        self._scale = to_full_size
        if len(self._rows) >= RECORDS_IN_HAND:
            self.flush()

    def flush(self) -> None:
        rows, self._rows = self._rows, []
        if rows:
            record = type(rows[0]).joined(rows).scaled(self._scale)
            self._sink.add(record.to_table(self._recording_id))


def _begin(task: Task) -> None:
    if Recipe.of(task.settings, models.versions(task.settings)) != task.recipe:
        raise ModelError("A worker's model files are not those of the driver.")
    models.load(task.settings)
    heartbeat()  # only a crash from here on can be the video's doing


def extract_piece(task: Task, camera: Camera, piece: Piece) -> tuple[Turn, float]:
    """Leave a piece for `extract`. Return what it says of the camera, and the seconds it took."""
    _begin(task)
    started = time.perf_counter()
    turn = _stored_piece(task, camera, piece, Files(task.store)).turn
    return turn, time.perf_counter() - started


def extract(task: Task) -> Outcome:
    """Return bad input as an outcome. Raise only what is wrong with the worker or the store."""
    _begin(task)
    started = time.perf_counter()
    files = Files(task.store)
    outcome = _with_retries(task, files)
    outcome.extraction_s = round(task.pieces_s + time.perf_counter() - started, 3)
    results.leave_receipt(files, task.batch, task.recording_id, outcome)
    return outcome


def _with_retries(task: Task, files: Files) -> Outcome:
    for pause_s in (*PAUSES_S, 0):
        try:
            return _extract_upright(task, files)
        except VideoError as error:
            return replace(task.outcome(Status.FAILED, str(error)), opening=_opening(task))
        except ReadError as error:
            failure = error
            if not error.is_transient:
                break
            heartbeat()
            time.sleep(pause_s)
    outcome = task.outcome(
        Status.FAILED, locations.safe_message(f"The file cannot be read: {failure}")
    )
    outcome.retries_left = max(1, task.retries_left)  # the storage may be well by the next run
    outcome.unreachable = is_unreachable(task.location)
    return outcome


def _opening(task: Task) -> str | None:
    """An MP4 cannot be read until its upload ends, and by then it may have been moved."""
    with contextlib.suppress(ReadError), opened_source(task.location) as source:
        return opening_digest(source)
    return None


def _extract_upright(task: Task, files: Files) -> Outcome:
    try:
        return _extract(task, task.turned(None), files)
    except TurnedCameraError as turned:
        return replace(_extract(task, task.turned(turned.rotation_deg), files), faces_upright=True)


def _windows(task: Task) -> list[TimeRange] | None:
    return None if task.windows is None else [(start, end) for start, end in task.windows]


@contextlib.contextmanager
def _sinks(files: Files, path_of: dict[str, str]) -> Iterator[dict[str, RowSink]]:
    with (
        files.writing(path_of["faces"], observations.FACES, ROWS_A_GROUP) as faces,
        files.writing(path_of["bodies"], observations.BODIES, ROWS_A_GROUP) as bodies,
    ):
        yield {"faces": faces, "bodies": bodies}


def _survey(task: Task, camera: Camera, piece: Piece, sinks: dict[str, RowSink]) -> Survey:
    faces, bodies = (_RowBuffer(task.recording_id, sink) for sink in sinks.values())

    def add(face_rows: list[Faces], body_rows: list[Bodies], to_full_size: float) -> None:
        faces.add(face_rows, to_full_size)
        bodies.add(body_rows, to_full_size)

    with opened_source(task.location) as source:
        windows = _windows(task)
        found = survey(source, task.settings, add, windows, lambda _: heartbeat(), camera, piece)
    faces.flush()
    bodies.flush()
    return found


def _paths_of_piece(task: Task, camera: Camera, piece: Piece) -> dict[str, str]:
    """They are named by all that decides their rows, so that no run resumes from other work."""
    key = (
        task.recording_id,
        task.fingerprint,
        task.recipe,
        camera,
        piece,
        piece.within(task.windows),
    )
    return {name: f"{paths.PIECES}/{paths.digest(*key)}.{name}" for name in tables.BY_RECORDING}


def _stored_piece(task: Task, camera: Camera, piece: Piece, files: Files) -> Survey:
    path_of = _paths_of_piece(task, camera, piece)
    with contextlib.suppress(FileNotFoundError):
        return Survey.from_bytes(files.read_bytes(path_of["frames"]))
    with _sinks(files, path_of) as sinks:
        found = _survey(task, camera, piece, sinks)
    files.write_bytes(path_of["frames"], found.to_bytes())  # last, since it marks the piece as done
    return found


def _copied(
    task: Task, camera: Camera, piece: Piece, files: Files, to: dict[str, RowSink]
) -> Survey:
    found, path_of = _stored_piece(task, camera, piece, files), _paths_of_piece(task, camera, piece)
    for name, sink in to.items():
        for rows in files.batches(path_of[name], tables.BY_RECORDING[name]):
            sink.add(rows)
            heartbeat()
    return found


def _extract(task: Task, camera: Camera, files: Files) -> Outcome:
    staged = {
        name: paths.staged(name, task.batch, task.recording_id) for name in tables.BY_RECORDING
    }
    with opened_source(task.location, END_BYTES) as source:
        content, opening = content_digest(source), opening_digest(source)
    with _sinks(files, staged) as sinks:
        if task.pieces == (WHOLE,):
            surveys = [_survey(task, camera, WHOLE, sinks)]
        else:
            surveys = [_copied(task, camera, piece, files, sinks) for piece in task.pieces]
        frames = frames_of(surveys, task.settings, _windows(task))
    files.write_table(staged["frames"], _frame_rows(task.recording_id, frames))
    outcome = task.outcome(*_status(frames))
    outcome.duration_s = round(float(frames.duration_s.sum()), 3)
    outcome.measured_s = round(frames.seconds(None), 3)
    outcome.width, outcome.height = frames.full_size
    outcome.rotation_deg, outcome.raw_frame_rate = camera.rotation_deg or 0, frames.raw_frame_rate
    outcome.faces_upright = frames.faces_upright
    if frames.raw_frame_rate is None:
        outcome.camera = json.dumps({"rotation_deg": task.camera.rotation_deg})
    outcome.content, outcome.opening, outcome.extracted_at_s = content, opening, time.time()
    outcome.stored_bytes = {name: files.size(path) for name, path in staged.items()}
    return outcome


def _frame_rows(recording_id: str, frames: Frames) -> pa.Table:
    activity = map(frames.activity_by_time.get, frames.t_s.tolist())
    columns = {
        "recording_id": [recording_id] * len(frames.t_s),
        "t_s": frames.t_s,
        "duration_s": frames.duration_s.round(6),
        "measured": [reason is None for reason in frames.reason],
        "reason": [reason and str(reason) for reason in frames.reason],
        "skimmed": frames.skimmed,
        "brightness": frames.brightness,
        "change": frames.change,
        "noise": frames.noise,
        "searched": [t_s in frames.activity_by_time for t_s in frames.t_s.tolist()],
        "activity": [None if blocks is None else blocks.ravel() for blocks in activity],
    }
    return table_of(columns, observations.FRAMES)


def _status(frames: Frames) -> tuple[Status, str | None]:
    missing_s = frames.seconds(Unmeasured.MISSING) - frames.cut_short_s
    late_s = min(missing_s, frames.duration_s[0] * (frames.reason[0] == Unmeasured.MISSING))
    lost_s = {
        "before the first picture": late_s,
        "damaged": frames.seconds(Unmeasured.DAMAGED),
        "missing from the middle": missing_s - late_s,
        "cut from the end": frames.cut_short_s,
    }
    if sum(lost_s.values()) <= MAX_LOST_S:
        return Status.OK, None
    parts = [f"{seconds:.1f} s {how}" for how, seconds in lost_s.items() if seconds >= 0.25]
    return Status.PARTIAL, f"Of {frames.duration_s.sum():.1f} s, {' and '.join(parts)}."
