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

_NAME = re.compile(r"person(\d\d)\d\d\d([+-]\d+)([+-]\d+)\.jpg")


@dataclass(frozen=True)
class Photograph:
    """One picture, with the nominal angles at which its sitter was told to point."""

    path: Path
    person: int
    pan: int
    tilt: int

    def read(self) -> np.ndarray:
        image = cv2.imread(str(self.path))
        if image is None:
            raise InputError(f"{self.path} cannot be read as an image.")
        return image


def photographs(folder: Path) -> list[Photograph]:
    """List the pictures of the 91 poses that show a face: tilts of ±90° are left out."""
    found = [
        Photograph(path, int(name[1]), pan=int(name[3]), tilt=int(name[2]))
        for path in sorted(folder.rglob("person*.jpg"))
        if (name := _NAME.fullmatch(path.name)) and int(name[2]) in TILTS and int(name[3]) in PANS
    ]
    if not found:
        raise InputError(f"{folder} has no Pointing'04 picture, such as person01101-60-90.jpg.")
    return found
