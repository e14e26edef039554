"""Pose from faces behind a block (Liu 2016, section 3.3).

No model is trained on such covers: the forest's are in `hpe.training.papers.covers`.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.random import Generator

from hpe import boxes, models
from hpe.papers import crops
from hpe.papers.dirichlet.forest import DirichletForest, Method
from hpe.picture import Picture
from hpe.schemas.choices import EstimatorName
from hpe.schemas.settings import Extraction
from hpe.training import pointing04
from hpe.training.examples import LocatedFace
from hpe.training.papers.dirichlet import pose_classes


@dataclass(frozen=True)
class Cover:
    share: float
    of_crop: bool = False
    """The paper's share is of the face's box. The square crop is larger, and so harsher."""

    def __str__(self) -> str:
        return f"{self.share:.0%} of the {'crop' if self.of_crop else 'face'}"


COVERS = (*(Cover(tenths / 10) for tenths in range(6)), Cover(0.5, of_crop=True))


def covered(rng: Generator, face: LocatedFace, cover: Cover) -> tuple[LocatedFace, np.ndarray]:
    """Return the face behind a plain or noisy block, and which pixels of its crop are hidden.

    The block is drawn on the photograph, so every estimator sees the same one.
    """
    grey, hidden = face.grey.copy(), np.zeros_like(face.grey)
    if cover.share:
        region = boxes.squares_around(face.xywh, crops.MARGIN) if cover.of_crop else face.xywh
        block = _block(rng, region, cover.share, grey.shape)
        cells = (rng.integers(2, 20),) * 2
        pattern = rng.normal(rng.uniform(0, 255), 40 * rng.random() ** 2, cells)
        grey[block] = boxes.resized(pattern, grey[block].shape[::-1]).clip(0, 255)
        hidden[block] = 255
    return replace(face, grey=grey), crops.face(hidden, face.xywh) > 127


def _block(
    rng: Generator, xywh: np.ndarray, share: float, shape: tuple[int, ...]
) -> tuple[slice, slice]:
    """Return the rows and columns of a random block over that share of a box's visible part."""
    low, high = np.clip([xywh[:2], xywh[:2] + xywh[2:]], 0, shape[::-1])
    width = np.clip(np.sqrt(share * rng.uniform(0.6, 1.6)), share, 1)
    size = np.array([width, share / width]) * (high - low)
    corner = low + rng.random(2) * (high - low - size)
    (left, top), (right, bottom) = np.rint([corner, corner + size]).astype(int)
    return slice(top, bottom), slice(left, right)


def _shipped_classes(name: EstimatorName, faces: list[LocatedFace]) -> np.ndarray:
    estimator = models.load(Extraction(estimator=name)).estimator
    found = [estimator(Picture.from_grey(f.grey), f.xywh[None]).angles_deg[0] for f in faces]
    return pose_classes(pointing04.nearest_nominal(np.array(found)))


def outcomes(
    rng: Generator, forest: DirichletForest, faces: list[LocatedFace], cover: Cover
) -> pd.DataFrame:
    """Return, for each face behind the cover, whether each estimator gives its class."""
    pairs = [covered(rng, face, cover) for face in faces]
    faces = [face for face, _ in pairs]
    views = [(crops.face(face.grey, face.xywh), hidden) for face, hidden in pairs]
    estimates = {
        "forest_%": [forest.estimate(crop) for crop, _ in views],
        "no_positive_patches_%": [
            forest.estimate(crop, Method(positive_patches=False)) for crop, _ in views
        ],
        "oracle_%": [forest.estimate(crop, hidden=hidden) for crop, hidden in views],
    }
    found = {name: np.argmax([e.shares for e in own], axis=1) for name, own in estimates.items()}
    found["shipped_forest_%"] = _shipped_classes("dirichlet-forest", faces)
    found["net_%"] = _shipped_classes("net", faces)
    right = pd.DataFrame(found).eq(pose_classes(np.array([f.nominal for f in faces])), axis=0)
    return right.assign(covered=str(cover), person=[face.person for face in faces])


def accuracy(rows: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each cover, from the rows of `outcomes`."""
    by_cover = rows.drop(columns="person").groupby("covered", sort=False)
    return pd.concat(
        [by_cover.size().rename("images"), 100 * by_cover.mean()], axis=1
    ).reset_index()
