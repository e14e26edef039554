"""Single heads, in any light and with any gaze, in quantity."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from hpe.staging import people, postures, textures
from hpe.staging.assets import Assets
from hpe.staging.lighting import Light, Surround
from hpe.staging.meshes import FORWARD, UP, turned, unit
from hpe.staging.people import HEAD, Human
from hpe.staging.postures import Expression, Posture
from hpe.staging.renderer import Lens, Renderer

_FACE_M = 0.19
BACKS_EVERY = 4


class Head(NamedTuple):
    bgr: np.ndarray
    face: np.ndarray
    """The box from forehead to chin."""
    head_deg: np.ndarray
    gaze_deg: np.ndarray
    closed: float
    back: np.ndarray | None
    """For some, the same person from behind."""


def any_light(rng: Generator) -> Surround:
    """One or two lamps, mostly in front and above, and what the walls give back."""

    def lamp(centre: tuple[float, float, float], strength: float) -> Light:
        warmth = np.array([1.1, 0.97, 0.8]) ** rng.normal(0.3, 0.8)
        return Light(unit(rng.normal(centre, 0.7)), strength * warmth, 0)

    lamps = [lamp((0, 0.5, 0.8), rng.uniform(0.2, 1)), lamp((0, 0.2, 0.3), 0.6 * rng.random() ** 2)]
    fill = rng.uniform(0.03, 0.16)
    return Surround.at(np.zeros(3), lamps, [lamp((0, 0.1, 0.2), fill) for _ in range(12)])


def photograph(
    renderer: Renderer,
    size: tuple[int, int],
    person: Human,
    posture: Posture,
    face: Expression,
    light: Surround,
    face_px: float,
    distance_m: float = 2,
    fixed: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return linear RGBA with the eyes in the middle, and the face's box.

    `face.target` is taken from between the eyes, and the camera is straight ahead, along +z.
    A `fixed` camera does not follow the eyes as the head turns.
    """
    bones = postures.skeleton(person, posture, face.rotation)
    eyes = bones.carry(person, HEAD, person.eyes).mean(axis=0)
    level = postures.with_head(person, bones, posture.chest).carry(person, HEAD, person.eyes)
    lens = Lens(
        (level.mean(axis=0) if fixed else eyes) + FORWARD * distance_m,
        np.eye(3),
        face_px * distance_m / _FACE_M,
        size,
    )
    mesh, openness = postures.posed(
        person, bones, face._replace(target=eyes + face.target), lens.at
    )
    pixels = lens.project(mesh.vertices[person.face])[:, :2]
    box = np.concatenate([pixels.min(axis=0), np.ptp(pixels, axis=0)])
    return renderer.draw(lens, [light.on(mesh, openness, FORWARD)]).steady, box


def _backdrop(rng: Generator) -> np.ndarray:
    kinds = textures.artwork, textures.cloth, textures.wood, lambda rng: textures.wall(rng, False)
    return cv2.GaussianBlur(kinds[rng.integers(len(kinds))](rng), (0, 0), rng.uniform(1, 5))


def _over(rgba: np.ndarray, backdrop: np.ndarray) -> np.ndarray:
    behind = cv2.resize(textures.decoded(backdrop), rgba.shape[1::-1])
    return textures.encoded(rgba[..., :3] + behind * (1 - rgba[..., 3:]))


def _upright(turn_deg: np.ndarray) -> Posture:
    return Posture.of(UP, turn_deg, (0, 0, 0), ("hanging",) * 2, ("straight",) * 2)


def heads(rng: Generator, assets: Assets, side_px: int = 96, each: int = 48) -> Iterator[Head]:
    """Yield heads without end, `each` of one person. The face is about half of the picture."""
    renderer, size = Renderer((side_px, side_px)), (side_px, side_px)

    def shot(body_deg: np.ndarray, face: Expression) -> tuple[np.ndarray, np.ndarray]:
        light, distance_m = any_light(rng), float(np.linalg.norm(face.target))
        rgba, box = photograph(
            renderer, size, person, _upright(body_deg), face, light, 0.52 * side_px, distance_m
        )
        backdrop = np.roll(backdrops[rng.integers(4)], rng.integers(256), 1)[:128, :128]
        return _over(rgba, backdrop)[..., ::-1].copy(), box

    while True:
        traits = people.Traits.random(rng, rng.random() < 0.15)
        person = people.bust(people.make(rng, assets, traits))
        wide, backdrops = rng.uniform(0, 0.6), [_backdrop(rng) for _ in range(4)]
        for number in range(each):
            turn_deg = rng.normal(0, (24, 13, 8)) * rng.choice([0.5, 1, 1.6])
            head, distance_m = turned(*turn_deg + (0, 4, 0)), rng.uniform(0.8, 4)
            gaze = head @ turned(*rng.normal((0, -3), (15, 12)).clip(-38, 32)) @ FORWARD
            closed = rng.choice([0, 0.3 * rng.random(), 1], p=(0.75, 0.13, 0.12))
            jaw, smile, brows = rng.random(3) ** 3 * (0.25, 0.8, 0.8)
            face = Expression(head, gaze * distance_m, closed, jaw, smile, brows, wide)
            bgr, box = shot(turn_deg * rng.uniform(0, 0.7), face)
            back = None
            if number % BACKS_EVERY == 0:
                away_deg = np.array([rng.uniform(135, 225), *turn_deg[1:]])
                away = face._replace(
                    rotation=(turn := turned(*away_deg)), target=2 * turn @ FORWARD
                )
                back = shot(away_deg * (1, 1 / 2, 1 / 2), away)[0]
            yield Head(bgr, box, *postures.as_seen(face, np.zeros(3), FORWARD, UP), closed, back)


def presenter(
    rng: Generator, assets: Assets, size: tuple[int, int], frames: int
) -> list[np.ndarray]:
    """Return textures of someone who talks to the lens, in a loop. One frame is a portrait."""
    person, renderer = people.make(rng, assets, people.Traits.random(rng, False)), Renderer(size)
    light, backdrop, turn_deg = any_light(rng), _backdrop(rng), rng.normal(0, (9, 4, 4))
    face_px, smile, shots = size[1] * rng.uniform(0.33, 0.5), rng.uniform(0, 0.7), []
    for phase in 2 * np.pi * np.arange(frames) / frames:
        head = turned(*turn_deg + 4 * np.sin(phase * np.array([1, 2, 1])))
        face = Expression(
            head,
            2 * FORWARD,
            float(abs(phase - 3) < 0.15),
            0.2 * max(np.sin(6 * phase), 0),
            smile,
            0.4,
        )
        rgba = photograph(
            renderer, size, person, _upright(turn_deg / 2), face, light, face_px, fixed=True
        )[0]
        shots.append(_over(rgba, backdrop))
    return shots
