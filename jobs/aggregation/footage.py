"""Read one session's `frames` and `faces` onto the session's clock."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hpe.attention import continuity
from hpe.attention.session import SampleGrid, SessionFaces
from hpe.attention.viewers import SURE_CONFIDENCE
from hpe.jobs.schedule.layout import PlacedRecording, Session
from hpe.jobs.store.files import Files, with_schema
from hpe.schemas import paths, tables
from hpe.schemas.errors import StoreError
from hpe.schemas.states import Unmeasured

SNAP_S = 0.1
"""A shorter gap between two files is the rounding of their start times."""
TRACKS_A_PART = 1 << 32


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
    grid: SampleGrid
    faces: SessionFaces
    used: list[Used]
    """A face's `stored_track_id`, over `TRACKS_A_PART`, is its place in this list."""


def read(files: Files, session: Session) -> Footage:
    parts = [part for part in session.recordings if part.extraction]
    face_rows = [_rows(files, "faces", part) for part in parts]
    # A file in which nobody shows may not have been turned upright, so it cannot set the size.
    with_faces = [part for part, rows in zip(parts, face_rows, strict=True) if len(rows)]
    size = next((part.size for part in with_faces or parts), (1, 1))
    starts, reasons, measures = [np.empty(0)], [np.empty(0, "U8")], [np.empty((0, 2))]
    faces: list[SessionFaces] = []
    used: list[Used] = []
    end_s, count = 0.0, 0
    for part, rows in zip(parts, face_rows, strict=True):
        frames = _frames(files, part, is_last=part is parts[-1])
        t_s = frames["t_s"].to_numpy()
        to_s = t_s + frames["duration_s"].to_numpy()
        kept = np.flatnonzero(part.offset_s + to_s > end_s + 0.001)  # the earlier file wins
        if not len(kept):
            continue
        if part.offset_s > end_s + SNAP_S:
            starts.append(np.array([end_s]))
            reasons.append(np.array([Unmeasured.MISSING.value]))
            measures.append(np.full((1, 2), np.nan))
            end_s, count = part.offset_s, count + 1
        starts.append(np.append(end_s, part.offset_s + t_s[kept[1:]]))
        reasons.append(np.array(frames["reason"].fill_null("").to_pylist(), "U8")[kept])
        measures.append(np.column_stack([frames["change"], frames["noise"]])[kept])
        sample = np.searchsorted(t_s, rows["t_s"].to_numpy(), side="right") - 1 - kept[0]
        same_way_up = (size[0] < size[1]) == (part.size[0] < part.size[1])
        scale = np.divide(size if same_way_up else size[::-1], part.size)
        used.append(Used(part, end_s, part.offset_s + to_s[-1], scale))
        own = SessionFaces.from_table(rows)
        faces.append(_on_session_clock(own, sample + count, used[-1], len(used) - 1)[sample >= 0])
        end_s, count = used[-1].to_s, count + len(kept)
    edges_s = np.append(np.concatenate(starts), end_s).round(6)
    grid, every = (
        SampleGrid(edges_s, np.concatenate(reasons), size),
        SessionFaces.joined(faces).in_time_order(),
    )
    change, noise = np.concatenate(measures).T
    return Footage(*continuity.as_one_recording(grid, every, change, noise), used)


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


def _frames(files: Files, part: PlacedRecording, is_last: bool) -> pa.Table:
    frames = _rows(files, "frames", part)
    # What a truncated file lacks, the next may have.
    cut_short = frames["reason"][-1].as_py() == Unmeasured.MISSING
    return frames[: len(frames) - (cut_short and not is_last)]


def _on_session_clock(
    rows: SessionFaces, sample: np.ndarray, used: Used, number: int
) -> SessionFaces:
    rows.sample, rows.t_s = sample, (rows.t_s + used.part.offset_s).round(6)
    rows.track_id = rows.stored_track_id = rows.track_id + number * TRACKS_A_PART
    rows.sure = rows.confidence >= (SURE_CONFIDENCE if used.part.confirmed else 0)
    return rows.scaled(used.scale)
