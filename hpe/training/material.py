"""What the face networks learn from: photographs, labelled by published models."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from hpe import angles, boxes
from hpe.boxes import Detections
from hpe.perception.runtime import open_network
from hpe.training import pointing04

_RAGGED = ("image", "matte")

YUNET_FILE = "yunet_n_dynamic.onnx"
FSANET_FILES = ("fsanet-1x1-iter-688590.onnx", "fsanet-var-iter-688590.onnx")
OPENTRACK_FILE = "head-pose-0.4-small-int8.onnx"

NO_MATTE = np.empty((0, 0), np.uint8)
CONTEXT = 2.6
"""A face is kept with a square of this many times its height around it."""


@dataclass(frozen=True)
class Face:
    image: np.ndarray
    """Grey pixels."""
    matte: np.ndarray
    """255 where a pixel belongs to the person; empty where that is not known."""
    xywh: np.ndarray
    angles_deg: np.ndarray
    trust: float
    """The weight of the angles in the loss, 0 to 1."""
    source: str
    picture: int = 0
    """The position of its picture in the source, for a teacher that needs the original."""


def save_faces(path: Path, faces: list[Face]) -> None:
    arrays = {name: _packed([getattr(face, name) for face in faces]) for name in _RAGGED}
    _save(
        path,
        {
            **{f"{name}_pixels": pixels for name, (pixels, _) in arrays.items()},
            **{f"{name}_shapes": shapes for name, (_, shapes) in arrays.items()},
            **{
                name: np.array([getattr(face, name) for face in faces])
                for name in ("xywh", "angles_deg", "trust", "source", "picture")
            },
        },
    )


def load_faces(path: Path) -> list[Face]:
    with np.load(path) as file:
        images, mattes = (_unpacked(file[f"{n}_pixels"], file[f"{n}_shapes"]) for n in _RAGGED)
        labels = (file["xywh"], file["angles_deg"], file["trust"], file["source"].tolist())
        return [Face(*row) for row in zip(images, mattes, *labels, file["picture"], strict=True)]


def save_images(path: Path, images: list[np.ndarray]) -> None:
    pixels, shapes = _packed(images)
    _save(path, {"pixels": pixels, "shapes": shapes})


def load_images(path: Path) -> list[np.ndarray]:
    with np.load(path) as file:
        return _unpacked(file["pixels"], file["shapes"])


def sampling_shares(faces: list[Face], source_shares: dict[str, float]) -> np.ndarray:
    """Return how often to draw each face: sources as given, rare poses and dark ones more."""
    facing = angles.to_matrix(np.array([face.angles_deg for face in faces]))[:, :, 2]
    cell = np.abs(facing[:, 0] * 6).astype(int) * 100 + np.rint(facing[:, 1] * 7).astype(int)
    sources = np.array([face.source for face in faces])
    trust = np.array([face.trust for face in faces])
    # Dark faces are the first to be lost in a dim room. This goes by pixels, not by any label.
    level = np.array([boxes.crop(face.image, face.xywh, (4, 4))[1:3, 1:3].mean() for face in faces])
    darkness = 1 + 3 * np.clip((130 - level) / 70, 0, 1)
    shares = np.zeros(len(faces))
    for source, share in source_shares.items():
        is_from = sources == source
        if is_from.any():
            _, index, counts = np.unique(cell[is_from], return_inverse=True, return_counts=True)
            # The floor keeps a handful of mislabelled faces in an empty cell from dominating.
            rarity = (
                (counts[index] + is_from.sum() / 300) ** -0.55
                * (0.3 + trust[is_from])
                * darkness[is_from]
            )
            shares[is_from] = share * rarity / rarity.sum()
    return shares / shares.sum()


def _save(path: Path, arrays: dict[str, np.ndarray]) -> None:
    # A resumed run takes the file's presence to mean that its step is done.
    unfinished = path.with_suffix(".part.npz")
    np.savez(unfinished, allow_pickle=False, **arrays)
    unfinished.replace(path)


def _packed(images: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    pixels = np.concatenate([np.empty(0, np.uint8), *(image.ravel() for image in images)])
    return pixels, np.array([image.shape for image in images], int).reshape(-1, 2)


def _unpacked(pixels: np.ndarray, shapes: Iterable[np.ndarray]) -> list[np.ndarray]:
    images, start = [], 0
    for height, width in shapes:
        images.append(pixels[start : start + height * width].reshape(height, width))
        start += height * width
    return images


class YuNetN:
    STRIDES = (8, 16, 32)

    def __init__(self, folder: Path) -> None:
        self.session = open_network(folder / YUNET_FILE)
        self.outputs = [
            f"{kind}_{n}" for n in self.STRIDES for kind in ("cls", "obj", "bbox", "kps")
        ]

    def __call__(self, bgr: np.ndarray, min_confidence: float = 0.6) -> Detections:
        return self.with_noses(bgr, min_confidence)[0].distinct()

    def with_noses(self, bgr: np.ndarray, min_confidence: float) -> tuple[Detections, np.ndarray]:
        """Return every detection, overlapping ones included, and the tip of the nose in each."""
        height, width = bgr.shape[:2]
        padded = cv2.copyMakeBorder(bgr, 0, -height % 32, 0, -width % 32, cv2.BORDER_CONSTANT)
        results = self.session.run(self.outputs, {"input": cv2.dnn.blobFromImage(padded)})
        found, noses = [], []
        for level, stride in enumerate(self.STRIDES):
            kind, objectness, box, points = (result[0] for result in results[4 * level :][:4])
            confidence = np.sqrt(np.clip(kind * objectness, 0, 1))[:, 0]
            cells = np.flatnonzero(confidence >= min_confidence)
            corner = np.stack(np.divmod(cells, padded.shape[1] // stride)[::-1], axis=1)
            xywh = boxes.from_centres(corner + box[cells, :2], np.exp(box[cells, 2:])) * stride
            found.append(Detections(xywh, confidence[cells]))
            noses.append((corner + points[cells, 4:6]) * stride)
        return Detections.joined(found), np.concatenate(noses)


class FsaNet:
    def __init__(self, folder: Path) -> None:
        self.sessions = [open_network(folder / name) for name in FSANET_FILES]

    @staticmethod
    def prepared(bgr: np.ndarray, xywh: np.ndarray, margin: float = 1.4) -> np.ndarray:
        patch = boxes.crop(bgr, boxes.squares_around(xywh, margin), (64, 64))
        return (patch.transpose(2, 0, 1)[None].astype(np.float32) - 127.5) / 128

    def _opinions(self, patch: np.ndarray) -> np.ndarray:
        return np.array([session.run(None, {"input": patch})[0][0] for session in self.sessions])

    def __call__(self, bgr: np.ndarray, xywh: np.ndarray) -> np.ndarray:
        """Return one face's angles, the two models averaged."""
        return self._opinions(self.prepared(bgr, xywh)).mean(axis=0)


class Opentrack:
    """opentrack's head pose network, which labels the angles of the training faces."""

    SIDE_PX = 129
    MIN_HIGHLIGHT = 0.45
    """The network expects the crop's 90th percentile to be at least this bright."""

    def __init__(self, folder: Path) -> None:
        self.session = open_network(folder / OPENTRACK_FILE)

    def _rotation(self, grey: np.ndarray, xywh: np.ndarray, margin: float, flip: int) -> np.ndarray:
        patch = boxes.crop(grey, boxes.squares_around(xywh, margin), (self.SIDE_PX, self.SIDE_PX))
        levels = patch[:, ::flip].astype(np.float32) / 255
        levels *= max(1, self.MIN_HIGHLIGHT / max(float(np.quantile(levels[::4, ::4], 0.9)), 0.05))
        x, y, z, w = self.session.run(["quat"], {"x": levels[None, None] - 0.5})[0][0].tolist()
        axis = np.array([-x, -y, z])  # its x and y run against ours
        length = np.linalg.norm(axis) + 1e-9
        rotation = cv2.Rodrigues(axis / length * 2 * np.arctan2(length, w))[0]
        return rotation if flip == 1 else angles.mirrored(rotation)

    def label(self, grey: np.ndarray, xywh: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the mean angles of a crop and a mirrored one, and their spread in degrees."""
        opinions = np.array(
            [self._rotation(grey, xywh, 1.08, 1), self._rotation(grey, xywh, 1.02, -1)]
        )
        mean = angles.nearest_rotation(opinions.mean(axis=0))
        return angles.to_angles(mean), float(angles.degrees_between(opinions, mean).mean())


def _grey(bgr: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)


def _trust(spread_deg: float) -> float:
    return 1 / (1 + (spread_deg / 5) ** 2)


def with_context(grey: np.ndarray, xywh: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut a face out with its surroundings, no larger than training needs; move its box along."""
    square = boxes.squares_around(xywh, CONTEXT)
    side = int(min(square[2], 200))
    moved = (xywh - np.array([*square[:2], 0, 0])) * side / square[2]
    return boxes.crop(grey, square, (side, side)), moved


def sheets(images: Iterable[np.ndarray], across: int = 6) -> list[np.ndarray]:
    """Lay pictures without a face side by side, as scenes in which hard negatives are mined."""
    greys = list(map(_grey, images))
    rows = [np.hstack(greys[n : n + across]) for n in range(0, len(greys) - across + 1, across)]
    return [np.vstack(rows[n : n + across]) for n in range(0, len(rows), across)]


class Labeller:
    def __init__(self, teachers: Path) -> None:
        self.detector = YuNetN(teachers)
        self.estimator = Opentrack(teachers)

    def tight_crops(self, images: Iterable[np.ndarray]) -> list[Face]:
        """Label FairFace, whose pictures hold one face and nothing around it."""
        faces = []
        for number, bgr in enumerate(images):
            small = boxes.resized(bgr, (80, 80))
            padded = cv2.copyMakeBorder(small, 24, 24, 24, 24, cv2.BORDER_REPLICATE)
            found = self.detector(padded, 0.5)
            central = np.linalg.norm(boxes.centres(found.xywh) - 64, axis=1) < 24
            found = found[central & (found.xywh[:, 3] > 45)]
            if len(found):
                xywh = (found.xywh[0] - (24, 24, 0, 0)) * bgr.shape[0] / 80
                grey = _grey(bgr)
                pose, spread = self.estimator.label(grey, xywh)
                faces.append(Face(grey, NO_MATTE, xywh, pose, _trust(spread), "fairface", number))
        return faces

    def renders(self, heads: Iterable[tuple[np.ndarray, np.ndarray]]) -> list[Face]:
        """Take rendered heads with their true angles. The teacher says only which way is ahead."""
        faces: list[Face] = []
        turns: list[np.ndarray] = []
        for bgr, angles_deg in heads:
            if len(found := self.detector(bgr, 0.4)):
                faces.append(Face(_grey(bgr), NO_MATTE, found.xywh[0], angles_deg, 1.0, "rendered"))
                if len(turns) < 1000:
                    read_deg = self.estimator.label(faces[-1].image, faces[-1].xywh)[0]
                    turns.append(angles.to_matrix(angles_deg).T @ angles.to_matrix(read_deg))
        turn = angles.nearest_rotation(np.median(turns, axis=0))
        turned_deg = (angles.to_angles(angles.to_matrix(face.angles_deg) @ turn) for face in faces)
        return [replace(face, angles_deg=a) for face, a in zip(faces, turned_deg, strict=True)]

    def scenes(self, images: Iterable[np.ndarray]) -> tuple[list[Face], list[np.ndarray]]:
        """Split COCO into its clear faces, and its scenes with every likely face painted out."""
        faces, scenes = [], []
        for bgr in images:
            found = self.detector(cv2.resize(bgr, None, fx=1.5, fy=1.5), 0.45)
            grey = _grey(bgr)
            empty = grey.copy()
            holes = [self._ellipse(grey.shape, xywh / 1.5) for xywh in found.xywh]
            for hole in holes:
                empty[hole] = np.median(grey[hole]) if hole.any() else 0
            scenes.append(empty)
            for xywh, confidence, hole in zip(
                found.xywh / 1.5, found.confidence, holes, strict=True
            ):
                if confidence >= 0.8 and xywh[3] >= 16:
                    pose, spread = self.estimator.label(grey, xywh)
                    image, moved = with_context(np.where(hole, grey, empty), xywh)
                    trust = _trust(spread) * min(1, xywh[3] / 50)
                    faces.append(Face(image, NO_MATTE, moved, pose, trust, "coco"))
        return faces, scenes

    @staticmethod
    def _ellipse(shape: tuple[int, ...], xywh: np.ndarray) -> np.ndarray:
        mask = np.zeros(shape, np.uint8)
        cv2.ellipse(mask, (tuple(boxes.centres(xywh)), tuple(xywh[2:] * 1.1), 0), 1, -1)
        return mask.astype(bool)

    def sitters(self, folder: Path) -> list[Face]:
        """Label Pointing'04, and mark the wall so that a scene can take its place."""
        faces, poses = [], []
        for number, photograph in enumerate(pointing04.photographs(folder)):
            if photograph.person > pointing04.LAST_TRAINING_PERSON:
                continue
            bgr = photograph.read()
            small = boxes.resized(bgr, (bgr.shape[1] // 2, bgr.shape[0] // 2))
            found = self.detector(small, 0.3)
            if len(found):
                xywh = found.xywh[0]
                pose, spread = self.estimator.label(_grey(bgr), xywh * 2)
                matte = _sitter_matte(small, xywh)
                trust = _trust(spread)
                faces.append(Face(_grey(small), matte, xywh, pose, trust, "pointing04", number))
                poses.append((photograph.pan, photograph.tilt))
        return _without_blunders(faces, np.array(poses))


def _sitter_matte(bgr: np.ndarray, xywh: np.ndarray) -> np.ndarray:
    """Flood-fill the plain wall from the picture's edges. What is not filled is the person."""
    height, width = bgr.shape[:2]
    flooded = np.zeros((height + 2, width + 2), np.uint8)
    smooth = cv2.medianBlur(bgr, 3)
    for corner in ((6, 6), (width - 7, 6), (6, height // 2), (width - 7, height // 2)):
        flags = 4 | cv2.FLOODFILL_MASK_ONLY | 255 << 8
        cv2.floodFill(smooth, flooded, corner, (0,) * 3, (3,) * 3, (3,) * 3, flags)
    matte = 255 - flooded[1:-1, 1:-1]
    cv2.ellipse(matte, (tuple(boxes.centres(xywh)), tuple(xywh[2:] * 0.75), 0), 255, -1)
    matte = cv2.morphologyEx(matte, cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))
    return cv2.blur(cv2.erode(matte, np.ones((3, 3), np.uint8)), (2, 2))


def _without_blunders(faces: list[Face], poses: np.ndarray) -> list[Face]:
    """Replace a label that is far from the median of its nominal pose with that median."""
    labels = np.array([face.angles_deg for face in faces])
    mended = []
    for face, pose in zip(faces, poses, strict=True):
        usual = np.median(labels[(poses == pose).all(axis=1)], axis=0)
        off = angles.degrees_between(angles.to_matrix(usual), angles.to_matrix(face.angles_deg))
        mended.append(replace(face, angles_deg=usual, trust=0.5) if off > 22 else face)
    return mended
