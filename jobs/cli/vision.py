"""The commands that work on the models."""

import csv
import sys
from dataclasses import astuple, fields
from typing import Annotated

import typer
from typer import Argument

from hpe.jobs.cli import options
from hpe.schemas.errors import InputError


def pose(
    images: Annotated[list[str], Argument(metavar="IMAGE...")],
    detector: options.Detector = None,
    estimator: options.Estimator = None,
    model_dir: options.ModelDir = None,
    settings: options.Settings = None,
) -> None:
    """Print each face's box and head pose as CSV."""
    from hpe import models
    from hpe.jobs import locations, planning, posing

    changes: dict[str, object] = {
        "detector": detector,
        "estimator": estimator,
        "model_dir": model_dir,
    }
    chosen = planning.settings_of(settings, changes).extraction
    models.load(chosen)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["file", *(field.name for field in fields(posing.Pose))])
    unreadable = 0
    for image in images:
        # The same file, under a name that a spreadsheet will not run.
        name = "./" * image.startswith(tuple("=+-@")) + locations.redacted(image)
        try:
            faces = posing.pose(image, chosen)
        except InputError as error:
            print(f"Error: {error}", file=sys.stderr)
            unreadable += 1
            continue
        writer.writerows([name, *(round(value, 1) for value in astuple(face))] for face in faces)
        if not faces:
            print(f"No face in {name}.", file=sys.stderr)
    if unreadable:
        raise typer.Exit(2 if unreadable == len(images) else options.SOME_INPUTS_FAILED)


def train() -> None:
    """Train."""


def evaluate() -> None:
    """Evaluate."""
