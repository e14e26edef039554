"""The trained models that ship in the wheel, and how a user's own take their place."""

import hashlib
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from hpe.schemas.errors import ModelError

DETECTOR = "detector.onnx"
FACE = "face.onnx"
FACE_FLOAT = "face-float.onnx"
"""The face network before it is rounded to eight bits. Only fine-tuning reads it."""
PEOPLE = "people.onnx"
EYES = "eyes.onnx"
SMEARS = "smears.npz"
VIEWERS = "viewers.npz"
COARSE_TO_FINE = "coarse_to_fine.npz"
DIRICHLET_FOREST = "dirichlet_forest.npz"
SKIN = "skin.npz"

Arrays = dict[str, np.ndarray]


def locate(name: str, model_dir: Path | None = None) -> Path:
    """Return the file of that name in `model_dir` if it has one, and otherwise the shipped one."""
    if model_dir is None:
        return Path(__file__).with_name(name)
    if not model_dir.is_dir():
        raise ModelError(f"The model folder {model_dir} does not exist.")
    return model_dir / name if (model_dir / name).exists() else locate(name)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def save(path: Path, arrays: Arrays) -> None:
    unfinished = path.with_suffix(".part.npz")
    np.savez_compressed(unfinished, allow_pickle=False, **arrays)
    unfinished.replace(path)


def load(path: Path, *expected: str) -> Arrays:
    try:
        with np.load(path, allow_pickle=False) as file:
            return {name: file[name] for name in {*file, *expected}}
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise ModelError(f"The model file {path} cannot be loaded: {error}") from error
