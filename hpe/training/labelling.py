"""Turn photographs into training material, with boxes and angles from the teachers."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from hpe import angles, boxes
from hpe.training import pointing04
from hpe.training.material import Face
from hpe.training.teachers import Opentrack, YuNetN

NO_MATTE = np.empty((0, 0), np.uint8)
CONTEXT = 2.6
"""A face is kept with a square of this many times its height around it."""


def _grey(bgr: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)


def _trust(spread_deg: float) -> float:
    return 1 / (1 + (spread_deg / 5) ** 2)


def with_context(grey: np.ndarray, xywh: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut a face out with its surroundings, no larger than training needs; move its box along."""
    square = boxes.squares_around(xywh, CONTEXT)
    side = int(min(square[2], 200))
    moved = (xywh - np.array([*square[:2], 0, 0])) * side / square[2]
    return boxes.crop(grey, square, (side, side)), moved


class Labeller:
    def __init__(self, teachers: Path) -> None:
        self.detector = YuNetN(teachers)
        self.estimator = Opentrack(teachers)

    def tight_crops(self, images: Iterable[np.ndarray]) -> list[Face]:
        """Label FairFace, whose pictures hold one face and nothing around it."""
        faces = []
        for number, bgr in enumerate(images):
            small = boxes.resized(bgr, (80, 80))
            padded = cv2.copyMakeBorder(small, 24, 24, 24, 24, cv2.BORDER_REPLICATE)
            found = self.detector(padded, 0.5)
            central = np.linalg.norm(boxes.centres(found.xywh) - 64, axis=1) < 24
            found = found[central & (found.xywh[:, 3] > 45)]
            if len(found):
                xywh = (found.xywh[0] - (24, 24, 0, 0)) * bgr.shape[0] / 80
                grey = _grey(bgr)
                pose, spread = self.estimator.label(grey, xywh)
                faces.append(Face(grey, NO_MATTE, xywh, pose, _trust(spread), "fairface", number))
        return faces

    def scenes(self, images: Iterable[np.ndarray]) -> tuple[list[Face], list[np.ndarray]]:
        """Split COCO into its clear faces, and its scenes with every likely face painted out."""
        faces, scenes = [], []
        for bgr in images:
            found = self.detector(cv2.resize(bgr, None, fx=1.5, fy=1.5), 0.45)
            grey = _grey(bgr)
            empty = grey.copy()
            holes = [self._ellipse(grey.shape, xywh / 1.5) for xywh in found.xywh]
            for hole in holes:
                empty[hole] = np.median(grey[hole]) if hole.any() else 0
            scenes.append(empty)
            for xywh, confidence, hole in zip(
                found.xywh / 1.5, found.confidence, holes, strict=True
            ):
                if confidence >= 0.8 and xywh[3] >= 16:
                    pose, spread = self.estimator.label(grey, xywh)
                    image, moved = with_context(np.where(hole, grey, empty), xywh)
                    trust = _trust(spread) * min(1, xywh[3] / 50)
                    faces.append(Face(image, NO_MATTE, moved, pose, trust, "coco"))
        return faces, scenes

    @staticmethod
    def _ellipse(shape: tuple[int, ...], xywh: np.ndarray) -> np.ndarray:
        mask = np.zeros(shape, np.uint8)
        cv2.ellipse(mask, (tuple(boxes.centres(xywh)), tuple(xywh[2:] * 1.1), 0), 1, -1)
        return mask.astype(bool)

    def sitters(self, folder: Path) -> list[Face]:
        """Label Pointing'04, and mark the wall so that a scene can take its place."""
        faces, poses = [], []
        for number, photograph in enumerate(pointing04.photographs(folder)):
            if photograph.person > pointing04.LAST_TRAINING_PERSON:
                continue
            bgr = photograph.read()
            small = boxes.resized(bgr, (bgr.shape[1] // 2, bgr.shape[0] // 2))
            found = self.detector(small, 0.3)
            if len(found):
                xywh = found.xywh[0]
                pose, spread = self.estimator.label(_grey(bgr), xywh * 2)
                matte = _sitter_matte(small, xywh)
                trust = _trust(spread)
                faces.append(Face(_grey(small), matte, xywh, pose, trust, "pointing04", number))
                poses.append((photograph.pan, photograph.tilt))
        return _without_blunders(faces, np.array(poses))


def _sitter_matte(bgr: np.ndarray, xywh: np.ndarray) -> np.ndarray:
    """Flood-fill the plain wall from the picture's edges. What is not filled is the person."""
    height, width = bgr.shape[:2]
    flooded = np.zeros((height + 2, width + 2), np.uint8)
    smooth = cv2.medianBlur(bgr, 3)
    for corner in ((6, 6), (width - 7, 6), (6, height // 2), (width - 7, height // 2)):
        flags = 4 | cv2.FLOODFILL_MASK_ONLY | 255 << 8
        cv2.floodFill(smooth, flooded, corner, (0,) * 3, (3,) * 3, (3,) * 3, flags)
    matte = 255 - flooded[1:-1, 1:-1]
    cv2.ellipse(matte, (tuple(boxes.centres(xywh)), tuple(xywh[2:] * 0.75), 0), 255, -1)
    matte = cv2.morphologyEx(matte, cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))
    return cv2.blur(cv2.erode(matte, np.ones((3, 3), np.uint8)), (2, 2))


def _without_blunders(faces: list[Face], poses: np.ndarray) -> list[Face]:
    """Replace a label that is far from the median of its nominal pose with that median."""
    labels = np.array([face.angles_deg for face in faces])
    mended = []
    for face, pose in zip(faces, poses, strict=True):
        usual = np.median(labels[(poses == pose).all(axis=1)], axis=0)
        off = angles.degrees_between(angles.to_matrix(usual), angles.to_matrix(face.angles_deg))
        mended.append(replace(face, angles_deg=usual, trust=0.5) if off > 22 else face)
    return mended
