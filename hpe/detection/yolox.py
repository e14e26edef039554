"""YOLOX-nano (Ge et al. 2021, Apache 2.0): the person detector's peer, and its teacher."""

from pathlib import Path

import cv2
import numpy as np

from hpe import boxes
from hpe.detection.people import PersonDetections, check_frame
from hpe.runtime import CPU, open_network
from hpe.schemas.errors import ModelError

FILE = "yolox_nano.onnx"
SIDE_PX = 416
STRIDES = (8, 16, 32)
MAX_IOU = 0.45
"""The value in YOLOX's own demonstration."""
PERSON = (0,)
PETS = (15, 16)
"""COCO's cat and dog."""


class YoloxDetector:
    def __init__(self, path: Path, provider: str = CPU) -> None:
        self.session = open_network(path, provider)
        inputs = [(given.name, given.shape) for given in self.session.get_inputs()]
        if inputs != [("images", [1, 3, SIDE_PX, SIDE_PX])]:
            raise ModelError(f"{path} is not YOLOX-nano's file: its inputs are {inputs}.")
        self.cells = np.array(
            [
                (column, row, stride)
                for stride in STRIDES
                for row, column in np.ndindex(SIDE_PX // stride, SIDE_PX // stride)
            ]
        )

    def detect(self, bgr: np.ndarray, min_score: float = 0.15) -> PersonDetections:
        """YOLOX finds no heads: each is a square at the top of the box, with a score of zero."""
        xyxy, score = self.objects(bgr, PERSON, min_score)
        half = (xyxy[:, 2:] - xyxy[:, :2]).min(axis=1) / 4
        middle, top = (xyxy[:, 0] + xyxy[:, 2]) / 2, xyxy[:, 1]
        head_xyxy = np.stack([middle - half, top, middle + half, top + 2 * half], axis=1)
        return PersonDetections(xyxy, score, head_xyxy, np.zeros_like(score))

    def objects(
        self, bgr: np.ndarray, classes: tuple[int, ...], min_score: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the boxes (xyxy) and scores of things in any of COCO's `classes`, best first."""
        check_frame(bgr)
        frame_wh = np.array(bgr.shape[1::-1])
        width, height = np.maximum(frame_wh * SIDE_PX // frame_wh.max(), 1).tolist()
        padded = np.full((SIDE_PX, SIDE_PX, 3), 114, np.uint8)
        padded[:height, :width] = boxes.resized(bgr, (width, height))
        rows = self.session.run(["output"], {"images": cv2.dnn.blobFromImage(padded)})[0][0]
        score = rows[:, 4] * rows[:, 5:][:, classes].max(axis=1)
        wanted = score >= min_score
        rows, cells, score = rows[wanted], self.cells[wanted], score[wanted]
        xywh = boxes.from_centres(rows[:, :2] + cells[:, :2], np.exp(rows[:, 2:4])) * cells[:, 2:]
        kept = np.array(cv2.dnn.NMSBoxes(xywh.tolist(), score.tolist(), 0, MAX_IOU), int)
        xyxy = np.hstack([xywh[kept, :2], xywh[kept, :2] + xywh[kept, 2:]])
        xyxy = np.clip(xyxy / ((width, height) * 2), 0, 1) * np.tile(frame_wh, 2)
        return xyxy.astype(np.float32), score[kept]
