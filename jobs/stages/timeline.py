"""One session's stored rows on its own clock, and its viewers through time."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hpe import boxes
from hpe.jobs.schedule.layout import PlacedRecording, Session
from hpe.jobs.store.files import Files, with_schema
from hpe.parameters import CONFIRMATION
from hpe.schemas import observations, paths, tables, zones
from hpe.schemas.arrow import Columns, runs
from hpe.schemas.errors import StoreError
from hpe.schemas.settings import Attention
from hpe.schemas.states import AWAY_COLUMNS, State, Unmeasured
from hpe.viewers import attention, continuity
from hpe.viewers.classify import Classification
from hpe.viewers.parameters import EYES
from hpe.viewers.session import Observed, SampleGrid, Searches, SessionBodies, SessionFaces
from hpe.viewers.viewer import Viewer

SNAP_S = 0.1
"""A shorter gap between two files is the rounding of their start times."""
TRACKS_A_PART = 1 << 32
_GAP = pa.Table.from_pylist([{"reason": Unmeasured.MISSING.value}], observations.FRAMES)

Rows = TypeVar("Rows", SessionFaces, SessionBodies)


@dataclass(frozen=True)
class Intervals:
    edges_s: np.ndarray
    """Rows of start and end, in order and apart."""

    @classmethod
    def of_samples(cls, sample_edges_s: np.ndarray, flags: np.ndarray) -> "Intervals":
        return cls(sample_edges_s[runs(flags)])

    @cached_property
    def _elapsed_s(self) -> np.ndarray:
        lengths = np.diff(self.edges_s, axis=1)[:, 0]
        total = lengths.cumsum()
        return np.column_stack([total - lengths, total]).ravel()

    def within(self, from_s: np.ndarray, to_s: np.ndarray) -> np.ndarray:
        """Return the seconds that lie in each interval."""
        if not len(self.edges_s):
            return np.zeros(np.shape(from_s))
        low, high = (np.interp(t, self.edges_s.ravel(), self._elapsed_s) for t in (from_s, to_s))
        return np.maximum(high - low, 0)

    def longest(self, from_s: np.ndarray, to_s: np.ndarray) -> np.ndarray:
        """Return the longest unbroken part in each interval."""
        firsts = np.searchsorted(self.edges_s[:, 1], from_s)
        ends = np.searchsorted(self.edges_s[:, 0], to_s)
        return np.array(
            [
                np.diff(self.edges_s[first:end].clip(low, high)).max(initial=0)
                for first, end, low, high in zip(firsts, ends, from_s, to_s, strict=True)
            ]
        )

    def holds(self, t_s: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.edges_s.ravel(), t_s, side="right") % 2 == 1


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


def read_footage(files: Files, session: Session) -> Footage:
    stored, frames = _joined(files, session)
    brightness, change, noise = (frames[n].to_numpy() for n in ("brightness", "change", "noise"))
    skimmed = frames["skimmed"].fill_null(False).to_numpy()
    observed = continuity.as_one_recording(stored.observed, brightness, change, noise, skimmed)
    ignored = [zone for part in session.ignore.split(";") for zone in zones.parse(part)]
    return Footage(replace(observed, zones=ignored), stored.used)


def _joined(files: Files, session: Session) -> tuple[Footage, pa.Table]:
    parts = [part for part in session.recordings if part.extraction]
    face_rows = [_record(SessionFaces, files, "faces", part) for part in parts]
    # A file in which nobody shows may not have been turned upright, so it cannot set the size.
    with_faces = [part for part, rows in zip(parts, face_rows, strict=True) if len(rows)]
    size = next((part.size for part in with_faces or parts), (1, 1))
    starts, kept_frames = [np.empty(0)], [observations.FRAMES.empty_table()]
    faces: list[SessionFaces] = []
    bodies: list[SessionBodies] = []
    used: list[Used] = []
    end_s, count = 0.0, 0
    for part in parts:
        rows = face_rows.pop(
            0
        )  # an evening's faces are large, so no copy is kept longer than needed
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
        rows = _on_session_clock(rows, t_s[first:], count, used[-1])
        rows.recording[:] = len(used) - 1
        rows.track_id = rows.stored_track_id = rows.track_id + rows.recording * TRACKS_A_PART
        rows.sure = rows.confidence >= (CONFIRMATION.sure_confidence if part.confirmed else 0)
        if part.shrunk_gaze:
            rows.eyes_readable[rows.eyes_readable < EYES.min_readable] = 0
            rows.gaze_deg += (1 - EYES.shrunk_trust) * (rows.angles_deg[:, :2] - rows.gaze_deg)
        faces.append(rows)
        if "bodies" in part.tables:
            found = _record(SessionBodies, files, "bodies", part)
            if np.isnan(found.measured_s).any():  # release 0.2.0 repeated a box without saying so
                _, firsts, index = np.unique(found.confidence, True, True)
                found.measured_s = found.t_s[firsts[index]]
            bodies.append(_on_session_clock(found, t_s[first:], count, used[-1]))
        end_s, count = used[-1].to_s, count + len(t_s) - first
    frames = pa.concat_tables(kept_frames)
    reason = frames["reason"].fill_null("").to_numpy().astype("U8")
    every = SessionFaces.joined(faces)
    faces, rows = [], every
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


@contextlib.contextmanager
def _opened(files: Files, table: str, part: PlacedRecording) -> Iterator[pq.ParquetFile]:
    path = paths.of_recording(table, part.intake_date, part.recording_id)
    try:
        yield pq.ParquetFile(pa.BufferReader(files.read_bytes(path)))
    except (OSError, pa.ArrowException, ValueError) as error:
        cause = getattr(error, "strerror", None) or error  # a report must not show where we keep it
        raise StoreError(
            f"{path} cannot be read ({cause}). Restore it, or delete it and run on the recording."
        ) from error


def _record(kind: type[Rows], files: Files, table: str, part: PlacedRecording) -> Rows:
    with _opened(files, table, part) as parquet:
        batches = (
            with_schema(pa.table(batch), tables.BY_RECORDING[table])
            for batch in parquet.iter_batches(20_000, use_threads=False)
        )
        return kind.from_batches(parquet.metadata.num_rows, batches)


def _frames(files: Files, part: PlacedRecording, is_last: bool) -> pa.Table:
    with _opened(files, "frames", part) as parquet:
        frames = with_schema(parquet.read(use_threads=False), observations.FRAMES)
    # What a truncated file lacks, the next may have.
    cut_short = frames["reason"][-1].as_py() == Unmeasured.MISSING
    return frames[: len(frames) - (cut_short and not is_last)]


def _on_session_clock(rows: Rows, frames_t_s: np.ndarray, first_sample: int, used: Used) -> Rows:
    index = frames_t_s.searchsorted(np.asarray(rows.t_s), side="right") - 1
    rows.sample, rows.t_s = first_sample + index, (rows.t_s + used.part.offset_s).round(6)
    rows.measured_s = rows.measured_s + used.part.offset_s
    return (rows if index.min(initial=0) >= 0 else rows[index >= 0]).scaled(used.scale)


@dataclass(frozen=True)
class Timeline:
    viewer_id: str
    observed: Viewer
    present: Intervals
    attentive: Intervals
    away: Intervals
    absent: Intervals
    tight: Intervals
    loose: Intervals
    head_only: Intervals
    away_by_column: dict[str, Intervals]


def viewers(session_id: str, classified: Classification, grid: SampleGrid) -> list[Timeline]:
    def where(flags: np.ndarray) -> Intervals:
        return Intervals.of_samples(grid.edges_s, flags)

    return [
        Timeline(
            viewer_id=f"{session_id}/{index + 1}",
            observed=classified.viewers[index],
            present=where(states >= State.ATTENTIVE),
            attentive=where(states == State.ATTENTIVE),
            away=where(states > State.ATTENTIVE),
            absent=where(states == State.ABSENT),
            tight=where(classified.attentive_tight[index]),
            loose=where(classified.attentive_loose[index]),
            head_only=where(classified.head_only[index]),
            away_by_column={name: where(states == state) for state, name in AWAY_COLUMNS.items()},
        )
        for index, states in enumerate(classified.states)
    ]


def summary(grid: SampleGrid, people: list[Timeline], settings: Attention) -> Columns:
    def seconds(*reasons: str) -> list[float]:
        return [np.diff(grid.edges_s)[np.isin(grid.reason, reasons)].sum()]

    faces = [viewer.observed.faces for viewer in people]
    heights_px = np.concatenate([np.empty(0), *(rows.xywh[rows.seen, 3] for rows in faces)])
    return {
        "duration_s": grid.edges_s[-1:],
        "measured_s": seconds(""),
        "dark_s": seconds(Unmeasured.DARK, Unmeasured.COVERED),
        "lost_s": seconds(Unmeasured.FROZEN, Unmeasured.DAMAGED, Unmeasured.MISSING),
        "skipped_s": seconds(Unmeasured.SKIPPED),
        "viewers": len(people),
        "face_px": np.median(heights_px) if len(heights_px) else np.nan,
        "gaze_offset_deg": attention.resting_offset_deg(faces, grid, settings),
    }


def tracks(footage: Footage, set_aside: dict[int, str], people: list[Timeline]) -> list[Columns]:
    faces = footage.observed.faces
    stored, firsts = np.unique(faces.stored_track_id, return_index=True)
    found, joined = stored.tolist(), faces.track_id[firsts].tolist()
    owners = {track: viewer.viewer_id for viewer in people for track in viewer.observed.track_ids}
    reasons = set_aside | dict.fromkeys(owners)
    return [
        {
            "recording_id": [footage.used[t // TRACKS_A_PART].part.recording_id for t in found],
            "track_id": [track % TRACKS_A_PART for track in found],
            "viewer_id": [owners.get(track) for track in joined],
            "reason": [reasons.get(track, "doubtful") for track in joined],
        }
    ]


def spans(grid: SampleGrid, people: list[Timeline]) -> list[Columns]:
    parts: list[Columns] = []
    for reason in Unmeasured:
        start_s, end_s = Intervals.of_samples(grid.edges_s, grid.reason == reason.value).edges_s.T
        room = {"viewer_id": None, "state": State.UNMEASURED.label, "reason": reason.value}
        parts.append(
            {"start_s": start_s, "end_s": end_s, **room, **dict.fromkeys(AWAY_COLUMNS.values())}
        )
    for viewer in people:
        edges_s = [getattr(viewer, state).edges_s for state in ("attentive", "away", "absent")]
        states = np.repeat(["attentive", "away", "absent"], [len(edges) for edges in edges_s])
        order = np.concatenate(edges_s)[:, 0].argsort()
        start_s, end_s = np.concatenate(edges_s)[order].T
        parts.append(
            {"start_s": start_s, "end_s": end_s, "state": states[order], "reason": None}
            | {"viewer_id": viewer.viewer_id}
            | {name: kind.within(start_s, end_s) for name, kind in viewer.away_by_column.items()}
        )
    return parts


def viewer_seconds(footage: Footage, people: list[Timeline]) -> list[Columns]:
    parts = []
    for viewer in people:
        seconds, recordings, bounds, scales = [], [], [], []
        for used in footage.used:
            second = np.arange(math.ceil(used.part.duration_s))
            edges_s = (used.part.offset_s + second + [[0], [1]]).clip(used.from_s, used.to_s)
            there = viewer.present.within(*edges_s) > 1e-6
            seconds.append(second[there])
            bounds.append(edges_s[:, there])
            recordings += [used.part.recording_id] * int(there.sum())
            scales.append(np.tile(used.scale, (there.sum(), 1)))
        from_s, to_s = np.hstack(bounds)
        to_own_pixels = 1 / np.tile(np.concatenate(scales), 2)
        sightings = viewer.observed.sightings
        places = sightings.places[sightings.nearest((from_s + to_s) / 2)]
        head, body = places.swapaxes(0, 1) * to_own_pixels
        parts.append(
            {
                "second": np.concatenate(seconds),
                "recording_id": recordings,
                "viewer_id": viewer.viewer_id,
                **dict(zip("xy", boxes.centres(head).T, strict=True)),
                "head_px": head[:, 2:].max(axis=1),
                **dict(zip(("body_x", "body_y", "body_w", "body_h"), body.T, strict=True)),
                "present_s": viewer.present.within(from_s, to_s),
                "attentive_s": viewer.attentive.within(from_s, to_s),
                **{name: away.within(from_s, to_s) for name, away in viewer.away_by_column.items()},
            }
        )
    return parts
