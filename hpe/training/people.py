"""The person detector's recipe: label, cut out, train while imitating YOLOX-nano, and export."""

import copy
import logging
import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import onnx
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from hpe import weights
from hpe.perception import published
from hpe.perception.people import INPUT, OUTPUTS, brightened
from hpe.perception.runtime import open_network
from hpe.schemas.errors import InputError, ModelError
from hpe.training import loop, person_photographs, person_tiles
from hpe.training.export import to_onnx
from hpe.training.person_network import (
    DEEP_WIDTH,
    WIDTH,
    PersonNetwork,
    Targets,
    decoded,
    detection_loss,
)
from hpe.training.person_tiles import Stock

log = logging.getLogger(__name__)

PYRAMID = ("956", "990", "1024")
"""The names of the feature pyramid's levels in the published file, at strides 8, 16 and 32."""
CHANNELS = (64, 128, 256)

STEPS = 6_600
BACKBONE = "timm/mobilenetv3_large_100.ra_in1k"
BATCHES = ((16, (192, 192)), (11, (256, 192)), (12, (224, 224)), (7, (352, 256)))
"""Tiles and their size, in turn: small ones hold more scenes, and large ones are like a frame."""
BACKBONE_RATE, NECK_RATE, IMITATION_WEIGHT = 0.13, 0.7, 4.0
STEADY_SHARE = 0.5
"""After this share of the run, hard negatives are mined and the learning rates fall to zero."""


class Teacher:
    """YOLOX-nano without its head, for pictures of any size."""

    def __init__(self, path: Path, work: Path) -> None:
        model = onnx.load(path)
        if not set(PYRAMID) <= {name for node in model.graph.node for name in node.output}:
            raise ModelError(f"{path} is not the published export of YOLOX-nano.")
        needed, nodes = set(PYRAMID), []
        for node in reversed(model.graph.node):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        image, *levels = (
            onnx.helper.make_tensor_value_info(
                name, onnx.TensorProto.FLOAT, [1, channels, None, None]
            )
            for name, channels in zip(("images", *PYRAMID), (3, *CHANNELS), strict=True)
        )
        constants = [tensor for tensor in model.graph.initializer if tensor.name in needed]
        model.graph.CopyFrom(
            onnx.helper.make_graph(nodes[::-1], "pyramid", [image], levels, constants)
        )
        onnx.save(model, work / "teacher.onnx")
        self.session = open_network(work / "teacher.onnx")

    def __call__(self, pictures: list[np.ndarray]) -> tuple[Tensor, Tensor]:
        """Return features at strides 16 and 32, with each channel standardised."""
        runs = [
            self.session.run(PYRAMID, {"images": cv2.dnn.blobFromImage(bgr)}) for bgr in pictures
        ]
        fine, middle, deep = (
            torch.as_tensor(np.concatenate(level)) for level in zip(*runs, strict=True)
        )
        middle = torch.cat([functional.avg_pool2d(fine, 2), middle], dim=1)
        return _standardised(middle), _standardised(deep)


def _standardised(features: Tensor) -> Tensor:
    standard = functional.batch_norm(features, None, None, training=True, eps=1e-3)
    return standard.contiguous(memory_format=torch.channels_last)


class Imitation(nn.Module):
    """Translates our features into the teacher's. It is not shipped."""

    def __init__(self) -> None:
        super().__init__()
        self.middle = nn.Conv2d(WIDTH, CHANNELS[0] + CHANNELS[1], 1)
        self.deep = nn.Conv2d(DEEP_WIDTH, CHANNELS[2], 1)
        for layer in (self.middle, self.deep):
            nn.init.zeros_(layer.weight)

    def forward(self, middle: Tensor, deep: Tensor, wanted: tuple[Tensor, Tensor]) -> Tensor:
        return functional.mse_loss(self.middle(middle).float(), wanted[0]) + functional.mse_loss(
            self.deep(deep).float(), wanted[1]
        )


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
        found = decoded(self.network(bgr)[0])
        return tuple(
            found._replace(logit=found.logit.sigmoid(), head_logit=found.head_logit.sigmoid())
        )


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
            weights.save(
                found, {"mistakes": person_photographs.mistakes(so_far, self.stock.photographs)}
            )
        self.stock.harden(weights.load(found)["mistakes"])

    def losses(self, rng: Generator, count: int, size: tuple[int, int]) -> dict[str, Tensor]:
        batch = [person_tiles.compose(rng, self.stock, size) for _ in range(count)]
        # A render has been through a cheap camera already.
        worse = (t.bgr if t.is_rendered else person_tiles.spoil(rng, t.bgr) for t in batch)
        spoiled = np.stack([brightened(bgr) for bgr in worse])
        # The teacher sees each tile unspoiled, and no turned or rendered one, where it often errs.
        upright = [index for index, t in enumerate(batch) if not (t.turned or t.is_rendered)]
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
    frames: Path | None = None,
    seed: int = 0,
    steps: int = STEPS,
    backbone: Path | str | None = BACKBONE,
) -> None:
    """Train the person detector, and write it to the ONNX file `out`.

    `scenes` are Parquet tables of `file` and `image`, and `people` is one of `file`, `x`, `y`, `w`,
    `h` and `keypoints`. `frames` is what `hpe stage --frames` wrote.
    `teachers` is a folder that holds YOLOX-nano; without it, a photograph with
    no label is taken to be empty. `backbone` is a safetensors file, a repository on Hugging Face,
    or None for random weights. A stopped run resumes from its checkpoint in `work`.
    """
    if steps < 1:
        raise InputError(f"Training needs at least one step, not {steps}.")
    loop.begin(seed)
    work.mkdir(parents=True, exist_ok=True)
    out.parent.mkdir(parents=True, exist_ok=True)
    labeller = published.YoloxDetector(teachers / published.YOLOX_FILE) if teachers else None
    teacher = Teacher(teachers / published.YOLOX_FILE, work) if teachers else None
    network = PersonNetwork()
    if backbone is not None:
        path = backbone if isinstance(backbone, Path) else _downloaded(backbone)
        network.backbone.load_published(path)
    photographs = [p for p in person_photographs.read(scenes, people, labeller) if not p.held_out]
    stock = Stock(photographs, person_photographs.rendered(frames) if frames else ())
    log.info(
        "people: training on %d photographs and %d renders, with %d people cut out",
        len(stock.photographs),
        len(stock.rendered),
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
