"""The whole recipe for the person detector: label, cut out, train, export."""

import copy
import logging
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from hpe import weights
from hpe.detection import yolox
from hpe.detection.people import INPUT, OUTPUTS, brightened
from hpe.schemas.errors import InputError, ModelError
from hpe.training import loop
from hpe.training.export import to_onnx
from hpe.training.people import camera, mining, photographs, tiles
from hpe.training.people.distillation import Imitation, Teacher
from hpe.training.people.loss import Targets, detection_loss
from hpe.training.people.network import PersonNetwork, decoded
from hpe.training.people.tiles import Stock

log = logging.getLogger(__name__)

STEPS = 6_600
BACKBONE = "timm/mobilenetv3_large_100.ra_in1k"
BATCHES = ((16, (192, 192)), (11, (256, 192)), (12, (224, 224)), (7, (352, 256)))
"""Tiles and their size, in turn: small ones hold more scenes, and large ones are like a frame."""
BACKBONE_RATE, NECK_RATE, IMITATION_WEIGHT = 0.13, 0.7, 4.0
STEADY_SHARE = 0.5
"""After this share of the run, hard negatives are mined and the learning rates fall to zero."""


def _downloaded(repository: str) -> Path:
    """Return a model's file from the Hugging Face hub, or from its local cache."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub's errors share no narrower base class
        raise ModelError(f"{repository} cannot be fetched from Hugging Face: {error}") from error


class _Decoding(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, bgr: Tensor) -> tuple[Tensor, ...]:
        logit, xyxy, own_head_xyxy, head_logit, head_xyxy = decoded(self.network(bgr)[0])
        return logit.sigmoid(), xyxy, own_head_xyxy, head_logit.sigmoid(), head_xyxy


def _export(network: nn.Module, path: Path) -> None:
    free_axes = {INPUT: {1: "height", 2: "width"}} | {name: {1: "cells"} for name in OUTPUTS}
    example = {INPUT: torch.zeros(1, 64, 96, 3, dtype=torch.uint8)}
    to_onnx(_Decoding(network), path, example, free_axes, packed=True)


def _rate_of(name: str, step: int) -> float:
    if "backbone" in name:  # it waits for the neck, whose first gradients are noise
        return BACKBONE_RATE * min(1, step / 200)
    return NECK_RATE if "neck" in name else 1


class _Student(nn.Module):
    """The network in training, with the moving average of its weights, which is what is shipped."""

    def __init__(self, network: PersonNetwork, stock: Stock, teacher: Teacher | None) -> None:
        super().__init__()
        self.network, self.stock, self.teacher = network, stock, teacher
        self.average = copy.deepcopy(network).requires_grad_(False)
        self.imitation = Imitation()

    def harden(self, work: Path) -> None:
        if not (found := work / "people-mistakes.npz").exists():
            _export(self.average, so_far := work / "people-so-far.onnx")
            weights.save(found, {"mistakes": mining.mistakes(so_far, self.stock.photographs)})
        self.stock.harden(weights.load(found)["mistakes"])

    def losses(self, rng: Generator, count: int, size: tuple[int, int]) -> dict[str, Tensor]:
        batch = [tiles.compose(rng, self.stock, size) for _ in range(count)]
        spoiled = np.stack([brightened(camera.spoil(rng, tile.bgr)) for tile in batch])
        # The teacher sees each tile unspoiled, and no turned one, where it is often wrong.
        upright = [index for index, tile in enumerate(batch) if not tile.turned]
        imitation = torch.zeros(())
        with loop.mixed_precision(True):
            maps, middle, deep = self.network(torch.as_tensor(spoiled))
            if self.teacher and upright:
                wanted = self.teacher([batch[index].bgr for index in upright])
                imitation = IMITATION_WEIGHT * self.imitation(
                    middle[upright], deep[upright], wanted
                )
        return {"detection": detection_loss(maps, Targets.of(batch)), "imitation": imitation}

    @torch.no_grad()
    def update_average(self, step: int) -> None:
        now = self.network.state_dict()
        for name, mean in self.average.state_dict().items():
            if mean.is_floating_point():
                mean.lerp_(now[name], max(0.005, 6 / (step + 6)))


def train_people(
    scenes: Sequence[Path],
    people: Path,
    teachers: Path | None,
    work: Path,
    out: Path,
    *,
    seed: int = 0,
    steps: int = STEPS,
    backbone: Path | str | None = BACKBONE,
) -> None:
    """Train the person detector, and write it to the ONNX file `out`.

    `scenes` are Parquet tables of `file` and `image`, and `people` is one of `file`, `x`, `y`, `w`,
    `h` and `keypoints`. `teachers` is a folder that holds YOLOX-nano; without it, a photograph with
    no label is taken to be empty. `backbone` is a safetensors file, a repository on Hugging Face,
    or None for random weights. A stopped run resumes from its checkpoint in `work`.
    """
    if steps < 1:
        raise InputError(f"Training needs at least one step, not {steps}.")
    loop.begin(seed)
    work.mkdir(parents=True, exist_ok=True)
    out.parent.mkdir(parents=True, exist_ok=True)
    labeller = yolox.YoloxDetector(teachers / yolox.FILE) if teachers else None
    teacher = Teacher(teachers / yolox.FILE, work) if teachers else None
    network = PersonNetwork()
    if backbone is not None:
        path = backbone if isinstance(backbone, Path) else _downloaded(backbone)
        network.backbone.load_published(path)
    stock = Stock([p for p in photographs.read(scenes, people, labeller) if not p.held_out])
    log.info(
        "people: training on %d photographs, with %d people cut out",
        len(stock.photographs),
        len(stock.cutouts),
    )
    student = _Student(network, stock, teacher)

    def losses(rng: Generator, step: int) -> dict[str, Tensor]:
        if step >= STEADY_SHARE * steps and not stock.hardened:
            student.harden(work)
        return student.losses(rng, *BATCHES[step % len(BATCHES)])

    loop.fit(
        student,
        losses,
        work / "people.safetensors",
        steps=steps,
        seed=seed,
        rate_of=_rate_of,
        steady_share=STEADY_SHARE,
        after_step=student.update_average,
    )
    _export(student.average, out)
