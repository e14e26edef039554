"""Join one session's tracks into viewers, by place and by the colours of hair and clothes."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from hpe.attention import static_faces
from hpe.attention.session import SessionFaces
from hpe.schemas.observations import HISTOGRAM_SHAPE

MAX_COST = 1.0
"""Raising it merges a visitor with someone who left; lowering it counts one person twice."""
COLOUR_BINS_APART = 0.75
"""The difference in colours, in bins, that alone costs 1."""
SAME_PLACE_BONUS = 0.55
SOON_BONUS = 0.6
SOON_S = 2.0
NEIGHBOURS_IN_TIME = 12
MIN_SEEN_S = 1.0
"""A face seen for less in a whole session is a false find, or no viewer."""
SURE_CONFIDENCE, MIN_SURE_SHARE = 0.99, 0.2
"""The face network is sure of a real face much of the time, and of a fold in a shirt seldom."""

# Lightness varies with the lamp, and tints vary less.
_CHANNEL_WEIGHTS = np.array([[0.6, 1, 1], [0.9, 1.3, 1.3]])


@dataclass(frozen=True)
class ViewerAssignment:
    viewers: list[SessionFaces]
    """In order of arrival. Each has at most one row a sample."""
    viewer_of_track: dict[int, int]
    reason_of_track: dict[int, str]


@dataclass
class _Person:
    """Tracks that are taken to be one person."""

    tracks: list[int]
    spans_s: np.ndarray
    """For each track, when its face was first and last seen."""
    ends: np.ndarray
    """For each track, the face's centre and size at those two times."""
    colours: np.ndarray

    @classmethod
    def of(cls, index: int, track: SessionFaces) -> "_Person":
        seen = track[track.seen]
        ends = np.column_stack([seen.centre, seen.size])[[0, -1]]
        return cls(
            [index], seen.t_s[None, [0, -1]], ends[None], seen.colours.sum(axis=0, dtype=float)
        )

    def absorb(self, other: "_Person") -> None:
        self.tracks += other.tracks
        self.spans_s = np.vstack([self.spans_s, other.spans_s])
        self.ends = np.vstack([self.ends, other.ends])
        self.colours = self.colours + other.colours

    def seen_beside(self, other: "_Person") -> bool:
        spans = np.vstack([self.spans_s, other.spans_s])
        spans = spans[spans[:, 0].argsort()]
        return bool((spans[1:, 0] <= spans[:-1, 1]).any())


def colour_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Return how many bins the histograms would have to move, on average, to be equal."""
    if not first.any() or not second.any():
        return COLOUR_BINS_APART
    pair = np.stack([first, second]).reshape(2, *HISTOGRAM_SHAPE).cumsum(axis=-1)
    moved = np.abs(np.subtract(*(pair / pair[..., -1:]))).sum(axis=-1)
    return float(np.sqrt(np.average(moved**2, weights=_CHANNEL_WEIGHTS)))


def _cost(first: _Person, second: _Person) -> float:
    """Unlike colours cost; taking up where the other left off, and soon, makes up for some."""
    spans, ends = np.vstack([first.spans_s, second.spans_s]), np.vstack([first.ends, second.ends])
    order = spans[:, 0].argsort()
    owner = order < len(first.tracks)
    before, after = order[:-1][owner[1:] != owner[:-1]], order[1:][owner[1:] != owner[:-1]]
    left, came = ends[before, 1], ends[after, 0]
    gap_s = np.maximum(spans[after, 0] - spans[before, 1], 0)
    faces_apart = np.linalg.norm(left[:, :2] - came[:, :2], axis=1) / np.maximum(left, came)[:, 2]
    near = np.exp(-((faces_apart / 1.5) ** 2))
    bonus = near * (SAME_PLACE_BONUS + SOON_BONUS * np.exp(-gap_s / SOON_S))
    return colour_distance(first.colours, second.colours) / COLOUR_BINS_APART - float(bonus.mean())


def _merge(people: list[_Person], reach: int) -> list[_Person]:
    """Join the cheapest pairs first, never two who were seen at once."""
    pairs = sorted(
        (_cost(people[first], people[second]), first, second)
        for first in range(len(people))
        for second in range(first + 1, min(first + 1 + reach, len(people)))
        if not people[first].seen_beside(people[second])
    )
    groups = DisjointSet(range(len(people)))
    for cost, first, second in pairs:
        if cost > MAX_COST:
            break
        one, other = groups[first], groups[second]
        if one != other and not people[one].seen_beside(people[other]):
            groups.merge(one, other)
            kept, absorbed = (one, other) if groups[one] == one else (other, one)
            people[kept].absorb(people[absorbed])
    return [people[root] for root in dict.fromkeys(groups[index] for index in range(len(people)))]


def _one_row_a_cell(tracks: list[SessionFaces]) -> SessionFaces:
    """A place is no longer followed once the face has turned up elsewhere."""
    tracks = sorted(tracks, key=lambda track: track.sample[0])
    limits = [track.sample[0] for track in tracks[1:]] + [np.inf]
    return SessionFaces.joined(
        [t[t.sample < limit] for t, limit in zip(tracks, limits, strict=True)]
    ).in_time_order()


def cast(faces: SessionFaces, step_s: float, measured_s: float) -> ViewerAssignment:
    tracks = faces.tracks()
    still = static_faces.motionless(tracks, step_s)
    people: list[_Person] = []
    # Sure faces go first. A false find that joined one of a person's tracks could keep it apart
    # from another, beside which the find was seen.
    for is_sure in (True, False):
        chosen = (i for i, t in enumerate(tracks) if not still[i] and t.sure.any() == is_sure)
        people += [_Person.of(index, tracks[index]) for index in chosen]
        people.sort(key=lambda person: min(person.tracks))
        people = _merge(_merge(people, NEIGHBOURS_IN_TIME), 10 * NEIGHBOURS_IN_TIME)
    reason_of_track = dict.fromkeys(np.unique(faces.track_id).tolist(), "doubtful")
    reason_of_track |= {
        int(tracks[index].track_id[0]): "motionless" for index in np.flatnonzero(still)
    }
    viewers: list[SessionFaces] = []
    viewer_of_track = {}
    for person in people:
        own = [tracks[index] for index in person.tracks]
        seen_s, sure_s = step_s * np.sum([(t.seen.sum(), t.sure.sum()) for t in own], axis=0)
        if seen_s > min(MIN_SEEN_S, measured_s / 2) and sure_s >= MIN_SURE_SHARE * seen_s:
            for track in own:
                viewer_of_track[int(track.track_id[0])] = len(viewers)
                del reason_of_track[int(track.track_id[0])]
            viewers.append(_one_row_a_cell(own))
    return ViewerAssignment(viewers, viewer_of_track, reason_of_track)
