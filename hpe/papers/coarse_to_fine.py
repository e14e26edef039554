"""Wu 2015, chapter 3: a random forest on Gabor features chooses a group, and an SVM the pose."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from hpe import boxes, weights
from hpe.papers import features
from hpe.papers.trees import Trees
from hpe.perception.faces import Poses
from hpe.picture import Picture

SIDE_PX = 64
GRID = 16
"""Each Gabor magnitude is reduced to this many cells a side."""
GROUPS = 15
WHOLE_FACE = np.array([0.0, 0, 1, 1])
HOG_LEVELS = 36
"""HOG values are rounded to steps of one over this, so that support vectors are stored as bytes."""


@cache
def _bank() -> features.GaborBank:
    return features.GaborBank(0.25, scales=5, orientations=8, side=SIDE_PX)


@cache
def _hog() -> cv2.HOGDescriptor:
    return cv2.HOGDescriptor((SIDE_PX, SIDE_PX), (16, 16), (8, 8), (8, 8), 9)


def region(crop: np.ndarray, roi: np.ndarray) -> np.ndarray:
    """Section 3.2: cut out the region of interest, given in fractions of the crop's side."""
    return boxes.crop(crop, roi * len(crop), (SIDE_PX, SIDE_PX))


def gabor_features(face: np.ndarray) -> np.ndarray:
    """Section 3.1.1: 40 magnitudes, each reduced and standardised, in one row of bytes."""
    fine = _bank().magnitudes(features.standardised(face))
    cells = cv2.resize(
        fine.reshape(-1, 2 * GRID), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA
    )
    cells = np.sqrt(cells.reshape(len(fine), -1))
    scores = (cells - cells.mean(axis=1, keepdims=True)) / (cells.std(axis=1, keepdims=True) + 1e-6)
    return np.clip(100 + 30 * scores, 0, 255).astype(np.uint8).ravel()


def hog_features(face: np.ndarray) -> np.ndarray:
    """Section 3.1.2: cells of 8 px, nine bins, blocks of four cells."""
    even = np.clip(128 + 48 * features.standardised(face), 0, 255).astype(np.uint8)
    return np.rint(np.ravel(_hog().compute(even)) * HOG_LEVELS).astype(np.uint8)


@dataclass(frozen=True)
class Svm:
    """One pose group's RBF SVM: a binary classifier for each pair of its poses."""

    poses: np.ndarray
    support: np.ndarray
    coefficients: np.ndarray
    """A row for each support vector, a column for each pair. A positive sum votes for the first."""
    intercepts: np.ndarray
    gamma: np.ndarray

    @cached_property
    def _vectors(self) -> tuple[np.ndarray, np.ndarray]:
        vectors = self.support.astype(np.float32)
        return vectors, (vectors * vectors).sum(axis=1)

    def __call__(self, features: np.ndarray) -> int:
        (vectors, squares), given = self._vectors, features.astype(np.float32)
        kernel = np.exp(-self.gamma * (squares - 2 * vectors @ given + given @ given))
        first, second = np.triu_indices(len(self.poses), 1)
        winners = np.where(kernel @ self.coefficients + self.intercepts > 0, first, second)
        return int(self.poses[np.bincount(winners, minlength=1).argmax()])


_SVM_PARTS = ("poses", "support", "coefficients", "intercepts", "gamma")


@dataclass(frozen=True)
class CoarseToFine:
    roi: np.ndarray
    forest: Trees
    leaf_group: np.ndarray
    svms: dict[int, Svm]
    pose_deg: np.ndarray
    """The angles that each pose class stands for."""

    def __call__(self, picture: Picture, xywh: np.ndarray) -> Poses:
        found = [self.classify(features.face_crop(picture.grey, box)) for box in xywh]
        return Poses(self.pose_deg[np.array(found, int)], np.full(len(found), np.nan))

    def classify(self, crop: np.ndarray) -> int:
        face = region(crop, self.roi)
        features = gabor_features(face)
        every = np.arange(len(self.forest))
        leaves = self.forest.leaves(lambda tests, _: features[tests], every, np.zeros(1, int))
        group = np.bincount(self.leaf_group[leaves[:, 0]]).argmax()
        return self.svms[int(group)](hog_features(face))

    def save(self, path: Path) -> None:
        arrays = {"roi": self.roi, "leaf_group": self.leaf_group, "pose_deg": self.pose_deg}
        for group, svm in self.svms.items():
            arrays |= {f"{part}_{group}": getattr(svm, part) for part in _SVM_PARTS}
        weights.save(path, arrays | self.forest.arrays())

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays = weights.load(path, "roi", "leaf_group", "pose_deg")
        svms = {
            group: Svm(*(arrays[f"{part}_{group}"] for part in _SVM_PARTS))
            for group in np.unique(arrays["leaf_group"]).tolist()
        }
        return cls(
            arrays["roi"], Trees.from_arrays(arrays), arrays["leaf_group"], svms, arrays["pose_deg"]
        )
