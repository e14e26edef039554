"""The eye network on stills: closed eyes, eye contact, and who is wrongly read as asleep."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from hpe import boxes, weights
from hpe.jobs.evaluation import Tables
from hpe.jobs.inputs import pictures
from hpe.perception import models
from hpe.perception.eyes import EyeNet
from hpe.picture import Picture
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Extraction
from hpe.training import eye_labels
from hpe.training.eye_labels import PORTRAIT_BOX

KINDS = ("closed", "at_camera", "elsewhere")
CLOSED = READABLE = TEACHER_CLOSED = 0.5
NOSE_BRIDGE, OUTER_CORNERS = 168, [33, 263]
GLASSES_EDGE = 0.12
"""The step in brightness down the bridge of the nose, over its level, that is taken for a frame."""

_COLUMNS = ["closed", "readable", "gaze_yaw", "gaze_pitch", "head_yaw", "head_pitch"]


def readings(portraits: Iterable[np.ndarray], settings: Extraction, face_px: int) -> pd.DataFrame:
    """Scale each tight portrait to `face_px`, and read its face. NaN where none is found."""
    analyzer = models.load(settings)
    eye_net = EyeNet(weights.locate(weights.EYES, settings.model_dir))
    rows, margin = [], face_px // 2
    for portrait in portraits:
        small = boxes.resized(portrait, (face_px, face_px))
        padded = np.pad(small, ((margin, margin), (margin, margin), (0, 0)), constant_values=110)
        picture = Picture.from_bgr(padded)
        faces = analyzer.faces(picture)
        xywh, angles_deg = faces.xywh, faces.angles_deg
        overlap = boxes.iou(np.array([[margin, margin, face_px, face_px]]), xywh)[0]
        if overlap.max(initial=0) < 0.15:
            rows.append([np.nan] * len(_COLUMNS))
            continue
        best = [overlap.argmax()]
        eyes = eye_net.read(picture.grey, xywh[best], angles_deg[best])
        rows.append([*eyes.closed, *eyes.readable, *eyes.gaze_deg[0], *angles_deg[best][0, :2]])
    return pd.DataFrame(rows, columns=_COLUMNS)


def auc(score: pd.Series, positive: pd.Series) -> float:
    """The chance that a positive has a higher score than a negative; ties count half."""
    positives, negatives = int(positive.sum()), int((~positive).sum())
    if not (positives and negatives):
        return np.nan
    wins = score.rank()[positive].sum() - positives * (positives + 1) / 2
    return float(wins / (positives * negatives))


def closed_and_contact(path: Path, settings: Extraction, face_px: Sequence[int]) -> Tables:
    """Score the faces that are found. False closures are counted on those who look at the camera,
    since some who look elsewhere have their eyes lowered or shut."""
    portraits = pictures.read(path)
    if "eyes" not in portraits.rows or not portraits.rows.eyes.isin(KINDS).all():
        raise InputError(f"{path} needs a column eyes that holds one of: {', '.join(KINDS)}.")
    rows = []
    for size in face_px:
        read = readings(portraits, settings, size).assign(kind=portraits.rows.eyes).dropna()
        closed = (read.closed >= CLOSED).groupby(read.kind).mean().reindex(KINDS)
        awake, judged = read[read.kind != "closed"], read[read.kind != "elsewhere"]
        lenient = read.closed[read.kind == "at_camera"].quantile(0.96)
        contact = awake.kind == "at_camera"
        rows.append(
            {
                "face_px": size,
                "found_%": 100 * len(read) / len(portraits),
                "readable_%": 100 * (read.readable >= READABLE).mean(),
                "closed_found_%": 100 * closed["closed"],
                "false_%": 100 * closed["at_camera"],
                "found_at_4%_false": 100 * (read.closed[read.kind == "closed"] > lenient).mean(),
                "elsewhere_closed_%": 100 * closed["elsewhere"],
                "closed_auc": auc(judged.closed, judged.kind == "closed"),
                "contact_auc": auc(-(awake.gaze_yaw**2 + awake.gaze_pitch**2), contact),
                "head_alone_auc": auc(-(awake.head_yaw**2 + awake.head_pitch**2), contact),
            }
        )
    return {"closed eyes and eye contact": pd.DataFrame(rows)}


def wears_glasses(portrait: np.ndarray, landmarks: np.ndarray) -> bool:
    """Guess from the frame's edge across the bridge of the nose. Rimless glasses are missed."""
    xywh = PORTRAIT_BOX * len(portrait)
    points = landmarks[:, :2] * xywh[2:].max() + boxes.centres(xywh)
    span = np.linalg.norm(np.diff(points[OUTER_CORNERS], axis=0))
    bridge = boxes.from_centres(points[NOSE_BRIDGE] + (0, 0.03 * span), np.array([0.1, 0.3]) * span)
    levels = boxes.crop(cv2.cvtColor(portrait, cv2.COLOR_BGR2GRAY), bridge, (1, 18))[:, 0] + 8.0
    dip = np.abs(levels[2:-2] - (levels[:-4] + levels[4:]) / 2)
    return bool(dip.max() / levels.mean() > GLASSES_EDGE)


def by_group(
    fairface: Path, settings: Extraction, teachers: Path, python: Path, face_px: int
) -> Tables:
    """Compare the shares that read as closed, on the faces that both we and the teacher find.

    The teacher sees each original, and runs in the environment of `python`.
    """
    portraits = pictures.read(fairface).split("val")
    columns = [name for name in ("race", "gender", "age") if name in portraits.rows]
    if not columns:
        raise InputError(f"{fairface} has no column race, gender or age.")
    meshes = eye_labels.meshed(
        ((bgr, PORTRAIT_BOX * len(bgr)) for bgr in portraits), teachers, python
    )
    glasses = [
        found and wears_glasses(bgr, landmarks)
        for bgr, landmarks, found in zip(portraits, meshes.landmarks, meshes.found, strict=True)
    ]
    read = readings(portraits, settings, face_px)
    read = read.assign(blink=meshes.pair("eyeBlink").mean(axis=1)).dropna()
    percent = 100 * pd.DataFrame(
        {
            "readable_%": read.readable >= READABLE,
            "closed_%": read.closed >= CLOSED,
            "teacher_closed_%": read.blink >= TEACHER_CLOSED,
        }
    )
    groupings: list[pd.Series] = [
        pd.Series("all", read.index),
        *(f"{name}: " + portraits.rows[name].astype(str) for name in columns),
        pd.Series(np.where(glasses, "glasses: likely", "glasses: none seen")),
    ]
    # Most people in portraits look into the lens, so a group's usual gaze shows its bias.
    gaze_deg = read[(read.readable >= READABLE) & (read.closed < CLOSED)].filter(like="gaze_")
    usual = pd.concat(gaze_deg.groupby(grouping).median() for grouping in groupings)
    groups = [percent.groupby(grouping) for grouping in groupings]
    table = pd.concat(group.size().to_frame("faces").join(group.mean()) for group in groups)
    table["excess_points"] = table["closed_%"] - table["teacher_closed_%"]
    table = table.join(usual.add_prefix("median_").add_suffix("_deg"))
    return {"read as closed, by group": table.rename_axis("group").reset_index()}
