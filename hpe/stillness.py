"""Tell when nothing lives in the picture, so that the footage can be skimmed."""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from hpe.parameters import MOVEMENT, STILLNESS

_LOGARITHM = np.log(np.arange(256, dtype=np.float32) + MOVEMENT.dark_floor)


def changed(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Flag the pixels of two thumbnails that differ by more than light, shake and noise explain."""
    first, second = (cv2.LUT(thumbnail, _LOGARITHM) for thumbnail in (before, after))
    ratio = second - first
    ratio = np.abs(ratio - cv2.blur(ratio, (STILLNESS.shading_px, STILLNESS.shading_px)))
    noise = float(np.median(ratio[::3, ::3]))
    least, most = STILLNESS.min_change
    edges = cv2.morphologyEx(first, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    clear = ratio - STILLNESS.shake_px * edges > min(max(STILLNESS.noises * noise, least), most)
    return clear & (cv2.absdiff(before, after) > STILLNESS.redraw_levels)


@dataclass(frozen=True)
class StillRoom:
    thumbnail: np.ndarray
    restless: np.ndarray
    """Flags the pixels that keep changing with nobody there: a fan, or a time stamp."""

    def differ(self, before: np.ndarray, after: np.ndarray) -> bool:
        return bool((changed(before, after) & ~self.restless).any())


class Stillness:
    """Watches the searches for bodies, which come about once a second."""

    def __init__(self) -> None:
        self.room: StillRoom | None = None
        """How the room looks, for as long as it need only be skimmed."""
        self._last: np.ndarray | None = None
        self._changes: deque[np.ndarray] = deque(maxlen=STILLNESS.searches)
        self._signs_of_life: deque[bool] = deque(maxlen=STILLNESS.searches)

    def forget(self) -> None:
        """Call when a picture could not be seen."""
        self.room = self._last = None
        self._changes.clear()
        self._signs_of_life.clear()

    def check(self, thumbnail: np.ndarray) -> None:
        """Call with every sample."""
        if self.room and self.room.differ(self.room.thumbnail, thumbnail):
            self.room = None

    def add(self, thumbnail: np.ndarray, moved: list[bool]) -> None:
        """Say of each face or body in view whether it moved. It may be a picture or furniture."""
        last, self._last = self._last, thumbnail
        if last is None:
            return
        self._changes.append(changed(last, thumbnail))
        self._signs_of_life.append(any(moved))
        is_bare = not moved and len(self._changes) >= STILLNESS.bare_searches
        is_lifeless = (
            len(self._changes) == STILLNESS.searches
            and sum(self._signs_of_life) <= STILLNESS.max_signs_of_life
        )
        if not (is_bare or is_lifeless):
            self.room = None
        elif self.room is None:
            self.room = self._still_room(thumbnail, is_lifeless)

    def _still_room(self, thumbnail: np.ndarray, is_lifeless: bool) -> StillRoom | None:
        changes = np.array(self._changes)
        if not changes[-STILLNESS.bare_searches :].any():
            return StillRoom(thumbnail, np.zeros_like(changes[0]))
        side = 2 * STILLNESS.restless_margin_px + 1
        restless = cv2.dilate(
            np.asarray(changes.any(axis=0), np.uint8), np.ones((side, side), np.uint8)
        )
        if is_lifeless and restless.mean() <= STILLNESS.max_restless_share:
            return StillRoom(thumbnail, restless > 0)
        return None
