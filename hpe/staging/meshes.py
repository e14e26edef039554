"""Triangle meshes, and the simple shapes from which furniture and props are put together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import ArrayLike

UP, FORWARD = np.array([0.0, 1, 0]), np.array([0.0, 0, 1])
WHITE = np.full((1, 1, 3), 255, np.uint8)


@dataclass(frozen=True, eq=False)
class Part:
    """Triangles that share a texture. One with an alpha channel is blended, as hair is."""

    triangles: np.ndarray
    texture: np.ndarray
    infrared: float = 0.5
    """The share of near infrared that it reflects, which has little to do with its colour."""


@dataclass(frozen=True)
class Mesh:
    """Parallel arrays, with a row for each vertex."""

    vertices: np.ndarray
    normals: np.ndarray
    uv: np.ndarray
    tint: np.ndarray
    glow: np.ndarray
    """The light that it gives off."""
    gloss: np.ndarray
    parts: tuple[Part, ...]

    @property
    def triangles(self) -> np.ndarray:
        return np.concatenate([part.triangles for part in self.parts])

    def placed(self, at: ArrayLike, rotation: np.ndarray | None = None) -> "Mesh":
        """Return it turned about the origin, and then moved."""
        turn = np.eye(3) if rotation is None else rotation.T
        return replace(
            self, vertices=self.vertices @ turn + np.array(at), normals=self.normals @ turn
        )

    def painted(
        self, paint: ArrayLike, *, glow: float = 0, gloss: float = 0, infrared: float = 0.5
    ) -> "Mesh":
        """`paint` is a colour or a texture."""
        paint, count = np.asarray(paint), len(self.vertices)
        texture, tint = (paint, np.ones(3)) if paint.ndim == 3 else (WHITE, paint)
        return replace(
            self,
            tint=np.tile(tint, (count, 1)),
            glow=np.full(count, glow),
            gloss=np.full(count, gloss),
            parts=(Part(self.triangles, texture, infrared),),
        )


def unit(vectors: ArrayLike) -> np.ndarray:
    vectors = np.asarray(vectors)
    if vectors.ndim == 1:
        return vectors / (math.hypot(*vectors.tolist()) + 1e-12)
    return vectors / (np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None] + 1e-12)


def cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For one pair, NumPy's takes twenty times as long, and a posture needs a hundred."""
    (a, b, c), (x, y, z) = first.tolist(), second.tolist()
    return np.array([b * z - c * y, c * x - a * z, a * y - b * x])


def turned(heading_deg: float = 0, back_deg: float = 0, tilt_deg: float = 0) -> np.ndarray:
    """Return the rotation of something that faces +z: it turns to +x, leans back and tilts."""
    heading, back, tilt = map(math.radians, (heading_deg, back_deg, tilt_deg))
    y, z, x = (
        cv2.Rodrigues(np.array(v))[0] for v in ((0, heading, 0), (0, 0, tilt), (-back, 0, 0))
    )
    return y @ z @ x


def facing(forward: np.ndarray, up: np.ndarray = UP) -> np.ndarray:
    """Return the rotation that takes +z to `forward`, and +y as near as it can to `up`."""
    forward = unit(forward)
    side = unit(cross(up, forward))
    return np.array([side, cross(forward, side), forward]).T


def vertex_areas(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return each vertex's normal, as long as the area around it."""
    first, second, third = vertices[triangles.T]
    thirds = np.repeat(np.cross(second - first, third - first) / 6, 3, axis=0)
    return np.column_stack([np.bincount(triangles.ravel(), a, len(vertices)) for a in thirds.T])


def from_triangles(vertices: np.ndarray, triangles: np.ndarray, uv: np.ndarray) -> Mesh:
    normals, none = unit(vertex_areas(vertices, triangles)), np.zeros(len(vertices))
    return Mesh(
        vertices, normals, uv, np.ones_like(vertices), none, none, (Part(triangles, WHITE),)
    )


def joined(meshes: Sequence[Mesh]) -> Mesh:
    starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)])
    parts = [
        replace(part, triangles=part.triangles + start)
        for mesh, start in zip(meshes, starts, strict=False)
        for part in mesh.parts
    ]
    names = "vertices", "normals", "uv", "tint", "glow", "gloss"
    arrays = {name: np.concatenate([getattr(mesh, name) for mesh in meshes]) for name in names}
    return Mesh(**{name: a.astype(np.float32) for name, a in arrays.items()}, parts=tuple(parts))


def sheet(points: np.ndarray, repeats: ArrayLike = (1, 1)) -> Mesh:
    """Join a grid of points, whose rows run down and whose columns run right, seen from outside."""
    rows, columns = points.shape[:2]
    corner = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    triangles = (corner + np.array([0, columns, 1, 1, columns, columns + 1])).reshape(-1, 3)
    uv = np.stack(np.meshgrid(np.linspace(0, 1, columns), np.linspace(0, 1, rows)), axis=-1)
    return from_triangles(points.reshape(-1, 3), triangles, uv.reshape(-1, 2) * np.array(repeats))


def grid(width: float, height: float, step: float = 0.06) -> np.ndarray:
    """Return points on a rectangle that faces +z. Light is worked out at each, so they are many."""
    x, y = np.meshgrid(
        np.linspace(-width / 2, width / 2, int(width / step) + 2),
        np.linspace(height / 2, -height / 2, int(height / step) + 2),
    )
    return np.stack([x, y, np.zeros_like(x)], axis=-1)


def box(width: float, height: float, depth: float, rounding: float = 0) -> Mesh:
    """A box about the origin. Its texture repeats every half metre."""
    half, sides = np.array([width, height, depth]) / 2, []
    for turn in (*(turned(90 * n) for n in range(4)), turned(0, 90), turned(0, -90)):
        across, up, out = np.abs(half @ turn)
        points = grid(2 * across, 2 * up, 0.035 if rounding else 0.06) + FORWARD * out
        sides.append(sheet(points, (4 * across, 4 * up)).placed(0, turn))
    whole = joined(sides)
    if not rounding:
        return whole
    core = whole.vertices.clip(rounding - half, half - rounding)
    normals = unit(whole.vertices - core)
    return replace(whole, vertices=core + rounding * normals, normals=normals)


def lathe(*outline: tuple[float, float]) -> Mesh:
    """Spin an outline of (radius, height), given from the top down, about the y axis."""
    places = np.linspace(0, len(outline) - 1, 5 * len(outline))
    radius, y = (np.interp(places, range(len(outline)), a)[:, None] for a in np.array(outline).T)
    around = np.linspace(-np.pi, np.pi, 17)
    x, z = radius * np.sin(around), radius * np.cos(around)
    return sheet(np.stack(np.broadcast_arrays(x, y, z), axis=-1))


def tube(path: np.ndarray, radius: float) -> Mesh:
    along = unit(np.gradient(path, axis=0))
    side = unit(np.cross(along, (0.3, 0.2, 1)))
    around = np.linspace(0, 2 * np.pi, 6)[:, None]
    rings = side[:, None] * np.cos(around) - np.cross(along, side)[:, None] * np.sin(around)
    return sheet(path[:, None] + radius * rings)
