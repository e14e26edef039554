"""COCO's photographs and person boxes, with the teacher's word on what the boxes leave open."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hpe import boxes
from hpe.detection.people import to_xywh
from hpe.detection.yolox import PERSON, PETS, YoloxDetector
from hpe.schemas.errors import InputError
from hpe.training.people import anatomy
from hpe.training.people.anatomy import Person

LOOKALIKES = (*range(14, 25), 28, *range(56, 64), *range(68, 73), 75, 77)
"""COCO's animals, bags, furniture, appliances, vases and teddy bears."""
MAX_UNMARKED_PX = 100
"""A larger box without keypoints is probably a crowd."""
HELD_OUT_ONE_IN = 12


@dataclass(frozen=True)
class Photograph:
    name: str
    bgr: np.ndarray
    people: list[Person]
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
            labels[row["file"]].append(anatomy.person(xyxy, keypoints))
    photographs = []
    for table in scenes:
        for row in _rows(table, ["file", "image"]):
            bgr = cv2.imdecode(np.frombuffer(row["image"] or b" ", np.uint8), cv2.IMREAD_COLOR)
            if bgr is None:
                raise InputError(f"{row['file']} in {table} is not an image in a known format.")
            photographs.append(_completed(row["file"], bgr, labels[row["file"]], teacher))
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
    name: str, bgr: np.ndarray, labelled: list[Person], teacher: YoloxDetector | None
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
            people.append(anatomy.person(xyxy.astype(float)))
        elif not labelled or (iou < 0.1 and sureness > 0.6):
            unsure.append(xyxy)
    return Photograph(name, bgr, people, np.reshape(unsure, (-1, 4)), lookalikes, pets)
