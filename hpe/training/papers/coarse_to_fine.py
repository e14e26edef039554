"""Train the coarse-to-fine estimator (Wu 2015, section 3.1)."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from sklearn.svm import SVC

from hpe.papers import coarse_to_fine
from hpe.papers.coarse_to_fine import GROUPS, WHOLE_FACE, CoarseToFine, Svm
from hpe.papers.trees import Trees
from hpe.training import pointing04
from hpe.training.examples import Examples
from hpe.training.papers import growing

TREES = 300
SVM_C = 10


def groups(nominal: np.ndarray) -> np.ndarray:
    """Table 5.5: five groups of pan, in each of three of tilt."""
    return np.searchsorted([-22, 22], nominal[:, 1]) * 5 + pointing04.yaw_groups(nominal)


def random_trees(
    rng: Generator, features: np.ndarray, labels: np.ndarray, count: int, min_leaf: int = 1
) -> Iterator[tuple[Trees, np.ndarray, np.ndarray]]:
    """Yield each tree of a random forest, its leaves' classes, and the samples in its bag."""
    tests = growing.Tests.of_columns(features)
    candidates = round(np.sqrt(features.shape[1]))
    for _ in range(count):
        bag = rng.integers(len(labels), size=len(labels))
        tree, leaf = growing.grow(
            rng,
            tests,
            bag * features.shape[1],
            labels[bag],
            candidates=candidates,
            max_depth=40,
            min_leaf=min_leaf,
        )
        counts = np.bincount(leaf * GROUPS + labels[bag], minlength=(leaf.max() + 1) * GROUPS)
        yield tree, counts.reshape(-1, GROUPS).argmax(axis=1).astype(np.uint8), bag


def fit_svm(features: np.ndarray, poses: np.ndarray) -> Svm:
    classes, rows = np.unique(poses), features.astype(np.float32)
    gamma = np.array(1 / (rows.shape[1] * max(rows.var(), 1e-6)), np.float32)
    if len(classes) == 1:
        return Svm(classes, features[:0], np.empty((0, 0), np.float32), np.empty(0), gamma)
    # As one matrix product the kernel takes a fraction of the time that libsvm would spend on it.
    squares = (rows * rows).sum(axis=1)
    kernel = np.exp(-gamma * (squares[:, None] + squares - 2 * rows @ rows.T))
    machine = SVC(C=SVM_C, kernel="precomputed").fit(kernel, poses)
    owner = np.repeat(np.arange(len(classes)), machine.n_support_)
    # libsvm keeps, for each support vector, one coefficient for every class but its own.
    pairs = [
        (owner == first) * machine.dual_coef_[second - 1]
        + (owner == second) * machine.dual_coef_[first]
        for first, second in zip(*np.triu_indices(len(classes), 1), strict=True)
    ]
    sign = -1 if len(classes) == 2 else 1  # scikit-learn turns the sign round for two classes
    return Svm(
        classes,
        features[machine.support_],
        sign * np.array(pairs, np.float32).T,
        sign * machine.intercept_,
        gamma,
    )


def fit(
    rng: Generator,
    examples: Examples,
    roi: np.ndarray = WHOLE_FACE,
    trees: int = TREES,
    min_leaf: int = 1,
) -> CoarseToFine:
    faces = [coarse_to_fine.region(crop, roi) for crop in examples.crops]
    group = groups(examples.nominal)
    _, pose = np.unique(examples.nominal, axis=0, return_inverse=True)
    gabor = np.array([coarse_to_fine.gabor_features(face) for face in faces])
    grown = list(random_trees(rng, gabor, group, trees, min_leaf))
    hog = np.array([coarse_to_fine.hog_features(face) for face in faces])
    return CoarseToFine(
        roi,
        Trees.joined([tree for tree, _, _ in grown]),
        np.concatenate([classes for _, classes, _ in grown]),
        {n: fit_svm(hog[group == n], pose[group == n]) for n in np.unique(group).tolist()},
        np.array([examples.angles_deg[pose == n].mean(axis=0) for n in range(pose.max() + 1)]),
    )
