"""Join a session's tracklets into viewers, by place, time, and the colours of hair and clothes."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from hpe import boxes
from hpe.attention import life, linking
from hpe.attention.linking import Tracklet
from hpe.attention.parameters import IDENTITY, LINKING
from hpe.attention.session import Observed, SessionBodies, SessionFaces
from hpe.schemas.observations import HISTOGRAM_SHAPE


@dataclass(frozen=True)
class Sightings:
    """The samples in which one person's face or body was firmly found, in order."""

    sample: np.ndarray
    t_s: np.ndarray
    head_xywh: np.ndarray
    """The face's box where there is one."""
    body_xywh: np.ndarray
    """That of the nearest search, if it is near; otherwise NaN."""
    bodies: SessionBodies

    @classmethod
    def of(cls, faces: SessionFaces, bodies: SessionBodies) -> "Sightings":
        """A weak box may be anything, so it counts only where there is nothing better."""
        seen, is_firm = faces[faces.seen], linking.is_firm(bodies)
        has_face = np.isin(bodies.sample, seen.sample)
        bodies = bodies[is_firm | has_face] if len(seen) or is_firm.any() else bodies
        sample, first = np.unique(np.append(seen.sample, bodies.sample), return_index=True)
        t_s = np.append(seen.t_s, bodies.t_s)[first]
        body_xywh = np.full((len(sample), 4), np.nan)
        if len(bodies):
            nearest = np.interp(t_s, bodies.t_s, np.arange(len(bodies))).round().astype(int)
            near = np.abs(bodies.t_s[nearest] - t_s) <= 1
            body_xywh[near] = bodies.xywh[nearest[near]]
        return cls(sample, t_s, np.vstack([seen.xywh, bodies.head_xywh])[first], body_xywh, bodies)


@dataclass(frozen=True)
class Viewer:
    """A body, a face or both. Each has at most one row a sample."""

    faces: SessionFaces
    bodies: SessionBodies
    sightings: Sightings
    track_ids: list[int]


@dataclass(frozen=True)
class ViewerAssignment:
    viewers: list[Viewer]
    """In order of arrival."""
    motionless_track_ids: set[int]


@dataclass
class _Person:
    """Tracklets that are taken to be one person."""

    tracklet: Tracklet
    spans_s: np.ndarray
    """The start and end of each spell in which they were sighted."""
    ends: np.ndarray
    """For each spell's start and end: the head's box, and then the body's."""
    colours: np.ndarray
    """Summed histograms: those around the face, and those of the body's box."""
    face_odds: float
    body_odds: float
    """That this is a person at all, as log odds."""

    @property
    def evidence(self) -> float:
        return max(self.face_odds, 0) + max(self.body_odds, 0)

    @classmethod
    def of(cls, tracklet: Tracklet, tracks: list[SessionFaces], every: SessionBodies) -> "_Person":
        own = _viewer(tracklet, tracks, every)
        sightings = own.sightings
        t_s = sightings.t_s
        breaks = np.flatnonzero(np.diff(t_s) > LINKING.max_gap_s)
        spells = np.column_stack([np.append(0, breaks + 1), np.append(breaks, len(t_s) - 1)])
        ends = np.stack([sightings.head_xywh, sightings.body_xywh], axis=1)[spells]
        sure = own.bodies.confidence >= IDENTITY.colours_confidence
        colours = [own.faces.colours.sum(axis=0), own.bodies.colours[sure].sum(axis=0)]
        return cls(
            tracklet,
            t_s[spells],
            ends,
            np.array(colours, float),
            _face_odds(own.faces),
            _body_odds(own.bodies),
        )

    def absorb(self, other: "_Person") -> None:
        self.tracklet.face_tracks += other.tracklet.face_tracks
        self.tracklet.body_rows += other.tracklet.body_rows
        self.spans_s = np.vstack([self.spans_s, other.spans_s])
        self.ends = np.vstack([self.ends, other.ends])
        self.colours = self.colours + other.colours
        self.face_odds += other.face_odds
        self.body_odds = max(self.body_odds, other.body_odds)

    def seen_beside(self, other: "_Person") -> bool:
        spans = np.vstack([self.spans_s, other.spans_s])
        spans = spans[spans[:, 0].argsort()]
        return bool((spans[1:, 0] <= spans[:-1, 1]).any())


def _viewer(tracklet: Tracklet, tracks: list[SessionFaces], every: SessionBodies) -> Viewer:
    own = [tracks[index] for index in tracklet.face_tracks]
    faces = SessionFaces.joined(own)
    # Where a face has turned up elsewhere, the place where it was hidden no longer counts.
    starts = np.repeat([track.sample[0] for track in own], [len(track) for track in own])
    order = np.lexsort((-starts, ~faces.seen, faces.sample))
    faces = faces[order[np.diff(faces.sample[order], prepend=-1) > 0]]
    bodies = every[np.array(tracklet.body_rows, int)]
    order = np.lexsort((-bodies.confidence, bodies.sample))
    bodies = bodies[order[np.diff(bodies.sample[order], prepend=-1) > 0]]
    track_ids = [int(track.track_id[0]) for track in own]
    return Viewer(faces, bodies, Sightings.of(faces, bodies), track_ids)


def _face_odds(faces: SessionFaces) -> float:
    """A real face is beyond doubt much of the time, and a fold in a shirt seldom."""
    step_s = np.median(np.diff(faces.t_s)) if len(faces) > 1 else 0
    odds = np.where(faces.sure, IDENTITY.sure_face_odds, IDENTITY.doubtful_face_odds)
    return float(step_s * odds[faces.seen].sum())


def _body_odds(bodies: SessionBodies) -> float:
    """Only the best few searches in a row count, or a lookalike would add up to a person."""
    odds = np.asarray(np.interp(bodies.confidence, *IDENTITY.body_odds))
    odds[~life.has_moved(bodies.movement_px, bodies.xywh)] *= IDENTITY.still_body_weight
    return float(np.convolve(np.append(odds, 0), np.ones(IDENTITY.best_searches)).max())


def colour_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Return how many bins the histograms would have to move to be equal, in units of the limit."""
    distances = []
    for one, other, limit in zip(first, second, IDENTITY.colour_bins_apart, strict=True):
        if one.any() and other.any():
            pair = np.stack([one, other]).reshape(2, *HISTOGRAM_SHAPE).cumsum(axis=-1)
            moved = np.abs(np.subtract(*(pair / pair[..., -1:]))).sum(axis=-1)
            distances.append(
                np.sqrt(np.average(moved**2, weights=IDENTITY.channel_weights)) / limit
            )
    return float(np.mean(distances)) if distances else IDENTITY.unknown_colour_distance


def _handovers(first: _Person, second: _Person) -> tuple[float, float]:
    """Return, from 0 to 1, how nearly each takes up where the other left off, and how soon too."""
    spans, ends = np.vstack([first.spans_s, second.spans_s]), np.vstack([first.ends, second.ends])
    order = spans[:, 0].argsort()
    changes = np.diff(order < len(first.spans_s))
    before, after = order[:-1][changes], order[1:][changes]
    apart = boxes.faces_apart(ends[before, 1], ends[after, 0]) / IDENTITY.same_place_sizes
    sizes, gap_s = np.fmin(*apart.T), np.maximum(spans[after, 0] - spans[before, 1], 0)
    walked = sizes / (1 + np.minimum(gap_s, IDENTITY.soon_s) / 2)
    soon = np.exp(-(walked**2) - (gap_s / IDENTITY.soon_s) ** 2)
    return float(np.exp(-(sizes**2)).mean()), float(soon.mean())


def _costs(first: _Person, second: _Person) -> tuple[float, float]:
    """Return the cost by which pairs are ranked, and the cost by which one is accepted.

    People return to their own seats, but when two have swapped, only their colours tell.
    """
    same_place, soon = _handovers(first, second)
    cost = colour_distance(first.colours, second.colours) - IDENTITY.soon_bonus * soon
    return (
        cost - IDENTITY.ranking_place_bonus * same_place,
        cost - IDENTITY.place_bonus * same_place,
    )


def _merged(people: list[_Person], reach: int) -> list[_Person]:
    """Join the cheapest pairs first, never two who were seen at once."""
    people = sorted(people, key=lambda person: person.spans_s.min())
    pairs = sorted(
        (*_costs(people[first], people[second]), first, second)
        for first in range(len(people))
        for second in range(first + 1, min(first + 1 + reach, len(people)))
        if not people[first].seen_beside(people[second])
    )
    groups = DisjointSet(range(len(people)))
    for _, cost, first, second in pairs:
        one, other = groups[first], groups[second]
        if cost <= 1 and one != other and not people[one].seen_beside(people[other]):
            groups.merge(one, other)
            kept, absorbed = (one, other) if groups[one] == one else (other, one)
            people[kept].absorb(people[absorbed])
    return [people[root] for root in dict.fromkeys(groups[index] for index in range(len(people)))]


def _adopt(people: list[_Person], fragments: list[_Person]) -> list[_Person]:
    """Give each fragment to the person whom it continues, if any. Return the others."""
    left = []
    for fragment in sorted(fragments, key=lambda fragment: -fragment.evidence):
        free = [person for person in people if not person.seen_beside(fragment)]
        soon = [_handovers(person, fragment)[1] for person in free]
        if max(soon, default=0) >= IDENTITY.min_handover:
            free[int(np.argmax(soon))].absorb(fragment)
        else:
            left.append(fragment)
    return left


def _are_parts(first: Viewer, second: Viewer) -> bool:
    """The detector may take legs and trunk for two people. Two people come apart, or show two
    heads, or are both beyond doubt."""
    _, rows, other_rows = np.intersect1d(
        first.bodies.sample, second.bodies.sample, return_indices=True
    )
    one, other = first.bodies[rows], second.bodies[other_rows]
    if (
        not len(one)
        or np.intersect1d(*(v.faces.sample[v.faces.seen] for v in (first, second))).size
    ):
        return False
    apart = boxes.paired_overlap(one.xywh, other.xywh) < IDENTITY.min_parts_overlap
    two_heads = (
        np.minimum(one.head_confidence, other.head_confidence) > LINKING.sure_head_confidence
    )
    two_heads &= boxes.faces_apart(one.head_xywh, other.head_xywh) > 1
    sure = np.minimum(one.confidence, other.confidence) > LINKING.own_confidence
    return bool(np.mean(apart | two_heads | sure) < IDENTITY.min_distinct_share)


def _is_face_on_body(wearer: Viewer, other: Viewer) -> bool:
    """A fold or a print passes for a face at times, and it goes wherever its wearer does."""
    faces, sightings = other.faces[other.faces.seen], wearer.sightings
    if (
        not len(faces)
        or faces.sure.mean() > IDENTITY.max_false_sure_share
        or _body_odds(other.bodies) > IDENTITY.min_evidence
    ):
        return False
    _, rows, own = np.intersect1d(sightings.sample, faces.sample, return_indices=True)
    on_body = boxes.paired_overlap(sightings.body_xywh[rows], faces.xywh[own]) > LINKING.max_overlap
    at_head = (
        boxes.faces_apart(sightings.head_xywh[rows], faces.xywh[own]) < IDENTITY.same_place_sizes[0]
    )
    return bool(
        np.count_nonzero(on_body | at_head) > (1 - IDENTITY.min_distinct_share) * len(faces)
    )


def _with_parts_joined(
    people: list[_Person], tracks: list[SessionFaces], bodies: SessionBodies
) -> list[_Person]:
    kept: list[tuple[_Person, Viewer]] = []
    for person in sorted(people, key=lambda person: -person.evidence):
        own = _viewer(person.tracklet, tracks, bodies)
        whole = next((other for other, rows in kept if _are_parts(rows, own)), None)
        if whole:
            whole.absorb(person)
        elif not any(_is_face_on_body(rows, own) for _, rows in kept):
            kept.append((person, own))
    return [person for person, _ in kept]


def assign(observed: Observed) -> ViewerAssignment:
    grid = observed.grid
    tracks = observed.faces[grid.measured[observed.faces.sample]].tracks()
    still = life.motionless_faces(tracks, grid.step_s)
    motionless_ids = {int(tracks[index].track_id[0]) for index in np.flatnonzero(still)}
    tracks = [track for track, is_still in zip(tracks, still, strict=True) if not is_still]
    bodies = observed.bodies[grid.measured[observed.bodies.sample]]
    spots = life.motionless_spots(bodies)
    living = np.setdiff1d(np.arange(len(bodies)), np.concatenate([np.empty(0, int), *spots]))
    tracklets = linking.link(tracks, bodies[living])
    for tracklet in tracklets:
        tracklet.body_rows = living[tracklet.body_rows].tolist()
    found = [_Person.of(tracklet, tracks, bodies) for tracklet in tracklets]

    # Likely people go first. A false box that joined one of a person's tracklets could keep it
    # apart from another, beside which the box was seen.
    needed = min(IDENTITY.min_evidence, grid.step_s * grid.measured.sum())
    people = [p for p in found if p.face_odds > 0 or p.evidence >= needed]
    fragments = [p for p in found if p.face_odds <= 0 and p.evidence < needed]
    for reach in IDENTITY.neighbours_in_time:
        people = _merged(people, reach)
    fragments += [person for person in people if person.evidence < needed]
    people = _with_parts_joined([p for p in people if p.evidence >= needed], tracks, bodies)
    # Someone who falls asleep becomes a motionless box, which was not there before they came.
    resting = [r for r in spots if np.median(bodies.confidence[r]) >= IDENTITY.resting_confidence]
    fragments += [_Person.of(Tracklet([], rows.tolist()), tracks, bodies) for rows in resting]
    _adopt(people, _adopt(people, fragments))
    viewers = [_viewer(person.tracklet, tracks, bodies) for person in people]
    viewers.sort(key=lambda viewer: (viewer.sightings.sample[0], viewer.sightings.head_xywh[0, 0]))
    return ViewerAssignment(viewers, motionless_ids)
