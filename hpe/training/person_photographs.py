"""The person detector's pictures: people, boxed and cut out, and scenery that passes for one."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hpe import boxes
from hpe.perception.people import PersonDetector, to_xywh
from hpe.perception.published import PERSON, PETS, YoloxDetector
from hpe.schemas.errors import InputError

NOSE, EYES, EARS, SHOULDERS, HIPS = [0], [1, 2], [3, 4], [5, 6], [11, 12]
TORSO = [5, 6, 12, 11]
LIMBS = ((5, 7), (7, 9), (6, 8), (8, 10), (11, 13), (13, 15), (12, 14), (14, 16))
TRUNK = ((5, 6), (5, 11), (6, 12), (11, 12))
SHAPE_POINTS = 256

LOOKALIKES = (*range(14, 25), 28, *range(56, 64), *range(68, 73), 75, 77)
"""COCO's animals, bags, furniture, appliances, vases and teddy bears."""
MAX_UNMARKED_PX = 100
"""A larger box without keypoints is probably a crowd."""
HELD_OUT_ONE_IN = 12

MAX_SIDE_PX = 160
MAX_THING_PX = 112
MIN_SIZE_PX = 100

RENDERED_WIDTH_PX = 640

INPUT_PIXELS = 448 * 256
MIN_SCORE = 0.17
MAX_PER_PHOTOGRAPH = 3


@dataclass(frozen=True)
class BoxedPerson:
    xyxy: np.ndarray
    keypoints: np.ndarray
    """(17, 2), NaN where a point was not drawn."""
    head: np.ndarray
    """Centre x, centre y and side; NaN where the keypoints do not tell."""
    shape: np.ndarray
    """Points spread over the body, so that its box stays tight when it is turned or cut."""
    trunk: np.ndarray
    """The middle of the shoulders, and of the hips; NaN where the keypoints do not tell."""

    @property
    def size(self) -> float:
        return float((self.xyxy[2:] - self.xyxy[:2]).max())

    @property
    def has_keypoints(self) -> bool:
        return bool(np.isfinite(self.keypoints).any())


def person_of(xyxy: np.ndarray, keypoints: np.ndarray | None = None) -> BoxedPerson:
    """`keypoints` is in COCO's form: x, y and a flag that is 0 for a point not drawn."""
    points = np.full((17, 2), np.nan)
    if keypoints is not None:
        rows = keypoints.reshape(17, 3)
        points = np.where(rows[:, 2:] > 0, rows[:, :2], np.nan)
    head = _head(points, xyxy)
    return BoxedPerson(xyxy, points, head, _shape(points, head, xyxy), _trunk(points))


def _trunk(points: np.ndarray) -> np.ndarray:
    return np.array([_middle(points[SHOULDERS]), _middle(points[HIPS])])


def _middle(points: np.ndarray) -> np.ndarray:
    drawn = points[np.isfinite(points[:, 0])]
    return drawn.mean(axis=0) if len(drawn) else np.full(2, np.nan)


def _head(points: np.ndarray, xyxy: np.ndarray) -> np.ndarray:
    neck, face = _middle(points[SHOULDERS]), _middle(points[NOSE + EYES])
    spine, ears = neck - _middle(points[HIPS]), _middle(points[EARS])
    centre = _middle(np.array([face, ears, ears]))
    # Any one length may be foreshortened, so the longest is the best measure of the head.
    lengths = [(3, 4, 1.4), (1, 2, 3.0), (0, 3, 1.6), (0, 4, 1.6), (5, 6, 0.6)]
    sides = [ratio * np.linalg.norm(points[a] - points[b]) for a, b, ratio in lengths]
    sides += [0.43 * np.linalg.norm(spine), 0.9 * np.linalg.norm(centre - neck)]
    side = np.fmax.reduce(sides)
    if np.isnan(centre[0]):  # seen from behind, or out of the picture
        upward = spine / (np.linalg.norm(spine) + 1e-6) if np.isfinite(spine[0]) else (0, -1)
        centre = neck + 0.8 * side * np.array(upward)
    inside = (centre > xyxy[:2]).all() and (centre < xyxy[2:]).all()
    if not (inside and side > 0):
        return np.full(3, np.nan)
    return np.array([*centre, min(side, 1.2 * (xyxy[2:] - xyxy[:2]).min())])


def figure(
    points: np.ndarray, head: np.ndarray, size: tuple[int, int], thickness: float
) -> np.ndarray:
    """Draw a stick figure's mask of (width, height), with limbs `thickness` heads wide."""
    mask = np.zeros(size[::-1], np.uint8)
    unit = head[2] if np.isfinite(head[2]) else max(size) / 5
    width = max(1, round(unit * thickness))
    joints = np.vstack([points, head[:2], _middle(points[SHOULDERS])])
    drawn = np.isfinite(joints[:, 0])
    pixels = np.nan_to_num(joints).round().astype(np.int32)
    for a, b in (*LIMBS, *TRUNK, (17, 18)):
        if drawn[a] and drawn[b]:
            cv2.line(mask, pixels[a].tolist(), pixels[b].tolist(), 1, width)
    if drawn[TORSO].sum() >= 3:
        cv2.fillConvexPoly(mask, pixels[TORSO][drawn[TORSO]], 1)
    if drawn[17]:
        cv2.circle(mask, pixels[17].tolist(), round(unit * (0.2 + 0.5 * thickness)), 1, -1)
    return mask


def _shape(points: np.ndarray, head: np.ndarray, xyxy: np.ndarray) -> np.ndarray:
    corner, wh = xyxy[:2], xyxy[2:] - xyxy[:2]
    scale = 48 / wh.max()
    width, height = np.maximum(wh * scale, 4).astype(int).tolist()
    mask = figure((points - corner) * scale, (head - (*corner, 0)) * scale, (width, height), 0.6)
    if min(mask.any(axis=0).mean(), mask.any(axis=1).mean()) < 0.8:  # keypoints are missing
        cv2.ellipse(mask, ((width / 2, height / 2), (width, height), 0), 1, -1)
    spread = np.argwhere(mask)[:, ::-1].astype(float)
    spread = spread[np.random.default_rng(0).choice(len(spread), SHAPE_POINTS)]
    return corner + (spread - spread.min(axis=0)) / np.maximum(np.ptp(spread, axis=0), 1) * wh


@dataclass(frozen=True)
class Photograph:
    name: str
    bgr: np.ndarray
    people: list[BoxedPerson]
    unsure: np.ndarray
    """Boxes (xyxy) of crowds and of people without a label: neither people nor background."""
    lookalikes: np.ndarray
    pets: np.ndarray

    @property
    def held_out(self) -> bool:
        """Pets are rare, so a third of them are kept for measuring."""
        return zlib.crc32(self.name.encode()) % (3 if len(self.pets) else HELD_OUT_ONE_IN) == 0


def read(scenes: Sequence[Path], people: Path, teacher: YoloxDetector | None) -> list[Photograph]:
    labels = defaultdict(list)
    for row in _rows(people, ["file", "x", "y", "w", "h", "keypoints"]):
        if row["keypoints"] and len(row["keypoints"]) != 51:
            raise InputError(f"A person of {row['file']} in {people} has not 17 keypoints.")
        if min(row["w"], row["h"]) > 0:
            xyxy = np.array([row["x"], row["y"], row["x"] + row["w"], row["y"] + row["h"]], float)
            keypoints = np.array(row["keypoints"], float) if row["keypoints"] else None
            labels[row["file"]].append(person_of(xyxy, keypoints))
    photographs = []
    for table in scenes:
        for row in _rows(table, ["file", "image"]):
            bgr = cv2.imdecode(np.frombuffer(row["image"] or b" ", np.uint8), cv2.IMREAD_COLOR)
            if bgr is None:
                raise InputError(f"{row['file']} in {table} is not an image in a known format.")
            photographs.append(_completed(row["file"], bgr, labels[row["file"]], teacher))
    return photographs


def rendered(frames: Path) -> list[Photograph]:
    """Read what `hpe stage --frames` wrote."""
    photographs, nothing = [], np.empty((0, 4))
    for row in _rows(frames, ["file", "image", "people"]):
        bgr = np.asarray(cv2.imdecode(np.frombuffer(row["image"], np.uint8), cv2.IMREAD_COLOR))
        scale, people, unsure = RENDERED_WIDTH_PX / bgr.shape[1], [], []
        for truth in row["people"]:
            x, y, w, h = scale * np.array(truth["body"], float)
            xyxy, points = np.array([x, y, x + w, y + h]), scale * np.array(truth["keypoints"])
            if not min(w, h) > 0:
                continue
            if truth["state"] == "absent":  # a hand or a foot still shows
                unsure.append(xyxy)
                continue
            shown = np.column_stack([points.reshape(-1, 2), truth["keypoints_visible"]])
            people.append(replace(person_of(xyxy, shown), trunk=_trunk(points.reshape(-1, 2))))
        bgr = boxes.resized(bgr, (RENDERED_WIDTH_PX, round(scale * len(bgr))))
        photographs.append(
            Photograph(row["file"], bgr, people, np.reshape(unsure, (-1, 4)), nothing, nothing)
        )
    return photographs


def _rows(path: Path, columns: list[str]) -> Iterator[dict[str, Any]]:
    try:
        table = pq.ParquetFile(path).read()
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read as a Parquet table: {error}") from error
    if missing := [name for name in columns if name not in table.column_names]:
        raise InputError(f"{path} has no column {', '.join(missing)}.")
    yield from table.select(columns).to_pylist()


def _completed(
    name: str, bgr: np.ndarray, labelled: list[BoxedPerson], teacher: YoloxDetector | None
) -> Photograph:
    seen = lookalikes = pets = np.empty((0, 4))
    score = np.empty(0)
    if teacher:
        seen, score = teacher.objects(bgr, PERSON, 0.4 if labelled else 0.15)
        lookalikes = teacher.objects(bgr, LOOKALIKES, 0.25)[0]
        pets = teacher.objects(bgr, PETS, 0.3)[0]
    given = np.reshape([person.xyxy for person in labelled], (-1, 4))
    agreement = boxes.iou(to_xywh(given), to_xywh(seen))
    people, unsure = [], []
    for person, iou in zip(labelled, agreement.max(axis=1, initial=0), strict=True):
        if person.has_keypoints or person.size < MAX_UNMARKED_PX or iou > 0.6:
            people.append(person)
        else:
            unsure.append(person.xyxy)
    for xyxy, sureness, iou in zip(seen, score, agreement.max(axis=0, initial=0), strict=True):
        if not labelled and sureness > 0.6:
            people.append(person_of(xyxy.astype(float)))
        elif not labelled or (iou < 0.1 and sureness > 0.6):
            unsure.append(xyxy)
    return Photograph(name, bgr, people, np.reshape(unsure, (-1, 4)), lookalikes, pets)


@dataclass(frozen=True)
class Cutout:
    bgra: np.ndarray
    head: np.ndarray
    shape: np.ndarray
    trunk: np.ndarray


def cut_out(photograph: Photograph) -> list[Cutout]:
    """Return the large people who show a head and a trunk, and whom nobody else covers."""
    xywh = to_xywh(np.reshape([person.xyxy for person in photograph.people], (-1, 4)))
    neighbours = boxes.iou(xywh, xywh) - np.eye(len(xywh))
    return [
        _segmented(photograph.bgr, person)
        for person, iou in zip(photograph.people, neighbours, strict=True)
        if person.size >= MIN_SIZE_PX
        and iou.max() < 0.2
        and np.isfinite(person.head[0])
        and np.isfinite(person.keypoints[TORSO]).all()
    ]


def _segmented(bgr: np.ndarray, person: BoxedPerson) -> Cutout:
    """GrabCut, told that the skeleton is the person and that what lies far from it is not."""
    corner = person.xyxy[:2] - 0.04 * person.size
    wh = person.xyxy[2:] + 0.04 * person.size - corner
    scale = min(1, MAX_SIDE_PX / wh.max())
    width, height = np.rint(wh * scale).astype(int).tolist()
    patch = boxes.crop(bgr, np.array([*corner, *wh]), (width, height))
    points, head = (person.keypoints - corner) * scale, (person.head - (*corner, 0)) * scale
    mask = np.full((height, width), cv2.GC_BGD, np.uint8)
    for thickness, label in ((1.5, cv2.GC_PR_BGD), (0.55, cv2.GC_PR_FGD), (0.16, cv2.GC_FGD)):
        mask[figure(points, head, (width, height), thickness) > 0] = label
    return _grabbed(patch, mask, head, _trunk(points))


def cut_out_thing(bgr: np.ndarray, xyxy: np.ndarray) -> Cutout:
    """GrabCut, told only that the middle of the box is the thing."""
    margin = 0.08 * (xyxy[2:] - xyxy[:2])
    xywh = to_xywh(xyxy + np.concatenate([-margin, margin]))
    wh = np.maximum(xywh[2:] * min(1, MAX_THING_PX / xywh[2:].max()), 24).astype(int)
    mask = np.full(wh[::-1], cv2.GC_PR_BGD, np.uint8)
    for share, label in ((0.85, cv2.GC_PR_FGD), (0.35, cv2.GC_FGD)):
        cv2.ellipse(mask, ((wh / 2).tolist(), (wh * share).tolist(), 0), label, -1)
    patch = boxes.crop(bgr, xywh, (int(wh[0]), int(wh[1])))
    return _grabbed(patch, mask, np.full(3, np.nan), np.full((2, 2), np.nan))


def _grabbed(patch: np.ndarray, mask: np.ndarray, head: np.ndarray, trunk: np.ndarray) -> Cutout:
    mask[[0, -1]] = mask[:, [0, -1]] = cv2.GC_BGD
    cv2.setRNGSeed(1)  # GrabCut starts from k-means
    cv2.grabCut(
        patch, mask, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 2, cv2.GC_INIT_WITH_MASK
    )
    alpha = cv2.medianBlur(255 * np.isin(mask, (cv2.GC_FGD, cv2.GC_PR_FGD)).astype(np.uint8), 3)
    spread = np.argwhere(alpha)[:, ::-1] + 0.5
    shape = spread[np.random.default_rng(0).choice(len(spread), SHAPE_POINTS)]
    return Cutout(np.dstack([patch, cv2.GaussianBlur(alpha, (3, 3), 0)]), head, shape, trunk)


def mistakes(model: Path, photographs: list[Photograph]) -> np.ndarray:
    """Return rows of a photograph's index and a box (xyxy) in it."""
    detector, rows = PersonDetector(model, input_pixels=INPUT_PIXELS), []
    for index, photograph in enumerate(photographs):
        found = detector.detect(photograph.bgr, MIN_SCORE).xyxy
        rows += [(index, *xyxy) for xyxy in found[apart(found, photograph)][:MAX_PER_PHOTOGRAPH]]
    return np.reshape(rows, (-1, 5))


def apart(xyxy: np.ndarray, photograph: Photograph) -> np.ndarray:
    """Say which boxes are clear of everything that is, or may be, a person."""
    taken = np.vstack([photograph.unsure, *(person.xyxy for person in photograph.people)])
    return boxes.overlap(to_xywh(xyxy), to_xywh(taken)).max(axis=1, initial=0) < 0.15
