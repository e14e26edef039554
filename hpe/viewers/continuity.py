"""Make a session read as one steady recording, however it was cut into files or paced."""

from dataclasses import replace

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from hpe import boxes
from hpe.parameters import FOLLOWING, FREEZES, GATE
from hpe.perception.movement import has_moved
from hpe.schemas.states import Unmeasured
from hpe.video import quality
from hpe.video.quality import SeenFaces
from hpe.viewers.parameters import ASSOCIATION, CONTINUITY
from hpe.viewers.session import Observed, SampleGrid, Searches, SessionBodies, SessionFaces


def as_one_recording(
    observed: Observed,
    brightness: np.ndarray,
    change: np.ndarray,
    noise: np.ndarray,
    skimmed: np.ndarray,
) -> Observed:
    """The arrays are those of `frames`, for each sample."""
    faces = _with_tracks_joined(observed.faces)
    grid = _with_freezes(observed.grid, faces, change, noise)
    observed = replace(observed, grid=grid, faces=faces)
    if _is_frozen_throughout(observed, brightness, change, noise, skimmed):
        reason = np.where(grid.measured, Unmeasured.FROZEN.value, grid.reason)
        observed = replace(observed, grid=replace(grid, reason=reason))
    return _at_even_pace(observed, skimmed)


def _with_tracks_joined(faces: SessionFaces) -> SessionFaces:
    """Each file is tracked afresh, so join a track that ends to one that starts there at once."""
    ids, firsts, index = np.unique(faces.track_id, return_index=True, return_inverse=True)
    lasts = len(faces) - 1 - np.unique(faces.track_id[::-1], return_index=True)[1]
    by_start = np.argsort(faces.sample[firsts], kind="stable")
    next_sample = faces.sample[lasts] + 1
    bounds = np.searchsorted(faces.sample[firsts][by_start], [next_sample, next_sample + 1]).T
    pairs = sorted(
        (boxes.faces_apart(faces.xywh[lasts[old]], faces.xywh[firsts[new]]), old, new)
        for old, (low, high) in enumerate(bounds)
        for new in by_start[low:high].tolist()
        # Within a file, a track ends with its place vacated, or at a cut between two pieces.
        if faces.recording[lasts[old]] != faces.recording[firsts[new]]
        or not faces.body_match[lasts[old]] < FOLLOWING.min_match
    )
    joined, ended, begun = DisjointSet(range(len(ids))), set(), set()
    for apart, old, new in pairs:
        if apart <= ASSOCIATION.same_head_faces and old not in ended and new not in begun:
            joined.merge(old, new)
            ended.add(old)
            begun.add(new)
    roots = np.array([joined[number] for number in range(len(ids))], int)
    return replace(faces, track_id=ids[roots][index])


def _with_freezes(
    grid: SampleGrid, faces: SessionFaces, change: np.ndarray, noise: np.ndarray
) -> SampleGrid:
    """Look again for freezes, since one that spans several files shows in none of them alone."""
    is_pictured = grid.measured | (grid.reason == Unmeasured.FROZEN.value)
    pictured, rows = np.flatnonzero(is_pictured), faces.seen & is_pictured[faces.sample]
    seen = SeenFaces(
        pictured.searchsorted(faces.sample[rows]),
        faces.track_id[rows],
        np.linalg.norm(faces.motion[rows], axis=1),
        faces.face_change[rows],
    )
    frozen = quality.frozen(grid.edges_s[pictured], change[pictured], noise[pictured], seen)
    reason = grid.reason.copy()
    # Where no noise was stored, what was judged at extraction stands.
    reason[pictured[~np.isnan(noise[pictured])]] = ""
    reason[pictured[frozen]] = Unmeasured.FROZEN.value
    return replace(grid, reason=reason)


def _is_frozen_throughout(
    observed: Observed,
    brightness: np.ndarray,
    change: np.ndarray,
    noise: np.ndarray,
    skimmed: np.ndarray,
) -> bool:
    """No live footage lies beside such a freeze. But a person is never as still as that, and a
    sensor never gives the same picture for minutes, even with its noise removed."""
    grid, faces, bodies = observed.grid, observed.faces, observed.bodies
    lengths_s, is_compared = np.diff(grid.edges_s), grid.measured & ~np.isnan(noise)
    if (
        lengths_s[is_compared].sum() < FREEZES.min_frozen_s
        or np.median(noise[is_compared]) > FREEZES.max_still_noise
        or has_moved(bodies.movement_px, bodies.xywh).any()
        or (change[grid.measured] > FREEZES.max_still_change).any()
        or (np.linalg.norm(faces.motion[faces.seen], axis=1) > FREEZES.min_motion_px).any()
        or np.ptp(brightness[grid.measured]) > CONTINUITY.max_frozen_drift
    ):
        return False
    repeats = skimmed & (np.diff(brightness, append=np.nan) == 0)
    shows_someone = faces.sure.any() or (bodies.confidence >= GATE.sure_confidence).any()
    return bool(shows_someone or lengths_s[repeats].sum() >= CONTINUITY.min_frozen_empty_s)


def _repeated(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's index so many times, and which of its repeats each is."""
    rows = np.repeat(np.arange(len(counts)), counts)
    return rows, np.arange(len(rows)) - (counts.cumsum() - counts)[rows]


def _at_even_pace(observed: Observed, skimmed: np.ndarray) -> Observed:
    """Later steps count samples and searches for time, so repeat those of a spell in which the
    camera slowed or the room was skimmed. Nothing moves in a repeat."""
    grid = observed.grid
    lengths_s = np.diff(grid.edges_s)
    usual_s = lengths_s[grid.measured & ~skimmed]
    step_s = np.median(usual_s) if len(usual_s) else grid.step_s
    pieces = np.maximum(lengths_s / step_s + 1 / 4, 1).astype(int)
    pieces[~grid.measured] = 1
    if (pieces == 1).all():
        return observed
    firsts = pieces.cumsum() - pieces
    edges_s = np.interp(np.arange(pieces.sum() + 1), [*firsts, pieces.sum()], grid.edges_s).round(6)
    sample, piece = _repeated(pieces)
    is_search = skimmed[sample] & (piece > 0) & (piece % max(1, round(1 / step_s)) == 0)

    rows, piece = _repeated(pieces[observed.faces.sample])
    order = np.argsort(firsts[observed.faces.sample[rows]] + piece, kind="stable")
    faces, piece = observed.faces[rows[order]], piece[order]
    faces.motion = faces.motion / pieces[faces.sample, None]
    faces.colours = faces.colours * (piece == 0)[:, None]
    faces.sample = firsts[faces.sample] + piece
    faces.t_s = np.where(piece > 0, edges_s[faces.sample], faces.t_s)
    faces.movement_px[piece > 0] = np.where(is_search, 0, np.nan)[faces.sample[piece > 0]]
    faces.misfit[piece > 0] = np.nan
    paced = Observed(
        SampleGrid(edges_s, np.repeat(grid.reason, pieces), grid.frame_size),
        faces,
        replace(observed.bodies, sample=firsts[observed.bodies.sample]),
        replace(observed.searches, sample=firsts[observed.searches.sample]),
    )
    # Where files overlap, the search before a skim may have been dropped with the overlap.
    is_search[: paced.searches.sample.min(initial=len(is_search))] = False
    return _with_searches_repeated(paced, np.flatnonzero(is_search))


def _with_searches_repeated(observed: Observed, samples: np.ndarray) -> Observed:
    """Give each of these samples the bodies of the search before it, and no activity."""
    searches, bodies = observed.searches, observed.bodies
    source = searches.sample[np.searchsorted(searches.sample, samples) - 1]
    first, end = np.searchsorted(bodies.sample, [source, source + 1])
    repeat, index = _repeated(end - first)
    held = bodies[first[repeat] + index]
    held.sample, held.t_s = samples[repeat], observed.grid.edges_s[samples[repeat]]
    held.movement_px[:], held.misfit[:] = 0, np.nan
    bodies, every = SessionBodies.joined([bodies, held]), np.append(searches.sample, samples)
    activity = np.pad(searches.activity, ((0, len(samples)), (0, 0), (0, 0)))
    return replace(
        observed,
        bodies=bodies[np.argsort(bodies.sample, kind="stable")],
        searches=Searches(np.sort(every), activity[np.argsort(every)]),
    )
