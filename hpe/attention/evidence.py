"""Whether some faces and bodies are a person at all, and not a lookalike or a part of another."""

import numpy as np

from hpe import boxes
from hpe.attention.parameters import IDENTITY, LINKING
from hpe.attention.session import SessionBodies, SessionFaces
from hpe.attention.viewers import Viewer
from hpe.tracking.movement import has_moved


def face_odds(faces: SessionFaces) -> float:
    """A real face is beyond doubt much of the time, and a fold in a shirt seldom."""
    step_s = np.median(np.diff(faces.t_s)) if len(faces) > 1 else 0
    odds = np.where(faces.sure, IDENTITY.sure_face_odds, IDENTITY.doubtful_face_odds)
    return float(step_s * odds[faces.seen].sum())


def body_odds(bodies: SessionBodies) -> float:
    """Only the best few detections in a row count, or a lookalike would add up to a person."""
    bodies = bodies[np.diff(bodies.confidence, prepend=np.nan) != 0]  # a held box is no new one
    odds = np.asarray(np.interp(bodies.confidence, *IDENTITY.body_odds))
    odds[~has_moved(bodies.movement_px, bodies.xywh)] *= IDENTITY.still_body_weight
    return float(np.convolve(np.append(odds, 0), np.ones(IDENTITY.best_detections)).max())


def are_parts(first: Viewer, second: Viewer) -> bool:
    """The detector may take legs and trunk for two people. Two people come apart, or show two
    heads, or are both beyond doubt."""
    samples = first.bodies.sample, second.bodies.sample
    _, rows, other_rows = np.intersect1d(*samples, return_indices=True)
    one, other = first.bodies[rows], second.bodies[other_rows]
    two_faces = np.intersect1d(*(own.faces.sample[own.faces.seen] for own in (first, second)))
    if len(two_faces) or not len(one):
        return False
    apart = boxes.paired_overlap(one.xywh, other.xywh) < IDENTITY.min_parts_overlap
    two_heads = (
        np.minimum(one.head_confidence, other.head_confidence) > LINKING.sure_head_confidence
    )
    two_heads &= boxes.faces_apart(one.head_xywh, other.head_xywh) > 1
    sure = np.minimum(one.confidence, other.confidence) > LINKING.own_confidence
    return bool(np.mean(apart | two_heads | sure) < IDENTITY.min_distinct_share)


def is_face_on_body(wearer: Viewer, other: Viewer) -> bool:
    """A fold or a print passes for a face at times, and it goes wherever its wearer does."""
    if not other.faces.seen.any() or body_odds(other.bodies) > IDENTITY.min_evidence:
        return False
    faces, sightings = other.faces[other.faces.seen], wearer.sightings
    # Someone so much further off would be hidden by the wearer, however sure the face.
    is_tiny = np.median(faces.size) < IDENTITY.max_print_heads * wearer.head_px
    if faces.sure.mean() > IDENTITY.max_false_sure_share and not is_tiny:
        return False
    _, rows, own = np.intersect1d(sightings.sample, faces.sample, return_indices=True)
    on_body = boxes.paired_overlap(sightings.body_xywh[rows], faces.xywh[own]) > LINKING.max_overlap
    at_head = (
        boxes.faces_apart(sightings.head_xywh[rows], faces.xywh[own]) < IDENTITY.same_place_sizes[0]
    )
    return bool(
        np.count_nonzero(on_body | at_head) > (1 - IDENTITY.min_distinct_share) * len(faces)
    )
