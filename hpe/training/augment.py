"""Paste faces into scenes, and degrade pictures as a cheap camera in a dim room does."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from hpe import angles, boxes
from hpe.training.material import Face

_NOISE = np.random.default_rng(0).standard_normal((512, 512), np.float32)
_LEVELS = np.arange(256, dtype=np.float32) / 255


@dataclass(frozen=True)
class Placed:
    """Where a face landed, and how it is turned there."""

    xywh: np.ndarray
    rotation: np.ndarray


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def random_roll(rng: Generator) -> float:
    """Most heads are upright; some lean, and some lie on a sofa."""
    kind = rng.random()
    if kind < 0.72:
        return rng.normal(0, 9)
    return rng.uniform(-45, 45) if kind < 0.89 else rng.uniform(-105, 105)


def _similarity(source: np.ndarray, target: np.ndarray, scale: float, roll: float) -> np.ndarray:
    matrix = cv2.getRotationMatrix2D((float(source[0]) - 0.5, float(source[1]) - 0.5), -roll, scale)
    matrix[:, 2] += target - source
    return matrix


def backdrop(rng: Generator, scenes: list[np.ndarray], side: int, max_zoom: float) -> np.ndarray:
    """Cut a square from a scene, at any scale and any way up."""
    scene = scenes[rng.integers(len(scenes))]
    extent = min(int(side / log_uniform(rng, 0.35, max_zoom)), *scene.shape)
    top, left = (rng.integers(length - extent + 1) for length in scene.shape)
    patch = scene[top : top + extent, left : left + extent]
    if extent > 2 * side:
        patch = cv2.pyrDown(patch)
    patch = cv2.resize(patch, (side, side))
    if rng.random() < 0.3:
        patch = np.rot90(patch, int(rng.integers(1, 4)))
    if rng.random() < 0.15:
        patch = 255 - patch
    if rng.random() < 0.12:  # a nearly plain wall
        patch = cv2.convertScaleAbs(patch, alpha=rng.uniform(0, 0.3), beta=rng.uniform(0, 200))
    return np.ascontiguousarray(patch[:, ::-1] if rng.random() < 0.5 else patch)


def _oval(rng: Generator, side: int, centre: np.ndarray, wh: np.ndarray, roll: float) -> np.ndarray:
    mask = np.zeros((side, side), np.uint8)
    cv2.ellipse(mask, (tuple(centre), tuple(wh), roll), 255, -1, cv2.LINE_AA)
    feather = 1 + 2 * int(rng.random() * wh.max() / 12)
    return cv2.blur(mask, (feather, feather))


def blend(canvas: np.ndarray, layer: np.ndarray, mask: np.ndarray) -> None:
    weight = mask.astype(np.float32) / 255
    canvas[:] = cv2.blendLinear(layer, canvas, weight, 1 - weight)


def paste(
    rng: Generator,
    canvas: np.ndarray,
    face: Face,
    centre: np.ndarray,
    size_px: float,
    roll: float,
    relit: bool = True,
) -> Placed:
    """Draw a face on a square canvas, with the longer side of its box `size_px` long."""
    side = len(canvas)
    image, matte, source = face.image, face.matte, boxes.centres(face.xywh)
    rotation = angles.to_matrix(face.angles_deg)
    wh = face.xywh[2:] * size_px / face.xywh[2:].max()
    cosine, sine = np.cos(np.radians(roll)), np.sin(np.radians(roll))
    bounds = np.hypot(wh * cosine, wh[::-1] * sine)
    wh, bounds = wh * size_px / bounds.max(), bounds * size_px / bounds.max()
    scale = wh[0] / face.xywh[2]
    while scale < 0.55:  # warping alone would alias
        image, source, scale = cv2.pyrDown(image), (source + 0.5) / 2, scale * 2
        matte = cv2.pyrDown(matte) if matte.size else matte
    move = _similarity(source, centre, scale, roll)
    if rng.random() < 0.5:
        move[:, 2] += move[:, 0] * (2 * source[0] - 1)
        move[:, 0] *= -1
        rotation = angles.mirrored(rotation)
    layer = cv2.warpAffine(image, move, (side, side), borderMode=cv2.BORDER_REPLICATE)
    if matte.size and rng.random() < 0.85:
        mask = cv2.warpAffine(matte, move, (side, side))
    else:
        # The mask's position and slant are random, or its edge would leak the box and the roll.
        reach = rng.uniform(1.15, 2.0 if face.source == "fairface" else 2.8, 2)
        close = rng.random() < 0.4  # a bald head, a hood or a headscarf
        reach = rng.uniform((1.0, 0.9), (1.45, 1.2)) if close else reach
        middle = centre + rng.normal(0, 0.04, 2) * size_px * reach
        mask = _oval(rng, side, middle, wh * reach, roll + rng.normal(0, 20))
        if face.source == "fairface" and rng.random() < (0.2 if close else 0.6):
            _draw_hair_and_shoulders(rng, canvas, centre, wh, roll)
    blend(canvas, _relit(rng, layer, centre, size_px) if relit else layer, mask)
    return Placed(boxes.from_centres(centre, bounds), angles.about_axis(2, roll) @ rotation)


def _relit(rng: Generator, layer: np.ndarray, centre: np.ndarray, size_px: float) -> np.ndarray:
    if rng.random() < 0.5:
        layer = cv2.convertScaleAbs(layer, alpha=log_uniform(rng, 0.35, 1.5))
    return _lit_from_one_side(rng, layer, centre, size_px) if rng.random() < 0.15 else layer


def _lit_from_one_side(
    rng: Generator, layer: np.ndarray, centre: np.ndarray, size_px: float
) -> np.ndarray:
    """Imitate a lamp beside the sofa, which lights one cheek and leaves the other dark."""
    bearing, steps = rng.normal(0, 0.6) + np.pi * rng.integers(2), np.arange(len(layer))
    across = (steps - centre[0]) * np.cos(bearing) + (steps[:, None] - centre[1]) * np.sin(bearing)
    lit = 0.5 + 0.5 * np.tanh(across / size_px * rng.uniform(2, 9) + rng.normal(0, 0.7))
    shade = rng.uniform(0.1, 0.5)
    return cv2.convertScaleAbs(layer * (shade + (rng.uniform(1, 1.8) - shade) * lit))


def _draw_hair_and_shoulders(
    rng: Generator, canvas: np.ndarray, centre: np.ndarray, wh: np.ndarray, roll: float
) -> None:
    down = np.array([-np.sin(np.radians(roll)), np.cos(np.radians(roll))]) * wh[1]
    shoulders = (tuple(centre + 1.3 * down), tuple(wh * (rng.uniform(2.2, 3.4), 1.5)), roll)
    hair = (tuple(centre - 0.12 * down), tuple(wh * rng.uniform(1.2, 1.55, 2)), roll)
    cv2.ellipse(canvas, shoulders, int(rng.integers(256)), -1, cv2.LINE_AA)
    cv2.ellipse(canvas, hair, int(255 * rng.random() ** 2.5), -1, cv2.LINE_AA)


def cover(
    rng: Generator, canvas: np.ndarray, scenes: list[np.ndarray], centre: np.ndarray, wh: np.ndarray
) -> None:
    """Occlude an oval region with a plain or patterned object."""
    side = len(canvas)
    if rng.random() < 0.4:
        thing = np.full_like(canvas, rng.integers(256))
    else:
        thing = backdrop(rng, scenes, side, 4)
    blend(canvas, thing, _oval(rng, side, centre, wh, rng.uniform(0, 180)))


def cover_partly(
    rng: Generator, canvas: np.ndarray, scenes: list[np.ndarray], xywh: np.ndarray
) -> None:
    """A hand, a cup or a neighbour hides up to a third of a face, more often its lower half."""
    bearing = rng.normal(np.pi / 2, 1.4)
    offset = np.array([np.cos(bearing), np.sin(bearing)]) * xywh[2:] * rng.uniform(0.18, 0.55)
    cover(rng, canvas, scenes, boxes.centres(xywh) + offset, xywh[2:] * rng.uniform(0.3, 0.85, 2))


def spoil(rng: Generator, image: np.ndarray) -> np.ndarray:
    """Blur, relight, add sensor noise and compress."""
    height, width = image.shape
    # A tiny crop that is blurred too would teach that any blob is a face.
    if rng.random() < 0.25 and height >= 24:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 0.9), sigmaY=rng.uniform(0.3, 0.9))
    dim = rng.random() < 0.4
    gain = log_uniform(rng, 0.15, 0.6) if dim else rng.uniform(0.6, 1.25)
    # Under infrared light skin is pale and flat, which the low gammas imitate.
    curve = 255 * gain * _LEVELS ** log_uniform(rng, 0.55, 1.5) + rng.random() ** 3 * 30
    pixels: np.ndarray = cv2.LUT(image, curve.astype(np.float32))
    if rng.random() < 0.4:
        pixels *= cv2.resize(rng.uniform(0.55, 1.2, (3, 3)).astype(np.float32), (width, height))
    top, left = rng.integers(512 - height), rng.integers(512 - width)
    pixels += _NOISE[top : top + height, left : left + width] * np.float32(rng.random() ** 2 * 3.5)
    image = cv2.convertScaleAbs(np.maximum(pixels, 0))
    if rng.random() < 0.35:
        image = compressed(image, int(rng.integers(65 if dim or height < 24 else 30, 92)))
    return image


def compressed(image: np.ndarray, quality: int) -> np.ndarray:
    packed = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(packed, cv2.IMREAD_GRAYSCALE))
