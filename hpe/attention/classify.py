"""Give every viewer of a session a state in every cell."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from hpe.attention import base_frame, calibrated, presence, viewers
from hpe.attention.observed import Faces, SampleGrid
from hpe.schemas.settings import Attention
from hpe.schemas.states import State

TIGHT, LOOSE = 0.75, 1.25
NEIGHBOUR_YAW_DEG = 25
MAX_POSE_GAP_S = 0.3
"""A face missed for no longer than this is the detector's slip, and keeps its pose."""


@dataclass(frozen=True)
class Judgement:
    """Arrays of viewers by cells."""

    cast: viewers.ViewerAssignment
    states: np.ndarray
    attentive_tight: np.ndarray
    attentive_loose: np.ndarray


def _cast(faces: Faces, cells: SampleGrid) -> viewers.ViewerAssignment:
    return viewers.cast(
        faces[cells.measured[faces.cell]], cells.step_s, cells.step_s * cells.measured.sum()
    )


def level_evidence(faces: Faces, cells: SampleGrid, settings: Attention) -> np.ndarray:
    """Return what this session says of the screen's level, for the home's other sessions."""
    seen = [viewer[viewer.seen] for viewer in _cast(faces, cells).viewers]
    room = [seat for rows in seen for seat in calibrated.seats(rows, cells, settings)]
    return calibrated.evidence(room, settings)


def _departures(
    seen: list[Faces], cells: SampleGrid, settings: Attention, other_sessions: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    if settings.rule == "base-frame":
        return [base_frame.departure(rows, settings) for rows in seen]
    seats = [calibrated.seats(rows, cells, settings) for rows in seen]
    evidence = calibrated.evidence([seat for own in seats for seat in own], settings)
    level = calibrated.room_level(evidence, other_sessions)
    return [calibrated.departure(*pair, level, settings) for pair in zip(seen, seats, strict=True)]


def judge(
    faces: Faces, cells: SampleGrid, settings: Attention, other_sessions: np.ndarray
) -> Judgement:
    cast = _cast(faces, cells)
    seen = [viewer[viewer.seen] for viewer in cast.viewers]
    present = [presence.present(viewer, cells) for viewer in cast.viewers]
    shape = len(seen), len(cells)
    states = np.tile(np.where(cells.measured, State.ABSENT, State.UNMEASURED), (len(seen), 1))
    result = Judgement(cast, states.astype(np.int8), np.zeros(shape, bool), np.zeros(shape, bool))
    leftmost, rightmost = _company(cast.viewers, present, len(cells))
    for index, (distance, downwards) in enumerate(
        _departures(seen, cells, settings, other_sessions)
    ):
        rows, there = seen[index], np.flatnonzero(present[index])
        yaw, x = rows.angles_deg[:, 0], rows.centre[:, 0]
        sociable = np.where(
            yaw > 0,
            leftmost[rows.cell] < x - rows.size / 2,
            rightmost[rows.cell] > x + rows.size / 2,
        ) & (np.abs(yaw) > NEIGHBOUR_YAW_DEG)
        away = np.select([downwards, sociable], [State.DOWN, State.NEIGHBOUR], State.ASIDE)
        nearest, posed = _nearest_pose(rows, there, cells)
        far = np.where(posed, distance[nearest], np.inf)
        if settings.rule == "calibrated":
            # A median has no lag, and keeps whole any look longer than half its window.
            far = median_filter(
                far, 2 * int(settings.min_look_s / cells.step_s + 0.01) + 1, mode="mirror"
            )
        otherwise = np.where(posed, away[nearest], State.HIDDEN)
        result.states[index, there] = np.where(far < 1, State.ATTENTIVE, otherwise)
        result.attentive_tight[index, there] = far < TIGHT
        result.attentive_loose[index, there] = far < LOOSE
    return result


def _nearest_pose(
    rows: Faces, there: np.ndarray, cells: SampleGrid
) -> tuple[np.ndarray, np.ndarray]:
    """Return the seen row that stands for each cell, and whether there is one near enough."""
    after = np.minimum(np.searchsorted(rows.cell, there), len(rows) - 1)
    before = np.maximum(np.searchsorted(rows.cell, there, side="right") - 1, 0)
    gap_s = cells.edges_s[rows.cell[after]] - cells.edges_s[rows.cell[before] + 1]
    between = (rows.cell[before] <= there) & (there <= rows.cell[after])
    return before, between & (gap_s <= MAX_POSE_GAP_S)


def _company(people: list[Faces], present: list[np.ndarray], count: int) -> np.ndarray:
    """Return, for each cell, the x of the leftmost and of the rightmost viewer present."""
    extremes = np.array([np.full(count, np.inf), np.full(count, -np.inf)])
    for viewer, flags in zip(people, present, strict=True):
        there = np.flatnonzero(flags)
        x = np.interp(there, viewer.cell, viewer.centre[:, 0])
        extremes[0, there] = np.minimum(extremes[0, there], x)
        extremes[1, there] = np.maximum(extremes[1, there], x)
    return extremes
