"""The whole recipe for the two networks: label, train, mine, export.

Every step leaves its result in the work folder and is skipped if that is there, so a stopped run
resumes when it is started again.
"""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator

from hpe import weights
from hpe.detection.net import NetDetector
from hpe.pose.net import CROP_PX, FaceNet
from hpe.training import batches, loop, material, mining, networks
from hpe.training.batches import Batch, TrainingSet
from hpe.training.export import quantize, to_onnx
from hpe.training.labelling import Labeller

log = logging.getLogger(__name__)

MINING_ROUNDS = (0.2, 0.45, 0.72)
"""The fractions of the face network's training at which hard examples are mined."""


@dataclass(frozen=True)
class Photographs:
    fairface: Callable[[], Iterable[np.ndarray]]
    coco: Callable[[], Iterable[np.ndarray]]
    pointing04: Path


def labelled_training_set(photographs: Photographs, teachers: Path, work: Path) -> TrainingSet:
    work.mkdir(parents=True, exist_ok=True)
    fairface, coco, sitters = (work / f"{name}.npz" for name in ("fairface", "coco", "pointing04"))
    if not sitters.exists():
        log.info("labelling Pointing'04")
        material.save_faces(sitters, Labeller(teachers).sitters(photographs.pointing04))
    if not coco.exists():
        log.info("labelling COCO")
        faces, scenes = Labeller(teachers).scenes(photographs.coco())
        material.save_images(work / "scenes.npz", scenes)
        material.save_faces(coco, faces)
    if not fairface.exists():
        log.info("labelling FairFace")
        material.save_faces(fairface, Labeller(teachers).tight_crops(photographs.fairface()))
    faces = [face for path in (fairface, coco, sitters) for face in material.load_faces(path)]
    return TrainingSet(faces, material.load_images(work / "scenes.npz"))


def _export_face_network(network: torch.nn.Module, path: Path) -> None:
    crops = torch.zeros(2, 1, CROP_PX, CROP_PX)
    to_onnx(network, path, {"crops": crops}, {"crops": {0: "n"}, "output": {0: "n"}})


def write_face_network(
    network: torch.nn.Module, training_set: TrainingSet, out: Path, steps: int
) -> None:
    _export_face_network(network, unrounded := out / weights.FACE_FLOAT)
    quantize(
        unrounded, out / weights.FACE, lambda rng: batches.face_batch(rng, training_set), steps
    )


def train_detector(training_set: TrainingSet, work: Path, out: Path, steps: int, seed: int) -> None:
    loop.begin(seed)
    network = networks.DetectorNetwork()

    def batch(rng: Generator, step: int = 0) -> Batch:
        return batches.detector_batch(rng, training_set)

    losses = loop.supervised(network, networks.detector_loss, batch)
    loop.fit(network, losses, work / "detector.safetensors", steps=steps, seed=seed)
    image = torch.zeros(2, 1, batches.TILE_PX + 2, batches.TILE_PX + 2)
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
        found = mining.hard_negatives(rng, training_set.scenes, eager, face_net)
        material.save_images(negatives, found)
        weights.save(doubts, {"doubt": mining.doubts(rng, training_set, face_net)})
    return material.load_images(negatives), weights.load(doubts)["doubt"]


def train_face_network(
    training_set: TrainingSet, work: Path, out: Path, steps: int, seed: int
) -> None:
    """Mines with the detector in `out` if there is one, and otherwise with the shipped one."""
    loop.begin(seed)
    network, detector = networks.FaceNetwork(), weights.locate(weights.DETECTOR, out)
    rounds, doubts = sorted({int(share * steps) for share in MINING_ROUNDS}), []

    def batch(rng: Generator, step: int) -> Batch:
        while rounds and rounds[0] <= step:
            due = rounds.pop(0)
            mining_rng = np.random.default_rng([seed, due, 1])
            found, doubt = _mined(network, training_set, detector, mining_rng, work / f"step-{due}")
            training_set.hard_negatives += found
            doubts.append(doubt)
            training_set.favour(np.mean(doubts, axis=0))
        return batches.face_batch(rng, training_set)

    losses = loop.supervised(network, networks.face_loss, batch)
    loop.fit(network, losses, work / "face.safetensors", steps=steps, seed=seed)
    write_face_network(network, training_set, out, steps)
