"""The eye network's teacher: MediaPipe's face mesh, run in a Python environment of its own."""

import contextlib
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from hpe import boxes
from hpe.schemas.errors import ModelError
from hpe.training.eyes import mesh_server

MESH_FILE = "face_landmarker.task"
SIDE_PX = 224
MARGIN = 1.8
BLENDSHAPES = [
    f"eye{shape}{side}"
    for shape in ("Blink", "LookUp", "LookDown", "LookIn", "LookOut", "Squint")
    for side in ("Left", "Right")
] + ["mouthSmileLeft", "mouthSmileRight"]


@dataclass(frozen=True)
class Meshes:
    """Parallel arrays, which hold NaN for a face that could not be meshed."""

    blendshapes: np.ndarray
    """A column for each of BLENDSHAPES, 0 to 1."""
    landmarks: np.ndarray
    """(n, 478, 3) from the centre of the face's box, in its longer side; z points away."""

    def __getitem__(self, which: np.ndarray) -> "Meshes":
        return Meshes(self.blendshapes[which], self.landmarks[which])

    @property
    def found(self) -> np.ndarray:
        return np.isfinite(self.blendshapes[:, 0])

    def pair(self, shape: str) -> np.ndarray:
        """Return a blendshape's (n, 2) scores, for the person's left and right."""
        first = BLENDSHAPES.index(f"{shape}Left")
        return self.blendshapes[:, first : first + 2]


def _square(bgr: np.ndarray, xywh: np.ndarray) -> np.ndarray:
    scale = SIDE_PX / (MARGIN * xywh[2:].max())
    shift = (SIDE_PX - 1) / 2 - scale * (boxes.centres(xywh) - 0.5)
    # Around a tight crop, MediaPipe finds far more faces on grey than on repeated edges.
    square = cv2.warpAffine(
        bgr, np.c_[np.eye(2) * scale, shift], (SIDE_PX, SIDE_PX), borderValue=(110, 110, 110)
    )
    return cv2.cvtColor(square, cv2.COLOR_BGR2RGB)


def meshed(faces: Iterable[tuple[np.ndarray, np.ndarray]], teachers: Path, python: Path) -> Meshes:
    """Mesh each (BGR picture, box), with the `python` of an environment that has MediaPipe."""
    for path in teachers / MESH_FILE, python:
        if not path.is_file():
            raise ModelError(f"{path} does not exist, and the eyes' teacher needs it.")
    # -I keeps this package's modules, and the caller's PYTHONPATH, out of the child's imports.
    command = [python, "-I", mesh_server.__file__, teachers / MESH_FILE, SIDE_PX, *BLENDSHAPES]
    width, rows = len(BLENDSHAPES) + 3 * mesh_server.LANDMARKS, []
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors
        ) as child,
    ):
        assert child.stdin and child.stdout
        for bgr, xywh in faces:
            with contextlib.suppress(OSError):  # a dead child is reported below, with its reason
                child.stdin.write(_square(bgr, xywh).tobytes())
                child.stdin.flush()
            answer = child.stdout.read(4 * width)
            if len(answer) < 4 * width:
                child.communicate()
                errors.seek(0)
                reason = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise ModelError(f"{python} could not run MediaPipe's face mesh: {reason}")
            rows.append(np.frombuffer(answer, np.float32))
    scores, points = np.split(np.reshape(rows, (-1, width)), [len(BLENDSHAPES)], axis=1)
    centred = points.reshape(-1, mesh_server.LANDMARKS, 3) - np.array([0.5, 0.5, 0], np.float32)
    return Meshes(scores, centred * MARGIN)
