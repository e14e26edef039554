"""What moved between two pictures, apart from the camera, the light and the encoder.

Pictures are compared as band-passed logarithms, which a lamp's flicker hardly changes, after the
camera's own motion is taken out. Only the part of a difference that a shift explains counts as
movement, and noise and compression explain themselves otherwise.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from hpe import boxes
from hpe.parameters import MOVEMENT
from hpe.picture import logarithm
from hpe.schemas.observations import ACTIVITY_SHAPE, CLEAR_ACTIVITY

FACE_TILES, BODY_TILES, DEFORMATION_TILES, TILE_PX = 4, 24, 16, 16
"""A box is cut into about so many tiles, each seen at this size."""
_UNMOVED = np.eye(2, 3)


def least_movement_px(xywh: np.ndarray) -> np.ndarray:
    size = np.sqrt(xywh[..., 2:].prod(axis=-1))
    pixels, share = MOVEMENT.min_movement
    return np.asarray(pixels + share * size)


def has_moved(movement_px: np.ndarray, xywh: np.ndarray) -> np.ndarray:
    return movement_px > least_movement_px(xywh)


def _detail(grey: np.ndarray) -> np.ndarray:
    pixels = cv2.GaussianBlur(logarithm(grey), (3, 3), 0)
    return pixels - cv2.blur(pixels, (7, 7))


def _in_any(points: np.ndarray, xywh: np.ndarray) -> np.ndarray:
    offsets = points[:, None] - xywh[:, :2]
    return np.asarray(((offsets > 0) & (offsets < xywh[:, 2:])).all(axis=2).any(axis=1))


class Snapshot:
    """A grey picture, with the reduced forms that the comparisons use."""

    def __init__(self, grey: np.ndarray) -> None:
        self._grey = grey

    @cached_property
    def levels(self) -> list[np.ndarray]:
        """Each is half the size of the one before."""
        levels = [self._grey]
        while max(levels[-1].shape) > MOVEMENT.max_side_px and min(levels[-1].shape) > 1:
            levels.append(boxes.halved(levels[-1]))
        return levels

    @property
    def reduction(self) -> int:
        return int(2 ** (len(self.levels) - 1))

    @cached_property
    def texture(self) -> np.ndarray:
        """The detail of the last level as bytes, for KLT."""
        detail = _detail(self.levels[-1])
        return cv2.addWeighted(detail, 256, detail, 0, 128, dtype=cv2.CV_8U)

    def part(self, from_crop: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Return the detail of a crop. `from_crop` maps its pixels to the whole picture's."""
        step = np.hypot(*from_crop[:, 0])
        level = int(np.clip(np.log2(step), 0, len(self.levels) - 1))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        crop = cv2.warpAffine(
            self.levels[level], from_crop / 2**level, size, None, flags, cv2.BORDER_REPLICATE
        )
        return _detail(crop)


@dataclass(frozen=True)
class Comparison:
    before: Snapshot
    after: Snapshot
    activity: np.ndarray
    camera: np.ndarray
    """The turn, zoom and shift from a point of `after` to where the room had it in `before`."""
    jitter_px: float
    """How far the room's own corners stray from that map."""

    @classmethod
    def of(
        cls,
        before: Snapshot,
        after: Snapshot,
        activity: np.ndarray,
        corners: np.ndarray,
        people_xywh: np.ndarray,
    ) -> "Comparison":
        """`corners` are points of the reduced picture that are good to track."""
        if len(corners) < MOVEMENT.min_corners:
            return cls(before, after, activity, _UNMOVED, 0)
        earlier = cv2.calcOpticalFlowPyrLK(
            after.texture, before.texture, corners, corners.copy(), winSize=(13, 13), maxLevel=2
        )[0]
        in_room = ~_in_any(corners * after.reduction, people_xywh)
        camera, jitter_px = _camera(corners[in_room], earlier[in_room])
        # What fills the picture or stands on a bare wall may be a poster, so a shake must still be
        # taken out.
        if jitter_px > MOVEMENT.max_jitter_px:
            camera, jitter_px = min(
                (camera, jitter_px), _camera(corners, earlier), key=lambda c: c[1]
            )
        jitter_px = after.reduction * min(jitter_px, MOVEMENT.max_jitter_px)
        return cls(before, after, activity, camera * (1, 1, after.reduction), jitter_px)

    def _tiled(self, xywh: np.ndarray, tiles: int) -> "_Tiled":
        tile_px = max(np.sqrt(xywh[2:].prod() / tiles), TILE_PX / 2)
        across, down = np.maximum(np.rint(xywh[2:] / tile_px), 1).astype(int).tolist()
        step = tile_px / TILE_PX
        corner = boxes.centres(xywh) - np.array([across, down]) * tile_px / 2
        from_crop = np.column_stack([np.eye(2) * step, corner])
        size = across * TILE_PX, down * TILE_PX
        earlier = self.before.part(self.camera @ np.vstack([from_crop, (0, 0, 1)]), size)
        middles = corner + (np.indices((down, across))[::-1].reshape(2, -1).T + 1 / 2) * tile_px
        return _Tiled(earlier, self.after.part(from_crop, size), (across, down), step, middles)

    def movement_px(self, xywh: np.ndarray, tiles: int, hidden_by: np.ndarray) -> float:
        """Return how far a box's contents moved against the room, by its second busiest tile.

        The box is cut into about `tiles` squares. Those under a box of `hidden_by` do not count.
        """
        before, after, shape, step, middles = self._tiled(xywh, tiles)
        if not (own := ~_in_any(middles, hidden_by)).any():
            return np.nan
        moved_px = _second_most(_shift_of_tiles(before, after, shape), own) * step
        moved_px -= MOVEMENT.jitters * self.jitter_px
        # A shift of more than a few pixels cannot be followed, but changes blocks outright.
        size_px, blocks = np.array(self.after.levels[0].shape), np.array(ACTIVITY_SHAPE)
        row, column = np.clip(middles[own, ::-1] / size_px * blocks, 0, blocks - 1).astype(int).T
        outright = np.mean(self.activity[row, column] >= 2 * CLEAR_ACTIVITY)
        return float(max(moved_px, step * (outright >= MOVEMENT.outright_share)))

    def deformation(
        self, xywh: np.ndarray, around: np.ndarray, hidden_by: np.ndarray
    ) -> tuple[float, float]:
        """Take all of `around` for one flat picture. Return how far the box still moved, in
        pixels, and how much more of it is left unexplained than of the rest."""
        before, after, shape, step, middles = self._tiled(around, DEFORMATION_TILES)
        if not (own := _in_any(middles, xywh[None]) & ~_in_any(middles, hidden_by)).any():
            return np.nan, np.nan
        mean, left = _unexplained_by_a_picture(before, after)
        shifts = _shift_of_tiles(mean - left / 2, mean + left / 2, shape)
        change, detail = (
            cv2.resize(np.abs(image), shape, interpolation=cv2.INTER_AREA) for image in (left, mean)
        )
        misfit = (change - change.min()) / (detail + change.min() + MOVEMENT.plain_detail)
        return _second_most(shifts, own) * step, _second_most(misfit, own)


def _camera(points: np.ndarray, earlier: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the map that best takes these corners to where they were, and how far they stray."""
    if len(points) < MOVEMENT.min_corners:
        return _UNMOVED, np.inf
    reach_px = 2 * MOVEMENT.max_jitter_px
    fitted = cv2.estimateAffinePartial2D(points, earlier, ransacReprojThreshold=reach_px)[0]
    slid = np.column_stack([np.eye(2), np.median(earlier - points, axis=0)])
    # Few corners, or many on a person, can mislead the fit, so simpler maps compete with it.
    maps = [_UNMOVED, slid] + [fitted] * (fitted is not None)
    strays = [np.linalg.norm(points @ m[:, :2].T + m[:, 2] - earlier, axis=1) for m in maps]
    jitters = np.quantile(strays, MOVEMENT.jitter_quantile, axis=1)
    return maps[int(jitters.argmin())], float(jitters.min())


class _Tiled(NamedTuple):
    before: np.ndarray
    after: np.ndarray
    shape: tuple[int, int]
    step: float
    """The picture's pixels for each of these crops'."""
    middles: np.ndarray


def _second_most(of_tiles: np.ndarray, own: np.ndarray) -> float:
    return float(np.sort(of_tiles.ravel()[own])[-2:][0])


def _unexplained_by_a_picture(
    before: np.ndarray, after: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the crops' mean, and the difference that no affine move, focus or light explains."""
    height, width = before.shape
    y, x = (n / max(height, width) - 1 / 2 for n in np.indices(before.shape, np.float32, True))
    taper = cv2.createHanningWindow((width, height), cv2.CV_32F)
    shift, sureness = cv2.phaseCorrelate(before * taper, after * taper)
    move = np.column_stack([np.eye(2), np.multiply(shift, sureness > MOVEMENT.min_phase_peak)])
    weights = np.zeros_like(before)
    weights[2:-2, 2:-2] = 1
    inside = weights.ravel().copy()
    for _ in range(2):
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        moved = cv2.warpAffine(after, move, (width, height), None, flags, cv2.BORDER_REPLICATE)
        mean, difference = (moved + before) / 2, (moved - before).ravel()
        dx, dy = (cv2.Sobel(mean, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
        blurred = [cv2.GaussianBlur(mean, (0, 0), sigma) for sigma in (0.7, 1.6)]
        causes = [x * dx, y * dx, dx, x * dy, y * dy, dy, mean, x * mean, y * mean, *blurred]
        basis = np.reshape(causes, (len(causes), -1))
        weighted = basis * weights.ravel()
        fit = np.linalg.solve(
            weighted @ basis.T + np.eye(len(causes)) / 10_000, weighted @ difference
        )
        left = (difference - fit.astype(np.float32) @ basis) * inside
        # A neighbour who moves beside a picture must not pull the fit along.
        weights = inside / (1 + (left / (2 * np.abs(left).mean() + 1e-6)) ** 2)
        linear = fit[:6].reshape(2, 3)[:, :2]
        move -= np.column_stack([linear / max(height, width), fit[[2, 5]] - linear.sum(axis=1) / 2])
    return mean, left.reshape(height, width)


def _shift_of_tiles(before: np.ndarray, after: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """One Lucas-Kanade step for each tile, damped where the tile has little but noise."""
    difference, mean = after - before, (after + before) / 2
    dx, dy = (cv2.Sobel(mean, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    xx, xy, yy, xt, yt, tt = (
        cv2.resize(one * other, shape, interpolation=cv2.INTER_AREA)
        for one, other in (
            (dx, dx),
            (dx, dy),
            (dy, dy),
            *((d, difference) for d in (dx, dy, difference)),
        )
    )
    damping = MOVEMENT.plain_detail**2 + MOVEMENT.damping * (xx + yy + tt)
    xx, yy = xx + damping, yy + damping
    x, y = np.array([yy * xt - xy * yt, xx * yt - xy * xt]) / (xx * yy - xy * xy)
    # A shift that explains little more of the difference than chance would is shrunk towards zero.
    explained, by_chance = x * xt + y * yt, MOVEMENT.chance_share * tt
    return np.hypot(x, y) * np.maximum(explained - by_chance, 0) / (explained + 1e-12)


def corners_of(snapshot: Snapshot) -> np.ndarray:
    apart_px = max(snapshot.texture.shape) / np.sqrt(2 * MOVEMENT.max_corners) / 2
    found = cv2.goodFeaturesToTrack(snapshot.texture, MOVEMENT.max_corners, 0.01, apart_px)
    return np.empty((0, 2), np.float32) if found is None else found[:, 0]
