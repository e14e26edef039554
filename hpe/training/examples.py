"""Face crops with poses, from which the two papers' estimators learn."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from hpe import angles, boxes
from hpe.papers import features
from hpe.perception import models
from hpe.picture import Picture
from hpe.schemas.settings import Extraction
from hpe.training import augment, pointing04
from hpe.training.material import FsaNet, YuNetN
from hpe.training.pointing04 import Sitting

NOSE_IN_HEAD = np.array([0, 0.1, 0.27])
"""The nose's offset from the centre of the face's box, in units of the box's longer side."""


@dataclass(frozen=True)
class Examples:
    crops: np.ndarray
    nominal: np.ndarray
    """Pointing'04's pan and tilt, which give the class."""
    angles_deg: np.ndarray
    """The regression targets."""
    xywh: np.ndarray
    """The face, in pixels of its crop."""
    nose: np.ndarray
    person: np.ndarray

    def __len__(self) -> int:
        return len(self.crops)

    def __getitem__(self, which: np.ndarray) -> "Examples":
        return Examples(*(getattr(self, field.name)[which] for field in fields(self)))

    @staticmethod
    def joined(parts: "list[Examples]") -> "Examples":
        return Examples(
            *(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Examples))
        )

    def mirrored(self) -> "Examples":
        side = features.SIDE_PX
        xywh = boxes.from_centres(boxes.centres(self.xywh) * (-1, 1) + (side, 0), self.xywh[:, 2:])
        nose = self.nose * (-1, 1) + (side, 0)
        return Examples(
            self.crops[..., ::-1],
            self.nominal * (-1, 1),
            self.angles_deg * (-1, 1, -1),
            xywh,
            nose,
            self.person,
        )


@dataclass(frozen=True)
class LocatedFace:
    """A photograph's face, before it is cropped."""

    grey: np.ndarray
    xywh: np.ndarray
    nose: np.ndarray
    nominal: np.ndarray
    angles_deg: np.ndarray
    person: int
    found: bool = True


class FaceLocator:
    """Finds a portrait's face and nose: with YuNet-n, or else with our detector and geometry."""

    def __init__(self, teachers: Path | None) -> None:
        self._yunet = YuNetN(teachers) if teachers else None

    def __call__(
        self, bgr: np.ndarray, angles_deg: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        """A face that is missed is taken to be in the middle, so that every image counts."""
        if self._yunet:
            found, noses = self._yunet.with_noses(bgr, 0.3)
            if len(found):
                return found.xywh[found.confidence.argmax()], noses[found.confidence.argmax()], True
        else:
            found = models.load(Extraction()).detector(Picture.from_bgr(bgr))
        middle = boxes.from_centres(
            np.array(bgr.shape[1::-1]) / 2, np.array([0.4, 0.55]) * len(bgr)
        )
        xywh = found.xywh[0] if len(found) else middle
        nose = (
            boxes.centres(xywh) + (angles.to_matrix(angles_deg) @ NOSE_IN_HEAD)[:2] * xywh[2:].max()
        )
        return xywh, nose, bool(len(found))


def locate_pointing04(photographs: list[Sitting], teachers: Path | None) -> list[LocatedFace]:
    locate, located = FaceLocator(teachers), []
    for photograph in photographs:
        bgr, nominal = photograph.read(), np.array([photograph.pan, photograph.tilt])
        angles_deg = pointing04.true_degrees(nominal[None])[0]
        xywh, nose, found = locate(boxes.halved(bgr), angles_deg)
        grey = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
        located.append(
            LocatedFace(grey, 2 * xywh, 2 * nose, nominal, angles_deg, photograph.person, found)
        )
    return located


def locate_portraits(
    rng: Generator, images: Iterable[np.ndarray], teachers: Path, count: int
) -> list[LocatedFace]:
    """Label tight crops such as FairFace's with the teachers; keep `count`, rare poses first."""
    locate, estimator, located = FaceLocator(teachers), FsaNet(teachers), []
    for bgr in images:
        padded = cv2.copyMakeBorder(
            boxes.resized(bgr, (64, 64)), 16, 16, 16, 16, cv2.BORDER_REPLICATE
        )
        xywh, nose, found = locate(padded, np.zeros(3))
        xywh, nose = (xywh - (16, 16, 0, 0)) * len(bgr) / 64, (nose - 16) * len(bgr) / 64
        if found and xywh[3] > 0.55 * len(bgr):
            pose = estimator(bgr, xywh)
            nominal = pointing04.nearest_nominal(pose[None])[0]
            located.append(
                LocatedFace(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), xywh, nose, nominal, pose, 0)
            )
    _, pose_class, counts = np.unique(
        [face.nominal for face in located], axis=0, return_inverse=True, return_counts=True
    )
    rarity = counts[pose_class] ** -0.7
    kept = rng.choice(
        len(located), min(count, len(located)), replace=False, p=rarity / rarity.sum()
    )
    return [located[index] for index in sorted(kept)]


def cropped(faces: list[LocatedFace], rng: Generator | None = None) -> Examples:
    """With `rng`, jitter each box as a detector would, and degrade half of the crops."""
    rows = []
    for face in faces:
        box, grey, nose, roll = face.xywh, face.grey, face.nose, 0.0
        if rng:
            centre, roll = boxes.centres(box), rng.normal(0, 7)
            turn = cv2.getRotationMatrix2D(centre.tolist(), -roll, 1)
            grey = cv2.warpAffine(grey, turn, grey.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
            nose = turn @ (*nose, 1)
            box = boxes.from_centres(
                centre + rng.normal(0, 0.03, 2) * box[3], box[2:] * np.exp(rng.normal(0, 0.05))
            )
        crop = features.face_crop(grey, box)
        if rng and rng.random() < 0.5:
            side = int(augment.log_uniform(rng, 28, 90))
            crop = boxes.resized(
                augment.spoil(rng, boxes.resized(crop, (side, side))), (len(crop), len(crop))
            )
        square = boxes.squares_around(box, features.MARGIN)
        scale = features.SIDE_PX / square[2]
        inside = (face.xywh - (*square[:2], 0, 0)) * scale
        angles_deg = face.angles_deg + np.array([0, 0, roll])
        rows.append(
            (crop, face.nominal, angles_deg, inside, (nose - square[:2]) * scale, face.person)
        )
    return Examples(*map(np.array, zip(*rows, strict=True)))
