"""Tell people from their moving likenesses: those on another screen, and those in a mirror."""

from collections.abc import Sequence

import numpy as np

from hpe import boxes, judges
from hpe.judges import Evidence
from hpe.parameters import GATE
from hpe.viewers.association import colour_distance
from hpe.viewers.parameters import ASSOCIATION, LIFE
from hpe.viewers.session import Observed, blocks_of
from hpe.viewers.viewer import Viewer

KINDS = {"screen": "most_framed", "reflection": "twin_colours_apart"}
"""With the evidence without which each cannot be judged."""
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


def _stirring_in_step(pair: Sequence[Viewer], observed: Observed) -> float:
    """Correlate how much changed in two viewers' own places, beyond the rest of the room."""
    size, searches = observed.grid.frame_size, observed.searches
    places = np.array([np.median(v.bodies.xywh, axis=0) for v in pair])
    # Whoever walks about may pass before the other.
    seated = (
        v.bodies.sample[boxes.iou(place[None], v.bodies.xywh)[0] > LIFE.same_spot_iou]
        for v, place in zip(pair, places, strict=True)
    )
    shared = np.intersect1d(*seated)[:MAX_STEPS]
    shared = shared[1:][np.diff(searches.sample.searchsorted(shared)) == 1]
    if len(shared) < 3:
        return np.nan
    activity = searches.activity[searches.sample.searchsorted(shared)].reshape(len(shared), -1)
    covers = blocks_of(places, size).reshape(2, -1)
    is_clear = blocks_of(boxes.grown(places, GATE.reach_share), size).reshape(2, -1) == 0
    parts = [*covers * is_clear[::-1], is_clear.all(axis=0)]
    amounts = np.sqrt(activity @ np.transpose(parts).astype(float))
    own, room = np.split(amounts - amounts.mean(axis=0), [2], axis=1)
    one, other = (own - room @ (room.T @ own) / ((room * room).sum() + 1e-9)).T
    scale = np.sqrt((one @ one) * (other @ other)) + 1e-9
    return float(one @ other / scale * len(one) / (len(one) + DOUBT_STEPS / 5))


def _is_fainter(pair: Sequence[Viewer]) -> bool:
    """Light from a mirror has come further, and shows a person from a worse side. How much smaller
    they look is no evidence, since children and people further off do too."""
    measures = (
        [v.faces.size[v.faces.seen] for v in pair],
        [np.sqrt(v.bodies.xywh[:, 2:].prod(axis=1)) * v.bodies.confidence for v in pair],
    )
    ratios = [np.median(one) / np.median(other) for one, other in measures if len(one) * len(other)]
    return bool(np.prod(ratios) < 1)


def _as_twins(pair: Sequence[Viewer], observed: Observed) -> Evidence:
    """A mirror may turn left and right over, which a camera's shake never does."""
    faces, sightings = [v.faces for v in pair], [v.sightings for v in pair]
    seen, angles_deg = [f.sample[f.seen] for f in faces], [f.angles_deg[f.seen] for f in faces]
    yaw, pitch, _, turning = _in_step(seen, angles_deg)
    centres = [boxes.centres(own.head_xywh) for own in sightings]
    across, down, _ = _in_step([own.sample for own in sightings], centres)
    case = {
        # Like colours say nothing, since in infrared everyone's are.
        "twin_colours_apart": max(colour_distance(pair[0].colours, pair[1].colours), 1),
        "twin_all_in_step": (abs(yaw) + pitch + turning + abs(across) + down) / 5,
        "twin_turns_in_step": (pitch + turning - yaw) / 3,
    }
    if all(len(v.bodies) for v in pair):
        case["twin_stirs_in_step"] = _stirring_in_step(pair, observed)
    return case


def _kinship(twin: Evidence) -> float:
    in_step = np.nansum([value for name, value in twin.items() if name.endswith("in_step")])
    return float(in_step - twin["twin_colours_apart"])


def _keeps_beside(one: Viewer, other: Viewer) -> bool:
    """A reflection shows while its person does, and never changes sides with them."""
    _, *rows = np.intersect1d(one.sightings.sample, other.sightings.sample, return_indices=True)
    apart = one.sightings.head_xywh[rows[0], 0] - other.sightings.head_xywh[rows[1], 0]
    crosses = min(apart.max(initial=0), -apart.min(initial=0)) > 2 * other.head_px
    t_s, others_s = one.sightings.t_s, other.sightings.t_s
    is_near = np.abs(others_s[other.sightings.nearest(t_s)] - t_s) <= ASSOCIATION.max_gap_s
    return bool(is_near.mean() > 1 / 2 and not crosses)


def evidence(viewer: Viewer, everyone: list[Viewer], observed: Observed) -> Evidence:
    """Its twin is the most alike of the viewers that it could be a reflection of."""
    grid = observed.grid
    case: Evidence = {}
    framed = [rows.framed[~np.isnan(rows.framed)] for rows in (viewer.faces, viewer.bodies)]
    if means := [float(values.mean()) for values in framed if len(values)]:
        case |= {"least_framed": min(means), "most_framed": max(means)}
        if len(framed[1]):  # whoever sits before a picture has their head in its frame
            sureness = np.median(viewer.bodies.confidence) ** 2
            case["unframed_body"] = float(sureness * (1 - framed[1].mean()))
        # A programme cuts to other shots and back, while a person stays or is seen to go.
        sightings = viewer.sightings
        is_in_place = boxes.faces_apart(sightings.head_xywh[:-1], sightings.head_xywh[1:]) < 1
        unseen = np.diff(grid.measured.cumsum()[sightings.sample]) * grid.step_s
        cuts = np.count_nonzero(is_in_place & (unseen > ASSOCIATION.max_gap_s / 2))
        # Someone who lies is missed now and then too, but has no frame.
        case["cut_and_framed"] = min(cuts / (np.ptp(sightings.t_s) + 10), 1 / 20) * max(
            max(means) - 1 / 2, 0
        )
    others = (v for v in everyone if _is_fainter((viewer, v)) and _keeps_beside(viewer, v))
    twins = (_as_twins((viewer, other), observed) for other in others)
    return case | max(twins, key=_kinship, default={})


def log_odds(everyone: list[Viewer], observed: Observed) -> np.ndarray:
    """Return a row for each viewer, with a column for each of `KINDS`."""
    cases = [evidence(viewer, everyone, observed) for viewer in everyone]
    odds = np.full((len(cases), len(KINDS)), -np.inf)
    for row, case in zip(odds, cases, strict=True):
        for column, (kind, needed) in enumerate(KINDS.items()):
            if needed in case:
                row[column] = judges.shipped(kind).log_odds(judges.stacked([case])).item()
    return odds
