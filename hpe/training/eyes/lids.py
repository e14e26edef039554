"""Lower or close the eyes of people who look into the lens, by warping their lids.

Few photographs show lowered or closed eyes, and the teacher confuses both with narrow ones. A
warped copy differs from its original in the eyes alone, and by a known angle.
"""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from hpe.training.eyes.labelling import LabelledEyes, direction, ramp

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
