"""Fit a tree's leaves together, so that their mean over a face's patches is the face's label.

A leaf that only counts its patches votes for the neighbouring poses too, and the mean of such votes
blurs the borders between poses. Fitted together, leaves can cancel each other's blur.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

RIDGE = 0.2
"""Raising it brings the votes nearer to plain counts."""
STEPS = 8


def leaf_votes(
    reached: np.ndarray, weights: np.ndarray, labels: np.ndarray, leaf_count: int
) -> np.ndarray:
    """Return a row of votes for each leaf, by ridge regression.

    `reached` has the leaf of each face's patches, `weights` their weights in the face's mean, and
    `labels` a row for each face.
    """
    faces, patches = reached.shape
    shares = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    face_by_leaf = sparse.csr_array(
        (shares.ravel(), reached.ravel(), patches * np.arange(faces + 1)), (faces, leaf_count)
    )
    face_by_leaf.sum_duplicates()
    per_visit = 1 / (face_by_leaf.sum(axis=0)[:, None] + 1e-6)
    ridge = RIDGE * (face_by_leaf.power(2) @ per_visit).mean()

    def leaf_means(by_face: np.ndarray) -> np.ndarray:
        return per_visit * (face_by_leaf.T @ by_face)

    def effect(by_face: np.ndarray) -> np.ndarray:
        return face_by_leaf @ leaf_means(by_face) + ridge * by_face

    # The unknowns are the labels that the faces must be given for the leaves' means of them to add
    # up to the true ones.
    mean = labels.mean(axis=0)
    return mean + leaf_means(_solved(effect, (labels - mean).astype(np.float32)))


def _solved(effect: Callable[[np.ndarray], np.ndarray], wanted: np.ndarray) -> np.ndarray:
    """Approach each column's solution by the method of conjugate residuals.

    Its residual falls at every step, so it can stop early. That of conjugate gradients does not.
    """
    solution, residual = np.zeros_like(wanted), wanted.copy()
    direction, change = np.zeros_like(wanted), np.zeros_like(wanted)
    error = np.ones(wanted.shape[1], np.float32)
    for _ in range(STEPS):
        response = effect(residual)
        error, previous = (residual * response).sum(axis=0), error + 1e-20
        direction = residual + error / previous * direction
        change = response + error / previous * change
        step = error / ((change**2).sum(axis=0) + 1e-20)
        solution += step * direction
        residual -= step * change
    return solution
