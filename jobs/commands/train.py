"""`hpe train`: from data sets to the files that `--model-dir` takes."""

import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.random import Generator

from hpe import boxes, weights
from hpe.jobs.inputs import pictures
from hpe.perception import models
from hpe.picture import Picture
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Extraction
from hpe.training import coarse_to_fine, examples, pointing04
from hpe.training.examples import Examples

if TYPE_CHECKING:
    from hpe.training.faces import Photographs

log = logging.getLogger("hpe")

DETECTOR_STEPS, FACE_STEPS, EYE_STEPS, FINE_TUNING_STEPS = 27_000, 12_000, 15_000, 600
PORTRAITS_SEEN, PORTRAITS_KEPT = 12_000, 3_600
SKIN_PORTRAITS = 2_000


@dataclass(frozen=True)
class Sources:
    pointing04: Path | None = None
    fairface: Path | None = None
    coco: Sequence[Path] = ()
    teachers: Path | None = None
    faces: Path | None = None
    mediapipe: Path | None = None
    """The Python of an environment that has MediaPipe."""
    people: Path | None = None
    """The boxes and keypoints of the people in `coco`."""
    heads: Path | None = None
    homes: Sequence[Path] = ()
    frames: Path | None = None
    """These three are what `hpe stage` wrote."""

    def required(self, name: str, purpose: str) -> Path:
        """Check that an option was given and that its paths exist. Return the first."""
        given: Path | Sequence[Path] | None = getattr(self, name)
        if not given:
            raise InputError(f"{purpose} needs --{name}.")
        paths = [given] if isinstance(given, Path) else given
        for path in paths:
            if not path.exists():
                raise InputError(f"{path} does not exist.")
        return paths[0]


@dataclass(frozen=True)
class Request:
    sources: Sources
    out: Path
    work: Path
    steps: int | None
    seed: int
    with_roi: bool


def train(
    model: str,
    sources: Sources,
    out: Path,
    work: Path,
    steps: int | None,
    seed: int,
    with_roi: bool,
) -> list[Path]:
    """Train one of `TRAINERS`, and return the files written."""
    if model not in TRAINERS:
        raise InputError(f"There is no model {model!r} to train. Choose: {', '.join(TRAINERS)}.")
    cv2.setNumThreads(1)
    out.mkdir(parents=True, exist_ok=True)
    request = Request(sources, out, work, steps, seed, with_roi)
    return [trainer(request) for trainer in TRAINERS[model]]


def _photographs_and_teachers(sources: Sources) -> "tuple[Photographs, Path]":
    from hpe.training.faces import Photographs

    fairface, _, sitters, teachers, rendered = (
        sources.required(name, "Training the networks")
        for name in ("fairface", "coco", "pointing04", "teachers", "heads")
    )
    heads = pictures.read(rendered, with_angles=True)
    photographs = Photographs(
        lambda: pictures.read(fairface).split("train"),
        lambda: itertools.chain(*map(pictures.read, sources.coco)),
        sitters,
        lambda: zip(heads, heads.rows[pictures.ANGLES].to_numpy(float), strict=True),
        heads.backs,
    )
    return photographs, teachers


def _detector(request: Request) -> Path:
    photographs, teachers = _photographs_and_teachers(request.sources)
    from hpe.training import faces

    training_set = faces.labelled_training_set(photographs, teachers, request.work)
    steps = request.steps or DETECTOR_STEPS
    faces.train_detector(training_set, request.work, request.out, steps, request.seed)
    return request.out / weights.DETECTOR


def _face(request: Request) -> Path:
    photographs, teachers = _photographs_and_teachers(request.sources)
    from hpe.training import faces

    training_set = faces.labelled_training_set(photographs, teachers, request.work)
    steps = request.steps or FACE_STEPS
    faces.train_face_network(training_set, request.work, request.out, steps, request.seed)
    return request.out / weights.FACE


def _eyes(request: Request) -> Path:
    python, teachers, fairface, rendered = (
        request.sources.required(name, "Training the eye network")
        for name in ("mediapipe", "teachers", "fairface", "heads")
    )
    heads, columns = pictures.read(rendered), [*pictures.BOX, *pictures.GAZE, "closed"]
    if missing := [name for name in columns if name not in heads.rows]:
        raise InputError(f"{rendered} lacks {', '.join(missing)}. `hpe stage --heads` writes it.")
    from hpe.training import eyes

    portraits, work = pictures.read(fairface).split("train"), request.work
    truth = heads.rows[columns].to_numpy(float)
    training_set = eyes.training_set_of(portraits, heads, truth, teachers, python, work)
    steps = request.steps or EYE_STEPS
    eyes.train_eye_network(training_set, work, request.out, steps, request.seed)
    return request.out / weights.EYES


def _people(request: Request) -> Path:
    sources, path = request.sources, request.out / weights.PEOPLE
    _, people, teachers, frames = (
        sources.required(name, "Training the person detector")
        for name in ("coco", "people", "teachers", "frames")
    )
    from hpe.training.people import STEPS, train_people

    steps, work = request.steps or STEPS, request.work
    train_people(
        sources.coco, people, teachers, work, path, frames=frames, seed=request.seed, steps=steps
    )
    return path


def _viewers(request: Request) -> Path:
    sources, path = request.sources, request.out / weights.VIEWERS
    *_, fairface = (
        sources.required(n, "Fitting the judges") for n in ("homes", "coco", "fairface")
    )
    from hpe.jobs.commands.train_viewers import CLIPS_A_HOME, train

    photographs = itertools.chain(
        *map(pictures.read, sources.coco), pictures.read(fairface).split("train")
    )
    each = request.steps or CLIPS_A_HOME
    weights.save(path, train(sources.homes, photographs, request.work, each, request.seed))
    return path


def _smears(request: Request) -> Path:
    request.sources.required("homes", "Fitting the judge of smears")
    from hpe.jobs.commands.train_viewers import train_smears

    path = request.out / weights.SMEARS
    weights.save(path, train_smears(request.sources.homes, request.work, request.seed))
    return path


def _fine_tuned(request: Request) -> Path:
    from hpe.training import faces

    labelled = pictures.read(request.sources.required("faces", "Fine-tuning"), with_angles=True)
    training_set = faces.own_training_set(
        zip(labelled, labelled.boxes, labelled.rows[pictures.ANGLES].to_numpy(float), strict=True)
    )
    log.info(
        "Fine-tuning on the %d faces found in %d pictures", len(training_set.faces), len(labelled)
    )
    request.work.mkdir(parents=True, exist_ok=True)
    steps = request.steps or FINE_TUNING_STEPS
    faces.fine_tune(training_set, request.work, request.out, steps, request.seed)
    return request.out / weights.FACE


def _coarse_to_fine(request: Request) -> Path:
    from hpe.training import coarse_to_fine

    rng, path = np.random.default_rng(request.seed), request.out / weights.COARSE_TO_FINE
    crops = _examples(rng, request.sources)
    region = (
        coarse_to_fine.rectangle(coarse_to_fine.keypoints(rng, crops) > 1)
        if request.with_roi
        else coarse_to_fine.WHOLE_FACE
    )
    # Leaves of two samples or more keep the file within 8 MB.
    coarse_to_fine.fit(rng, crops, region, min_leaf=2).save(path)
    return path


def _dirichlet_forest(request: Request) -> Path:
    from hpe.training import dirichlet

    rng, path = np.random.default_rng(request.seed), request.out / weights.DIRICHLET_FOREST
    dirichlet.fit(rng, dirichlet.Patches(rng, _examples(rng, request.sources))).save(path)
    return path


def _skin(request: Request) -> Path:
    coarse_to_fine.fit_skin(_coloured(request.sources)).save(request.out / weights.SKIN)
    return request.out / weights.SKIN


TRAINERS: dict[str, list[Callable[[Request], Path]]] = {
    "networks": [_detector, _face],
    "face": [_face],
    "eyes": [_eyes],
    "people": [_people],
    "viewers": [_viewers],
    "smears": [_smears],
    "fine-tune": [_fine_tuned],
    "coarse-to-fine": [_coarse_to_fine],
    "dirichlet-forest": [_dirichlet_forest],
    "skin": [_skin],
}


def _training_photographs(sources: Sources) -> list[pointing04.Sitting]:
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
    log.info("Training on %d crops", sum(map(len, parts)))
    return Examples.joined(parts)


def _coloured(sources: Sources) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    analyzer = models.load(Extraction())
    sitters = (
        boxes.halved(photograph.read()) for photograph in _training_photographs(sources)[::7]
    )
    for bgr in itertools.chain(sitters, *map(pictures.read, sources.coco)):
        yield bgr, analyzer.faces(Picture.from_bgr(bgr)).xywh
    if sources.fairface:
        for bgr in itertools.islice(pictures.read(sources.fairface).split("train"), SKIN_PORTRAITS):
            yield bgr, np.array([[0.1, 0.05, 0.8, 0.95]]) * len(bgr)
