"""A head and its shoulders at a fixed scale, so that tracking costs the same for any face."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from hpe import boxes
from hpe.parameters import APPEARANCE, TRACKING
from hpe.picture import Picture

SIZE = 96
FACE_PX = 32
FACE_CENTRE = np.array([48, 36], float)


@dataclass(frozen=True)
class Window:
    """A square of the picture. It stays put while the face is near its place in it."""

    left: int
    top: int
    side: int

    @classmethod
    def around(cls, xywh: np.ndarray) -> "Window":
        side = max(24, round(max(xywh[2:]) * SIZE / FACE_PX / 8) * 8)
        left, top = np.rint((boxes.centres(xywh) - FACE_CENTRE * side / SIZE) / 2).astype(int) * 2
        return cls(int(left), int(top), side)

    @property
    def scale(self) -> float:
        """Pixels of the picture for each of the window."""
        return self.side / SIZE

    @property
    def face_px(self) -> float:
        return FACE_PX * self.scale

    @cached_property
    def _corner(self) -> np.ndarray:
        return np.array([self.left, self.top, 0.0, 0.0])

    def inside(self, xywh: np.ndarray) -> np.ndarray:
        return (xywh - self._corner) / self.scale

    def outside(self, xywh: np.ndarray) -> np.ndarray:
        return xywh * self.scale + self._corner

    def suits(self, xywh: np.ndarray) -> bool:
        x, y, w, h = self.inside(xywh).tolist()
        off = max(abs(x + w / 2 - FACE_CENTRE[0]), abs(y + h / 2 - FACE_CENTRE[1]))
        least, most = TRACKING.window_size_ratios
        return off < TRACKING.max_off_centre_faces * FACE_PX and least < max(w, h) / FACE_PX < most

    def view(self, picture: Picture) -> "Surroundings":
        grey = boxes.quick_square(picture.grey, self.left, self.top, self.side, SIZE)
        # Bringing every view to one brightness keeps flicker from passing for motion.
        gain = min(APPEARANCE.max_gain, APPEARANCE.mean_grey / max(1.0, cv2.mean(grey)[0]))
        return Surroundings(cv2.convertScaleAbs(grey, alpha=gain), gain, self, picture.chroma)


@dataclass(frozen=True)
class Surroundings:
    """What a window shows in one picture, at a standard brightness."""

    grey: np.ndarray
    gain: float
    window: Window
    whole_chroma: np.ndarray

    @cached_property
    def chroma(self) -> np.ndarray:
        halves = self.window.left // 2, self.window.top // 2, self.window.side // 2, SIZE // 2
        chroma = boxes.quick_square(self.whole_chroma, *halves, smooth=False)
        return cv2.addWeighted(chroma, self.gain, chroma, 0, 128 * (1 - self.gain))

    @cached_property
    def half(self) -> np.ndarray:
        return cv2.resize(self.grey, (SIZE // 2, SIZE // 2), interpolation=cv2.INTER_AREA)

    @cached_property
    def detail(self) -> np.ndarray:
        """Edges and texture at half size, without the shading that a lamp or the screen changes."""
        pixels = self.half.astype(np.float32)
        return pixels - cv2.blur(pixels, (APPEARANCE.detail_px, APPEARANCE.detail_px))

    def lit_like(self, other: "Surroundings") -> "Surroundings":
        """Give each row the other view's light. A lamp's flicker rolls through a picture in bands,
        which would pass for motion; a head, being narrower than the view, hardly moves a median."""
        ratios = (other.half[:, 1::4] + np.float32(1)) / (self.half[:, 1::4] + np.float32(1))
        middle = np.sort(ratios, axis=1)[:, ratios.shape[1] // 2, None]
        gains = cv2.blur(middle, (1, 3))
        if np.ptp(gains) < APPEARANCE.min_banding:
            return self
        relit = cv2.multiply(self.grey, cv2.resize(gains, (SIZE, SIZE)), dtype=cv2.CV_8U)
        return replace(self, grey=relit)

    def face(self, xywh: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the grey and the chroma of a box, both at half size."""
        part = half_size_part(xywh)
        return self.half[part], self.chroma[part]


def half_size_part(xywh: np.ndarray) -> tuple[slice, slice]:
    x, y, w, h = (xywh / 2).tolist()
    left, top = (min(max(round(edge), 0), SIZE // 2 - 4) for edge in (x, y))
    return np.s_[top : top + max(4, round(h)), left : left + max(4, round(w))]
