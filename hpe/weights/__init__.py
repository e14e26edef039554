"""The trained models that ship in the wheel, and how a user's own take their place."""

import hashlib
from pathlib import Path

from hpe.schemas.errors import ModelError

DETECTOR = "detector.onnx"
FACE = "face.onnx"
COARSE_TO_FINE = "coarse_to_fine.npz"
DIRICHLET_FOREST = "dirichlet_forest.npz"
SKIN = "skin.npz"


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
