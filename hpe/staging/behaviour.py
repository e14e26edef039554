"""What a viewer does: how they sit, when they come and go, and where they look."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hpe.staging import postures
from hpe.staging.meshes import FORWARD, UP, facing, turned, unit
from hpe.staging.people import ARMS, HEAD, HIPS, LEGS, Human
from hpe.staging.postures import Expression, Posture, Skeleton
from hpe.staging.rooms import FloorPlan, Seat

POSTURES = "sitting", "lying", "slouching", "blanket", "standing", "floor"
_ARMS_FOR = {"phone": ("holding", "raised"), "book": ("holding",), "laptop": ("typing",)}
_WALK_M_PER_S, _MAX_NECK_DEG, _MAX_EYES_DEG = 0.95, 75, 40
GLANCE_DEG = (15, 24)
"""How far beyond the screen's edge a look with the eyes alone goes."""


@dataclass(frozen=True)
class Role:
    posture: str = "sitting"
    holds: str = ""
    child: bool = False
    still: bool = False
    roams: bool = False
    dozes: bool = False
    subtle: bool = True
    """Their eyes do much that their head does not. Otherwise it points where they look."""


class Look(NamedTuple):
    start_s: float
    at: str
    """screen, askance (at the screen, with the head turned), glance (beside the screen, with the
    eyes alone), aside, down, neighbour, doze, or the thing that they hold."""
    side: int
    amount: float


class Moment(NamedTuple):
    bones: Skeleton
    face: Expression
    looks_at: str
    posture: str
    held_at: np.ndarray


def _angle_deg(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.degrees(np.arccos(np.clip(first @ second, -1, 1))))


def _swung(start: np.ndarray, end: np.ndarray, degrees: float) -> np.ndarray:
    """Turn one direction towards another by so many degrees."""
    across, radians = unit(end - (start @ end) * start), np.radians(degrees)
    return unit(start * np.cos(radians) + across * np.sin(radians))


def _within(axis: np.ndarray, direction: np.ndarray, most_deg: float) -> np.ndarray:
    return _swung(axis, direction, min(_angle_deg(axis, direction), most_deg))


def standing(person: Human, at: np.ndarray, heading_deg: float) -> Posture:
    hips_m = person.joints[HIPS, 1] - person.joints[LEGS[0] + 2, 1] + 0.045 * person.height
    return Posture.of(
        at * (1, 0, 1) + UP * hips_m,
        (heading_deg, 0, 0),
        (0, -3, 0),
        ("hanging",) * 2,
        ("straight",) * 2,
    )


def _resting(rng: Generator, person: Human, role: Role, seat: Seat, side: int) -> Posture:
    """`side` is the end of the sofa at which a lying person's head is."""

    def pair(*names: str) -> tuple[str, str]:
        first, second = (str(name) for name in rng.choice(names, 2))
        return first, first if rng.random() < 0.5 else second

    size, heading = person.height / 1.7, seat.heading_deg + rng.normal(0, 7)
    held = (str(rng.choice(_ARMS_FOR[role.holds])),) * 2 if role.holds else None
    arms = held or pair("lap", "lap", "lap", "beside", "beside", "folded", "folded", "chin")
    if role.posture == "standing":
        limbs = Posture.of(0, 0, 0, held or pair("hanging", "hanging", "folded"), ("straight",) * 2)
        return standing(person, seat.at, heading)._replace(arms=limbs.arms)
    if role.posture in ("lying", "blanket"):
        hips = seat.at + (side * (0.86 - 0.68 * size), 0.1, 0.27)
        turn: tuple[float, ...]
        bend: tuple[float, ...]
        if rng.random() < 0.5:  # on their side, facing the screen
            turn, bend = (0, 12, -side * rng.uniform(76, 84)), (0, -8, side * rng.uniform(12, 26))
            return Posture.of(hips, turn, bend, held or ("lap", "lap"), ("curled",) * 2)
        turn, bend = (-side * 84, rng.uniform(62, 72), 0), (side * 15, -rng.uniform(8, 20), 0)
        return Posture.of(hips, turn, bend, held or pair("lap", "folded"), ("level",) * 2)
    slouch = role.posture == "slouching"
    lean, curl = (rng.uniform(35, 48), -22) if slouch else (rng.uniform(8, 24), -rng.uniform(6, 20))
    legs = (
        pair("stretched", "apart") if slouch else pair("together", "together", "apart", "stretched")
    )
    legs = ("crossed", "together") if rng.random() < 0.2 else legs
    if role.child or role.posture == "floor":
        legs = (str(rng.choice(["cross_legged", "level"])),) * 2
    if slouch and not held and rng.random() < 0.15:
        arms = "behind_head", "behind_head"
    hips = seat.at + turned(heading) @ (rng.normal(0, 0.02), 0.065 * size, 0.13 + 0.005 * lean)
    return Posture.of(
        hips, (heading, lean, 0), (rng.normal(0, 5), curl, rng.normal(0, 7)), arms, legs
    )


class Actor:
    """Ask for the moments in order: a head takes time to turn."""

    def __init__(
        self,
        rng: Generator,
        person: Human,
        role: Role,
        seat: Seat,
        layout: FloorPlan,
        seconds: float,
        appeal: Callable[[float], float],
        *,
        alone: bool,
    ) -> None:
        """`appeal` gives the chance that a look which starts at a time is at the screen."""
        self.person, self.role, self._layout, self._rng = person, role, layout, rng
        self.rest = _resting(rng, person, role, seat, layout.side)
        self._keys = self._fidgets(seat, seconds)
        if role.roams:
            self._keys = self._outing(seat, seconds)
        self._looks = self._plan_looks(seconds, appeal, alone)
        self._blinks_s = np.cumsum(0.4 + rng.gamma(2, rng.uniform(1.2, 3), int(seconds) + 9)) - 1
        self._liveliness = 0.04 if role.still else rng.uniform(0.4, 1.3)
        self._waves = rng.uniform(0.08, 0.9, (7, 3)), rng.uniform(0, 7, (7, 3))
        self._eye_share, self._chin_up_deg = rng.uniform(0.15, 0.45), rng.normal(0, 4)
        self._wide, self._mood = rng.uniform(0.05, 0.55), rng.uniform(0, 0.3)
        self._fixations = rng.uniform(-0.6, 0.6, (64, 2))
        self._head: np.ndarray | None = None
        self._then_s = self._drowsy = 0.0
        self.eyes_at = self._eyes(postures.skeleton(person, self.rest, self.rest.chest))

    def _eyes(self, bones: Skeleton) -> np.ndarray:
        return bones.carry(self.person, HEAD, self.person.eyes).mean(axis=0)

    def _fidgets(self, seat: Seat, seconds: float) -> list[tuple[float, Posture]]:
        rng, keys = self._rng, [(0.0, self.rest)]
        while not (self.role.still or self.role.posture == "blanket") and keys[-1][0] < seconds:
            start_s, was = keys[-1][0] + rng.uniform(5, 30), keys[-1][1]
            new = _resting(rng, self.person, self.role, seat, self._layout.side)
            moved = was._replace(arms=new.arms, bend_deg=self.rest.bend_deg + rng.normal(0, 4, 3))
            keys += [(start_s, was), (start_s + rng.uniform(0.8, 1.8), moved)]
        return keys

    def _outing(self, seat: Seat, seconds: float) -> list[tuple[float, Posture]]:
        """They get up, walk out past the screen, and come back. It may begin at any time."""
        rng, person, out_x = self._rng, self.person, -self._layout.side * 1.85
        front = seat.at + FORWARD * 0.85 * (self.role.posture != "standing")
        path = [front, front * (0, 1, 1) + (out_x, 0, 0), np.array([1.1 * out_x, 0, -0.3])]
        upright = standing(person, front, 0)
        halfway = self.rest.towards(upright, 0.45)._replace(bend_deg=np.array([0, -45.0, 0]))

        def walk(points: Sequence[np.ndarray]) -> list[tuple[float, Posture]]:
            steps = []
            for start, end in pairwise(points):
                dx, _, dz = end - start
                heading = -self._layout.side * abs(np.degrees(np.arctan2(dx, dz)))
                heading = heading if points is path else heading - 180 * np.sign(heading)
                length_s = np.hypot(dx, dz) / _WALK_M_PER_S
                steps += [
                    (0.4, standing(person, start, heading)),
                    (length_s, standing(person, end, heading)),
                ]
            return steps

        leaving = [(0.0, self.rest), (0.7, halfway), (0.7, upright), *walk(path)]
        back = walk(path[::-1])
        steps = [
            *leaving,
            (rng.uniform(4, 14), leaving[-1][1]),
            *back,
            (0.5, upright),
            (0.7, halfway),
            (0.8, self.rest),
        ]
        times = np.cumsum([length_s for length_s, _ in steps]) + rng.uniform(-0.1, 0.6) * seconds
        return [(-1e3, self.rest), *zip(times.tolist(), (p for _, p in steps), strict=True)]

    def _plan_looks(
        self, seconds: float, appeal: Callable[[float], float], alone: bool
    ) -> list[Look]:
        rng, role, looks, now = self._rng, self.role, [], 0.0
        away = ["aside", "down", *["glance"] * role.subtle, *["neighbour"] * (not alone)]
        away = [role.holds] * 6 + away if role.holds else away
        keenness = 4 if role.still else rng.uniform(0.1, 0.6) if role.holds else rng.uniform(0.7, 2)
        nap_s = rng.uniform(0.1, 0.7) * seconds if role.dozes else np.inf
        while now < seconds:
            odds = keenness * appeal(now) / (1 - appeal(now))
            at = str(rng.choice(away)) if rng.random() > odds / (1 + odds) else "screen"
            at = "askance" if at == "screen" and role.subtle and rng.random() < 0.12 else at
            length_s = 1 + rng.gamma(2, 1 if role.subtle else 0.4)
            if now > nap_s:
                at, length_s, nap_s = "doze", rng.uniform(8, 25), np.inf
            looks.append(Look(now, at, rng.choice([-1, 1]), rng.random()))
            now += length_s
        return looks

    def _posture(self, t_s: float, sway: np.ndarray) -> tuple[Posture, bool]:
        """Return the posture, and whether they are walking."""
        index = bisect_right(self._keys, t_s, key=lambda key: key[0])
        (start_s, start) = self._keys[index - 1]
        (end_s, end) = self._keys[min(index, len(self._keys) - 1)]
        share = min((t_s - start_s) / max(end_s - start_s, 1e-9), 1)
        length_m = np.linalg.norm(end.hips - start.hips)
        if length_m < 0.6:
            now = start.towards(end, share * share * (3 - 2 * share))
            breath = (0.1 + 0.2 * self._liveliness) * np.sin(1.5 * t_s + self._chin_up_deg)
            return now._replace(bend_deg=now.bend_deg + sway + (0, breath, 0)), False
        now = start.towards(end, share)
        phase = np.pi * share * round(length_m / (0.33 * self.person.height))
        stride = np.array([1, -1])[:, None] * np.sin(phase)
        lift = (np.array([1, -1]) * np.cos(phase)).clip(0)[:, None] * min(
            1, 8 * share, 8 * (1 - share)
        )
        legs = now.legs + (0.38 * stride + lift * (0.15, -0.6))[..., None] * FORWARD
        arms = now.arms - 0.25 * stride[..., None] * FORWARD
        return now._replace(
            hips=now.hips - UP * 0.03 * np.sin(phase) ** 2, arms=arms, legs=legs
        ), True

    def _aim(
        self, look: Look, chest: np.ndarray, held_at: np.ndarray, neighbour: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the point that they look at, and the direction in which the head would point."""
        eyes, layout = self.eyes_at, self._layout
        to_screen, ahead = unit(layout.screen - eyes), unit(chest[:, 2] * (1, 0.5, 1))
        if look.at == "glance":
            way = np.array([look.side, 0, 0] if look.amount > 0.4 else [0, -1, 0])
            edge = unit(layout.screen + way * np.append(layout.half_screen, 0) - eyes)
            target = eyes + 2 * _swung(
                edge, way, np.interp(look.amount * 5 % 1, [0, 1], GLANCE_DEG)
            )
        elif look.at in ("aside", "down", "doze"):
            turn = (look.side * (45 + 35 * look.amount), 10 - 25 * (look.amount * 7 % 1))
            turn = (
                turn
                if look.at == "aside"
                else (look.side * 15 * look.amount, -35 - 20 * look.amount)
            )
            target = eyes + 1.2 * facing(to_screen) @ turned(*turn) @ FORWARD
        else:
            named = {"neighbour": neighbour, "ahead": eyes + 3 * ahead - 0.8 * UP}
            target = (
                layout.screen if look.at in ("screen", "askance") else named.get(look.at, held_at)
            )
        # A small turn is left to the eyes, and the head makes most of the rest.
        wanted = to_screen if look.at == "glance" else unit(target - eyes)
        turn_deg = _angle_deg(wanted, ahead)
        eyes_deg = min(turn_deg, 5 + self._eye_share * turn_deg, 26 if self.role.subtle else 4)
        head = _swung(wanted, ahead, eyes_deg)
        aside_deg = look.side * (20 + 12 * look.amount) * (look.at == "askance")
        return target, facing(wanted if aside_deg else head) @ turned(
            aside_deg, self._chin_up_deg
        ) @ FORWARD

    def at(self, t_s: float, neighbour: np.ndarray) -> Moment:
        """`neighbour` is the face of whoever they would talk to."""
        sway = self._liveliness * np.sin(self._waves[0] * t_s + self._waves[1]).mean(axis=1)
        posture, walking = self._posture(t_s, 1.6 * sway[:3])
        look = self._looks[bisect_right(self._looks, t_s, key=lambda look: look.start_s) - 1]
        away_m = np.linalg.norm(posture.hips - self.rest.hips)
        look = look._replace(at="ahead") if away_m > 0.15 else look
        chest = posture.chest
        up = unit(chest[:, 1] + 0.6 * UP)  # a head rights itself
        bones = postures.skeleton(
            self.person, posture, facing(chest[:, 2] if self._head is None else self._head, up)
        )
        self.eyes_at = self._eyes(bones)
        held_at = bones.joints[[ARMS[0] + 2, ARMS[1] + 2]].mean(axis=0) + chest @ (0, 0.05, 0.08)
        held_at += chest @ (0, 0.02, 0.12) * (self.role.holds == "laptop")
        target, wanted = self._aim(look, chest, held_at, neighbour)
        wanted = _within(chest[:, 2], wanted, _MAX_NECK_DEG)
        step_s, self._then_s = t_s - self._then_s, t_s
        follows = 1 - np.exp(-step_s / (1.2 if look.at == "doze" else 0.16))
        self._head = (
            wanted if self._head is None else unit(self._head + follows * (wanted - self._head))
        )
        head = facing(self._head, up) @ turned(*sway[3:6] * (2, 2, 5))
        bones = postures.with_head(self.person, bones, head)
        self.eyes_at = eyes = self._eyes(bones)
        if look.at in ("screen", "askance"):
            target = target + np.append(
                self._fixations[int(t_s / 0.7) % 64] * self._layout.half_screen, 0
            )
        gaze = _within(head[:, 2], unit(target - eyes), _MAX_EYES_DEG)
        self._drowsy += ((look.at == "doze") - self._drowsy) * (1 - np.exp(-step_s / 0.15))
        blink = np.interp(np.abs(self._blinks_s - t_s).min(), [0.03, 0.12], [1, 0])
        talking = look.at == "neighbour"
        face = Expression(
            head,
            eyes + gaze * np.linalg.norm(target - eyes),
            closed=max(float(blink), self._drowsy),
            jaw=talking * 0.22 * max(np.sin(23 * t_s) * np.sin(2.3 * t_s + 7 * look.amount), 0),
            smile=max(self._mood + 0.3 * sway[6], 0) + 0.3 * talking * look.amount,
            brows=self._mood,
            wide=self._wide,
        )
        return Moment(
            bones,
            face,
            look.at,
            "walking" if walking or away_m > 0.15 else self.role.posture,
            held_at,
        )


def degrees_off_screen(layout: FloorPlan, eyes: np.ndarray, gaze: np.ndarray) -> float:
    """Return the angle from the gaze to the nearest part of the screen: 0 if it falls on it."""
    hit = eyes - gaze * eyes[2] / max(gaze[2], 0.05)
    on_screen = (hit - layout.screen)[:2].clip(-layout.half_screen, layout.half_screen)
    off_deg = _angle_deg(gaze, unit(layout.screen + np.append(on_screen, 0) - eyes))
    return round(off_deg, 2)
