"""Train the Dirichlet-tree forest (Liu 2016, section 2.2.3)."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from sklearn.decomposition import PCA

from hpe import boxes
from hpe.papers import crops
from hpe.papers.dirichlet import layers, patches
from hpe.papers.dirichlet.forest import DirichletForest
from hpe.papers.dirichlet.patches import RectangleTests
from hpe.papers.dirichlet.voting import Leaves
from hpe.papers.trees import Trees
from hpe.training import pointing04
from hpe.training.examples import Examples
from hpe.training.papers import growing

MAX_DEPTH = 24
TESTS = 32_768
GEOMETRIC_SHARE = 0.06
PATCH_TREES = 8
COVERED_FACES = 400
NEIGHBOUR_WEIGHT = 0.3
"""A sub-forest also trains on neighbouring poses, so that it can correct an earlier layer."""
CONCENTRATION = 40
SHARE_STEPS = 15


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
SHIPPED = ForestSize(trees=6, patches=50_000, candidates=80, min_leaf=10)
"""The largest forest whose file fits in 8 MB."""
THOROUGH = ForestSize(trees=4, patches=200_000, candidates=30, min_leaf=2)


def pose_classes(nominal: np.ndarray) -> np.ndarray:
    return 5 * pointing04.yaw_groups(nominal) + pointing04.tilt_groups(nominal)


def covered(rng: Generator, crop: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Return a crop with a plain or noisy block over that share of it, and the block."""
    width = min(1, np.sqrt(share * rng.uniform(0.6, 1.6)))
    wh = np.rint(np.array([width, min(1, share / width)]) * len(crop)).astype(int)
    x, y = rng.integers(len(crop) - wh + 1)
    result = crop.copy()
    pattern = rng.normal(rng.uniform(0, 255), 40 * rng.random() ** 2, (rng.integers(2, 20),) * 2)
    result[y : y + wh[1], x : x + wh[0]] = boxes.resized(pattern, (wh[0], wh[1])).clip(0, 255)
    return result, np.array([x, y, *wh])


def _projection(rng: Generator, examples: Examples) -> np.ndarray:
    rows = np.concatenate(
        [patches.gabor_channels(crop)[::7] for crop in rng.choice(examples.crops, 100)]
    )
    pca = PCA(patches.COMPONENTS, svd_solver="full").fit(rows)
    components = 36 * pca.components_.T / np.sqrt(pca.explained_variance_)
    return np.vstack([components, 128 - pca.mean_ @ components]).astype(np.float32)


class Patches:
    """Every training face's channels and patches. Several forests can grow from these."""

    def __init__(self, rng: Generator, examples: Examples) -> None:
        self.examples, self.projection = examples, _projection(rng, examples)
        self.pose = pose_classes(examples.nominal)
        hidden = rng.integers(len(examples), size=min(COVERED_FACES, len(examples)))
        blocked, blocks = zip(
            *(covered(rng, examples.crops[n], rng.uniform(0.1, 0.5)) for n in hidden), strict=True
        )
        faces = [*examples.crops, *blocked]
        self.features_flat = np.empty((len(faces), patches.VALUES_PER_FACE), np.uint16)
        for row, crop in zip(self.features_flat, faces, strict=True):
            row[:] = patches.integral_channels(np.ascontiguousarray(crop), self.projection)
        corners = np.array([patches.random_corners(rng, crop) for crop in faces])
        self.starts = (
            patches.starts(corners) + np.arange(len(faces))[:, None] * patches.VALUES_PER_FACE
        )
        self.centres = patches.centres(corners)
        xywh = np.concatenate([examples.xywh, examples.xywh[hidden]])
        self.positive = np.linalg.norm(_box_coordinates(self.centres, xywh), axis=2) < 1.1
        self.positive[len(examples) :] &= (
            np.abs(_box_coordinates(self.centres[len(examples) :], np.array(blocks))).max(axis=2)
            > 1
        )


def _box_coordinates(points: np.ndarray, xywh: np.ndarray) -> np.ndarray:
    """Return points in units in which their face's box runs from -1 to 1."""
    return (points - boxes.centres(xywh)[:, None]) / (xywh[:, None, 2:] / 2)


def _patch_forest(
    rng: Generator, training: Patches, tests: growing.Tests, size: ForestSize
) -> tuple[Trees, np.ndarray]:
    grown, shares, count = [], [], min(size.patches, 20_000)
    for _ in range(PATCH_TREES):
        # Half of the patches come from the occluded copies, which follow the original faces.
        lowest = rng.integers(2, size=count) * len(training.examples)
        which = (
            rng.integers(lowest, len(training.starts)),
            rng.integers(patches.PATCHES, size=count),
        )
        labels = training.positive[which]
        tree, leaf = growing.grow(
            rng,
            tests,
            training.starts[which],
            labels,
            candidates=100,
            max_depth=12,
            min_leaf=15,
        )
        grown.append(tree)
        shares.append(np.bincount(leaf, labels) / np.bincount(leaf))
    return Trees.joined(grown), np.concatenate(shares).astype(np.float16)


def _draw_patches(
    rng: Generator, training: Patches, own_poses: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draw positive patches for one tree, with the poses' shares from a Dirichlet distribution."""
    steps = np.abs(layers.YAW[:, None] - layers.YAW[own_poses]) + np.abs(
        layers.TILT[:, None] - layers.TILT[own_poses]
    )
    faces = np.bincount(training.pose, minlength=25)
    # The small exponent acts as the paper's weight w_s: it evens out rare and common poses.
    mean = NEIGHBOUR_WEIGHT ** (steps.min(axis=1) ** 2) * faces**0.15
    shares = rng.dirichlet(CONCENTRATION * 25 * mean / mean.sum() + 1e-3)
    chance = (shares / np.maximum(faces, 1))[training.pose] + 1e-12
    face = rng.choice(len(chance), 2 * count, p=chance / chance.sum())
    patch = rng.integers(patches.PATCHES, size=len(face))
    kept = np.flatnonzero(training.positive[face, patch])[:count]
    return face[kept], patch[kept]


def _leaves(training: Patches, face: np.ndarray, patch: np.ndarray, leaf: np.ndarray) -> Leaves:
    def mean(values: np.ndarray) -> np.ndarray:
        return (
            np.column_stack([np.bincount(leaf, column) for column in values.T])
            / np.bincount(leaf)[:, None]
        )

    def shares(group: np.ndarray) -> np.ndarray:
        return np.rint(SHARE_STEPS * mean(np.eye(5)[group[training.pose[face]]])).astype(np.uint8)

    def as_bytes(values: np.ndarray, step: int) -> np.ndarray:
        return (np.rint(values / step) * step).clip(-127, 127).astype(np.int8)

    angles_deg, patch_xy = training.examples.angles_deg[face], training.centres[face, patch]
    variance = mean(angles_deg[:, :2] ** 2) - mean(angles_deg[:, :2]) ** 2
    return Leaves(
        shares(layers.YAW),
        shares(layers.TILT),
        as_bytes(mean(angles_deg), 2),
        as_bytes(np.sqrt(np.maximum(variance.mean(axis=1), 0)), 2),
        as_bytes(mean(training.examples.nose[face] - patch_xy), 3),
        as_bytes(mean(crops.SIDE_PX / 2 - patch_xy), 3),
    )


def fit(
    rng: Generator,
    training: Patches,
    size: ForestSize = SHIPPED,
    class_of_pose: Sequence[np.ndarray] = layers.CLASS_OF_POSE,
    geometric_share: float = GEOMETRIC_SHARE,
) -> DirichletForest:
    rectangles = RectangleTests.random(rng, TESTS, geometric_share)
    tests = growing.Tests(training.features_flat.ravel(), rectangles.offsets, rectangles.weights)
    grown, leaves = [], []
    for above, below in itertools.pairwise(class_of_pose):
        for sub_forest, _ in itertools.product(range(above.max() + 1), range(size.trees)):
            face, patch = _draw_patches(rng, training, above == sub_forest, size.patches)
            tree, leaf = growing.grow(
                rng,
                tests,
                training.starts[face, patch],
                below[training.pose[face]],
                candidates=size.candidates,
                max_depth=MAX_DEPTH,
                min_leaf=size.min_leaf,
            )
            grown.append(tree)
            leaves.append(_leaves(training, face, patch, leaf))
    return DirichletForest(
        training.projection,
        rectangles,
        *_patch_forest(rng, training, tests, size),
        Trees.joined(grown),
        Leaves.joined(leaves),
        np.array(class_of_pose[:-1]),
    )
