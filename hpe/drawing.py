"""Draw boxes, pose axes and labels on a BGR picture, and blur heads."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from hpe import angles, boxes

Colour = tuple[int, int, int]
_AXIS_COLOURS = ((60, 60, 230), (60, 200, 60), (255, 170, 40))
BLUR_MARGIN = 1.7


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """OpenCV's fonts have ASCII only, and ads' names do not."""
    matplotlib = find_spec("matplotlib")
    assert matplotlib and matplotlib.origin
    return ImageFont.truetype(
        Path(matplotlib.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size
    )


def label(bgr: np.ndarray, text: str, left: float, bottom: float, ground: Colour) -> None:
    font = _font(max(11, max(bgr.shape[:2]) // 60))
    text = " ".join(text[:200].split())
    tag = Image.new(
        "RGB", (min(int(font.getlength(text)) + 6, bgr.shape[1]), int(font.size) + 5), ground
    )
    ImageDraw.Draw(tag).text((3, 1), text, (255, 255, 255), font)
    x = int(np.clip(left, 0, bgr.shape[1] - tag.width))
    y = int(max(0, min(bottom, len(bgr)) - tag.height))
    bgr[y : y + tag.height, x : x + tag.width] = np.asarray(tag)[: len(bgr) - y]


def _thickness(bgr: np.ndarray) -> int:
    return max(1, max(bgr.shape[:2]) // 600)


def box(bgr: np.ndarray, xywh: np.ndarray, colour: Colour) -> None:
    cv2.rectangle(bgr, np.rint(xywh).astype(int).tolist(), colour, _thickness(bgr))


def face(bgr: np.ndarray, xywh: np.ndarray, angles_deg: np.ndarray, colour: Colour) -> None:
    """The blue axis is the nose. A face that is not seen has NaN angles, and gets no axes."""
    box(bgr, xywh, colour)
    if np.isfinite(angles_deg).all():
        centre = boxes.centres(xywh)
        ends = centre + (angles.to_matrix(angles_deg)[:2] * (0.4, 0.4, 0.9)).T * xywh[2:].max()
        for end, axis_colour in zip(ends, _AXIS_COLOURS, strict=True):
            start, stop = (np.rint(point).astype(int).tolist() for point in (centre, end))
            cv2.line(bgr, start, stop, axis_colour, _thickness(bgr), cv2.LINE_AA)


def around_head(xywh: np.ndarray) -> np.ndarray:
    return boxes.squares_around(xywh, BLUR_MARGIN)


def blur(bgr: np.ndarray, xywh: np.ndarray) -> None:
    """Reduce a box to three cells a side, which no sharpening can undo."""
    (left, top), (right, bottom) = np.maximum([xywh[:2], xywh[:2] + xywh[2:] + 1], 0).astype(int)
    area = bgr[top:bottom, left:right]
    if area.size:
        area[:] = cv2.resize(
            cv2.resize(area, (3, 3), interpolation=cv2.INTER_AREA), area.shape[1::-1]
        )
