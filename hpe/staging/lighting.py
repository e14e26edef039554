"""Light: worked out once for each vertex of a room, and for a person whenever they move."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from hpe.staging import meshes, textures
from hpe.staging.meshes import Mesh, unit

_AXES = np.concatenate([np.eye(3), -np.eye(3)])
_BOUNCES, _SAMPLES = 56, 7
"""How many points stand for the light off all surfaces, and for the width of one lamp."""


@dataclass(frozen=True)
class Light:
    at: np.ndarray
    colour: np.ndarray
    """What a surface that faces it gets from a metre away."""
    radius: float = 0.15
    """0 is for the camera's own, whose shadows it cannot see."""
    flickers: bool = False
    """It is the screen's, which is kept apart so that it can change in every frame."""


class Lit(NamedTuple):
    """A mesh as it is drawn. The light at each vertex multiplies its texture."""

    mesh: Mesh
    steady: np.ndarray
    flickering: np.ndarray
    sheen: np.ndarray
    """Highlights, which are added whatever the texture."""


def reached(points: np.ndarray, obstacles: np.ndarray, light: np.ndarray, bins: int) -> np.ndarray:
    """Flag the points that have no obstacle between them and the light, in their bin of direction.

    It is a shadow map that looks all round. Points leave holes in it, which many lights even out.
    """

    def binned(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y, z = np.ascontiguousarray((places - light).T, np.float32)
        scale = (bins - 1) / 2 / (np.abs(x) + np.abs(y) + np.abs(z) + 1e-6)
        column, row = ((axis * scale + bins / 2).astype(np.int32) for axis in (x, z))
        return (column * bins + row) * 2 + (y > 0), np.sqrt(x * x + y * y + z * z)

    nearest = np.full(2 * bins * bins, np.inf, np.float32)
    np.minimum.at(nearest, *binned(obstacles))
    cells, distance = binned(points)
    return distance * (1 - 3 / bins) < nearest[cells]


def _falling_on(mesh: Mesh, lights: Sequence[Light]) -> np.ndarray:
    total, lifted = np.zeros_like(mesh.vertices), mesh.vertices + np.float32(0.06) * mesh.normals
    obstacles = mesh.vertices[mesh.glow == 0]
    for light in lights:
        towards = light.at.astype(np.float32) - mesh.vertices
        squared = np.einsum("vi,vi->v", towards, towards)
        cosine = (np.einsum("vi,vi->v", towards, mesh.normals) / np.sqrt(squared + 1e-6)).clip(0)
        share = cosine / (squared + 4 * light.radius**2)
        if light.radius:
            share *= reached(lifted, obstacles, light.at, 72)
        total += share[:, None] * light.colour.astype(np.float32)
    return total


def light_room(rng: Generator, room: Mesh, lights: Sequence[Light]) -> tuple[Lit, list[Light]]:
    """Return the lit room, and lights that stand for what its surfaces give back.

    The method is instant radiosity (Keller 1997).
    """

    def spread(flickers: bool) -> list[Light]:
        return [
            Light(
                one.at + 0.5 * one.radius * step,
                one.colour / _SAMPLES,
                one.radius and max(one.radius, 0.25),
            )
            for one in lights
            if one.flickers == flickers
            for step in rng.normal(size=(_SAMPLES, 3))
        ]

    steady, flickering = (_falling_on(room, spread(flickers)) for flickers in (False, True))
    albedo = room.tint.copy()
    for part in room.parts:
        albedo[part.triangles] *= textures.decoded(part.texture[::8, ::8]).mean(axis=(0, 1))
    area = np.linalg.norm(meshes.vertex_areas(room.vertices, room.triangles), axis=1)
    flux = (steady + flickering) * albedo * area[:, None] / np.pi
    power = flux.sum(axis=1, dtype=float)
    chosen = rng.choice(len(power), _BOUNCES, p=power / power.sum())
    places = room.vertices[chosen] + 0.3 * room.normals[chosen]
    colours = 0.75 * flux[chosen] / power[chosen, None] * power.sum() / _BOUNCES
    bounces = [Light(at, colour, 0.5) for at, colour in zip(places, colours, strict=True)]
    bounced = _falling_on(room, bounces)
    steady += bounced + 0.12 * bounced.mean(axis=0) + room.glow[:, None]
    return Lit(room, steady * room.tint, flickering * room.tint, np.zeros_like(steady)), bounces


class Surround(NamedTuple):
    """The light at one place, from a few directions."""

    directions: np.ndarray
    steady: np.ndarray
    flickering: np.ndarray

    @classmethod
    def at(cls, place: np.ndarray, lights: Sequence[Light], bounces: Sequence[Light]) -> "Surround":
        every, count = [*lights, *bounces], len(lights)
        towards = np.array([light.at for light in every]) - place
        squared = (towards**2).sum(axis=1) + [4 * light.radius**2 for light in every]
        colours, towards = np.array([one.colour for one in every]) / squared[:, None], unit(towards)
        ambient = (_AXES @ towards[count:].T).clip(0) ** 2 @ colours[count:]
        colours = np.concatenate([colours[:count], ambient])
        flickers = np.array([light.flickers for light in lights] + [False] * len(_AXES))[:, None]
        parts = np.concatenate([towards[:count], _AXES]), colours * ~flickers, colours * flickers
        return cls(*(part.astype(np.float32) for part in parts))

    def on(self, mesh: Mesh, openness: np.ndarray, to_camera: np.ndarray) -> Lit:
        """`openness` says how each vertex is shaded by its own body, as `openness_of` gives it."""
        cosine = mesh.normals @ self.directions.T
        clear = (openness[:, :3] @ self.directions.T + openness[:, 3:]).clip(0.06, 1)
        diffuse = ((cosine + 0.15) / 1.15).clip(0) * clear
        halfway = unit(self.directions + to_camera).astype(np.float32)
        highlights = np.exp((mesh.normals @ halfway.T - 1) * (16 + 600 * mesh.gloss[:, None] ** 2))
        sheen = (highlights * diffuse) @ (self.steady + self.flickering) * mesh.gloss[:, None]
        steady = (diffuse @ self.steady + mesh.glow[:, None]) * mesh.tint
        return Lit(mesh, steady, diffuse @ self.flickering * mesh.tint, sheen)


def openness_of(rng: Generator, mesh: Mesh, obstacles: np.ndarray) -> np.ndarray:
    """Fit, for each vertex, whether light from a direction d reaches it, as b . d + a.

    Returns rows of (b, a). They darken eye sockets, the neck and the creases of clothes.
    """
    directions = unit(rng.normal(size=(16, 3)))
    directions = np.concatenate([directions, -directions]).astype(np.float32)
    lifted = mesh.vertices + np.float32(0.007) * mesh.normals
    middle = obstacles.max(axis=0) * meshes.UP
    seen = np.column_stack([reached(lifted, obstacles, middle + 2.5 * d, 800) for d in directions])
    weight = (mesh.normals @ directions.T).clip(0) + 0.01
    weight /= weight.sum(axis=1, keepdims=True)
    share, centre = (weight * seen).sum(axis=1, keepdims=True), weight @ directions
    slope = 3.5 * (weight * (seen - share)) @ directions
    fitted = np.column_stack([slope, share[:, 0] - (slope * centre).sum(axis=1)])
    # So few directions leave blotches, which the mean of nearby vertices evens out.
    places = np.column_stack([mesh.vertices, 0.01 * mesh.normals])
    return fitted[KDTree(places).query(places, 10)[1]].mean(axis=1, dtype=np.float32)
