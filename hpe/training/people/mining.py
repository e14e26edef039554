"""Find the scenery in the training photographs that a half-trained detector takes for people."""

from pathlib import Path

import numpy as np

from hpe import boxes
from hpe.detection.people import PersonDetector, to_xywh
from hpe.training.people.photographs import Photograph

INPUT_PIXELS = 448 * 256
MIN_SCORE = 0.17
MAX_PER_PHOTOGRAPH = 3


def mistakes(model: Path, photographs: list[Photograph]) -> np.ndarray:
    """Return rows of a photograph's index and a box (xyxy) in it."""
    detector, rows = PersonDetector(model, input_pixels=INPUT_PIXELS), []
    for index, photograph in enumerate(photographs):
        found = detector.detect(photograph.bgr, MIN_SCORE).xyxy
        rows += [(index, *xyxy) for xyxy in found[apart(found, photograph)][:MAX_PER_PHOTOGRAPH]]
    return np.reshape(rows, (-1, 5))


def apart(xyxy: np.ndarray, photograph: Photograph) -> np.ndarray:
    """Say which boxes are clear of everything that is, or may be, a person."""
    taken = np.vstack([photograph.unsure, *(person.xyxy for person in photograph.people)])
    return boxes.overlap(to_xywh(xyxy), to_xywh(taken)).max(axis=1, initial=0) < 0.15
