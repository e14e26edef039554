"""What the networks learn from: faces with model-made labels, and scenes without faces."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpe import angles, boxes

_RAGGED = ("image", "matte")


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
        own = sources == source
        if own.any():
            _, index, counts = np.unique(cell[own], return_inverse=True, return_counts=True)
            # The floor keeps a handful of mislabelled faces in an empty cell from dominating.
            rarity = (counts[index] + own.sum() / 300) ** -0.55 * (0.3 + trust[own]) * darkness[own]
            shares[own] = share * rarity / rarity.sum()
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
