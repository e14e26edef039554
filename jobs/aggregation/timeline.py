"""One session's viewers through time, and the tables that need no ad log."""

import math
from dataclasses import dataclass

import numpy as np

from hpe.attention.classify import Judgement
from hpe.attention.session import SampleGrid, SessionFaces
from hpe.jobs.aggregation.footage import TRACKS_A_PART, Footage
from hpe.jobs.aggregation.intervals import Intervals
from hpe.schemas.arrow import Columns
from hpe.schemas.states import AWAY_COLUMNS, State, Unmeasured


@dataclass(frozen=True)
class Viewer:
    viewer_id: str
    faces: SessionFaces
    present: Intervals
    attentive: Intervals
    away: Intervals
    absent: Intervals
    tight: Intervals
    loose: Intervals
    away_by_column: dict[str, Intervals]


def viewers(session_id: str, judgement: Judgement, grid: SampleGrid) -> list[Viewer]:
    def where(flags: np.ndarray) -> Intervals:
        return Intervals.of_samples(grid.edges_s, flags)

    return [
        Viewer(
            viewer_id=f"{session_id}/{index + 1}",
            faces=judgement.cast.viewers[index],
            present=where(states >= State.ATTENTIVE),
            attentive=where(states == State.ATTENTIVE),
            away=where(states > State.ATTENTIVE),
            absent=where(states == State.ABSENT),
            tight=where(judgement.attentive_tight[index]),
            loose=where(judgement.attentive_loose[index]),
            away_by_column={name: where(states == state) for state, name in AWAY_COLUMNS.items()},
        )
        for index, states in enumerate(judgement.states)
    ]


def summary(grid: SampleGrid, people: list[Viewer]) -> Columns:
    def seconds(*reasons: str) -> list[float]:
        return [np.diff(grid.edges_s)[np.isin(grid.reason, reasons)].sum()]

    heights = [viewer.faces.xywh[viewer.faces.seen, 3] for viewer in people]
    return {
        "duration_s": grid.edges_s[-1:],
        "measured_s": seconds(""),
        "dark_s": seconds(Unmeasured.DARK, Unmeasured.COVERED),
        "lost_s": seconds(Unmeasured.FROZEN, Unmeasured.DAMAGED, Unmeasured.MISSING),
        "skipped_s": seconds(Unmeasured.SKIPPED),
        "viewers": len(people),
        "face_px": np.median(np.concatenate(heights)) if people else np.nan,
    }


def tracks(footage: Footage, judgement: Judgement, people: list[Viewer]) -> list[Columns]:
    stored, firsts = np.unique(footage.faces.stored_track_id, return_index=True)
    found, joined = stored.tolist(), footage.faces.track_id[firsts].tolist()
    owners = {track: people[n].viewer_id for track, n in judgement.cast.viewer_of_track.items()}
    reasons = judgement.cast.reason_of_track
    return [
        {
            "recording_id": [footage.used[t // TRACKS_A_PART].part.recording_id for t in found],
            "track_id": [track % TRACKS_A_PART for track in found],
            "viewer_id": [owners.get(track) for track in joined],
            "reason": [None if t in owners else reasons.get(t, "doubtful") for t in joined],
        }
    ]


def spans(grid: SampleGrid, people: list[Viewer]) -> list[Columns]:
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


def viewer_seconds(footage: Footage, people: list[Viewer]) -> list[Columns]:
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
        x, y = (np.interp((from_s + to_s) / 2, viewer.faces.t_s, c) for c in viewer.faces.centre.T)
        parts.append(
            {
                "second": np.concatenate(seconds),
                "recording_id": recordings,
                "viewer_id": viewer.viewer_id,
                "x": x / np.concatenate(scales)[:, 0],
                "y": y / np.concatenate(scales)[:, 1],
                "present_s": viewer.present.within(from_s, to_s),
                "attentive_s": viewer.attentive.within(from_s, to_s),
            }
        )
    return parts
