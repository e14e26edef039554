"""Seeded batches for the eye network: bands as a cheap camera and a jittery box give them.

Few photographs show lowered or closed eyes, and the teacher confuses both with narrow ones. A
warped copy differs from its original in the eyes alone, and by a known angle.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from hpe import boxes
from hpe.perception import eyes
from hpe.perception.eyes import BAND_PX, Bands
from hpe.training import augment
from hpe.training.augment import log_uniform
from hpe.training.eye_labels import IRISES, LabelledEyes, direction, ramp

UPPER_LIDS = (
    [33, 246, 161, 160, 159, 158, 157, 173, 133],
    [362, 398, 384, 385, 386, 387, 388, 466, 263],
)
LOWER_LIDS = (
    [33, 7, 163, 144, 145, 153, 154, 155, 133],
    [362, 382, 381, 380, 374, 373, 390, 249, 263],
)
OUTER_CORNERS = (33, 263)

# Lengths are in distances between the eyes' outer corners, which is about 90 mm.
EYEBALL_RADIUS = 12 / 90
LASHES = 0.02
LID_SKIN = 0.085
CHEEK_SKIN = 0.08
LOWER_LID_FOLLOWS = 0.3
"""The upper lid moves with the iris, and the lower by this share of that."""
CLOSED_SHARE = 0.3
LOWERED_DEG = (5, 40)

RECORDED_PX = (11, 96)
"""The range of a band's width in the camera's picture. A face is about 1.3 times as high."""
DETAIL_KEPT = (0.5, 0.78)
"""The correlation with the clean band's detail at which eyes start to be, and are, readable."""
SHARPNESS = (0.045, 0.08)
"""The same for that detail's share of the band's contrast, which blur and backlight lower."""
ANGLE_JITTER_DEG = (3.0, 4.0, 3.0)
WARPED_SHARE = 0.17


def _span(landmarks: np.ndarray) -> np.ndarray:
    left, right = (landmarks[..., corner, :] for corner in OUTER_CORNERS)
    return np.linalg.norm(right - left, axis=-1)


def lowered(image: np.ndarray, landmarks: np.ndarray, drop_px: float) -> np.ndarray:
    """Move the irises and upper lids of an upright face down. The lids stop when they meet."""
    span = float(_span(landmarks))
    source_x, source_y = np.meshgrid(*(np.arange(n, dtype=np.float32) for n in image.shape[::-1]))
    rows = np.arange(len(image))
    for upper_lid, lower_lid in zip(UPPER_LIDS, LOWER_LIDS, strict=True):
        # OpenCV counts from a pixel's centre.
        upper, lower = landmarks[upper_lid] - 0.5, landmarks[lower_lid] - 0.5
        columns = np.arange(max(0, int(upper[0, 0])), min(image.shape[1], int(upper[-1, 0]) + 2))
        tops, bottoms = np.interp(columns, *upper.T), np.interp(columns, *lower.T)
        openings = np.maximum(bottoms - tops, 0)
        drops = drop_px * openings / openings.max(initial=1e-3)
        drops = np.minimum(drops, openings / (1 - LOWER_LID_FOLLOWS))
        for x, top, opening, drop in zip(columns, tops, openings, drops, strict=True):
            lashes, brow = top - LASHES * span, top - (LASHES + LID_SKIN) * span
            bottom, cheek = top + opening, top + opening + CHEEK_SKIN * span
            edge = bottom + LOWER_LID_FOLLOWS * drop
            moves = [0, drop, drop, LOWER_LID_FOLLOWS * drop, 0]
            source_y[:, x] -= np.interp(rows, [brow, lashes + drop, edge, edge + 0.5, cheek], moves)
    return cv2.remap(image, source_x, source_y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def lowered_copies(rng: Generator, faces: LabelledEyes) -> LabelledEyes:
    """Return a copy, with lowered or closed eyes, of each upright face that looks into the lens."""
    upright = np.abs(faces.angles_deg[:, 2]) < 15
    faces = faces[(faces.at_lens > 0.75) & (faces.visible == 1) & upright]
    span = _span(faces.landmarks)
    tops, bottoms = (faces.landmarks[:, lids, 1] for lids in (UPPER_LIDS, LOWER_LIDS))
    closing_px = (bottoms - tops).max(axis=2).mean(axis=1) / (1 - LOWER_LID_FOLLOWS)
    down_deg = rng.uniform(*LOWERED_DEG, len(faces))
    drop_px = EYEBALL_RADIUS * span * np.sin(np.radians(down_deg))
    shut = rng.random(len(faces)) < CLOSED_SHARE
    drop_px[shut], down_deg[shut] = 1.5 * closing_px[shut], 28
    images = map(lowered, faces.image, faces.landmarks, drop_px)
    return replace(
        faces,
        image=np.fromiter(images, object, len(faces)),
        closed=ramp(drop_px / closing_px, 0.55, 0.9),
        gaze=direction(np.c_[np.zeros(len(faces)), -down_deg])[:, :2],
        at_lens=np.zeros(len(faces)),
    )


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
    cumulative_share: np.ndarray
    scenes: list[np.ndarray]

    @classmethod
    def of(
        cls, real: LabelledEyes, warped: LabelledEyes, scenes: list[np.ndarray]
    ) -> "EyeTrainingSet":
        """Draw the rare cases more often: closed, lowered, and at the lens with a tilted head."""
        down = ramp(real.gaze[:, 1], 0.15, 0.35) * ramp(np.abs(real.gaze[:, 0]), 0.6, 0.3)
        tilted = real.at_lens * ramp(np.abs(real.angles_deg[:, 1] + 4), 8, 16)
        weight = 0.5 + real.visible * (0.5 + 4 * real.closed**2 + 1.5 * down + 2 * tilted)
        shares = np.r_[
            (1 - WARPED_SHARE) * weight / weight.sum(),
            np.full(len(warped), WARPED_SHARE / max(len(warped), 1)),
        ]
        return cls(real + warped, np.cumsum(shares / shares.sum()), scenes)


def batch(
    rng: Generator, training_set: EyeTrainingSet, size: int = 128
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the bands, the way that each head faces, and the target."""
    faces = training_set.faces[
        np.searchsorted(training_set.cumulative_share[:-1], rng.random(size))
    ]
    slip = np.where(rng.random((size, 1)) < 0.2, 1.8, 1)
    wh = faces.xywh[:, 2:]
    xywh = boxes.from_centres(
        boxes.centres(faces.xywh) + rng.normal(0, 0.022, (size, 2)) * slip * wh[:, 1:],
        wh * np.exp(rng.normal(0, 0.06, (size, 1)) * slip),
    )
    bands = Bands.of(xywh, faces.angles_deg + rng.normal(0, ANGLE_JITTER_DEG, (size, 3)) * slip)
    step_px = bands.width_px / BAND_PX[0]
    irises = (faces.landmarks[:, IRISES] - bands.centre[:, None]) @ bands.axes
    irises = irises / step_px[:, None, None] + np.array(BAND_PX) / 2
    hidden, mirrored = rng.random(size) < 0.06, rng.random(size) < 0.5
    pixels, detail = [], np.empty((size, 2))
    for n, image in enumerate(faces.image):
        band = eyes.cut(image, bands.centre[n], bands.axes[n], step_px[n])
        if hidden[n]:
            _hide_both(rng, band, irises[n], training_set.scenes)
        elif rng.random() < 0.06:  # hair, or a hand, beside one eye
            beside = rng.choice([2, BAND_PX[0] - 2]), rng.uniform(0, BAND_PX[1])
            _cover(
                rng, band, [(beside, rng.uniform(15, 45, 2), 0)], _thing(rng, training_set.scenes)
            )
        recorded = _degraded(rng, band)
        detail[n] = _detail_kept(band, recorded)
        pixels.append(cv2.flip(recorded, 1) if mirrored[n] else recorded)
    gaze = np.where(hidden[:, None], bands.facing, np.einsum("nij,ni->nj", bands.axes, faces.gaze))
    flip = np.where(mirrored[:, None], (-1, 1), 1)
    clear = ramp(detail[:, 0], *DETAIL_KEPT) * ramp(detail[:, 1], *SHARPNESS)
    closed = faces.closed * ~hidden
    target = Target(
        closed=closed,
        closed_weight=0.6 + 0.4 * clear,
        gaze_x=gaze[:, 0] * flip[:, 0],
        gaze_y=gaze[:, 1],
        gaze_weight=(0.4 + 0.6 * clear) * (1 - 0.5 * closed),
        readable=clear * faces.visible * ~hidden,
    )
    facing = (bands.facing * flip).astype(np.float32)
    return eyes.network_input(pixels), facing, np.stack(target, axis=1).astype(np.float32)


def _thing(rng: Generator, scenes: list[np.ndarray]) -> np.ndarray:
    return augment.backdrop(rng, scenes, BAND_PX[0], 4)[: BAND_PX[1]]


def _cover(rng: Generator, band: np.ndarray, ovals: list[Any], thing: np.ndarray) -> None:
    mask = np.zeros_like(band)
    for centre, wh, slant in ovals:
        cv2.ellipse(mask, (tuple(map(float, centre)), tuple(wh), slant), 255, -1, cv2.LINE_AA)
    augment.blend(band, thing, cv2.blur(mask, (int(rng.integers(1, 4)),) * 2))


def _hide_both(
    rng: Generator, band: np.ndarray, irises: np.ndarray, scenes: list[np.ndarray]
) -> None:
    """Put on sunglasses that mirror the room, or hold something over the eyes."""
    thing = _thing(rng, scenes)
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
