"""Cut people and things out of their photographs, to be put in other rooms."""

from dataclasses import dataclass

import cv2
import numpy as np

from hpe import boxes
from hpe.detection.people import to_xywh
from hpe.training.people import anatomy
from hpe.training.people.anatomy import Person
from hpe.training.people.photographs import Photograph

MAX_SIDE_PX = 160
MAX_THING_PX = 112
MIN_SIZE_PX = 100


@dataclass(frozen=True)
class Cutout:
    bgra: np.ndarray
    head: np.ndarray
    shape: np.ndarray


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
        and np.isfinite(person.keypoints[anatomy.TORSO]).all()
    ]


def _segmented(bgr: np.ndarray, person: Person) -> Cutout:
    """GrabCut, told that the skeleton is the person and that what lies far from it is not."""
    corner = person.xyxy[:2] - 0.04 * person.size
    wh = person.xyxy[2:] + 0.04 * person.size - corner
    scale = min(1, MAX_SIDE_PX / wh.max())
    width, height = np.rint(wh * scale).astype(int).tolist()
    patch = boxes.crop(bgr, np.array([*corner, *wh]), (width, height))
    points, head = (person.keypoints - corner) * scale, (person.head - (*corner, 0)) * scale
    mask = np.full((height, width), cv2.GC_BGD, np.uint8)
    for thickness, label in ((1.5, cv2.GC_PR_BGD), (0.55, cv2.GC_PR_FGD), (0.16, cv2.GC_FGD)):
        mask[anatomy.figure(points, head, (width, height), thickness) > 0] = label
    return _grabbed(patch, mask, head)


def cut_out_thing(bgr: np.ndarray, xyxy: np.ndarray) -> Cutout:
    """GrabCut, told only that the middle of the box is the thing."""
    margin = 0.08 * (xyxy[2:] - xyxy[:2])
    xywh = to_xywh(xyxy + np.concatenate([-margin, margin]))
    wh = np.maximum(xywh[2:] * min(1, MAX_THING_PX / xywh[2:].max()), 24).astype(int)
    mask = np.full(wh[::-1], cv2.GC_PR_BGD, np.uint8)
    for share, label in ((0.85, cv2.GC_PR_FGD), (0.35, cv2.GC_FGD)):
        cv2.ellipse(mask, ((wh / 2).tolist(), (wh * share).tolist(), 0), label, -1)
    return _grabbed(boxes.crop(bgr, xywh, (int(wh[0]), int(wh[1]))), mask, np.full(3, np.nan))


def _grabbed(patch: np.ndarray, mask: np.ndarray, head: np.ndarray) -> Cutout:
    mask[[0, -1]] = mask[:, [0, -1]] = cv2.GC_BGD
    cv2.setRNGSeed(1)  # GrabCut starts from k-means
    cv2.grabCut(
        patch, mask, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 2, cv2.GC_INIT_WITH_MASK
    )
    alpha = cv2.medianBlur(255 * np.isin(mask, (cv2.GC_FGD, cv2.GC_PR_FGD)).astype(np.uint8), 3)
    spread = np.argwhere(alpha)[:, ::-1] + 0.5
    shape = spread[np.random.default_rng(0).choice(len(spread), anatomy.SHAPE_POINTS)]
    return Cutout(np.dstack([patch, cv2.GaussianBlur(alpha, (3, 3), 0)]), head, shape)
