"""Train the methods of Wu 2015: the estimator, its region of interest, and the skin detector."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter
from sklearn.svm import SVC

from hpe import boxes
from hpe.papers import coarse_to_fine
from hpe.papers.coarse_to_fine import GRID, GROUPS, WHOLE_FACE, CoarseToFine, Svm
from hpe.papers.detectors import BINS, SkinDetector, colour_bins
from hpe.papers.trees import LEAF, Trees
from hpe.training import growing, pointing04
from hpe.training.examples import Examples

TREES = 300
SVM_C = 10

# The thesis does not state these three values.
SHARE_KEPT = 0.4
VARIABLES = 100
ROI_TREES = 60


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


def _permutation_loss(
    rng: Generator, tree: Trees, leaf_class: np.ndarray, features: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Permuting a variable can only change the samples whose path tests it, so redo only those."""

    def plain(tests: np.ndarray, samples: np.ndarray) -> np.ndarray:
        return features[samples, tests]

    samples = np.arange(len(labels))
    nodes = np.zeros(len(labels), int)
    met = [np.empty((0, 2), int)]
    right = leaf_class[tree.leaves(plain, np.zeros(1, int), samples)[0]] == labels
    while (inner := tree.test[nodes] != LEAF).any():
        samples, nodes = samples[inner], nodes[inner]
        met.append(np.column_stack([samples, tree.test[nodes]]))
        nodes = tree.step(plain, nodes, samples)
    sample, variable = np.unique(np.concatenate(met), axis=0).T
    donor = rng.permutation(len(labels))[sample]

    def permuted(tests: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        return features[np.where(tests == variable[pairs], donor[pairs], sample[pairs]), tests]

    still = (
        leaf_class[tree.leaves(permuted, np.zeros(1, int), np.arange(len(sample)))[0]]
        == labels[sample]
    )
    return np.bincount(variable, right[sample].astype(int) - still, features.shape[1]) / len(labels)


def importance(
    rng: Generator, features: np.ndarray, labels: np.ndarray, trees: int = ROI_TREES
) -> np.ndarray:
    """Section 3.2.1: the mean loss of out-of-bag accuracy when each variable is permuted."""
    total = np.zeros(features.shape[1])
    for tree, leaf_class, bag in random_trees(rng, features, labels, trees):
        out = np.setdiff1d(np.arange(len(labels)), bag)
        total += _permutation_loss(rng, tree, leaf_class, features[out], labels[out])
    return total / trees


def select_variables(
    rng: Generator, features: np.ndarray, labels: np.ndarray, wanted: int = VARIABLES
) -> np.ndarray:
    """Algorithm 1."""
    kept = np.arange(features.shape[1])
    while len(kept) > wanted:
        scores = importance(rng, np.ascontiguousarray(features[:, kept]), labels)
        kept = kept[np.argsort(-scores, kind="stable")[: max(wanted, int(SHARE_KEPT * len(kept)))]]
    return kept


def keypoints(rng: Generator, examples: Examples) -> np.ndarray:
    """Section 3.2.3: how often each cell of the face was chosen, over all the Gabor images."""
    faces = (coarse_to_fine.region(crop, WHOLE_FACE) for crop in examples.crops)
    features = np.array([coarse_to_fine.gabor_features(face) for face in faces])
    chosen = select_variables(rng, features, groups(examples.nominal))
    return np.bincount(chosen % GRID**2, minlength=GRID**2).reshape(GRID, GRID)


def rectangle(chosen: np.ndarray) -> np.ndarray:
    """Section 3.2.4: the marked cells' bounding box, in fractions of the crop's side."""
    if not chosen.any():
        return WHOLE_FACE
    cells = np.argwhere(chosen)[:, ::-1]
    return np.concatenate([cells.min(axis=0), np.ptp(cells, axis=0) + 1]) / GRID


def _oval(shape: tuple[int, ...], xywh: np.ndarray, scale: float) -> np.ndarray:
    mask = np.zeros(shape[:2], np.uint8)
    cv2.ellipse(mask, (tuple(boxes.centres(xywh)), tuple(xywh[2:] * scale), 0), 1, -1)
    return mask.astype(bool)


def fit_skin(pictures: Iterable[tuple[np.ndarray, np.ndarray]]) -> SkinDetector:
    """Learn from pictures and their face boxes.

    The middle of a face counts as skin, and pixels far from every face as background. Each face has
    the same weight, whatever its size.
    """
    skin, other = np.zeros((2, BINS**3))
    for bgr, faces in pictures:
        bins, far = colour_bins(bgr), np.ones(bgr.shape[:2], bool)
        for xywh in faces:
            inside = bins[_oval(bgr.shape, xywh, 0.7)]
            skin += np.bincount(inside, minlength=BINS**3) / max(1, len(inside))
            far &= ~_oval(bgr.shape, xywh, 2.2)
        other += np.bincount(bins[far], minlength=BINS**3)

    def density(counts: np.ndarray) -> np.ndarray:
        return gaussian_filter(counts.reshape((BINS,) * 3) / counts.sum(), 0.5).ravel()

    return SkinDetector(
        np.log((density(skin) + 1e-7) / (density(other) + 1e-6)).clip(-4, 4).astype(np.float32)
    )
