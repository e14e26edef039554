"""Tell people from their moving likenesses: those on another screen, and those in a mirror."""

import numpy as np

from hpe import boxes
from hpe.attention import judges
from hpe.attention.judges import Evidence
from hpe.attention.parameters import LIFE
from hpe.attention.viewers import Viewer
from hpe.tracking.movement import least_movement_px

KINDS = "screen", "reflection"
MAX_STEPS = 5000
DOUBT_STEPS = 6
"""A correlation over few steps is shrunk, as if so many more had shown none."""


def _in_step(
    samples: tuple[np.ndarray, np.ndarray], values: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    """Correlate the changes of each column. A mirror may turn their sign."""
    _, *rows = np.intersect1d(*samples, return_indices=True)
    one, other = (np.diff(v[r[:MAX_STEPS]], axis=0) for v, r in zip(values, rows, strict=True))
    # The root keeps one jolt of the camera from deciding.
    one, other = (np.sign(steps) * np.sqrt(np.abs(np.nan_to_num(steps))) for steps in (one, other))
    count = np.count_nonzero(one * other, axis=0)
    scale = np.sqrt((one * one).sum(axis=0) * (other * other).sum(axis=0)) + 1e-9
    return np.asarray(np.abs((one * other).sum(axis=0)) / scale * count / (count + DOUBT_STEPS))


def _as_twins(pair: tuple[Viewer, Viewer]) -> Evidence:
    (one, other), (own_bodies, bodies) = (v.faces for v in pair), (v.bodies for v in pair)
    seen = one.sample[one.seen], other.sample[other.seen]
    poses = _in_step(seen, (one.angles_deg[one.seen], other.angles_deg[other.seen]))
    searched = own_bodies.sample, bodies.sample
    shapes = _in_step(searched, (own_bodies.xywh[:, 2:], bodies.xywh[:, 2:]))
    sighted = pair[0].sightings.sample, pair[1].sightings.sample
    heads = [boxes.centres(viewer.sightings.head_xywh) for viewer in pair]
    stirs = [
        np.log1p(rows.movement_px / least_movement_px(rows.xywh))[:, None]
        for rows in (own_bodies, bodies)
    ]
    return {
        "turns_in_step": float(poses.mean()),
        "shape_in_step": float(shapes.mean()),
        "moves_in_step": float(_in_step(sighted, (heads[0], heads[1])).mean()),
        "stirs_in_step": float(_in_step(searched, (stirs[0], stirs[1])).mean()),
    }


def _head_px(viewer: Viewer) -> float:
    return float(np.median(viewer.sightings.head_xywh[:, 2:].max(axis=1)))


def evidence(viewer: Viewer, everyone: list[Viewer]) -> Evidence:
    """Its twin is whichever larger viewer moves most in step with it."""
    heads = boxes.centres(viewer.sightings.head_xywh)
    case = {"roaming": float(np.ptp(heads, axis=0).max() / _head_px(viewer))}
    framed = [rows.framed[~np.isnan(rows.framed)] for rows in (viewer.faces, viewer.bodies)]
    if means := [float(values.mean()) for values in framed if len(values)]:
        case |= {"least_framed": min(means), "most_framed": max(means)}
    twins = [
        _as_twins((viewer, other)) | {"twin_size": _head_px(other) / _head_px(viewer)}
        for other in everyone
        if _head_px(viewer) < LIFE.max_reflected_size * _head_px(other)
    ]
    return case | max(twins, key=lambda t: sum(t.values()) - t["twin_size"], default={})


def log_odds(everyone: list[Viewer]) -> np.ndarray:
    """Return a row for each viewer, with a column for each of `KINDS`."""
    cases = [evidence(viewer, everyone) for viewer in everyone]
    odds = np.column_stack([judges.shipped(kind).log_odds(cases) for kind in KINDS])
    odds[["twin_size" not in case for case in cases], 1] = -np.inf
    odds[["most_framed" not in case for case in cases], 0] = -np.inf
    return odds
