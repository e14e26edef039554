"""The two face networks. One finds candidates; the other confirms each, and reads its pose."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np

from hpe import angles, boxes
from hpe.boxes import Detections
from hpe.perception.runtime import CPU, open_network
from hpe.picture import Picture
from hpe.schemas.observations import Faces

Detector = Callable[[Picture], Detections]

STRIDE = 8
UNIT_PX = 24
"""Sizes are predicted as the logarithm of their ratio to this."""
PYRAMID_STEP = 2.8
FACE_PX = (12.0, 58.0)
"""The longer side of the faces that one level learns. The levels overlap."""

# The first layer sees only differences, so on a logarithm it cannot see the room's brightness.
_LOGARITHM = np.log(np.arange(256, dtype=np.float32) + 6)

CROP_PX = 64
MARGIN = 1.15
"""The crop's side, over the longer side of the box."""

_LEVELS = np.arange(256, dtype=np.float32)


@dataclass(frozen=True)
class Poses:
    angles_deg: np.ndarray
    """Rows of yaw, pitch and roll, in true degrees."""
    error_deg: np.ndarray
    """How far each rotation is expected to be off; NaN where the estimator cannot say."""


class Estimator(Protocol):
    def __call__(self, picture: Picture, xywh: np.ndarray) -> Poses: ...


def detector_input(grey: np.ndarray) -> np.ndarray:
    """Pad to whole cells, plus the pixel on each side that the first layer uses up."""
    height, width = grey.shape
    below, right = 1 + -height % STRIDE, 1 + -width % STRIDE
    padded = cv2.copyMakeBorder(grey, 1, below, 1, right, cv2.BORDER_REPLICATE)
    return cv2.LUT(padded, _LOGARITHM)


class NetDetector:
    MAX_FINDS = 64

    def __init__(self, path: Path, provider: str = CPU, min_confidence: float = 0.2) -> None:
        self.session = open_network(path, provider)
        self.min_confidence = min_confidence

    def __call__(self, picture: Picture) -> Detections:
        level = picture.grey
        height, width = level.shape
        found = []
        while min(level.shape) >= FACE_PX[0]:
            scale = np.array([width / level.shape[1], height / level.shape[0]] * 2)
            faces = self._on_level(level)
            found.append(Detections(faces.xywh * scale, faces.confidence))
            if min(level.shape) <= FACE_PX[1]:  # no larger face fits
                break
            smaller = np.rint(np.array(level.shape[::-1]) / PYRAMID_STEP).astype(int)
            # Halving first is several times faster than averaging areas at an odd ratio.
            half = boxes.resized(level, (level.shape[1] // 2, level.shape[0] // 2))
            level = cv2.resize(half, (smaller[0], smaller[1]))
        return Detections.joined(found).distinct()[: self.MAX_FINDS]

    def _on_level(self, grey: np.ndarray) -> Detections:
        maps = self.session.run(None, {"image": detector_input(grey)[None, None]})[0][0]
        logit = maps[0]
        floor = np.log(self.min_confidence / (1 - self.min_confidence))
        if logit.max() < floor:
            return Detections(np.empty((0, 4)), np.empty(0))
        peaks = (logit >= floor) & (logit >= cv2.dilate(logit, np.ones((3, 3), np.uint8)))
        row, column = np.nonzero(peaks)
        cells = maps[:, row, column].T.astype(float)
        centre = (np.stack([column, row], axis=1) + 0.5 + cells[:, 1:3]) * STRIDE
        xywh = boxes.from_centres(centre, UNIT_PX * np.exp(cells[:, 3:5]))
        return Detections(xywh, 1 / (1 + np.exp(-cells[:, 0])))


class Outputs(NamedTuple):
    """The columns of the network's output, by name. Each part has a row for each crop."""

    face_logit: Any
    shift: Any
    """Of the box's centre from the crop's, in sides of the crop."""
    log_size: Any
    rotation: Any
    """The nine entries of a rough rotation matrix."""
    log_error_deg: Any

    @classmethod
    def of(cls, output: Any) -> "Outputs":
        """Return views of an array or a tensor, so that writing to a part writes to the whole."""
        ends = itertools.accumulate(OUTPUT_WIDTHS)
        return cls(
            *(
                output[..., end - width : end] if width > 1 else output[..., end - 1]
                for width, end in zip(OUTPUT_WIDTHS, ends, strict=True)
            )
        )


OUTPUT_WIDTHS = Outputs(face_logit=1, shift=2, log_size=2, rotation=9, log_error_deg=1)
OUTPUTS = sum(OUTPUT_WIDTHS)


def face_input(crops: np.ndarray) -> np.ndarray:
    """Standardise each crop by its middle, so that a dark face before a bright wall keeps its
    contrast."""
    inputs = np.empty((len(crops), 1, CROP_PX, CROP_PX), np.float32)
    for crop, row in zip(crops, inputs, strict=True):
        mean, spread = (value.item() for value in cv2.meanStdDev(crop[12:54, 16:48]))
        row[0] = cv2.LUT(crop, ((_LEVELS - mean) / (1.3 * spread + 1)).clip(-3, 3))
    return inputs


def _crop(grey: np.ndarray, square: np.ndarray) -> np.ndarray:
    """Halving and then interpolating is several times quicker than averaging at an odd ratio."""
    x, y, side, _ = square.tolist()
    patch = cv2.getRectSubPix(
        grey, (int(side), int(side)), (x + side / 2 - 0.5, y + side / 2 - 0.5)
    )
    while len(patch) >= 2 * CROP_PX:
        patch = boxes.halved(patch)
    return cv2.resize(patch, (CROP_PX, CROP_PX))


class FaceNet:
    def __init__(self, path: Path, provider: str = CPU) -> None:
        self.session = open_network(path, provider)

    def __call__(self, picture: Picture, xywh: np.ndarray) -> Poses:
        faces = self.read(picture, xywh, mirrored_too=True)
        return Poses(faces.angles_deg, faces.pose_error_deg)

    def log_odds(self, picture: Picture, xywh: np.ndarray) -> float:
        """Judge one box from four crops. A face passes in all of them, and a lookalike in few."""
        views = [
            _crop(picture.grey, boxes.squares_around(xywh, MARGIN * scale))[:, ::direction]
            for scale, direction in ((1, 1), (1, -1), (1.15, -1), (0.88, 1))
        ]
        output = self.session.run(None, {"crops": face_input(np.stack(views))})[0]
        return float(Outputs.of(output).face_logit.mean())

    def read(self, picture: Picture, xywh: np.ndarray, mirrored_too: bool = False) -> Faces:
        """Look at all the boxes in one call; each comes back corrected, with its confidence.

        A crop and its mirror image err in different ways, so a pose from both is a little better.
        """
        squares = boxes.squares_around(xywh, MARGIN)
        output = np.empty((0, OUTPUTS))
        if len(squares):
            views = face_input(np.stack([_crop(picture.grey, square) for square in squares]))
            views = np.concatenate([views, views[..., ::-1]]) if mirrored_too else views
            output = self.session.run(None, {"crops": views})[0].astype(float)
        named = Outputs.of(output[: len(squares)])
        side = squares[:, 2:]
        corrected = boxes.from_centres(
            boxes.centres(squares) + named.shift * side, np.exp(named.log_size) * side
        )
        rotation = named.rotation.reshape(-1, 3, 3)
        if mirrored_too:
            rotation += angles.mirrored(
                Outputs.of(output[len(squares) :]).rotation.reshape(-1, 3, 3)
            )
        return Faces.of(
            len(squares),
            xywh=corrected,
            seen=True,
            confidence=1 / (1 + np.exp(-named.face_logit)),
            angles_deg=angles.to_angles(rotation),
            pose_error_deg=np.exp(named.log_error_deg),
        )
