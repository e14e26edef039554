"""Learn where the screen is for each viewer, and measure how far their head points from it.

Directions are (azimuth, elevation) of the nose in degrees, with the signs of yaw and pitch. A pose
is read from the face's own crop, so facing the camera reads as (0, 0) from any seat.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from hpe import angles
from hpe.attention.session import SampleGrid, SessionFaces
from hpe.schemas.settings import Attention

FACE_HEIGHT_M = 0.19
HEAD_SHARE = np.array([0.5, 0.25])
"""Of a look across the screen, and of one down it; the eyes do the rest."""
MAX_SCREEN_HALF_DEG = 13
"""Someone very near the camera is not taken to be as near to a large screen."""
UPWARD_FACTOR = 1.6
"""Phones are below the screen and little is above it, so the tolerance upwards is wider."""

POWER = 2.5
"""The tolerated directions lie between an ellipse and a rectangle."""

SEAT_FACES = 1.5
LYING_ROLL_DEG = 50
MIN_LEARNING_S = 2.0
ENOUGH_SHARE = 0.15
"""Holding a level for more of the time than this is no further sign that it is the screen's."""
MIN_SHARE = 0.04
LOWEST_DEG, HIGHEST_DEG = -19, 35
"""A level further below the geometry's is a lap or a phone, unless the seat's horizon is there."""
BELOW_ROOM_DEG, ABOVE_ROOM_DEG = 11, 28
LOWEST_WITH_HORIZON_DEG, BELOW_HORIZON_DEG = -28, 11
LOOK_ASIDE_DEG, MIN_ASIDE_S = 35, 1.0
TRUST_S = (10.0, 35.0)
"""A head that is lowered or turned for seconds is reading or talking. Only one that keeps coming
back there shows how the camera or the seat stands, so trust grows from none to full over these."""
SIDEWAYS_DEG, AHEAD_DEG = 10, 22

LEVELS_DEG = np.arange(-45.0, 46)
"""Elevations, from where the geometry puts the screen."""
_PLAUSIBLE = np.exp(-0.5 * (LEVELS_DEG / np.where(LEVELS_DEG < 0, 16, 34)) ** 2)


@dataclass(frozen=True)
class Seat:
    """One viewer's rows in one place and posture."""

    rows: np.ndarray
    screen_deg: np.ndarray
    """Where the geometry puts the screen."""
    half_screen_deg: np.ndarray
    offsets_deg: np.ndarray
    """Each row's direction, from `screen_deg`."""
    bearing_deg: float
    """From the camera's axis. At the picture's edge, the eyes do part of the turn to the screen."""
    horizon_deg: float
    """The level at which the head looks about the room; NaN if it never does."""
    seconds: float

    @property
    def trust(self) -> float:
        return float(np.interp(self.seconds, TRUST_S, (0, 1)))


def _directions(rotations: np.ndarray) -> np.ndarray:
    x, y, z = rotations[:, :, 2].T
    return np.degrees(np.column_stack([np.arctan2(-x, z), np.arcsin(np.clip(-y, -1, 1))]))


def seats(viewer: SessionFaces, grid: SampleGrid, settings: Attention) -> list[Seat]:
    """Split a viewer's seen rows by where, and which way up, they were; the longest held first."""
    width = grid.frame_size[0]
    focal_px = width / 2 / np.tan(np.radians(settings.camera_fov_deg / 2))
    directions = _directions(angles.to_matrix(viewer.angles_deg))
    centre, size = viewer.centre, viewer.size
    posture = np.sign(viewer.angles_deg[:, 2]) * (np.abs(viewer.angles_deg[:, 2]) > LYING_ROLL_DEG)
    square = np.floor(centre / np.median(size)).astype(int) @ (1, 10_000) * 3 + posture
    found = []
    left = np.arange(len(viewer))
    while len(left):
        squares, counts = np.unique(square[left], return_counts=True)
        core = left[square[left] == squares[counts.argmax()]]
        place, face_px = centre[core].mean(axis=0), np.median(size[core])
        near = np.linalg.norm(centre[left] - place, axis=1) <= SEAT_FACES * face_px
        own = (near & (posture[left] == posture[core[0]])) | (square[left] == square[core[0]])
        rows, left = left[own], left[~own]
        distance_m = focal_px * FACE_HEIGHT_M / face_px
        offset_m = np.array([settings.camera_right_m, settings.camera_above_m])
        extent_m = np.array([settings.screen_width_m, settings.screen_height_m])
        viewing_m = max(distance_m, extent_m[0] / 2 / np.tan(np.radians(MAX_SCREEN_HALF_DEG)))
        screen = -np.degrees(np.arctan(offset_m / distance_m))
        half = HEAD_SHARE * np.degrees(np.arctan(extent_m / 2 / viewing_m))
        bearing = float(np.degrees(np.arctan((place[0] - width / 2) / focal_px)))
        offsets = directions[rows] - screen
        aside = viewer.angles_deg[rows[np.abs(offsets[:, 0]) > LOOK_ASIDE_DEG], 1] - screen[1]
        horizon = np.percentile(aside, 85) if len(aside) * grid.step_s >= MIN_ASIDE_S else np.nan
        found.append(Seat(rows, screen, half, offsets, bearing, horizon, len(rows) * grid.step_s))
    return found


def _near_horizon(seat: Seat) -> np.ndarray:
    """A high camera lowers every pose alike; a phone lowers only those that point ahead."""
    return np.maximum(seat.horizon_deg - BELOW_HORIZON_DEG, LOWEST_WITH_HORIZON_DEG) <= LEVELS_DEG


def _support(seat: Seat, settings: Attention) -> np.ndarray:
    """Return, for each level, 0 to 1: whether the head rests there while it points ahead."""
    azimuth, elevation = seat.offsets_deg.T
    ahead = np.abs(azimuth - _screen_azimuth(seat, seat.offsets_deg)) < settings.yaw_tolerance_deg
    counts = np.histogram(elevation[ahead], np.append(LEVELS_DEG, LEVELS_DEG[-1] + 1) - 0.5)[0]
    # Scaled so that a level held all the time has a share of 1.
    share = (
        gaussian_filter1d(counts / len(azimuth), 3.5, mode="constant") * 3.5 * np.sqrt(2 * np.pi)
    )
    peak = (share >= np.roll(share, 1)) & (share > np.roll(share, -1)) & (share >= MIN_SHARE)
    peak &= ((LEVELS_DEG >= LOWEST_DEG) | _near_horizon(seat)) & (LEVELS_DEG <= HIGHEST_DEG)
    strength = 0.7 * np.minimum(share / ENOUGH_SHARE, 1) + 0.3 * share
    strength[seat.horizon_deg - 2 * BELOW_HORIZON_DEG > LEVELS_DEG] /= 2
    return peak * strength * (seat.seconds >= MIN_LEARNING_S)


def _screen_azimuth(seat: Seat, offsets_deg: np.ndarray) -> float:
    """Shift to the middle of the looks ahead, within what the seat can explain."""
    reach = np.sqrt(seat.trust) * (SIDEWAYS_DEG + HEAD_SHARE[0] * abs(seat.bearing_deg))
    azimuth = 0.0
    if (np.abs(offsets_deg[:, 0]) < AHEAD_DEG).sum() < MIN_SHARE * len(seat.rows):
        azimuth = -seat.trust * HEAD_SHARE[0] * seat.bearing_deg  # halfway to where the sofa faces
    for _ in range(5):
        near = offsets_deg[np.abs(offsets_deg[:, 0] - azimuth) < AHEAD_DEG, 0]
        if len(near) < MIN_SHARE * len(seat.rows) or seat.seconds < MIN_LEARNING_S:
            break
        azimuth = float(np.clip(np.median(near), -reach, reach))
    return azimuth


def _lowest_deg(trust: float) -> float:
    return float(np.interp(trust, (0, 1), (0, LOWEST_WITH_HORIZON_DEG)))


def evidence(room: list[Seat], settings: Attention) -> np.ndarray:
    """Return how strongly a session's viewers point to each level as the screen's."""
    total = np.zeros(len(LEVELS_DEG))
    longest_s = max((seat.seconds for seat in room), default=0)
    for seat in room:
        weight = min(1, seat.seconds / min(longest_s / 3, 60))
        # People hold their heads differently, so levels several degrees apart agree.
        spread = np.exp(-0.5 * ((LEVELS_DEG[:, None] - LEVELS_DEG) / 6) ** 2)
        support = _support(seat, settings) * (_lowest_deg(seat.trust) <= LEVELS_DEG)
        total += weight * (spread * support).max(axis=1)
    return total


def room_level(session_evidence: np.ndarray, other_sessions: np.ndarray) -> float:
    """Return the screen's level in this room. Where nobody shows it, the geometry stands."""
    score = (session_evidence + other_sessions) * _PLAUSIBLE
    return float(LEVELS_DEG[score.argmax()]) if score.max() > 0.05 else 0.0


def screen_direction(seat: Seat, level_deg: float, settings: Attention) -> np.ndarray:
    """Take the seat's own resting level if it is near the room's, and otherwise the room's."""
    apart = LEVELS_DEG - level_deg
    allowed = ((apart >= -BELOW_ROOM_DEG) | _near_horizon(seat)) & (apart <= ABOVE_ROOM_DEG)
    score = _support(seat, settings) * allowed * np.exp(-0.5 * (apart / 14) ** 2)
    elevation = float(LEVELS_DEG[score.argmax()]) if score.any() else level_deg
    elevation = max(elevation, min(level_deg, _lowest_deg(seat.trust)))
    level = np.abs(seat.offsets_deg[:, 1] - elevation) < settings.pitch_tolerance_deg
    return seat.screen_deg + np.array([_screen_azimuth(seat, seat.offsets_deg[level]), elevation])


def departure(
    viewer: SessionFaces, own_seats: list[Seat], level_deg: float, settings: Attention
) -> tuple[np.ndarray, np.ndarray]:
    """Return how far each pose is from the screen (1 is the tolerance), and whether downwards."""
    distance, downwards = np.zeros(len(viewer)), np.zeros(len(viewer), bool)
    tolerance = np.array([settings.yaw_tolerance_deg, settings.pitch_tolerance_deg])
    for seat in own_seats:
        azimuth, elevation = screen_direction(seat, level_deg, settings)
        to_screen = angles.about_axis(1, -azimuth) @ angles.about_axis(0, elevation)
        relative = to_screen.T @ angles.to_matrix(viewer.angles_deg[seat.rows])
        across, up = _directions(relative).T
        # A lying head turns and nods about its own axes, and not the room's.
        roll = np.radians(np.median(viewer.angles_deg[seat.rows, 2]))
        if abs(roll) > np.radians(LYING_ROLL_DEG):
            cosine, sine = np.cos(roll), np.sin(roll)
            across, up = cosine * across + sine * up, cosine * up - sine * across
        reach = tolerance + seat.half_screen_deg
        sideways, vertical = (
            np.abs(across) / reach[0],
            np.maximum(-up, up / UPWARD_FACTOR) / reach[1],
        )
        distance[seat.rows] = (sideways**POWER + vertical**POWER) ** (1 / POWER)
        downwards[seat.rows] = (vertical > sideways) & (up < 0)
    return distance, downwards


def departures(
    viewers: list[SessionFaces], grid: SampleGrid, settings: Attention, other_sessions: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    each = [seats(rows, grid, settings) for rows in viewers]
    level = room_level(evidence([seat for own in each for seat in own], settings), other_sessions)
    return [departure(*pair, level, settings) for pair in zip(viewers, each, strict=True)]
