"""A home from a seed: who is there, the room and its camera, and the truth of every frame."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from hpe.staging import behaviour, heads, lighting, meshes, people, postures, rooms, textures
from hpe.staging.assets import Assets
from hpe.staging.behaviour import Actor, Role
from hpe.staging.camera import SAMPLED_FPS, CameraPlan, Sensor
from hpe.staging.lighting import Lit
from hpe.staging.meshes import Mesh, box, turned, unit
from hpe.staging.renderer import Lens
from hpe.staging.rooms import FloorPlan, Seat
from hpe.staging.scene import Figure, Scene

# The lengths share no factor, so consecutive homes go through all of each, in changing company.
LIGHTING = "lamp", "day", "dim", "ceiling", "infrared", "lamp", "backlit"
FEATURES = "portraits", "mirror", "swaying_shadows", "second_screen", "bare_walls", ""
CAMERAS = "", "refocus", "high", "", "shake", "", "bump", "low", "", "blackout", ""
_FIRST_POSTURE = "sitting", "lying", "slouching", "blanket", "standing"
ADS = {"AD-1": 0.88, "AD-2": 0.68, "AD-3": 0.45, "AD-4": 0.25}
"""The ads of each minute's break, with an ordinary viewer's chance of watching each."""
PROGRAMME_APPEAL, _AD_S, _BLACKOUT_S = 0.75, 10, 5


class Airing(NamedTuple):
    ad_id: str
    start_s: int
    duration_s: int
    appeal: tuple[float, ...]
    """The chance of being watched, in equal parts of it."""


@dataclass(frozen=True)
class Script:
    seconds: float
    roles: tuple[Role, ...]
    lighting: str
    feature: str
    mounting: str
    """high or low, or empty for a camera on the screen's edge."""
    camera: CameraPlan
    distance_m: float
    airings: tuple[Airing, ...]
    blackout_s: float = np.inf

    def appeal(self, t_s: float) -> float:
        for _, start_s, duration_s, appeal in self.airings:
            if 0 <= t_s - start_s < duration_s:
                return appeal[int((t_s - start_s) / duration_s * len(appeal))]
        return PROGRAMME_APPEAL


def plan(seed: int, number: int, seconds: float) -> Script:
    rng, turn = np.random.default_rng([seed, number, 0]), seed + number
    light, feature, trouble, first = (
        choices[turn % len(choices)] for choices in (LIGHTING, FEATURES, CAMERAS, _FIRST_POSTURE)
    )
    lies, roles = first in ("lying", "blanket"), []
    for seat in range(rng.integers(1, 3) if lies else rng.choice([1, 2, 2, 3, 3, 4])):
        child, still = seat > 0 and rng.random() < 0.35, rng.random() < 0.15
        posture = first if seat == 0 else str(rng.choice(["sitting", "sitting", "slouching"]))
        if seat == 3 or (seat and lies and (child or feature in ("mirror", "second_screen"))):
            posture = "floor"
        free = not still and posture != "blanket"
        holds = str(rng.choice(["", "phone", "book", "laptop"], p=(0.55, 0.25, 0.1, 0.1))) * free
        holds = "phone" if holds == "laptop" and posture in ("lying", "standing") else holds
        roams = free and not holds and posture not in ("lying", "floor") and rng.random() < 0.5
        dozes = not (holds or roams) and posture != "standing" and rng.random() < 0.3
        roles.append(Role(posture, holds, bool(child), bool(still), bool(roams), bool(dozes)))
    ad_s = min(_AD_S, int(seconds) // 6) or 1  # a short home has a short break
    slots = [(minute, slot) for minute in range(int(seconds / 60) + 1) for slot in range(len(ADS))]
    airings = tuple(
        Airing(name, start_s, ad_s, (ADS[name],))
        for minute, slot in slots
        for name, start_s in [
            (
                list(ADS)[(turn + minute + slot) % len(ADS)],
                60 * minute + ad_s * (slot + (seconds > 1)),
            )
        ]
        if start_s + ad_s <= seconds
    )
    mounting = trouble if trouble in ("high", "low") else ""
    camera = CameraPlan.random(rng, trouble if trouble in ("shake", "bump", "refocus") else "")
    blackout_s = round(rng.uniform(0.2, 0.8) * seconds) if trouble == "blackout" else np.inf
    return Script(
        seconds,
        tuple(roles),
        light,
        feature,
        mounting,
        camera,
        rng.uniform(2.3, 3.5),
        airings,
        blackout_s,
    )


def for_fitting(script: Script) -> Script:
    """Most people get up and come back, to lie down too, and only the job's samples are drawn."""
    roles = (
        replace(role, roams=not (role.still or role.dozes or role.posture in ("blanket", "floor")))
        if not role.holds or role.posture == "lying"
        else role
        for role in script.roles
    )
    return replace(script, roles=tuple(roles), camera=replace(script.camera, fps=SAMPLED_FPS))


def _seats(rng: Generator, layout: FloorPlan, roles: tuple[Role, ...]) -> tuple[list[Seat], bool]:
    """Return a seat for each, and whether one of them is the armchair."""
    lies = roles[0].posture in ("lying", "blanket")
    free = [layout.armchair] if lies else [layout.place(n) for n in (*rng.permutation([-1, 1]), 0)]
    if len(roles) < 3 and not lies and rng.random() < 0.5:
        free.insert(1, free.pop())
    seats = []
    for role in roles:
        if role.posture == "standing":
            seats.append(Seat(layout.sofa + (rng.choice([-0.31, 0.31]), 0, -0.62)))
        elif role.posture == "floor":
            seats.append(Seat(layout.sofa * (1, 0, 1) + (0.33 * layout.side, 0, 0.6)))
        else:
            seats.append(layout.place(0) if role.posture in ("lying", "blanket") else free.pop(0))
    return seats, lies and not free


def _prop(rng: Generator, name: str) -> Mesh | None:
    """Each faces +z, where its holder's eyes are."""
    paint = textures.colour(rng, 0.6, 0.05, 0.7)
    if name == "book":
        page = box(0.14, 0.21, 0.015).painted(textures.artwork(rng)).placed((0.07, 0, 0))
        return meshes.joined([page.placed(0, turned(heading)) for heading in (-20, 200)])
    if name == "laptop":
        base = box(0.32, 0.22, 0.015).placed((0, 0.11, 0)).placed((0, -0.11, 0), turned(0, -115))
        return meshes.joined([box(0.32, 0.22, 0.008), base]).painted(np.full(3, paint.mean()))
    return box(0.075, 0.15, 0.009).painted(paint) if name else None


class Home:
    def __init__(self, assets: Path, seed: int, number: int, plan: Script) -> None:
        self.plan, self._assets = plan, Assets(assets, seed)
        self._rng = rng = np.random.default_rng([seed, number, 1])
        self._layout = layout = FloorPlan.random(
            rng, plan.distance_m, plan.roles[0].posture == "standing"
        )
        seats, armchair = _seats(rng, layout, plan.roles)
        self._actors = []
        for role, seat in zip(plan.roles, seats, strict=True):
            person = people.make(rng, self._assets, people.Traits.random(rng, role.child))
            child_rng = rng.spawn(1)[0]
            self._actors.append(
                Actor(
                    child_rng,
                    person,
                    role,
                    seat,
                    layout,
                    plan.seconds,
                    plan.appeal,
                    alone=len(seats) == 1,
                )
            )
        edge = (layout.half_screen[1] + 0.03) * rng.choice([1, 1, -1])
        self.camera_above_m = {"high": 1.1, "low": -0.7}.get(plan.mounting, edge)
        at = layout.screen + (0, self.camera_above_m, -0.05)
        table = "floor" not in [role.posture for role in plan.roles] and plan.distance_m > 2.6

        def portrait() -> np.ndarray:
            return heads.presenter(rng, self._assets, (160, 200), 1)[0]

        room = rooms.furnish(
            rng, layout, plan.lighting, plan.feature, at, portrait, armchair=armchair, table=table
        )
        in_view = [actor.eyes_at for actor in self._actors]
        if plan.feature == "mirror":
            rooms.add_mirror(
                rng, room, layout, at, min(in_view, key=lambda eyes: -eyes[0] * layout.side)
            )
        if plan.feature == "second_screen":
            rooms.add_second_screen(rng, room, layout)
            self._video = self._programme(room.second_screen)
        if plan.feature in ("mirror", "second_screen"):
            in_view.append(layout.sofa + (1.55 * layout.side, 0.7, 0.55))
        if plan.roles[0].posture == "blanket":
            room.things.append(self._blanket(self._actors[0]))
        lit, bounces = lighting.light_room(rng, meshes.joined(room.things), room.lights)
        self.scene = Scene(
            self._lens(at, np.array(in_view)),
            lit,
            room.lights,
            bounces,
            room.mirror,
            plan.lighting == "infrared",
        )
        self._level = float(np.median(lit.steady + lit.flickering))

    def _lens(self, at: np.ndarray, in_view: np.ndarray) -> Lens:
        """Aim it as an installer would: at the seats, and wide enough for everyone."""
        rng, camera = self._rng, self.plan.camera
        aim = (in_view.min(axis=0) + in_view.max(axis=0)) / 2 * (0.5, 1, 1) + rng.normal(
            (0, -0.1, 0), 0.06
        )
        rotation = meshes.facing(at - aim) @ turned(0, 0, rng.normal(0, 1.2))
        x, y, z = ((in_view - at) @ rotation).T
        needed = (
            np.maximum(np.abs(x) + 0.4, (np.abs(y) + 0.3) * camera.size[0] / camera.size[1]) / -z
        )
        half_view = max(np.tan(np.radians(rng.uniform(*camera.view_deg) / 2)), needed.max())
        size = camera.size[0] + 2 * camera.margin_px, camera.size[1] + 2 * camera.margin_px
        return Lens(at, rotation, camera.size[0] / 2 / half_view, size, rng.uniform(0, 0.2))

    def _blanket(self, actor: Actor) -> Mesh:
        bones = postures.skeleton(actor.person, actor.rest, actor.rest.chest)
        face = postures.Expression(actor.rest.chest, np.zeros(3))
        body = postures.posed(actor.person, bones, face, np.zeros(3))[0].vertices
        below_neck = actor.person.bone_weights[:, [people.NECK, people.HEAD]].sum(axis=1) < 0.05
        clear_x = bones.joints[people.NECK, 0] - self._layout.side * self._rng.uniform(0.04, 0.2)
        return rooms.blanket(self._rng, self._layout, body[below_neck], clear_x)

    def _programme(self, screen: Mesh | None) -> list[list[Mesh]]:
        """Return the shots that the second screen cuts between."""
        assert screen is not None
        shots = [heads.presenter(self._rng, self._assets, (224, 126), 30) for _ in range(3)]
        view = textures.artwork(self._rng)
        shots.append([np.roll(view, 256 * n // 30, axis=1) for n in range(30)])
        return [[screen.painted(frame, infrared=0) for frame in shot] for shot in shots]

    def situations(self, seat: int) -> list[str]:
        """Return what is true of this viewer throughout."""
        plan, role, traits = self.plan, self.plan.roles[seat], self._actors[seat].person.traits
        flags = {
            "child": role.child,
            "still": role.still,
            "glasses": traits.glasses,
            "beard": traits.beard,
            "dark_skin": traits.skin_tone > 0.6,
        }
        words = (
            plan.lighting,
            plan.feature,
            plan.camera.fault,
            plan.mounting and f"{plan.mounting}_camera",
            role.holds,
        )
        return [word for word in (*words, *(name for name in flags if flags[name])) if word]

    def _screen_light(self, t_s: float, cuts_s: np.ndarray, shots: np.ndarray) -> np.ndarray:
        return shots[np.searchsorted(cuts_s, t_s) % len(shots)] * (1 + 0.08 * np.sin(2.1 * t_s))

    def frames(
        self, step_s: float | None = None
    ) -> Iterator[tuple[np.ndarray, list[dict[str, Any]]]]:
        """Yield each BGR frame, with a row for each viewer. A long `step_s` gives single frames."""
        plan, scene, rng, actors = self.plan, self.scene, self._rng, self._actors
        glow = 0.03 * self._level * {"dim": 4, "lamp": 1}.get(plan.lighting, 0)
        figures = [
            Figure(
                scene,
                a.person,
                _prop(rng, a.role.holds),
                glow * (a.role.holds in ("phone", "laptop")),
            )
            for a in actors
        ]
        sensor = Sensor(
            rng, plan.camera, plan.lighting, scene.steady + scene.flickering, plan.seconds
        )
        cuts_s = np.cumsum(rng.uniform(0.6, 4, int(2 * plan.seconds) + 1))
        shots = np.exp(rng.normal(0, 0.35, (64, 1)) + rng.normal(0, 0.15, (64, 3))) * (0.9, 1, 1.15)
        leaves = (1.5 * textures.noise(rng, 12)[..., 0]).clip(0, 1).astype(np.float32)
        light, step_s = np.empty_like(scene.steady), step_s or 1 / plan.camera.fps
        for t_s in (step_s * np.arange(round(plan.seconds / step_s))).tolist():
            moments = [actor.at(t_s, actors[n - 1].eyes_at) for n, actor in enumerate(actors)]
            for figure, moment in zip(figures, moments, strict=True):
                figure.move(moment)
            if plan.feature == "second_screen":
                self._play(t_s, cuts_s)
            scene.refresh()
            cv2.transform(scene.flickering, np.diag(self._screen_light(t_s, cuts_s, shots)), light)
            light += scene.steady
            if plan.feature == "swaying_shadows":
                self._dapple(light, leaves, t_s)
            dark = 0 <= t_s - plan.blackout_s < _BLACKOUT_S
            frame, move = sensor.expose(light * 0 if dark else light, t_s, float(not dark))
            yield (
                frame,
                [
                    self._row(t_s, seat, figure.truth(moment, move), moment, dark)
                    for seat, (figure, moment) in enumerate(zip(figures, moments, strict=True))
                ],
            )

    def _play(self, t_s: float, cuts_s: np.ndarray) -> None:
        shot = self._video[np.searchsorted(1.7 * cuts_s, t_s) % len(self._video)]
        picture = shot[int(15 * t_s) % len(shot)]
        glow = picture.tint * self._level * {"infrared": 1, "dim": 9}.get(self.plan.lighting, 3)
        self.scene.put("second screen", [Lit(picture, glow, 0 * glow, 0 * glow)], picture.vertices)

    def _dapple(self, light: np.ndarray, leaves: np.ndarray, t_s: float) -> None:
        """Cast the shadows of a tree in the wind on the back wall."""
        x, y, z = np.moveaxis(self.scene.surfaces, -1, 0)
        wind = 0.05 * np.sin(1.3 * t_s + 2 * y) + 0.03 * np.sin(2.9 * t_s + 3 * x)
        shadow = cv2.remap(
            leaves,
            70 * (x + wind),
            70 * (y + wind / 2),
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_WRAP,
        )
        on_wall = cv2.resize(0.4 * shadow * (z < self._layout.back_z + 0.1), light.shape[1::-1])
        light *= cv2.merge([1 - on_wall * self.scene.room_showing] * 3)

    def _row(
        self, t_s: float, seat: int, seen: dict[str, Any], moment: behaviour.Moment, dark: bool
    ) -> dict[str, Any]:
        eyes = self._actors[seat].eyes_at
        off_deg = behaviour.degrees_off_screen(self._layout, eyes, unit(moment.face.target - eyes))
        points = np.reshape(seen["keypoints"], (-1, 2))[
            [0, 5, 6, 11, 12]
        ]  # nose, shoulders and hips
        there = ((points > 0) & (points < self.plan.camera.size)).all(axis=1).sum() >= 2
        watching = off_deg == 0 and moment.looks_at != "doze"
        state = (
            "unmeasured" if dark else "absent" if not there else "attentive" if watching else "away"
        )
        return {
            "t_s": t_s,
            "seat": seat,
            "state": state,
            "posture": moment.posture,
            "looks_at": moment.looks_at,
            "off_screen_deg": off_deg,
        } | seen
