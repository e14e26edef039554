"""Colours and patterns for cloth, wood, walls and pictures. A texture is 8-bit RGB."""

import colorsys

import cv2
import numpy as np
from numpy.random import Generator

SIDE = 256
_Y, _X = np.mgrid[:SIDE, :SIDE] / SIDE


def encoded(linear: np.ndarray) -> np.ndarray:
    """Textures and the sensor have a gamma of 2, which is close to sRGB's and cheap to undo."""
    return (255 * np.sqrt(linear.clip(0, 1))).astype(np.uint8)


def decoded(texture: np.ndarray) -> np.ndarray:
    return (texture[..., :3] / np.float32(255)) ** 2


def colour(
    rng: Generator, saturation: float = 0.7, low: float = 0.12, high: float = 0.9
) -> np.ndarray:
    """Most things in a home are dull, and warm or blue."""
    hue = rng.choice([rng.normal(0.07, 0.05), rng.normal(0.6, 0.05), rng.random()]) % 1
    rgb = colorsys.hsv_to_rgb(hue, saturation * rng.random() ** 1.3, rng.uniform(low, high))
    return np.array(rgb) ** 2


def noise(rng: Generator, across: float, down: float | None = None, side: int = SIDE) -> np.ndarray:
    """Return smooth noise that tiles, with a spread of 1 and about so many bumps each way."""
    x, y = np.fft.rfftfreq(side, 1 / side), np.fft.fftfreq(side, 1 / side)[:, None]
    spectrum = np.fft.rfft2(rng.standard_normal((side, side)))
    field = np.fft.irfft2(spectrum / (1 + (x / across) ** 2 + (y / (down or across)) ** 2) ** 1.5)
    return ((field - field.mean()) / field.std())[..., None]


def cloth(rng: Generator, plain: float = 0.5, ground: np.ndarray | None = None) -> np.ndarray:
    """Plain, striped, checked or flowered, with creases."""
    ground = colour(rng) if ground is None else ground
    figure, count = colour(rng, 0.85), rng.integers(5, 26)
    across, down = ((count * axis % 1 < rng.uniform(0.2, 0.5))[..., None] for axis in (_X, _Y))
    patterns = [down, across, (across / 2 + down / 2), noise(rng, int(count)) > rng.uniform(0, 1)]
    pattern = patterns[rng.integers(len(patterns))] * (rng.random() > plain)
    creases = 1 + 0.09 * noise(rng, 5, 16) + 0.05 * noise(rng, 60)
    return encoded((ground + pattern * (figure - ground)) * creases)


def wood(rng: Generator, boards: int = 1) -> np.ndarray:
    tone = np.array([0.5, 0.27, 0.12]) ** rng.uniform(0.7, 1.3) * rng.uniform(0.15, 1)
    board = rng.uniform(0.75, 1.2, boards)[(_X * boards).astype(int)]
    joints = np.where((_X * boards % 1 < 0.05) & (boards > 1), 0.45, 1)
    return encoded(tone * (board * joints)[..., None] * (1 + 0.16 * noise(rng, 50, 2)))


def wall(rng: Generator, bare: bool) -> np.ndarray:
    paint = colour(rng, 0.45, 0.62, 0.92)
    if not bare and rng.random() < 0.2:
        return encoded(0.7 * paint + 0.3 * decoded(cloth(rng, 0, paint)))
    return encoded(paint * (1 + 0.012 * noise(rng, 3) + 0.01 * noise(rng, 50)))


def artwork(rng: Generator) -> np.ndarray:
    """Patches of colour, which pass for a painting, a view or a page from across a room."""
    canvas = np.ones((SIDE, SIDE, 3)) * colour(rng, 0.5, 0.5)
    for bumps in 1, 1, 2, 4:
        mask = noise(rng, bumps, 1.5 * bumps) + rng.normal(0, 6) * (_Y[..., None] - 0.5)
        canvas += (rng.uniform(0.5, 3) * (mask - bumps / 3)).clip(0, 1) * (colour(rng) - canvas)
    return encoded(canvas * (1 + 0.1 * noise(rng, 25)))


def eye(rng: Generator, iris: np.ndarray, pupil: float) -> np.ndarray:
    """The iris fills the middle quarter. `pupil` is a share of its radius."""
    radius = 8 * np.hypot(_X - 0.5, _Y - 0.5)[..., None]
    ring = iris * (1 + 0.25 * noise(rng, 40)) * np.interp(radius, [0.75, 1], [1, 0.4])
    inside = ring * np.interp(radius, [pupil - 0.04, pupil + 0.04], [0.04, 1])
    white = rng.uniform(0.42, 0.66) * np.array([1, 0.93, 0.88]) ** (1 + radius**2 / 4)
    whole = encoded(inside + np.interp(radius, [0.95, 1.08], [0, 1]) * (white - inside))
    return cv2.resize(whole, (128, 128), interpolation=cv2.INTER_AREA)
