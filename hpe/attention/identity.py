"""Join tracklets into people, by place, time, and the colours of hair and clothes."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from hpe import boxes
from hpe.attention import evidence
from hpe.attention.linking import Tracklet
from hpe.attention.parameters import IDENTITY, LINKING
from hpe.attention.session import SessionBodies, SessionFaces
from hpe.attention.viewers import viewer_of
from hpe.schemas.observations import HISTOGRAM_SHAPE


@dataclass
class Person:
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

    spot: SessionBodies | None = None
    """Every row, weak ones too, if this is a motionless box."""

    @property
    def odds(self) -> float:
        return max(self.face_odds, 0) + max(self.body_odds, 0)

    @classmethod
    def of(cls, tracklet: Tracklet, tracks: list[SessionFaces], every: SessionBodies) -> "Person":
        own = viewer_of(tracklet, tracks, every)
        sightings = own.sightings
        t_s = sightings.t_s
        breaks = np.flatnonzero(np.diff(t_s) > LINKING.max_gap_s)
        spells = np.column_stack([np.append(0, breaks + 1), np.append(breaks, len(t_s) - 1)])
        ends = np.stack([sightings.head_xywh, sightings.body_xywh], axis=1)[spells]
        sure = own.bodies.confidence >= IDENTITY.colours_confidence
        heads = own.bodies.xywh[:, 2:].max(axis=1) / own.bodies.head_xywh[:, 2:].max(axis=1)
        sure &= heads >= IDENTITY.colours_heads
        colours = [own.faces.colours.sum(axis=0), own.bodies.colours[sure].sum(axis=0)]
        return cls(
            tracklet,
            t_s[spells],
            ends,
            np.array(colours, float),
            evidence.face_odds(own.faces),
            evidence.body_odds(own.bodies),
        )

    @classmethod
    def of_spot(cls, rows: np.ndarray, every: SessionBodies) -> "Person":
        return replace(cls.of(Tracklet([], rows.tolist()), [], every), spot=every[rows])

    def was_elsewhere(self, spot: SessionBodies) -> bool:
        """Whether the box showed both before and after a spell in which they were elsewhere."""
        place = np.median(spot.xywh, axis=0)[None]
        for (start_s, end_s), ends in zip(self.spans_s, self.ends, strict=True):
            before = (spot.t_s < start_s) & (spot.t_s > start_s - LINKING.max_gap_s)
            after = (spot.t_s > end_s) & (spot.t_s < end_s + LINKING.max_gap_s)
            if before.any() and after.any() and not boxes.overlap(ends[:, 0], place).all():
                return True
        return False

    def absorb(self, other: "Person") -> None:
        self.tracklet.face_tracks += other.tracklet.face_tracks
        self.tracklet.body_rows += other.tracklet.body_rows
        self.spans_s = np.vstack([self.spans_s, other.spans_s])
        self.ends = np.vstack([self.ends, other.ends])
        self.colours = self.colours + other.colours
        self.face_odds += other.face_odds
        self.body_odds = max(self.body_odds, other.body_odds)

    def seen_beside(self, other: "Person") -> bool:
        spans = np.vstack([self.spans_s, other.spans_s])
        spans = spans[spans[:, 0].argsort()]
        return bool((spans[1:, 0] <= spans[:-1, 1]).any())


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


def _handovers(first: Person, second: Person) -> tuple[float, float]:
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


def _costs(first: Person, second: Person) -> tuple[float, float]:
    """Return the cost by which pairs are ranked, and the cost by which one is accepted.

    People return to their own seats, but when two have swapped, only their colours tell.
    """
    same_place, soon = _handovers(first, second)
    cost = colour_distance(first.colours, second.colours) - IDENTITY.soon_bonus * soon
    return (
        cost - IDENTITY.ranking_place_bonus * same_place,
        cost - IDENTITY.place_bonus * same_place,
    )


def merged(people: list[Person], reach: int) -> list[Person]:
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


def adopt(people: list[Person], fragments: list[Person]) -> list[Person]:
    """Give each fragment to the person whom it continues, if any. Return the others."""
    left = []
    for fragment in sorted(fragments, key=lambda fragment: -fragment.odds):
        free = [person for person in people if not person.seen_beside(fragment)]
        if fragment.spot is not None:
            free = [person for person in free if not person.was_elsewhere(fragment.spot)]
        soon = [_handovers(person, fragment)[1] for person in free]
        if max(soon, default=0) >= IDENTITY.min_handover:
            free[int(np.argmax(soon))].absorb(fragment)
        else:
            left.append(fragment)
    return left
