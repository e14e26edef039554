"""Turn decoded frames into upright, square-pixel pictures of one size."""

from typing import SupportsFloat

import cv2
import numpy as np
from av.sidedata.sidedata import Type as SideData
from av.video.frame import VideoFrame
from av.video.plane import VideoPlane
from av.video.reformatter import ColorRange, VideoReformatter

from hpe.picture import Picture
from hpe.video.container import refuse_oversize

_BLEND_FIELDS = np.array([[0.25], [0.5], [0.25]], np.float32)
_CLOCKWISE = np.array([[0, -1], [1, 0]])
_UNSPECIFIED, _YCGCO = 2, 8
"""Codes of ITU-T H.273."""
_CO_CG_TO_CR_CB = np.array([[0.581, -0.837, 160.8], [-0.668, -0.662, 298.2]], np.float32)


def _pixels(plane: VideoPlane) -> np.ndarray:
    rows = np.asarray(plane, np.uint8).reshape(-1, abs(plane.line_size))
    return rows[: plane.height, : plane.width]


def _display_matrix(frame: VideoFrame) -> np.ndarray:
    """Return the turn and mirror that take a stored (x, y) to where it is shown."""
    tag = frame.side_data.get(SideData.DISPLAYMATRIX)
    if tag is None:
        return np.eye(2)
    matrix = np.asarray(tag).view(np.int32).reshape(3, 3)[:2, :2].T.astype(float)
    if not np.linalg.det(matrix):
        return np.eye(2)
    return matrix / np.linalg.norm(matrix, axis=0)  # FFmpeg reports the scale as pixel aspect


class Uprighter:
    """The first frame sets the size; later ones are scaled to it, so that places stay put."""

    def __init__(
        self,
        first: VideoFrame,
        pixel_aspect: SupportsFloat | None,
        max_side_px: int,
        rotation_deg: int,
    ) -> None:
        width, height = round(first.width * float(pixel_aspect or 1)), first.height
        refuse_oversize(width, height)
        reduction = max(1, max(width, height) / max_side_px)
        self._size = max(2, round(width / reduction)), max(2, round(height / reduction))
        self._matrix = np.linalg.matrix_power(_CLOCKWISE, rotation_deg // 90) @ _display_matrix(
            first
        )
        self._on_its_side = abs(self._matrix[0, 1]) > abs(self._matrix[0, 0])
        self._reformatter = VideoReformatter()
        self.full_size = (height, width) if self._on_its_side else (width, height)
        self.to_full_size = width / self._size[0]

    def __call__(self, frame: VideoFrame) -> Picture:
        interlaced, is_ycgco = frame.interlaced_frame, frame.colorspace == _YCGCO
        if frame.format.name not in ("yuv420p", "yuvj420p") or frame.planes[0].line_size < 0:
            # Only depth and subsampling are to change, and FFmpeg refuses some colour tags.
            frame.colorspace = frame.color_trc = frame.color_primaries = _UNSPECIFIED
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
        # Interleaving is slow, and most of the picture's colour is never looked at.
        chroma = np.stack([red, blue]).transpose(1, 2, 0)
        if is_ycgco:
            chroma = cv2.transform(chroma, _CO_CG_TO_CR_CB)
        half = (self._size[0] + 1) // 2, (self._size[1] + 1) // 2
        return Picture(self._shown(_fit(grey, self._size)), self._shown(_fit(chroma, half)))

    def _shown(self, plane: np.ndarray) -> np.ndarray:
        matrix = self._matrix
        if self._on_its_side:
            plane, matrix = cv2.transpose(plane), matrix[:, ::-1]
        if abs(matrix[0, 1]) > 0.01:  # a tag may hold any angle
            middle = (np.array(plane.shape[1::-1]) - 1) / 2
            move = np.column_stack([matrix, middle - matrix @ middle])
            return cv2.warpAffine(plane, move, plane.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
        for axis, flip_code in (0, 1), (1, 0):
            if matrix[axis, axis] < 0:
                plane = cv2.flip(plane, flip_code)
        return plane


def _fit(plane: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    if plane.shape[1::-1] == size:
        return plane
    method = cv2.INTER_AREA if plane.shape[1] >= 1.5 * size[0] else cv2.INTER_LINEAR
    return cv2.resize(plane, size, interpolation=method)
