"""Gaussian leaves, and their composite weighted vote (Liu 2016, 2.2.4 to 2.2.6)."""

from dataclasses import dataclass, fields

import numpy as np

GAMMA_PX = 45.0
NOSE_BANDWIDTH_PX = 20.0
ANGLE_BANDWIDTH_DEG = 22.0
MEAN_SHIFT_STEPS = 5


@dataclass(frozen=True)
class Leaves:
    """Equation 6, rounded to bytes. A row for each leaf."""

    yaw_shares: np.ndarray
    tilt_shares: np.ndarray
    angles_deg: np.ndarray
    angle_spread_deg: np.ndarray
    to_nose_px: np.ndarray
    to_centre_px: np.ndarray

    def __getitem__(self, which: np.ndarray) -> "Leaves":
        return Leaves(*(getattr(self, field.name)[which] for field in fields(self)))

    @staticmethod
    def joined(parts: "list[Leaves]") -> "Leaves":
        return Leaves(
            *(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Leaves))
        )


@dataclass(frozen=True)
class Estimate:
    shares: np.ndarray
    """The share of the vote for each of the 25 poses."""
    angles_deg: np.ndarray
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
    """Equation 7."""
    votes = (leaves.yaw_shares.T * weights) @ leaves.tilt_shares
    return votes.ravel() / votes.sum()


def _angles_deg(leaves: Leaves, weights: np.ndarray) -> np.ndarray:
    """Return the mode of the Gaussians that vote for the winning pose. Narrow ones weigh more."""
    yaw, tilt = divmod(int(pose_shares(leaves, weights).argmax()), 5)
    weights = weights * leaves.yaw_shares[:, yaw] * leaves.tilt_shares[:, tilt] + 1e-12
    heights = weights / (leaves.angle_spread_deg.astype(np.float32) ** 2 + 100)
    return mean_shift(leaves.angles_deg.astype(np.float32), heights, ANGLE_BANDWIDTH_DEG)


def average_vote(leaves: Leaves, patch_xy: np.ndarray) -> Estimate:
    shares = pose_shares(leaves, np.ones(len(patch_xy)))
    return Estimate(
        shares, leaves.angles_deg.mean(axis=0), (patch_xy + leaves.to_nose_px).mean(axis=0)
    )


def texture_vote(leaves: Leaves) -> Estimate:
    """The composite vote without the geometric offsets."""
    weights = np.ones(len(leaves.angles_deg), np.float32)
    return Estimate(pose_shares(leaves, weights), _angles_deg(leaves, weights), np.full(2, np.nan))


def composite_vote(
    leaves: Leaves, patch_xy: np.ndarray, face_centre: float, min_pf: float
) -> Estimate:
    """Equation 11: weight each leaf by how well it predicts the nose and the face's centre."""
    pf = confidence(leaves.to_nose_px)
    weights = (pf >= min(min_pf, pf.max())).astype(np.float32)
    noses = patch_xy + leaves.to_nose_px
    nose = mean_shift(noses, weights, NOSE_BANDWIDTH_PX)
    weights *= _kernel(noses - nose, NOSE_BANDWIDTH_PX)
    weights *= _kernel(patch_xy + leaves.to_centre_px - face_centre, NOSE_BANDWIDTH_PX)
    return Estimate(pose_shares(leaves, weights), _angles_deg(leaves, weights), nose)
