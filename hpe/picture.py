"""One upright picture, as every vision stage takes it, and its local binary patterns."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from hpe import boxes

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
        return Picture(
            grey, cv2.resize(self.chroma, ((grey.shape[1] + 1) // 2, (len(grey) + 1) // 2))
        )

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


def lbp_codes(grey: np.ndarray) -> np.ndarray:
    """Wu 2015, appendix D.1: each inner pixel against its eight neighbours, as one byte."""
    height, width = len(grey) - 2, grey.shape[1] - 2
    around = np.array([grey[y : y + height, x : x + width] for y, x in _NEIGHBOURS])
    bits = (around >= grey[1:-1, 1:-1]).view(np.uint8)
    return np.einsum("b,byx->yx", 1 << np.arange(8, dtype=np.uint8), bits)
