"""Join a session's faces and bodies into people. Nowhere else is it decided who is who.

Faces are paired with bodies, and each pair is followed from search to search. These tracklets are
then joined by place, time, and the colours of hair and clothes.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from hpe import boxes
from hpe.parameters import CONFIRMATION, GATE
from hpe.perception.movement import has_moved
from hpe.schemas.observations import CLEAR_ACTIVITY, HISTOGRAM_SHAPE
from hpe.viewers.life import Spot
from hpe.viewers.parameters import ASSOCIATION
from hpe.viewers.session import Observed, SessionBodies, SessionFaces, blocks_of
from hpe.viewers.viewer import Sightings, Tracklet, Viewer, viewer_of

NONE = -1


def _assigned(cost: np.ndarray) -> list[tuple[int, int]]:
    """Return the best pairs of row and column among those that cost less than 1."""
    rows, columns = linear_sum_assignment(np.fmin(cost, 1))
    return [pair for pair in zip(rows.tolist(), columns.tolist(), strict=True) if cost[pair] < 1]


def pair(face_xywh: np.ndarray, bodies: SessionBodies) -> dict[int, int]:
    """Return the face of each body that has one. No face goes to two bodies."""
    apart = boxes.faces_apart(bodies.head_xywh[:, None], face_xywh)
    # Where the head does not show, its box is a guess, and the face may be anywhere in the body.
    reach = np.reshape(np.interp(bodies.head_confidence, *ASSOCIATION.head_reach_faces), (-1, 1))
    inside = boxes.overlap(bodies.xywh, face_xywh) > ASSOCIATION.min_overlap
    # Of two boxes around one face, the more confident is the person.
    cost = (apart / reach + 1 - bodies.confidence[:, None]) / 2
    return dict(_assigned(np.where(inside & (apart < reach), cost, np.inf)))


def _steps(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """Take boxes of a head and then a body. Return how far each moved, in units of its own size."""
    return np.asarray(boxes.faces_apart(earlier, later) / ASSOCIATION.max_step_sizes)


def _link_cost(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """Under 1 where the head is near, or the body is near and of a like size."""
    by_head, by_body = np.moveaxis(_steps(earlier[:, None], later), -1, 0)
    areas = [side[:, 1, 2:].prod(axis=1) for side in (earlier, later)]
    by_body = np.hypot(by_body, np.log(areas[0][:, None] / areas[1]) / 2)
    # The better cue decides, and the other breaks ties between neighbours.
    best = np.fmin(by_head, by_body)
    return np.asarray(best + (1 - best).clip(0) * np.fmin(np.fmax(by_head, by_body), 2) / 4)


def _is_somebody(found: SessionBodies, has_face: np.ndarray) -> np.ndarray:
    """A box without a face may be anything if it is weak. One whose head is in a smaller box with
    a face is that person again, with the sofa or a neighbour."""
    area = found.xywh[:, 2:].prod(axis=1)
    repeats = boxes.same_face(found.head_xywh, found.xywh) & (area[:, None] > area) & has_face
    return np.asarray(has_face | ((found.confidence >= GATE.likely_confidence) & ~repeats.any(1)))


def _may_be_lying(found: SessionBodies, observed: Observed) -> np.ndarray:
    """The detector is least sure of those who lie, so any wide box that goes on moving may
    continue someone. An uncovered sofa changes only once, and a walker leaves by the edge."""
    (x, _, width, height), size = found.xywh.T, observed.grid.frame_size
    flags = (width > height) & has_moved(found.movement_px, found.xywh)
    flags &= np.minimum(x, size[0] - x - width) > height / 4
    if flags.any():
        following = observed.searches.sample.searchsorted(found.sample[0]) + 1
        active = observed.searches.activity[following : following + 1] >= CLEAR_ACTIVITY
        flags &= (blocks_of(found.xywh, size) * active.any(axis=0)).sum(axis=(1, 2)) >= 1
    return np.asarray(flags)


def link(
    tracks: list[SessionFaces], bodies: SessionBodies, usable: np.ndarray, observed: Observed
) -> list[Tracklet]:
    """Every face track ends up whole in one tracklet, and each usable body in at most one."""
    searched = [track[track.seen & np.isin(track.sample, bodies.sample)] for track in tracks]
    numbers = np.repeat(np.arange(len(tracks)), [len(rows) for rows in searched])
    faces = SessionFaces.joined(searched)
    order = np.argsort(faces.sample, kind="stable")
    faces, numbers = faces[order], numbers[order]
    last_seen = [track.sample[track.seen][-1] for track in tracks]
    tracklets: list[Tracklet] = []
    owner: dict[int, Tracklet] = {}
    latest: dict[Tracklet, tuple[float, np.ndarray]] = {}
    samples, firsts = np.unique(bodies.sample[usable], return_index=True)
    for sample, rows in zip(samples, np.split(usable, firsts)[1:], strict=True):
        own, found = slice(*faces.sample.searchsorted([sample, sample + 1])), bodies[rows]
        face_of = pair(faces.xywh[own], found)
        places, face_track = np.stack([found.head_xywh, found.xywh], 1), np.full(len(rows), NONE)
        for body, face in face_of.items():
            places[body, 0], face_track[body] = faces.xywh[own][face], numbers[own][face]
        kept = np.flatnonzero(_is_somebody(found, face_track != NONE))
        t_s = found.t_s[0]
        taken = {n: owner[face_track[n]] for n in kept if face_track[n] in owner}
        latest = {t: last for t, last in latest.items() if t_s - last[0] <= ASSOCIATION.max_gap_s}
        waiting = [tracklet for tracklet in latest if tracklet not in taken.values()]
        if waiting and (new := [n for n in kept if n not in taken]):
            cost = _link_cost(np.array([latest[t][1] for t in waiting]), places[new])
            # A tracklet has one face at a time.
            until = np.array(
                [last_seen[t.face_tracks[-1]] if t.face_tracks else -1 for t in waiting]
            )
            since = [tracks[n].sample[0] if n != NONE else np.inf for n in face_track[new]]
            cost[until[:, None] >= since] = np.inf
            taken |= {new[column]: waiting[row] for row, column in _assigned(cost)}
        if len(lying := np.setdiff1d(np.flatnonzero(_may_be_lying(found, observed)), kept)):
            missed = [tracklet for tracklet in waiting if tracklet not in taken.values()]
            last = np.reshape([latest[tracklet][1][1] for tracklet in missed], (-1, 4))
            overlap = boxes.overlap(last, found.xywh[lying]) + 1e-9
            taken |= {
                lying[n]: missed[row] for row, n in _assigned(ASSOCIATION.min_overlap / overlap)
            }
        for n in dict.fromkeys([*kept, *taken]):
            if n not in taken:
                tracklets.append(Tracklet())
            tracklet = taken.get(n, tracklets[-1])
            latest[tracklet] = t_s, places[n]
            tracklet.body_rows.append(rows[n])
            if face_track[n] != NONE and face_track[n] not in owner:
                tracklet.face_tracks.append(face_track[n])
                owner[face_track[n]] = tracklet
    return tracklets + [Tracklet([track]) for track in range(len(tracks)) if track not in owner]


def _odds_of_a_person(own: Viewer) -> float:
    """A real face is beyond doubt much of the time, and a fold in a shirt seldom. Of a body only
    the best few detections in a row count, or a lookalike would add up to a person."""
    faces, bodies = own.faces, own.bodies
    step_s = np.median(np.diff(faces.t_s)) if len(faces) > 1 else 0
    of_face = step_s * np.take(ASSOCIATION.face_odds, faces.sure[faces.seen].astype(int)).sum()
    fresh = bodies[np.diff(bodies.measured_s, prepend=np.nan) != 0]
    doubt = ASSOCIATION.still_doubt * ~has_moved(fresh.movement_px, fresh.xywh)
    odds = np.interp(fresh.confidence - doubt, *ASSOCIATION.body_odds)
    of_body = np.convolve(np.append(odds, 0), np.ones(ASSOCIATION.best_detections)).max()
    return float(max(of_face, 0) + max(of_body, 0))


@dataclass(frozen=True)
class _Person:
    """Tracklets that are taken to be one person, with a row for each spell of sightings."""

    tracklet: Tracklet
    spells: list[Sightings]
    spans_s: np.ndarray
    ends: np.ndarray
    """For each spell's start and end: the head's box, and then the body's."""
    colours: np.ndarray
    odds: float

    @classmethod
    def of(cls, tracklet: Tracklet, own: Viewer, odds: float) -> "_Person":
        breaks = np.flatnonzero(np.diff(own.sightings.t_s) > ASSOCIATION.max_gap_s / 2) + 1
        spells = [own.sightings[rows] for rows in map(slice, [0, *breaks], [*breaks, None])]
        spans_s = np.array([spell.t_s[[0, -1]] for spell in spells])
        ends = np.array([spell[np.array([0, -1])].places for spell in spells])
        return cls(tracklet, spells, spans_s, ends, own.colours, odds)

    def as_a_print(self) -> "_Person":
        """Its face is a false one, and its place and its colours are not those of a whole."""
        bodies = Tracklet([], self.tracklet.body_rows)
        return _Person(bodies, [], self.spans_s[:0], self.ends[:0], 0 * self.colours, 0)

    def with_also(self, other: "_Person") -> "_Person":
        return _Person(
            Tracklet(
                self.tracklet.face_tracks + other.tracklet.face_tracks,
                self.tracklet.body_rows + other.tracklet.body_rows,
            ),
            self.spells + other.spells,
            np.vstack([self.spans_s, other.spans_s]),
            np.vstack([self.ends, other.ends]),
            self.colours + other.colours,
            max(self.odds, other.odds),
        )


def _together(person: _Person, other: _Person) -> np.ndarray:
    """For each sighting of the other beside the person, return whether it was of a part of them,
    such as their legs or a print on their shirt, and whether it was a false face."""
    flags = [np.empty((2, 0), bool)]
    starts_s, ends_s = person.spans_s.T[..., None]
    for first, second in np.argwhere(
        (starts_s <= other.spans_s[:, 1]) & (ends_s >= other.spans_s[:, 0])
    ):
        whole, part = person.spells[first], other.spells[second]
        _, rows, own = np.intersect1d(whole.sample, part.sample, True, return_indices=True)
        whole, part = whole[rows], part[own]
        apart = boxes.faces_apart(whole.head_xywh, part.head_xywh)
        shown = np.where(np.isnan(part.body_xywh), part.head_xywh, part.body_xywh)
        overlap = boxes.paired_overlap(whole.body_xywh, shown)
        limits = np.array([ASSOCIATION.min_overlap, CONFIRMATION.same_face_overlap, np.inf, np.inf])
        # Someone so much further off would be hidden by the person, however sure the face.
        is_tiny = part.head_xywh[:, 3] < ASSOCIATION.max_print_heads * whole.head_xywh[:, 3]
        sure = np.where(is_tiny, 0, part.sure)
        same_head = apart < ASSOCIATION.same_head_faces
        is_part = (
            same_head
            | (overlap > limits[sure])
            | ((apart < 1) & (np.minimum(sure, whole.sure) < 3))
        )
        flags.append(np.array([is_part, part.is_face & ~same_head & (sure <= whole.sure)]))
    return np.hstack(flags)


def colour_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Return how many bins the histograms would have to move to be equal, in units of the limit."""
    pairs = np.stack([first, second], axis=1).reshape(2, 2, *HISTOGRAM_SHAPE).cumsum(axis=-1)
    if not len(pairs := pairs[first.any(axis=1) & second.any(axis=1)]):
        return 1
    moved = np.abs(np.diff(pairs / pairs[..., -1:], axis=1)).sum(axis=-1)
    # Lightness varies with the lamp, and tints vary less.
    squares = np.average(moved**2, -1, (1, 2, 2)).mean(axis=(1, 2))
    return float(np.sqrt(squares).mean() / ASSOCIATION.colour_bins_apart)


def _handovers(first: _Person, second: _Person) -> tuple[float, float]:
    """Return, from 0 to 1, how nearly each takes up where the other left off, and how soon too."""
    spans, ends = np.vstack([first.spans_s, second.spans_s]), np.vstack([first.ends, second.ends])
    order = spans[:, 0].argsort()
    changes = np.diff(order < len(first.spans_s))
    before, after = order[:-1][changes], order[1:][changes]
    steps = np.fmin(*_steps(ends[before, 1], ends[after, 0]).T)
    gaps = np.maximum(spans[after, 0] - spans[before, 1], 0) / ASSOCIATION.max_gap_s
    soon = np.exp(-((steps / (1 + np.minimum(gaps, 1))) ** 2) - gaps**2)
    return float(np.exp(-(steps**2)).mean()), float(soon.mean())


def _best_match(
    people: list[_Person], other: _Person, is_slight: bool
) -> tuple[int, _Person] | None:
    """Return whom the other belongs to, if anyone, and as much of it as is theirs."""
    ranked = []
    for index, person in enumerate(people):
        is_part, is_false_face = _together(person, other)
        if len(is_part):
            if is_part.mean() > 1 / 2:
                return index, other.as_a_print() if is_false_face.mean() > 1 / 2 else other
            continue
        same_place, soon = _handovers(person, other)
        place_bonus, soon_bonus = ASSOCIATION.handover_bonus
        cost = colour_distance(person.colours, other.colours) - soon_bonus * soon
        # A glimpse has poor colours, so it must continue someone's walk, and that is enough.
        if soon >= ASSOCIATION.min_handover if is_slight else cost - place_bonus * same_place <= 1:
            # People return to their own seats, but when two have swapped, only their colours tell.
            ranked.append((cost - place_bonus * same_place / 10, index))
    return (min(ranked)[1], other) if ranked else None


def people_of(
    tracks: list[SessionFaces],
    bodies: SessionBodies,
    lifeless: list[Spot],
    observed: Observed,
) -> list[Viewer]:
    """Return them in order of arrival. Some may be on a screen, or in a mirror.

    A spot that gave no sign of life is nobody by itself, but someone who falls asleep becomes one.
    """
    pictured = {index for spot in lifeless for index in spot.tracks}
    tracks = [track for index, track in enumerate(tracks) if index not in pictured]
    still = np.concatenate([np.empty(0, int), *(spot.body_rows for spot in lifeless)])
    living = np.setdiff1d(np.arange(len(bodies)), still)
    left = []
    for tracklet in link(tracks, bodies, living, observed):
        own = viewer_of(tracklet, tracks, bodies)
        left.append(_Person.of(tracklet, own, _odds_of_a_person(own)))
    for spot in lifeless:
        is_lasting = len(rows := spot.body_rows) > ASSOCIATION.max_gap_s
        if is_lasting and np.median(bodies.confidence[rows]) >= GATE.sure_confidence:
            # Its face may show that it was there beside them, but is never taken for theirs.
            shown = viewer_of(
                Tracklet([0] * bool(spot.tracks), rows.tolist()), [spot.faces], bodies
            )
            left.append(_Person.of(Tracklet([], rows.tolist()), shown, 0))
    seen_s = observed.grid.step_s * observed.grid.measured.sum()
    needed, count = min(ASSOCIATION.min_odds, seen_s), 0
    people: list[_Person] = []
    while count != len(people) + len(left):  # again, since one tracklet may lead to another
        count, waiting, people, left = len(people) + len(left), people + left, [], []
        for other in sorted(waiting, key=lambda one: -one.odds):
            is_enough = other.odds >= needed
            is_glimpse = np.diff(other.spans_s).max() < ASSOCIATION.max_gap_s
            match = _best_match(people, other, is_glimpse or not is_enough)
            if is_glimpse and is_enough:
                match = match or _best_match(people, other, False)
            if match:
                people[match[0]] = people[match[0]].with_also(match[1])
            else:
                (people if is_enough else left).append(other)
    viewers = [viewer_of(person.tracklet, tracks, bodies) for person in people]
    return sorted(viewers, key=lambda one: (one.sightings.sample[0], one.sightings.head_xywh[0, 0]))
