"""Pair faces with bodies, and follow each pair, body or face from one search to the next."""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

from hpe import boxes
from hpe.attention.parameters import LINKING
from hpe.attention.session import SessionBodies, SessionFaces
from hpe.tracking.movement import has_moved

NONE = -1


@dataclass(eq=False)
class Tracklet:
    """One person for as long as they could be followed without doubt."""

    face_tracks: list[int] = field(default_factory=list)
    body_rows: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class _Sighting:
    t_s: float
    head_xywh: np.ndarray
    body_xywh: np.ndarray
    """NaN for a face that has no body."""
    face_track: int
    body_row: int
    is_firm: bool


def is_firm(bodies: SessionBodies) -> np.ndarray:
    """Flag the boxes that show where a person is. Furniture gives weak ones, and does not move."""
    still = ~np.isnan(bodies.movement_px) & ~has_moved(bodies.movement_px, bodies.xywh)
    return bodies.confidence >= np.where(still, LINKING.own_confidence, LINKING.firm_confidence)


def _assigned(cost: np.ndarray) -> list[tuple[int, int]]:
    """Return the best pairs of row and column among those that cost less than 1."""
    rows, columns = linear_sum_assignment(np.fmin(cost, 1))
    return [pair for pair in zip(rows.tolist(), columns.tolist(), strict=True) if cost[pair] < 1]


def pair(face_xywh: np.ndarray, bodies: SessionBodies) -> dict[int, int]:
    """Return the face of each body that has one. No face goes to two bodies."""
    apart = boxes.faces_apart(bodies.head_xywh[:, None], face_xywh)
    # Where the head does not show, its box is a guess, and the face may be anywhere in the body.
    reach = np.reshape(np.interp(bodies.head_confidence, *LINKING.head_reach_faces), (-1, 1))
    inside = boxes.overlap(bodies.xywh, face_xywh) > LINKING.min_face_inside
    # Of two boxes around one face, the more confident is the person.
    cost = (apart / reach + 1 - bodies.confidence[:, None]) / 2
    return dict(_assigned(np.where(inside & (apart < reach), cost, np.inf)))


def _sightings(
    bodies: SessionBodies, rows: np.ndarray, face_xywh: np.ndarray, face_track: np.ndarray
) -> list[_Sighting]:
    t_s, face_of = bodies.t_s[0], pair(face_xywh, bodies)
    has_face = np.isin(np.arange(len(bodies)), list(face_of))
    # A box in a better one, with no head of its own, is a limb, or the same person again.
    heads_apart = boxes.faces_apart(bodies.head_xywh[:, None], bodies.head_xywh)
    stands_out = bodies.head_confidence >= LINKING.sure_head_confidence
    stands_out &= bodies.confidence >= LINKING.own_confidence
    repeats = boxes.overlap(bodies.xywh, bodies.xywh) > LINKING.max_overlap
    repeats &= ~stands_out[:, None] | (heads_apart < 1)
    repeats |= boxes.iou(bodies.head_xywh, bodies.head_xywh) > LINKING.same_head_iou
    repeats &= ~has_face[:, None]
    firm = is_firm(bodies)
    found = [
        _Sighting(
            t_s,
            face_xywh[face_of[body]] if has_face[body] else bodies.head_xywh[body],
            bodies.xywh[body],
            face_track[face_of[body]] if has_face[body] else NONE,
            rows[body],
            has_face[body] or firm[body],
        )
        for body in boxes.suppress(repeats, bodies.confidence + has_face).tolist()
    ]
    return found + [
        _Sighting(t_s, face_xywh[face], np.full(4, np.nan), face_track[face], NONE, True)
        for face in range(len(face_track))
        if face not in face_of.values()
    ]


def _link_cost(earlier: list[_Sighting], later: list[_Sighting]) -> np.ndarray:
    """Under 1 where the head is near, or the body is near and of a like size."""
    heads, bodies = (
        [np.reshape([getattr(one, name) for one in side], (-1, 4)) for side in (earlier, later)]
        for name in ("head_xywh", "body_xywh")
    )
    by_head = boxes.faces_apart(heads[0][:, None], heads[1]) / LINKING.max_head_step_faces
    sizes = [side[:, 2:].prod(axis=1) for side in bodies]
    resized = np.abs(np.log(sizes[0][:, None] / sizes[1])) / LINKING.max_log_area_step
    by_body = np.hypot(
        boxes.faces_apart(bodies[0][:, None], bodies[1]) / LINKING.max_body_step, resized
    )
    # The better cue decides, and the other breaks ties between neighbours.
    best = np.fmin(by_head, by_body)
    cost = best + (1 - best).clip(0) * np.fmin(np.fmax(by_head, by_body), 2) / 4
    # A weak box must lie where the person was, and yields to any firm one.
    weak = np.where(boxes.iou(*bodies) > LINKING.weak_iou, (1 + cost) / 2, np.inf)
    return np.where([one.is_firm for one in later], np.where(cost < 1, cost / 2, np.inf), weak)


def link(tracks: list[SessionFaces], bodies: SessionBodies) -> list[Tracklet]:
    """Every face track ends up whole in one tracklet. A body's row ends up in at most one."""
    # A track that slips onto a chest as its owner stands up is doubtful there, and no second head.
    sure = [track.sample[track.sure if track.sure.any() else track.seen] for track in tracks]
    searched = [track[track.seen & np.isin(track.sample, bodies.sample)] for track in tracks]
    numbers = np.repeat(np.arange(len(tracks)), [len(rows) for rows in searched])
    faces = SessionFaces.joined(searched)
    order = np.argsort(faces.sample, kind="stable")
    face_sample, face_xywh, numbers = faces.sample[order], faces.xywh[order], numbers[order]
    face_sure = faces.sure[order]
    tracklets: list[Tracklet] = []
    owner: dict[int, Tracklet] = {}
    latest: dict[Tracklet, _Sighting] = {}

    def shows_another_face(tracklet: Tracklet, track: int) -> bool:
        others = tracklet.face_tracks if track != NONE else []
        return any(sure[other][-1] >= sure[track][0] for other in others[-1:])

    samples, firsts = np.unique(bodies.sample, return_index=True)
    for sample, rows in zip(samples, np.split(np.arange(len(bodies)), firsts)[1:], strict=True):
        own = slice(*np.searchsorted(face_sample, [sample, sample + 1]))
        now = _sightings(bodies[rows], rows, face_xywh[own], numbers[own])
        doubtful = set(numbers[own][~face_sure[own]].tolist())
        now = [one for one in now if one.body_row != NONE or one.face_track not in doubtful]
        taken = {index: owner[s.face_track] for index, s in enumerate(now) if s.face_track in owner}
        latest = {t: s for t, s in latest.items() if now[0].t_s - s.t_s <= LINKING.max_gap_s}
        waiting = [tracklet for tracklet in latest if tracklet not in taken.values()]
        new = [index for index in range(len(now)) if index not in taken]
        if waiting and new:
            cost = _link_cost([latest[t] for t in waiting], [now[index] for index in new])
            cost[[[shows_another_face(t, now[n].face_track) for n in new] for t in waiting]] = (
                np.inf
            )
            taken |= {new[column]: waiting[row] for row, column in _assigned(cost)}
        for index, sighting in enumerate(now):
            if index not in taken:
                tracklets.append(Tracklet())
            tracklet = taken.get(index, tracklets[-1])
            latest[tracklet] = sighting
            if sighting.body_row != NONE:
                tracklet.body_rows.append(sighting.body_row)
            if sighting.face_track != NONE and sighting.face_track not in owner:
                tracklet.face_tracks.append(sighting.face_track)
                owner[sighting.face_track] = tracklet
    return tracklets + [Tracklet([track]) for track in range(len(tracks)) if track not in owner]
