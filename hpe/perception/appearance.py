"""How a face, its hair and its shoulders look: whether they change, and their colours."""

from typing import NamedTuple

import cv2
import numpy as np

from hpe import boxes
from hpe.picture import Picture, logarithm
from hpe.schemas.observations import HISTOGRAM_BINS, HISTOGRAM_SHAPE

FACE_PX, BUST_PX = 24, 48
"""The sides of the patches that show a face, and a head with its shoulders."""
_BUST_FACES, _REACH_PX = 3, 4
_NOISE = 0.016
"""The detail, as a logarithm, that a plain surface has anyway."""

# Lengths are in faces, across and down from the face's centre.
_Y, _X = (np.mgrid[:BUST_PX, :BUST_PX] + 1 / 2) * _BUST_FACES / BUST_PX - _BUST_FACES / 2
_Y += _BUST_FACES / 8
_HEAD = np.hypot(_X / 0.6, (_Y + 0.1) / 0.72) <= 1
_HAIR = _HEAD & (np.hypot(_X / 0.36, _Y / 0.46) > 1)
_SHOULDERS = ~_HEAD & (np.hypot(_X / 1.15, (_Y - 1.1) / 0.6) <= 1)
_HAIR_AND_CLOTHES = np.array(
    [
        np.add.outer(np.linspace(-half_width, half_width, 8), 1j * np.linspace(top, bottom, 4))
        for half_width, top, bottom in ((0.24, -0.6, -0.42), (0.6, 0.66, 1))
    ]
).reshape(2, -1)
_CHEST_AND_BELLY = np.add.outer(np.linspace(0.1, 0.9, 16), 1j * np.linspace(-0.15, 0.15, 4))
"""Along and across the line from the shoulders to the hips, in lengths of it."""

_MEAN_GREY, _TINT_FLOOR = 110, 25
"""The room is taken to be this bright. The floor is there since a dark pixel's tint is noise."""
_LIGHTNESS_EDGES = np.geomspace(20, 220, HISTOGRAM_BINS - 1)
_TINT_EDGES = np.linspace(-0.21, 0.21, HISTOGRAM_BINS - 1)


class Patch(NamedTuple):
    """A square of a picture, reduced to its edges and texture, which no lamp or screen changes."""

    square: tuple[int, int, int]
    detail: np.ndarray

    @classmethod
    def at(cls, grey: np.ndarray, square: tuple[int, int, int], size: int) -> "Patch":
        pixels = logarithm(boxes.quick_square(grey, *square, size))
        return cls(square, pixels - cv2.blur(pixels, (7, 7)))

    @classmethod
    def of_face(cls, grey: np.ndarray, xywh: np.ndarray) -> "Patch":
        x, y, w, h = xywh.tolist()
        side = max(round((w + h) / 2), 2)
        return cls.at(grey, (round(x + (w - side) / 2), round(y + (h - side) / 2), side), FACE_PX)

    @classmethod
    def of_bust(cls, grey: np.ndarray, xywh: np.ndarray) -> "Patch":
        x, y, w, h = xywh.tolist()
        side = max(round(_BUST_FACES * max(w, h)), 2)
        square = round(x + (w - side) / 2), round(y + h / 2 - 3 * side / 8), side
        return cls.at(grey, square, BUST_PX)

    def again(self, grey: np.ndarray) -> "Patch":
        return self.at(grey, self.square, len(self.detail))

    def change(self, later: "Patch") -> float:
        """Return how much it changed, over how much detail it has."""
        detail = cv2.norm(later.detail, cv2.NORM_L1) + _NOISE * self.detail.size
        return cv2.norm(self.detail, later.detail, cv2.NORM_L1) / detail

    def largest_change(self, later: "Patch") -> float:
        """An eye that turns changes only a few pixels."""
        return cv2.norm(self.detail, later.detail, cv2.NORM_INF)

    def shift(self, later: "Patch") -> np.ndarray:
        """Return how far it moved in the picture's pixels, by one step of Lucas and Kanade's."""
        both = self.detail + later.detail
        dx, dy = (
            cv2.Sobel(both, cv2.CV_32F, *way, scale=1 / 16).ravel() for way in ((1, 0), (0, 1))
        )
        rows = np.array([dx, dy, (self.detail - later.detail).ravel()])
        (xx, xy, xt), (_, yy, yt) = (rows[:2] @ rows.T).tolist()
        scale = self.square[2] / len(both) / (xx * yy - xy * xy + _NOISE)
        return np.array([yy * xt - xy * yt, xx * yt - xy * xt]) * scale

    def own_pixels(self, earlier: list[np.ndarray]) -> np.ndarray:
        """Weigh each pixel by whether it varied in these pictures, as the person's do and the
        room's do not."""
        spread = cv2.blur(
            np.std([self.detail, *(self.again(g).detail for g in earlier)], 0), (3, 3)
        )
        return (
            np.minimum((spread + 1e-6) / (np.quantile(spread[_HAIR | _SHOULDERS], 0.7) + 1e-6), 1)
            ** 2
        )

    def match(self, later: "Patch", weights: np.ndarray) -> float:
        """Correlate two busts, by the better of the hair and the shoulders."""
        inner = np.s_[_REACH_PX:-_REACH_PX, _REACH_PX:-_REACH_PX]
        squared, scores = later.detail * later.detail, []
        for part in _HAIR, _SHOULDERS:
            mask = (part * weights)[inner].astype(np.float32)
            template, floor = self.detail[inner] * mask, _NOISE**2 * mask.sum() + 1e-9
            product = cv2.matchTemplate(later.detail, template, cv2.TM_CCORR)
            energy = np.maximum(cv2.matchTemplate(squared, mask, cv2.TM_CCORR), 0) + floor
            scores.append(
                (product / np.sqrt(energy * ((template * self.detail[inner]).sum() + floor))).max()
            )
        return float(max(scores))


def face_colours(
    picture: Picture, xywh: np.ndarray, roll_deg: np.ndarray, room_brightness: float
) -> np.ndarray:
    """Return, for each face, the histograms of its hair and of its clothes."""
    axes = xywh[:, 2:].max(axis=1) * np.exp(1j * np.radians(np.nan_to_num(roll_deg)))
    centres = boxes.centres(xywh) @ (1, 1j)
    points = centres[:, None, None] + axes[:, None, None] * _HAIR_AND_CLOTHES
    return _histograms(picture, points, room_brightness)


def body_colours(picture: Picture, trunk: np.ndarray, room_brightness: float) -> np.ndarray:
    """Return the same for the upper and the lower half of each trunk."""
    neck, hips = (trunk.reshape(-1, 2, 2) @ (1, 1j)).T[..., None, None]
    points = neck + (hips - neck) * _CHEST_AND_BELLY.reshape(2, -1)
    return _histograms(picture, points, room_brightness)


def _histograms(picture: Picture, points: np.ndarray, room_brightness: float) -> np.ndarray:
    """Take complex points, of shape (people, 2, samples). Each histogram sums to 255.

    Lightness is measured against the whole room, since a backdrop changes with the seat.
    """
    height, width = picture.grey.shape
    x, y = points.real.clip(0, width - 1).astype(int), points.imag.clip(0, height - 1).astype(int)
    gain = _MEAN_GREY / max(room_brightness, 1)
    grey = picture.grey[y, x] * gain
    tints = (picture.chroma[y // 2, x // 2] - 128.0) * (gain / (grey + _TINT_FLOOR))[..., None]
    red, blue = np.moveaxis(_TINT_EDGES.searchsorted(tints), -1, 0)
    bins = np.stack([_LIGHTNESS_EDGES.searchsorted(grey), blue, red], axis=2)
    shares = (bins[..., None] == np.arange(HISTOGRAM_BINS)).mean(axis=3)
    return np.rint(255 * shares).astype(np.uint8).reshape(-1, np.prod(HISTOGRAM_SHAPE))
