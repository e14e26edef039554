"""Send a face's positive patches down the layers of sub-forests (Liu 2016, section 2.2)."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np

from hpe import weights
from hpe.papers import crops, trees
from hpe.papers.dirichlet import patches, voting
from hpe.papers.dirichlet.patches import RectangleTests
from hpe.papers.dirichlet.voting import Estimate, Leaves
from hpe.papers.trees import Trees
from hpe.picture import Picture
from hpe.pose.poses import Poses

MIN_POSITIVE = 20
"""This many patches are kept even if classified as negative, so that every face gets a pose."""


@dataclass(frozen=True)
class Method:
    """The paper's method, with a switch for each part that its Table 3 leaves out."""

    positive_patches: bool = True
    adaptive_trees: bool = True
    composite_voting: bool = True
    offsets: bool = True
    min_pf: float = 0.25
    layers: int = 4


@dataclass(frozen=True)
class DirichletForest:
    projection: np.ndarray
    tests: RectangleTests
    patch_forest: Trees
    positive_share: np.ndarray
    """For each leaf of `patch_forest`."""
    pose_forest: Trees
    """The sub-forests one after another, layer by layer; all have the same number of trees."""
    leaves: Leaves
    class_of_pose: np.ndarray
    """For each layer, which of its sub-forests each of the 25 poses leads to."""

    def __call__(self, picture: Picture, xywh: np.ndarray) -> Poses:
        found = [self.estimate(crops.face(picture.grey, box)).angles_deg for box in xywh]
        return Poses(np.reshape(found, (-1, 3)).astype(float), np.full(len(found), np.nan))

    def estimate(self, crop: np.ndarray, method: Method = Method()) -> Estimate:
        features_flat = patches.integral_channels(crop, self.projection)
        corners = patches.random_corners(np.random.default_rng(0), crop)

        def value(tests: np.ndarray, starts: np.ndarray) -> np.ndarray:
            return self.tests.values(features_flat, tests, starts)

        if method.positive_patches:
            corners = corners[self._positive(value, patches.starts(corners))]
        starts = patches.starts(corners).astype(np.uint32)
        sub_forests = self.class_of_pose.max(axis=1) + 1
        size = len(self.pose_forest) // sub_forests.sum()
        firsts = (sub_forests.cumsum() - sub_forests) * size
        shares, reached = np.ones(25), []
        for first, class_of_pose in list(zip(firsts, self.class_of_pose, strict=True))[
            : method.layers
        ]:
            chosen = first + choose_trees(
                np.bincount(class_of_pose, shares), size, method.adaptive_trees
            )
            reached.append(self.pose_forest.leaves(value, chosen, starts).ravel())
            layer = self.leaves[reached[-1]]
            shares = (
                shares * voting.pose_shares(layer, np.ones(len(reached[-1]), np.float32)) + 1e-12
            )
        leaves = self.leaves[np.concatenate(reached)]
        patch_xy = np.tile(patches.centres(corners).astype(np.float32), (size * len(reached), 1))
        if not method.offsets:
            return voting.texture_vote(leaves)
        if method.composite_voting:
            return voting.composite_vote(leaves, patch_xy, crops.SIDE_PX / 2, method.min_pf)
        return voting.average_vote(leaves, patch_xy)

    def _positive(self, value: trees.TestValue, starts: np.ndarray) -> np.ndarray:
        """Figure 3: drop the patches of hair, background and whatever covers the face."""
        reached = self.patch_forest.leaves(value, np.arange(len(self.patch_forest)), starts)
        share = self.positive_share[reached].mean(axis=0, dtype=float)
        return share >= min(0.5, np.sort(share)[-MIN_POSITIVE])

    def save(self, path: Path) -> None:
        arrays = {
            name: getattr(self, name) for name in ("projection", "positive_share", "class_of_pose")
        }
        arrays |= {f"patch_{name}": array for name, array in self.patch_forest.arrays().items()}
        # Column by column, which compresses better.
        arrays |= {
            field.name: getattr(self.leaves, field.name).T.copy() for field in fields(Leaves)
        }
        weights.save(path, arrays | self.pose_forest.arrays() | {"rectangles": self.tests.rows})

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays = weights.load(path, "projection", "rectangles")
        return cls(
            arrays["projection"],
            RectangleTests(arrays["rectangles"]),
            Trees.from_arrays(
                {name: arrays[f"patch_{name}"] for name in ("test", "threshold", "sizes")}
            ),
            arrays["positive_share"],
            Trees.from_arrays(arrays),
            Leaves(*(arrays[field.name].T.copy() for field in fields(Leaves))),
            arrays["class_of_pose"],
        )


def choose_trees(evidence: np.ndarray, size: int, adaptive: bool) -> np.ndarray:
    """Return `size` trees of a layer: from its sub-forests in proportion to the evidence for each
    (equation 9), or all from the likeliest (equation 8)."""
    if not adaptive:
        return evidence.argmax() * size + np.arange(size)
    sub_forest = np.searchsorted(evidence.cumsum() / evidence.sum(), (np.arange(size) + 0.5) / size)
    return sub_forest * size + np.arange(size)
