"""Compose the person detector's training tiles, and spoil them as a cheap camera would."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.random import Generator

from hpe import boxes
from hpe.perception.people import to_xywh
from hpe.schemas.errors import InputError
from hpe.training import person_photographs
from hpe.training.augment import log_uniform
from hpe.training.person_photographs import BoxedPerson, Cutout, Photograph

_NOISE = np.random.default_rng(0).standard_normal((640, 640, 3), np.float32)
_LEVELS = np.arange(256, dtype=np.float32)[:, None, None] / 255

MIN_PERSON_PX = 20
MIN_HEAD_PX = 7
MIN_VISIBLE_SHARE = 0.12
MIN_HEADLESS_SHARE = 0.35
"""Late in training, less of a body with no head is not asked for: it looks like a hanging coat."""
MIN_DECOY_PX = 50
DECOY_SHARE = 0.35
PASTE_SHARE = 0.3
RENDERED_SHARE = 0.3


def recoloured(rng: Generator, bgr: np.ndarray) -> np.ndarray:
    """Change the saturation and hue, so that a few hundred outfits stand for many."""
    grey = np.full((3, 3), 1 / 3)
    turn = cv2.Rodrigues(np.full(3, rng.normal(0, 0.12 if rng.random() < 0.85 else 0.8)))[0]
    return cv2.transform(bgr, grey + rng.uniform(0.5, 1.4) * (turn - grey))


def spoil(rng: Generator, bgr: np.ndarray) -> np.ndarray:
    height, width = bgr.shape[:2]
    if rng.random() < 0.25:
        bgr = cv2.GaussianBlur(bgr, (5, 5), rng.uniform(0.3, 1.3), sigmaY=rng.uniform(0.3, 1.3))
    grey = rng.random() < 0.18
    if grey:  # infrared light weighs colours in its own way
        bgr = cv2.transform(bgr, np.tile(rng.dirichlet((1, 2, 2)), (3, 1)))
    dim = rng.random() < 0.3
    gain = log_uniform(rng, 0.1, 0.6) if dim else rng.uniform(0.7, 1.3)
    tint = np.exp(rng.normal(0, 0 if grey else 0.08, 3))
    gamma = rng.uniform(1.6, 3) if rng.random() < 0.15 else log_uniform(rng, 0.65, 1.5)
    curve = 255 * gain * (tint * _LEVELS**gamma + rng.random() ** 3 * 0.25)
    pixels: np.ndarray = cv2.LUT(bgr, curve.astype(np.float32))
    if rng.random() < 0.3:
        light = np.repeat(rng.uniform(0.35, 1.3, (3, 4, 1)), 3, axis=2).astype(np.float32)
        pixels *= cv2.resize(light, (width, height))
    if dim or rng.random() < 0.3:
        top, left = rng.integers(640 - height), rng.integers(640 - width)
        noise: np.ndarray = _NOISE[top : top + height, left : left + width]
        if grey:
            noise = cv2.transform(noise, np.full((3, 3), 3**-0.5))
        cv2.scaleAdd(noise, rng.random() ** 2 * 4, pixels, dst=pixels)
    bgr = cv2.convertScaleAbs(pixels)
    if rng.random() < 0.3:
        quality = int(rng.integers(60 if dim else 30, 90))
        packed = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
        bgr = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
    return bgr


@dataclass
class PastedPerson:
    """A person in a tile."""

    shape: np.ndarray
    """Those of the person's points that show."""
    points: int
    """How many there were before the tile's edge or anything else hid some."""
    head: np.ndarray
    head_known: bool
    """Whether a head that is NaN is known not to show."""
    trunk: np.ndarray

    @property
    def xyxy(self) -> np.ndarray:
        return np.concatenate([self.shape.min(axis=0), self.shape.max(axis=0)])


@dataclass
class Tile:
    bgr: np.ndarray
    figures: list[PastedPerson] = field(default_factory=list)
    unsure: list[np.ndarray] = field(default_factory=list)
    turned: bool = False
    is_rendered: bool = False

    def cover(self, bgra: np.ndarray) -> None:
        """Lay a picture of the tile's size over it, and forget what that hides."""
        alpha = bgra[..., 3].astype(np.float32) / 255
        self.bgr = cv2.blendLinear(
            cv2.cvtColor(bgra, cv2.COLOR_BGRA2BGR), self.bgr, alpha, 1 - alpha
        )
        last = np.array(alpha.shape[::-1]) - 1
        for figure in self.figures:
            column, row = np.clip(figure.shape, 0, last).astype(int).T
            figure.shape = figure.shape[alpha[row, column] < 0.5]
            if np.isfinite(figure.head[0]):
                column, row = np.clip(figure.head[:2], 0, last).astype(int)
                if alpha[row, column] > 0.5:
                    figure.head = np.full(3, np.nan)

    def add(self, move: np.ndarray, person: BoxedPerson | Cutout, head_known: bool) -> None:
        wh, head = self.bgr.shape[1::-1], person.head
        points, trunk = _moved(move, person.shape), _moved(move, person.trunk)
        inside = ((points >= 0) & (points <= wh)).all(axis=1)
        if inside.any():
            centre = _moved(move, head[:2])
            shows = ((centre > 0) & (centre < wh)).all()
            head = np.array([*centre, head[2] * _scale(move)]) if shows else np.full(3, np.nan)
            self.figures.append(PastedPerson(points[inside], len(points), head, head_known, trunk))


class Stock:
    """The training photographs, and how often each thing in them is looked at."""

    def __init__(self, photographs: list[Photograph], rendered: Sequence[Photograph] = ()) -> None:
        self.photographs, self.rendered = photographs, rendered
        self.people = [(p, person) for p in photographs for person in p.people if person.size >= 40]
        if not self.people:
            raise InputError("No training photograph has a labelled person of 40 px or more.")
        # Large people show more, and the members of a group are seen in each other's tiles.
        shares = np.array([min(one.size, 250) / len(p.people) ** 0.3 for p, one in self.people])
        self.shares = shares / shares.sum()
        self.lookalikes = [
            (p, xyxy) for p in photographs for xyxy in (*p.lookalikes, *p.pets, *p.pets)
        ]
        self.cutouts = [cutout for p in photographs for cutout in person_photographs.cut_out(p)]
        self.halves = {p.name: cv2.pyrDown(p.bgr) for p in (*photographs, *rendered)}
        self.decoys: list[Cutout] = []
        self.hardened = False

    def harden(self, mistakes: np.ndarray) -> None:
        """From now on, look at mined mistakes more, and paste lookalikes as people are pasted."""
        self.lookalikes += [(self.photographs[int(row[0])], row[1:]) for row in mistakes]
        self.decoys = [
            person_photographs.cut_out_thing(photograph.bgr, xyxy)
            for photograph, xyxy in self.lookalikes
            if (xyxy[2:] - xyxy[:2]).max() >= MIN_DECOY_PX
            and person_photographs.apart(xyxy[None], photograph)[0]
        ]
        self.hardened = True


def _moved(move: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ move[:, :2].T + move[:, 2]


def _scale(move: np.ndarray) -> float:
    return float(np.sqrt(abs(move[0, 0] * move[1, 1] - move[0, 1] * move[1, 0])))


def _placement(
    rng: Generator, source: np.ndarray, target: np.ndarray, scale: float, roll_deg: float
) -> np.ndarray:
    cosine, sine = np.cos(np.radians(roll_deg)), np.sin(np.radians(roll_deg))
    stretch = np.exp(rng.normal(0, 0.12))
    mirror = 1 if rng.random() < 0.5 else -1
    linear = scale * np.array([[cosine, -sine], [sine, cosine]]) * (mirror * stretch, 1 / stretch)
    return np.column_stack([linear, target - linear @ source])


def _lying_roll(rng: Generator) -> float:
    if rng.random() < 0.3:
        return rng.uniform(-140, 140)
    return rng.normal(85, 14) * (1 if rng.random() < 0.5 else -1)


def _subject(rng: Generator, stock: Stock, side: float) -> tuple[Photograph, np.ndarray, float]:
    """Choose a photograph, a point to look at, and a scale."""
    kind = rng.random()
    if kind < 0.58:
        photograph, person = stock.people[rng.choice(len(stock.people), p=stock.shares)]
        if kind < 0.12 and person.head[2] > 28:  # close to a webcam
            scale = side * rng.uniform(0.22, 0.7) / person.head[2]
            return photograph, person.head[:2], min(scale, 3.5)
        scale = side * log_uniform(rng, 0.25, 1.5) / person.size
        return photograph, (person.xyxy[:2] + person.xyxy[2:]) / 2, min(scale, 2.2)
    if kind < 0.88 and stock.lookalikes:
        photograph, xyxy = stock.lookalikes[rng.integers(len(stock.lookalikes))]
        scale = side * log_uniform(rng, 0.15, 1.2) / max(*(xyxy[2:] - xyxy[:2]), 1)
        return photograph, (xyxy[:2] + xyxy[2:]) / 2, min(scale, 1.8)
    photograph = stock.photographs[rng.integers(len(stock.photographs))]
    return photograph, rng.random(2) * photograph.bgr.shape[1::-1], log_uniform(rng, 0.4, 1.3)


def _rendered_subject(rng: Generator, stock: Stock) -> tuple[Photograph, np.ndarray, float]:
    """The same, at about the scale at which the job sees a room."""
    frame = stock.rendered[int(rng.integers(len(stock.rendered)))]
    points = [boxes.centres(to_xywh(person.xyxy)) for person in frame.people]
    points.append(rng.random(2) * frame.bgr.shape[1::-1])
    return frame, points[rng.integers(len(points))], log_uniform(rng, 0.55, 1.3)


def _view(rng: Generator, stock: Stock, wh: np.ndarray, turned: bool) -> Tile:
    is_rendered = not turned and len(stock.rendered) > 0 and rng.random() < RENDERED_SHARE
    photograph, point, scale = (
        _rendered_subject(rng, stock) if is_rendered else _subject(rng, stock, np.sqrt(wh.prod()))
    )
    extent = np.array(photograph.bgr.shape[1::-1])
    scale = max(scale, 0.9 * (wh / extent).max())
    roll = _lying_roll(rng) if turned else rng.normal(0, 7) * (rng.random() < 0.6)
    move = _placement(rng, point, wh * rng.uniform(0.15, 0.85, 2), scale, roll)
    if rng.random() < 0.93:  # slide the photograph to cover as much of the tile as it can
        corners = _moved(move, extent * np.array([[0, 0], [0, 1], [1, 0], [1, 1]]))
        slack = np.sort([-corners.min(axis=0), wh - corners.max(axis=0)], axis=0)
        move[:, 2] += np.clip(0, *slack)
    source, warp = photograph.bgr, move
    if scale < 0.55:  # warping alone would alias
        source, warp = stock.halves[photograph.name], move * (2, 2, 1)
    border = [float(rng.integers(40, 200))] * 3
    pixels = cv2.warpAffine(source, warp, wh.tolist(), borderValue=border)
    tile = Tile(recoloured(rng, pixels), turned=turned, is_rendered=is_rendered)
    for person in photograph.people:
        tile.add(move, person, person.has_keypoints)
    for xyxy in photograph.unsure:
        corners = _moved(move, xyxy[[[0, 1], [0, 3], [2, 1], [2, 3]]])
        tile.unsure.append(np.concatenate([corners.min(axis=0), corners.max(axis=0)]))
    return tile


def _paste_person(rng: Generator, stock: Stock, tile: Tile, wh: np.ndarray) -> None:
    """A person turned apart from the room teaches that lying people are found in upright rooms."""
    cutout = stock.cutouts[rng.integers(len(stock.cutouts))]
    move = _paste(rng, cutout, tile, np.sqrt(wh.prod()) * log_uniform(rng, 0.28, 0.95))
    tile.add(move, cutout, True)


def _paste(rng: Generator, cutout: Cutout, tile: Tile, size_px: float) -> np.ndarray:
    """Return the affine map from the cutout to the tile."""
    wh = np.array(tile.bgr.shape[1::-1])
    scale = min(size_px / max(cutout.bgra.shape), 1.5)
    roll = _lying_roll(rng) if rng.random() < 0.6 else rng.normal(0, 12)
    move = _placement(rng, cutout.shape.mean(axis=0), wh * rng.uniform(0.15, 0.9, 2), scale, roll)
    bgr = cv2.convertScaleAbs(
        recoloured(rng, cutout.bgra[..., :3]), alpha=min(log_uniform(rng, 0.45, 1.6), 1.1)
    )
    bgra = cv2.GaussianBlur(np.dstack([bgr, cutout.bgra[..., 3]]), (5, 5), 0.35 / scale)
    tile.cover(cv2.warpAffine(bgra, move, wh.tolist()))
    return move


def _paste_scenery(rng: Generator, stock: Stock, tile: Tile, wh: np.ndarray) -> None:
    """Hide part of someone as a blanket would, or show that a pasted edge is not a person."""
    other = _view(rng, stock, wh, rng.random() < 0.5)
    centre, size = wh * rng.random(2), wh.min() * rng.uniform(0.2, 0.7)
    shown = [figure for figure in tile.figures if len(figure.shape) > 1]
    if shown and rng.random() < 0.65:
        figure = shown[rng.integers(len(shown))]
        centre = figure.shape[rng.integers(len(figure.shape))]
        if np.isfinite(figure.head[0]):  # covers lie on the legs more than on the head
            centre = centre + 0.3 * (centre - figure.head[:2])
        size = np.ptp(figure.shape, axis=0).max() * rng.uniform(0.3, 0.7)
    mask = np.zeros(tile.bgr.shape[:2], np.uint8)
    for _ in range(rng.integers(1, 4)):
        middle = centre + rng.normal(0, 0.15, 2) * size
        axes = size * rng.uniform((0.6, 0.2), (1.2, 0.7))
        cv2.ellipse(mask, (middle.tolist(), axes.tolist(), rng.uniform(0, 180)), 255, -1)
    for left, top, right, bottom in (*other.unsure, *(figure.xyxy for figure in other.figures)):
        cv2.rectangle(mask, (int(left), int(top)), (int(right), int(bottom)), 0, -1)
    tile.cover(np.dstack([other.bgr, cv2.blur(mask, (3, 3))]))


def compose(rng: Generator, stock: Stock, size: tuple[int, int]) -> Tile:
    wh = np.array(size)
    tile = _view(rng, stock, wh, rng.random() < 0.16)
    # A photograph in a render would stand out by its looks alone.
    if not tile.is_rendered:
        _paste_into(rng, stock, tile, wh)
    return _with_sure_figures(tile, stock.hardened)


def _paste_into(rng: Generator, stock: Stock, tile: Tile, wh: np.ndarray) -> None:
    if stock.decoys and rng.random() < DECOY_SHARE:
        for index in rng.integers(len(stock.decoys), size=rng.integers(1, 3)):
            _paste(rng, stock.decoys[index], tile, wh.min() * log_uniform(rng, 0.2, 0.8))
    occupied = sum(len(figure.shape) for figure in tile.figures) > 100
    # More people are pasted once decoys are, so that a pasted thing is not mostly a decoy.
    paste_share = PASTE_SHARE * (0.7 if occupied else 1.6) * (1.35 if stock.hardened else 1)
    if stock.cutouts and rng.random() < paste_share:
        for _ in range(rng.integers(1, 3)):
            _paste_person(rng, stock, tile, wh)
    if rng.random() < 0.3:
        _paste_scenery(rng, stock, tile, wh)


def _with_sure_figures(tile: Tile, hardened: bool) -> Tile:
    shown, tile.figures = [figure for figure in tile.figures if len(figure.shape)], []
    for figure in shown:
        extent = np.ptp(figure.shape, axis=0)
        headless = hardened and np.isnan(figure.head[0])
        share = MIN_HEADLESS_SHARE if headless else MIN_VISIBLE_SHARE
        enough = len(figure.shape) >= share * figure.points or figure.head[2] > 20
        if enough and extent.max() >= MIN_PERSON_PX and extent.min() >= 5:
            tile.figures.append(figure)
        else:
            tile.unsure.append(figure.xyxy)
    return tile
