"""Turn decoded frames into upright, square-pixel pictures of one size."""

from fractions import Fraction

import cv2
import numpy as np
from av.video.frame import VideoFrame
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, VideoReformatter

from hpe.picture import Picture
from hpe.video.container import refuse_oversize

_TURNS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}
_BLEND_FIELDS = np.array([[0.25], [0.5], [0.25]], np.float32)


def _pixels(plane: VideoPlane) -> np.ndarray:
    rows = np.asarray(plane, np.uint8).reshape(-1, abs(plane.line_size))
    return rows[: plane.height, : plane.width]


class Uprighter:
    """The first frame sets the size; later ones are scaled to it, so that places stay put."""

    def __init__(self, first: VideoFrame, pixel_aspect: Fraction | None, max_side_px: int) -> None:
        width, height = round(first.width * (pixel_aspect or 1)), first.height
        refuse_oversize(width, height)
        reduction = max(1, max(width, height) / max_side_px)
        self._size = max(2, round(width / reduction)), max(2, round(height / reduction))
        self._quarter_turns = round(first.rotation / 90) % 4
        self._reformatter = VideoReformatter()
        self.full_size = (height, width) if self._quarter_turns % 2 else (width, height)
        self.to_full_size = width / self._size[0]

    def __call__(self, frame: VideoFrame) -> Picture:
        interlaced = frame.interlaced_frame
        if frame.format.name not in ("yuv420p", "yuvj420p") or frame.planes[0].line_size < 0:
            frame = self._reformatter.reformat(
                frame, format="yuv420p", dst_color_range=ColorRange.MPEG, threads=1
            )
        grey, blue, red = map(_pixels, frame.planes)
        if interlaced:
            grey = cv2.filter2D(grey, -1, _BLEND_FIELDS)
        if frame.format.name == "yuvj420p" or frame.color_range == ColorRange.JPEG:
            grey = grey.copy()
        else:
            grey = cv2.addWeighted(grey, 255 / 219, grey, 0, -16 * 255 / 219)
        half = (self._size[0] + 1) // 2, (self._size[1] + 1) // 2
        return Picture(self._fit(grey, self._size), self._fit(cv2.merge([red, blue]), half))

    def _fit(self, plane: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        if plane.shape[1::-1] != size:
            method = cv2.INTER_AREA if plane.shape[1] >= 1.5 * size[0] else cv2.INTER_LINEAR
            plane = cv2.resize(plane, size, interpolation=method)
        return cv2.rotate(plane, _TURNS[self._quarter_turns]) if self._quarter_turns else plane
