"""Whom the face detector finds, how right the poses are, and what each model costs."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import get_args

import cv2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hpe import boxes
from hpe.jobs import progress
from hpe.jobs.evaluation import Tables, people
from hpe.jobs.evaluation.people import clips_in, samples_of
from hpe.jobs.inputs import pictures
from hpe.perception import models
from hpe.picture import Picture
from hpe.schemas.choices import EstimatorName
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Extraction
from hpe.training.material import FsaNet, YuNetN

STEP_DEG = 15

MIN_IOU = 0.3
ANGLES = ["yaw", "tilt", "roll"]

System = Callable[[np.ndarray], list[tuple[np.ndarray, np.ndarray]]]
"""From a BGR picture to each face's box and angles."""

POSTER_SHARE = 0.55
"""A face less high than this share of the frame's largest is on a poster, behind the people."""
FACE_PX, LIGHT, SCENE_PX = 24, 0.35, 128

ROUNDS = 15


def errors_of(rows: pd.DataFrame, *angles: str) -> pd.DataFrame:
    """Return each angle's absolute error. `rows` has `yaw` and `found_yaw`, and so on."""
    return pd.DataFrame(
        {a: ((rows[f"found_{a}"] - rows[a] + 180) % 360 - 180).abs() for a in angles}
    )


def pose_scores(rows: pd.DataFrame, exact: pd.DataFrame) -> dict[str, float]:
    """`exact` says, for `yaw` and `tilt`, whether each answer is of the right class."""
    mean = errors_of(rows, "yaw", "tilt").mean()
    return {
        "exact_%": 100 * exact.all(axis=1).mean(),
        "yaw_exact_%": 100 * exact.yaw.mean(),
        "tilt_exact_%": 100 * exact.tilt.mean(),
        "yaw_error": mean.yaw,
        "tilt_error": mean.tilt,
        "summed_error": mean.sum(),
    }


def wilson(successes: pd.Series, count: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return the 95% interval of a share."""
    z = 1.96
    half = z * np.sqrt(successes * (count - successes) / count + z * z / 4)
    return (successes + z * z / 2 - half) / (count + z * z), (successes + z * z / 2 + half) / (
        count + z * z
    )


def plot_cumulative_error(predictions: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    tolerances = np.arange(61)
    panels = figure.subplots(1, 3, sharey=True)
    for model, rows in predictions.groupby("model", sort=False):
        errors = errors_of(rows, "yaw", "tilt").assign(summed=lambda e: e.yaw + e.tilt)
        for axes, name in zip(panels, errors, strict=True):
            within = (errors[name].to_numpy()[:, None] <= tolerances + 1e-6).mean(axis=0)
            axes.step(tolerances, 100 * within, where="post", label=model)
            axes.set(xlabel=f"{name} error, degrees", ylim=(0, 101), xticks=tolerances[::15])
            axes.grid(visible=True, alpha=0.3)
    panels[0].set_ylabel("images within it, %")
    panels[-1].legend()
    figure.savefig(path, dpi=100)


def plot_confusion(predictions: pd.DataFrame, path: Path) -> None:
    rows = predictions[predictions.model == predictions.model.iloc[0]].dropna(subset="found_yaw")
    figure = Figure(figsize=(11, 5), layout="constrained")
    for axes, angle in zip(figure.subplots(1, 2), ("yaw", "tilt"), strict=True):
        true, found = (
            (rows[n] / STEP_DEG).round().to_numpy(int) * STEP_DEG for n in (angle, f"found_{angle}")
        )
        levels = sorted({*true, *found})
        table = 100 * pd.crosstab(true, found, normalize="index").reindex(
            index=levels, columns=levels, fill_value=0
        )
        axes.imshow(table, cmap="Blues", vmin=0, vmax=100)
        for (row, column), share in np.ndenumerate(table.to_numpy()):
            if share >= 1:
                axes.text(
                    column,
                    row,
                    f"{share:.0f}",
                    ha="center",
                    va="center",
                    size=8,
                    color="white" if share > 55 else "black",
                )
        axes.set_xticks(range(len(levels)), levels)
        axes.set_yticks(range(len(levels)), levels)
        axes.set(
            xlabel=f"estimated {angle}", ylabel=f"true {angle}", title=f"{angle}: % of each row"
        )
    figure.savefig(path, dpi=100)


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
    exact = errors_of(found, "yaw", "tilt") <= STEP_DEG / 2
    errors = errors_of(found, *ANGLES).mean()
    return {
        "images": len(rows),
        "found_%": 100 * len(found) / len(rows),
        **pose_scores(found, exact),
        "roll_error": errors.roll,
        "mean_error": errors.mean(),
    }


def on_labelled(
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


def _met(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return boxes.iou(first, second).max(axis=1, initial=0) >= MIN_IOU


def in_clips(folder: Path, settings: Extraction, teachers: Path) -> Tables:
    analyzer, teacher, rows = models.load(settings), YuNetN(teachers), []
    for clip in clips_in(folder):
        met: list[bool] = []
        for picture in samples_of(clip, 3):
            theirs = teacher(picture.bgr).xywh
            people = theirs[theirs[:, 3] >= POSTER_SHARE * theirs[:, 3].max(initial=0)]
            met += _met(people, analyzer.faces(picture).xywh).tolist()
        rows.append({"clip": clip.name, "YuNet-n": len(met), "ours": sum(met)})
    table = pd.DataFrame(rows).set_index("clip")
    table.loc["all"] = table.sum()
    return {
        "people's faces": table.assign(
            **{"found_%": 100 * table.ours / table["YuNet-n"]}
        ).reset_index()
    }


def in_empty_rooms(folder: Path, settings: Extraction, teachers: Path, out: Path | None) -> Tables:
    """A find that YuNet-n shares, at twice the size, is taken for a picture of a person."""
    analyzer, teacher, rooms = models.load(settings), YuNetN(teachers), pictures.read(folder)
    finds, shared, theirs = [], 0, 0
    for bgr in rooms:
        ours = analyzer.faces(Picture.from_bgr(bgr)).xywh
        finds += [boxes.crop(bgr, square, (96, 96)) for square in boxes.squares_around(ours, 2.5)]
        shared += int(_met(ours, teacher(cv2.resize(bgr, None, fx=2, fy=2)).xywh / 2).sum())
        theirs += len(teacher(bgr))
    if out and finds:
        cv2.imwrite(str(out / "finds_in_rooms.png"), np.hstack(finds[:40]))
    row = {
        "rooms": len(rooms),
        "ours": len(finds),
        "pictures_of_people": shared,
        "false": len(finds) - shared,
        "YuNet-n": theirs,
    }
    return {"faces in empty rooms": pd.DataFrame([row])}


def _pasted(
    rng: np.random.Generator, portrait: np.ndarray, room: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    top, left = rng.integers(np.array(room.shape[:2]) - SCENE_PX + 1)
    scene = room[top : top + SCENE_PX, left : left + SCENE_PX].astype(float)
    x, y = rng.integers(FACE_PX, SCENE_PX - 2 * FACE_PX, 2)
    distance = np.hypot(*(np.mgrid[:FACE_PX, :FACE_PX] + 0.5 - FACE_PX / 2)) / (FACE_PX / 2)
    alpha = np.clip((1.2 - distance) / 0.25, 0, 1)[..., None]
    place = scene[y : y + FACE_PX, x : x + FACE_PX]
    place += alpha * (boxes.resized(portrait, (FACE_PX, FACE_PX)) - place)
    return np.rint(scene * LIGHT).astype(np.uint8), np.array([x, y, FACE_PX, FACE_PX], float)


def by_group(fairface: Path, folder: Path, settings: Extraction, teachers: Path) -> Tables:
    """Paste each face into a room, small and dim. Its angles are FSA-Net's, on the original."""
    portraits = pictures.read(fairface).split("val")
    columns = [name for name in ("race", "gender", "age") if name in portraits.rows]
    if not columns:
        raise InputError(f"{fairface} has no column race, gender or age.")
    rooms = [boxes.resized(room, (416, 416)) for room in pictures.read(folder)]
    rng, estimator, rows = np.random.default_rng(0), FsaNet(teachers), []
    ours, theirs = systems(settings, teachers).values()
    for portrait in portraits:
        scene, xywh = _pasted(rng, portrait, rooms[rng.integers(len(rooms))])
        truth = estimator(portrait, np.array([0.1, 0.02, 0.8, 0.96]) * len(portrait))
        error = np.abs(answer(ours, scene, xywh) - truth).mean()
        rows.append((np.isfinite(error), np.isfinite(answer(theirs, scene, xywh)[0]), error))
    found = pd.DataFrame(rows, columns=["ours", "theirs", "error"])
    groupings = [
        pd.Series("all", found.index),
        *(f"{name}: " + portraits.rows[name].astype(str) for name in columns),
    ]
    sums = pd.concat(
        found.groupby(group).agg(
            faces=("ours", "size"),
            ours=("ours", "sum"),
            theirs=("theirs", "sum"),
            error=("error", "mean"),
        )
        for group in groupings
    )
    low, high = wilson(sums.ours, sums.faces)
    shares = {
        "found_%": sums.ours / sums.faces,
        "low": low,
        "high": high,
        "YuNet-n_%": sums.theirs / sums.faces,
    }
    table = sums[["faces"]].join(100 * pd.DataFrame(shares)).assign(degrees_from_teacher=sums.error)
    return {"found by group": table.rename_axis("group").reset_index()}


def _timed(calls: dict[str, Callable[[], object]], unit: str) -> pd.DataFrame:
    """The calls take turns, so that a busy moment slows them alike. The first is the yardstick."""
    times_ms = np.zeros((ROUNDS, len(calls)))
    for row in times_ms:
        for index, call in enumerate(calls.values()):
            call()  # warms the caches
            started = time.process_time()
            call()
            row[index] = 1000 * (time.process_time() - started)
    median = np.median(times_ms, axis=0)
    return pd.DataFrame({"model": list(calls), unit: median, "ratio": median / median[0]})


def cost(clip: Path, teachers: Path) -> Tables:
    picture = next(people.samples_of(people.clips_in(clip)[0], 1))
    yunet, fsanet = YuNetN(teachers), FsaNet(teachers)
    found = yunet(picture.bgr).xywh[:1]
    if not len(found):
        raise InputError(f"The first frame of {clip} has no face to time the estimators on.")
    detectors: dict[str, Callable[[], object]] = {"YuNet-n": partial(yunet, picture.bgr)}
    for detector in ("net", "skin", "viola-jones"):
        detectors[detector] = partial(models.load(Extraction(detector=detector)).detector, picture)
    estimators: dict[str, Callable[[], object]] = {
        "one FSA-Net": lambda: fsanet.sessions[0].run(
            None, {"input": fsanet.prepared(picture.bgr, found[0])}
        )
    }
    for name in get_args(EstimatorName):
        estimators[name] = partial(
            models.load(Extraction(estimator=name)).estimator, picture, found
        )
    height, width = picture.grey.shape
    return {
        "detectors": _timed(detectors, f"ms_for_{width}x{height}"),
        "estimators": _timed(estimators, "ms_a_face"),
    }
