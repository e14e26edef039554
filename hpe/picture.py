"""One upright picture, as every vision stage takes it, and its local binary patterns."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from hpe import boxes

WINDOW_PX, WINDOW_FACES = 96, 3
_LOGARITHM = np.log(np.arange(256, dtype=np.float32) + 12)
_NEIGHBOURS = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))


@dataclass(frozen=True)
class Picture:
    """Planes as a decoder gives them, so that only the stages that need BGR pay for it."""

    grey: np.ndarray
    chroma: np.ndarray
    """Cr and Cb as two channels, at half the size of `grey`."""

    @classmethod
    def from_bgr(cls, bgr: np.ndarray) -> "Picture":
        planes = cv2.cvtColor(bgr, cv2.COLOR_BGR2YCrCb)
        half = ((bgr.shape[1] + 1) // 2, (bgr.shape[0] + 1) // 2)
        chroma = cv2.resize(planes, half, interpolation=cv2.INTER_AREA)[..., 1:]
        return cls(np.ascontiguousarray(planes[..., 0]), np.ascontiguousarray(chroma))

    @classmethod
    def from_grey(cls, grey: np.ndarray) -> "Picture":
        return cls(
            grey, np.full(((len(grey) + 1) // 2, (grey.shape[1] + 1) // 2, 2), 128, np.uint8)
        )

    @cached_property
    def bgr(self) -> np.ndarray:
        chroma = cv2.resize(self.chroma, self.grey.shape[::-1])
        return cv2.cvtColor(cv2.merge([self.grey, chroma]), cv2.COLOR_YCrCb2BGR)

    def halved(self) -> "Picture":
        grey = boxes.halved(self.grey)
        size = (grey.shape[1] + 1) // 2, (len(grey) + 1) // 2
        # A decoder's planes lie apart, and OpenCV would first interleave them, slowly.
        return Picture(grey, cv2.merge([cv2.resize(self.chroma[..., n], size) for n in (0, 1)]))

    def turned(self, clockwise_deg: int) -> "Picture":
        """By 90, 180 or 270 degrees."""
        code = (cv2.ROTATE_90_CLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_COUNTERCLOCKWISE)
        turn = code[clockwise_deg // 90 - 1]
        return Picture(cv2.rotate(self.grey, turn), cv2.rotate(self.chroma, turn))

    def part(self, xywh: np.ndarray) -> tuple["Picture", np.ndarray]:
        """Return what the picture has of a box, without copying, and that part's corner."""
        left, top = corner = np.maximum(xywh[:2], 0).astype(int) // 2 * 2
        right, bottom = np.maximum(xywh[:2] + xywh[2:], corner + 2).astype(int) // 2 * 2
        chroma = self.chroma[top // 2 : bottom // 2, left // 2 : right // 2]
        return Picture(self.grey[top:bottom, left:right], chroma), corner


class Window(NamedTuple):
    """A square around a face, seen at a fixed scale, so that any face costs the same."""

    left: int
    top: int
    side: int

    @classmethod
    def around(cls, xywh: np.ndarray) -> "Window":
        side = max(24, round(max(xywh[2:]) * WINDOW_FACES / 8) * 8)
        left, top = np.rint((boxes.centres(xywh) - side / 2) / 2).astype(int) * 2
        return cls(int(left), int(top), side)

    def inside(self, xywh: np.ndarray) -> np.ndarray:
        return np.asarray((xywh - (self.left, self.top, 0, 0)) * WINDOW_PX / self.side)

    def outside(self, xywh: np.ndarray) -> np.ndarray:
        return np.add(xywh * self.side / WINDOW_PX, (self.left, self.top, 0, 0))

    def view(self, picture: Picture) -> Picture:
        halves = (length // 2 for length in (*self, WINDOW_PX))
        return Picture(
            boxes.quick_square(picture.grey, *self, WINDOW_PX),
            boxes.quick_square(picture.chroma, *halves),
        )


def logarithm(grey: np.ndarray) -> np.ndarray:
    """A change of light only shifts this. Some levels are added, as shadows are mostly noise."""
    return cv2.LUT(grey, _LOGARITHM)


def lbp_codes(grey: np.ndarray) -> np.ndarray:
    """Wu 2015, appendix D.1: each inner pixel against its eight neighbours, as one byte."""
    height, width = len(grey) - 2, grey.shape[1] - 2
    around = np.array([grey[y : y + height, x : x + width] for y, x in _NEIGHBOURS])
    bits = (around >= grey[1:-1, 1:-1]).view(np.uint8)
    return np.einsum("b,byx->yx", 1 << np.arange(8, dtype=np.uint8), bits)
