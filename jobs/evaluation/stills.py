"""Film a photograph as a poor camera would: with noise, a flickering lamp and a slight shake."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from hpe import boxes
from hpe.staging import camera

WIDTH_PX, FPS, SECONDS = 640, 5, 10
SHAKE_PX, SHAKE_DEG, FLICKER = 1.0, 0.1, 0.06


def shaken(rng: np.random.Generator, bgr: np.ndarray, seconds: float) -> Iterator[np.ndarray]:
    height, width = bgr.shape[:2]
    rows = np.arange(height, dtype=np.float32)[:, None, None] / height
    for _ in range(round(seconds * FPS)):
        move = cv2.getRotationMatrix2D((width / 2, height / 2), rng.normal(0, SHAKE_DEG), 1)
        move = move + np.column_stack([np.zeros((2, 2)), rng.normal(0, SHAKE_PX, 2)])
        moved = cv2.warpAffine(bgr, move, (width, height), borderMode=cv2.BORDER_REFLECT)
        # The whole picture flickers, and bands roll through it.
        bands = np.sin(rows * 20 + np.float32(rng.uniform(0, 2 * np.pi)))
        yield moved * (np.float32(0.8 + rng.uniform(-FLICKER, FLICKER)) + FLICKER / 2 * bands)


def with_noise(rng: np.random.Generator, frames: Iterable[np.ndarray]) -> Iterable[np.ndarray]:
    """A picture without a sensor's noise is a frozen one."""
    noise = np.empty(0, np.float32)
    for frame in frames:
        if len(noise) < 2 * frame.size:
            noise = 2 * rng.standard_normal(2 * frame.size, np.float32)
        grain = noise[rng.integers(frame.size) :][: frame.size].reshape(frame.shape)
        yield cv2.add(frame, grain, dtype=cv2.CV_8U)


def film(rng: np.random.Generator, bgr: np.ndarray, path: Path, seconds: float = SECONDS) -> None:
    height = round(len(bgr) * WIDTH_PX / bgr.shape[1] / 2) * 2
    pictures = shaken(rng, boxes.resized(bgr, (WIDTH_PX, height)), seconds)
    encoding = camera.Camera((WIDTH_PX, height), FPS, crf=21, key_frame_s=50)
    camera.film(path, with_noise(rng, pictures), encoding)
