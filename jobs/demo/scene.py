"""Draw a living room and its viewers, and film them."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from pathlib import Path

import av
import cv2
import numpy as np

from hpe import boxes
from hpe.jobs.demo import head

_NECK, _TROUSERS = (135, 160, 196), (95, 68, 52)
_FIGURE = (420, 640)
_HEAD_AT = (210, 134)


@dataclass(frozen=True)
class Outfit:
    shirt: tuple[int, int, int]
    hair_tint: tuple[float, float, float] = (1, 1, 1)


OUTFITS = (
    Outfit((60, 70, 190)),
    Outfit((150, 110, 40), (0.5, 0.42, 0.4)),
    Outfit((90, 150, 70), (0.6, 0.75, 1.3)),
    Outfit((60, 190, 225), (1.5, 1.1, 0.95)),
)


def _rounded(
    image: np.ndarray, xyxy: Iterable[float], radius: float, colour: Iterable[float]
) -> None:
    left, top, right, bottom = (np.array(list(xyxy)) + radius * np.array([1, 1, -1, -1])).astype(
        int
    )
    corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    cv2.fillPoly(image, [corners], list(colour))
    cv2.polylines(image, [corners], True, list(colour), max(1, int(2 * radius)), cv2.LINE_AA)


def room(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    """A wall with a window, a shelf and a lamp, behind a sofa."""
    wall, sofa = rng.uniform(165, 205, 3), rng.uniform(70, 125, 3)
    image = np.full((720, 1280, 3), wall, np.uint8)
    image[640:] = (70, 100, 135)
    x = int(rng.uniform(90, 200))
    _rounded(image, (x, 50, x + 300, 290), 3, (240, 240, 240))
    for left, top in np.ndindex(2, 2):
        _rounded(
            image,
            np.array([x + 12, 62, x + 144, 164]) + np.tile([144 * left, 114 * top], 2),
            1,
            (150 + 20 * top, 95, 60),
        )
    _rounded(image, (690, 170, 1040, 182), 2, (55, 85, 120))
    for book in range(10):
        _rounded(
            image,
            (710 + 27 * book, rng.uniform(75, 115), 733 + 27 * book, 169),
            1,
            rng.uniform(50, 190, 3),
        )
    _rounded(image, (1186, 250, 1194, 660), 2, (50, 50, 55))
    cv2.fillPoly(
        image,
        [np.array([(1150, 160), (1230, 160), (1258, 265), (1122, 265)])],
        (190, 232, 250),
        cv2.LINE_AA,
    )
    _rounded(image, (110, 380, 1130, 700), 30, 0.75 * sofa)
    for left in (150, 466, 782):
        _rounded(image, (left, 360, left + 308, 600), 28, sofa)
    _rounded(image, (130, 600, 1110, 690), 22, 1.15 * sofa)
    y, x_grid = np.mgrid[:720, :1280]
    glow = 0.8 + 0.28 * np.exp(-np.hypot(x_grid - 1150, y - 220) / 650)
    return boxes.resized((image * glow[..., None]).astype(np.float32), size)


@lru_cache(maxsize=8)
def _body(outfit: Outfit) -> np.ndarray:
    body = np.zeros((*_FIGURE[::-1], 4), np.uint8)
    shirt, fold = (*outfit.shirt, 255), (*(0.72 * np.array(outfit.shirt)), 255)
    _rounded(body, (72, 232, 348, 490), 46, shirt)
    cv2.ellipse(body, (210, 262), (128, 54), 0, 0, 360, shirt, -1, cv2.LINE_AA)
    for x in (126, 294):
        cv2.line(body, (x, 310), (x, 480), fold, 4, cv2.LINE_AA)
        knee = 210 + 0.6 * (x - 210)
        _rounded(body, (knee - 47, 448, knee + 47, 636), 38, (*_TROUSERS, 255))
        cv2.ellipse(body, (x, 474), (34, 20), 0, 0, 360, (*_NECK, 255), -1, cv2.LINE_AA)
    cv2.ellipse(body, (210, 212), (42, 32), 0, 0, 180, fold, -1, cv2.LINE_AA)
    _rounded(body, (180, 130, 240, 232), 26, (*_NECK, 255))
    shade = 1.08 - 0.25 * np.linspace(-1, 1, _FIGURE[0])[:, None] ** 2
    return (body * np.where(np.arange(4) < 3, shade, 1 / 255)).astype(np.float32)


@lru_cache(maxsize=600)
def figure(
    outfit: Outfit, yaw_deg: int, pitch_deg: int, face_px: int, asleep: bool = False
) -> np.ndarray:
    """Return a seated person as premultiplied BGRA."""
    whole, face = _body(outfit).copy(), head.render(yaw_deg, pitch_deg, outfit.hair_tint, asleep)
    left, top = np.array(_HEAD_AT) - head.SIDE // 2
    place = whole[top : top + head.SIDE, left : left + head.SIDE]
    place[:] = face + place * (1 - face[..., 3:])
    scale = face_px / head.FACE_HEIGHT
    return boxes.resized(whole, (round(_FIGURE[0] * scale), round(_FIGURE[1] * scale)))


def paste(frame: np.ndarray, person: np.ndarray, x: float, y: float, roll_deg: float = 0) -> None:
    """Put the middle of the head at (x, y), to a fraction of a pixel."""
    middle = np.array(_HEAD_AT) * len(person) / _FIGURE[1]
    move = cv2.getRotationMatrix2D(middle.tolist(), -roll_deg, 1)
    move[:, 2] += (x, y) - middle
    corners = (
        np.array([(0, 0, 1), (1, 0, 1), (0, 1, 1), (1, 1, 1)]) * (*person.shape[1::-1], 1) @ move.T
    )
    left, top = np.maximum(corners.min(axis=0), 0).astype(int)
    right, bottom = np.maximum(corners.max(axis=0), 0).astype(int)
    place = frame[top:bottom, left:right]
    if place.size:
        move[:, 2] -= (left, top)
        layer = cv2.warpAffine(person, move, place.shape[1::-1])
        place[:] = layer[..., :3] + place * (1 - layer[..., 3:])


def with_noise(rng: np.random.Generator, frames: Iterable[np.ndarray]) -> Iterable[np.ndarray]:
    """A picture without a sensor's noise is a frozen one."""
    noise = np.empty(0, np.float32)
    for frame in frames:
        if len(noise) < 2 * frame.size:
            noise = 2 * rng.standard_normal(2 * frame.size, np.float32)
        grain = noise[rng.integers(frame.size) :][: frame.size].reshape(frame.shape)
        yield cv2.add(frame, grain, dtype=cv2.CV_8U)


def film(path: Path, frames: Iterable[np.ndarray], fps: int) -> None:
    with av.open(str(path), "w") as output:
        options = {"crf": "21", "preset": "veryfast", "threads": "1"}
        stream = output.add_stream("libx264", rate=Fraction(fps), options=options)
        for index, bgr in enumerate(frames):
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = bgr.shape[:2]
            output.mux(stream.encode(av.VideoFrame.from_ndarray(bgr, "bgr24")))
        output.mux(stream.encode())
