"""OpenCV's YuNet detector, whose file we do not ship."""

import os
from pathlib import Path

import cv2
import numpy as np

from hpe import weights
from hpe.boxes import Detections
from hpe.picture import Picture
from hpe.schemas.errors import ModelError

FILE = "face_detection_yunet_2023mar.onnx"
REPOSITORY = "opencv/face_detection_yunet"
SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"


def locate(model_dir: Path | None) -> Path:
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
