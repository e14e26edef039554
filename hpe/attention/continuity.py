"""Make a session read as one steady recording, however it was cut into files or paced."""

import itertools
from dataclasses import replace

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from hpe import boxes
from hpe.attention.parameters import CONTINUITY, LINKING
from hpe.attention.session import Observed, SampleGrid, Searches, SessionBodies, SessionFaces
from hpe.parameters import FREEZES, TRACKING
from hpe.schemas.states import Unmeasured
from hpe.tracking.movement import has_moved
from hpe.video import quality
from hpe.video.quality import SeenFaces


def as_one_recording(
    observed: Observed,
    brightness: np.ndarray,
    change: np.ndarray,
    noise: np.ndarray,
    skimmed: np.ndarray,
) -> Observed:
    """The arrays are those of `frames`, for each sample."""
    faces = _each_face_once(_with_one_track_a_head(_with_tracks_joined(observed.faces)))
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
        # Within a file, the tracker itself ends a track whose place was vacated.
        if faces.recording[lasts[old]] != faces.recording[firsts[new]]
        or not faces.body_match[lasts[old]] < TRACKING.vacant_match
    )
    joined, ended, begun = DisjointSet(range(len(ids))), set(), set()
    for apart, old, new in pairs:
        if apart <= CONTINUITY.same_head_faces and old not in ended and new not in begun:
            joined.merge(old, new)
            ended.add(old)
            begun.add(new)
    roots = np.array([joined[number] for number in range(len(ids))], int)
    return replace(faces, track_id=ids[roots][index])


def _seen_together(faces: SessionFaces) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair of rows that were seen in one sample, as two arrays."""
    rows = np.flatnonzero(faces.seen)
    most = np.bincount(faces.sample[rows]).max(initial=0)
    shifted = [np.stack([rows[:-later], rows[later:]]) for later in range(1, most)]
    first, second = np.hstack([np.empty((2, 0), int), *shifted])
    together = faces.sample[first] == faces.sample[second]
    return first[together], second[together]


def _with_one_track_a_head(faces: SessionFaces) -> SessionFaces:
    """A head gets a second track when it turns, or when one slips onto its hair. So tracks that are
    seen at once are one, unless they ever lie far apart, or mostly show as two heads."""
    first, second = _seen_together(faces)
    both_sure = faces.sure[first] & faces.sure[second]
    reach = np.where(both_sure, CONTINUITY.same_head_faces, CONTINUITY.doubtful_same_head_faces)
    apart = boxes.faces_apart(faces.xywh[first], faces.xywh[second])
    ids, index = np.unique(faces.track_id, return_inverse=True)
    pairs = np.sort(index[[first, second]], axis=0)
    pair = np.unique(pairs[0] * len(ids) + pairs[1], return_inverse=True)[1]
    mostly_two = np.bincount(pair, apart > reach) > np.bincount(pair) / 2
    are_two = mostly_two[pair] | (apart > CONTINUITY.doubtful_same_head_faces)
    distinct = set(zip(*pairs[:, are_two].tolist(), strict=True))
    heads = DisjointSet(range(len(ids)))
    for one, other in dict.fromkeys(zip(*pairs[:, ~are_two].tolist(), strict=True)):
        tracks = sorted(heads.subset(one) | heads.subset(other))
        if distinct.isdisjoint(itertools.combinations(tracks, 2)):
            heads.merge(one, other)
    roots = np.array([heads[number] for number in range(len(ids))], int)
    return replace(faces, track_id=ids[roots][index])


def _each_face_once(faces: SessionFaces) -> SessionFaces:
    """Of a track's rows in one sample, only the surest counts as seen, or else the largest."""
    order = np.lexsort((-faces.size, ~faces.sure, ~faces.seen, faces.sample, faces.track_id))
    repeats = (np.diff(faces.track_id[order]) == 0) & (np.diff(faces.sample[order]) == 0)
    seen = faces.seen.copy()
    seen[order[1:][repeats]] = False
    return replace(faces, seen=seen, sure=faces.sure & seen)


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
    shows_someone = faces.sure.any() or (bodies.confidence >= LINKING.own_confidence).any()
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
    pieces = np.maximum(lengths_s / step_s + CONTINUITY.pace_slack, 1).astype(int)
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
