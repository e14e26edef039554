"""Train on some of Pointing'04 and answer for the rest. These run in a worker's child process."""

from dataclasses import replace

import cv2
import numpy as np
import pandas as pd

from hpe.papers.dirichlet import layers
from hpe.papers.dirichlet.forest import DirichletForest, Method
from hpe.training.examples import Examples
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


def wu(
    train: Examples, test: Examples, seed: int, with_roi: bool
) -> tuple[pd.DataFrame, np.ndarray | None]:
    cv2.setNumThreads(1)
    rng = np.random.default_rng(seed)
    chosen = roi.keypoints(rng, train) if with_roi else None
    region = roi.WHOLE_FACE if chosen is None else roi.rectangle(chosen > 1)
    model = coarse_to_fine.fit(rng, Examples.joined([train, train.mirrored()]), region)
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
    return liu_answers(
        dirichlet.fit(rng, dirichlet.Patches(rng, train), size), test, Method()
    ), None


def liu_variants(
    train: Examples, test: Examples, seed: int, forest: str
) -> dict[str, pd.DataFrame]:
    """Grow one of three forests, and answer in each way that the paper tries with it."""
    cv2.setNumThreads(1)
    rng = np.random.default_rng(seed)
    material = dirichlet.Patches(rng, train)
    if forest == "flat":
        model = dirichlet.fit(
            rng, material, replace(THOROUGH, trees=4 * THOROUGH.trees), layers.FLAT
        )
        return {"flat forest": liu_answers(model, test, Method())}
    if forest == "texture":
        model = dirichlet.fit(rng, material, THOROUGH, geometric_share=0)
        return {"no geometric features": liu_answers(model, test, Method(offsets=False))}
    model = dirichlet.fit(rng, material, THOROUGH)
    methods = {
        "everything": Method(),
        "no positive patches": Method(positive_patches=False),
        "no adaptive trees": Method(adaptive_trees=False),
        "no composite voting": Method(composite_voting=False),
        **{f"layers: {count}": Method(layers=count) for count in (1, 2, 3)},
        **{f"pf: {pf}": Method(min_pf=pf) for pf in (0, 0.125, 0.5, 0.75)},
    }
    results = {name: liu_answers(model, test, method) for name, method in methods.items()}
    for share in (0.1, 0.2, 0.3, 0.4, 0.5):
        hidden = test[np.arange(len(test))]
        hidden.crops[:] = [dirichlet.covered(rng, crop, share)[0] for crop in test.crops]
        results[f"covered: {share:.0%}"] = liu_answers(model, hidden, Method())
    return results
