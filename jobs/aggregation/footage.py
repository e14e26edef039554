"""Read one session's `frames` and `faces` onto the session's clock."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hpe.attention.observed import Cells, Faces
from hpe.attention.viewers import SURE_CONFIDENCE
from hpe.jobs.aggregation.layout import Part, Session
from hpe.jobs.store.files import Files
from hpe.schemas import paths, tables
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
    """From its pixels to those of the session's first recording."""


@dataclass(frozen=True)
class Footage:
    cells: Cells
    faces: Faces
    used: list[Used]
    """A face's `track`, over `TRACKS_A_PART`, is its place in this list."""


def read(files: Files, session: Session) -> Footage:
    parts = [part for part in session.parts if part.extraction]
    size = parts[0].size if parts else (1, 1)
    starts, reasons = [np.empty(0)], [np.empty(0, "U8")]
    faces = [_faces(tables.FACES.empty_table(), np.empty(0, int), 0, 0, np.ones(2), False)]
    used: list[Used] = []
    end_s, count = 0.0, 0
    for part in parts:
        t_s, to_s, reason = _frames(files, part, is_last=part is parts[-1])
        kept = np.flatnonzero(part.offset_s + to_s > end_s + 0.001)  # the earlier file wins
        if not len(kept):
            continue
        if part.offset_s > end_s + SNAP_S:
            starts.append(np.array([end_s]))
            reasons.append(np.array([Unmeasured.MISSING.value]))
            end_s, count = part.offset_s, count + 1
        starts.append(np.append(end_s, part.offset_s + t_s[kept[1:]]))
        reasons.append(reason[kept])
        rows = files.read_table(
            paths.of_recording("faces", part.intake_date, part.recording_id),
            tables.FACES,
            tables.FACES.names[1:],
        )
        cell = np.searchsorted(t_s, rows["t_s"].to_numpy(), side="right") - 1 - kept[0]
        scale = np.divide(size, part.size)
        faces.append(
            _faces(rows, cell + count, len(used), part.offset_s, scale, part.confirmed)[cell >= 0]
        )
        used.append(Used(part, end_s, part.offset_s + to_s[-1], scale))
        end_s, count = used[-1].to_s, count + len(kept)
    edges_s = np.append(np.concatenate(starts), end_s).round(6)
    return Footage(Cells(edges_s, np.concatenate(reasons), size), Faces.joined(faces), used)


def _frames(files: Files, part: Part, is_last: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    path = paths.of_recording("frames", part.intake_date, part.recording_id)
    frames = files.read_table(path, tables.FRAMES, ["t_s", "duration_s", "reason"])
    if not len(frames):
        raise StoreError(f"{files.name} has lost {path}. Restore it, or extract into a new store.")
    reason = np.array(frames["reason"].fill_null("").to_pylist(), "U8")
    t_s = frames["t_s"].to_numpy()
    # What a truncated file lacks, the next may have.
    rows = len(t_s) - (not is_last and reason[-1] == Unmeasured.MISSING)
    return t_s[:rows], (t_s + frames["duration_s"].to_numpy())[:rows], reason[:rows]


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

    colours = np.zeros((len(rows), math.prod(tables.HISTOGRAM_SHAPE)), np.uint8)
    values = pc.list_flatten(rows["colours"]).to_numpy()
    colours[rows["colours"].is_valid().to_numpy()] = values.reshape(-1, colours.shape[1])
    return Faces(
        cell=cell,
        t_s=rows["t_s"].to_numpy() + offset_s,
        track=rows["track_id"].to_numpy().astype(np.int64) + number * TRACKS_A_PART,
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
