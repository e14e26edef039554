"""The commands that work on the models."""

import csv
import math
import sys
from dataclasses import astuple, fields
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from hpe.jobs.cli import options
from hpe.schemas.errors import InputError


def pose(
    images: Annotated[list[str], Argument(metavar="IMAGE...")],
    detector: options.Detector = None,
    estimator: options.Estimator = None,
    model_dir: options.ModelDir = None,
    settings: options.Settings = None,
) -> None:
    """Print each face's box, head pose and gaze as CSV."""
    from hpe.jobs import locations
    from hpe.jobs.commands import pose
    from hpe.jobs.store import configuration
    from hpe.perception import models

    changes: dict[str, object] = {
        "detector": detector,
        "estimator": estimator,
        "model_dir": model_dir,
    }
    chosen = configuration.settings_of(settings, changes).extraction
    models.load(chosen)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["file", *(field.name for field in fields(pose.Pose))])
    unreadable = 0
    for image in images:
        # The same file, under a name that a spreadsheet will not run.
        name = "./" * image.startswith(tuple("=+-@")) + locations.redacted(image)
        try:
            faces = pose.pose(image, chosen)
        except InputError as error:
            print(f"Error: {error}", file=sys.stderr)
            unreadable += 1
            continue
        for face in faces:
            *measures, closed = astuple(face)
            values = [*(round(value, 1) for value in measures), round(closed, 2)]
            writer.writerow([name, *("" if math.isnan(value) else value for value in values)])
        if not faces:
            print(f"No face in {name}.", file=sys.stderr)
    if unreadable:
        raise typer.Exit(2 if unreadable == len(images) else options.SOME_INPUTS_FAILED)


def train(
    model: Annotated[
        Literal[
            "networks",
            "face",
            "eyes",
            "people",
            "viewers",
            "fine-tune",
            "coarse-to-fine",
            "dirichlet-forest",
            "skin",
        ],
        Argument(
            metavar="MODEL",
            help="networks (the face detector, then the face network), face, eyes, people, "
            "viewers, smears, fine-tune, coarse-to-fine, dirichlet-forest or skin.",
        ),
    ],
    out: Annotated[
        Path, Option(metavar="FOLDER", help="For the model files; give it to --model-dir later.")
    ],
    pointing04: Annotated[
        Path | None, Option(metavar="FOLDER", help="Pointing'04. People 1 to 10 are used.")
    ] = None,
    fairface: Annotated[
        Path | None, Option(metavar="PICTURES", help="FairFace; only its train split is used.")
    ] = None,
    coco: Annotated[
        list[Path] | None, Option(metavar="PICTURES", help="Photographs of scenes. Repeatable.")
    ] = None,
    people: Annotated[
        Path | None, Option(metavar="TABLE", help="For people: the boxes in the --coco tables.")
    ] = None,
    teachers: options.Teachers = None,
    mediapipe: Annotated[
        Path | None,
        Option(metavar="PYTHON", help="For eyes: the python of an environment with MediaPipe."),
    ] = None,
    heads: Annotated[
        Path | None, Option(metavar="TABLE", help="What `hpe stage --heads` wrote.")
    ] = None,
    homes: Annotated[
        list[Path] | None,
        Option(metavar="FOLDER", help="For the judges: rendered homes. Repeatable."),
    ] = None,
    frames: Annotated[
        Path | None, Option(metavar="TABLE", help="For people: what `hpe stage --frames` wrote.")
    ] = None,
    faces: Annotated[
        Path | None, Option(metavar="TABLE", help="Your own pictures and angles, to fine-tune on.")
    ] = None,
    work: Annotated[
        Path, Option(metavar="FOLDER", help="For the networks' labels and checkpoints.")
    ] = Path("training-work"),
    steps: Annotated[
        int | None, Option(min=1, help="For each network. [default: the shipped recipe's]")
    ] = None,
    seed: options.Seed = 0,
    roi: options.Roi = False,
) -> None:
    """Train a model, or fine-tune the face network."""
    from hpe.jobs.commands import train

    rendered = heads, homes or (), frames
    sources = train.Sources(
        pointing04, fairface, coco or (), teachers, faces, mediapipe, people, *rendered
    )
    for path in train.train(model, sources, out, work, steps, seed, roi):
        print(f"Wrote {path} ({path.stat().st_size / 1e6:.2f} MB)")


def stage(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new folder, or one to finish.")],
    assets: Annotated[Path, typer.Option(metavar="DIR", help="MakeHuman's system assets.")],
    seed: Annotated[int, typer.Option(min=0, help="9000 to 9999 are for measuring only.")] = 0,
    homes: Annotated[int, typer.Option(min=1, max=100_000)] = 6,
    minutes: Annotated[float, typer.Option(help="Of each home.")] = 1,
    heads: Annotated[int, typer.Option(min=0, help="So many single heads, and no homes.")] = 0,
    frames: Annotated[int, typer.Option(min=0, help="So many single frames, and no homes.")] = 0,
    for_fitting: Annotated[
        bool, Option("--for-fitting", help="Restless homes, quickly drawn, for hpe train viewers.")
    ] = False,
    workers: options.Workers = None,
) -> None:
    """Render homes whose truth is exact, to train and measure on."""
    from hpe.jobs.cli import printing
    from hpe.jobs.commands import stage as command

    for kind, count in ("heads", heads), ("frames", frames):
        if count:
            printing.line(
                f"Wrote {command.stage_pictures(out, assets, seed, kind, count, workers)}"
            )
    if not (heads or frames):
        command.stage(out, assets, seed, homes, minutes, workers, for_fitting)
        printing.line(f"Wrote recordings.csv, ads.csv and truth.csv in {out}.")
