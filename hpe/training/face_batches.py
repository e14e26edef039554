"""Seeded batches for the two face networks, and the hard examples that are mined for them."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.random import Generator

from hpe import boxes
from hpe.perception import faces
from hpe.perception import faces as face_net
from hpe.perception.faces import FaceNet, NetDetector, Outputs, face_input
from hpe.picture import Picture
from hpe.training import augment
from hpe.training.augment import log_uniform
from hpe.training.material import Face, sampling_shares

TILE_PX = 128
SOURCE_SHARES = {"fairface": 0.62, "rendered": 0.2, "pointing04": 0.1, "coco": 0.08, "own": 0.5}
HARD_FACE_BOOST = 4
"""Raising it finds more unusual faces, and teaches more of the teacher's mistakes."""

Batch = tuple[np.ndarray, np.ndarray]

VIEWS_PER_SCENE = 6
KEPT = 6000
SURE_LOG_ODDS = 3.0
"""A face that scores this is half in doubt."""


@dataclass
class TrainingSet:
    faces: list[Face]
    scenes: list[np.ndarray]
    hard_negatives: list[np.ndarray] = field(default_factory=list)
    """Squares of background that the detector took for faces, twice as wide as its box."""

    def __post_init__(self) -> None:
        self._shares = sampling_shares(self.faces, SOURCE_SHARES)
        self._cumulative = np.cumsum(self._shares)

    def favour(self, doubt: np.ndarray) -> None:
        """Draw the faces that a network doubts more often. `doubt` is 0 to 1 for each face."""
        self._cumulative = np.cumsum(self._shares * (1 + HARD_FACE_BOOST * doubt))

    def face(self, rng: Generator) -> Face:
        return self.faces[np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1])]

    def decoy(self, rng: Generator) -> Face:
        """Return background to paste like a face, so that a pasted edge is no sign of a face."""
        image = augment.backdrop(rng, self.scenes, 64, 2)
        box = np.array([8.0, 2, 48, 60])
        return Face(image, np.empty((0, 0), np.uint8), box, np.zeros(3), 0, "fairface")


def detector_batch(rng: Generator, training_set: TrainingSet, size: int = 24) -> Batch:
    images, targets = zip(*(_tile(rng, training_set) for _ in range(size)), strict=True)
    return np.stack(images)[:, None], np.stack(targets)


def _tile(rng: Generator, training_set: TrainingSet) -> Batch:
    canvas = augment.backdrop(rng, training_set.scenes, TILE_PX, 2)
    cells = TILE_PX // faces.STRIDE
    target = np.zeros((7, cells, cells), np.float32)
    target[5] = 1
    if rng.random() < 0.06:  # too large for this scale: its eyes and ears are negatives
        centre = rng.uniform(0, TILE_PX, 2)
        augment.paste(
            rng, canvas, training_set.face(rng), centre, rng.uniform(95, 220), rng.normal(0, 15)
        )
    else:
        # Each quarter holds one paste at most, so that none hides another.
        half = TILE_PX // 2
        for corner in ((0, 0), (0, half), (half, 0), (half, half)):
            kind = rng.random()
            if kind > 0.8:
                continue
            quarter = canvas[corner[1] : corner[1] + half, corner[0] : corner[0] + half]
            size_px = log_uniform(rng, *faces.FACE_PX)
            centre = half / 2 + rng.uniform(-1, 1, 2) * max(4, half / 2 - 0.8 * size_px)
            face = training_set.face(rng) if kind < 0.65 else training_set.decoy(rng)
            placed = augment.paste(rng, quarter, face, centre, size_px, augment.random_roll(rng))
            if rng.random() < 0.15:
                augment.cover_partly(rng, quarter, training_set.scenes, placed.xywh)
            if kind < 0.65:
                _mark_face(target, centre + corner, placed.xywh[2:])
    return faces.detector_input(augment.spoil(rng, canvas)), target


def _mark_face(target: np.ndarray, centre: np.ndarray, wh: np.ndarray) -> None:
    cell_centres = np.arange(target.shape[1]) + 0.5
    dx, dy = np.meshgrid(*(value / faces.STRIDE - cell_centres for value in centre))
    distance = np.maximum(np.abs(dx), np.abs(dy))
    # Cells next to the centre are left out of the classification loss, but regress the box.
    near = distance <= 0.7 + wh.max() / 60
    target[5, near] = 0
    target[0, distance <= 0.5] = target[5, distance <= 0.5] = 1
    target[1, near], target[2, near] = dx[near], dy[near]
    target[3:5, near] = np.log(wh / faces.UNIT_PX)[:, None]
    target[6, near] = np.where(distance[near] <= 0.5, 1, 0.3)


def face_batch(rng: Generator, training_set: TrainingSet, size: int = 128) -> Batch:
    faces = size * 3 // 4
    samples = [
        _face(rng, training_set) if n < faces else _non_face(rng, training_set) for n in range(size)
    ]
    crops, targets = zip(*samples, strict=True)
    return face_net.face_input(np.stack(crops)), np.stack(targets).astype(np.float32)


def _face(rng: Generator, training_set: TrainingSet) -> Batch:
    side = face_net.CROP_PX
    canvas = augment.backdrop(rng, training_set.scenes, side, 3)
    # Most boxes are as accurate as a detector's; a quarter are off as a drifting track's are.
    box_error = 2.6 if rng.random() < 0.25 else 1.0
    shift = np.clip(rng.normal(0, 0.04 * box_error, 2), -0.25, 0.25)
    size_px = side / face_net.MARGIN * np.exp(np.clip(rng.normal(0, 0.07 * box_error), -0.45, 0.4))
    face = training_set.face(rng)
    placed = augment.paste(
        rng, canvas, face, side * (0.5 + shift), size_px, augment.random_roll(rng)
    )
    if rng.random() < 0.2:
        augment.cover_partly(rng, canvas, training_set.scenes, placed.xywh)
    log_size = np.log(placed.xywh[2:] / side)
    target = np.concatenate([[1], shift, log_size, placed.rotation.ravel(), [face.trust]])
    return _degraded(rng, canvas), target


def small_dim_view(rng: Generator, training_set: TrainingSet, face: Face) -> np.ndarray:
    """Return a crop of an upright, uncovered face as a far viewer's is in the evening."""
    side = face_net.CROP_PX
    canvas = augment.backdrop(rng, training_set.scenes, side, 3)
    augment.paste(rng, canvas, face, np.full(2, side / 2), side / face_net.MARGIN, 0, relit=False)
    small = cv2.convertScaleAbs(boxes.resized(canvas, (side // 2, side // 2)), alpha=0.4)
    return boxes.resized(small, (side, side))


def _non_face(rng: Generator, training_set: TrainingSet) -> Batch:
    side = face_net.CROP_PX
    canvas = augment.backdrop(rng, training_set.scenes, side, 4)
    middle = np.full(2, side / 2)
    size_px = side / face_net.MARGIN
    roll = augment.random_roll(rng)
    kind = rng.random()
    if kind < 0.1:
        augment.paste(rng, canvas, training_set.decoy(rng), middle, size_px, roll)
    elif kind < 0.2:  # an ear, a neck or a chin
        bearing = rng.uniform(0, 2 * np.pi)
        size_px *= log_uniform(rng, 0.8, 2.5)
        offset = np.array([np.cos(bearing), np.sin(bearing)]) * size_px * rng.uniform(0.6, 0.9)
        augment.paste(rng, canvas, training_set.face(rng), middle + offset, size_px, roll)
    elif kind < 0.26:  # a hidden face has no pose to read
        augment.paste(rng, canvas, training_set.face(rng), middle, size_px, roll)
        hiding = size_px * rng.uniform(0.95, 1.4, 2)
        augment.cover(rng, canvas, training_set.scenes, middle + rng.normal(0, 2, 2), hiding)
    elif kind < 0.88 and training_set.hard_negatives:
        patch = training_set.hard_negatives[rng.integers(len(training_set.hard_negatives))]
        scale = side / face_net.MARGIN / (len(patch) / 2) * np.exp(rng.normal(0, 0.12))
        move = cv2.getRotationMatrix2D((len(patch) / 2,) * 2, rng.normal(0, 12), scale)
        move[:, 2] += middle - len(patch) / 2 + rng.normal(0, 3, 2)
        canvas = cv2.warpAffine(patch, move, (side, side), borderMode=cv2.BORDER_REPLICATE)
        canvas = cv2.flip(canvas, 1) if rng.random() < 0.5 else canvas
    return _degraded(rng, canvas), np.zeros(face_net.OUTPUTS)


def _degraded(rng: Generator, canvas: np.ndarray) -> np.ndarray:
    """Degrade a crop at the size that it had in the frame, then enlarge it as the job does."""
    side = len(canvas)
    recorded = side if rng.random() < 0.3 else int(log_uniform(rng, 16, side))
    small = augment.spoil(rng, boxes.resized(canvas, (recorded, recorded)))
    return boxes.resized(small, (side, side))


def hard_negatives(
    rng: Generator, scenes: list[np.ndarray], detector: NetDetector, face_net: FaceNet
) -> list[np.ndarray]:
    """Return the false detections in these scenes that the face network scores highest."""
    patches, confidences = [], []
    for scene in scenes:
        for view in range(VIEWS_PER_SCENE):
            zoom = log_uniform(rng, 0.5, 1.6)
            stretched = (zoom * np.array(scene.shape[::-1]) * rng.uniform(0.8, 1.25, 2)).astype(int)
            grey = np.rot90(boxes.resized(scene, (stretched[0], stretched[1])), view * (view < 4))
            grey = cv2.flip(grey, 1) if rng.random() < 0.5 else np.ascontiguousarray(grey)
            picture = Picture.from_grey(255 - grey if view == 5 else grey)
            found = face_net.read(picture, detector(picture).xywh[:12])
            confidences += found.confidence.tolist()
            for square in boxes.squares_around(found.xywh, 2):
                side = int(min(square[2], 112))
                patches.append(boxes.crop(picture.grey, square, (side, side)))
    return [patches[index] for index in np.argsort(confidences, kind="stable")[::-1][:KEPT]]


def doubts(rng: Generator, training_set: TrainingSet, face_net: FaceNet) -> np.ndarray:
    """Return how much the network doubts each face when it is small and dim, from 0 to 1.

    Whoever the network serves worst is then drawn more often, without labels of race or age.
    """
    log_odds = []
    for start in range(0, len(training_set.faces), 32):
        faces = training_set.faces[start : start + 32]
        crops = np.stack([small_dim_view(rng, training_set, face) for face in faces])
        output = face_net.session.run(None, {"crops": face_input(crops)})[0]
        log_odds.append(Outputs.of(output).face_logit)
    return 1 / (1 + np.exp(np.concatenate(log_odds) - SURE_LOG_ODDS, dtype=float))
