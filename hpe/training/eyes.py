"""The eye network, its loss, and its recipe: mesh, label, train, export.

It shares the face network's work folder, and resumes from it in the same way.
"""

import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hpe import weights
from hpe.perception import eyes
from hpe.training import eye_batches, eye_labels, faces, loop, pointing04
from hpe.training.export import quantize, to_onnx
from hpe.training.eye_batches import Target
from hpe.training.eye_labels import Meshes
from hpe.training.faces import Residual, convolution
from hpe.training.material import Face

log = logging.getLogger(__name__)

Outputs = tuple[Tensor, Tensor, Tensor, Tensor]
"""In the order of `eyes.OUTPUTS`."""


class EyeNetwork(nn.Module):
    """The gaze is the way that the head faces, plus what the pixels add."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(1, 16, 4, 2, 1, bias=False)
        self.body = nn.Sequential(
            nn.BatchNorm2d(16),
            nn.ReLU(inplace=True),
            Residual(16),
            convolution(16, 32, 2),
            Residual(32),
            convolution(32, 64, 2),
            Residual(64),
            convolution(64, 96, 2),
            nn.Flatten(),
            nn.Linear(96 * 2 * 4, 96, bias=False),
            nn.BatchNorm1d(96),
        )
        self.head_pose = nn.Linear(2, 96, bias=False)
        self.head = nn.Linear(96, 5)
        with torch.no_grad():
            self.head.weight *= 0.1
            self.head.bias[:] = torch.tensor([-2, 0, 0, 2.3, 1])

    def forward(self, bands: Tensor, facing: Tensor) -> Outputs:
        with loop.mixed_precision(self.training):
            features = self.stem(bands)
            if self.training:
                features = features.contiguous(memory_format=torch.channels_last)
            features = self.body(features)
        output = self.head(functional.relu(features.float() + self.head_pose(2 * facing)))
        return output[:, 0], facing + 0.3 * output[:, 1:3], output[:, 3], output[:, 4]


class BothWays(nn.Module):
    """Averages the readings of a band and of its mirror image: steadier, and with no side bias."""

    def __init__(self, network: EyeNetwork) -> None:
        super().__init__()
        self.network, self.flip = network, torch.tensor([-1.0, 1.0])

    def forward(self, bands: Tensor, facing: Tensor) -> Outputs:
        closed, gaze, error, readable = self.network(
            torch.cat([bands, bands.flip(3)]), torch.cat([facing, facing * self.flip])
        )
        gazes = gaze.view(2, -1, 2)
        return (
            closed.view(2, -1).mean(dim=0),
            (gazes[0] + gazes[1] * self.flip) / 2,
            error.view(2, -1).mean(dim=0),
            readable.view(2, -1).mean(dim=0),
        )


def loss(outputs: Outputs, target: Tensor) -> Tensor:
    closed_logit, gaze, log_error_deg, readable_logit = outputs
    truth = Target(*target.T)
    entropy = functional.binary_cross_entropy_with_logits
    closed = entropy(closed_logit, truth.closed, truth.closed_weight)
    readable = entropy(readable_logit, truth.readable)
    distance = ((gaze - torch.stack([truth.gaze_x, truth.gaze_y], 1)).square().sum(1) + 4e-4).sqrt()
    # This is least where the guess is the mean error.
    misjudged = log_error_deg + torch.rad2deg(distance.detach()) / log_error_deg.exp()
    looking = ((6 * distance + 0.1 * misjudged) * truth.gaze_weight).mean()
    return 2.5 * closed + 0.5 * readable + looking


def export_eye_network(network: EyeNetwork, path: Path) -> None:
    examples = torch.zeros(3, 1, *eyes.BAND_PX[::-1]), torch.zeros(3, 2)
    inputs = dict(zip(eyes.INPUTS, examples, strict=True))
    to_onnx(BothWays(network), path, inputs, {name: {0: "n"} for name in (*inputs, *eyes.OUTPUTS)})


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
        weights.save(cache, vars(eye_labels.meshed(originals, teachers, python)))
    return Meshes(**weights.load(cache))


def meshed_faces(
    faces: list[Face], photographs: faces.Photographs, teachers: Path, python: Path, work: Path
) -> tuple[list[Face], Meshes]:
    """Return the faces of FairFace and Pointing'04, and their meshes."""
    sitters = (photograph.read() for photograph in pointing04.photographs(photographs.pointing04))
    kept, parts = [], []
    for source, pictures in ("pointing04", sitters), ("fairface", photographs.fairface()):
        of_source = [face for face in faces if face.source == source]
        kept += of_source
        parts.append(_meshes(of_source, pictures, teachers, python, work / f"{source}-meshes.npz"))
    return kept, Meshes(
        np.concatenate([part.blendshapes for part in parts]),
        np.concatenate([part.landmarks for part in parts]),
    )


def labelled_training_set(
    photographs: faces.Photographs, teachers: Path, python: Path, work: Path, seed: int
) -> eye_batches.EyeTrainingSet:
    training_set = faces.labelled_training_set(photographs, teachers, work)
    real = eye_labels.labelled(
        *meshed_faces(training_set.faces, photographs, teachers, python, work)
    )
    warped = eye_batches.lowered_copies(np.random.default_rng(seed), real)
    log.info("%d faces, and %d copies with lowered or closed eyes", len(real), len(warped))
    return eye_batches.EyeTrainingSet.of(real, warped, training_set.scenes)


def train_eye_network(
    training_set: eye_batches.EyeTrainingSet, work: Path, out: Path, steps: int, seed: int
) -> None:
    loop.begin(seed)
    model = EyeNetwork()
    losses = loop.supervised(model, loss, lambda rng, _: eye_batches.batch(rng, training_set))
    loop.fit(model, losses, work / "eyes.safetensors", steps=steps, seed=seed)
    export_eye_network(model, unrounded := work / "eyes-float.onnx")
    quantize(unrounded, out / weights.EYES, lambda rng: eye_batches.batch(rng, training_set), steps)
