"""Train on some of Pointing'04 and answer for the rest. These run in a worker's child process."""

from dataclasses import replace

import cv2
import numpy as np
import pandas as pd

from hpe.jobs.evaluation import occlusion
from hpe.papers.dirichlet import layers
from hpe.papers.dirichlet.forest import DirichletForest, Method
from hpe.training import examples
from hpe.training.examples import Examples, LocatedFace
from hpe.training.papers import coarse_to_fine, dirichlet, roi
from hpe.training.papers.dirichlet import THOROUGH, ForestSize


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
            "group": dirichlet.pose_classes(test.nominal),
            "found_group": dirichlet.pose_classes(found_deg)
            if found_class is None
            else found_class,
        }
    )


def _with_mirror_images(train: Examples) -> Examples:
    return Examples.joined([train, train.mirrored()])


def wu(
    train: Examples, test: Examples, seed: int, with_roi: bool
) -> tuple[pd.DataFrame, np.ndarray | None]:
    cv2.setNumThreads(1)
    rng = np.random.default_rng(seed)
    chosen = roi.keypoints(rng, train) if with_roi else None
    region = roi.WHOLE_FACE if chosen is None else roi.rectangle(chosen > 1)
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
    model = dirichlet.fit(rng, dirichlet.Patches(rng, _with_mirror_images(train)), size)
    return liu_answers(model, test, Method()), None


def liu_variants(
    train: Examples, faces: list[LocatedFace], seed: int, forest: str
) -> tuple[dict[str, pd.DataFrame], pd.DataFrame | None]:
    """Grow one of three forests, and answer in each way that the paper tries with it.

    The whole forest also gives the outcomes on covered faces.
    """
    cv2.setNumThreads(1)
    rng, test = np.random.default_rng(seed), examples.cropped(faces)
    material = dirichlet.Patches(rng, _with_mirror_images(train))
    if forest == "flat":
        size = replace(THOROUGH, trees=4 * THOROUGH.trees)
        model = dirichlet.refitted(dirichlet.grow(rng, material, size, layers.FLAT), material)
        return {"flat forest": liu_answers(model, test, Method())}, None
    if forest == "texture":
        counted = dirichlet.grow(rng, material, THOROUGH, geometric_share=0)
        model = dirichlet.refitted(counted, material)
        plain = Method(composite_voting=False)  # the composite vote weighs by geometry too
        return {"no geometric features": liu_answers(model, test, plain)}, None
    counted = dirichlet.grow(rng, material, THOROUGH)
    model = dirichlet.refitted(counted, material)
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
    behind_covers = [occlusion.outcomes(rng, model, faces, cover) for cover in occlusion.COVERS]
    return results, pd.concat(behind_covers)
