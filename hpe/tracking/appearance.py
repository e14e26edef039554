"""Compare hair and shoulders over time, and measure their colours."""

import cv2
import numpy as np

from hpe.parameters import APPEARANCE, BODY_SEARCH
from hpe.picture import Picture
from hpe.schemas.observations import HISTOGRAM_BINS
from hpe.tracking.window import FACE_CENTRE, FACE_PX, SIZE, Surroundings


def _ellipse(down: float, half_width: float, half_height: float) -> np.ndarray:
    """A mask for `Surroundings.detail`; the lengths are in heights of the face, from its centre."""
    y, x = (np.mgrid[: SIZE // 2, : SIZE // 2] * 2 + 1 - FACE_CENTRE[::-1, None, None]) / FACE_PX
    return (np.hypot(x / half_width, (y - down) / half_height) <= 1).astype(np.uint8)


def _grid(half_width: float, top: float, bottom: float, across: int) -> np.ndarray:
    """Points to sample: across and down from the face's centre, in heights of the face."""
    x, y = np.meshgrid(np.linspace(-half_width, half_width, across), np.linspace(top, bottom, 4))
    return np.column_stack([x.ravel(), y.ravel()])


FACE, HEAD = _ellipse(*APPEARANCE.face), _ellipse(*APPEARANCE.head)
SHOULDERS = _ellipse(*APPEARANCE.shoulders) & ~HEAD
BODY = (HEAD | SHOULDERS) & ~FACE
_PARTS = [(mask, APPEARANCE.noise * int(mask.sum())) for mask in (FACE, BODY)]

_LIGHTNESS_EDGES = np.geomspace(*APPEARANCE.lightness_range, HISTOGRAM_BINS - 1)
_TINT_EDGES = np.linspace(-APPEARANCE.max_tint, APPEARANCE.max_tint, HISTOGRAM_BINS - 1)
_HAIR, _CLOTHES = _grid(*APPEARANCE.hair, across=7), _grid(*APPEARANCE.clothes, across=11)
_TINY = 1e-6


def changes(before: Surroundings, after: Surroundings) -> tuple[float, float]:
    """Return how much the face and the body changed, each over how much detail it has."""
    face, body = (
        cv2.norm(before.detail, after.detail, cv2.NORM_L1, mask)
        / (cv2.norm(after.detail, cv2.NORM_L1, mask) + noise)
        for mask, noise in _PARTS
    )
    return face, body


def colours(
    view: Surroundings, xywh: np.ndarray, roll_deg: float, room_brightness: float
) -> np.ndarray:
    """Return histograms of hair and clothes, of `HISTOGRAM_SHAPE` but flat; each sums to 255."""
    cosine, sine = np.cos(np.radians(roll_deg)), np.sin(np.radians(roll_deg))
    turn = np.array([[cosine, sine], [-sine, cosine]]) * xywh[2:].max()
    histograms = []
    for offsets in (_HAIR, _CLOTHES):
        points = (xywh[:2] + xywh[2:] / 2 + offsets @ turn) / 2
        x, y = np.clip(points, 0, SIZE // 2 - 1).astype(int).T
        # The window's gain cancels in the tints, and is taken out of the lightness.
        histograms += _histograms(view.half[y, x], view.chroma[y, x], view.gain * room_brightness)
    return np.concatenate(histograms)


def body_colours(picture: Picture, xywh: np.ndarray, room_brightness: float) -> np.ndarray:
    """Return the same for the upper and the lower half of the middle of a body's box."""
    inset = np.array(BODY_SEARCH.colours_inset)
    shares = np.mgrid[:8, :8][::-1].reshape(2, -1).T / 7
    points = xywh[:2] + (inset + shares * (1 - 2 * inset)) * xywh[2:]
    x, y = np.clip(points, 0, np.array(picture.grey.shape[::-1]) - 1).astype(int).T
    halves = zip(
        np.split(picture.grey[y, x], 2), np.split(picture.chroma[y // 2, x // 2], 2), strict=True
    )
    return np.concatenate([h for half in halves for h in _histograms(*half, room_brightness)])


def _histograms(grey: np.ndarray, chroma: np.ndarray, room_brightness: float) -> list[np.ndarray]:
    """Lightness is measured against the whole room, since a backdrop changes with the seat."""
    red, blue = ((chroma.astype(float) - 128) / (grey[:, None] + float(APPEARANCE.tint_floor))).T
    lightness = grey * (APPEARANCE.mean_grey / max(room_brightness, 1))
    counts = (
        np.bincount(np.searchsorted(edges, values), minlength=HISTOGRAM_BINS)
        for values, edges in (
            (lightness, _LIGHTNESS_EDGES),
            (blue, _TINT_EDGES),
            (red, _TINT_EDGES),
        )
    )
    return [np.rint(count * 255 / len(grey)).astype(np.uint8) for count in counts]


class Likeness:
    """How a person last looked, and which pixels are theirs: those that move with them."""

    def __init__(self, view: Surroundings) -> None:
        self._last = view
        self._mean = view.detail.copy()
        self._variance = np.zeros_like(self._mean)
        self._templates: list[tuple[np.ndarray, np.ndarray, float, float]] = []

    def learn(self, view: Surroundings) -> None:
        self._last, self._templates = view, []
        deviation = view.detail - self._mean
        cv2.accumulateWeighted(view.detail, self._mean, APPEARANCE.memory)
        cv2.accumulateWeighted(deviation * deviation, self._variance, APPEARANCE.memory)

    def _template(self, part: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, float]:
        spread = np.sqrt(cv2.blur(self._variance, (3, 3))) + _TINY
        ranked = np.sort(spread[BODY > 0])
        theirs = (
            np.minimum(spread / ranked[int(APPEARANCE.full_weight_quantile * len(ranked))], 1) ** 2
        )
        reach = APPEARANCE.reach_px
        inner = np.s_[reach:-reach, reach:-reach]
        weights, detail = (theirs * part)[inner].copy(), self._last.detail[inner]
        floor = max(APPEARANCE.noise**2 * float(weights.sum()), _TINY)
        return detail * weights, weights, float((detail * detail * weights).sum()) + floor, floor

    def match(self, view: Surroundings) -> float:
        """Correlate a view with the person, by the better of their head and their shoulders."""
        self._templates = self._templates or [self._template(p) for p in (HEAD & ~FACE, SHOULDERS)]
        squared, scores = view.detail * view.detail, []
        for template, weights, own_energy, floor in self._templates:
            product = cv2.matchTemplate(view.detail, template, cv2.TM_CCORR)
            energy = np.maximum(cv2.matchTemplate(squared, weights, cv2.TM_CCORR), 0) + floor
            scores.append(float((product / np.sqrt(energy * own_energy)).max()))
        return max(scores)
