"""Train on some of Pointing'04 and answer for the rest, also behind a block. These run in workers.

No model is trained on such covers: the forest's are in `hpe.training.papers.covers`.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import pandas as pd
from numpy.random import Generator

from hpe import boxes
from hpe.papers import dirichlet, features
from hpe.papers.dirichlet import DirichletForest, Method
from hpe.perception import models
from hpe.picture import Picture
from hpe.schemas.choices import EstimatorName
from hpe.schemas.settings import Extraction
from hpe.training import coarse_to_fine, examples, pointing04
from hpe.training.dirichlet import THOROUGH, ForestSize, Patches, fit, grow, pose_classes, refitted
from hpe.training.examples import Examples, LocatedFace


@dataclass(frozen=True)
class Cover:
    share: float
    of_crop: bool = False
    """The paper's share is of the face's box. The square crop is larger, and so harsher."""

    def __str__(self) -> str:
        return f"{self.share:.0%} of the {'crop' if self.of_crop else 'face'}"


COVERS = (*(Cover(tenths / 10) for tenths in range(6)), Cover(0.5, of_crop=True))


def behind_a_block(
    rng: Generator, face: LocatedFace, cover: Cover
) -> tuple[LocatedFace, np.ndarray]:
    """Return the face behind a plain or noisy block, and which pixels of its crop are hidden.

    The block is drawn on the photograph, so every estimator sees the same one.
    """
    grey, hidden = face.grey.copy(), np.zeros_like(face.grey)
    if cover.share:
        region = boxes.squares_around(face.xywh, features.MARGIN) if cover.of_crop else face.xywh
        block = _block(rng, region, cover.share, grey.shape)
        cells = (rng.integers(2, 20),) * 2
        pattern = rng.normal(rng.uniform(0, 255), 40 * rng.random() ** 2, cells)
        grey[block] = boxes.resized(pattern, grey[block].shape[::-1]).clip(0, 255)
        hidden[block] = 255
    return replace(face, grey=grey), features.face_crop(hidden, face.xywh) > 127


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


def occlusion_outcomes(
    rng: Generator, forest: DirichletForest, faces: list[LocatedFace], cover: Cover
) -> pd.DataFrame:
    """Return, for each face behind the cover, whether each estimator gives its class."""
    pairs = [behind_a_block(rng, face, cover) for face in faces]
    faces = [face for face, _ in pairs]
    views = [(features.face_crop(face.grey, face.xywh), hidden) for face, hidden in pairs]
    estimates = {
        "forest_%": [forest.estimate(crop) for crop, _ in views],
        "no_positive_patches_%": [
            forest.estimate(crop, Method(positive_patches=False)) for crop, _ in views
        ],
        "oracle_%": [forest.estimate(crop, hidden=hidden) for crop, hidden in views],
    }
    found = {
        name: np.argmax([e.shares for e in estimate], axis=1)
        for name, estimate in estimates.items()
    }
    found["shipped_forest_%"] = _shipped_classes("dirichlet-forest", faces)
    found["net_%"] = _shipped_classes("net", faces)
    right = pd.DataFrame(found).eq(pose_classes(np.array([f.nominal for f in faces])), axis=0)
    return right.assign(covered=str(cover), person=[face.person for face in faces])


def occlusion_accuracy(rows: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each cover, from the rows of `outcomes`."""
    by_cover = rows.drop(columns="person").groupby("covered", sort=False)
    return pd.concat(
        [by_cover.size().rename("images"), 100 * by_cover.mean()], axis=1
    ).reset_index()


def answers(
    test: Examples, found_deg: np.ndarray, found_class: np.ndarray | None = None
) -> pd.DataFrame:
    """Angles are nominal. Without a class of its own, an answer's is that of its angles."""
    return pd.DataFrame(
        {
            "person": test.person,
            "yaw": test.nominal[:, 0],
            "tilt": test.nominal[:, 1],
            "found_yaw": found_deg[:, 0].round(3),
            "found_tilt": found_deg[:, 1].round(3),
            "group": pose_classes(test.nominal),
            "found_group": pose_classes(found_deg) if found_class is None else found_class,
        }
    )


def _with_mirror_images(train: Examples) -> Examples:
    return Examples.joined([train, train.mirrored()])


def wu(
    train: Examples, test: Examples, seed: int, with_roi: bool
) -> tuple[pd.DataFrame, np.ndarray | None]:
    cv2.setNumThreads(1)
    rng = np.random.default_rng(seed)
    chosen = coarse_to_fine.keypoints(rng, train) if with_roi else None
    region = coarse_to_fine.WHOLE_FACE if chosen is None else coarse_to_fine.rectangle(chosen > 1)
    model = coarse_to_fine.fit(rng, _with_mirror_images(train), region)
    return answers(test, model.pose_deg[[model.classify(crop) for crop in test.crops]]), chosen


def liu_answers(model: DirichletForest, test: Examples, method: Method) -> pd.DataFrame:
    found = [model.estimate(crop, method) for crop in test.crops]
    rows = answers(
        test,
        np.array([one.angles_deg for one in found]),
        np.array([one.shares.argmax() for one in found]),
    )
    return rows.assign(
        nose_error_px=np.linalg.norm([one.nose for one in found] - test.nose, axis=1)
    )


def liu(train: Examples, test: Examples, seed: int, size: ForestSize) -> tuple[pd.DataFrame, None]:
    cv2.setNumThreads(1)
    rng = np.random.default_rng(seed)
    model = fit(rng, Patches(rng, _with_mirror_images(train)), size)
    return liu_answers(model, test, Method()), None


def liu_variants(
    train: Examples, faces: list[LocatedFace], seed: int, forest: str
) -> tuple[dict[str, pd.DataFrame], pd.DataFrame | None]:
    """Grow one of three forests, and answer in each way that the paper tries with it.

    The whole forest also gives the outcomes on covered faces.
    """
    cv2.setNumThreads(1)
    rng, test = np.random.default_rng(seed), examples.cropped(faces)
    material = Patches(rng, _with_mirror_images(train))
    if forest == "flat":
        size = replace(THOROUGH, trees=4 * THOROUGH.trees)
        model = refitted(grow(rng, material, size, dirichlet.FLAT), material)
        return {"flat forest": liu_answers(model, test, Method())}, None
    if forest == "texture":
        counted = grow(rng, material, THOROUGH, geometric_share=0)
        model = refitted(counted, material)
        plain = Method(composite_voting=False)  # the composite vote weighs by geometry too
        return {"no geometric features": liu_answers(model, test, plain)}, None
    counted = grow(rng, material, THOROUGH)
    model = refitted(counted, material)
    methods = {
        "everything": Method(),
        "no positive patches": Method(positive_patches=False),
        "no adaptive trees": Method(adaptive_trees=False),
        "no composite voting": Method(composite_voting=False),
        **{f"layers: {count}": Method(layers=count) for count in (1, 2, 3)},
        **{f"pf: {pf}": Method(min_pf=pf) for pf in (0, 0.125, 0.5, 0.75)},
    }
    results = {name: liu_answers(model, test, method) for name, method in methods.items()}
    results["no refitting"] = liu_answers(counted, test, Method())
    rng = np.random.default_rng(seed)  # so that a change to training leaves the covers as they are
    behind_covers = [occlusion_outcomes(rng, model, faces, cover) for cover in COVERS]
    return results, pd.concat(behind_covers)
