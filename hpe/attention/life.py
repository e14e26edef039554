"""Tell pictures and furniture from people: over a whole session, they do not move."""

import itertools
from dataclasses import replace

import numpy as np

from hpe import boxes
from hpe.attention.parameters import LIFE, LINKING
from hpe.attention.session import SessionBodies, SessionFaces
from hpe.tracking.movement import has_moved


def _is_alive(signs: np.ndarray) -> bool:
    """One movement may be a jolt of the camera, unless there was hardly time for another."""
    return bool(signs.sum() >= max(LIFE.min_lively_share * len(signs), min(2, len(signs) / 4)))


def _signs_of_life(track: SessionFaces, step_s: float) -> np.ndarray:
    """Return, for each second in which the face was seen throughout, whether it moved or turned."""
    lag = max(1, min(round(1 / step_s), len(track) // 2))
    earlier, later = track[:-lag], track[lag:]

    def sums(values: np.ndarray) -> np.ndarray:
        total = np.cumsum(np.nan_to_num(values), axis=0)
        return total[lag:] - total[:-lag]

    # A class estimator's answer flips on a still picture too, but the picture does not change.
    turned = np.abs(later.angles_deg - earlier.angles_deg).max(axis=1) > LIFE.min_turn_deg
    turned &= sums(track.face_change > LIFE.min_turn_change) > 0
    movement_px = later.movement_px
    if np.isnan(track.movement_px).all():  # only the tracker's own motion was stored
        movement_px = np.linalg.norm(sums(track.motion), axis=1)
        movement_px[np.arange(len(later)) % lag > 0] = np.nan
    judged = earlier.seen & (sums(~track.seen) == 0) & ~np.isnan(movement_px)
    return (has_moved(movement_px, later.xywh) | turned)[judged]


def motionless_faces(tracks: list[SessionFaces], step_s: float) -> np.ndarray:
    """Flag the tracks that show no life. Those that keep to one spot are judged together."""
    verdict = np.zeros(len(tracks), bool)
    for group in _by_spot(tracks):
        signs = np.concatenate([_signs_of_life(tracks[index], step_s) for index in group])
        if len(signs):
            verdict[group] = not _is_alive(signs)
        else:  # a small picture comes and goes, and is never seen for a whole second
            change = np.concatenate([tracks[index].face_change for index in group])
            verdict[group] = np.mean(change < LIFE.max_still_change) > 1 / 2
    return verdict


def _by_spot(tracks: list[SessionFaces]) -> list[list[int]]:
    """Group the tracks that stay on the same spot in the same pose; any other stands alone."""
    groups: list[list[int]] = []
    spots = np.empty((0, 7))
    group_of_spot: list[list[int]] = []
    for index in sorted(range(len(tracks)), key=lambda index: -tracks[index].seen.sum()):
        seen = tracks[index][tracks[index].seen]
        spot = np.median(np.hstack([seen.xywh, seen.angles_deg]), axis=0)
        reach = LIFE.same_spot_faces * spot[2:4].max()
        if np.median(np.abs(seen.xywh - spot[:4]).max(axis=1)) > reach / 2:
            groups.append([index])
            continue
        apart = np.abs(spots - spot)
        near = apart[:, :4].max(axis=1) < reach
        near &= apart[:, 4:].max(axis=1) < 2 * LIFE.min_turn_deg
        if near.any():
            group_of_spot[int(near.argmax())].append(index)
        else:
            spots = np.vstack([spots, spot])
            group_of_spot.append([index])
    return groups + group_of_spot


def with_pictures_discounted(bodies: SessionBodies, still: list[SessionFaces]) -> SessionBodies:
    """A body under a motionless face is most likely the rest of the picture."""
    is_pictured = np.zeros(len(bodies), bool)
    for track in still:
        rows = slice(*np.searchsorted(bodies.sample, [track.sample[0], track.sample[-1] + 1]))
        face_xywh = np.median(track.xywh[track.seen], axis=0)
        is_pictured[rows] |= boxes.faces_apart(bodies.head_xywh[rows], face_xywh) < 1 / 2
    ratio = np.where(is_pictured, LIFE.pictured_movement_ratio, 1)
    return replace(bodies, movement_px=bodies.movement_px / ratio)


def _passed_by_another(bodies: SessionBodies) -> np.ndarray:
    """Flag the boxes that someone has just left or entered, as a chair from which they get up."""
    flags = np.zeros(len(bodies), bool)
    searches = np.split(np.arange(len(bodies)), np.flatnonzero(np.diff(bodies.sample)) + 1)
    for before, now in itertools.pairwise(searches):
        stayed = boxes.iou(bodies.xywh[before], bodies.xywh[now]) > LIFE.same_spot_iou
        moved = np.append(before[stayed.sum(axis=1) == 0], now[stayed.sum(axis=0) == 0])
        passers = bodies.xywh[moved[bodies.confidence[moved] >= LINKING.own_confidence]]
        if len(passers):
            is_other = boxes.iou(bodies.xywh[now], passers) < LIFE.other_iou
            flags[now] = (is_other & (boxes.overlap(bodies.xywh[now], passers) > 0)).any(axis=1)
    return flags


def motionless_spots(bodies: SessionBodies) -> list[np.ndarray]:
    """Return the rows of each box that the detector keeps finding, and in which nothing moves."""
    lively = has_moved(bodies.movement_px, bodies.xywh)
    measured = ~np.isnan(bodies.movement_px) & ~(lively & _passed_by_another(bodies))
    free, spots = np.ones(len(bodies), bool), []
    still = np.flatnonzero(measured & ~lively)
    for seed in still[np.argsort(-bodies.confidence[still], kind="stable")].tolist():
        if free[seed]:
            rows = np.flatnonzero(free)
            rows = rows[boxes.iou(bodies.xywh[[seed]], bodies.xywh[rows])[0] > LIFE.same_spot_iou]
            free[rows] = False
            if not _is_alive(lively[rows][measured[rows]]):
                spots.append(rows)
    return spots
