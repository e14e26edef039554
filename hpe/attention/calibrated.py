"""Measure how far a viewer's gaze is from where the geometry puts the screen.

Directions are (azimuth, elevation) in degrees, with the signs of yaw and pitch. They are read from
the face's own crop, so looking into the camera is (0, 0) from any seat.
"""

import math

import numpy as np
from scipy.ndimage import gaussian_filter1d

from hpe import angles
from hpe.attention.departure import Departure
from hpe.attention.parameters import EYES, SCREEN
from hpe.attention.session import SampleGrid, SessionFaces
from hpe.schemas.arrow import runs
from hpe.schemas.settings import Attention


def _direction(angles_deg: np.ndarray) -> np.ndarray:
    x, y, z = angles.to_matrix(angles_deg)[:, :, 2].T
    return np.degrees(np.column_stack([np.arctan2(-x, z), np.arcsin(np.clip(-y, -1, 1))]))


def _gaze(faces: SessionFaces) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the head's direction, the gaze's, and how far the eyes are trusted, from 0 to 1."""
    head = _direction(faces.angles_deg)
    eyes = _direction(np.column_stack([np.nan_to_num(faces.gaze_deg), np.zeros(len(faces))]))
    # The eyes' turn in the head is shrunk by its error, as a noisy measurement should be.
    trust = 1 / (1 + (faces.gaze_error_deg / EYES.usual_turn_deg) ** 2)
    trust = np.where(faces.eyes_readable >= EYES.min_readable, trust, 0)
    return head, head + trust[:, None] * (eyes - head), trust


def _focal_px(grid: SampleGrid, settings: Attention) -> float:
    return grid.frame_size[0] / 2 / math.tan(math.radians(settings.camera_fov_deg / 2))


def _screen(
    faces: SessionFaces, grid: SampleGrid, settings: Attention
) -> tuple[np.ndarray, np.ndarray]:
    """Return the direction of the screen's centre from each face, and half the screen's size."""
    distance_m = _focal_px(grid, settings) * SCREEN.face_height_m / faces.size[:, None]
    offset_m = np.array([settings.camera_right_m, settings.camera_above_m])
    half_m = np.array([settings.screen_width_m, settings.screen_height_m]) / 2
    viewing_m = np.maximum(distance_m, half_m[0] / np.tan(np.radians(SCREEN.max_half_width_deg)))
    return -np.degrees(np.arctan(offset_m / distance_m)), np.degrees(np.arctan(half_m / viewing_m))


def _seats(faces: SessionFaces) -> list[np.ndarray]:
    """Group a viewer's rows by where they were, since a bias changes with the seat."""
    seats, left, centre = [], np.arange(len(faces)), faces.centre
    squares = np.floor(centre / np.median(faces.size)) @ (1, 1j)
    while len(left):
        values, counts = np.unique(squares[left], return_counts=True)
        core = squares[left] == values[counts.argmax()]
        apart = np.linalg.norm(centre[left] - centre[left[core]].mean(axis=0), axis=1)
        own = core | (apart <= SCREEN.seat_faces * np.median(faces.size[left[core]]))
        seats.append(left[own])
        left = left[~own]
    return seats


def _resting_deg(values: np.ndarray, low: float, high: float, min_count: float) -> float:
    """Return the commonest direction between two limits, or 0 if none is held for long enough."""
    centres = np.arange(np.floor(low), high + 1)
    counts = np.histogram(values, np.append(centres, centres[-1] + 1) - 1 / 2)[0]
    if counts.sum() < min_count:
        return 0.0
    density = gaussian_filter1d(counts.astype(float), SCREEN.resting_spread_deg, mode="constant")
    return float(centres[(density * np.exp(-((centres / SCREEN.usual_rise_deg) ** 2))).argmax()])


def _bias(offsets: np.ndarray, step_s: float) -> np.ndarray:
    """Return where one seat's looks at the screen read, from `offsets` with open eyes.

    Phones and laps lie below the screen, so the bias may fall only a little however long a
    direction is held. Nothing rivals the screen above it, so there the bias may go further.
    """
    min_count = max(SCREEN.min_learning_s / step_s, SCREEN.min_learning_share * len(offsets))
    azimuth, elevation = offsets[np.abs(offsets[:, 0]) < SCREEN.ahead_deg].T
    up = _resting_deg(elevation, -SCREEN.lowest_resting_deg, SCREEN.max_rise_deg, min_count)
    level = azimuth[
        (np.abs(elevation - up) < SCREEN.lowest_resting_deg)
        & (np.abs(azimuth) < SCREEN.straight_deg)
    ]
    across = float(np.median(level)) if len(level) >= min_count else 0.0
    most = SCREEN.max_sideways_deg
    return np.array([np.clip(across, -most, most), max(up, -SCREEN.max_fall_deg)])


def _distance(
    offsets: np.ndarray, roll_deg: np.ndarray, reach: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distance in tolerances, and whether it is mostly downwards."""
    # A lying head turns and nods about its own axes, and not the room's.
    roll = np.radians(np.where(np.abs(roll_deg) > SCREEN.lying_roll_deg, roll_deg, 0))
    turned = (offsets @ (1, 1j)) * np.exp(-1j * roll)
    sideways = np.abs(turned.real) / reach[:, 0]
    vertical = np.maximum(-turned.imag, turned.imag / SCREEN.upward_factor) / reach[:, 1]
    distance = np.linalg.norm([sideways, vertical], SCREEN.corner_power, axis=0)
    return distance, (vertical > sideways) & (turned.imag < 0)


def _without_blinks(faces: SessionFaces, step_s: float) -> tuple[np.ndarray, np.ndarray]:
    """Flag closed eyes, and return the row that stands for each: for a blink, one beside it."""
    closed = (faces.eyes_closed >= EYES.min_closed) & (faces.eyes_readable >= EYES.min_readable)
    stand_in = np.arange(len(faces))
    for start, end in runs(closed):
        beside = start - 1 if start else end
        length_s = faces.t_s[end - 1] - faces.t_s[start] + step_s
        if length_s <= EYES.max_blink_s and beside < len(faces):
            near = abs(faces.sample[beside] - faces.sample[start]) <= end - start
            stand_in[start:end] = beside if near else stand_in[start:end]
    return closed[stand_in], stand_in


def departure(viewer: SessionFaces, grid: SampleGrid, settings: Attention) -> Departure:
    closed, stand_in = _without_blinks(viewer, grid.step_s)
    faces = viewer[stand_in]
    head, gaze, trust = _gaze(faces)
    screen, half_screen = _screen(faces, grid, settings)
    off_axis = (faces.centre[:, 0] - grid.frame_size[0] / 2) / _focal_px(grid, settings)
    screen[:, 0] -= (1 - trust) * SCREEN.edge_seat_share * np.degrees(np.arctan(off_axis))
    for seat in _seats(faces):
        # A head that is held chin up has a bias of its own, which the eyes make up for.
        for rows in seat[trust[seat] > 0], seat[trust[seat] == 0]:
            screen[rows] += _bias((gaze - screen)[rows[~closed[rows]]], grid.step_s)
    # A head covers only part of a look across the screen, and may stop well short of its edge.
    tolerance = np.array([settings.yaw_tolerance_deg, settings.pitch_tolerance_deg])
    head_reach = tolerance + SCREEN.head_share * half_screen
    gaze_reach = tolerance * SCREEN.gaze_tolerance_share + half_screen
    reach = head_reach + trust[:, None] * (gaze_reach - head_reach)
    distance, downwards = _distance(gaze - screen, faces.angles_deg[:, 2], reach)
    head_distance, head_downwards = _distance(head - screen, faces.angles_deg[:, 2], head_reach)
    head_down = head_downwards & (head_distance >= 1)
    by_eyes = (closed | downwards) & ~head_down & ((head_distance < 1) | (distance < 1))
    return Departure(np.where(closed, np.inf, distance), downwards | head_down, by_eyes, trust == 0)


def resting_offset_deg(viewers: list[SessionFaces], grid: SampleGrid, settings: Attention) -> float:
    """Return how far above the stated screen the viewers mostly look, when they look ahead."""
    rises_deg = np.empty(0)
    for faces in (rows[rows.seen & ~(rows.eyes_closed >= EYES.min_closed)] for rows in viewers):
        across, up = (_gaze(faces)[1] - _screen(faces, grid, settings)[0]).T
        rises_deg = np.append(rises_deg, up[np.abs(across) < SCREEN.ahead_deg])
    enough = len(rises_deg) * grid.step_s >= SCREEN.min_learning_s
    return float(np.quantile(rises_deg, SCREEN.resting_quantile)) if enough else np.nan
