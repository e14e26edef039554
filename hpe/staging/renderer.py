"""Draw lit meshes through a lens, with OpenGL. Mesa's software driver needs no GPU or display."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import cv2
import moderngl
import numpy as np

from hpe.schemas.errors import HpeError
from hpe.staging.lighting import Lit
from hpe.staging.meshes import Part

SUPERSAMPLING = 2
NEAR_M, FAR_M = 0.1, 20.0

Rect = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels."""

_VARYING = "vec2 uv; vec3 steady; vec3 flickering; vec3 sheen; vec2 in_mirror;"
_VERTEX_SHADER = f"""#version 330
in vec4 clip; in vec2 uv; in vec3 steady; in vec3 flickering; in vec3 sheen; in vec2 in_mirror;
out Vertex {{ {_VARYING} }} v;
void main() {{
    gl_Position = clip;
    v.uv = uv; v.steady = steady; v.flickering = flickering; v.sheen = sheen;
    v.in_mirror = in_mirror;
}}"""
_FRAGMENT_SHADER = f"""#version 330
uniform sampler2D paint, room_depth;
uniform float least_alpha;
uniform vec2 infrared;  // how far the reflectance replaces the colour, and that reflectance
in Vertex {{ {_VARYING} }} v;
layout(location = 0) out vec4 steady;
layout(location = 1) out vec4 flickering;
void main() {{
    vec4 texel = texture(paint, v.uv, -0.4);
    float behind = gl_FragCoord.z - texelFetch(room_depth, ivec2(gl_FragCoord.xy), 0).r;
    float off_glass = max(abs(v.in_mirror.x), abs(v.in_mirror.y));
    if (texel.a < least_alpha || behind > 0 || off_glass > 1) discard;
    vec3 albedo = mix(texel.rgb * texel.rgb, vec3(infrared.y), infrared.x);
    steady = vec4(albedo * v.steady + v.sheen, 1) * texel.a;
    flickering = vec4(albedo * v.flickering, 1) * texel.a;
}}"""


@dataclass(frozen=True)
class Lens:
    at: np.ndarray
    rotation: np.ndarray
    """Its columns are the picture's right and up, and the way back from the scene."""
    focal_px: float
    size: tuple[int, int]
    barrel: float = 0

    def project(self, points: np.ndarray) -> np.ndarray:
        """Return each point's x and y in the picture, and its depth."""
        x, y, z = self.rotation.T.astype(np.float32) @ (points - self.at).astype(np.float32).T
        depth = np.maximum(-z, 1e-3)
        scale = self.focal_px / np.sqrt(depth * depth + self.barrel * (x * x + y * y))
        return np.column_stack([self.size[0] / 2 + x * scale, self.size[1] / 2 - y * scale, depth])

    def unproject(self, depth: np.ndarray) -> np.ndarray:
        """Return the points that a map of depths shows. It may be smaller than the picture."""
        rows, columns = depth.shape
        across, down = ((np.arange(n) + 0.5) / n - 0.5 for n in (columns, rows))
        x, y = np.meshgrid(
            across * self.size[0] / self.focal_px, -down * self.size[1] / self.focal_px
        )
        flat = np.sqrt(1 - self.barrel * (x * x + y * y))
        rays = np.stack([x / flat, y / flat, -np.ones_like(x)], axis=-1)
        return (rays * depth[..., None] @ self.rotation.T + self.at).astype(np.float32)


@dataclass(frozen=True)
class Mirror:
    at: np.ndarray
    rotation: np.ndarray
    half_size: np.ndarray

    def project(self, lens: Lens, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the reflections in the picture, and on the glass, whose edges are at 1.

        Their depths are squeezed into the air just before the glass. A point behind it gets 0.
        """
        local, eye = (points - self.at) @ self.rotation, (lens.at - self.at) @ self.rotation
        beyond = np.maximum(local[:, 2:], 0)
        crossing = eye + (local * (1, 1, -1) - eye) * eye[2] / (eye[2] + beyond)
        pixels = lens.project(crossing @ self.rotation.T + self.at)
        pixels[:, 2] = (pixels[:, 2] - 0.03 + 0.002 * beyond[:, 0]) * (local[:, 2] > 0.05)
        return pixels, crossing[:, :2] / self.half_size


class Layer(NamedTuple):
    """What was drawn. The fourth channel is coverage, by which the colours are multiplied."""

    steady: np.ndarray
    flickering: np.ndarray
    depth: np.ndarray


@cache
def _opengl() -> tuple[moderngl.Context, moderngl.Program]:
    os.environ.setdefault("LP_NUM_THREADS", "0")  # homes are drawn side by side, one to a core
    try:
        context = moderngl.create_context(standalone=True, backend="egl")  # type: ignore[arg-type]
    except Exception as error:
        raise HpeError(
            f"Rendering needs OpenGL through EGL, which did not start ({error}). On Debian or "
            "Ubuntu: apt install libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri"
        ) from error
    context.gc_mode = "auto"
    context.blend_func = moderngl.ONE, moderngl.ONE_MINUS_SRC_ALPHA
    program = context.program(vertex_shader=_VERTEX_SHADER, fragment_shader=_FRAGMENT_SHADER)
    program["room_depth"] = 1
    return context, program


def require_opengl() -> None:
    _opengl()


class Renderer:
    def __init__(self, size: tuple[int, int], infrared: bool = False) -> None:
        self._context, self._program = _opengl()
        self._size, self._infrared = (SUPERSAMPLING * size[0], SUPERSAMPLING * size[1]), infrared
        targets = [self._context.renderbuffer(self._size, 4, dtype="f4") for _ in range(2)]
        self._frame = self._context.framebuffer(
            targets, self._context.depth_renderbuffer(self._size)
        )
        far = np.ones(self._size[::-1], np.float32)
        self._room_depth = self._context.texture(self._size, 1, far, dtype="f4")
        self._has_room = False
        self._textures: WeakKeyDictionary[Part, moderngl.Texture] = WeakKeyDictionary()

    def keep_as_room(self) -> None:
        """From now on, draw only what is in front of what was last drawn, and faces the lens."""
        self._has_room = True
        self._room_depth.write(self._frame.read(components=1, attachment=-1, dtype="f4"))

    def draw(
        self,
        lens: Lens,
        things: Sequence[Lit],
        rect: Rect | None = None,
        mirror: Mirror | None = None,
    ) -> Layer:
        """Return one rectangle of the picture."""
        left, top, right, bottom = rect = rect or (0, 0, *lens.size)
        area = tuple(SUPERSAMPLING * side for side in (left, top, right - left, bottom - top))
        self._frame.use()
        self._frame.scissor = area  # type: ignore[assignment]
        self._frame.clear(viewport=area)  # type: ignore[arg-type]
        self._room_depth.use(1)
        for lit in things:
            points = lit.mesh.vertices
            self._context.front_face = "cw"  # rows run down, which turns the winding round
            self._submit(lit, rect, lens.project(points), np.zeros((len(points), 2), np.float32))
            if mirror:
                self._context.front_face = "ccw"
                self._submit(lit, rect, *mirror.project(lens, points))

        def read(attachment: int, channels: int) -> np.ndarray:
            fine = np.empty((area[3], area[2], channels), np.float32)
            self._frame.read_into(fine, area, channels, attachment, dtype="f4")  # type: ignore[arg-type]
            how = cv2.INTER_AREA if channels > 1 else cv2.INTER_NEAREST
            return cv2.resize(fine, (right - left, bottom - top), interpolation=how)

        return Layer(read(0, 4), read(1, 4), read(-1, 1) * FAR_M)

    def _submit(self, lit: Lit, rect: Rect, pixels: np.ndarray, in_mirror: np.ndarray) -> None:
        (x, y, depth), (width, height) = pixels.T, (side / SUPERSAMPLING for side in self._size)
        beyond = (
            x < rect[0],
            y < rect[1],
            x > rect[2],
            y > rect[3],
            *(in_mirror.T > 1),
            *(in_mirror.T < -1),
        )
        # A triangle is left out if all its corners are beyond one edge, or any is too near.
        edges = np.bitwise_or.reduce(
            [is_beyond.view(np.uint8) << n for n, is_beyond in enumerate(beyond)]
        )
        near = depth < NEAR_M
        clip = np.column_stack([2 * x / width - 1, 2 * y / height - 1, 2 * depth / FAR_M - 1])
        columns = (
            clip * depth[:, None],
            depth[:, None],
            lit.mesh.uv,
            lit.steady,
            lit.flickering,
            lit.sheen,
        )
        shown = []
        for part in lit.mesh.parts:
            a, b, c = part.triangles.T
            kept = (edges[a] & edges[b] & edges[c] == 0) & ~(near[a] | near[b] | near[c])
            if kept.any():
                shown.append((part, part.triangles.compress(kept, axis=0)))
        if not shown:
            return
        vertices = self._context.buffer(
            np.concatenate([*columns, in_mirror], axis=1, dtype=np.float32)
        )
        names = "clip", "uv", "steady", "flickering", "sheen", "in_mirror"
        indices = self._context.buffer(
            np.concatenate([shape for _, shape in shown], dtype=np.int32)
        )
        array = self._context.vertex_array(
            self._program, [(vertices, "4f 2f 3f 3f 3f 2f", *names)], indices
        )
        first = 0
        for part, triangles in shown:
            self._texture(part).use(0)
            self._program["infrared"] = 0.55 * (self._infrared and part.infrared > 0), part.infrared
            sheer = part.texture.shape[2] == 4
            flags = moderngl.BLEND if sheer else moderngl.CULL_FACE * self._has_room
            self._context.enable_only(moderngl.DEPTH_TEST | flags)
            # The solid strands of hair go first, or a wisp in front would cut a hole in them.
            for least_alpha in (0.7, 0.1) if sheer else (0,):
                self._program["least_alpha"] = least_alpha
                array.render(vertices=triangles.size, first=first)
            first += triangles.size

    def _texture(self, part: Part) -> moderngl.Texture:
        if part not in self._textures:
            height, width, channels = part.texture.shape
            pixels = np.ascontiguousarray(part.texture)
            self._textures[part] = texture = self._context.texture(
                (width, height), channels, pixels
            )
            texture.build_mipmaps()
            texture.filter = moderngl.LINEAR_MIPMAP_NEAREST, moderngl.LINEAR
        return self._textures[part]
