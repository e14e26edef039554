"""What changed in a viewer's place while they were not sighted, leaving out what others did."""

from dataclasses import dataclass

import numpy as np

from hpe import boxes
from hpe.attention.parameters import PRESENCE
from hpe.attention.session import Observed
from hpe.attention.viewers import Viewer
from hpe.schemas.arrow import runs
from hpe.schemas.observations import ACTIVITY_SHAPE


@dataclass(frozen=True)
class PlaceChanges:
    """Parallel arrays, with a row for each sample of a spell. "So far" counts from the sighting."""

    changed: np.ndarray
    """The share of the box that has changed so far."""
    changing: np.ndarray
    """The share that is changing now."""
    lost: np.ndarray
    """Whether another viewer has taken the place so far, or the room has been out of sight."""


class RoomChanges:
    def __init__(self, observed: Observed, others: list[Viewer]) -> None:
        self.grid, self._samples = observed.grid, observed.searches.sample
        bodies = [other.sightings.bodies for other in others]
        self._others_xywh = np.vstack([np.empty((0, 4)), *(own.xywh for own in bodies)])
        self._others_sample = np.concatenate([np.empty(0, int), *(own.sample for own in bodies)])
        self._active = observed.searches.activity >= PRESENCE.min_activity
        searches = np.searchsorted(self._samples, self._others_sample)
        for start in range(0, len(searches), 5000):  # an evening's covers are large
            covers = self._cover(self._others_xywh[start : start + 5000]) > 0
            for search, covered in zip(searches[start:], covers, strict=False):
                self._active[search : search + 2, covered] = False
        self.out_of_sight = np.zeros(len(self.grid), bool)
        """Flags the unmeasured spells that are long enough for anyone to come or go."""
        for start, end in runs(~self.grid.measured):
            length_s = self.grid.edges_s[end] - self.grid.edges_s[start]
            self.out_of_sight[start:end] = length_s > PRESENCE.max_unseen_s

    def _cover(self, xywh: np.ndarray) -> np.ndarray:
        """Return the share of each block that each box covers."""
        scale = np.array(ACTIVITY_SHAPE[::-1]) / self.grid.frame_size
        low, high = xywh[..., :2] * scale, (xywh[..., :2] + xywh[..., 2:]) * scale
        across, down = (
            np.minimum(high[..., [axis]], blocks + 1) - np.maximum(low[..., [axis]], blocks)
            for axis, blocks in enumerate(map(np.arange, ACTIVITY_SHAPE[::-1]))
        )
        return down.clip(0)[..., :, None] * across.clip(0)[..., None, :]

    def at(self, xywh: np.ndarray, spell: slice, way: int, settling: int) -> PlaceChanges:
        """`way` is 1 from a sighting before the spell, and -1 from one after it. The searches
        nearest to the sighting, `settling` of them, are not counted as change."""
        lost = self.out_of_sight[spell].copy()
        inside = (self._others_sample >= spell.start) & (self._others_sample < spell.stop)
        taken = boxes.iou(xywh[None], self._others_xywh[inside])[0] > PRESENCE.taken_iou
        lost[self._others_sample[inside][taken] - spell.start] = True
        lost = np.logical_or.accumulate(lost[::way])[::way]
        # A search holds the change since the one before, so each sample takes the next search's.
        search = np.searchsorted(self._samples, np.arange(spell.start, spell.stop))
        cover = self._cover(xywh)
        last = np.searchsorted(self._samples, spell.stop)  # which holds the arrival that ends it
        active = self._active[search[0] : last + 1, cover > 0]
        if not active.size:  # the footage ends before the next search
            return PlaceChanges(np.zeros(len(lost)), np.zeros(len(lost)), lost)
        weights = cover[cover > 0] / cover.sum()
        index = np.minimum(search - search[0], len(active) - 1)
        counted = active[::way] & (np.arange(len(active)) >= settling)[:, None]
        changed = np.logical_or.accumulate(counted)[::way] @ weights
        changing = active @ weights
        changing[[0, -1]] = 0  # these are the leaving and the coming back
        return PlaceChanges(changed[index], changing[index], lost)
