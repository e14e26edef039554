"""Head rotations, as angles and as matrices.

Angles are (yaw, pitch, roll) in degrees: +yaw turns the nose to the image's left, +pitch lifts
it, +roll is clockwise. The matrix acts on image axes (x right, y down) and on z, which points
at the camera.
"""

import numpy as np


def about_axis(axis: int, degrees: np.ndarray | float) -> np.ndarray:
    """Return the rotations, of shape (..., 3, 3), about x (0), y (1) or z (2)."""
    radians = np.radians(degrees)
    first, second = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.zeros((*np.shape(radians), 3, 3))
    matrix[..., axis, axis] = 1
    matrix[..., first, first] = matrix[..., second, second] = np.cos(radians)
    matrix[..., second, first] = np.sin(radians)
    matrix[..., first, second] = -np.sin(radians)
    return matrix


def to_matrix(angles_deg: np.ndarray) -> np.ndarray:
    yaw, pitch, roll = np.moveaxis(np.asarray(angles_deg, float), -1, 0)
    return about_axis(0, pitch) @ about_axis(1, -yaw) @ about_axis(2, roll)


def to_angles(matrix: np.ndarray) -> np.ndarray:
    """The matrices may be rough ones, or sums."""
    yaw = -np.arctan2(matrix[..., 0, 2], np.hypot(matrix[..., 1, 2], matrix[..., 2, 2]))
    pitch = np.arctan2(-matrix[..., 1, 2], matrix[..., 2, 2])
    roll = np.arctan2(-matrix[..., 0, 1], matrix[..., 0, 0])
    return np.degrees(np.stack([yaw, pitch, roll], axis=-1))


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    """Project rough or averaged matrices on the rotations."""
    left, _, right = np.linalg.svd(matrix)
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return left @ right


def mirrored(matrix: np.ndarray) -> np.ndarray:
    """Return the rotations of the same heads in a picture flipped left to right."""
    return matrix * np.array([[1, -1, -1], [-1, 1, 1], [-1, 1, 1]])


def degrees_between(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the angle of the rotation that takes one matrix to the other."""
    cosine = ((first * second).sum(axis=(-2, -1)) - 1) / 2
    return np.degrees(np.arccos(np.clip(cosine, -1, 1)))
