"""The two face networks, and their recipes: from photographs, or on from the shipped weights.

Every step leaves its result in the work folder and is skipped if that is there, so a stopped run
resumes when it is started again.
"""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import onnx
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from hpe import boxes, weights
from hpe.perception import faces, models
from hpe.perception.faces import CROP_PX, FaceNet, NetDetector
from hpe.picture import Picture
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Extraction
from hpe.training import face_batches, loop, material
from hpe.training.export import quantize, to_onnx
from hpe.training.face_batches import Batch, TrainingSet
from hpe.training.material import NO_MATTE, Face, Labeller, with_context

log = logging.getLogger(__name__)

MINING_ROUNDS = (0.2, 0.45, 0.72)
"""The fractions of the face network's training at which hard examples are mined."""

FINE_TUNING_RATE = 0.1
"""The learning rate, as a fraction of the full recipe's. Raising it causes more forgetting."""


def convolution(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class Residual(nn.Module):
    def __init__(self, channels: int, dilation: int = 1) -> None:
        super().__init__()
        self.body = convolution(channels, channels, dilation=dilation)[:2]

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.body(features))


class DetectorNetwork(nn.Module):
    """For each 8 px cell: is a face centred here, its offset in cells, and its log size."""

    def __init__(self) -> None:
        super().__init__()
        self.edges = nn.Parameter(torch.randn(8, 1, 4, 4) * 0.25)
        self.body = nn.Sequential(
            nn.BatchNorm2d(8),
            nn.ReLU(inplace=True),
            convolution(8, 16, 2),
            Residual(16),
            convolution(16, 32, 2),
            Residual(32),
            Residual(32, dilation=2),
            Residual(32),
        )
        self.head = nn.Conv2d(32, 5, 1)
        with torch.no_grad():
            self.head.weight *= 0.1
            self.head.bias = nn.Parameter(torch.tensor([-4.0, 0, 0, 0, 0]))

    def forward(self, image: Tensor) -> Tensor:
        edges = self.edges - self.edges.mean(dim=(2, 3), keepdim=True)
        features = functional.conv2d(image, edges, stride=2)
        if self.training:
            features = features.contiguous(memory_format=torch.channels_last)
        return self.head(self.body(features))


def detector_loss(output: Tensor, target: Tensor) -> Tensor:
    """`target` holds, for each cell: is a face, the four box values, and two loss weights."""
    is_face, box, face_weight, box_weight = target[:, 0], target[:, 1:5], target[:, 5], target[:, 6]
    entropy = functional.binary_cross_entropy_with_logits(output[:, 0], is_face, reduction="none")
    # Focal weighting: the thousands of easy cells of wall would drown the hard ones.
    focus = (output[:, 0].sigmoid() - is_face).abs().detach() + 0.01
    found = (entropy * focus * face_weight).sum() / is_face.sum().clamp(min=1)
    misplaced = (output[:, 1:] - box).abs() * torch.tensor([0.5, 0.5, 1, 1])[:, None, None]
    return found + (misplaced.sum(dim=1) * box_weight).sum() / box_weight.sum().clamp(min=1)


class FaceNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(1, 16, 4, 2, 1, bias=False)
        self.body = nn.Sequential(
            nn.BatchNorm2d(16),
            nn.ReLU(inplace=True),
            convolution(16, 32, 2),
            Residual(32),
            convolution(32, 64, 2),
            Residual(64),
            Residual(64),
            convolution(64, 128, 2),
            Residual(128),
            nn.Flatten(),
            nn.Linear(128 * 4 * 4, 160, bias=False),
            nn.BatchNorm1d(160),
            nn.ReLU(inplace=True),
        )
        self.head = nn.Linear(160, faces.OUTPUTS)
        with torch.no_grad():
            self.head.weight *= 0.1
            self.head.bias[:] = 0
            bias = faces.Outputs.of(self.head.bias)
            bias.rotation.copy_(torch.eye(3).flatten())
            bias.log_error_deg.fill_(2.5)

    def forward(self, crops: Tensor) -> Tensor:
        with loop.mixed_precision(self.training):
            features = self.stem(crops)
            if self.training:
                features = features.contiguous(memory_format=torch.channels_last)
            features = self.body(features)
        return self.head(features.float())


def face_loss(output: Tensor, target: Tensor) -> Tensor:
    """`target` has the columns of the output, with the pose's weight in place of its error."""
    said, truth = faces.Outputs.of(output), faces.Outputs.of(target)
    is_face, trust = truth.face_logit, truth.log_error_deg
    entropy = functional.binary_cross_entropy_with_logits(said.face_logit, is_face)
    misplaced = 2 * (said.shift - truth.shift).abs() + (said.log_size - truth.log_size).abs()
    # For small angles, the distance between two matrices is √2 times the angle in radians.
    distance = ((said.rotation - truth.rotation).square().sum(dim=1) + 1e-4).sqrt()
    error_deg = torch.rad2deg(distance.detach() / 2**0.5)
    log_error = said.log_error_deg
    misjudged = log_error + error_deg / log_error.exp()  # least where the guess is the mean error
    per_face = 0.6 * misplaced.sum(dim=1) + 3 * trust * distance + 0.1 * misjudged
    return 2 * entropy + (per_face * is_face).sum() / is_face.sum().clamp(min=1)


@dataclass(frozen=True)
class Photographs:
    fairface: Callable[[], Iterable[np.ndarray]]
    coco: Callable[[], Iterable[np.ndarray]]
    pointing04: Path
    rendered: Callable[[], Iterable[tuple[np.ndarray, np.ndarray]]]
    """Heads, with their true angles."""
    backs: Callable[[], Iterable[np.ndarray]]
    """Rendered heads from behind, all of one size."""


def labelled_training_set(photographs: Photographs, teachers: Path, work: Path) -> TrainingSet:
    work.mkdir(parents=True, exist_ok=True)
    parts = [work / f"{name}.npz" for name in ("fairface", "coco", "pointing04", "rendered")]
    fairface, coco, sitters, rendered = parts
    if not rendered.exists():
        log.info("labelling the rendered heads")
        material.save_faces(rendered, Labeller(teachers).renders(photographs.rendered()))
    if not sitters.exists():
        log.info("labelling Pointing'04")
        material.save_faces(sitters, Labeller(teachers).sitters(photographs.pointing04))
    if not coco.exists():
        log.info("labelling COCO")
        faces, scenes = Labeller(teachers).scenes(photographs.coco())
        material.save_images(work / "scenes.npz", scenes + material.sheets(photographs.backs()))
        material.save_faces(coco, faces)
    if not fairface.exists():
        log.info("labelling FairFace")
        material.save_faces(fairface, Labeller(teachers).tight_crops(photographs.fairface()))
    faces = [face for path in parts for face in material.load_faces(path)]
    return TrainingSet(faces, material.load_images(work / "scenes.npz"))


def _export_face_network(network: torch.nn.Module, path: Path) -> None:
    crops = torch.zeros(2, 1, CROP_PX, CROP_PX)
    to_onnx(network, path, {"crops": crops}, {"crops": {0: "n"}, "output": {0: "n"}})


def write_face_network(
    network: torch.nn.Module, training_set: TrainingSet, out: Path, steps: int
) -> None:
    _export_face_network(network, unrounded := out / weights.FACE_FLOAT)
    quantize(
        unrounded, out / weights.FACE, lambda rng: face_batches.face_batch(rng, training_set), steps
    )


def train_detector(training_set: TrainingSet, work: Path, out: Path, steps: int, seed: int) -> None:
    loop.begin(seed)
    network = DetectorNetwork()

    def batch(rng: Generator, step: int = 0) -> Batch:
        return face_batches.detector_batch(rng, training_set)

    losses = loop.supervised(network, detector_loss, batch)
    loop.fit(network, losses, work / "detector.safetensors", steps=steps, seed=seed)
    image = torch.zeros(2, 1, face_batches.TILE_PX + 2, face_batches.TILE_PX + 2)
    free_axes = {name: {0: "n", 2: "height", 3: "width"} for name in ("image", "output")}
    to_onnx(network, unrounded := work / "detector-float.onnx", {"image": image}, free_axes)
    quantize(unrounded, out / weights.DETECTOR, batch, steps)


def _mined(
    network: torch.nn.Module, training_set: TrainingSet, detector: Path, rng: Generator, stem: Path
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return one round's hard negatives, and the doubt of each face."""
    negatives, doubts = (stem.with_name(f"{stem.name}-{n}.npz") for n in ("negatives", "doubts"))
    if not doubts.exists():
        log.info("mining hard negatives and hard faces")
        so_far = stem.with_name("face-so-far.onnx")
        _export_face_network(network, so_far)
        face_net, eager = FaceNet(so_far), NetDetector(detector, min_confidence=0.12)
        found = face_batches.hard_negatives(rng, training_set.scenes, eager, face_net)
        material.save_images(negatives, found)
        weights.save(doubts, {"doubt": face_batches.doubts(rng, training_set, face_net)})
    return material.load_images(negatives), weights.load(doubts)["doubt"]


def train_face_network(
    training_set: TrainingSet, work: Path, out: Path, steps: int, seed: int
) -> None:
    """Mines with the detector in `out` if there is one, and otherwise with the shipped one."""
    loop.begin(seed)
    network, detector = FaceNetwork(), weights.locate(weights.DETECTOR, out)
    rounds, doubts = sorted({int(share * steps) for share in MINING_ROUNDS}), []

    def batch(rng: Generator, step: int) -> Batch:
        while rounds and rounds[0] <= step:
            due = rounds.pop(0)
            mining_rng = np.random.default_rng([seed, due, 1])
            found, doubt = _mined(network, training_set, detector, mining_rng, work / f"step-{due}")
            training_set.hard_negatives += found
            doubts.append(doubt)
            training_set.favour(np.mean(doubts, axis=0))
        return face_batches.face_batch(rng, training_set)

    losses = loop.supervised(network, face_loss, batch)
    loop.fit(network, losses, work / "face.safetensors", steps=steps, seed=seed)
    write_face_network(network, training_set, out, steps)


def own_training_set(labelled: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> TrainingSet:
    """Take pictures with a box, which may be NaN, and angles. The rest of each is background."""
    reader = models.load(Extraction())
    faces, scenes = [], []
    for bgr, stated, angles_deg in labelled:
        picture = Picture.from_bgr(bgr)
        found = np.reshape([face.xywh for face in reader.faces(picture)], (-1, 4))
        xywh = found[0] if len(found) else None
        if np.isfinite(stated).all():
            # Our own box where there is one, since people draw boxes in many ways.
            overlaps = boxes.iou(stated[None], found)[0]
            xywh = found[overlaps.argmax()] if overlaps.max(initial=0) > 0.3 else stated
        if xywh is not None:
            image, moved = with_context(picture.grey, xywh)
            faces.append(Face(image, NO_MATTE, moved, angles_deg, 1.0, "own"))
            scene = picture.grey.copy()
            for box in (xywh, *found):
                cv2.ellipse(
                    scene,
                    (tuple(boxes.centres(box)), tuple(box[2:] * 1.3), 0),
                    int(scene.mean()),
                    -1,
                )
            scenes.append(boxes.halved(scene) if min(scene.shape) > 700 else scene)
    if not faces:
        raise InputError("No face was found in any of the pictures. Give their boxes: x, y, w, h.")
    return TrainingSet(faces, scenes)


def fine_tune(training_set: TrainingSet, work: Path, out: Path, steps: int, seed: int) -> None:
    loop.begin(seed)
    network = FaceNetwork()
    shipped = onnx.load(weights.locate(weights.FACE_FLOAT)).graph.initializer
    tensors = {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in shipped}
    # ONNX leaves out the counts of batches, which only training uses.
    counts = {name: value for name, value in network.state_dict().items() if "num_batches" in name}
    network.load_state_dict(tensors | counts)
    checkpoint = work / "fine-tuned.safetensors"
    losses = loop.supervised(
        network, face_loss, lambda rng, _: face_batches.face_batch(rng, training_set)
    )
    loop.fit(
        network, losses, checkpoint, steps=steps, seed=seed, rate_of=lambda *_: FINE_TUNING_RATE
    )
    write_face_network(network, training_set, out, steps)
    checkpoint.unlink()  # or a later run on other faces would take it for its own
