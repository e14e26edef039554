"""Whom the detector finds and what it mistakes for a face, beside YuNet-n."""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from hpe import boxes, models
from hpe.jobs.evaluation import Tables, footage, labelled, scores
from hpe.jobs.inputs import pictures
from hpe.picture import Picture
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Extraction
from hpe.training.teachers import FsaNet, YuNetN

POSTER_SHARE = 0.55
"""A face less high than this share of the frame's largest is on a poster, behind the people."""
FACE_PX, LIGHT, SCENE_PX = 24, 0.35, 128


def _met(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return boxes.iou(first, second).max(axis=1, initial=0) >= labelled.MIN_IOU


def in_clips(folder: Path, settings: Extraction, teachers: Path) -> Tables:
    analyzer, teacher, rows = models.load(settings), YuNetN(teachers), []
    for clip in footage.clips(folder):
        met: list[bool] = []
        for picture in footage.samples(clip, 3):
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
    ours, theirs = labelled.systems(settings, teachers).values()
    for portrait in portraits:
        scene, xywh = _pasted(rng, portrait, rooms[rng.integers(len(rooms))])
        truth = estimator(portrait, np.array([0.1, 0.02, 0.8, 0.96]) * len(portrait))
        error = np.abs(labelled.answer(ours, scene, xywh) - truth).mean()
        rows.append(
            (np.isfinite(error), np.isfinite(labelled.answer(theirs, scene, xywh)[0]), error)
        )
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
    low, high = scores.wilson(sums.ours, sums.faces)
    shares = {
        "found_%": sums.ours / sums.faces,
        "low": low,
        "high": high,
        "YuNet-n_%": sums.theirs / sums.faces,
    }
    table = sums[["faces"]].join(100 * pd.DataFrame(shares)).assign(degrees_from_teacher=sums.error)
    return {"found by group": table.rename_axis("group").reset_index()}
