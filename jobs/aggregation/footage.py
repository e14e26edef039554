"""Read one session's `frames`, `faces` and `bodies` onto the session's clock."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hpe.attention import continuity
from hpe.attention.parameters import IDENTITY
from hpe.attention.session import Observed, SampleGrid, Searches, SessionBodies, SessionFaces
from hpe.jobs.schedule.layout import PlacedRecording, Session
from hpe.jobs.store.files import Files, with_schema
from hpe.schemas import observations, paths, tables
from hpe.schemas.errors import StoreError
from hpe.schemas.states import Unmeasured

SNAP_S = 0.1
"""A shorter gap between two files is the rounding of their start times."""
TRACKS_A_PART = 1 << 32
_GAP = pa.Table.from_pylist([{"reason": Unmeasured.MISSING.value}], observations.FRAMES)

Rows = TypeVar("Rows", SessionFaces, SessionBodies)


@dataclass(frozen=True)
class Used:
    """The stretch of the session that one recording supplies."""

    part: PlacedRecording
    from_s: float
    to_s: float
    scale: np.ndarray
    """From its pixels to those of the session's first recording that has a face."""


@dataclass(frozen=True)
class Footage:
    observed: Observed
    used: list[Used]
    """A face's `stored_track_id`, over `TRACKS_A_PART`, is its place in this list."""


def read(files: Files, session: Session) -> Footage:
    stored, frames = _joined(files, session)
    brightness, change, noise = (frames[n].to_numpy() for n in ("brightness", "change", "noise"))
    skimmed = frames["skimmed"].fill_null(False).to_numpy()
    observed = continuity.as_one_recording(stored.observed, brightness, change, noise, skimmed)
    return Footage(observed, stored.used)


def _joined(files: Files, session: Session) -> tuple[Footage, pa.Table]:
    parts = [part for part in session.recordings if part.extraction]
    face_rows = [_rows(files, "faces", part) for part in parts]
    # A file in which nobody shows may not have been turned upright, so it cannot set the size.
    with_faces = [part for part, rows in zip(parts, face_rows, strict=True) if len(rows)]
    size = next((part.size for part in with_faces or parts), (1, 1))
    starts, kept_frames = [np.empty(0)], [observations.FRAMES.empty_table()]
    faces: list[SessionFaces] = []
    bodies: list[SessionBodies] = []
    used: list[Used] = []
    end_s, count = 0.0, 0
    for part, rows in zip(parts, face_rows, strict=True):
        frames = _frames(files, part, is_last=part is parts[-1])
        t_s = frames["t_s"].to_numpy()
        to_s = t_s + frames["duration_s"].to_numpy()
        # Where two files overlap, the earlier one counts.
        first = int(np.searchsorted(part.offset_s + to_s, end_s + 0.001, side="right"))
        if first == len(t_s):
            continue
        if part.offset_s > end_s + SNAP_S:
            starts.append(np.array([end_s]))
            kept_frames.append(_GAP)
            end_s, count = part.offset_s, count + 1
        starts.append(np.append(end_s, part.offset_s + t_s[first + 1 :]))
        kept_frames.append(frames[first:])
        same_way_up = (size[0] < size[1]) == (part.size[0] < part.size[1])
        scale = np.divide(size if same_way_up else size[::-1], part.size)
        used.append(Used(part, end_s, part.offset_s + to_s[-1], scale))
        own = _on_session_clock(_record(SessionFaces, rows, part), t_s[first:], count, used[-1])
        own.recording[:] = len(used) - 1
        own.track_id = own.stored_track_id = own.track_id + own.recording * TRACKS_A_PART
        own.sure = own.confidence >= (IDENTITY.sure_confidence if part.confirmed else 0)
        faces.append(own)
        if "bodies" in part.tables:  # format 1 has none
            found = _record(SessionBodies, _rows(files, "bodies", part), part)
            bodies.append(_on_session_clock(found, t_s[first:], count, used[-1]))
        end_s, count = used[-1].to_s, count + len(t_s) - first
    frames = pa.concat_tables(kept_frames)
    reason = np.array(frames["reason"].fill_null("").to_pylist(), "U8")
    every = SessionFaces.joined(faces)
    del faces, face_rows  # an evening's faces are large, and sorting copies them again
    observed = Observed(
        SampleGrid(np.append(np.concatenate(starts), end_s).round(6), reason, size),
        every.in_time_order(),
        SessionBodies.joined(bodies),
        _searches(frames),
    )
    return Footage(observed, used), frames


def _searches(frames: pa.Table) -> Searches:
    sample = np.flatnonzero(frames["searched"].fill_null(False).to_numpy())
    blocks = frames["activity"].take(sample)
    activity = np.zeros((len(sample), *observations.ACTIVITY_SHAPE), np.uint8)
    values = pc.list_flatten(blocks).to_numpy()
    activity[blocks.is_valid().to_numpy()] = values.reshape(-1, *observations.ACTIVITY_SHAPE)
    return Searches(sample, activity)


def _rows(files: Files, table: str, part: PlacedRecording) -> pa.Table:
    path = paths.of_recording(table, part.intake_date, part.recording_id)
    try:
        content = pq.read_table(pa.BufferReader(files.read_bytes(path)), use_threads=False)
    except (OSError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or error  # a report must not show where we keep it
        raise StoreError(
            f"{path} cannot be read ({cause}). Restore it, or delete it and run on the recording."
        ) from error
    return with_schema(content, tables.BY_RECORDING[table])


def _record(kind: type[Rows], rows: pa.Table, part: PlacedRecording) -> Rows:
    try:
        return kind.from_table(rows)
    except ValueError as error:
        raise StoreError(
            f"ValueError in the stored rows of {part.recording_id} ({error}). Restore them, or "
            "delete them and run on the recording."
        ) from error


def _frames(files: Files, part: PlacedRecording, is_last: bool) -> pa.Table:
    frames = _rows(files, "frames", part)
    # What a truncated file lacks, the next may have.
    cut_short = frames["reason"][-1].as_py() == Unmeasured.MISSING
    return frames[: len(frames) - (cut_short and not is_last)]


def _on_session_clock(rows: Rows, frames_t_s: np.ndarray, first_sample: int, used: Used) -> Rows:
    index = frames_t_s.searchsorted(np.asarray(rows.t_s), side="right") - 1
    rows.sample, rows.t_s = first_sample + index, (rows.t_s + used.part.offset_s).round(6)
    return rows[index >= 0].scaled(used.scale)
