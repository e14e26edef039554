"""Whether four straight edges enclose someone, as those of a screen, a mirror or a picture do."""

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
        self._ends = np.reshape([] if found is None else found, (-1, 2, 2))
        across, down = (np.abs(cv2.Sobel(lifted, cv2.CV_16S, *way)) for way in ((1, 0), (0, 1)))
        self._masks = [
            cv2.dilate(
                ((one > FRAMING.min_edge) & (one > 3 * other)).view(np.uint8), np.ones(reach)
            )
            for one, other, reach in ((across, down, (1, 3)), (down, across, (3, 1)))
        ]

    def _sides(self, xywh: np.ndarray, axis: int, way: int) -> np.ndarray:
        """Return the longest and nearest lines on one side of a box, as homogeneous coordinates."""
        middle, half, other = xywh[:2] + xywh[2:] / 2, xywh[2:] / 2, 1 - axis
        steps, offsets = self._ends[:, 1] - self._ends[:, 0], self._ends.mean(axis=1) - middle
        reach = FRAMING.reach * xywh[2:].max()
        fits = np.abs(steps[:, axis]) < FRAMING.max_slope * np.abs(steps[:, other])
        fits &= (way * offsets[:, axis] > FRAMING.least_reach * half[axis]) & (
            way * offsets[:, axis] < reach
        )
        fits &= np.abs(offsets[:, other]) < np.abs(steps[:, other]) / 2 + 2 * half[other]
        merit = np.abs(steps[fits, other]) / (np.abs(offsets[fits, axis]) + half.max())
        best = self._ends[fits][np.argsort(-merit)[: FRAMING.lines]]
        ends = np.pad(best, ((0, 0), (0, 0), (0, 1)), constant_values=1)
        return np.cross(ends[:, 0], ends[:, 1])

    def _shown(self, axis: int, points: np.ndarray) -> np.ndarray:
        """Return the share of each row of points that lies on an edge."""
        mask, (x, y) = self._masks[axis], np.moveaxis(points, -1, 0).astype(np.float32, "C")
        on_edge = cv2.remap(mask, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(on_edge.mean(axis=1))

    def framed(self, xywh: np.ndarray) -> float:
        """Return the share of the best frame's weakest side that shows as an edge."""
        order = (0, -1), (1, -1), (0, 1), (1, 1)
        sides = [self._sides(xywh / self._reduction, *side) for side in order]
        if not all(map(len, sides)):
            return 0
        choices = np.indices(list(map(len, sides))).reshape(4, -1)
        lines = np.stack([side[chosen] for side, chosen in zip(sides, choices, strict=True)], 1)
        corners = np.cross(lines, np.roll(lines, 1, axis=1))
        starts = (corners[..., :2] / corners[..., 2:])[:, :, None]
        points = starts + _ALONG * (np.roll(starts, -1, axis=1) - starts)
        shown = np.column_stack([self._shown(side % 2, points[:, side]) for side in range(4)])
        size = np.array(self._masks[0].shape)
        # A larger frame is the room's own, within black bars.
        is_small = np.ptp(starts, axis=1).prod(axis=(1, 2)) < FRAMING.max_area * size.prod()
        return float((shown.min(axis=1) * is_small).max())
