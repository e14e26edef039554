"""Our own person detector: one pass of a small network over the whole frame."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from hpe import boxes, weights
from hpe.perception.runtime import CPU, open_network
from hpe.schemas.errors import InputError, ModelError

INPUT = "image"
OUTPUTS = ("score", "xyxy", "own_head_xyxy", "head_score", "head_xyxy", "trunk")
"""For each cell: a person, where their head should be, any head at the cell, and their trunk."""
SIDE_MULTIPLE = 32
MAX_PEOPLE = 32
MAX_CANDIDATES = 256
MIN_HEAD_SCORE, MIN_OWN_HEAD_SCORE = 0.03, 0.35
MAX_IOU = 0.55
"""Boxes that overlap more are one person. Higher gives doubles, and lower joins neighbours."""


@dataclass(frozen=True)
class PersonDetections:
    """The people of one picture, as parallel arrays, in its pixels and with the best first."""

    xyxy: np.ndarray
    """The part of the person that shows."""
    score: np.ndarray
    head_xyxy: np.ndarray
    """The whole head, hair included. Only a guess where `head_score` is low."""
    head_score: np.ndarray
    trunk: np.ndarray
    """The x and y of the middle of the shoulders, and of the hips. Either may be hidden."""

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, which: np.ndarray | slice) -> "PersonDetections":
        return PersonDetections(*(values[which] for values in vars(self).values()))

    @staticmethod
    def joined(parts: "list[PersonDetections]") -> "PersonDetections":
        """Each person is kept once."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        every = PersonDetections(*map(np.concatenate, columns))
        return _one_each(every[np.argsort(-every.score, kind="stable")])


def to_xywh(xyxy: np.ndarray) -> np.ndarray:
    return np.concatenate([xyxy[..., :2], xyxy[..., 2:] - xyxy[..., :2]], axis=-1)


def check_frame(bgr: np.ndarray) -> None:
    if bgr.dtype != np.uint8 or bgr.ndim != 3 or bgr.shape[2] != 3 or not bgr.size:
        raise InputError(
            "People are found in uint8 pictures of shape (height, width, 3), "
            f"and this one is {bgr.dtype} of shape {bgr.shape}."
        )


def brightened(bgr: np.ndarray) -> np.ndarray:
    """Stretch a dim picture to full range, then lift the shadows that a bright window leaves."""
    sample = bgr[::4, ::4].ravel()
    share = np.bincount(sample, minlength=256) / len(sample)
    white = max(int(np.searchsorted(share.cumsum(), 0.99)), 24)
    levels = np.minimum(np.arange(256) * max(1 / 255, 0.9 / white), 1)
    mean = np.clip(share @ levels, 0.01, 0.4)
    gamma = max(np.log(0.4) / np.log(mean), 0.5)
    return cv2.LUT(bgr, np.rint(255 * levels**gamma).astype(np.uint8))


class PersonDetector:
    def __init__(
        self, path: Path | None = None, provider: str = CPU, input_pixels: int = 448 * 256
    ) -> None:
        """Frames are scaled to about `input_pixels`. More finds smaller people, more slowly."""
        path = path or weights.locate(weights.PEOPLE)
        self.session = open_network(path, provider)
        self.input_pixels = input_pixels
        missing = set(OUTPUTS) - {output.name for output in self.session.get_outputs()}
        if missing:
            raise ModelError(
                f"{path} is not a person detector: it has no output {', '.join(sorted(missing))}."
            )

    def detect(self, bgr: np.ndarray, min_score: float = 0.15) -> PersonDetections:
        check_frame(bgr)
        frame_wh = np.array(bgr.shape[1::-1])
        ideal = frame_wh * np.sqrt(self.input_pixels / frame_wh.prod())
        # Stretching a little, instead of padding, keeps the frame's edge at the input's edge.
        wh = np.clip(np.rint(ideal / SIDE_MULTIPLE), 1, 64).astype(int) * SIDE_MULTIPLE
        image = brightened(_scaled(bgr, wh))
        score, xyxy, own_head, head_score, head_xyxy, trunk = (
            output[0] for output in self.session.run(OUTPUTS, {INPUT: image[None]})
        )
        xyxy = np.clip(xyxy, 0, np.tile(wh, 2))
        cells = _best(np.where((xyxy[:, 2:] > xyxy[:, :2]).all(axis=1), score, -1), min_score)
        heads = _best(head_score, MIN_HEAD_SCORE)
        found = _one_each(
            PersonDetections(
                xyxy[cells],
                score[cells],
                *_matched_heads(own_head[cells], head_xyxy[heads], head_score[heads]),
                trunk[cells],
            )
        )
        scale = np.tile(frame_wh / wh, 2)
        return PersonDetections(
            (found.xyxy * scale).astype(np.float32),
            found.score,
            (found.head_xyxy * scale).astype(np.float32),
            found.head_score.astype(np.float32),
            (found.trunk * scale).astype(np.float32),
        )

    def detect_lying(self, bgr: np.ndarray) -> PersonDetections:
        """Turn the picture each way, since the network is surer of people who stand."""
        parts = []
        for way in 1, -1:
            found = self.detect(np.ascontiguousarray(np.rot90(bgr, way)))
            xyxy, head, trunk = (
                _turned_back(points, bgr.shape, way)
                for points in (found.xyxy, found.head_xyxy, found.trunk)
            )
            xyxy, head = (np.sort(box, axis=1).reshape(-1, 4) for box in (xyxy, head))
            parts.append(
                PersonDetections(xyxy, found.score, head, found.head_score, trunk.reshape(-1, 4))
            )
        both = PersonDetections.joined(parts)
        return both[np.less(*to_xywh(both.xyxy)[:, [3, 2]].T)]


def _turned_back(pairs: np.ndarray, shape: tuple[int, ...], way: int) -> np.ndarray:
    """Take rows of two points of a picture that `np.rot90` turned. Return them as (n, 2, 2)."""
    x, y = np.moveaxis(pairs.reshape(-1, 2, 2), -1, 0)
    return np.stack([shape[1] - y, x] if way > 0 else [y, shape[0] - x], axis=-1)


def _scaled(bgr: np.ndarray, wh: np.ndarray) -> np.ndarray:
    # Halving first is several times faster than averaging areas at an odd ratio.
    while bgr.shape[1] >= 2 * wh[0] and bgr.shape[0] >= 2 * wh[1]:
        bgr = boxes.halved(bgr)
    return cv2.resize(bgr, (int(wh[0]), int(wh[1])))


def _best(score: np.ndarray, min_score: float) -> np.ndarray:
    ranked = np.argsort(-score, kind="stable")[:MAX_CANDIDATES]
    return ranked[score[ranked] >= min_score]


def _matched_heads(
    expected: np.ndarray, seen: np.ndarray, seen_score: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Move each expected head onto one seen near it, as a head's own cells place it better."""
    wanted, offered = to_xywh(expected)[:, None], to_xywh(seen)[None]
    size = wanted[..., 2:].mean(axis=2)
    distance = np.linalg.norm(boxes.centres(wanted) - boxes.centres(offered), axis=2) / size
    mismatch = np.log(np.maximum(offered[..., 2:].mean(axis=2), 1) / size)
    support = seen_score * np.exp(-(distance**2) / 2 - mismatch**2)
    weight, doubt = support**4, 0.1**4
    placed = (weight @ seen + doubt * expected) / (weight.sum(axis=1, keepdims=True) + doubt)
    return placed, support.max(axis=1, initial=0)


def _one_each(ranked: PersonDetections) -> PersonDetections:
    """Join the boxes on each person into their weighted mean, which is steadier than the best."""
    body, head = to_xywh(ranked.xyxy), to_xywh(ranked.head_xyxy)
    iou = boxes.iou(body, body)
    same_head = boxes.iou(head, head) > 0.4
    overlap, area = boxes.overlap(body, body), body[:, 2:].prod(axis=1)
    # A box inside a better one is a limb, unless it has a head of its own, as a child on a lap has.
    limb = (overlap > 0.75) & (area < area[:, None]) & (ranked.head_score < MIN_OWN_HEAD_SCORE)
    repeats = (iou > MAX_IOU) | (same_head & (overlap > 0.6)) | limb
    xyxy, free = ranked.xyxy.copy(), np.ones(len(ranked), bool)
    kept: list[int] = []
    while free.any() and len(kept) < MAX_PEOPLE:
        best = int(free.argmax())
        alike = free & (iou[best] > MAX_IOU)
        xyxy[best] = np.average(ranked.xyxy[alike], 0, ranked.score[alike] ** 2 + 1e-9)
        free &= ~repeats[best]
        kept.append(best)
    return replace(ranked, xyxy=xyxy)[np.array(kept, int)]
