"""From all the faces and bodies of a session to its viewers."""

from dataclasses import dataclass, replace

import numpy as np

from hpe.attention import evidence, life, likenesses, linking
from hpe.attention.identity import Person, adopt, merged
from hpe.attention.life import Spot
from hpe.attention.parameters import IDENTITY, LIFE, LINKING
from hpe.attention.session import Observed, SampleGrid, SessionBodies, SessionFaces
from hpe.attention.viewers import Viewer, viewer_of


@dataclass(frozen=True)
class ViewerAssignment:
    viewers: list[Viewer]
    """In order of arrival."""
    set_aside: dict[int, str]
    """By track, why it is no viewer."""
    unsure_s: float
    """The longest time for which something was in view that may or may not be a person."""


def _joined(people: list[Person]) -> list[Person]:
    for reach in IDENTITY.neighbours_in_time:
        people = merged(people, reach)
    # A glimpse of someone walking has poor colours, so it is enough that it continues their walk.
    glimpsed = [p for p in people if np.diff(p.spans_s).max() < IDENTITY.max_glimpse_s]
    people = [p for p in people if np.diff(p.spans_s).max() >= IDENTITY.max_glimpse_s]
    # For the same reason, glimpses at different times do not add up to a person.
    others = [replace(p, face_odds=p.face_odds / len(p.spans_s)) for p in adopt(people, glimpsed)]
    return people + others


def _with_parts_joined(
    people: list[Person], tracks: list[SessionFaces], bodies: SessionBodies
) -> list[Person]:
    kept: list[tuple[Person, Viewer]] = []
    for person in sorted(people, key=lambda person: -person.odds):
        own = viewer_of(person.tracklet, tracks, bodies)
        whole = next((other for other, rows in kept if evidence.are_parts(rows, own)), None)
        if whole:
            whole.absorb(person)
        elif not any(evidence.is_face_on_body(rows, own) for _, rows in kept):
            kept.append((person, own))
    return [person for person, _ in kept]


def sifted(observed: Observed) -> tuple[list[SessionFaces], SessionBodies]:
    """Return the tracks and the bodies that could be seen, outside the ignored zones."""
    measured, faces, bodies = observed.grid.measured, observed.faces, observed.bodies
    tracks = faces.tracks(measured[faces.sample] & ~observed.is_ignored(faces.xywh))
    return tracks, bodies[measured[bodies.sample] & ~observed.is_ignored(bodies.head_xywh)]


def assign(observed: Observed) -> ViewerAssignment:
    tracks, bodies = sifted(observed)
    judged = [(spot, life.log_odds(spot, observed)) for spot in life.spots(tracks, bodies)]
    lifeless = [spot for spot, odds in judged if odds < 0]
    set_aside = {int(tracks[n].track_id[0]): "motionless" for s in lifeless for n in s.tracks}
    ignored = observed.faces.track_id[observed.is_ignored(observed.faces.xywh)]
    set_aside |= dict.fromkeys(np.unique(ignored).tolist(), "ignored")
    likely = (
        (spot.faces.t_s if spot.tracks else spot.bodies.t_s, odds)
        for spot, odds in judged
        if spot.faces.sure.any() or (spot.bodies.confidence >= LINKING.own_confidence).any()
    )
    unsure = [t_s for t_s, odds in likely if abs(odds) < LIFE.sure_log_odds]
    viewers = []
    everyone = joined_into_people(observed.grid, tracks, bodies, lifeless)
    for viewer, odds in zip(everyone, likenesses.log_odds(everyone), strict=True):
        if odds.max() < 0:
            viewers.append(viewer)
        else:
            set_aside |= dict.fromkeys(viewer.track_ids, likenesses.KINDS[odds.argmax()])
        unsure += [viewer.sightings.t_s] * bool(abs(odds.max()) < LIFE.sure_log_odds)
    return ViewerAssignment(viewers, set_aside, max(map(np.ptp, unsure), default=0))


def joined_into_people(
    grid: SampleGrid, tracks: list[SessionFaces], bodies: SessionBodies, lifeless: list[Spot]
) -> list[Viewer]:
    """Return them in order of arrival. Some may be on a screen, or in a mirror."""
    pictured = {index for spot in lifeless for index in spot.tracks}
    tracks = [track for index, track in enumerate(tracks) if index not in pictured]
    spots = [spot.body_rows for spot in lifeless if len(spot.body_rows)]
    living = np.setdiff1d(np.arange(len(bodies)), np.concatenate([np.empty(0, int), *spots]))
    tracklets = linking.link(tracks, bodies[living])
    for tracklet in tracklets:
        tracklet.body_rows = living[tracklet.body_rows].tolist()
    found = [Person.of(tracklet, tracks, bodies) for tracklet in tracklets]

    # Likely people go first. A false box that joined one of a person's tracklets could keep it
    # apart from another, beside which the box was seen.
    needed = min(IDENTITY.min_evidence, grid.step_s * grid.measured.sum())
    people = [p for p in found if p.face_odds > 0 or p.odds >= needed]
    fragments = [p for p in found if p.face_odds <= 0 and p.odds < needed]
    people = _joined(people)
    fragments += [person for person in people if person.odds < needed]
    people = _with_parts_joined([p for p in people if p.odds >= needed], tracks, bodies)
    # Someone who falls asleep becomes a motionless box, which was not there before they came.
    resting = [r for r in spots if np.median(bodies.confidence[r]) >= IDENTITY.resting_confidence]
    fragments += [Person.of_spot(rows, bodies) for rows in resting]
    adopt(people, adopt(people, fragments))  # twice, since one fragment may lead to another
    viewers = [viewer_of(person.tracklet, tracks, bodies) for person in people]
    viewers.sort(key=lambda viewer: (viewer.sightings.sample[0], viewer.sightings.head_xywh[0, 0]))
    return viewers
