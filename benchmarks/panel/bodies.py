"""Draw a clothed body that sits, stands up and walks, and the cushion that it may hold up.

Lengths are in units of `UNIT_FACES` face heights, from the middle of the face, with y downwards.
"""

from dataclasses import dataclass

import cv2
import numpy as np

UNIT_FACES, UNIT_PX = 0.75, 40
LEFT, TOP, WIDTH, HEIGHT = -2.2, -1.0, 4.4, 9.4
"""The canvas."""
RISE = 1.5
"""How many face heights higher the head is when standing."""

Point = tuple[float, float]


@dataclass(frozen=True)
class Outfit:
    shirt: np.ndarray
    """The cloth, as an image of the canvas's size. So are the others."""
    trousers: np.ndarray
    skin: np.ndarray
    cushion: np.ndarray
    breadth: float
    long_sleeves: bool


def outfit(rng: np.random.Generator, skin: np.ndarray) -> Outfit:
    shirt = rng.uniform(35, 170) + rng.uniform(-35, 55, 3)
    trousers = rng.uniform(35, 85) * np.array([rng.uniform(1, 1.5), 1.05, 0.9])
    return Outfit(
        _cloth(rng, shirt, folds=0.1, stripes=rng.choice([0, 0, 0.18])),
        _cloth(rng, trousers, folds=0.12, stripes=0),
        _cloth(rng, skin, folds=0.02, stripes=0),
        _cloth(rng, rng.uniform(60, 190, 3), folds=0.08, stripes=0.1),
        rng.uniform(0.95, 1.15),
        bool(rng.integers(2)),
    )


def _cloth(
    rng: np.random.Generator, colour: np.ndarray, folds: float, stripes: float
) -> np.ndarray:
    shape = round(HEIGHT * UNIT_PX), round(WIDTH * UNIT_PX)
    creases = cv2.GaussianBlur(rng.standard_normal(shape), (0, 0), 2.5, sigmaY=7)
    bands = np.sign(np.sin(np.arange(shape[0])[:, None] / 2.5 + creases / creases.std() / 3))
    shade = 1 + folds * creases / creases.std() + stripes * bands
    return (shade[..., None] * colour).astype(np.float32)


def _pixels(points: list[Point]) -> np.ndarray:
    return np.round((np.array(points) - (LEFT, TOP)) * UNIT_PX).astype(np.int32)


def _paint(canvas: np.ndarray, cloth: np.ndarray, outline: list[Point], thickness: float) -> None:
    """Paint a limb (two points) or a rounded polygon, shaded at its edge to look round."""
    mask = np.zeros(canvas.shape[:2], np.uint8)
    cv2.fillPoly(mask, [_pixels(outline)], (255,))
    cv2.polylines(mask, [_pixels(outline)], True, (255,), round(thickness * UNIT_PX), cv2.LINE_AA)
    left, top, width, height = cv2.boundingRect(mask)
    box = np.s_[top : top + height, left : left + width]
    depth = cv2.distanceTransform(mask, cv2.DIST_L2, 3)[box][..., None] / UNIT_PX
    colour = cloth[box] * (1.05 - 0.4 * np.exp(-depth / 0.13))
    alpha = mask[box][..., None] / np.float32(255)
    canvas[box] += alpha * (np.dstack([colour, np.ones_like(alpha)]) - canvas[box])


def _between(first: Point, second: Point, share: float) -> Point:
    return first[0] + share * (second[0] - first[0]), first[1] + share * (second[1] - first[1])


def _arm(canvas: np.ndarray, clothes: Outfit, shoulder: Point, elbow: Point, hand: Point) -> None:
    wrist = _between(elbow, hand, 0.8)
    _paint(canvas, clothes.skin, [shoulder, elbow], 0.42)
    _paint(canvas, clothes.skin, [elbow, wrist], 0.34)
    _paint(canvas, clothes.skin, [wrist, hand], 0.38)
    cuff = elbow if clothes.long_sleeves else _between(shoulder, elbow, 0.5)
    _paint(canvas, clothes.shirt, [shoulder, cuff], 0.54)
    if clothes.long_sleeves:
        _paint(canvas, clothes.shirt, [elbow, _between(elbow, hand, 0.62)], 0.45)


def body(clothes: Outfit, upright: float, stride: float, lifted: float) -> np.ndarray:
    """Return what lies behind the head, as premultiplied BGRA.

    `upright` runs from seated (0) to standing (1), `stride` from -1 to 1 with the legs' swing, and
    `lifted` from hands in the lap (0) to hands holding a cushion before the face (1).
    """
    canvas = np.zeros((*clothes.shirt.shape[:2], 4), np.float32)
    half = clothes.breadth * (0.85 - 0.15 * upright)
    for side in (-1, 1):
        swing = side * stride
        knee = _between((0.62 * side, 4.0), (0.36 * side + 0.45 * swing, 5.6), upright)
        ankle = _between((0.55 * side, 5.75), (0.32 * side + 0.95 * swing, 7.75), upright)
        _paint(canvas, clothes.trousers, [knee, ankle], 0.56)
        _paint(
            canvas, 0.5 * clothes.trousers, [ankle, (ankle[0] + 0.2 * side, ankle[1] + 0.25)], 0.4
        )
        _paint(canvas, clothes.trousers, [(0.42 * side, 3.6), knee], 0.8)
    flank = [(0.25, 0.9), (half, 1.2), (0.8 * half, 2.3), (0.78 * half, 3.25)]
    _paint(canvas, clothes.shirt, flank + [(-x, y) for x, y in flank[::-1]], 0.36)
    _paint(canvas, 0.7 * clothes.shirt, [(0, 0.78), (0, 0.8)], 0.7)
    _paint(canvas, 0.85 * clothes.skin, [(0, 0.2), (0, 0.76)], 0.56)
    for side in (-1, 1):
        swing = -side * stride
        elbow = (side * (half + 0.28) + 0.2 * swing, 2.6 - 0.6 * lifted)
        hand = _between((0.35 * side, 3.55), (side * (half + 0.25) + 0.6 * swing, 4.1), upright)
        hand = _between(hand, (0.7 * side, 0.65), lifted)
        _arm(canvas, clothes, (side * half, 1.3), elbow, hand)
    return canvas


def cushion(clothes: Outfit, lifted: float) -> np.ndarray:
    """Return what lies before the head. Fully lifted, it leaves only the hair in view."""
    canvas = np.zeros((*clothes.shirt.shape[:2], 4), np.float32)
    y = 2.8 - 2.6 * lifted
    corners = [(-0.6, y - 0.55), (0.6, y - 0.55), (0.6, y + 0.5), (-0.6, y + 0.5)]
    _paint(canvas, clothes.cushion, corners, 0.4)
    for side in (-1, 1):
        _paint(canvas, clothes.skin, [(0.72 * side, y + 0.2), (0.74 * side, y + 0.5)], 0.32)
    return canvas
