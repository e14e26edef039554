"""Whether a viewer's gaze, given its stated error, falls on the screen.

Directions are (azimuth, elevation) in degrees, with the signs of yaw and pitch. They are read from
the face's own crop, so looking into the camera is (0, 0) from any seat.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from hpe.schemas.arrow import runs
from hpe.schemas.settings import Attention
from hpe.viewers.parameters import EYES, PLACING, SCREEN
from hpe.viewers.session import SampleGrid, SessionFaces

_USUAL_TOLERANCE_DEG = Attention().yaw_tolerance_deg, Attention().pitch_tolerance_deg


class Departure(NamedTuple):
    """What an attention rule says of one viewer, with a row for each face that was seen."""

    distance: np.ndarray
    """From the screen, where 1 is the tolerance. Infinite while the eyes are closed."""
    downwards: np.ndarray
    by_eyes: np.ndarray
    """Whether the eyes are closed or lowered while the head faces the screen."""
    head_only: np.ndarray
    """Whether the eyes were not used."""


def _direction(angles_deg: np.ndarray) -> np.ndarray:
    yaw, pitch = np.radians(angles_deg[:, :2]).T
    azimuth = np.arctan2(np.sin(yaw), np.cos(yaw) * np.cos(pitch))
    return np.degrees(np.column_stack([azimuth, np.arcsin(np.cos(yaw) * np.sin(pitch))]))


class Sight(NamedTuple):
    """Parallel arrays for one viewer's faces. Directions are from the stated screen's centre."""

    head: np.ndarray
    gaze: np.ndarray
    """The head's direction, where there are no `eyes` to read."""
    eyes: np.ndarray
    distance_m: np.ndarray

    @classmethod
    def of(cls, faces: SessionFaces, grid: SampleGrid, settings: Attention) -> "Sight":
        half_width_px = grid.frame_size[0] / 2
        focal_px = half_width_px / math.tan(math.radians(settings.camera_fov_deg / 2))
        distance_m = focal_px * SCREEN.face_height_m / faces.size[:, None]
        camera_m = np.array([settings.camera_right_m, settings.camera_above_m], np.float32)
        screen = -np.degrees(np.arctan(camera_m / distance_m))
        head = _direction(faces.angles_deg) - screen
        off_axis = np.degrees(np.arctan((faces.centre[:, 0] - half_width_px) / focal_px))
        head[:, 0] += SCREEN.edge_seat_share * off_axis
        eyes = faces.eyes_readable >= EYES.min_glimpsed
        gaze = np.where(eyes[:, None], _direction(faces.gaze_deg) - screen, head)
        return cls(head, gaze, eyes, distance_m)


def _seats(faces: SessionFaces) -> list[np.ndarray]:
    """Group a viewer's rows by where they were, since a bias changes with the seat."""
    seats, left, centre = [], np.arange(len(faces)), faces.centre
    squares = np.floor(centre / np.median(faces.size)) @ (1, 1j)
    while len(left):
        values, counts = np.unique(squares[left], return_counts=True)
        core = squares[left] == values[counts.argmax()]
        apart = np.linalg.norm(centre[left] - centre[left[core]].mean(axis=0), axis=1)
        near = core | (apart <= SCREEN.seat_faces * np.median(faces.size[left[core]]))
        seats.append(left[near])
        left = left[~near]
    return seats


def _near(looks: np.ndarray, centre: np.ndarray) -> np.ndarray:
    return np.exp(-(((looks - centre) / SCREEN.resting_spread_deg) ** 2).sum(axis=1) / 2)


def _resting(looks: np.ndarray, elevation: float) -> tuple[np.ndarray, float]:
    """Climb from this elevation to the nearest peak of the looks. Return it, and its share."""
    looks, centre = looks[:: len(looks) // 2000 + 1], np.array([0, elevation], float)
    for _ in range(25):
        weights = _near(looks, centre)
        centre = (weights @ looks + 1e-9 * centre) / (weights.sum() + 1e-9)
    return centre, float(weights.mean())


def _bias(looks: np.ndarray, heads: np.ndarray, step_s: float) -> np.ndarray:
    """Return where one seat's looks at the screen read.

    Phones, laps and neighbours lie below and beside the screen, so a peak there teaches nothing,
    however long it is held. Nothing rivals the screen above it, so there a bias may go further.
    Under a level head it may also go a little further down, since most cameras stand on top of
    their screen.
    """
    length_s, bias, least = len(looks) * step_s, np.zeros(2), np.inf
    for start in SCREEN.starts_deg if length_s >= SCREEN.min_learning_s else ():
        (across, up), share = peak = _resting(looks, start)
        if share < SCREEN.min_learning_share:
            continue
        head_up = np.average(heads[:, 1], 0, _near(looks, peak[0]))
        aside = abs(across) / SCREEN.max_bias_deg
        drop_deg = SCREEN.max_drop_deg if -head_up < SCREEN.max_bias_deg else SCREEN.max_bias_deg
        # Of two peaks the higher is likelier, so a fall counts three times as much as a rise.
        size = max(aside, max(up, -3 * up) / SCREEN.max_rise_deg)
        if aside <= 1 and -drop_deg <= up <= SCREEN.max_rise_deg and size <= least:
            learnt = SCREEN.learnt_share, SCREEN.learnt_rise if up > 0 else SCREEN.learnt_share
            bias, least = peak[0] * learnt, size
    return bias


def _distance(
    offsets: np.ndarray, half_screen: np.ndarray, error: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a distance that is 1 at even odds of watching, and whether it is mostly downwards.

    Looks at the screen are spread over it, and blurred by the error. Others fall anywhere.
    """

    def log_chance(offset: np.ndarray | float) -> np.ndarray:
        within, beyond = (log_ndtr((edge - offset) / error) for edge in (half_screen, -half_screen))
        return within + np.log(-np.expm1(beyond - within) + 1e-12)

    sideways, vertical = (log_chance(0) - log_chance(np.abs(offsets))).clip(0).T
    distance = np.sqrt((sideways + vertical) / math.log(SCREEN.odds_at_centre))
    return distance, (vertical > sideways) & (offsets[:, 1] < 0)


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
    head, gaze, eyes, distance_m = (part[stand_in] for part in Sight.of(viewer, grid, settings))
    # Lids droop towards the chin, so someone who lies on their side is judged about their own axes.
    upright = np.exp(1j * np.pi / 2 * np.round(viewer.angles_deg[stand_in, 2] / 90).clip(-1, 1))
    head, gaze = (
        np.column_stack([z.real, z.imag])
        for z in (part @ (1, 1j) / upright for part in (head, gaze))
    )
    for seat in _seats(viewer):
        # A head that is held chin up has a bias of its own, which the eyes make up for.
        for rows in seat[eyes[seat]], seat[~eyes[seat]]:
            awake = rows[~closed[rows]]
            gaze[rows] -= _bias(gaze[awake], head[awake], grid.step_s)
    half_m = np.array([settings.screen_width_m, settings.screen_height_m]) / 2
    viewing_m = np.maximum(distance_m, half_m[0] / np.tan(np.radians(SCREEN.max_half_width_deg)))
    half_screen = np.degrees(np.arctan(half_m / viewing_m))
    tolerance = np.array([settings.yaw_tolerance_deg, settings.pitch_tolerance_deg])
    # A head covers only part of a look across the screen, and the eyes add what cannot be seen.
    of_head = half_screen * SCREEN.head_share, tolerance / SCREEN.errors_in_a_tolerance
    stated = viewer.gaze_error_deg[stand_in, None] / SCREEN.head_error_deg
    # What a user adds to a tolerance widens the limit for every gaze alike.
    usual = np.minimum(tolerance, _USUAL_TOLERANCE_DEG) / SCREEN.errors_in_a_tolerance
    of_gaze = half_screen, of_head[1] - usual * (1 - stated.clip(SCREEN.least_error_share, 1))
    chosen = (np.where(eyes[:, None], *pair) for pair in zip(of_gaze, of_head, strict=True))
    distance, downwards = _distance(gaze, *chosen)
    head_distance, head_downwards = _distance(head, *of_head)
    head_down = head_downwards & (head_distance >= 1)
    by_eyes = (closed | downwards) & ~head_down & ((head_distance < 1) | (distance < 1))
    head_only = ~(viewer.eyes_readable[stand_in] >= EYES.min_readable)
    return Departure(np.where(closed, np.inf, distance), downwards | head_down, by_eyes, head_only)


def _awake(faces: SessionFaces) -> SessionFaces:
    return faces[faces.seen & ~(faces.eyes_closed >= EYES.min_closed)]


def placed(viewers: list[SessionFaces], grid: SampleGrid, settings: Attention) -> Attention | None:
    """Return the settings with the screen where the viewers show it to be, or None if in doubt.

    Under a high camera, nobody looks at the stated screen. Each rests their gaze lower, with their
    eyes level in their head, and those looks meet on the wall. Looks at laptops do neither.
    """
    if settings.camera_above_m or settings.camera_right_m:
        return settings
    landings_m, resting_s = [], 0.0
    for faces in (rows for rows in map(_awake, viewers) if len(rows)):
        sight = Sight.of(faces, grid, settings)
        for seat in _seats(faces):
            head, gaze, eyes, distance_m = (part[seat] for part in sight)
            if len(seat) * grid.step_s < PLACING.min_seated_s:
                continue
            if _near(gaze, np.zeros(2)).mean() >= PLACING.max_share_at_stated:
                return settings
            peak, share = _resting(gaze, -PLACING.start_deg)
            there = eyes & (_near(gaze, peak) > 1 / 2)
            if share < PLACING.min_share or there.mean() < share / 2:
                continue
            landing_m = np.median(distance_m) * np.tan(np.radians(peak))
            is_level = np.median((gaze - head)[there, 1]) > -PLACING.max_eyes_lowered_deg
            is_below = SCREEN.max_bias_deg < -peak[1] < PLACING.max_fall_deg
            if is_level and is_below and (np.abs(landing_m) < PLACING.max_offset_m).all():
                landings_m.append(landing_m)
                resting_s += len(seat) * grid.step_s * (-peak[1] > SCREEN.max_drop_deg)
    if len(landings_m) > 1 and np.ptp(landings_m, axis=0).max() <= PLACING.meeting_m:
        return settings.model_copy(update={"camera_above_m": -np.mean(landings_m, axis=0)[1]})
    return None if resting_s >= PLACING.min_doubt_s else settings


def resting_offset_deg(viewers: list[SessionFaces], grid: SampleGrid, settings: Attention) -> float:
    """Return how far above the stated screen the viewers mostly look, when they look ahead."""
    rises_deg = np.empty(0)
    for faces in map(_awake, viewers):
        across, up = Sight.of(faces, grid, settings).gaze.T
        rises_deg = np.append(rises_deg, up[np.abs(across) < SCREEN.ahead_deg])
    enough = len(rises_deg) * grid.step_s >= SCREEN.min_learning_s
    return float(np.quantile(rises_deg, SCREEN.resting_quantile)) if enough else np.nan
