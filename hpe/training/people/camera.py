"""Spoil colour pictures the way a cheap camera in a dim or backlit room does."""

import cv2
import numpy as np
from numpy.random import Generator

from hpe.training.augment import log_uniform

_NOISE = np.random.default_rng(0).standard_normal((640, 640, 3), np.float32)
_LEVELS = np.arange(256, dtype=np.float32)[:, None, None] / 255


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
