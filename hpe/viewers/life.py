"""Tell pictures and furniture from people, by changes that nothing flat or still can make."""

import itertools
from dataclasses import dataclass

import numpy as np

from hpe import boxes, judges
from hpe.judges import Evidence
from hpe.parameters import CONFIRMATION, GATE
from hpe.perception.movement import has_moved, least_movement_px
from hpe.viewers.parameters import ASSOCIATION, LIFE
from hpe.viewers.session import Observed, SessionBodies, SessionFaces, blocks_of


@dataclass(frozen=True)
class Spot:
    """A face with the body under it, or a body alone, that keeps to one place."""

    tracks: list[int]
    faces: SessionFaces
    """The rows that were seen, in time order."""
    body_rows: np.ndarray
    bodies: SessionBodies
    """Those that speak for it. Their movement is unknown where someone was passing."""


def spots(tracks: list[SessionFaces], bodies: SessionBodies) -> list[Spot]:
    """Every track is in one. A box that always moves is in none, and needs no judging."""
    judged, free = _without_passers(bodies), np.ones(len(bodies), bool)
    found, is_shared = [], _faces_within(tracks, bodies) > 1
    is_faceless = np.ones(len(bodies), bool)
    for track in tracks:
        is_faceless[_under(track, bodies)] = False
    for group in _by_place(tracks):
        faces = _some_faces([tracks[index] for index in group])
        rows = np.concatenate([_under(tracks[index], bodies) for index in group])
        if len(rows):  # its body is judged with it while its face does not show, too
            usual = np.median(bodies.xywh[rows], axis=0)[None]
            is_alike = boxes.iou(usual, bodies.xywh)[0] > LIFE.same_spot_iou
            rows = np.append(rows, np.flatnonzero(is_alike & is_faceless))
        rows = np.unique(rows[free[rows]])
        free[rows] = False
        found.append(Spot(group, faces, rows, judged[rows[~is_shared[rows]]]))
    still = np.flatnonzero(
        ~np.isnan(judged.movement_px) & ~has_moved(judged.movement_px, judged.xywh)
    )
    for seed in still[np.argsort(-bodies.confidence[still], kind="stable")].tolist():
        if free[seed]:
            rows = np.flatnonzero(free)
            rows = rows[boxes.iou(bodies.xywh[[seed]], bodies.xywh[rows])[0] > LIFE.same_spot_iou]
            free[rows] = False
            found.append(Spot([], SessionFaces.of(0), rows, judged[rows]))
    return found


def _some_faces(tracks: list[SessionFaces]) -> SessionFaces:
    """An evening is too large to copy, so take some of its minutes."""
    minutes = [(track.t_s // 60).astype(int) for track in tracks]
    every = np.unique(np.concatenate([m[t.seen] for m, t in zip(minutes, tracks, strict=True)]))
    some = every[:: -(-len(every) // LIFE.max_windows)]
    parts = [t[t.seen & np.isin(m, some)] for m, t in zip(minutes, tracks, strict=True)]
    return SessionFaces.joined(parts).in_time_order()


def _during(track: SessionFaces, bodies: SessionBodies) -> tuple[np.ndarray, np.ndarray]:
    """Return the bodies' rows within a track's time, and the track's row for each."""
    rows = np.arange(*np.searchsorted(bodies.sample, [track.sample[0], track.sample[-1] + 1]))
    return rows, np.searchsorted(track.sample, bodies.sample[rows])


def _faces_within(tracks: list[SessionFaces], bodies: SessionBodies) -> np.ndarray:
    """Count them for each body. The box of someone who sits under a portrait may take in both."""
    counts = np.zeros(len(bodies), int)
    for track in tracks:
        rows, at = _during(track, bodies)
        within = (
            boxes.paired_overlap(bodies.xywh[rows], track.xywh[at]) > CONFIRMATION.same_face_overlap
        )
        counts[rows] += within & track.sure[at]
    return counts


def _under(track: SessionFaces, bodies: SessionBodies) -> np.ndarray:
    rows, at = _during(track, bodies)
    apart = boxes.faces_apart(bodies.head_xywh[rows], track.xywh[at])
    return np.asarray(rows[apart < ASSOCIATION.same_head_faces])


def _by_place(tracks: list[SessionFaces]) -> list[list[int]]:
    """Group the tracks that stay on the same spot in the same pose; any other stands alone."""
    groups: list[list[int]] = []
    places = np.empty((0, 7))
    group_of_place: list[list[int]] = []
    for index in sorted(range(len(tracks)), key=lambda index: -tracks[index].seen.sum()):
        seen = np.hstack([tracks[index].xywh, tracks[index].angles_deg])[tracks[index].seen]
        place = np.median(seen, axis=0)
        reach = LIFE.same_spot_faces * place[2:4].max()
        if np.median(np.abs(seen - place)[:, :4].max(axis=1)) > reach / 2:
            groups.append([index])
            continue
        apart = np.abs(places - place)
        near = apart[:, :4].max(axis=1) < reach
        near &= apart[:, 4:].max(axis=1) < 2 * LIFE.min_turn_deg
        if near.any():
            group_of_place[int(near.argmax())].append(index)
        else:
            places = np.vstack([places, place])
            group_of_place.append([index])
    return groups + group_of_place


def _without_passers(bodies: SessionBodies) -> SessionBodies:
    """Forget the movement of a box that someone has just left or entered, as a chair's."""
    passed = np.zeros(len(bodies), bool)
    searches = np.split(np.arange(len(bodies)), np.flatnonzero(np.diff(bodies.sample)) + 1)
    for before, now in itertools.pairwise(searches):
        stayed = boxes.iou(bodies.xywh[before], bodies.xywh[now]) > LIFE.same_spot_iou
        moved = np.append(before[stayed.sum(axis=1) == 0], now[stayed.sum(axis=0) == 0])
        passers = bodies.xywh[moved[bodies.confidence[moved] >= GATE.sure_confidence]]
        if len(passers):
            is_other = boxes.iou(bodies.xywh[now], passers) < LIFE.same_spot_iou
            passed[now] = (is_other & (boxes.overlap(bodies.xywh[now], passers) > 0)).any(axis=1)
    passed &= has_moved(bodies.movement_px, bodies.xywh)
    judged = bodies[:]
    for name in "movement_px", "deformation_px", "misfit", "head_misfit":
        setattr(judged, name, np.where(passed, np.nan, getattr(bodies, name)))
    return judged


def _quantiles(name: str, values: np.ndarray) -> Evidence:
    known = values[~np.isnan(values)]
    found = np.quantile(known, LIFE.quantiles).tolist() if len(known) else []
    return dict(zip((f"{name}_low", f"{name}_usual", f"{name}_high"), found, strict=False))


def _of_movement(part: str, rows: SessionFaces | SessionBodies) -> Evidence:
    """Movement is in units of what noise would make at that size."""
    unit_px = least_movement_px(rows.xywh)
    return (
        _quantiles(f"{part}_deformed_misfit", rows.deformation_px / unit_px * rows.misfit)
        | _quantiles(f"{part}_movement", rows.movement_px / unit_px)
        | _quantiles(f"{part}_deformation", rows.deformation_px / unit_px)
        | _quantiles(f"{part}_misfit", rows.misfit)
    )


def _restlessness(observed: Observed, samples: np.ndarray, during: SessionBodies) -> float:
    """Return the share of the room that changed apart from people, as under swaying shadows."""
    searches = observed.searches
    people = during.xywh[during.confidence >= GATE.likely_confidence]
    reach = boxes.grown(people, GATE.reach_share)
    is_free = ~blocks_of(reach, observed.grid.frame_size).any(axis=0).ravel()
    activity = searches.activity[searches.sample.searchsorted(samples)].reshape(len(samples), -1)
    return float(np.count_nonzero(activity[:, is_free]) / (len(samples) * (is_free.sum() + 4)))


def _crowding(own: SessionBodies, others: SessionBodies) -> float:
    """Return how far surer bodies reach into a box, whose limbs and shadows it may be showing."""
    reach = boxes.grown(others.xywh, 1 / 4)
    is_surer = (others.sample == own.sample[:, None]) & (
        others.confidence > own.confidence[:, None]
    )
    return float((boxes.overlap(own.xywh, reach) * is_surer).sum(axis=1).mean())


def _spread(values: np.ndarray) -> float:
    """Over the mean of each three readings, since a network's noise is new in each."""
    known = values[~np.isnan(values).any(axis=1)]
    means = (known[2:] + known[1:-1] + known[:-2]) / 3
    return float(np.linalg.norm(means.std(axis=0))) if len(means) > 1 else np.nan


def _of_face(faces: SessionFaces, every: SessionFaces) -> Evidence:
    found = _of_movement("face", faces) | _quantiles("face_change", faces.face_change)
    found["face_px"] = float(np.median(faces.size))
    # Poses and eyes are read all the time, so those of the whole minute around the window count.
    faces = every[slice(*every.t_s.searchsorted(faces.t_s.mean() + np.array([-30, 30])))]
    if not np.isnan(faces.pose_error_deg).all():  # an estimator of classes flips on a picture too
        found["head_turns"] = _spread(faces.angles_deg[:, :2]) / np.median(faces.pose_error_deg)
    if len(eyes := faces[faces.eyes_readable > 1 / 2]) > len(faces) / 2:
        found["eye_turns"] = _spread(eyes.gaze_deg) / np.median(eyes.gaze_error_deg)
        found["blinks"] = float(np.abs(eyes.eyes_closed - np.median(eyes.eyes_closed)).max())
    return found


def evidence(spot: Spot, observed: Observed) -> list[Evidence]:
    """Return that of some windows, each of about ten searches, however long the session is."""
    searches = observed.searches
    rows = spot.faces if spot.tracks else spot.bodies
    measured = np.unique(rows.sample[~np.isnan(rows.misfit)])
    if len(measured) < 2:
        return []
    windows = np.array_split(measured, max(1, round(len(measured) / LIFE.window_searches)))
    found = []
    for samples in windows[:: -(-len(windows) // LIFE.max_windows)]:
        first = searches.sample[max(searches.sample.searchsorted(samples[0]) - 1, 0)]
        span = [first, samples[-1] + 1]
        faces = spot.faces[slice(*spot.faces.sample.searchsorted(span))]
        # Studies are minutes apart, and a window may take in two.
        bodies, every = (
            own[np.isin(own.sample, [first, *samples])] for own in (spot.bodies, observed.bodies)
        )
        case = {"restlessness": _restlessness(observed, samples, every)}
        if len(bodies):
            case |= _of_movement("body", bodies) | _quantiles(
                "body_head_misfit", bodies.head_misfit
            )
            case["crowded"] = _crowding(bodies, every)
            case["body_confidence"] = float(np.median(bodies.confidence))
        found.append(case | (_of_face(faces, spot.faces) if len(faces) else {}))
    return found


def _signs_of_life(faces: SessionFaces, step_s: float) -> np.ndarray:
    """Return, for each second in which the face was seen throughout, whether it moved or turned."""
    lag = max(1, min(round(1 / step_s), len(faces) // 2))
    earlier, later = faces[:-lag], faces[lag:]

    def sums(values: np.ndarray) -> np.ndarray:
        total = np.cumsum(np.nan_to_num(values), axis=0)
        return total[lag:] - total[:-lag]

    turned = np.abs(later.angles_deg - earlier.angles_deg).max(axis=1) > LIFE.min_turn_deg
    turned &= sums(faces.face_change > LIFE.min_turn_change) > 0
    movement_px = later.movement_px
    if np.isnan(faces.movement_px).all():  # only the tracker's own motion was stored
        movement_px = np.linalg.norm(sums(faces.motion), axis=1)
        movement_px[np.arange(len(later)) % lag > 0] = np.nan
    turned |= boxes.faces_apart(earlier.xywh, later.xywh) > 1 / 2  # further than can be measured
    judged = (later.sample - earlier.sample == lag) & (turned | ~np.isnan(movement_px))
    return (has_moved(movement_px, later.xywh) | turned)[judged]


def _moves(spot: Spot, step_s: float) -> bool:
    """Judge by movement alone what was only glimpsed, or was stored without its deformation."""
    if not spot.tracks:
        bodies = spot.bodies[~np.isnan(spot.bodies.movement_px)]
        signs = has_moved(bodies.movement_px, bodies.xywh)
    elif not len(signs := _signs_of_life(spot.faces, step_s)):
        return not np.mean(spot.faces.face_change < LIFE.max_still_change) > 1 / 2
    # One movement may be a jolt of the camera, unless there was hardly time for another.
    return bool(signs.sum() >= max(LIFE.min_lively_share * len(signs), min(2, len(signs) / 4)))


def _has_turned(faces: SessionFaces, step_s: float) -> bool:
    """Whether a clear face held two poses that no one picture shows, for a second each."""
    poses = faces.angles_deg[faces.sure & (faces.pose_error_deg < LIFE.min_turn_deg), :2]
    held = max(round(1 / step_s), 3, len(poses) // 50)
    ordered = np.sort(poses, axis=0)
    return len(poses) > 2 * held and (ordered[-held] - ordered[held]).max() > 3 * LIFE.min_turn_deg


def log_odds(spot: Spot, observed: Observed) -> float:
    """That it is alive. People doze, so a few windows will do if they are beyond doubt."""
    if _has_turned(spot.faces, observed.grid.step_s):
        return np.inf
    if not (windows := evidence(spot, observed)):
        return np.inf if _moves(spot, observed.grid.step_s) else -np.inf
    usual, best = np.quantile(
        judges.shipped("alive").log_odds(judges.stacked(windows)),
        (1 / 2, 1 - LIFE.min_lively_share),
    )
    return float(max(usual, best - LIFE.passing_log_odds))
