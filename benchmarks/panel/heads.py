"""The viewers' heads: cut out of Pointing'04's photographs, or drawn."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
from scipy import ndimage

from hpe.jobs.demo import head as drawn_head
from hpe.jobs.demo import scene
from hpe.schemas.errors import InputError
from hpe.training import pointing04

FACE_PX, SIDE = 124, 240
"""Every head is a square of `SIDE`, centred on the frontal face, which is `FACE_PX` high."""
FACE_OVER_BOX = 1.58
"""A face's height is from hairline to chin, as the detectors have it. Pointing'04's own boxes are
tighter, by this factor on average over the frontal photographs of people 11 to 15."""


@dataclass(frozen=True)
class Head:
    at: Callable[[int, int], np.ndarray]
    """From Pointing'04's nominal pan and tilt to premultiplied BGRA, with alpha from 0 to 1."""

    @property
    def skin(self) -> np.ndarray:
        middle = slice(SIDE // 2 - FACE_PX // 6, SIDE // 2 + FACE_PX // 6)
        return np.median(self.at(0, 0)[middle, middle, :3], axis=(0, 1))


def photographed(folder: Path, rng: np.random.Generator) -> list[Head]:
    """One of the two series of each person whom the default networks were not trained on."""
    people: dict[int, dict[str, dict[tuple[int, int], pointing04.Photograph]]] = {}
    for photo in pointing04.photographs(folder, with_poles=True):
        if photo.person > pointing04.LAST_TRAINING_PERSON:
            series = photo.path.name[len("person11")]
            people.setdefault(photo.person, {}).setdefault(series, {})[photo.pan, photo.tilt] = (
                photo
            )
    complete = [
        [poses for poses in person.values() if len(poses) == len(pointing04.POSES) + 2]
        for person in people.values()
    ]
    if len(complete) < 5 or not all(complete):
        raise InputError(f"{folder} lacks a whole series of some of Pointing'04's people 11 to 15.")
    return [Head(cache(partial(_cut_out, each[rng.integers(len(each))]))) for each in complete]


def drawn() -> list[Head]:
    """The demo's one portrait, with hair of several colours."""
    tints = [*(look.hair_tint for look in scene.OUTFITS), (1.3, 1.3, 1.3)]
    return [Head(cache(partial(_drawn, tint))) for tint in tints]


def _drawn(tint: tuple[float, float, float], pan: int, tilt: int) -> np.ndarray:
    yaw, pitch, _ = pointing04.true_degrees(np.array([[pan, tilt]]))[0]
    # A look at the lap is lowered to 32°, as in the demo.
    image = drawn_head.render(round(yaw), round(pitch * (1.3 if pitch < 0 else 1)), tint)
    return _centred(image, drawn_head.SIDE / 2, drawn_head.SIDE / 2 + 10, drawn_head.FACE_HEIGHT)


def _face_box(photo: pointing04.Photograph) -> np.ndarray:
    """Centre x, centre y, width and height, as the data set's authors marked them."""
    return np.array(photo.path.with_suffix(".txt").read_text().split()[-4:], float)


def _cut_out(
    series: dict[tuple[int, int], pointing04.Photograph], pan: int, tilt: int
) -> np.ndarray:
    """Keep hair, face and neck. The wall is light grey, and no shirt is skin-coloured."""
    photo = series[pan, tilt]
    image = photo.read()
    x, y, _, height = _face_box(series[0, 0])
    own_x, own_y, own_width, own_height = _face_box(photo)
    luma, red, _ = cv2.split(cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_BGR2YCrCb), (5, 5), 0))
    wall = np.s_[: len(image) // 2, -40:-10]
    dark, skin = luma < 0.66 * np.median(luma[wall]), red > np.median(red[wall]) + 4
    rows, columns = np.indices(luma.shape)
    in_face = np.hypot((columns - own_x) / own_width, (rows - own_y) / own_height) < 0.42
    above_collar = rows < max(y + 0.3 * height, own_y)
    mask = ndimage.binary_opening(skin | (dark & (in_face | above_collar)), iterations=4)
    mask = ndimage.binary_fill_holes(ndimage.binary_closing(mask, iterations=4))
    parts, _ = ndimage.label(mask)
    mask = parts == 1 + np.bincount(parts.ravel())[1:].argmax()
    chin = max(y + height / 2, own_y + own_height / 2)
    alpha = cv2.GaussianBlur(ndimage.binary_erosion(mask).astype(np.float32), (0, 0), 1)
    alpha *= np.clip((chin + 0.3 * height - rows) / (0.2 * height), 0, 1)
    layer = np.dstack([image, np.ones_like(alpha)]) * alpha[..., None]
    return _centred(layer.astype(np.float32), x, y, FACE_OVER_BOX * height)


def _centred(layer: np.ndarray, x: float, y: float, face_px: float) -> np.ndarray:
    scale = FACE_PX / face_px
    move = np.array([[scale, 0, SIDE / 2 - scale * x], [0, scale, SIDE / 2 - scale * y]])
    return cv2.warpAffine(layer, move, (SIDE, SIDE))
