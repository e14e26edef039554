"""Find the region of interest within a face (Wu 2015, section 3.2)."""

import numpy as np
from numpy.random import Generator

from hpe.papers import coarse_to_fine
from hpe.papers.coarse_to_fine import GRID, WHOLE_FACE
from hpe.papers.trees import LEAF, Trees
from hpe.training.examples import Examples
from hpe.training.papers.coarse_to_fine import groups, random_trees

# The thesis does not state these three values.
SHARE_KEPT = 0.4
VARIABLES = 100
TREES = 60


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
    rng: Generator, features: np.ndarray, labels: np.ndarray, trees: int = TREES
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
