"""Read one session's `frames` and `faces` onto the session's clock."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hpe.attention import continuity
from hpe.attention.observed import Faces, SampleGrid
from hpe.attention.viewers import SURE_CONFIDENCE
from hpe.jobs.schedule.layout import Part, Session
from hpe.jobs.store.files import Files, with_schema
from hpe.schemas import observations, paths, tables
from hpe.schemas.errors import StoreError
from hpe.schemas.states import Unmeasured

SNAP_S = 0.1
"""A shorter gap between two files is the rounding of their start times."""
TRACKS_A_PART = 1 << 32


@dataclass(frozen=True)
class Used:
    """The stretch of the session that one recording supplies."""

    part: Part
    from_s: float
    to_s: float
    scale: np.ndarray
    """From its pixels to those of the session's first recording that has a face."""


@dataclass(frozen=True)
class Footage:
    cells: SampleGrid
    faces: Faces
    used: list[Used]
    """A face's `stored_track`, over `TRACKS_A_PART`, is its place in this list."""


def read(files: Files, session: Session) -> Footage:
    parts = [part for part in session.parts if part.extraction]
    face_rows = [_rows(files, "faces", part) for part in parts]
    # A file in which nobody shows may not have been turned upright, so it cannot set the size.
    with_faces = [part for part, rows in zip(parts, face_rows, strict=True) if len(rows)]
    size = next((part.size for part in with_faces or parts), (1, 1))
    starts, reasons, measures = [np.empty(0)], [np.empty(0, "U8")], [np.empty((0, 2))]
    faces = [_faces(observations.FACES.empty_table(), np.empty(0, int), 0, 0, np.ones(2), False)]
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
        cell = np.searchsorted(t_s, rows["t_s"].to_numpy(), side="right") - 1 - kept[0]
        same_way_up = (size[0] < size[1]) == (part.size[0] < part.size[1])
        scale = np.divide(size if same_way_up else size[::-1], part.size)
        faces.append(
            _faces(rows, cell + count, len(used), part.offset_s, scale, part.confirmed)[cell >= 0]
        )
        used.append(Used(part, end_s, part.offset_s + to_s[-1], scale))
        end_s, count = used[-1].to_s, count + len(kept)
    edges_s = np.append(np.concatenate(starts), end_s).round(6)
    cells, every = SampleGrid(edges_s, np.concatenate(reasons), size), Faces.joined(faces)
    change, noise = np.concatenate(measures).T
    return Footage(*continuity.as_one_recording(cells, every, change, noise), used)


def _rows(files: Files, table: str, part: Part) -> pa.Table:
    path = paths.of_recording(table, part.intake_date, part.recording_id)
    try:
        content = pq.read_table(pa.BufferReader(files.read_bytes(path)), use_threads=False)
    except (OSError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or error  # a report must not show where we keep it
        raise StoreError(
            f"{path} cannot be read ({cause}). Restore it, or delete it and run on the recording."
        ) from error
    return with_schema(content, tables.BY_RECORDING[table])


def _frames(files: Files, part: Part, is_last: bool) -> pa.Table:
    frames = _rows(files, "frames", part)
    # What a truncated file lacks, the next may have.
    cut_short = frames["reason"][-1].as_py() == Unmeasured.MISSING
    return frames[: len(frames) - (cut_short and not is_last)]


def _faces(
    rows: pa.Table,
    cell: np.ndarray,
    number: int,
    offset_s: float,
    scale: np.ndarray,
    confirmed: bool,
) -> Faces:
    def block(*names: str) -> np.ndarray:
        return np.column_stack([rows[name].to_numpy() for name in names]).astype(float)

    colours = np.zeros((len(rows), math.prod(observations.HISTOGRAM_SHAPE)), np.uint8)
    values = pc.list_flatten(rows["colours"]).to_numpy()
    colours[rows["colours"].is_valid().to_numpy()] = values.reshape(-1, colours.shape[1])
    track = rows["track_id"].to_numpy().astype(np.int64) + number * TRACKS_A_PART
    return Faces(
        cell=cell,
        t_s=(rows["t_s"].to_numpy() + offset_s).round(6),
        track=track,
        stored_track=track,
        xywh=block("x", "y", "w", "h") * np.tile(scale, 2),
        angles_deg=block("yaw_deg", "pitch_deg", "roll_deg"),
        seen=rows["seen"].to_numpy(),
        sure=rows["confidence"].to_numpy() >= (SURE_CONFIDENCE if confirmed else 0),
        motion=block("motion_x", "motion_y") * scale,
        face_change=rows["face_change"].to_numpy(),
        body_change=rows["body_change"].to_numpy(),
        body_match=rows["body_match"].to_numpy(),
        colours=colours,
    )
