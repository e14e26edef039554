"""Make a session read as one steady recording, however it was cut into files or paced."""

import itertools
from dataclasses import replace

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from hpe import freezes
from hpe.attention.observed import Faces, SampleGrid
from hpe.freezes import SeenFaces
from hpe.schemas.states import Unmeasured

SAME_FACE = 0.6
"""Boxes whose centres are within this share of their size hold one face. Raising it takes two
people who sit cheek to cheek for one."""
SAME_HEAD = 1.0
"""Within this share of the larger box, a doubtful face may be the other's hair or neck."""


def as_one_recording(
    cells: SampleGrid, faces: Faces, change: np.ndarray, noise: np.ndarray
) -> tuple[SampleGrid, Faces]:
    """`change` and `noise` are those of `frames`, for each cell."""
    faces = _each_face_once(_with_one_track_a_head(_with_tracks_joined(faces)))
    return _at_even_pace(_with_freezes(cells, faces, change, noise), faces)


def _with_tracks_joined(faces: Faces) -> Faces:
    """Each file is tracked afresh, so join a track that ends to one that starts there at once."""
    ids, firsts, index = np.unique(faces.track, return_index=True, return_inverse=True)
    lasts = len(faces) - 1 - np.unique(faces.track[::-1], return_index=True)[1]
    by_start = np.argsort(faces.cell[firsts], kind="stable")
    next_cell = faces.cell[lasts] + 1
    bounds = np.searchsorted(faces.cell[firsts][by_start], [next_cell, next_cell + 1]).T
    centre, size = faces.centre, faces.size
    pairs = sorted(
        (np.linalg.norm(centre[lasts[old]] - centre[firsts[new]]) / size[lasts[old]], old, new)
        for old, (low, high) in enumerate(bounds)
        for new in by_start[low:high].tolist()
    )
    joined, ended, begun = DisjointSet(range(len(ids))), set(), set()
    for apart, old, new in pairs:
        if apart <= SAME_FACE and old not in ended and new not in begun:
            joined.merge(old, new)
            ended.add(old)
            begun.add(new)
    roots = np.array([joined[number] for number in range(len(ids))], int)
    return replace(faces, track=ids[roots][index])


def _seen_together(faces: Faces) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair of rows that were seen in one cell, as two arrays."""
    rows = np.flatnonzero(faces.seen)
    most = np.bincount(faces.cell[rows]).max(initial=0)
    shifted = [np.stack([rows[:-later], rows[later:]]) for later in range(1, most)]
    first, second = np.hstack([np.empty((2, 0), int), *shifted])
    together = faces.cell[first] == faces.cell[second]
    return first[together], second[together]


def _with_one_track_a_head(faces: Faces) -> Faces:
    """A head gets a second track when it turns, or when one slips onto its hair. So tracks that are
    seen at once are one, unless they ever show as two heads."""
    first, second = _seen_together(faces)
    apart = np.linalg.norm(faces.centre[first] - faces.centre[second], axis=1)
    reach = np.where(faces.sure[first] & faces.sure[second], SAME_FACE, SAME_HEAD)
    are_two = apart > reach * faces.size[[first, second]].max(axis=0)
    ids, index = np.unique(faces.track, return_inverse=True)
    pairs = np.sort(index[[first, second]], axis=0)
    distinct = set(zip(*pairs[:, are_two].tolist(), strict=True))
    heads = DisjointSet(range(len(ids)))
    for one, other in dict.fromkeys(zip(*pairs[:, ~are_two].tolist(), strict=True)):
        tracks = sorted(heads.subset(one) | heads.subset(other))
        if distinct.isdisjoint(itertools.combinations(tracks, 2)):
            heads.merge(one, other)
    roots = np.array([heads[number] for number in range(len(ids))], int)
    return replace(faces, track=ids[roots][index])


def _each_face_once(faces: Faces) -> Faces:
    """Of a track's rows in one cell, only the surest counts as seen, or else the largest."""
    order = np.lexsort((-faces.size, ~faces.sure, ~faces.seen, faces.cell, faces.track))
    repeats = (np.diff(faces.track[order]) == 0) & (np.diff(faces.cell[order]) == 0)
    seen = faces.seen.copy()
    seen[order[1:][repeats]] = False
    return replace(faces, seen=seen, sure=faces.sure & seen)


def _with_freezes(
    cells: SampleGrid, faces: Faces, change: np.ndarray, noise: np.ndarray
) -> SampleGrid:
    """Look again for freezes, since one that spans several files shows in none of them alone."""
    is_pictured = cells.measured | (cells.reason == Unmeasured.FROZEN.value)
    pictured, rows = np.flatnonzero(is_pictured), faces[faces.seen & is_pictured[faces.cell]]
    motion_px = np.linalg.norm(rows.motion, axis=1)
    seen = SeenFaces(np.searchsorted(pictured, rows.cell), rows.track, motion_px, rows.face_change)
    frozen = freezes.frozen(cells.edges_s[pictured], change[pictured], noise[pictured], seen)
    reason = cells.reason.copy()
    # Where no noise was stored, as in format 1, what was judged at extraction stands.
    reason[pictured[~np.isnan(noise[pictured])]] = ""
    reason[pictured[frozen]] = Unmeasured.FROZEN.value
    return replace(cells, reason=reason)


def _at_even_pace(cells: SampleGrid, faces: Faces) -> tuple[SampleGrid, Faces]:
    """Later steps count samples for time, so repeat those of a stretch where the camera slowed."""
    lengths_s = np.diff(cells.edges_s)
    pieces = np.where(cells.measured, np.maximum(lengths_s / cells.step_s + 0.25, 1), 1).astype(int)
    if (pieces == 1).all():
        return cells, faces
    firsts = pieces.cumsum() - pieces
    edges_s = np.interp(np.arange(pieces.sum() + 1), [*firsts, pieces.sum()], cells.edges_s).round(
        6
    )
    repeats = pieces[faces.cell]
    rows = faces[np.repeat(np.arange(len(faces)), repeats)]
    piece = np.arange(len(rows)) - np.repeat(repeats.cumsum() - repeats, repeats)
    cell = firsts[rows.cell] + piece
    rows = replace(
        rows,
        cell=cell,
        t_s=np.where(piece > 0, edges_s[cell], rows.t_s),
        motion=rows.motion / pieces[rows.cell, None],
        colours=rows.colours * (piece == 0)[:, None],
    )
    return SampleGrid(edges_s, np.repeat(cells.reason, pieces), cells.frame_size), Faces.joined(
        [rows]
    )
