"""When a viewer is in the room, whether or not their face can be seen."""

import numpy as np
from scipy.ndimage import median_filter

from hpe.attention.session import SampleGrid, SessionFaces
from hpe.runs import runs

SURE_MATCH = 0.88
"""A place this like the person still holds them. Lowering it takes a busy backdrop for them."""
MIN_MATCH, MIN_SWAY, SWAY_S = 0.55, 0.035, 2.0
"""So does a place less like them, if its likeness goes on changing as a living body's does."""
MAX_STILL_HIDDEN_S = 6.0
"""Or if they are seen again this soon, which is too soon to have gone and come back."""
MIN_STIR = 0.35
"""So does a place that keeps changing this much. Lowering it takes noise for a person."""
MAX_BRIDGE_S = 2.5
"""Someone seen in one place before and after so short a time was there between."""
BRIDGE_FACES = 2.0
MAX_UNFOLLOWED_S = 30.0
"""Tracking begins anew in each file, and takes up a hidden person only when their face shows. If
it shows in the same place this soon, they stayed. Raising it counts short absences as away."""


def present(viewer: SessionFaces, grid: SampleGrid) -> np.ndarray:
    """Return a flag for each sample."""
    hinted = (viewer.body_match >= SURE_MATCH) | _swaying(viewer, grid) | _stirring(viewer, grid)
    there = viewer.seen | hinted
    elapsed_s = np.append(0, np.cumsum(np.diff(grid.edges_s) * grid.measured))
    flags = np.zeros(len(grid), bool)
    # Once a place has been empty for a while, a later hint is someone or something else.
    for start, end in runs(~viewer.seen):
        if end < len(viewer) and viewer.t_s[end] - viewer.t_s[start] <= MAX_STILL_HIDDEN_S:
            there[start:end] |= (viewer.body_match[start:end] >= MIN_MATCH).all()
        for first, last in runs(~there[start:end]):
            if (last - first) * grid.step_s > MAX_BRIDGE_S:
                there[start + first : end] = False
                break
        else:
            if end < len(viewer) and _stayed_unfollowed(viewer[end - 1 : end + 1], elapsed_s):
                flags[viewer.sample[start] : viewer.sample[end]] = True
    rows = viewer[there]
    flags[rows.sample] = True
    _bridge(flags, rows, elapsed_s)
    return flags & grid.measured


def _stayed_unfollowed(pair: SessionFaces, elapsed_s: np.ndarray) -> bool:
    """`pair` is the last row of a hidden spell, and the next in which the face was seen."""
    unfollowed_s = elapsed_s[pair.sample[1]] - elapsed_s[pair.sample[0] + 1]
    moved = np.linalg.norm(pair.centre[1] - pair.centre[0]) / pair.size[0]
    return bool(
        pair.body_match[0] >= MIN_MATCH
        and 0 < unfollowed_s <= MAX_UNFOLLOWED_S
        and moved <= BRIDGE_FACES
    )


def _swaying(viewer: SessionFaces, grid: SampleGrid) -> np.ndarray:
    """Looks ahead only, so that the motion of leaving does not outlast it."""
    length = round(SWAY_S / grid.step_s) + 1
    padded = np.append(viewer.body_match, np.full(length - 1, np.nan))
    ahead = np.lib.stride_tricks.sliding_window_view(padded, length)
    sway = np.fmax.reduce(ahead, axis=1) - np.fmin.reduce(ahead, axis=1)
    return (viewer.body_match >= MIN_MATCH) & (sway >= MIN_SWAY)


def _stirring(viewer: SessionFaces, grid: SampleGrid) -> np.ndarray:
    """One change is someone leaving, a lamp or a key frame; someone who stays goes on moving."""
    change = np.where(viewer.seen, 0, np.nan_to_num(viewer.body_change))
    return median_filter(change, 2 * int(0.5 / grid.step_s) + 1, mode="nearest") >= MIN_STIR


def _bridge(flags: np.ndarray, rows: SessionFaces, elapsed_s: np.ndarray) -> None:
    """Fill short absences. Time in which the room was unmeasured is no evidence of absence."""
    centre, size = rows.centre, rows.size
    for row in np.flatnonzero(np.diff(rows.sample) > 1):
        start, end = rows.sample[row] + 1, rows.sample[row + 1]
        gap_s = elapsed_s[end] - elapsed_s[start]
        stayed = np.linalg.norm(centre[row + 1] - centre[row]) <= BRIDGE_FACES * size[row]
        if gap_s <= (MAX_BRIDGE_S if stayed else 1.0):
            flags[start:end] = True
    # Someone first seen a moment after the footage begins, and who then stays put, did not walk in.
    settled = rows.t_s <= rows.t_s[0] + MAX_BRIDGE_S
    if (
        elapsed_s[rows.sample[0]] <= MAX_BRIDGE_S
        and np.ptp(centre[settled], axis=0).max() < size[0]
    ):
        flags[: rows.sample[0]] = True
