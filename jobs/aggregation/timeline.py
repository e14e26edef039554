"""One session's viewers through time, and the tables that need no ad log."""

import math
from dataclasses import dataclass

import numpy as np

from hpe import boxes
from hpe.attention import calibrated
from hpe.attention.classify import Classification
from hpe.attention.session import SampleGrid, SessionFaces
from hpe.attention.viewers import Sightings, Viewer
from hpe.jobs.aggregation.footage import TRACKS_A_PART, Footage
from hpe.jobs.aggregation.intervals import Intervals
from hpe.schemas.arrow import Columns
from hpe.schemas.settings import Attention
from hpe.schemas.states import AWAY_COLUMNS, State, Unmeasured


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

    faces = SessionFaces.joined([viewer.observed.faces for viewer in people])
    return {
        "duration_s": grid.edges_s[-1:],
        "measured_s": seconds(""),
        "dark_s": seconds(Unmeasured.DARK, Unmeasured.COVERED),
        "lost_s": seconds(Unmeasured.FROZEN, Unmeasured.DAMAGED, Unmeasured.MISSING),
        "skipped_s": seconds(Unmeasured.SKIPPED),
        "viewers": len(people),
        "face_px": np.median(faces.xywh[faces.seen, 3]) if len(faces) else np.nan,
        "gaze_offset_deg": calibrated.resting_offset_deg(faces[faces.seen], grid, settings),
    }


def tracks(footage: Footage, motionless_ids: set[int], people: list[Timeline]) -> list[Columns]:
    faces = footage.observed.faces
    stored, firsts = np.unique(faces.stored_track_id, return_index=True)
    found, joined = stored.tolist(), faces.track_id[firsts].tolist()
    owners = {track: viewer.viewer_id for viewer in people for track in viewer.observed.track_ids}
    reasons = dict.fromkeys(motionless_ids, "motionless") | dict.fromkeys(owners)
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
        head, body = _boxes_at(viewer.observed.sightings, (from_s + to_s) / 2) * to_own_pixels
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
                **{name: own.within(from_s, to_s) for name, own in viewer.away_by_column.items()},
            }
        )
    return parts


def _boxes_at(sightings: Sightings, t_s: np.ndarray) -> np.ndarray:
    """Return the head's and the body's boxes, each as of the nearest sighting."""
    nearest = np.interp(t_s, sightings.t_s, np.arange(len(sightings.t_s))).round().astype(int)
    return np.stack([sightings.head_xywh[nearest], sightings.body_xywh[nearest]])
