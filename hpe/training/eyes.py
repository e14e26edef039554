"""The eye network, its loss, and its recipe: mesh, label, train, export.

Each step leaves its result in the work folder, so a stopped run resumes when it is started again.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hpe import weights
from hpe.perception import eyes
from hpe.perception.faces import FaceNet
from hpe.training import eye_batches, eye_labels, loop
from hpe.training.export import quantize, to_onnx
from hpe.training.eye_batches import EyeTrainingSet, Target
from hpe.training.eye_labels import Meshes
from hpe.training.faces import Residual, convolution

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
    miss = gaze - torch.stack([truth.gaze_x, truth.gaze_y], 1)
    distance = (miss.square().sum(1) + 4e-4).sqrt()
    # Eyes differ in shape, so the least error is had by reading small turns too small. The turn
    # between two looks of one person is free of that, and of any error in a photograph's label.
    apart = ((miss[::2] - miss[1::2]).square().sum(1) + 4e-4).sqrt()
    to_scale = (apart * truth.gaze_weight[::2] * truth.gaze_weight[1::2]).mean()
    # This is least where the guess is the mean error.
    misjudged = log_error_deg + torch.rad2deg(distance.detach()) / log_error_deg.exp()
    looking = ((5 * distance + 0.1 * misjudged) * truth.gaze_weight).mean()
    return 2.5 * closed + 0.5 * readable + looking + 5 * to_scale


def export_eye_network(network: EyeNetwork, path: Path) -> None:
    examples = torch.zeros(3, 1, *eyes.BAND_PX[::-1]), torch.zeros(3, 2)
    inputs = dict(zip(eyes.INPUTS, examples, strict=True))
    to_onnx(BothWays(network), path, inputs, {name: {0: "n"} for name in (*inputs, *eyes.OUTPUTS)})


def _kept(path: Path, make: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    if not path.exists():
        log.info("making %s", path.name)
        weights.save(path, make())
    return weights.load(path)


def training_set_of(
    portraits: Iterable[np.ndarray],
    heads: Iterable[np.ndarray],
    truth: np.ndarray,
    teachers: Path,
    python: Path,
    work: Path,
) -> EyeTrainingSet:
    """`truth` has each rendered head's box, its gaze's two angles, and how closed its lids are."""
    work.mkdir(parents=True, exist_ok=True)
    face_net = FaceNet(weights.locate(weights.FACE))

    def boxed() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return ((bgr, eye_labels.PORTRAIT_BOX * len(bgr)) for bgr in portraits)

    def located(name: str, faces: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        found = (eye_labels.located(face_net, *face) for face in faces)
        return _kept(work / f"{name}-faces.npz", lambda: {"found": np.array([*found])})["found"]

    meshes = _kept(work / "meshes.npz", lambda: vars(eye_labels.meshed(boxed(), teachers, python)))
    real = eye_labels.of_photographs(portraits, located("portraits", boxed()), Meshes(**meshes))
    found = located("heads", zip(heads, truth[:, :4], strict=True))
    rendered = eye_labels.of_renders(heads, found, truth[:, 4:])
    log.info("%d photographs and %d rendered heads", len(real), len(rendered))
    return EyeTrainingSet.of(real + rendered)


def train_eye_network(
    training_set: EyeTrainingSet, work: Path, out: Path, steps: int, seed: int
) -> None:
    loop.begin(seed)
    model = EyeNetwork()
    losses = loop.supervised(model, loss, lambda rng, _: eye_batches.batch(rng, training_set))
    loop.fit(model, losses, work / "eyes.safetensors", steps=steps, seed=seed)
    export_eye_network(model, unrounded := work / "eyes-float.onnx")
    quantize(unrounded, out / weights.EYES, lambda rng: eye_batches.batch(rng, training_set), steps)
