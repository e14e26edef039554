"""Whether four straight edges enclose someone, as those of a screen, a mirror or a picture do."""

from functools import reduce

import cv2
import numpy as np

from hpe.parameters import FRAMING
from hpe.perception.movement import Snapshot

_ALONG = np.linspace(1 / 20, 19 / 20, 24)[:, None]


class Edges:
    def __init__(self, snapshot: Snapshot) -> None:
        grey, self._reduction = snapshot.levels[-1], snapshot.reduction
        lifted = cv2.convertScaleAbs(np.sqrt(grey / np.float32(grey.mean() + 1)), alpha=110)
        found = cv2.createLineSegmentDetector(cv2.LSD_REFINE_NONE, FRAMING.scale).detect(lifted)[0]
        ends = np.reshape([] if found is None else found, (-1, 2, 2))
        self._lengths, self._middles = np.abs(ends[:, 1] - ends[:, 0]), ends.mean(axis=1)
        points = np.pad(ends, ((0, 0), (0, 0), (0, 1)), constant_values=1)
        self._lines = np.cross(points[:, 0], points[:, 1])
        """In homogeneous coordinates."""
        across, down = (np.abs(cv2.Sobel(lifted, cv2.CV_16S, *way)) for way in ((1, 0), (0, 1)))
        self._masks = [
            cv2.dilate(
                ((one > FRAMING.min_edge) & (one > 3 * other)).view(np.uint8), np.ones(reach)
            )
            for one, other, reach in ((across, down, (1, 3)), (down, across, (3, 1)))
        ]

    def _sides(self, xywh: np.ndarray, axis: int, way: int) -> np.ndarray:
        """Return the longest and nearest lines on one side of a box, by their numbers."""
        middle, half, other = xywh[:2] + xywh[2:] / 2, xywh[2:] / 2, 1 - axis
        lengths, offsets = self._lengths, self._middles - middle
        reach = FRAMING.reach * xywh[2:].max()
        outward = way * offsets[:, axis]
        fits = lengths[:, axis] < FRAMING.max_slope * lengths[:, other]
        fits &= (outward > FRAMING.least_reach * half[axis]) & (outward < reach)
        fits &= np.abs(offsets[:, other]) < lengths[:, other] / 2 + 2 * half[other]
        merit = lengths[fits, other] / (outward[fits] + half.max())
        return np.flatnonzero(fits)[np.argsort(-merit)[: FRAMING.lines]]

    def _shown(self, axis: int, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Return the share of the way between each two points that lies on an edge."""
        points = start[..., None, :] + _ALONG * (end - start)[..., None, :]
        x, y = points.reshape(-1, len(_ALONG), 2).transpose(2, 0, 1).astype(np.float32, "C")
        mask = self._masks[axis]
        on_edge = cv2.remap(mask, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(on_edge.mean(axis=1).reshape(points.shape[:-2]))

    def framed(self, xywh: np.ndarray) -> float:
        """Return the share of the best frame's weakest side that shows as an edge."""
        order = (0, -1), (1, -1), (0, 1), (1, 1)
        sides = [self._sides(xywh / self._reduction, *side) for side in order]
        if not all(map(len, sides)):
            return 0
        # Each side's choices lie along an axis of their own, so that every frame is tried.
        lines = [self._lines[chosen] for chosen in np.ix_(*sides)]
        crossings = (np.cross(lines[side], lines[side - 1]) for side in range(4))
        corners = [point[..., :2] / point[..., 2:] for point in crossings]
        shown = (self._shown(side % 2, corners[side], corners[(side + 1) % 4]) for side in range(4))
        area = (reduce(np.maximum, corners) - reduce(np.minimum, corners)).prod(axis=-1)
        # A larger frame is the room's own, within black bars.
        is_small = area < FRAMING.max_area * self._masks[0].size
        return float((reduce(np.minimum, shown) * is_small).max())
