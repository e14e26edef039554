"""`hpe train`: from data sets to the files that `--model-dir` takes."""

import itertools
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from hpe import boxes, models, weights
from hpe.jobs.inputs import pictures
from hpe.picture import Picture
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Extraction
from hpe.training import examples, pointing04
from hpe.training.examples import Examples
from hpe.training.papers import coarse_to_fine, dirichlet, roi, skin

log = logging.getLogger("hpe")

DETECTOR_STEPS, FACE_STEPS, FINE_TUNING_STEPS = 27_000, 19_000, 600
PORTRAITS_SEEN, PORTRAITS_KEPT = 12_000, 3_600
SKIN_PORTRAITS = 2_000


@dataclass(frozen=True)
class Sources:
    pointing04: Path | None = None
    fairface: Path | None = None
    coco: Path | None = None
    teachers: Path | None = None
    faces: Path | None = None

    def required(self, name: str, purpose: str) -> Path:
        path: Path | None = getattr(self, name)
        if path is None:
            raise InputError(f"{purpose} needs --{name}.")
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        return path


def train(
    model: str,
    sources: Sources,
    out: Path,
    work: Path,
    steps: int | None,
    seed: int,
    with_roi: bool,
) -> list[Path]:
    cv2.setNumThreads(1)
    rng = np.random.default_rng(seed)
    out.mkdir(parents=True, exist_ok=True)
    if model in ("networks", "fine-tune"):
        return _networks(model, sources, out, work, steps, seed)
    if model == "skin":
        skin.fit(_coloured(sources)).save(out / weights.SKIN)
        return [out / weights.SKIN]
    material = _examples(rng, sources)
    log.info("Training on %d crops", len(material))
    if model == "coarse-to-fine":
        region = roi.rectangle(roi.keypoints(rng, material) > 1) if with_roi else roi.WHOLE_FACE
        # Leaves of two samples or more keep the file within 8 MB.
        coarse_to_fine.fit(rng, material, region, min_leaf=2).save(out / weights.COARSE_TO_FINE)
        return [out / weights.COARSE_TO_FINE]
    dirichlet.fit(rng, dirichlet.Patches(rng, material)).save(out / weights.DIRICHLET_FOREST)
    return [out / weights.DIRICHLET_FOREST]


def _training_photographs(sources: Sources) -> list[pointing04.Photograph]:
    folder = sources.required("pointing04", "Training")
    found = [
        p for p in pointing04.photographs(folder) if p.person <= pointing04.LAST_TRAINING_PERSON
    ]
    if not found:
        raise InputError(f"{folder} has none of people 1 to 10. The others are kept for measuring.")
    return found


def _examples(rng: Generator, sources: Sources) -> Examples:
    located = examples.locate_pointing04(_training_photographs(sources), sources.teachers)
    parts = [examples.cropped(located, rng), examples.cropped(located, rng).mirrored()]
    if sources.fairface:
        teachers = sources.required("teachers", "Labelling FairFace")
        images = itertools.islice(pictures.read(sources.fairface).split("train"), PORTRAITS_SEEN)
        portraits = examples.locate_portraits(rng, images, teachers, PORTRAITS_KEPT)
        parts += [
            examples.cropped(portraits[::2], rng),
            examples.cropped(portraits[1::2], rng).mirrored(),
        ]
    return Examples.joined(parts)


def _coloured(sources: Sources) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    reader = models.load(Extraction())
    sitters = (
        boxes.halved(photograph.read()) for photograph in _training_photographs(sources)[::7]
    )
    for bgr in itertools.chain(sitters, pictures.read(sources.coco) if sources.coco else []):
        yield bgr, np.reshape([face.xywh for face in reader.faces(Picture.from_bgr(bgr))], (-1, 4))
    if sources.fairface:
        for bgr in itertools.islice(pictures.read(sources.fairface).split("train"), SKIN_PORTRAITS):
            yield bgr, np.array([[0.1, 0.05, 0.8, 0.95]]) * len(bgr)


def _networks(
    model: str, sources: Sources, out: Path, work: Path, steps: int | None, seed: int
) -> list[Path]:
    if not (find_spec("torch") and find_spec("onnx")):
        raise InputError("Training the networks needs PyTorch. Install hpe with its `train` extra.")
    from hpe.training import fine_tuning, recipe

    if model == "fine-tune":
        own = pictures.read(sources.required("faces", "Fine-tuning"), with_angles=True)
        training_set = fine_tuning.own_training_set(
            zip(own, own.boxes, own.rows[pictures.ANGLES].to_numpy(float), strict=True)
        )
        log.info(
            "Fine-tuning on the %d faces found in %d pictures", len(training_set.faces), len(own)
        )
        work.mkdir(parents=True, exist_ok=True)
        fine_tuning.fine_tune(training_set, work, out, steps or FINE_TUNING_STEPS, seed)
        return [out / weights.FACE]
    fairface, coco, sitters, teachers = (
        sources.required(name, "Training the networks")
        for name in ("fairface", "coco", "pointing04", "teachers")
    )
    photographs = recipe.Photographs(
        lambda: pictures.read(fairface).split("train"), lambda: pictures.read(coco), sitters
    )
    training_set = recipe.labelled_training_set(photographs, teachers, work)
    recipe.train_detector(training_set, work, out, steps or DETECTOR_STEPS, seed)
    recipe.train_face_network(training_set, work, out, steps or FACE_STEPS, seed)
    return [out / weights.DETECTOR, out / weights.FACE]
