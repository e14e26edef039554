"""From all the faces and bodies of a session to its viewers."""

from dataclasses import dataclass, replace

import numpy as np

from hpe.attention import evidence, life, linking
from hpe.attention.identity import Person, adopt, merged
from hpe.attention.parameters import IDENTITY
from hpe.attention.session import Observed, SessionBodies, SessionFaces
from hpe.attention.viewers import Viewer, viewer_of


@dataclass(frozen=True)
class ViewerAssignment:
    viewers: list[Viewer]
    """In order of arrival."""
    motionless_track_ids: set[int]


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


def assign(observed: Observed) -> ViewerAssignment:
    grid = observed.grid
    tracks = observed.faces.tracks(grid.measured[observed.faces.sample])
    still = life.motionless_faces(tracks, grid.step_s)
    pictures = [track for track, is_still in zip(tracks, still, strict=True) if is_still]
    tracks = [track for track, is_still in zip(tracks, still, strict=True) if not is_still]
    bodies = observed.bodies[grid.measured[observed.bodies.sample]]
    bodies = life.with_pictures_discounted(bodies, pictures)
    spots = life.motionless_spots(bodies)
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
    return ViewerAssignment(viewers, {int(track.track_id[0]) for track in pictures})
