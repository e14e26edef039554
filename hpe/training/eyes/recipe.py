"""The whole recipe for the eye network: mesh, label, train, export.

It shares the face network's work folder, and resumes from it in the same way.
"""

import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hpe import weights
from hpe.training import loop, pointing04, recipe
from hpe.training.export import quantize
from hpe.training.eyes import batches, labelling, lids, mesh, network
from hpe.training.eyes.mesh import Meshes
from hpe.training.material import Face

log = logging.getLogger(__name__)


def _meshes(
    faces: list[Face], pictures: Iterable[np.ndarray], teachers: Path, python: Path, cache: Path
) -> Meshes:
    """Mesh the faces in their colour originals. A picture holds at most one of them."""
    if not cache.exists():
        log.info("meshing %d faces", len(faces))
        face_of = {face.picture: face for face in faces}
        originals = (
            (bgr, face.xywh * len(bgr) / len(face.image))
            for number, bgr in enumerate(pictures)
            if (face := face_of.get(number))
        )
        weights.save(cache, vars(mesh.meshed(originals, teachers, python)))
    return Meshes(**weights.load(cache))


def meshed_faces(
    faces: list[Face], photographs: recipe.Photographs, teachers: Path, python: Path, work: Path
) -> tuple[list[Face], Meshes]:
    """Return the faces of FairFace and Pointing'04, and their meshes."""
    sitters = (photograph.read() for photograph in pointing04.photographs(photographs.pointing04))
    kept, parts = [], []
    for source, pictures in ("pointing04", sitters), ("fairface", photographs.fairface()):
        own = [face for face in faces if face.source == source]
        kept += own
        parts.append(_meshes(own, pictures, teachers, python, work / f"{source}-meshes.npz"))
    return kept, Meshes(
        np.concatenate([part.blendshapes for part in parts]),
        np.concatenate([part.landmarks for part in parts]),
    )


def labelled_training_set(
    photographs: recipe.Photographs, teachers: Path, python: Path, work: Path, seed: int
) -> batches.TrainingSet:
    training_set = recipe.labelled_training_set(photographs, teachers, work)
    real = labelling.labelled(
        *meshed_faces(training_set.faces, photographs, teachers, python, work)
    )
    warped = lids.lowered_copies(np.random.default_rng(seed), real)
    log.info("%d faces, and %d copies with lowered or closed eyes", len(real), len(warped))
    return batches.TrainingSet.of(real, warped, training_set.scenes)


def train_eye_network(
    training_set: batches.TrainingSet, work: Path, out: Path, steps: int, seed: int
) -> None:
    loop.begin(seed)
    model = network.EyeNetwork()
    losses = loop.supervised(model, network.loss, lambda rng, _: batches.batch(rng, training_set))
    loop.fit(model, losses, work / "eyes.safetensors", steps=steps, seed=seed)
    network.export(model, unrounded := work / "eyes-float.onnx")
    quantize(unrounded, out / weights.EYES, lambda rng: batches.batch(rng, training_set), steps)
