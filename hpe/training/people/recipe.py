"""The whole recipe for the person detector: label, cut out, train, export."""

import logging
from collections.abc import Sequence
from pathlib import Path

import cv2
import torch

from hpe.detection import yolox
from hpe.schemas.errors import InputError
from hpe.training.people import photographs, published
from hpe.training.people.distillation import Teacher
from hpe.training.people.export import export
from hpe.training.people.fitting import Trainer
from hpe.training.people.network import PersonNetwork
from hpe.training.people.tiles import Stock

log = logging.getLogger(__name__)

STEPS = 6_600


def train_people(
    scenes: Sequence[Path],
    people: Path,
    teachers: Path | None,
    work: Path,
    out: Path,
    *,
    seed: int = 0,
    steps: int = STEPS,
    backbone: Path | str | None = published.BACKBONE,
) -> None:
    """Train the person detector on one core, and write it to the ONNX file `out`.

    `scenes` are Parquet tables of `file` and `image`, and `people` is one of `file`, `x`, `y`, `w`,
    `h` and `keypoints`. `teachers` is a folder that holds YOLOX-nano; without it, a photograph with
    no label is taken to be empty. `backbone` is a safetensors file, a repository on Hugging Face,
    or None for random weights. A stopped run resumes from its checkpoint in `work`; in its
    first half, it may be resumed with another number of steps.
    """
    if steps < 1:
        raise InputError(f"Training needs at least one step, not {steps}.")
    torch.manual_seed(seed)
    # One thread, since the order of a parallel sum would change the weights.
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    work.mkdir(parents=True, exist_ok=True)
    out.parent.mkdir(parents=True, exist_ok=True)
    labeller = yolox.YoloxDetector(teachers / yolox.FILE) if teachers else None
    teacher = Teacher(teachers / yolox.FILE, work) if teachers else None
    network = PersonNetwork()
    if backbone is not None:
        path = backbone if isinstance(backbone, Path) else published.download(backbone)
        network.backbone.load_published(path)
    stock = Stock([p for p in photographs.read(scenes, people, labeller) if not p.held_out])
    log.info(
        "people: training on %d photographs, with %d people cut out",
        len(stock.photographs),
        len(stock.cutouts),
    )
    export(Trainer(network, stock, teacher).fit(work / "people.pt", steps, seed), out)
