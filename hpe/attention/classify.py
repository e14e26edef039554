"""Give every viewer of a session a state in every sample."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from hpe.attention import calibrated, presence, viewers
from hpe.attention.parameters import STATES
from hpe.attention.rules import RULES
from hpe.attention.session import SampleGrid, SessionFaces
from hpe.schemas.settings import Attention
from hpe.schemas.states import State


@dataclass(frozen=True)
class Judgement:
    """Arrays of viewers by grid."""

    cast: viewers.ViewerAssignment
    states: np.ndarray
    attentive_tight: np.ndarray
    attentive_loose: np.ndarray


def _cast(faces: SessionFaces, grid: SampleGrid) -> viewers.ViewerAssignment:
    return viewers.cast(
        faces[grid.measured[faces.sample]], grid.step_s, grid.step_s * grid.measured.sum()
    )


def level_evidence(faces: SessionFaces, grid: SampleGrid, settings: Attention) -> np.ndarray:
    """Return what this session says of the screen's level, for the home's other sessions."""
    seen = [viewer[viewer.seen] for viewer in _cast(faces, grid).viewers]
    room = [seat for rows in seen for seat in calibrated.seats(rows, grid, settings)]
    return calibrated.evidence(room, settings)


def judge(
    faces: SessionFaces, grid: SampleGrid, settings: Attention, other_sessions: np.ndarray
) -> Judgement:
    cast, rule = _cast(faces, grid), RULES[settings.rule]
    seen = [viewer[viewer.seen] for viewer in cast.viewers]
    present = [presence.present(viewer, grid) for viewer in cast.viewers]
    shape = len(seen), len(grid)
    states = np.tile(np.where(grid.measured, State.ABSENT, State.UNMEASURED), (len(seen), 1))
    result = Judgement(cast, states.astype(np.int8), np.zeros(shape, bool), np.zeros(shape, bool))
    leftmost, rightmost = _company(cast.viewers, present, len(grid))
    for index, (distance, downwards) in enumerate(
        rule.departures(seen, grid, settings, other_sessions)
    ):
        rows, there = seen[index], np.flatnonzero(present[index])
        yaw, x = rows.angles_deg[:, 0], rows.centre[:, 0]
        sociable = np.where(
            yaw > 0,
            leftmost[rows.sample] < x - rows.size / 2,
            rightmost[rows.sample] > x + rows.size / 2,
        ) & (np.abs(yaw) > STATES.neighbour_yaw_deg)
        away = np.select([downwards, sociable], [State.DOWN, State.NEIGHBOUR], State.ASIDE)
        nearest, posed = _nearest_pose(rows, there, grid)
        far = np.where(posed, distance[nearest], np.inf)
        if rule.smooths:
            # A median has no lag, and keeps whole any look longer than half its window.
            far = median_filter(
                far, 2 * int(settings.min_look_s / grid.step_s + 0.01) + 1, mode="mirror"
            )
        otherwise = np.where(posed, away[nearest], State.HIDDEN)
        result.states[index, there] = np.where(far < 1, State.ATTENTIVE, otherwise)
        result.attentive_tight[index, there] = far < STATES.tight
        result.attentive_loose[index, there] = far < STATES.loose
    return result


def _nearest_pose(
    rows: SessionFaces, there: np.ndarray, grid: SampleGrid
) -> tuple[np.ndarray, np.ndarray]:
    """Return the seen row that stands for each sample, and whether there is one near enough."""
    after = np.minimum(np.searchsorted(rows.sample, there), len(rows) - 1)
    before = np.maximum(np.searchsorted(rows.sample, there, side="right") - 1, 0)
    gap_s = grid.edges_s[rows.sample[after]] - grid.edges_s[rows.sample[before] + 1]
    between = (rows.sample[before] <= there) & (there <= rows.sample[after])
    return before, between & (gap_s <= STATES.max_pose_gap_s)


def _company(people: list[SessionFaces], present: list[np.ndarray], count: int) -> np.ndarray:
    """Return, for each sample, the x of the leftmost and of the rightmost viewer present."""
    extremes = np.array([np.full(count, np.inf), np.full(count, -np.inf)])
    for viewer, flags in zip(people, present, strict=True):
        there = np.flatnonzero(flags)
        x = np.interp(there, viewer.sample, viewer.centre[:, 0])
        extremes[0, there] = np.minimum(extremes[0, there], x)
        extremes[1, there] = np.maximum(extremes[1, there], x)
    return extremes
