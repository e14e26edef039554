"""Rendered people and rooms, kept as pictures, that a script can place and turn at no cost.

`shipped_renders` draws them. Tests and hours of benchmark footage then need no renderer.
"""

from functools import cache, lru_cache
from pathlib import Path

import cv2
import numpy as np

from hpe import boxes

FOLDER = Path(__file__).with_name("renders")
FACE_PX, SIDE, ROOMS = 80, 160, 3
BODY, EYES_AT = (272, 416), (136, 88)
_FACE_BELOW_EYES = 8


@cache
def poses(look: int) -> list[tuple[int, int, bool]]:
    """Yaw, pitch and closed eyes. The first two people also have the poses of Pointing'04."""
    turns = [(yaw, 0, False) for yaw in (*range(-64, 65, 8), 80, 170)]
    nods = [
        (yaw, pitch, False) for yaw in range(0, 61, 10) for pitch in (-45, -25, -12, 12, 25, 45)
    ]
    return [
        *turns,
        (0, -14, False),
        (0, -32, False),
        (0, 0, True),
        (0, -14, True),
        *nods * (look < 2),
    ]


@cache
def _read(name: str) -> np.ndarray:
    return cv2.imread(str(FOLDER / f"{name}.webp"), cv2.IMREAD_UNCHANGED)


def _premultiplied(bgra: np.ndarray) -> np.ndarray:
    alpha = bgra[..., 3:] / np.float32(255)
    return np.dstack([bgra[..., :3] * alpha, alpha])


def room(rng: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    return boxes.resized(_read(f"room{rng.integers(ROOMS)}"), size).astype(np.float32)


def head(look: int, yaw_deg: float, pitch_deg: float, asleep: bool = False) -> np.ndarray:
    """Return the head and shoulders in the nearest pose, as premultiplied BGRA."""
    apart = (np.array(poses(look)) - (yaw_deg, pitch_deg, asleep)) * (1, 1, 100)
    return _premultiplied(_read(f"heads{look}")[SIDE * np.abs(apart).sum(axis=1).argmin() :][:SIDE])


@lru_cache(maxsize=600)
def figure(
    look: int, yaw_deg: int, pitch_deg: int, face_px: int, asleep: bool = False
) -> np.ndarray:
    """Return a seated person as premultiplied BGRA."""
    whole, (left, top) = _premultiplied(_read(f"body{look}")), np.array(EYES_AT) - SIDE // 2
    whole[top : top + SIDE, left : left + SIDE] = head(look, yaw_deg, pitch_deg, asleep)
    return boxes.resized(
        whole, (round(BODY[0] * face_px / FACE_PX), round(BODY[1] * face_px / FACE_PX))
    )


def paste(frame: np.ndarray, person: np.ndarray, x: float, y: float, roll_deg: float = 0) -> None:
    """Put the middle of the head at (x, y), to a fraction of a pixel."""
    middle = np.add(EYES_AT, (0, _FACE_BELOW_EYES)) * len(person) / BODY[1]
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
