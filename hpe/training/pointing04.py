"""The Pointing'04 photographs (Gourier, Hall and Crowley 2004)."""

import re
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from hpe.schemas.errors import InputError

PANS = tuple(range(-90, 91, 15))
TILTS = (-60, -30, -15, 0, 15, 30, 60)
# People 11 to 15 act in the staged panel, so the default networks never see them.
LAST_TRAINING_PERSON = 10

# The head's turn at each nominal pose: rows are `TILTS`, columns pans from 0 to 90. These are the
# medians of FSA-Net's readings, so they are model-labelled. Yaw and roll take the pan's sign.
_YAW = [
    [0, 12, 24, 33, 40, 44, 48],
    [0, 15, 28, 39, 49, 55, 59],
    [0, 16, 27, 39, 49, 57, 63],
    [0, 13, 25, 38, 49, 58, 65],
    [0, 13, 26, 39, 47, 56, 64],
    [0, 13, 27, 37, 46, 53, 58],
    [0, 14, 22, 30, 35, 40, 43],
]
_PITCH = [
    [-25, -25, -29, -35, -39, -38, -38],
    [-15, -16, -18, -22, -27, -30, -33],
    [-6, -7, -9, -12, -19, -24, -26],
    [-1, -2, -3, -4, -6, -7, -9],
    [7, 5, 4, 5, 7, 10, 10],
    [16, 16, 15, 17, 19, 22, 24],
    [31, 32, 32, 33, 35, 36, 41],
]
_ROLL = [
    [0, -6, -12, -22, -29, -35, -34],
    [0, -4, -7, -12, -19, -26, -31],
    [0, -2, -4, -7, -10, -16, -24],
    [0, 0, 0, 0, -2, -3, -6],
    [0, 1, 3, 7, 8, 11, 10],
    [0, 4, 7, 12, 15, 18, 20],
    [0, 7, 11, 15, 18, 20, 23],
]

POSES = np.array([(pan, tilt) for tilt in TILTS for pan in PANS])

_NAME = re.compile(r"person(\d\d)\d\d\d([+-]\d+)([+-]\d+)\.jpg")


@dataclass(frozen=True)
class Sitting:
    """One picture, with the nominal angles at which the person was told to point their head."""

    path: Path
    person: int
    pan: int
    tilt: int

    def read(self) -> np.ndarray:
        image = cv2.imread(str(self.path))
        if image is None:
            raise InputError(f"{self.path} cannot be read as an image.")
        return image


def true_degrees(nominal: np.ndarray) -> np.ndarray:
    """From rows of pan and tilt to rows of yaw, pitch and roll."""
    pan, tilt = nominal.T
    cell = np.searchsorted(TILTS, tilt.clip(-60, 60)), np.abs(pan) // 15
    yaw, pitch, roll = (np.array(table, float)[cell] for table in (_YAW, _PITCH, _ROLL))
    return np.column_stack([yaw * np.sign(pan), pitch, roll * np.sign(pan)])


def nearest_nominal(angles_deg: np.ndarray) -> np.ndarray:
    apart = np.linalg.norm(angles_deg[:, None, :2] - true_degrees(POSES)[:, :2], axis=2)
    return POSES[apart.argmin(axis=1)]


def yaw_groups(nominal: np.ndarray) -> np.ndarray:
    """Both papers' five: {-90, -75}, {-60, -45, -30}, {-15, 0, 15}, and mirrored."""
    return np.searchsorted([-67, -22, 22, 67], nominal[:, 0])


def tilt_groups(nominal: np.ndarray) -> np.ndarray:
    """Liu's five: {-90, -60}, {-30}, {-15, 0, 15}, and mirrored."""
    return np.searchsorted([-45, -22, 22, 45], nominal[:, 1])


def photographs(folder: Path, with_poles: bool = False) -> list[Sitting]:
    """List the pictures of the 91 poses, and on request those with a tilt of ±90° too."""
    tilts = (*TILTS, -90, 90) if with_poles else TILTS
    found = [
        Sitting(path, int(name[1]), pan=int(name[3]), tilt=int(name[2]))
        for path in sorted(folder.rglob("person*.jpg"))
        if (name := _NAME.fullmatch(path.name)) and int(name[2]) in tilts and int(name[3]) in PANS
    ]
    if not found:
        raise InputError(f"{folder} has no Pointing'04 picture, such as person01101-60-90.jpg.")
    return found
