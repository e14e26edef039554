"""Tell people from their moving likenesses: those on another screen, and those in a mirror."""

from collections.abc import Sequence

import numpy as np

from hpe import boxes
from hpe.attention import judges
from hpe.attention.judges import Evidence
from hpe.attention.parameters import LIFE
from hpe.attention.viewers import Viewer

KINDS = "screen", "reflection"
MAX_STEPS = 5000
DOUBT_STEPS = 6
"""A correlation over few steps is shrunk, as if so many more had shown none."""


def _in_step(samples: Sequence[np.ndarray], values: Sequence[np.ndarray]) -> np.ndarray:
    """Correlate the changes of each column, over the samples that two viewers share."""
    _, *rows = np.intersect1d(samples[0], samples[1], return_indices=True)
    steps = (np.diff(v[r[:MAX_STEPS]], axis=0) for v, r in zip(values, rows, strict=True))
    # The root keeps one jolt of the camera from deciding.
    one, other = (np.sign(step) * np.sqrt(np.abs(step)) for step in map(np.nan_to_num, steps))
    count = np.count_nonzero(one * other, axis=0)
    scale = np.sqrt((one * one).sum(axis=0) * (other * other).sum(axis=0)) + 1e-9
    return np.asarray((one * other).sum(axis=0) / scale * count / (count + DOUBT_STEPS))


def _as_twins(*pair: Viewer) -> Evidence:
    """A mirror may turn left and right over, which a camera's shake never does."""
    faces = [v.faces for v in pair]
    bodies = [v.bodies for v in pair]
    sightings = [v.sightings for v in pair]
    turns = _in_step([f.sample[f.seen] for f in faces], [f.angles_deg[f.seen] for f in faces])
    shapes = _in_step([b.sample for b in bodies], [b.xywh[:, 2:] for b in bodies])
    moves = _in_step([s.sample for s in sightings], [boxes.centres(s.head_xywh) for s in sightings])
    found = {
        "turns_in_step": np.abs(turns).mean(),
        "turns_opposed": -turns[[0, 2]].mean(),
        "shape_in_step": shapes.mean(),
        "moves_in_step": np.abs(moves).mean(),
        "moves_opposed": -moves[0],
    }
    return {name: max(float(value), 0) for name, value in found.items()}


def _cross(one: Viewer, other: Viewer) -> bool:
    """Nobody changes sides with their own reflection."""
    _, *rows = np.intersect1d(one.sightings.sample, other.sightings.sample, return_indices=True)
    apart = one.sightings.head_xywh[rows[0], 0] - other.sightings.head_xywh[rows[1], 0]
    return bool(min(apart.max(initial=0), -apart.min(initial=0)) > 2 * other.head_px)


def evidence(viewer: Viewer, everyone: list[Viewer]) -> Evidence:
    """Its twin is whichever larger viewer moves most in step with it."""
    heads = boxes.centres(viewer.sightings.head_xywh)
    case = {"roaming": float(np.ptp(heads, axis=0).max() / viewer.head_px)}
    framed = [rows.framed[~np.isnan(rows.framed)] for rows in (viewer.faces, viewer.bodies)]
    if means := [float(values.mean()) for values in framed if len(values)]:
        case |= {"least_framed": min(means), "most_framed": max(means)}
    larger = (v for v in everyone if viewer.head_px < LIFE.max_reflected_size * v.head_px)
    twins = (_as_twins(viewer, other) for other in larger if not _cross(viewer, other))
    return case | max(twins, key=lambda twin: sum(twin.values()), default={})


def has_a_twin(case: Evidence) -> bool:
    in_step = (value for name, value in case.items() if name.endswith("_in_step"))
    return max(in_step, default=0) >= LIFE.least_in_step


def log_odds(everyone: list[Viewer]) -> np.ndarray:
    """Return a row for each viewer, with a column for each of `KINDS`."""
    cases = [evidence(viewer, everyone) for viewer in everyone]
    odds = np.column_stack([judges.shipped(kind).log_odds(cases) for kind in KINDS])
    odds[[not has_a_twin(case) for case in cases], 1] = -np.inf
    odds[["most_framed" not in case for case in cases], 0] = -np.inf
    return odds
