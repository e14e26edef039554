"""Seeded batches for the eye network: bands as a cheap camera and a jittery box give them.

No photograph says where its sitter looks, but for those who look into the lens. So their irises and
lids are moved by a known angle, which gives real faces a true gaze. Other photographs teach only
whether eyes are closed or hidden: a loss on their gaze would teach that real faces look at lenses.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from hpe import boxes
from hpe.perception import eyes
from hpe.perception.eyes import BAND_PX, Bands
from hpe.training import augment
from hpe.training.augment import log_uniform
from hpe.training.eye_labels import LabelledEyes, ramp

# Lengths are in distances between the pupils, which is about 63 mm.
PUPIL_ORBIT, IRIS_RADIUS = 11 / 63, 6 / 63
LASHES, LID_SKIN, CHEEK_SKIN = 0.03, 0.12, 0.11
LOWER_LID_FOLLOWS, MAX_SAG = 0.35, 0.025
"""The upper lid moves with the iris, and the lower by this share of that, up to a limit."""
GLANCE_SPREAD = np.array([0.24, 0.22])
MAX_GLANCE = (-0.45, -0.35), (0.45, 0.6)
"""The x and y of a moved gaze's unit vector. Further than this, a warp does not look real."""
SHUT_SHARE = 0.07
SHARES = {"rendered": 0.36, "moved": 0.42, "as they are": 0.22}

RECORDED_PX = (12, 96)
"""The range of a band's width in the camera's picture. A face is about 1.3 times as high."""
DETAIL_KEPT = (0.5, 0.78)
"""The correlation with the clean band's detail at which eyes start to be, and are, readable."""
SHARPNESS = (0.045, 0.08)
"""The same for that detail's share of the band's contrast, which blur and backlight lower."""
ANGLE_JITTER_DEG = (3.0, 4.0, 3.0)


def sources_of_a_glance(
    lids: np.ndarray, irises: np.ndarray, glance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return where each pixel of some bands comes from, if the eyes turn by `glance`.

    Points are in the band's pixels. Also returns how far each face's lids have closed, 0 to 1.
    """
    x, y = (np.arange(side, dtype=np.float32) + 0.5 for side in BAND_PX)
    unit = np.linalg.norm(irises[:, 1] - irises[:, 0], axis=1)[:, None]
    right, down = (PUPIL_ORBIT * unit * glance).T[..., None]
    lines = lids.reshape(len(lids), 2, 2, -1, 2).swapaxes(1, 2).reshape(-1, 2 * lids.shape[3], 2)
    edges = np.reshape([np.interp(x, *line.T) for line in lines], (len(lids), 2, -1))
    top, opening = edges[:, 0], (edges[:, 1] - edges[:, 0]).clip(0)
    widest = opening.max(axis=1, keepdims=True).clip(1e-3)
    sag = np.minimum(LOWER_LID_FOLLOWS * down, MAX_SAG * unit) * np.sqrt(opening / widest)
    drop = np.minimum(down * np.sqrt(opening / widest), opening + sag)

    def rise(start: np.ndarray, end: np.ndarray) -> np.ndarray:
        return ((y[:, None] - start[:, None]) / (end - start).clip(0.01)[:, None]).clip(0, 1)

    lashes, edge = top - LASHES * unit + drop, top + opening + sag
    # A falling iris goes behind the lower lid, and a rising one draws the white after it.
    leaves = np.where(drop > 0, edge, edge - 0.4 * opening)
    lowered = drop[:, None] * rise(top - (LASHES + LID_SKIN) * unit, lashes)
    lowered -= (drop - sag)[:, None] * rise(leaves, edge)
    lowered -= sag[:, None] * rise(edge, edge + CHEEK_SKIN * unit)
    slide = np.zeros_like(top)
    for eye in range(2):
        (left, end), pupil = lids[:, eye, 0, [0, -1], :1].swapaxes(0, 1), irises[:, eye, :1] + right
        before, after = pupil - IRIS_RADIUS * unit - left, end - pupil - IRIS_RADIUS * unit
        slide += np.minimum((x - left) / before.clip(1), (end - x) / after.clip(1)).clip(0, 1)
    between_lids = rise(lashes - 0.5, top + drop + 0.5) - rise(edge - 0.5, edge + 0.5)
    sources = np.stack([x - (right * slide)[:, None] * between_lids, y[:, None] - lowered], axis=-1)
    return sources, ((down - sag.max(axis=1, keepdims=True)) / widest)[:, 0].clip(0, 1)


class Target(NamedTuple):
    """The columns of a batch's target."""

    closed: Any
    closed_weight: Any
    gaze_x: Any
    gaze_y: Any
    gaze_weight: Any
    readable: Any


@dataclass(frozen=True)
class EyeTrainingSet:
    faces: LabelledEyes
    chances: np.ndarray
    """For each of `SHARES`, the cumulative chance of each face."""

    @classmethod
    def of(cls, faces: LabelledEyes) -> "EyeTrainingSet":
        """Closed eyes are rare in photographs, so they are drawn more often."""
        is_rendered = np.isfinite(faces.gaze[:, 0])
        is_upright = np.abs(faces.angles_deg[:, 2]) < 25
        movable = ramp(faces.at_lens, 0.6, 0.85) * (faces.visible == 1) * is_upright
        weights = np.array([is_rendered, movable, ~is_rendered * (1 + 8 * faces.closed**2)])
        return cls(faces, weights.cumsum(axis=1) / weights.sum(axis=1, keepdims=True))


def _jittered(rng: Generator, faces: LabelledEyes) -> Bands:
    size, wh = len(faces), faces.xywh[:, 2:]
    slip = np.where(rng.random((size, 1)) < 0.2, 1.8, 1)
    xywh = boxes.from_centres(
        boxes.centres(faces.xywh) + rng.normal(0, 0.025, (size, 2)) * slip * wh[:, 1:],
        wh * np.exp(rng.normal(0, 0.075, (size, 1)) * slip),
    )
    return Bands.of(xywh, faces.angles_deg + rng.normal(0, ANGLE_JITTER_DEG, (size, 3)) * slip)


def _clean_bands(
    rng: Generator, faces: LabelledEyes, bands: Bands, moved: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Return the bands, with some faces' eyes `moved`, and each one's gaze and closure."""
    step_px, middle = bands.width_px / BAND_PX[0], np.array(BAND_PX) / 2
    gaze, closed = np.einsum("nij,ni->nj", bands.axes, faces.gaze), faces.closed.copy()

    def in_band(points: np.ndarray) -> np.ndarray:
        flat = points.reshape(len(points), -1, 2) - bands.centre[:, None]
        return (flat @ bands.axes / step_px[:, None, None] + middle).reshape(points.shape)[moved]

    # Eyes mostly point near to where their head does, and so must these.
    glance = bands.facing * rng.uniform(0.3, 1, (len(faces), 1))
    glance = (glance + rng.normal(0, GLANCE_SPREAD, glance.shape)).clip(*MAX_GLANCE)[moved]
    shut = rng.random(len(glance)) < SHUT_SHARE
    gaze[moved] = np.where(shut[:, None], np.nan, glance)
    glance[shut] = 0, 2
    sources, lowered = sources_of_a_glance(in_band(faces.lids), in_band(faces.irises), glance)
    closed[moved] = ramp(lowered, 0.55, 0.9)
    pixels, maps = [], iter(sources.astype(np.float32))
    for image, centre, axes, step, is_moved in zip(
        faces.image, bands.centre, bands.axes, step_px, moved, strict=True
    ):
        if is_moved:
            to_image = np.c_[axes * step, centre - 0.5 - step * axes @ middle]
            x, y = cv2.split(cv2.transform(next(maps), to_image))
            pixels.append(cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))
        else:
            pixels.append(eyes.cut(image, centre, axes, step))
    return pixels, gaze, closed


def batch(
    rng: Generator, training_set: EyeTrainingSet, size: int = 128
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the bands, the way that each head faces, and the target.

    Bands that have a gaze come in pairs of one person. Rendered heads lie person by person.
    """
    kinds = rng.choice(len(SHARES), size // 2, p=list(SHARES.values())).repeat(2)
    drawn = np.array([training_set.chances[n].searchsorted(rng.random(), "right") for n in kinds])
    is_rendered, is_moved = kinds == 0, kinds == 1
    partner = drawn[::2] - is_rendered[::2] * rng.integers(1, 4, size // 2)
    drawn[1::2] = np.where((is_rendered | is_moved)[::2], partner, drawn[1::2])
    faces, scenes = training_set.faces[drawn], training_set.faces.image
    bands = _jittered(rng, faces)
    clean, gaze, closed = _clean_bands(rng, faces, bands, is_moved)
    hidden, mirrored = rng.random(size) < 0.06, (rng.random(size // 2) < 0.5).repeat(2)
    pixels, detail = [], np.empty((size, 2))
    for n, band in enumerate(clean):
        if hidden[n]:
            _hide_both(rng, band, scenes)
        elif rng.random() < 0.06:  # hair, or a hand, beside one eye
            beside = rng.choice([2, BAND_PX[0] - 2]), rng.uniform(0, BAND_PX[1])
            _cover(rng, band, [(beside, rng.uniform(15, 45, 2), 0)], _thing(rng, scenes))
        recorded = _degraded(rng, band)
        detail[n] = _detail_kept(band, recorded)
        pixels.append(cv2.flip(recorded, 1) if mirrored[n] else recorded)
    is_known = np.isfinite(gaze[:, 0])
    gaze = np.where((hidden | ~is_known)[:, None], bands.facing, gaze)
    flip = np.where(mirrored[:, None], (-1, 1), 1)
    clear = ramp(detail[:, 0], *DETAIL_KEPT) * ramp(detail[:, 1], *SHARPNESS)
    closed *= ~hidden
    target = Target(
        closed=closed,
        closed_weight=0.6 + 0.4 * clear,
        gaze_x=gaze[:, 0] * flip[:, 0],
        gaze_y=gaze[:, 1],
        gaze_weight=(0.4 + 0.6 * clear) * (1 - 0.8 * closed) * (is_known | hidden),
        readable=clear * faces.visible * ~hidden,
    )
    facing = (bands.facing * flip).astype(np.float32)
    return eyes.network_input(pixels), facing, np.stack(target, axis=1).astype(np.float32)


def _thing(rng: Generator, scenes: np.ndarray) -> np.ndarray:
    """Something that is no eye: a part of the foot of a portrait."""
    return augment.backdrop(rng, [scenes[rng.integers(len(scenes))][-28:]], BAND_PX[0], 4)[
        : BAND_PX[1]
    ]


def _cover(rng: Generator, band: np.ndarray, ovals: list[Any], thing: np.ndarray) -> None:
    mask = np.zeros_like(band)
    for centre, wh, slant in ovals:
        cv2.ellipse(mask, (tuple(map(float, centre)), tuple(wh), slant), 255, -1, cv2.LINE_AA)
    augment.blend(band, thing, cv2.blur(mask, (int(rng.integers(1, 4)),) * 2))


def _hide_both(rng: Generator, band: np.ndarray, scenes: np.ndarray) -> None:
    """Put on sunglasses that mirror the room, or hold something over the eyes."""
    thing = _thing(rng, scenes)
    irises = np.array(BAND_PX) / 2 + np.array([[-14, -2], [14, -2]]) + rng.normal(0, 1, 2)
    if rng.random() < 0.4:
        lens = rng.uniform((21, 14), (29, 23))
        dark = cv2.convertScaleAbs(thing, alpha=band.mean() / 255 * log_uniform(rng, 0.1, 1.2))
        _cover(rng, band, [(iris + np.array([0, 1.5]), lens, 0) for iris in irises], dark)
    else:
        if rng.random() < 0.5:  # a hand or an arm has the face's own tone
            thing = cv2.convertScaleAbs(thing, alpha=0.25, beta=band.mean() - 0.25 * thing.mean())
        oval = irises.mean(axis=0), rng.uniform((60, 20), (110, 50)), rng.normal(0, 6)
        _cover(rng, band, [oval], thing)


def _degraded(rng: Generator, band: np.ndarray) -> np.ndarray:
    """Spoil a band at the size that it had in the picture, then enlarge it as the job does."""
    if rng.random() < 0.15:  # a moving head, or a lens out of focus
        band = cv2.blur(band, tuple(rng.integers(1, 7, 2).tolist()))
    if rng.random() < 0.2:  # a lamp on one side
        shade = np.linspace(rng.uniform(0.25, 0.8), 1.15, BAND_PX[0])[:: rng.choice([-1, 1])]
        band = cv2.convertScaleAbs(band * shade)
    # The mean of two draws favours the middle sizes, where most viewers are.
    width = np.sqrt(log_uniform(rng, *RECORDED_PX) * log_uniform(rng, *RECORDED_PX))
    width = min(int(width), BAND_PX[0])
    small = augment.spoil(rng, boxes.resized(band, (width, width // 2)))
    if rng.random() < 0.3:  # video is compressed harder than a photograph
        small = augment.compressed(small, int(rng.integers(35, 85)))
    return cv2.resize(small, BAND_PX)


def _detail_kept(clean: np.ndarray, recorded: np.ndarray) -> tuple[float, float]:
    """Return how the bands' iris-sized features correlate, and the recorded ones' contrast."""
    first, second = (
        cv2.boxFilter(part, cv2.CV_32F, (3, 3)) - cv2.boxFilter(part, cv2.CV_32F, (5, 5))
        for part in (clean[8:24, 8:56], recorded[8:24, 8:56])
    )
    energy = np.vdot(first, first) * np.vdot(second, second)
    correlation = float(np.vdot(first, second) / np.sqrt(energy + 1e-3))
    spread = cv2.meanStdDev(recorded[8:24, 8:56])[1].item()
    return correlation, cv2.meanStdDev(second)[1].item() / (spread + 2)
