"""Train the Dirichlet-tree forest (Liu 2016, section 2.2.3), and refit its leaves together.

None is an upright block, and none is filled with noise: those are kept for measuring.

A leaf that only counts its patches votes for the neighbouring poses too, and the mean of such votes
blurs the borders between poses. Fitted together, leaves can cancel each other's blur.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator
from scipy import sparse
from sklearn.decomposition import PCA

from hpe.papers import dirichlet, features, patches
from hpe.papers.dirichlet import ANGLE_STEP_DEG, VOTE_STEPS, DirichletForest, Leaves
from hpe.papers.features import SIDE_PX
from hpe.papers.patches import RectangleTests
from hpe.papers.trees import LEAF, Trees
from hpe.training import augment, growing, pointing04
from hpe.training.examples import Examples

_Y, _X = np.mgrid[:SIDE_PX, :SIDE_PX].astype(np.float32) - SIDE_PX / 2
_SIZE = SIDE_PX, SIDE_PX

RIDGE = 0.2
"""Raising it brings the votes nearer to plain counts."""
STEPS = 8

MAX_DEPTH = 24
TESTS = 32_768
GEOMETRIC_SHARE = 0.2
PATCH_TREES = 6
COVERED_FACES = 3000
NEIGHBOUR_WEIGHT = 0.5
"""A sub-forest also trains on neighbouring poses, so that it can correct an earlier layer."""
CONCENTRATION = 40


def with_a_cover(
    rng: Generator, crop: np.ndarray, others: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the crop behind a random cover, and which pixels are hidden.

    Some covers are cut from one of the crops in `others`.
    """
    hidden = (_oval, _polygon)[rng.integers(2)](rng).astype(bool)
    if rng.random() < 0.2:
        pattern = _scrap(rng, others[rng.integers(len(others))])
    else:
        pattern = (_shading, _stripes, _spots, _spots)[rng.integers(4)](rng)
    blurred = cv2.GaussianBlur(pattern.astype(np.float32), (0, 0), augment.log_uniform(rng, 0.4, 4))
    contrast = augment.log_uniform(rng, 2, 70) / (blurred.std() + 1e-6)
    grain = rng.normal(0, 3 * rng.random() ** 3, _SIZE)
    cover = rng.uniform(0, 255) + contrast * (blurred - blurred.mean()) + grain
    return np.where(hidden, cover.clip(0, 255).astype(np.uint8), crop), hidden


def _oval(rng: Generator) -> np.ndarray:
    centre, axes = rng.uniform(0.1, 0.9, 2) * SIDE_PX, rng.uniform(0.35, 1.1, 2) * SIDE_PX
    outline = tuple(centre), tuple(axes), rng.uniform(0, 180)
    return cv2.ellipse(np.zeros(_SIZE, np.uint8), outline, 1, -1)


def _polygon(rng: Generator) -> np.ndarray:
    count = rng.integers(3, 7)
    bearings = 2 * np.pi * (rng.random() + (np.arange(count) + rng.uniform(0, 0.6, count)) / count)
    spokes = rng.uniform(0.3, 0.65, count) * np.array([np.cos(bearings), np.sin(bearings)])
    corners = (rng.uniform(0.1, 0.9, 2) + spokes.T) * SIDE_PX
    return cv2.fillPoly(np.zeros(_SIZE, np.uint8), [corners.astype(np.int32)], 1)


def _shading(rng: Generator) -> np.ndarray:
    """A smooth thing, lit from one side."""
    x, y = rng.normal(0, SIDE_PX / 2, 2)
    return np.hypot(_X - x, _Y - y)


def _stripes(rng: Generator) -> np.ndarray:
    """Striped or checked cloth."""
    pattern = np.zeros(_SIZE)
    for bearing in rng.uniform(0, np.pi, rng.integers(1, 4)):
        across = _X * np.cos(bearing) + _Y * np.sin(bearing)
        pattern += np.sin(across / augment.log_uniform(rng, 1, 10) + rng.uniform(0, 2 * np.pi))
    return np.tanh(pattern * augment.log_uniform(rng, 0.3, 5))


def _spots(rng: Generator) -> np.ndarray:
    """Overlapping ovals of many sizes, which have edges much as a photograph has."""
    pattern, typical_px = np.zeros(_SIZE, np.uint8), augment.log_uniform(rng, 8, 50)
    for _ in range(int(2 * (SIDE_PX / typical_px) ** 2)):
        centre, axes = rng.uniform(0, SIDE_PX, 2), typical_px * rng.lognormal(0, 0.5, 2)
        outline = tuple(centre), tuple(axes), rng.uniform(0, 180)
        cv2.ellipse(pattern, outline, int(rng.integers(256)), -1)
    return pattern


def _scrap(rng: Generator, crop: np.ndarray) -> np.ndarray:
    """Skin and hair that are no upright face, as a hand or a neighbour's head shows."""
    centre = rng.uniform(0, SIDE_PX, 2).tolist()
    move = cv2.getRotationMatrix2D(centre, rng.uniform(60, 300), augment.log_uniform(rng, 0.7, 3))
    return cv2.warpAffine(np.ascontiguousarray(crop), move, _SIZE, borderMode=cv2.BORDER_REFLECT)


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


@dataclass(frozen=True)
class ForestSize:
    trees: int
    """Trees in each sub-forest. A face is evaluated by this many in each of the four layers."""
    patches: int
    """Training patches for each tree."""
    candidates: int
    """Tests tried at each node."""
    min_leaf: int


# In equal training time, many patches and few candidates beat the paper's 37,200 and 2,000.
SHIPPED = ForestSize(trees=2, patches=300_000, candidates=50, min_leaf=31)
"""Its leaves are large, to keep the file near 6 MB."""
THOROUGH = ForestSize(trees=4, patches=200_000, candidates=30, min_leaf=8)


def pose_classes(nominal: np.ndarray) -> np.ndarray:
    return 5 * pointing04.yaw_groups(nominal) + pointing04.tilt_groups(nominal)


def _projection(rng: Generator, examples: Examples) -> np.ndarray:
    rows = np.concatenate(
        [patches.gabor_channels(crop)[::7] for crop in rng.choice(examples.crops, 100)]
    )
    pca = PCA(patches.COMPONENTS, svd_solver="full").fit(rows)
    components = 36 * pca.components_.T / np.sqrt(pca.explained_variance_)
    return np.vstack([components, 128 - pca.mean_ @ components]).astype(np.float32)


class Patches:
    """Every training face's channels, and covered copies'. Several forests can grow from these."""

    def __init__(self, rng: Generator, examples: Examples) -> None:
        self.examples, self.projection = examples, _projection(rng, examples)
        self.pose = pose_classes(examples.nominal)
        copied = rng.integers(len(examples), size=min(COVERED_FACES, 2 * len(examples)))
        covered = [with_a_cover(rng, examples.crops[n], examples.crops) for n in copied]
        self.features_flat = self._channels([*examples.crops])
        self.covered_features_flat = self._channels([crop for crop, _ in covered])
        self.foreground = np.array([patches.foreground(crop).ravel() for crop in examples.crops])
        self.positive = np.array(
            [patches.hidden_shares(hidden) <= patches.MAX_HIDDEN_SHARE for _, hidden in covered]
        )
        """For each covered copy, whether the patch at each [y, x] is positive."""

    def _channels(self, faces: list[np.ndarray]) -> np.ndarray:
        rows = np.empty((len(faces), patches.VALUES_PER_FACE), np.uint16)
        for row, crop in zip(rows, faces, strict=True):
            row[:] = patches.integral_channels(np.ascontiguousarray(crop), self.projection)
        return rows.ravel()


def _starts(face: np.ndarray, corners: np.ndarray) -> np.ndarray:
    return face * patches.VALUES_PER_FACE + patches.starts(corners)


def _patch_forest(
    rng: Generator, training: Patches, rectangles: RectangleTests, size: ForestSize
) -> tuple[Trees, np.ndarray]:
    """Section 2.1: return the trees that classify patches, and each leaf's share of positives."""
    tests = growing.Tests(training.covered_features_flat, rectangles.offsets, rectangles.weights)
    grown, shares, count = [], [], 2 * size.patches
    for _ in range(PATCH_TREES):
        face = rng.integers(len(training.positive), size=count)
        corners = rng.integers(patches.POSITIONS, size=(count, 2))
        labels = training.positive[face, corners[:, 1], corners[:, 0]]
        tree, leaf = growing.grow(
            rng,
            tests,
            _starts(face, corners),
            labels,
            candidates=60,
            max_depth=MAX_DEPTH,
            min_leaf=15,
            depth_first=True,
        )
        grown.append(tree)
        shares.append(np.bincount(leaf, labels) / np.bincount(leaf))
    return Trees.joined(grown), np.concatenate(shares).astype(np.float16)


def _nearness(own_poses: np.ndarray) -> np.ndarray:
    """Return each pose's weight in a sub-forest: 1 for its own, and less for their neighbours."""
    steps = np.abs(dirichlet.YAW[:, None] - dirichlet.YAW[own_poses]) + np.abs(
        dirichlet.TILT[:, None] - dirichlet.TILT[own_poses]
    )
    return NEIGHBOUR_WEIGHT ** (steps.min(axis=1) ** 2)


def _draw_patches(
    rng: Generator, training: Patches, own_poses: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draw one tree's faces and corners, with the poses' shares from a Dirichlet distribution."""
    faces = np.bincount(training.pose, minlength=25)
    # The small exponent acts as the paper's weight w_s: it evens out rare and common poses.
    mean = _nearness(own_poses) * faces**0.15
    shares = rng.dirichlet(CONCENTRATION * 25 * mean / mean.sum() + 1e-3)
    chance = (shares / np.maximum(faces, 1))[training.pose] + 1e-12
    face = rng.choice(len(chance), 2 * count, p=chance / chance.sum())
    corners = rng.integers(patches.POSITIONS, size=(len(face), 2))
    kept = np.flatnonzero(training.foreground[face, patches.squares_of(corners)])[:count]
    return face[kept], corners[kept]


def _as_votes(values: np.ndarray) -> np.ndarray:
    return np.rint(VOTE_STEPS * values).clip(-127, 127).astype(np.int8)


def _as_steps(angles_deg: np.ndarray) -> np.ndarray:
    return np.rint(angles_deg / ANGLE_STEP_DEG).clip(-127, 127).astype(np.int8)


def _pose_angles_deg(training: Patches) -> np.ndarray:
    members = np.eye(25)[training.pose].T
    return members @ training.examples.angles_deg / members.sum(axis=1, keepdims=True).clip(1)


def _leaves(training: Patches, face: np.ndarray, corners: np.ndarray, leaf: np.ndarray) -> Leaves:
    """Equation 6: what the patches that end in each leaf have in common."""

    def mean(values: np.ndarray) -> np.ndarray:
        return (
            np.column_stack([np.bincount(leaf, column) for column in values.T])
            / np.bincount(leaf)[:, None]
        )

    def shares(group: np.ndarray) -> np.ndarray:
        return _as_votes(mean(np.eye(5)[group[training.pose[face]]]))

    def as_bytes(values: np.ndarray, step: int) -> np.ndarray:
        return (np.rint(values / step) * step).clip(-127, 127).astype(np.int8)

    patch_xy = patches.centres(corners)
    return Leaves(
        shares(dirichlet.YAW),
        shares(dirichlet.TILT),
        _as_steps(mean(training.examples.angles_deg[face])),
        as_bytes(mean(training.examples.nose[face] - patch_xy), 3),
        as_bytes(mean(features.SIDE_PX / 2 - patch_xy), 3),
    )


def grow(
    rng: Generator,
    training: Patches,
    size: ForestSize = SHIPPED,
    class_of_pose: Sequence[np.ndarray] = dirichlet.CLASS_OF_POSE,
    geometric_share: float = GEOMETRIC_SHARE,
) -> DirichletForest:
    """Return the forest as the paper trains it, with leaves that count their patches."""
    rectangles = RectangleTests.random(rng, TESTS, geometric_share)
    tests = growing.Tests(training.features_flat, rectangles.offsets, rectangles.weights)
    grown, leaves = [], []
    for above, below in itertools.pairwise(class_of_pose):
        for sub_forest, _ in itertools.product(range(above.max() + 1), range(size.trees)):
            face, corners = _draw_patches(rng, training, above == sub_forest, size.patches)
            tree, leaf = growing.grow(
                rng,
                tests,
                _starts(face, corners),
                below[training.pose[face]],
                candidates=size.candidates,
                max_depth=MAX_DEPTH,
                min_leaf=size.min_leaf,
                depth_first=True,
            )
            grown.append(tree)
            leaves.append(_leaves(training, face, corners, leaf))
    return DirichletForest(
        training.projection,
        rectangles,
        *_patch_forest(rng, training, rectangles, size),
        Trees.joined(grown),
        Leaves.joined(leaves),
        np.array(class_of_pose[:-1]),
        _pose_angles_deg(training),
    )


def refitted(model: DirichletForest, training: Patches) -> DirichletForest:
    """Return the forest with each tree's votes and angles fitted to whole faces.

    Every tree is fitted to all poses, so that one chosen in error still votes sensibly.
    """
    tests = growing.Tests(training.features_flat, model.tests.offsets, model.tests.weights)
    trees, corners, votes = model.pose_forest, patches.grid(), []
    starts = _starts(np.arange(len(training.pose))[:, None], corners)
    in_foreground = training.foreground[:, patches.squares_of(corners)]
    groups = np.hstack([np.eye(5)[dirichlet.YAW], np.eye(5)[dirichlet.TILT]])[training.pose]
    labels = np.hstack([groups, training.examples.angles_deg])
    leaf_counts = np.add.reduceat(trees.test == LEAF, trees.roots, dtype=int)
    for tree, first_leaf in enumerate(leaf_counts.cumsum() - leaf_counts):
        reached = growing.leaves_reached(tests, trees, tree, starts) - first_leaf
        votes.append(leaf_votes(reached, in_foreground, labels, leaf_counts[tree]))
    yaw, tilt, angles_deg = np.hsplit(np.concatenate(votes), [5, 10])
    leaves = replace(
        model.leaves,
        yaw_votes=_as_votes(yaw),
        tilt_votes=_as_votes(tilt),
        angle_steps=_as_steps(angles_deg),
    )
    return replace(model, leaves=leaves)


def fit(rng: Generator, training: Patches, size: ForestSize = SHIPPED) -> DirichletForest:
    return refitted(grow(rng, training, size), training)
