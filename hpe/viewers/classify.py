"""Give every viewer of a session a state in every sample."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import median_filter

from hpe import boxes
from hpe.schemas.settings import Attention
from hpe.schemas.states import State, Unmeasured
from hpe.viewers import assignment, attention, base_frame, presence
from hpe.viewers.parameters import STATES
from hpe.viewers.session import Observed, SampleGrid, SessionFaces
from hpe.viewers.viewer import Viewer


@dataclass(frozen=True)
class Classification:
    """The arrays have a row for each viewer and a column for each sample."""

    grid: SampleGrid
    """All of it is unmeasured if the screen could not be placed."""
    viewers: list[Viewer]
    set_aside: dict[int, str]
    unsure_s: float
    states: np.ndarray
    attentive_tight: np.ndarray
    attentive_loose: np.ndarray
    head_only: np.ndarray
    """Where a face was judged without its eyes."""


def classify(observed: Observed, settings: Attention) -> Classification:
    grid, assigned = observed.grid, assignment.assign(observed)
    is_calibrated = settings.rule == "calibrated"
    flags = [
        presence.present(viewer, [v for v in assigned.viewers if v is not viewer], observed)
        for viewer in assigned.viewers
    ]
    people = [viewer for viewer, own in zip(assigned.viewers, flags, strict=True) if own.any()]
    present = np.reshape([own for own in flags if own.any()], (len(people), len(grid))).astype(bool)
    faces = [viewer.faces for viewer in people]
    placed = attention.placed(faces, grid, settings) if is_calibrated else settings
    if placed is None:
        grid = replace(grid, reason=np.where(grid.measured, Unmeasured.UNPLACED.value, grid.reason))
        present[:] = False
    elsewhere = np.where(grid.measured, State.ABSENT, State.UNMEASURED)
    states = np.where(present, State.HIDDEN, elsewhere).astype(np.int8)
    tight, loose = np.zeros_like(present), np.zeros_like(present)
    leftmost, rightmost = _company(people, present)
    head_only = np.zeros_like(present)
    for index, viewer in enumerate(people):
        if placed is None or not len(rows := viewer.faces[viewer.faces.seen]):
            continue
        departure = (attention if is_calibrated else base_frame).departure(rows, grid, placed)
        there = np.flatnonzero(present[index])
        yaw, x = rows.angles_deg[:, 0], rows.centre[:, 0]
        sociable = np.where(
            yaw > 0,
            leftmost[rows.sample] < x - rows.size / 2,
            rightmost[rows.sample] > x + rows.size / 2,
        ) & (np.abs(yaw) > STATES.neighbour_yaw_deg)
        away = np.select(
            [departure.by_eyes, departure.downwards, sociable],
            [State.CLOSED, State.DOWN, State.NEIGHBOUR],
            State.ASIDE,
        )
        nearest, posed = _nearest_pose(rows, there, grid)
        far = np.where(posed, departure.distance[nearest], np.inf)
        if is_calibrated:
            # A median has no lag, and keeps whole any look longer than half its window.
            reach = int(round(settings.min_look_s / grid.step_s, 2))
            far = median_filter(far, 2 * reach + 1, mode="mirror")
        otherwise = np.where(posed, away[nearest], State.HIDDEN)
        states[index, there] = np.where(far < 1, State.ATTENTIVE, otherwise)
        tight[index, there], loose[index, there] = far < STATES.tight, far < STATES.loose
        head_only[index, there] = posed & departure.head_only[nearest]
    return Classification(
        grid, people, assigned.set_aside, assigned.unsure_s, states, tight, loose, head_only
    )


def _nearest_pose(
    rows: SessionFaces, there: np.ndarray, grid: SampleGrid
) -> tuple[np.ndarray, np.ndarray]:
    """Return the seen row that stands for each sample, and whether there is one near enough."""
    after = np.minimum(np.searchsorted(rows.sample, there), len(rows) - 1)
    before = np.maximum(np.searchsorted(rows.sample, there, side="right") - 1, 0)
    gap_s = grid.edges_s[rows.sample[after]] - grid.edges_s[rows.sample[before] + 1]
    between = (rows.sample[before] <= there) & (there <= rows.sample[after])
    return before, between & (gap_s <= STATES.max_pose_gap_s)


def _company(people: list[Viewer], present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each sample, the x of the leftmost and of the rightmost viewer present."""
    samples, sightings = np.arange(present.shape[1]), [viewer.sightings for viewer in people]
    paths = [
        np.interp(samples, own.sample, boxes.centres(own.head_xywh)[:, 0]) for own in sightings
    ]
    x = np.reshape(paths, present.shape)
    return x.min(0, where=present, initial=np.inf), x.max(0, where=present, initial=-np.inf)
