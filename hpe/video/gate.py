"""The one gate: which pictures, and which parts of them, are worth the networks' time.

It compares thumbnails, and knows where the networks last found faces and bodies.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from hpe import boxes
from hpe.parameters import FOLLOWING, GATE
from hpe.picture import logarithm
from hpe.schemas.observations import ACTIVITY_SHAPE, CLEAR_ACTIVITY, Bodies, Faces
from hpe.video.quality import THUMBNAIL_STEP

_NEIGHBOURS = np.ones((3, 3), np.uint8)


def changed(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Flag the pixels of two thumbnails that differ by more than light, shake and noise explain."""
    first = logarithm(before)
    ratio = logarithm(after) - first
    ratio = cv2.absdiff(ratio, cv2.blur(ratio, (GATE.shading_px, GATE.shading_px)))
    some = ratio[::3, ::3].ravel()
    noise = float(np.partition(some, len(some) // 2)[len(some) // 2])
    least, most = GATE.min_change
    edges = cv2.morphologyEx(first, cv2.MORPH_GRADIENT, _NEIGHBOURS)
    clear = ratio - GATE.shake_px * edges > min(max(GATE.noises * noise, least), most)
    return clear & (cv2.absdiff(before, after) > GATE.redraw_levels)


def _changed_in_the_room(before: np.ndarray, after: np.ndarray, people: np.ndarray) -> np.ndarray:
    """The same, where the camera itself may have moved. That shows outside the `people`."""
    plain = changed(before, after)
    if (
        np.count_nonzero(plain & ~people) <= np.count_nonzero(~people) * GATE.max_restless_share
        or min(after.shape) < 2
    ):
        return plain
    shift = cv2.phaseCorrelate(*(_edges(picture) for picture in (before, after)))[0]
    move = np.column_stack([np.eye(2), shift])
    moved = cv2.warpAffine(
        before, move, after.shape[::-1], after.copy(), borderMode=cv2.BORDER_TRANSPARENT
    )
    return min(plain, changed(moved, after), key=np.count_nonzero)


def _edges(thumbnail: np.ndarray) -> np.ndarray:
    return cv2.Laplacian(cv2.blur(logarithm(thumbnail), (3, 3)), cv2.CV_32F)


def covered(shape: tuple[int, ...], xywh: np.ndarray) -> np.ndarray:
    """Flag a thumbnail's pixels in these boxes of the picture, or just outside one."""
    mask = np.zeros(shape, np.uint8)
    for x, y, w, h in (boxes.grown(xywh, GATE.reach_share) / THUMBNAIL_STEP).tolist():
        cv2.rectangle(mask, (int(x), int(y)), (int(x + w), int(y + h)), 1, -1)
    return mask.view(bool)


def _has_face(bodies: Bodies, face_xywh: np.ndarray) -> np.ndarray:
    return np.asarray((boxes.faces_apart(bodies.head_xywh[:, None], face_xywh) < 1).any(axis=1))


def _activity(flags: np.ndarray) -> np.ndarray:
    """A block in which a tenth of the pixels changed has `CLEAR_ACTIVITY`."""
    shares = cv2.resize(flags.astype("f"), ACTIVITY_SHAPE[::-1], interpolation=cv2.INTER_AREA)
    return cv2.convertScaleAbs(shares, alpha=10 * CLEAR_ACTIVITY)


def _is_clear(flags: np.ndarray) -> bool:
    return bool(np.count_nonzero(_activity(flags) >= CLEAR_ACTIVITY) > GATE.stray_blocks)


def _regions(flags: np.ndarray) -> np.ndarray:
    """Return boxes of the picture around the flagged pixels, with room for a face around each."""
    grown = cv2.dilate(flags.view(np.uint8), _NEIGHBOURS, iterations=GATE.margin_px)
    found = cv2.connectedComponentsWithStats(grown)[2][1:, :4]
    found = found[found[:, 2:].max(axis=1) > 2 * GATE.margin_px + 2]  # less is no face
    if found[:, 2:].prod(axis=1).sum() > flags.size:
        found = np.array([[0, 0, *flags.shape[::-1]]])
    return np.asarray(found * THUMBNAIL_STEP)


def _in_place(faces: Faces) -> Faces:
    return faces[faces.seen | (faces.body_match >= FOLLOWING.min_match)]


@dataclass(frozen=True)
class StillRoom:
    thumbnail: np.ndarray
    restless: np.ndarray
    """Flags the pixels that keep changing with nobody there: a fan, or a time stamp."""

    def differ(self, before: np.ndarray, after: np.ndarray) -> bool:
        return bool((changed(before, after) & ~self.restless).any())


@dataclass(frozen=True)
class Look:
    """What is worth doing with one picture."""

    activity: np.ndarray | None
    """None without an earlier picture to go by."""
    regions: np.ndarray
    """Where a face may have appeared."""
    least_face_px: float
    """How small it may be. A sweep looks for any, and other looks for one like those in view."""
    detects_bodies: bool
    awaited: list[int]
    """Otherwise the last bodies still hold, but for these rows, whose faces have just gone."""
    measures_movement: bool
    studied: list[int]
    """The tracks for which to measure what tells a person from a picture or a screen."""
    studies_bodies: bool


class _Seen(NamedTuple):
    known_s: float
    """Since when its place has had a face."""
    first_s: float
    last_s: float
    xywh: np.ndarray


class Gate:
    """Call `check` with every sample, `look` when it is due, and then `saw`."""

    def __init__(self) -> None:
        self.still_room: StillRoom | None = None
        """How the room looks, for as long as it need only be skimmed."""
        self._last: np.ndarray | None = None
        self._changes: deque[np.ndarray] = deque(maxlen=GATE.still_looks[1])
        self._signs_of_life: deque[bool] = deque(maxlen=GATE.still_looks[1])
        self._unsearched: np.ndarray = np.empty((0, 0), bool)
        self._lately_seen: dict[int, _Seen] = {}
        self._awaited: list[int] = []
        self._sure = np.empty((0, 4))
        self._looks, self._unexplained, self._began_s = 0, 0, math.inf
        self._looked_s = self._swept_s = -math.inf

    def forget(self) -> None:
        """Call when a picture could not be seen."""
        self.still_room = self._last = None
        self._changes.clear()
        self._signs_of_life.clear()

    def check(self, t_s: float, thumbnail: np.ndarray) -> bool:
        """Return whether a look is due."""
        if (room := self.still_room) and room.differ(room.thumbnail, thumbnail):
            self.still_room = None
        return t_s - self._looked_s >= GATE.every_s

    def look(
        self, t_s: float, thumbnail: np.ndarray, after_skim: bool, faces: Faces, bodies: Bodies
    ) -> Look:
        """Take the rows of the faces that are followed, and the bodies that were last detected."""
        if not after_skim and t_s - self._looked_s > GATE.every_s + FOLLOWING.max_step_s:
            self.forget()
        last, last_s, self._last, self._looked_s = self._last, self._looked_s, thumbnail, t_s
        self._looks, self._began_s = self._looks + 1, min(self._began_s, t_s)
        whole = np.ones(thumbnail.shape, bool)
        is_likely = bodies.confidence >= GATE.likely_confidence
        seen_before = [seen.xywh for seen in self._lately_seen.values() if seen.last_s == last_s]
        faces = _in_place(faces)
        in_view = self._noted(t_s, faces[faces.seen])
        has_body = boxes.has_any(faces.xywh, bodies.xywh[is_likely])
        is_followed = is_likely & _has_face(bodies, faces.xywh[faces.seen])
        # A face is mostly hidden only for a moment, so the detector waits for one look.
        is_awaited = is_likely & ~is_followed & _has_face(bodies, np.reshape(seen_before, (-1, 4)))
        followed = covered(whole.shape, bodies.xywh[is_followed])
        flags = whole if last is None else _changed_in_the_room(last, thumbnail, followed)
        is_known = is_followed | is_awaited
        in_reach = covered(
            whole.shape,
            boxes.grown(bodies.xywh[is_known], np.array([GATE.arm_share, GATE.reach_share])),
        )
        in_reach &= followed | ~covered(whole.shape, bodies.xywh[is_likely & ~is_known])

        is_unexplained = bool(
            _is_clear(flags & ~in_reach)
            or (self._awaited and not is_followed[self._awaited].all())
            # A newcomer's face alone may not prove them real.
            or any(t_s - seen.known_s < GATE.new_s for seen in in_view.values())
        )
        wait_s = GATE.study_s[1] if after_skim else GATE.sweep_s
        sweeps = last is None or t_s - self._swept_s >= wait_s
        detects = sweeps or (is_unexplained and not after_skim)
        self._awaited = [] if detects else np.flatnonzero(is_awaited).tolist()

        if sweeps:
            self._swept_s, self._unsearched = t_s, whole
            waits, least_px = ~whole, 0.0
        else:  # change within a body whose face is followed is mostly its hands
            self._unsearched = (self._unsearched | flags) & ~covered(flags.shape, faces.xywh)
            waits = followed if self._looks % GATE.hands_every else ~whole
            least_px = min(faces.size[has_body], default=0) / 2
        regions, self._unsearched = _regions(self._unsearched & ~waits), self._unsearched & waits

        if last is None:
            return Look(None, regions, least_px, detects, [], False, [], False)
        self._changes.append(flags)
        length_s, period_s = GATE.study_s
        is_study = (t_s - self._began_s) % period_s < length_s
        studied = [
            track
            for track, seen in in_view.items()
            if is_study or t_s - seen.known_s < length_s or t_s - seen.first_s < length_s / 3
        ]
        # Once someone is known to stir, the room is not still, and their movement is no news.
        may_be_still = sum(list(self._signs_of_life)[-GATE.still_looks[0] :]) < 2
        measures = bool(studied) or is_study or is_unexplained or may_be_still
        return Look(
            _activity(flags), regions, least_px, detects, self._awaited, measures, studied, is_study
        )

    def _noted(self, t_s: float, faces: Faces) -> dict[int, _Seen]:
        """A face that turns up where another was just lost is mostly the same, after a turn."""
        tracks, lately = faces.track_id.tolist(), self._lately_seen
        for track, xywh in zip(tracks, faces.xywh, strict=True):
            if track not in lately:
                lost = (seen for other, seen in lately.items() if other not in tracks)
                near_s = (seen.known_s for seen in lost if boxes.faces_apart(seen.xywh, xywh) < 1)
                lately[track] = _Seen(min(near_s, default=t_s), t_s, t_s, xywh)
            lately[track] = lately[track]._replace(last_s=t_s, xywh=xywh)
        self._lately_seen = {n: s for n, s in lately.items() if t_s - s.last_s < GATE.sweep_s}
        return {track: lately[track] for track in tracks}

    def unexplained(self, xywh: np.ndarray, confidence: np.ndarray) -> np.ndarray:
        """Take a fresh detection's bodies. Return where something moves that is no sure one, if
        that is worth a second look. A fan or a second screen gets few."""
        was, self._sure = self._sure, xywh[confidence >= GATE.sure_confidence]
        flags = self._changes[-1] if self._changes else np.zeros((1, 1), bool)
        flags = flags & ~covered(flags.shape, self._sure)
        is_found = boxes.has_any(was, xywh[confidence >= GATE.likely_confidence])
        if not is_found.all() or not (len(self._sure) or flags.any()):
            self._unexplained = 0
        elif len(was) == 0 < len(self._sure):  # which may be all that moves
            self._unexplained = GATE.second_looks[0] - 1
        if not _is_clear(flags):
            return np.empty((0, 4))
        self._unexplained += 1
        first, every = GATE.second_looks
        is_due = self._unexplained <= first or self._unexplained % every == 0
        return _regions(flags) if is_due else np.empty((0, 4))

    def saw(self, look: Look, moved: np.ndarray) -> None:
        """Take whether each face or likely body that the look found has moved."""
        if look.measures_movement:
            self._signs_of_life.append(bool(moved.any()))
        bare_looks, looks = GATE.still_looks
        is_bare = not len(moved) and len(self._changes) >= bare_looks
        # One sign may be a jolt of the camera.
        is_lifeless = len(self._signs_of_life) == looks and sum(self._signs_of_life) < 2
        if not (is_bare or is_lifeless):
            self.still_room = None
        elif self.still_room is None:
            self.still_room = self._as_still(is_lifeless)

    def _as_still(self, is_lifeless: bool) -> StillRoom | None:
        assert self._last is not None
        changes = np.array(self._changes)
        if not changes[-GATE.still_looks[0] :].any():
            return StillRoom(self._last, np.zeros_like(changes[0]))
        restless = cv2.dilate(np.asarray(changes.any(axis=0), np.uint8), _NEIGHBOURS, iterations=2)
        if is_lifeless and restless.mean() <= GATE.max_restless_share:
            return StillRoom(self._last, restless > 0)
        return None
