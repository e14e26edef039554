"""When a viewer is in the room: the likeliest path through two states, present and absent.

A sighting speaks for presence. Between two, a fitted judge says whether they have stayed where they
were last sighted, and, with time reversed, whether they are already where they next are. Its chief
evidence is change in that place: nobody leaves or comes back without being seen to move.
"""

import numpy as np

from hpe import boxes, judges
from hpe.judges import Cases
from hpe.schemas.arrow import runs
from hpe.schemas.observations import CLEAR_ACTIVITY
from hpe.viewers.parameters import ASSOCIATION, LIFE, PRESENCE
from hpe.viewers.session import Observed, SampleGrid, blocks_of
from hpe.viewers.viewer import Viewer


class Room:
    """What changed around one viewer, leaving out what the others did."""

    def __init__(self, observed: Observed, others: list[Viewer]) -> None:
        self.grid, self._samples = observed.grid, observed.searches.sample
        bodies = [other.bodies for other in others]
        self._others_xywh = np.vstack([np.empty((0, 4)), *(own.xywh for own in bodies)])
        self._others_sample = np.concatenate([np.empty(0, int), *(own.sample for own in bodies)])
        self._active = observed.searches.activity >= CLEAR_ACTIVITY
        searches = np.searchsorted(self._samples, self._others_sample)
        for start in range(0, len(searches), 5000):  # an evening's covers are large
            covers = blocks_of(self._others_xywh[start : start + 5000], self.grid.frame_size) > 0
            for search, covered in zip(searches[start:], covers, strict=False):
                self._active[search : search + 2, covered] = False
        self.out_of_sight = np.zeros(len(self.grid), bool)
        """Flags the unmeasured spells that are long enough for anyone to come or go."""
        for start, end in runs(~self.grid.measured):
            length_s = self.grid.edges_s[end] - self.grid.edges_s[start]
            self.out_of_sight[start:end] = length_s > ASSOCIATION.max_gap_s

    def is_lost(self, xywh: np.ndarray, spell: slice, way: int) -> np.ndarray:
        """Flag the samples by which another has taken a place, or the room was out of sight."""
        lost = self.out_of_sight[spell].copy()
        inside = (self._others_sample >= spell.start) & (self._others_sample < spell.stop)
        taken = boxes.iou(xywh[None], self._others_xywh[inside])[0] > LIFE.same_spot_iou
        lost[self._others_sample[inside][taken] - spell.start] = True
        return np.logical_or.accumulate(lost[::way])[::way]

    def changes(self, xywh: np.ndarray, spell: slice, way: int) -> Cases:
        """Return the shares of a box that have changed since the sighting, and are changing."""
        # A search holds the change since the one before, so each sample takes the next search's.
        search = np.searchsorted(self._samples, np.arange(spell.start, spell.stop))
        cover = blocks_of(xywh, self.grid.frame_size)
        last = np.searchsorted(self._samples, spell.stop)  # which holds the arrival that ends it
        active = self._active[search[0] : last + 1, cover > 0]
        if not active.size:  # the footage ends before the next search
            return dict.fromkeys(("changed", "changing"), np.zeros(len(search)))
        weights = cover[cover > 0] / cover.sum()
        index = np.minimum(search - search[0], len(active) - 1)
        changing = active @ weights
        changing[[0, -1]] = 0  # these are the leaving and the coming back
        changed = np.logical_or.accumulate(active[::way])[::way] @ weights
        return {"changed": changed[index], "changing": changing[index]}


def _of_posture(viewer: Viewer, index: int, grid: SampleGrid, way: int) -> Cases:
    """How they were placed and moving at a sighting. Someone who lies is missed most."""
    t_s, bodies = viewer.sightings.t_s[index], viewer.bodies
    ago_s = (t_s - bodies.t_s) * way
    body = bodies[int(np.abs(ago_s).argmin())]
    x, _, width, height = body.xywh
    lately = bodies.xywh[np.abs(ago_s - PRESENCE.recent_s / 2) <= PRESENCE.recent_s / 2 + 1]
    step = x + width / 2 - np.interp(t_s - way, bodies.t_s, boxes.centres(bodies.xywh)[:, 0])
    to_edge = min(x + min(step, 0), grid.frame_size[0] - x - width - max(step, 0))
    # Without a trunk, the line from the head to the box's middle stands in for it.
    trunk = body.trunk[2:] - body.trunk[:2]
    trunk = (
        boxes.centres(body.xywh) - boxes.centres(body.head_xywh) if np.isnan(trunk[0]) else trunk
    )
    return {
        "to_edge": to_edge / grid.frame_size[0],
        "speed": abs(step) / max(width, height),
        "upright": trunk[1] / (np.hypot(*trunk) + 1),
        "tall": height / width,
        "sunk": lately[:, 3].max(initial=height) / height,
        "shrunk": lately[:, 2:].max(initial=1) / max(width, height),
    }


def _likeness(viewer: Viewer, index: int, grid: SampleGrid, spell: slice) -> np.ndarray:
    """Return how like them the place of their hidden face looked, or 0 where it was not watched."""
    faces, sightings = viewer.faces, viewer.sightings
    rows = faces[slice(*np.searchsorted(faces.sample, [spell.start, spell.stop]))]
    rows = rows[~rows.seen & (boxes.faces_apart(rows.xywh, sightings.head_xywh[index]) < 1)]
    if not len(rows):
        return np.zeros(1)
    samples = np.arange(spell.start, spell.stop)
    last = np.maximum(np.searchsorted(rows.sample, samples, side="right") - 1, 0)
    # Each file is tracked afresh. A likeness at a cut holds if they soon show again.
    returns = index + 1 < len(sightings)
    holds = returns and grid.edges_s[spell.stop] - rows.t_s[-1] <= PRESENCE.max_unfollowed_s
    return np.where((rows.sample[last] == samples) | holds, rows.body_match[last], 0)


def evidence(viewer: Viewer, index: int, room: Room, spell: slice, way: int) -> Cases:
    """Return a case for each sample of a spell. `way` is 1 from a sighting before it, and -1 from
    one after it."""
    grid, sighting = room.grid, viewer.sightings[index]
    if not np.isnan(sighting.body_xywh[0]):
        return room.changes(sighting.body_xywh, spell, way) | _of_posture(viewer, index, grid, way)
    # A face is too small for the blocks to tell, and a place that nobody watched is long vacant.
    match = _likeness(viewer, index, grid, spell) if way > 0 else np.zeros(1)
    unseen_s = np.minimum(np.abs(grid.edges_s[spell] - sighting.t_s), PRESENCE.recent_s)
    return {"unseen_s": np.where(match == 0, PRESENCE.recent_s, unseen_s), "match": match}


def _stays(viewer: Viewer, index: int, room: Room, spell: slice, way: int) -> np.ndarray:
    case, body = evidence(viewer, index, room, spell, way), viewer.sightings.body_xywh[index]
    odds = judges.shipped("stays" if "changed" in case else "hides").log_odds(case)
    return np.where(room.is_lost(body, spell, way), -PRESENCE.switch_cost, odds)


def is_sighted(viewer: Viewer, grid: SampleGrid) -> np.ndarray:
    """Flag the samples. Nobody leaves and comes back between two sightings that are close."""
    sample, bounds = viewer.sightings.sample, np.zeros(len(grid) + 1, int)
    soon = np.diff(viewer.sightings.t_s) <= ASSOCIATION.max_gap_s
    bounds[sample[:-1][soon]] += 1
    bounds[sample[1:][soon]] -= 1
    sighted = bounds.cumsum()[:-1] > 0
    sighted[sample] = True
    return sighted


def present(viewer: Viewer, others: list[Viewer], observed: Observed) -> np.ndarray:
    """Return a flag for each sample."""
    grid, room, sightings = observed.grid, Room(observed, others), viewer.sightings
    sighted = is_sighted(viewer, grid)
    odds_per_s = np.where(sighted, PRESENCE.sighted_odds, -np.inf)
    for start, end in runs(~sighted):
        following, spell = int(sightings.sample.searchsorted(start)), slice(start, end)
        if following > 0:
            odds_per_s[spell] = _stays(viewer, following - 1, room, spell, 1)
        # Of the time before it appears, a face alone tells nothing.
        if following == 0 or np.isfinite(sightings.body_xywh[following : following + 1]).any():
            odds = _stays(viewer, following, room, spell, -1)
            odds_per_s[spell] = np.maximum(odds_per_s[spell], odds)
    # While the room cannot be seen, anyone may come or go.
    switch_cost = np.where(room.out_of_sight, 0, PRESENCE.switch_cost)
    path = judges.likeliest_path(odds_per_s * np.diff(grid.edges_s) * grid.measured, switch_cost)
    # Hints alone bring nobody back: each stay holds a sighting.
    stays = runs(path)
    for start, end in stays[np.diff(np.searchsorted(sightings.sample, stays))[:, 0] == 0]:
        path[start:end] = False
    return path & grid.measured
