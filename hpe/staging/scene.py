"""Keep the picture of a room with people in it, and draw again only what has moved."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from hpe.staging import postures
from hpe.staging.behaviour import Moment
from hpe.staging.lighting import Light, Lit, Surround
from hpe.staging.meshes import Mesh, facing, unit
from hpe.staging.people import HEAD, KEYPOINTS, NECK, Human
from hpe.staging.renderer import NEAR_M, Layer, Lens, Mirror, Rect, Renderer

_STILL_PX, _SHADOW_M = 0.4, 0.015
"""A body that has moved less is not drawn again, nor is its shadow."""
_SHADOW_STEP_PX = 8


class Scene:
    """`steady` and `flickering` add up to the picture, as `lighting` keeps them apart."""

    def __init__(
        self,
        lens: Lens,
        room: Lit,
        lights: Sequence[Light],
        bounces: Sequence[Light],
        mirror: Mirror | None = None,
        infrared: bool = False,
    ) -> None:
        self.lens, self.lights, self.bounces, self._mirror = lens, lights, bounces, mirror
        self._renderer = Renderer(lens.size, infrared)
        self._room = self._renderer.draw(lens, [room], mirror=mirror)
        self._renderer.keep_as_room()
        self._front = Layer(*(np.zeros_like(part) for part in self._room))
        self.steady, self.flickering = (a[..., :3].copy() for a in self._room[:2])
        self.surfaces = lens.unproject(self._room.depth[::_SHADOW_STEP_PX, ::_SHADOW_STEP_PX])
        self._things: dict[object, tuple[Sequence[Lit], list[Rect]]] = {}
        self._shadows: dict[object, np.ndarray] = {}
        self._shade = np.ones(self.surfaces.shape[:2], np.float32)
        self._stale: list[Rect] = []

    def _rects(self, points: np.ndarray) -> list[Rect]:
        """Return where these points are in the picture, and in its mirror."""
        views, rects = [self.lens.project(points)], []
        if self._mirror:
            pixels, on_glass = self._mirror.project(self.lens, points)
            views.append(pixels[np.abs(on_glass).max(axis=1) < 1.05])
        for x, y in (view[view[:, 2] > NEAR_M, :2].T for view in views):
            edges = np.array(
                [x.min() - 3, y.min() - 3, x.max() + 4, y.max() + 4] if len(x) else [0] * 4
            )
            left, top, right, bottom = edges.clip(0, self.lens.size * 2).astype(int).tolist()
            rects += [(left, top, right, bottom)] if right > left and bottom > top else []
        return rects

    def put(self, key: object, things: Sequence[Lit], changed: np.ndarray) -> None:
        """Replace some things. `changed` are the points, old and new, that need drawing."""
        points = np.concatenate([lit.mesh.vertices[::3] for lit in things])
        self._things[key] = things, self._rects(points)
        self._stale += self._rects(changed)

    def cast_shadow(self, key: object, balls: np.ndarray, radius: float) -> None:
        """Darken the room near these balls, and behind them as the strongest light sees them."""
        surfaces = self.surfaces.reshape(-1, 3)
        lamp = max(self.lights, key=lambda one: one.colour.sum() / ((one.at - balls[0]) ** 2).sum())
        to_lamp, balls = unit(lamp.at - surfaces).astype(np.float32), balls.astype(np.float32)
        squared = (
            (surfaces**2).sum(axis=1) - 2 * balls @ surfaces.T + (balls**2).sum(axis=1)[:, None]
        )
        along = balls @ to_lamp.T - (surfaces * to_lamp).sum(axis=1)
        blur = radius + np.abs(along) * np.float32(lamp.radius / 2.5)
        blocked = np.exp((along**2 - squared) / blur**2) * (radius / blur) * (along > 0)
        near = (radius**2 / (squared + radius**2)).sum(axis=0)
        shadow = (1 - 0.5 * np.tanh(1.3 * blocked.sum(axis=0))) * (1 - 0.55 * np.tanh(0.6 * near))
        self._shadows[key] = shadow.reshape(self._shade.shape)

    def refresh(self) -> None:
        for left, top, right, bottom in self._stale:
            things = [
                lit
                for thing, rects in self._things.values()
                if any(a < right and b < bottom and c > left and d > top for a, b, c, d in rects)
                for lit in thing
            ]
            drawn = self._renderer.draw(self.lens, things, (left, top, right, bottom), self._mirror)
            for kept, new in zip(self._front, drawn, strict=True):
                kept[top:bottom, left:right] = new
        shade = np.prod(
            [np.ones_like(self._shade), *self._shadows.values()], axis=0, dtype=np.float32
        )
        x, y, width, height = cv2.boundingRect(
            (np.abs(shade - self._shade) > 0.008).astype(np.uint8)
        )
        if width:
            self._shade[y : y + height, x : x + width] = shade[y : y + height, x : x + width]
            edges = _SHADOW_STEP_PX * np.array([x - 1, y - 1, x + width + 1, y + height + 1])
            self._stale.append(tuple(edges.clip(0, self.lens.size * 2).tolist()))
        if self._stale:
            shade = cv2.resize(self._shade, self.lens.size)
        for left, top, right, bottom in self._stale:
            area = np.s_[top:bottom, left:right]
            showing = cv2.merge([shade[area] * (1 - self._front.steady[area][..., 3])] * 4)
            for whole, room, front in zip(
                (self.steady, self.flickering), self._room, self._front, strict=False
            ):
                whole[area] = cv2.cvtColor(room[area] * showing + front[area], cv2.COLOR_RGBA2RGB)
        self._stale = []

    @property
    def room_showing(self) -> np.ndarray:
        """The share of each pixel that no person covers."""
        return 1 - self._front.steady[..., 3]

    def shows(self, pixels: np.ndarray, within_m: np.ndarray | float) -> np.ndarray:
        """Flag the projected points that are in the picture, and no deeper than this behind it."""
        x, y = (pixels[:, n].astype(int).clip(0, self.lens.size[n] - 1) for n in (0, 1))
        nearest = np.minimum(
            self._room.depth[y, x],
            np.where(self._front.steady[y, x, 3] > 0, self._front.depth[y, x], np.inf),
        )
        return (
            (np.abs(pixels[:, 0] - x) < 2)
            & (np.abs(pixels[:, 1] - y) < 2)
            & (pixels[:, 2] < nearest + within_m)
        )


@dataclass
class Figure:
    """One person in a scene, and the thing that they hold."""

    scene: Scene
    person: Human
    prop: Mesh | None = None
    prop_light: float = 0

    def __post_init__(self) -> None:
        self._above_neck = np.flatnonzero(
            self.person.bone_weights[:, [NECK, HEAD]].sum(axis=1) > 0.1
        )[::3]
        self._body = self._face = self._shadowed = np.array(np.inf)
        self._vertices = np.empty((0, 3), np.float32)
        self._pixels = np.empty((0, 3))

    def move(self, moment: Moment) -> None:
        scene, person, (bones, face, *_, held_at) = self.scene, self.person, moment
        eyes = bones.carry(person, HEAD, person.eyes)
        pupil = eyes[0] + postures.PUPIL_M * unit(face.target - eyes[0])
        # Marks on the face count for more, since the networks read fractions of a pixel there.
        marks = 2.5 * np.concatenate(
            [*eyes, pupil, 0.02 * np.array([face.closed, face.jaw, face.smile])]
        )
        still_m = _STILL_PX * np.linalg.norm(eyes[0] - scene.lens.at) / scene.lens.focal_px
        body_moved = np.abs(bones.joints - self._body).max() > still_m
        if not body_moved and np.abs(marks - self._face).max() < still_m:
            return
        mesh, openness = postures.posed(person, bones, face, scene.lens.at)
        glow = [Light(held_at, self.prop_light * np.array([0.8, 0.95, 1.2]), 0.05)] * bool(
            self.prop_light
        )
        to_camera = unit(scene.lens.at - eyes[0])
        surround = Surround.at(eyes[0], [*scene.lights, *glow], scene.bounces)
        # Less light reaches the floor, between the furniture, than the face.
        openness *= np.interp(mesh.vertices[:, 1], [0, 0.9], [0.55, 1]).astype(np.float32)[:, None]
        things = [surround.on(mesh, openness, to_camera)]
        if self.prop:
            prop = self.prop.placed(held_at, facing(eyes[0] - held_at, face.rotation[:, 1]))
            things.append(surround.on(prop, np.array([[0, 0, 0, 0.7]]), to_camera))
        old, self._vertices = self._vertices, np.concatenate([lit.mesh.vertices for lit in things])
        which = slice(None, None, 3) if body_moved else self._above_neck
        scene.put(id(self), things, np.concatenate([old[which], self._vertices[which]]))
        self._body, self._face = bones.joints if body_moved else self._body, marks
        self._pixels = scene.lens.project(mesh.vertices)
        if np.abs(bones.joints - self._shadowed).max() > _SHADOW_M:
            scene.cast_shadow(id(self), bones.joints, 0.068 * person.height)
            self._shadowed = bones.joints

    def truth(self, moment: Moment, move: np.ndarray) -> dict[str, Any]:
        """Say where they are and look. `move` takes the scene's pixels to the frame's."""
        lens, pixels, face = self.scene.lens, self._pixels, moment.face

        def in_frame(points: np.ndarray) -> np.ndarray:
            return points[:, :2] @ move[:, :2].T + move[:, 2]

        def box(points: np.ndarray) -> list[float]:
            corners = in_frame(points).T
            return [*corners.min(axis=1), *np.ptp(corners, axis=1)] if len(points) else [np.nan] * 4

        some, keypoints = pixels[:-KEYPOINTS:7], pixels[-KEYPOINTS:]
        eyes = moment.bones.carry(self.person, HEAD, self.person.eyes).mean(axis=0)
        tilt = np.degrees(np.arctan2(move[1, 0], move[0, 0]))
        head_deg, gaze_deg = postures.as_seen(face, eyes, lens.at, lens.rotation[:, 1])
        return {
            "body": box(some[self.scene.shows(some, 0.03)]),
            "face": box(pixels[self.person.face]),
            "keypoints": in_frame(keypoints).ravel().tolist(),
            "keypoints_visible": self.scene.shows(
                keypoints, np.where(np.arange(KEYPOINTS) < 5, 0.035, 0.14)
            ).tolist(),
            "head_deg": (head_deg + (0, 0, tilt)).tolist(),
            "gaze_deg": gaze_deg.tolist(),
            "closed": face.closed,
        }
