"""Send a face's positive patches down the layers of sub-forests (Liu 2016, section 2.2)."""

from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from hpe import weights
from hpe.papers import crops, trees
from hpe.papers.dirichlet import patches, positive, voting
from hpe.papers.dirichlet.patches import RectangleTests
from hpe.papers.dirichlet.voting import Leaves
from hpe.papers.trees import Trees
from hpe.picture import Picture
from hpe.pose.poses import Poses


@dataclass(frozen=True)
class Method:
    """The paper's method, with a switch for each part that its Table 3 leaves out."""

    positive_patches: bool = True
    adaptive_trees: bool = True
    composite_voting: bool = True
    min_pf: float = 0.25
    layers: int = 4


@dataclass(frozen=True)
class Estimate:
    shares: np.ndarray
    """The share of the vote for each of the 25 poses."""
    angles_deg: np.ndarray
    nose: np.ndarray
    """In pixels of the crop."""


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
    pose_angles_deg: np.ndarray
    """The mean yaw, pitch and roll of each pose's training faces."""

    def __call__(self, picture: Picture, xywh: np.ndarray) -> Poses:
        found = [self.estimate(crops.face(picture.grey, box)).angles_deg for box in xywh]
        return Poses(np.reshape(found, (-1, 3)).astype(float), np.full(len(found), np.nan))

    def estimate(
        self, crop: np.ndarray, method: Method = Method(), hidden: np.ndarray | None = None
    ) -> Estimate:
        """`hidden` marks the covered pixels, for an oracle that needs no patch forest."""
        value = partial(self.tests.values, patches.integral_channels(crop, self.projection))
        corners = patches.grid()
        starts = patches.starts(corners).astype(np.uint32)
        if not method.positive_patches:
            probability = np.ones(len(corners), np.float32)
        elif hidden is None:
            probability = positive.classified(self.patch_forest, self.positive_share, value, starts)
        else:
            probability = positive.known(hidden)
        in_foreground = patches.foreground(crop).take(patches.squares_of(corners))
        trust = positive.weights(positive.smoothed(probability)[in_foreground])
        kept, trust = np.flatnonzero(in_foreground)[trust > 0], trust[trust > 0]

        reached = self._descend(value, starts[kept], trust, method)
        leaves, trust = self.leaves[reached.ravel()], np.tile(trust, len(reached))
        patch_xy = np.tile(patches.centres(corners[kept]).astype(np.float32), (len(reached), 1))
        if method.composite_voting:
            vote = voting.composite_vote(leaves, trust, patch_xy, crops.SIDE_PX / 2, method.min_pf)
        else:
            vote = voting.average_vote(leaves, trust, patch_xy)
        angles_deg = voting.angles_deg(leaves, trust, vote.shares, self.pose_angles_deg)
        return Estimate(vote.shares, angles_deg, vote.nose)

    def _descend(
        self, value: trees.TestValue, starts: np.ndarray, trust: np.ndarray, method: Method
    ) -> np.ndarray:
        """Section 2.2.5: return the leaves reached, as trees by patches. Each layer's vote chooses
        the next layer's trees."""
        sub_forests = self.class_of_pose.max(axis=1) + 1
        size = len(self.pose_forest) // sub_forests.sum()
        firsts = (sub_forests.cumsum() - sub_forests) * size
        shares, reached = np.ones(25), []
        for first, class_of_pose in zip(firsts[: method.layers], self.class_of_pose, strict=False):
            evidence = np.bincount(class_of_pose, shares)
            chosen = first + choose_trees(evidence, size, method.adaptive_trees)
            reached.append(self.pose_forest.leaves(value, chosen, starts))
            shares *= voting.pose_shares(self.leaves[reached[-1].ravel()], np.tile(trust, size))
        return np.concatenate(reached)

    def save(self, path: Path) -> None:
        arrays = {
            name: getattr(self, name)
            for name in ("projection", "positive_share", "class_of_pose", "pose_angles_deg")
        }
        arrays |= {f"patch_{name}": array for name, array in self.patch_forest.arrays().items()}
        # Column by column, which compresses better.
        arrays |= {
            field.name: getattr(self.leaves, field.name).T.copy() for field in fields(Leaves)
        }
        weights.save(path, arrays | self.pose_forest.arrays() | {"rectangles": self.tests.rows})

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays = weights.load(path, "projection", "rectangles", "pose_angles_deg")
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
            arrays["pose_angles_deg"],
        )


def choose_trees(evidence: np.ndarray, size: int, adaptive: bool) -> np.ndarray:
    """Return `size` trees of a layer: from its sub-forests in proportion to the evidence for each
    (equation 9), or all from the likeliest (equation 8)."""
    if not adaptive:
        return evidence.argmax() * size + np.arange(size)
    sub_forest = np.searchsorted(evidence.cumsum() / evidence.sum(), (np.arange(size) + 0.5) / size)
    return sub_forest * size + np.arange(size)
