"""Weighted against plain KLT, with and without the consistency check (Wu 2015, section 4.1.3).

A patterned object is drawn passing over each face of real clips. Where the face really is comes
from the networks, on the frames as they were. The face network corrects no track here.
"""

import itertools
import math
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from hpe import boxes
from hpe.jobs.evaluation import Tables, people
from hpe.papers import klt
from hpe.parameters import KLT
from hpe.perception import models
from hpe.picture import Picture
from hpe.schemas.errors import InputError
from hpe.schemas.observations import Faces
from hpe.schemas.settings import Extraction

FPS = 5
PASSAGE_FRAMES = 15
ON_FACE = 0.25
REACH = {"the rim": 0.75, "the middle": 0.0}
"""How far from the face's centre the object passes, in heights of the face."""


def _nearest(faces: Faces, xywh: np.ndarray, reach: float) -> Faces | None:
    apart = [
        np.linalg.norm(boxes.centres(face.xywh) - boxes.centres(xywh)) / xywh[3] for face in faces
    ]
    return faces[int(np.argmin(apart))] if faces and min(apart) < reach else None


def _true_path(found: list[Faces], first: Faces) -> list[Faces]:
    path = [first]
    for faces in found[1:]:
        if (face := _nearest(faces, path[-1].xywh, 0.5)) is None:
            return []
        path.append(face)
    return path


def _with_object(
    rng: np.random.Generator, pictures: list[Picture], xywh: np.ndarray, below: float
) -> list[Picture]:
    side, result = round(xywh[3]), []
    pattern = cv2.resize(rng.integers(20, 235, (7, 7), np.uint8), (side, side))
    oval = cv2.ellipse(np.zeros_like(pattern), ((side / 2, side / 2), (0.7 * side, side), 0), 1, -1)
    for picture, across in zip(pictures, np.linspace(-1.5, 1.5, len(pictures)), strict=True):
        move = np.column_stack(
            [np.eye(2), boxes.centres(xywh) + side * np.array([across - 0.5, below - 0.5])]
        )
        drawn, mask = (
            cv2.warpAffine(image, move, picture.grey.shape[::-1]) for image in (pattern, oval)
        )
        result.append(Picture(np.where(mask, drawn, picture.grey), picture.chroma))
    return result


def _drift(
    pictures: list[Picture], path: list[Faces], sigma: float, checked: bool
) -> tuple[list[float], int]:
    """Return each frame's error in heights of the face, and how often it had to be found again."""
    analyzer, then, xywh = models.load(Extraction()), pictures[0], path[0].xywh
    errors, searches = [], 0
    for picture, truth in zip(pictures[1:], path[1:], strict=True):
        moved = klt.step(then, picture, xywh, sigma, checked)
        if moved is None and checked:
            part, corner = picture.part(boxes.squares_around(xywh, 4))
            found = analyzer.faces(part)
            found.xywh[:, :2] += corner
            face, searches = _nearest(found, xywh, 1.5), searches + 1
            moved = None if face is None else face.xywh
        if moved is not None or not checked:
            then, xywh = picture, xywh if moved is None else moved
        errors.append(math.dist(boxes.centres(xywh), truth.centre) / truth.xywh[3])
    return errors, searches


def evaluate(folder: Path) -> Tables:
    analyzer, rng, rows = models.load(Extraction()), np.random.default_rng(0), []
    for clip in people.clips_in(folder):
        frames = people.samples_of(clip, FPS, 640)
        while len(pictures := list(itertools.islice(frames, PASSAGE_FRAMES))) == PASSAGE_FRAMES:
            found = [analyzer.faces(picture) for picture in pictures]
            for path, (crossing, below) in itertools.product(
                filter(None, (_true_path(found, f) for f in found[0])), REACH.items()
            ):
                covered = _with_object(rng, pictures, path[0].xywh, below)
                for sigma, checked in itertools.product((KLT.sigma_faces, math.inf), (False, True)):
                    errors, searches = _drift(covered, path, sigma, checked)
                    kind = "weighted" if sigma == KLT.sigma_faces else "plain"
                    rows.append(
                        (
                            crossing,
                            kind,
                            checked,
                            np.mean(errors),
                            100.0 * (errors[-1] < ON_FACE),
                            100 * searches / len(errors),
                        )
                    )
    if not rows:
        raise InputError(f"No clip in {folder} shows a face for {PASSAGE_FRAMES / FPS:g} s on end.")
    keys = ["object_over", "KLT", "checked"]
    groups = pd.DataFrame(
        rows, columns=[*keys, "mean_error_faces", "ends_on_face_%", "frames_searched_%"]
    ).groupby(keys)
    return {"tracking under occlusion": groups.mean().assign(passages=groups.size()).reset_index()}
