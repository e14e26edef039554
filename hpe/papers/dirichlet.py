"""The Dirichlet-tree forest (Liu 2016): patches go down layers of sub-forests, whose leaves vote.

A pose's number is five times its yaw group plus its tilt group.
"""

from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from hpe import weights
from hpe.papers import features, patches, trees
from hpe.papers.patches import RectangleTests
from hpe.papers.trees import Trees
from hpe.perception.faces import Poses
from hpe.picture import Picture

YAW, TILT = np.divmod(np.arange(25), 5)
_COARSE = np.array([0, 0, 1, 2, 2])

CLASS_OF_POSE = (np.zeros(25, int), _COARSE[YAW], YAW, 3 * YAW + _COARSE[TILT], np.arange(25))
"""Entry n maps each pose to its sub-forest in layer n, which predicts the class in entry n + 1."""
FLAT = CLASS_OF_POSE[0], CLASS_OF_POSE[-1]
"""One forest for all 25 poses, to compare the layers with."""

VOTE_STEPS = 4
"""A leaf's votes are whole numbers, in fractions of one vote."""
ANGLE_STEP_DEG = 16
"""A leaf's angles are coarse, since thousands of them are averaged."""
SHARPENING = 3
"""The power of the poses' shares in their mean angle. Lowering it draws angles to the middle."""
GAMMA_PX = 70.0
NOSE_BANDWIDTH_PX = 20.0
MEAN_SHIFT_STEPS = 5


@dataclass(frozen=True)
class Leaves:
    """Equation 6, rounded to bytes. A row for each leaf."""

    yaw_votes: np.ndarray
    """For each of the five groups of yaw. A negative vote counts against its group."""
    tilt_votes: np.ndarray
    angle_steps: np.ndarray
    to_nose_px: np.ndarray
    to_centre_px: np.ndarray

    def __getitem__(self, which: np.ndarray) -> "Leaves":
        return Leaves(*(getattr(self, field.name).take(which, axis=0) for field in fields(self)))

    @staticmethod
    def joined(parts: "list[Leaves]") -> "Leaves":
        return Leaves(
            *(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Leaves))
        )


class Vote(NamedTuple):
    shares: np.ndarray
    """The share of the vote for each of the 25 poses."""
    nose: np.ndarray
    """In pixels of the crop."""


def confidence(to_nose_px: np.ndarray) -> np.ndarray:
    """Equation 10: a leaf's confidence `pf`, which falls with its distance from the nose."""
    return np.exp(-np.hypot(*to_nose_px.astype(np.float32).T) / GAMMA_PX)


def _kernel(offsets: np.ndarray, bandwidth: float) -> np.ndarray:
    return np.exp(np.einsum("ij,ij->i", offsets, offsets) / (-2 * bandwidth**2)) + 1e-9


def mean_shift(points: np.ndarray, weights: np.ndarray, bandwidth: float) -> np.ndarray:
    mode = weights @ points / weights.sum()
    for _ in range(MEAN_SHIFT_STEPS):
        near = weights * _kernel(points - mode, bandwidth)
        mode = near @ points / near.sum()
    return mode


def pose_shares(leaves: Leaves, weights: np.ndarray) -> np.ndarray:
    """Equation 7: the leaves' mean vote, as a share for each of the 25 poses."""
    yaw, tilt = (
        np.maximum(weights @ votes / (VOTE_STEPS * weights.sum()), 1e-3)
        for votes in (leaves.yaw_votes, leaves.tilt_votes)
    )
    return np.outer(yaw / yaw.sum(), tilt / tilt.sum()).ravel()


def mean_angles_deg(
    leaves: Leaves, weights: np.ndarray, shares: np.ndarray, pose_angles_deg: np.ndarray
) -> np.ndarray:
    """Return the point halfway between the leaves' mean angles and those of the likeliest poses.

    The first are noisy and the second are coarse, so together they err less than either.
    """
    by_leaves = ANGLE_STEP_DEG * (weights @ leaves.angle_steps) / weights.sum()
    return (by_leaves + np.average(pose_angles_deg, axis=0, weights=shares**SHARPENING)) / 2


def average_vote(leaves: Leaves, weights: np.ndarray, patch_xy: np.ndarray) -> Vote:
    """Every leaf has its patch's weight, and no more."""
    nose = np.average(patch_xy + leaves.to_nose_px, axis=0, weights=weights)
    return Vote(pose_shares(leaves, weights), nose)


def composite_vote(
    leaves: Leaves, weights: np.ndarray, patch_xy: np.ndarray, face_centre: float, min_pf: float
) -> Vote:
    """Equation 11: weight each leaf by how well it predicts the nose and the face's centre."""
    pf = confidence(leaves.to_nose_px)
    weights = weights * (pf >= min(min_pf, pf.max()))
    noses = patch_xy + leaves.to_nose_px
    nose = mean_shift(noses, weights, NOSE_BANDWIDTH_PX)
    weights *= _kernel(noses - nose, NOSE_BANDWIDTH_PX)
    weights *= _kernel(patch_xy + leaves.to_centre_px - face_centre, NOSE_BANDWIDTH_PX)
    return Vote(pose_shares(leaves, weights), nose)


@dataclass(frozen=True)
class Method:
    """The paper's method, with a switch for each part that its Table 3 leaves out."""

    positive_patches: bool = True
    adaptive_trees: bool = True
    composite_voting: bool = True
    min_pf: float = 0.25
    layers: int = 4


@dataclass(frozen=True)
class PoseEstimate:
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
        found = [self.estimate(features.face_crop(picture.grey, box)).angles_deg for box in xywh]
        return Poses(np.reshape(found, (-1, 3)).astype(float), np.full(len(found), np.nan))

    def estimate(
        self, crop: np.ndarray, method: Method = Method(), hidden: np.ndarray | None = None
    ) -> PoseEstimate:
        """`hidden` marks the covered pixels, for an oracle that needs no patch forest."""
        value = partial(self.tests.values, patches.integral_channels(crop, self.projection))
        corners = patches.grid()
        starts = patches.starts(corners).astype(np.uint32)
        if not method.positive_patches:
            probability = np.ones(len(corners), np.float32)
        elif hidden is None:
            probability = patches.classified_positive(
                self.patch_forest, self.positive_share, value, starts
            )
        else:
            probability = patches.known_positive(hidden)
        in_foreground = patches.foreground(crop).take(patches.squares_of(corners))
        trust = patches.positive_weights(patches.smoothed(probability)[in_foreground])
        kept, trust = np.flatnonzero(in_foreground)[trust > 0], trust[trust > 0]

        reached = self._descend(value, starts[kept], trust, method)
        leaves, trust = self.leaves[reached.ravel()], np.tile(trust, len(reached))
        patch_xy = np.tile(patches.centres(corners[kept]).astype(np.float32), (len(reached), 1))
        if method.composite_voting:
            vote = composite_vote(leaves, trust, patch_xy, features.SIDE_PX / 2, method.min_pf)
        else:
            vote = average_vote(leaves, trust, patch_xy)
        angles_deg = mean_angles_deg(leaves, trust, vote.shares, self.pose_angles_deg)
        return PoseEstimate(vote.shares, angles_deg, vote.nose)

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
            shares *= pose_shares(self.leaves[reached[-1].ravel()], np.tile(trust, size))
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
