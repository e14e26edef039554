"""Published detectors, whose files we do not ship: YOLOX-nano (Ge et al. 2021), and YuNet."""

import os
from pathlib import Path

import cv2
import numpy as np

from hpe import boxes, weights
from hpe.boxes import Detections
from hpe.perception.people import PersonDetections, check_frame
from hpe.perception.runtime import CPU, open_network
from hpe.picture import Picture
from hpe.schemas.errors import ModelError

YOLOX_FILE = "yolox_nano.onnx"
SIDE_PX = 416
STRIDES = (8, 16, 32)
MAX_IOU = 0.45
"""The value in YOLOX's own demonstration."""
PERSON = (0,)
PETS = (15, 16)
"""COCO's cat and dog."""

FILE = "face_detection_yunet_2023mar.onnx"
REPOSITORY = "opencv/face_detection_yunet"
SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"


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
        """YOLOX finds no trunks or heads: each head is a square atop the box, with no score."""
        xyxy, score = self.objects(bgr, PERSON, min_score)
        half = (xyxy[:, 2:] - xyxy[:, :2]).min(axis=1) / 4
        middle, top = (xyxy[:, 0] + xyxy[:, 2]) / 2, xyxy[:, 1]
        head_xyxy = np.stack([middle - half, top, middle + half, top + 2 * half], axis=1)
        return PersonDetections(xyxy, score, head_xyxy, np.zeros_like(score), np.nan * xyxy)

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


def locate_yunet(model_dir: Path | None) -> Path:
    """Return the checked file: from the folder if one is named, and otherwise from the hub."""
    path = _from_hub() if model_dir is None else model_dir / FILE
    if not path.is_file():
        raise ModelError(
            f"{model_dir} has no {FILE}. Copy it there from {REPOSITORY} on Hugging Face, or "
            "leave --model-dir out to have it downloaded."
        )
    found = weights.sha256(path)
    if found != SHA256:
        raise ModelError(f"{path} is not YuNet's file: its SHA-256 is {found}, not {SHA256}.")
    return path


def _from_hub() -> Path:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(REPOSITORY, FILE)
    try:
        return Path(cached if isinstance(cached, str) else hf_hub_download(REPOSITORY, FILE))
    except Exception as error:  # the hub's errors, and its HTTP client's, share no narrower base
        raise ModelError(
            f"YuNet could not be downloaded from {REPOSITORY} on Hugging Face "
            f"({type(error).__name__}). Put {FILE} in a folder and name that with --model-dir, "
            "or use --detector net, which needs no download."
        ) from error


class YuNet:
    def __init__(self, path: Path, min_confidence: float = 0.6) -> None:
        self.network = cv2.FaceDetectorYN.create(str(path), "", (320, 320), min_confidence)

    def __call__(self, picture: Picture) -> Detections:
        height, width = picture.grey.shape
        # OpenCV's layers give garbage on a side of 32 px or less.
        padding = max(0, 64 - height), 0, max(0, 64 - width)
        bgr = cv2.copyMakeBorder(picture.bgr, 0, *padding, cv2.BORDER_CONSTANT)
        self.network.setInputSize((bgr.shape[1], bgr.shape[0]))
        found = self.network.detect(bgr)[1]
        rows = np.empty((0, 15)) if found is None else found.astype(float)
        return Detections(rows[:, :4], rows[:, 14]).distinct()
