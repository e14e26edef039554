"""Tell portraits, posters and furniture from people: a picture does not move at all."""

import numpy as np

from hpe.attention.session import SessionFaces

WINDOW_S = 1.4
"""Long enough for breathing to show. The errors of successive motion vectors cancel over it."""
MIN_SHIFT_PX = 0.18
MIN_SHIFT_FACES = 0.005
"""Raising these loses people who sit still; lowering them lets compression noise pass for life."""
MIN_TURN_DEG = 12
MIN_LIVELY_SHARE = 0.15
MIN_EVIDENCE_S = 1.0
MAX_STILL_CHANGE = 0.04
SAME_PLACE_FACES = 0.25


def signs_of_life(track: SessionFaces, step_s: float) -> np.ndarray:
    """Return, for each window in which the face was seen throughout, whether it moved."""
    length = max(1, min(round(WINDOW_S / step_s), len(track) // 2))
    path = np.cumsum(np.nan_to_num(track.motion), axis=0)
    unseen = np.cumsum(~track.seen)
    whole = (unseen[length:] == unseen[:-length]) & track.seen[:-length]
    shift = np.linalg.norm(path[length:] - path[:-length], axis=1)
    turn = np.abs(track.angles_deg[length:] - track.angles_deg[:-length]).max(axis=1)
    # A class estimator's answer flips on a still picture too, but the picture does not change.
    changed = np.cumsum(np.nan_to_num(track.face_change) > 0.3)
    turned = (turn > MIN_TURN_DEG) & (changed[length:] > changed[:-length])
    moved = shift > np.maximum(MIN_SHIFT_PX, MIN_SHIFT_FACES * track.size[length:])
    return (moved | turned)[whole]


def motionless(tracks: list[SessionFaces], step_s: float) -> np.ndarray:
    """Mark the tracks that show no life. Those that keep to one spot are judged together."""
    signs = [signs_of_life(track, step_s) for track in tracks]
    verdict = np.zeros(len(tracks), bool)
    for group in _by_spot(tracks):
        pooled = np.concatenate([signs[index] for index in group])
        if len(pooled) * step_s >= MIN_EVIDENCE_S:
            verdict[group] = pooled.mean() < MIN_LIVELY_SHARE
        else:  # a small picture comes and goes, and is never seen for a whole window
            change = np.concatenate([tracks[index].face_change for index in group])
            verdict[group] = (change < MAX_STILL_CHANGE).sum() > max(3, 0.6 * len(change))
    return verdict


def _by_spot(tracks: list[SessionFaces]) -> list[list[int]]:
    """Group the tracks that stay on the same spot in the same pose; any other stands alone."""
    groups: list[list[int]] = []
    spots = np.empty((0, 7))
    group_of_spot: list[list[int]] = []
    for index in sorted(range(len(tracks)), key=lambda index: -tracks[index].seen.sum()):
        seen = tracks[index][tracks[index].seen]
        spot = np.median(np.hstack([seen.xywh, seen.angles_deg]), axis=0)
        reach = SAME_PLACE_FACES * spot[2:4].max()
        if np.median(np.abs(seen.xywh - spot[:4]).max(axis=1)) > reach / 2:
            groups.append([index])
            continue
        apart = np.abs(spots - spot)
        near = (apart[:, :4].max(axis=1) < reach) & (apart[:, 4:].max(axis=1) < 2 * MIN_TURN_DEG)
        if near.any():
            group_of_spot[int(near.argmax())].append(index)
        else:
            spots = np.vstack([spots, spot])
            group_of_spot.append([index])
    return groups + group_of_spot
