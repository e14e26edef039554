"""Detection and pose together, on a table of pictures with true angles."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from hpe import boxes, models
from hpe.jobs import progress
from hpe.jobs.evaluation import Tables, scores
from hpe.jobs.inputs import pictures
from hpe.picture import Picture
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Extraction
from hpe.training.teachers import FsaNet, YuNetN

MIN_IOU = 0.3
ANGLES = ["yaw", "tilt", "roll"]

System = Callable[[np.ndarray], list[tuple[np.ndarray, np.ndarray]]]
"""From a BGR picture to each face's box and angles."""


def systems(settings: Extraction, teachers: Path | None) -> dict[str, System]:
    analyzer = models.load(settings)
    found: dict[str, System] = {
        f"{settings.detector} + {settings.estimator}": lambda bgr: [
            (face.xywh, face.angles_deg) for face in analyzer.faces(Picture.from_bgr(bgr))
        ]
    }
    if teachers:
        detector, estimator = YuNetN(teachers), FsaNet(teachers)
        found["YuNet-n + FSA-Net"] = lambda bgr: [
            (box, estimator(bgr, box)) for box in detector(bgr).xywh
        ]
    return found


def answer(system: System, bgr: np.ndarray, xywh: np.ndarray) -> np.ndarray:
    """Return the angles of the face in that box, or of the surest face if the box is NaN."""
    faces = system(bgr)
    if faces and np.isnan(xywh).any():
        return faces[0][1]
    overlaps = boxes.iou(xywh[None], np.reshape([box for box, _ in faces], (-1, 4)))[0]
    return faces[overlaps.argmax()][1] if overlaps.max(initial=0) >= MIN_IOU else np.full(3, np.nan)


def _summary(rows: pd.DataFrame) -> dict[str, float]:
    found = rows.dropna(subset="found_yaw")
    exact = scores.errors(found, "yaw", "tilt") <= scores.STEP_DEG / 2
    errors = scores.errors(found, *ANGLES).mean()
    return {
        "images": len(rows),
        "found_%": 100 * len(found) / len(rows),
        **scores.pose_scores(found, exact),
        "roll_error": errors.roll,
        "mean_error": errors.mean(),
    }


def evaluate(
    path: Path,
    settings: Extraction,
    teachers: Path | None,
    face_px: int | None,
    light: float,
    max_yaw: float,
) -> Tables:
    table = pictures.read(path, with_angles=True)
    table = table.only(table.rows.yaw_deg.abs() <= max_yaw)
    if not len(table):
        raise InputError(f"{path} has no face within a yaw of {max_yaw:g} degrees.")
    if face_px and np.isnan(table.boxes).any():
        raise InputError(f"--face-px needs each face's box, and {path} lacks x, y, w or h.")
    every, rng = systems(settings, teachers), np.random.default_rng(0)
    answers: dict[str, list[np.ndarray]] = {name: [] for name in every}
    with progress.showing("Pictures", len(table), len(table)) as advance:
        for bgr, xywh in zip(table, table.boxes, strict=True):
            scale = face_px / xywh[2:].max() if face_px else 1
            width, height = (max(1, round(side * scale)) for side in bgr.shape[1::-1])
            seen = dimmed(rng, boxes.resized(bgr, (width, height)), light)
            for name, system in every.items():
                answers[name].append(answer(system, seen, xywh * scale))
            advance(1)
    truth = table.rows[["file", *pictures.ANGLES]].set_axis(["file", *ANGLES], axis=1)
    predictions = pd.concat(
        truth.assign(
            model=name, **{f"found_{a}": np.array(found)[:, n] for n, a in enumerate(ANGLES)}
        )
        for name, found in answers.items()
    ).reset_index(drop=True)
    bands = pd.cut(
        predictions.yaw.abs(), [0, 30, 60, np.inf], right=False, labels=["0-30", "30-60", "60+"]
    )
    by_band = predictions.groupby([bands, "model"], observed=True)
    return {
        "scores": pd.DataFrame(
            [{"model": n} | _summary(rows) for n, rows in predictions.groupby("model", sort=False)]
        ),
        "by true yaw": pd.DataFrame(
            [{"yaw": band, "model": n} | _summary(rows) for (band, n), rows in by_band]
        ),
        "predictions": predictions,
    }


def dimmed(rng: np.random.Generator, bgr: np.ndarray, light: float) -> np.ndarray:
    """Less light comes with the sensor's noise: two grey levels."""
    if light == 1:
        return bgr
    return np.clip(bgr * light + rng.normal(0, 2, bgr.shape), 0, 255).round().astype(np.uint8)
