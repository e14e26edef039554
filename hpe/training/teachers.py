"""The published models that label our training pictures, and that we measure ourselves against."""

from pathlib import Path

import cv2
import numpy as np

from hpe import angles, boxes
from hpe.boxes import Detections
from hpe.runtime import open_network

YUNET_FILE = "yunet_n_dynamic.onnx"
FSANET_FILES = ("fsanet-1x1-iter-688590.onnx", "fsanet-var-iter-688590.onnx")
OPENTRACK_FILE = "head-pose-0.4-small-int8.onnx"


class YuNetN:
    STRIDES = (8, 16, 32)

    def __init__(self, folder: Path) -> None:
        self.session = open_network(folder / YUNET_FILE)
        self.outputs = [
            f"{kind}_{n}" for n in self.STRIDES for kind in ("cls", "obj", "bbox", "kps")
        ]

    def __call__(self, bgr: np.ndarray, min_confidence: float = 0.6) -> Detections:
        return self.with_noses(bgr, min_confidence)[0].distinct()

    def with_noses(self, bgr: np.ndarray, min_confidence: float) -> tuple[Detections, np.ndarray]:
        """Return every detection, overlapping ones included, and the tip of the nose in each."""
        height, width = bgr.shape[:2]
        padded = cv2.copyMakeBorder(bgr, 0, -height % 32, 0, -width % 32, cv2.BORDER_CONSTANT)
        results = self.session.run(self.outputs, {"input": cv2.dnn.blobFromImage(padded)})
        found, noses = [], []
        for level, stride in enumerate(self.STRIDES):
            kind, objectness, box, points = (result[0] for result in results[4 * level :][:4])
            confidence = np.sqrt(np.clip(kind * objectness, 0, 1))[:, 0]
            cells = np.flatnonzero(confidence >= min_confidence)
            corner = np.stack(np.divmod(cells, padded.shape[1] // stride)[::-1], axis=1)
            xywh = boxes.from_centres(corner + box[cells, :2], np.exp(box[cells, 2:])) * stride
            found.append(Detections(xywh, confidence[cells]))
            noses.append((corner + points[cells, 4:6]) * stride)
        return Detections.joined(found), np.concatenate(noses)


class FsaNet:
    def __init__(self, folder: Path) -> None:
        self.sessions = [open_network(folder / name) for name in FSANET_FILES]

    @staticmethod
    def prepared(bgr: np.ndarray, xywh: np.ndarray, margin: float = 1.4) -> np.ndarray:
        patch = boxes.crop(bgr, boxes.squares_around(xywh, margin), (64, 64))
        return (patch.transpose(2, 0, 1)[None].astype(np.float32) - 127.5) / 128

    def _opinions(self, patch: np.ndarray) -> np.ndarray:
        return np.array([session.run(None, {"input": patch})[0][0] for session in self.sessions])

    def __call__(self, bgr: np.ndarray, xywh: np.ndarray) -> np.ndarray:
        """Return one face's angles, the two models averaged."""
        return self._opinions(self.prepared(bgr, xywh)).mean(axis=0)


class Opentrack:
    """opentrack's head pose network, which labels the angles of the training faces."""

    SIDE_PX = 129
    MIN_HIGHLIGHT = 0.45
    """The network expects the crop's 90th percentile to be at least this bright."""

    def __init__(self, folder: Path) -> None:
        self.session = open_network(folder / OPENTRACK_FILE)

    def _rotation(self, grey: np.ndarray, xywh: np.ndarray, margin: float, flip: int) -> np.ndarray:
        patch = boxes.crop(grey, boxes.squares_around(xywh, margin), (self.SIDE_PX, self.SIDE_PX))
        levels = patch[:, ::flip].astype(np.float32) / 255
        levels *= max(1, self.MIN_HIGHLIGHT / max(float(np.quantile(levels[::4, ::4], 0.9)), 0.05))
        x, y, z, w = self.session.run(["quat"], {"x": levels[None, None] - 0.5})[0][0].tolist()
        axis = np.array([-x, -y, z])  # its x and y run against ours
        length = np.linalg.norm(axis) + 1e-9
        rotation = cv2.Rodrigues(axis / length * 2 * np.arctan2(length, w))[0]
        return rotation if flip == 1 else angles.mirrored(rotation)

    def label(self, grey: np.ndarray, xywh: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the mean angles of a crop and a mirrored one, and their spread in degrees."""
        opinions = np.array(
            [self._rotation(grey, xywh, 1.08, 1), self._rotation(grey, xywh, 1.02, -1)]
        )
        mean = angles.nearest_rotation(opinions.mean(axis=0))
        return angles.to_angles(mean), float(angles.degrees_between(opinions, mean).mean())
