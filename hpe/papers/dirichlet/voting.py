"""The leaves, and their composite weighted vote (Liu 2016, 2.2.4 to 2.2.6)."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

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


def angles_deg(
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
