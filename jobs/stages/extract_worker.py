"""Look at one video, or extract it into the store. This runs in a worker's child process."""

import contextlib
import json
import time
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from hpe.cluster.child import heartbeat
from hpe.jobs import locations
from hpe.jobs.stages.tasks import (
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
from hpe.perception.pipeline import TurnedCameraError, observe
from hpe.schemas import observations, paths, tables
from hpe.schemas.arrow import Record, table_of
from hpe.schemas.choices import Camera
from hpe.schemas.errors import ModelError, VideoError
from hpe.schemas.observations import Bodies, Faces
from hpe.schemas.rows import Outcome
from hpe.schemas.settings import Extraction
from hpe.schemas.states import Status, Unmeasured
from hpe.video import container
from hpe.video.frames import Frames
from hpe.video.sampling import Sampler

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


def extract(task: Task) -> Outcome:
    """Return bad input as an outcome. Raise only what is wrong with the worker or the store."""
    if Recipe.of(task.settings, models.versions(task.settings)) != task.recipe:
        raise ModelError("A worker's model files are not those of the driver.")
    models.load(task.settings)
    heartbeat()  # only a crash from here on can be the video's doing
    started = time.perf_counter()
    files = Files(task.store)
    outcome = _with_retries(task, files)
    outcome.extraction_s = round(time.perf_counter() - started, 3)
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
    if task.session_rotation_deg is not None:
        return _extract(task, replace(task.camera, rotation_deg=task.session_rotation_deg), files)
    try:
        return _extract(task, task.camera, files)
    except TurnedCameraError as turned:
        outcome = _extract(task, replace(task.camera, rotation_deg=turned.rotation_deg), files)
        return replace(outcome, faces_upright=True)


def _extract(task: Task, camera: Camera, files: Files) -> Outcome:
    staged = {
        name: paths.staged(name, task.batch, task.recording_id) for name in tables.BY_RECORDING
    }
    windows = None if task.windows is None else [(start, end) for start, end in task.windows]
    with (
        files.writing(staged["faces"], observations.FACES, ROWS_A_GROUP) as face_sink,
        files.writing(staged["bodies"], observations.BODIES, ROWS_A_GROUP) as body_sink,
    ):
        faces, bodies = (_RowBuffer(task.recording_id, sink) for sink in (face_sink, body_sink))

        def add(face_rows: list[Faces], body_rows: list[Bodies], to_full_size: float) -> None:
            faces.add(face_rows, to_full_size)
            bodies.add(body_rows, to_full_size)

        with opened_source(task.location) as source:
            content, opening = content_digest(source), opening_digest(source)
            frames = observe(source, task.settings, add, windows, lambda _: heartbeat(), camera)
        faces.flush()
        bodies.flush()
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
