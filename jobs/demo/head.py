"""A head that can turn: NASA's portrait of Eileen Collins, wrapped on a simple model.

Lengths are pixels of the portrait, from the middle of the head, with z towards the camera.
"""

from functools import cache, lru_cache

import cv2
import numpy as np
from skimage import data

from hpe import angles

SIDE = 240
FACE_HEIGHT = 125
"""From hairline to chin."""
_MIDDLE_IN_PORTRAIT = (224.5, 105.0)
_PORTRAIT_ROLL_DEG = 3.0
_SKIN = np.array([150, 172, 212], np.float32)
_LASHES = np.array([45, 50, 65], np.float32)
_EYE, _EYE_REACH = (21.5, -3.0), (12.0, 6.5)
_POINTS, _IRIS_STEPS = (330, 720), 8

# The head in slices from crown to chin: y, half its width, and the z of its front and its back.
_SLICES = np.array(
    [
        (-86, 4, 0, -12),
        (-80, 28, 22, -36),
        (-65, 50, 42, -60),
        (-45, 64, 56, -74),
        (-25, 67, 58, -78),
        (-5, 65, 55, -76),
        (12, 59, 56, -68),
        (28, 44, 57, -48),
        (45, 37, 57, -26),
        (60, 28, 55, 0),
        (69, 18, 52, 18),
        (73, 4, 42, 32),
    ],
    float,
)


def _bump(
    x: np.ndarray, y: np.ndarray, at: tuple[float, float], reach: tuple[float, np.ndarray | float]
) -> np.ndarray:
    return np.exp(-(((np.abs(x) - at[0]) / reach[0]) ** 2) - ((y - at[1]) / reach[1]) ** 2)


@cache
def _model() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return points on the head, their colours, and how much of each is hair."""
    y, around = np.meshgrid(
        np.linspace(-86, 73, _POINTS[0]), np.linspace(-np.pi, np.pi, _POINTS[1]), indexing="ij"
    )
    half, front, back = (np.interp(y, _SLICES[:, 0], column) for column in _SLICES.T[1:])
    x, z = half * np.sin(around), (front + back) / 2 + (front - back) / 2 * np.cos(around)
    nose = 22 * _bump(x, y, (0, 20), (8.5, np.where(y < 20, 21, 7)))
    z += (np.cos(around) > 0) * (
        nose - 5 * _bump(x, y, (22, -3), (13, 9)) + 3 * _bump(x, y, (0, 42), (18, 8))
    )
    # Behind its outline the portrait has nothing, so the sides take what lies just inside it.
    behind = np.clip((np.abs(around) - 1.05) / 0.5, 0, 1)
    flat = np.stack(
        [np.where(behind > 0, half * np.sign(x) * (0.87 + 0.06 * np.sin(9 * around)), x), y],
        axis=-1,
    )
    source = (
        flat @ angles.about_axis(2, _PORTRAIT_ROLL_DEG)[:2, :2].T + _MIDDLE_IN_PORTRAIT
    ).astype(np.float32)
    colours = cv2.remap(
        data.astronaut()[..., ::-1].astype(np.float32),
        source[..., 0],
        source[..., 1],
        cv2.INTER_LINEAR,
    )
    strands = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 1, y.shape), (0, 0), 2, sigmaY=22)
    locks = np.array([42, 78, 100]) * (1 + 3.5 * strands - y / 300)[..., None]
    nape = np.clip((y - 16 - 30 * np.clip(np.abs(around) - 1.6, 0, 1)) / 6, 0, 1)
    colours += behind[..., None] * (locks + nape[..., None] * (0.88 * _SKIN - locks) - colours)
    hair = np.clip(
        np.maximum(-(y + 24), np.minimum(np.abs(x) - 43 + 99 * behind, 14 - y)) / 6, 0, 1
    )
    hair = np.maximum(hair, behind * (1 - nape))
    return (
        np.stack([x, y, z], axis=-1).reshape(-1, 3).astype(np.float32),
        colours.reshape(-1, 3),
        hair.reshape(-1, 1),
    )


@lru_cache(maxsize=256)
def _turned(yaw_deg: int, pitch_deg: int) -> np.ndarray:
    """Return, for each pixel, the model's nearest point, or -1."""
    points = _model()[0] @ angles.to_matrix(np.array([yaw_deg, pitch_deg, 0])).T.astype(np.float32)
    column, row = (points[:, :2] + SIDE / 2).astype(int).T
    nearest = np.full(SIDE * SIDE, -1)
    # Depth in the high bits and the point in the low, so that one maximum finds both.
    np.maximum.at(
        nearest,
        row * SIDE + column,
        (points[:, 2] + 200).astype(int) << 20 | np.arange(len(points)),
    )
    return np.where(nearest < 0, -1, nearest & (1 << 20) - 1).reshape(SIDE, SIDE).astype(np.int32)


@lru_cache(maxsize=32)
def _with_eyes(aside: int, lids: float) -> np.ndarray:
    """Return the model's colours, with the irises moved aside and the lids lowered by a share.

    The portrait's own eyes look into the lens, and seem to however the head is turned.
    """
    points, colours, _ = _model()
    x, y, z = points.T
    across, down = np.abs(x) - _EYE[0], y - _EYE[1]
    inside = np.clip(4 * (1 - np.hypot(across / _EYE_REACH[0], down / _EYE_REACH[1])), 0, 1) * (
        z > 0
    )
    moved = np.roll(colours.reshape(*_POINTS, 3), aside * _IRIS_STEPS, axis=1).reshape(-1, 3)
    painted = colours + inside[:, None] * (moved - colours)
    lashes = (2 * lids - 1) * _EYE_REACH[1] / 2 - (across / 7) ** 2
    lid = np.where((down < lashes - 1)[:, None], 0.85 * _SKIN, _LASHES)
    return painted + (inside * (down < lashes + 1.2) * (lids > 0))[:, None] * (lid - painted)


def render(
    yaw_deg: int, pitch_deg: int, hair_tint: tuple[float, float, float], asleep: bool = False
) -> np.ndarray:
    """Return premultiplied BGRA floats, `SIDE` px square. The eyes follow a large turn or nod."""
    aside = -int(np.sign(yaw_deg)) * (abs(yaw_deg) > 25)
    colours, hair = _with_eyes(aside, 1.0 if asleep else 0.8 * (pitch_deg < -20)), _model()[2]
    point = _turned(yaw_deg, pitch_deg)
    tinted = colours[point] * (1 + hair[point] * (np.array(hair_tint) - 1))
    return (
        np.dstack([tinted.clip(0, 255), np.ones(point.shape)]) * (point >= 0)[..., None]
    ).astype(np.float32)
