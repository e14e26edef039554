"""Tell people from their moving likenesses: those on another screen, and those in a mirror."""

from collections.abc import Sequence

import numpy as np

from hpe import boxes, judges
from hpe.judges import Evidence
from hpe.viewers.parameters import ASSOCIATION, LIFE
from hpe.viewers.session import SampleGrid
from hpe.viewers.viewer import Viewer

KINDS = {"screen": "framed", "reflection": "in_step"}
"""With how the names of the evidence for each end."""
MAX_STEPS, LAG = 5000, 2
DOUBT_STEPS = 25
"""A correlation over few steps is shrunk, as if so many more had shown none."""


def _in_step(samples: Sequence[np.ndarray], values: Sequence[np.ndarray]) -> np.ndarray:
    """Correlate two viewers' changes over `LAG` samples: each column's, and then their size."""
    _, *rows = np.intersect1d(samples[0], samples[1], return_indices=True)
    if (count := min(len(rows[0]), MAX_STEPS) - LAG) < 1:
        return np.zeros(values[0].shape[1] + 1)
    steps = []
    for own, shared in zip(values, rows, strict=True):
        step = np.nan_to_num(own[shared[LAG:][:count]] - own[shared[:count]])
        size = np.sqrt(np.linalg.norm(step, axis=1))
        # The root keeps one jolt of the camera from deciding.
        steps.append(np.column_stack([np.sign(step) * np.sqrt(np.abs(step)), size - size.mean()]))
    one, other = steps
    scale = np.sqrt((one * one).sum(axis=0) * (other * other).sum(axis=0)) + 1e-9
    return np.asarray((one * other).sum(axis=0) / scale * count / (count + DOUBT_STEPS))


def _as_twins(*pair: Viewer) -> Evidence:
    """A mirror may turn left and right over, which a camera's shake never does."""
    faces, sightings = [v.faces for v in pair], [v.sightings for v in pair]
    seen, angles_deg = [f.sample[f.seen] for f in faces], [f.angles_deg[f.seen] for f in faces]
    yaw, pitch, _, turning = _in_step(seen, angles_deg)
    centres = [boxes.centres(own.head_xywh) for own in sightings]
    across, down, _ = _in_step([own.sample for own in sightings], centres)
    return {
        "all_in_step": (abs(yaw) + pitch + turning + abs(across) + down) / 5,
        "turns_in_step": (pitch + turning - yaw) / 3,
    }


def _cross(one: Viewer, other: Viewer) -> bool:
    """Nobody changes sides with their own reflection."""
    _, *rows = np.intersect1d(one.sightings.sample, other.sightings.sample, return_indices=True)
    apart = one.sightings.head_xywh[rows[0], 0] - other.sightings.head_xywh[rows[1], 0]
    return bool(min(apart.max(initial=0), -apart.min(initial=0)) > 2 * other.head_px)


def evidence(viewer: Viewer, everyone: list[Viewer], grid: SampleGrid) -> Evidence:
    """Its twin is whichever larger viewer moves most in step with it."""
    case: Evidence = {}
    framed = [rows.framed[~np.isnan(rows.framed)] for rows in (viewer.faces, viewer.bodies)]
    if means := [float(values.mean()) for values in framed if len(values)]:
        case |= {"least_framed": min(means), "most_framed": max(means)}
        # A programme cuts to other shots and back, while a person stays or is seen to go.
        sightings = viewer.sightings
        is_in_place = boxes.faces_apart(sightings.head_xywh[:-1], sightings.head_xywh[1:]) < 1
        unseen = np.diff(grid.measured.cumsum()[sightings.sample]) * grid.step_s
        cuts = np.count_nonzero(is_in_place & (unseen > ASSOCIATION.max_gap_s / 2))
        # Someone who lies is missed now and then too, but has no frame.
        case["cut_and_framed"] = min(cuts / (np.ptp(sightings.t_s) + 10), 1 / 20) * max(
            max(means) - 1 / 2, 0
        )
    larger = (v for v in everyone if viewer.head_px < LIFE.max_reflected_size * v.head_px)
    twins = (_as_twins(viewer, other) for other in larger if not _cross(viewer, other))
    return case | max(twins, key=lambda twin: sum(twin.values()), default={})


def log_odds(everyone: list[Viewer], grid: SampleGrid) -> np.ndarray:
    """Return a row for each viewer, with a column for each of `KINDS`."""
    cases = [evidence(viewer, everyone, grid) for viewer in everyone]
    odds = np.full((len(cases), len(KINDS)), -np.inf)
    for row, case in zip(odds, cases, strict=True):
        for column, (kind, ending) in enumerate(KINDS.items()):
            if any(name.endswith(ending) for name in case):
                row[column] = judges.shipped(kind).log_odds(judges.stacked([case])).item()
    return odds
