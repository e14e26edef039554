"""When a viewer is in the room: the likeliest path through two states, present and absent.

A sighting speaks for presence. Its lack speaks for absence only as far as the viewer's place has
changed since they were last sighted, and changes again before they next are: nobody leaves or
comes back without being seen to move.
"""

import numpy as np

from hpe import boxes
from hpe.attention.changes import RoomChanges
from hpe.attention.parameters import LINKING, PRESENCE
from hpe.attention.session import Observed, SampleGrid
from hpe.attention.viewers import Viewer
from hpe.schemas.arrow import runs
from hpe.tracking.movement import has_moved


def present(viewer: Viewer, others: list[Viewer], observed: Observed) -> np.ndarray:
    """Return a flag for each sample."""
    grid = observed.grid
    lengths_s = np.diff(grid.edges_s)
    odds_per_s = _sighted(viewer, grid)
    room = RoomChanges(observed, others)
    for start, end in runs(odds_per_s == 0):
        odds_per_s[start:end] = _unsighted(viewer, room, slice(start, end))
    moved = has_moved(viewer.bodies.movement_px, viewer.bodies.xywh)
    weak = ~np.isin(viewer.bodies.sample, viewer.sightings.sample)
    odds_per_s[viewer.bodies.sample[weak]] += (
        np.take(PRESENCE.weak_body_odds, moved[weak]) / grid.step_s
    )
    # While the room cannot be seen, anyone may come or go.
    switch_cost = np.where(room.out_of_sight, 0, PRESENCE.switch_cost)
    path = likeliest_path(odds_per_s * lengths_s * grid.measured, switch_cost)
    # Hints alone bring nobody back: each stay holds a sighting.
    stays = runs(path)
    for start, end in stays[np.diff(np.searchsorted(viewer.sightings.sample, stays))[:, 0] == 0]:
        path[start:end] = False
    return path & grid.measured


def likeliest_path(odds: np.ndarray, switch_cost: np.ndarray) -> np.ndarray:
    """Viterbi's algorithm. With two states, only the lead of one over the other is carried."""
    leads, lead = [], 0.0
    for gain, cost in zip(odds.tolist(), switch_cost.tolist(), strict=True):
        lead = min(max(lead, -cost), cost) + gain
        leads.append(lead)
    state, path = lead > 0, []
    for lead, cost in zip(leads[::-1], [0.0, *switch_cost[:0:-1].tolist()], strict=True):
        state = lead > 0 if abs(lead) > cost else state
        path.append(state)
    return np.array(path[::-1], bool)


def _sighted(viewer: Viewer, grid: SampleGrid) -> np.ndarray:
    """Return the odds that each sample has from sightings, or 0. Searches are a second apart, so
    a body stands for the time up to the next sighting, if that comes with the next search."""
    odds_per_s = np.zeros(len(grid))
    sample, t_s = viewer.sightings.sample, viewer.sightings.t_s
    bodies = viewer.sightings.bodies
    if len(bodies):
        soon = np.diff(t_s) <= PRESENCE.max_search_gap_s
        bounds = np.zeros(len(grid) + 1, int)
        bounds[sample[:-1][soon]] += 1
        bounds[sample[1:][soon]] -= 1
        covered = np.append(np.flatnonzero(bounds.cumsum()), bodies.sample)
        confidence = np.interp(covered, bodies.sample, bodies.confidence)
        odds_per_s[covered] = np.interp(confidence, *PRESENCE.body_odds)
    odds_per_s[viewer.faces.sample[viewer.faces.seen]] = PRESENCE.face_odds
    return odds_per_s


def _unsighted(viewer: Viewer, room: RoomChanges, spell: slice) -> np.ndarray:
    """Return the odds for a spell between two sightings, or before the first, or after the last."""
    sightings = viewer.sightings
    following = int(np.searchsorted(sightings.sample, spell.start))
    against = np.full(spell.stop - spell.start, np.inf)
    if following > 0:
        against = _against(viewer, following - 1, room, spell, way=1)
    if following < len(sightings.sample):
        before = _against(viewer, following, room, spell, way=-1)
        # If they are next sighted in a place that did not change, they were there already.
        no_arrival = (before < PRESENCE.missed_odds / 2) | (following == 0)
        against = np.where(no_arrival, np.minimum(against, before), against)
    if following > 0 and not _is_low(viewer, following - 1, room.grid, way=1):
        against = _with_likeness(against, viewer, following - 1, room.grid, spell)
    return -against


def _against(viewer: Viewer, index: int, room: RoomChanges, spell: slice, way: int) -> np.ndarray:
    """Return how strongly each second of a spell speaks against the place of one sighting."""
    body = viewer.sightings.body_xywh[index]
    if np.isnan(body[0]):  # a face is too small for the blocks to tell
        return np.full(spell.stop - spell.start, PRESENCE.missed_odds)
    bodies = viewer.sightings.bodies
    a_second_before = np.interp(viewer.sightings.t_s[index] - way, bodies.t_s, bodies.xywh[:, 0])
    a_second_on = body + np.array([body[0] - a_second_before, 0, 0, 0])
    at_edge = _is_at_edge(body, room.grid) or _is_at_edge(a_second_on, room.grid)
    missed_odds, settling = PRESENCE.missed_at_edge_odds if at_edge else PRESENCE.missed_odds, 0
    if _is_low(viewer, index, room.grid, way):
        missed_odds, settling = PRESENCE.missed_lying_odds, PRESENCE.settling_searches
    place = room.at(body, spell, way, settling)
    against = missed_odds * np.interp(place.changed, PRESENCE.changed_shares, (0, 1))
    stirring = place.changing >= PRESENCE.stirring_share
    against -= np.where(stirring, PRESENCE.stirring_odds, PRESENCE.unchanged_odds)
    return np.where(place.lost, max(missed_odds, PRESENCE.missed_odds), against)


def _is_at_edge(xywh: np.ndarray, grid: SampleGrid) -> bool:
    width = grid.frame_size[0]
    return bool(min(xywh[0], width - xywh[0] - xywh[2]) < PRESENCE.edge_share * width)


def _is_low(viewer: Viewer, index: int, grid: SampleGrid, way: int) -> bool:
    """Whether they are lying, or on their way down: the poses that the detector misses most."""
    bodies, t_s = viewer.sightings.bodies, viewer.sightings.t_s[index]
    x, _, width, height = viewer.sightings.body_xywh[index]
    # Whoever passes close to the camera has a wide box too, but a high one.
    if not height < PRESENCE.max_lying_height_share * grid.frame_size[1]:
        return False
    if way < 0 and _is_at_edge(viewer.sightings.body_xywh[index], grid):  # coming in
        return False
    body = bodies[int(np.abs(bodies.t_s - t_s).argmin())]
    off_centre = abs(boxes.centres(body.head_xywh)[0] - x - width / 2) / width
    if (
        body.head_confidence > LINKING.sure_head_confidence
        and off_centre < PRESENCE.centred_head_share
    ):
        return False
    earlier_s = (t_s - bodies.t_s) * way
    nearby = bodies.xywh[(earlier_s >= 0) & (earlier_s <= PRESENCE.lying_down_s)]
    if max(width, height) < PRESENCE.min_lying_length_share * nearby[:, 2:].max(initial=0):
        return False  # only a foot or a hand still shows
    upright = (nearby[:, 3] / nearby[:, 2]).max(initial=0)
    return bool(height / width < max(PRESENCE.lying_aspect, PRESENCE.sinking_share * upright))


def _with_likeness(
    against: np.ndarray, viewer: Viewer, index: int, grid: SampleGrid, spell: slice
) -> np.ndarray:
    """Where the tracker went on comparing the place of a hidden face, that says more."""
    faces = viewer.faces
    rows = faces[slice(*np.searchsorted(faces.sample, [spell.start, spell.stop]))]
    head = viewer.sightings.head_xywh[index]
    rows = rows[boxes.faces_apart(rows.xywh, head) < PRESENCE.same_head_faces]
    if not len(rows):
        return against
    timed = rows[~np.isnan(rows.movement_px)]
    if len(timed):
        # One change is someone leaving. Someone who stays moves in the next second too.
        moved = np.append(
            has_moved(timed.movement_px / PRESENCE.hidden_movement_ratio, timed.xywh), False
        )
        next_search = np.searchsorted(timed.sample, rows.sample)
        moving = moved[np.minimum(np.maximum(next_search, 1), len(timed))]
    else:  # movement against the room was not stored
        moving = rows.body_change > PRESENCE.moving_change
    odds = np.where(
        moving,
        np.interp(rows.body_match, *PRESENCE.moving_likeness_odds),
        np.interp(rows.body_match, *PRESENCE.still_likeness_odds),
    )
    samples = np.arange(spell.start, spell.stop)
    last = np.maximum(np.searchsorted(rows.sample, samples, side="right") - 1, 0)
    # Each file is tracked afresh. A likeness at a cut holds if they soon show again.
    returns = index + 1 < len(viewer.sightings.sample)
    held = returns and grid.edges_s[spell.stop] - rows.t_s[-1] <= PRESENCE.max_unfollowed_s
    followed = (rows.sample[last] == samples) | (held & (odds[last] > 0))
    return np.where(followed, -odds[last], np.maximum(against, -odds[last]))
