"""Film the scripted homes, and write the manifest, the ad log and the truth beside them."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from benchmarks.panel import bodies, heads, script
from benchmarks.panel.script import FPS, Home, Stage, Viewer
from hpe import boxes
from hpe.attention.parameters import SCREEN
from hpe.jobs.demo import scene
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Attention
from hpe.training import pointing04

SWAY_FACES = (0.01, 0.04)
"""The least and most restless viewer's sway, as a standard deviation: about 2 and 8 mm."""
HIPS_FACES = 2.6
"""How far below the face the body pivots when it sways."""
BLACKOUT_LIGHT = 0.01
TRUE_TILT_SHARE = 0.55
"""Of a nominal tilt in Pointing'04, the part by which the sitters' heads turned."""


def _wander(rng: np.random.Generator, frames: int, period_s: float) -> np.ndarray:
    """Return smooth noise with a standard deviation of 1."""
    path = gaussian_filter1d(rng.standard_normal(frames), period_s * FPS / 4, mode="wrap")
    return (path - path.mean()) / path.std()


def _paste(
    frame: np.ndarray, layer: np.ndarray, anchor: np.ndarray, xy: np.ndarray, roll_deg: float
) -> None:
    """Put the layer's `anchor` at `xy`, to a fraction of a pixel, turned clockwise about it."""
    move = cv2.getRotationMatrix2D(anchor.tolist(), -roll_deg, 1)
    move[:, 2] += xy - anchor
    height, width = layer.shape[:2]
    corners = np.array([(0, 0, 1), (width, 0, 1), (0, height, 1), (width, height, 1)]) @ move.T
    left, top = corners.min(axis=0).clip(0).astype(int)
    right, bottom = corners.max(axis=0).clip(0).astype(int) + 1
    behind = frame[top:bottom, left:right]
    if behind.size:
        move[:, 2] -= (left, top)
        moved = cv2.warpAffine(layer, move, behind.shape[1::-1])
        clear = cv2.cvtColor(1 - moved[..., 3], cv2.COLOR_GRAY2BGR)
        behind[:] = behind * clear + cv2.cvtColor(moved, cv2.COLOR_BGRA2BGR)


def _sprite(layer: np.ndarray, anchor: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Scale a layer and trim its clear margins. Return it with where its anchor now is."""
    height, width = layer.shape[:2]
    layer = boxes.resized(layer, (round(width * scale), round(height * scale)))
    left, top, width, height = cv2.boundingRect((layer[..., 3] > 0).astype(np.uint8))
    return layer[top : top + height, left : left + width].copy(), anchor * scale - (left, top)


class _Actor:
    """Draws one viewer, who breathes, sways and now and then shifts in their seat."""

    def __init__(
        self, rng: np.random.Generator, viewer: Viewer, head: heads.Head, face_px: float
    ) -> None:
        frames, clothes = len(viewer.xy), bodies.outfit(rng, head.skin)
        sway = np.exp(rng.uniform(*np.log(SWAY_FACES)))
        breath = np.sin(2 * np.pi * np.arange(frames) / FPS / rng.uniform(3, 5))
        lean = sway * (_wander(rng, frames, 2) + 2 * _wander(rng, frames, 15))
        nod = 0.008 * breath + 0.4 * sway * _wander(rng, frames, 2)
        walked = np.abs(viewer.xy[:, 0] - viewer.seat[0]) / face_px
        self.stride = np.sin(np.pi * walked / 2)
        self.xy = viewer.xy + face_px * np.column_stack([lean, nod + 0.07 * self.stride**2])
        self.lean_deg = np.degrees(lean / HIPS_FACES)
        self.roll_deg = self.lean_deg + rng.normal(0, 2) + 30 * sway * _wander(rng, frames, 4)
        self.viewer = viewer
        face = np.full(2, heads.SIDE / 2), face_px / heads.FACE_PX
        origin = -bodies.UNIT_PX * np.array([bodies.LEFT, bodies.TOP])
        figure = origin, bodies.UNIT_FACES * face_px / bodies.UNIT_PX
        self.head = cache(lambda pan, tilt: _sprite(head.at(pan, tilt), *face))
        self.body = cache(lambda *posture: _sprite(bodies.body(clothes, *posture), *figure))
        self.cushion = cache(lambda lifted: _sprite(bodies.cushion(clothes, lifted), *figure))

    def draw(self, frame: np.ndarray, index: int) -> None:
        xy, lifted = self.xy[index], self.viewer.lifted[index]
        posture = round(self.viewer.upright[index], 1), round(3 * self.stride[index]) / 3, lifted
        _paste(frame, *self.body(*posture), xy, self.lean_deg[index])
        _paste(
            frame,
            *self.head(*_photographed(*self.viewer.pan_tilt[index])),
            xy,
            self.roll_deg[index],
        )
        if lifted:
            _paste(frame, *self.cushion(lifted), xy, self.lean_deg[index])


def _photographed(pan: float, tilt: float) -> tuple[int, int]:
    """Return the nearest pose that Pointing'04 has. Straight down, it has only a pan of 0."""
    if tilt < -75:
        return 0, -90
    return 15 * round(pan / 15), min(pointing04.TILTS, key=lambda other: abs(other - tilt))


def _room(rng: np.random.Generator, photograph: Path | None, stage: Stage) -> np.ndarray:
    if photograph is None:
        return scene.room(rng, (stage.width, stage.height))
    if (image := cv2.imread(str(photograph))) is None:
        raise InputError(f"{photograph} cannot be read as an image.")
    return boxes.resized(image, (stage.width, stage.height)).astype(np.float32)


def _hang(rng: np.random.Generator, room: np.ndarray, head: heads.Head, stage: Stage) -> None:
    """Hang a framed portrait whose face is as large as a viewer's."""
    mount = np.full((heads.SIDE, heads.SIDE, 4), (*rng.uniform(150, 220, 3), 1), np.float32)
    cv2.ellipse(mount, (120, 240), (85, 72), 0, 0, 360, (*rng.uniform(30, 120, 3), 1), -1)
    portrait = head.at(0, 0) + mount * (1 - head.at(0, 0)[..., 3:])
    portrait = portrait[10:-20, 30:-30].copy()
    cv2.rectangle(portrait, (0, 0), portrait.shape[1::-1], (30, 45, 70, 1), 14)
    middle = np.array(portrait.shape[1::-1]) / 2
    xy = np.array(
        [rng.uniform(0.35, 0.85) * stage.width, 0.48 * stage.height - 2.4 * stage.face_px]
    )
    xy[1] = max(xy[1], stage.face_px)
    _paste(room, *_sprite(portrait, middle, stage.face_px / heads.FACE_PX), xy, 0)


def _frames(
    rng: np.random.Generator, home: Home, cast: list[heads.Head], room: np.ndarray, stage: Stage
) -> Iterator[np.ndarray]:
    if home.kind.portrait:
        _hang(rng, room, cast[-1], stage)
    actors = [
        _Actor(rng, viewer, head, stage.face_px * rng.uniform(0.92, 1.08))
        for viewer, head in zip(home.viewers, cast, strict=False)
    ]
    screen_light = 1 + 0.025 * _wander(rng, stage.seconds * FPS, 1.5)
    for index, flicker in enumerate(screen_light):
        frame = room.copy()
        for actor in actors:
            actor.draw(frame, index)
        frame *= np.float32(
            BLACKOUT_LIGHT if index // FPS in home.dark else home.kind.light * flicker
        )
        yield frame


def _camera_above_m(home: script.Home, stage: Stage) -> float:
    """Return the height that an operator would state: the one that gives the home's tilt."""
    focal_px = stage.width / 2 / np.tan(np.radians(Attention().camera_fov_deg / 2))
    distance_m = focal_px * SCREEN.face_height_m / stage.face_px
    return round(-distance_m * np.tan(np.radians(TRUE_TILT_SHARE * home.kind.screen_tilt)), 1)


def stage_panel(
    folder: Path, seed: int, homes: int, stage: Stage, faces: Path | None, rooms: list[Path]
) -> None:
    """`faces` is Pointing'04's folder. Without it the heads are drawn, and so are missing rooms."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    people = heads.photographed(faces, rng) if faces else heads.drawn()
    scripted = []
    for number in range(homes):
        # The script has its own generator, so a seed's truth does not depend on the pictures given.
        home = script.home(np.random.default_rng([seed, 1, number]), number, stage)
        cast = [people[index] for index in rng.permutation(len(people))]
        room = _room(rng, rooms[rng.integers(len(rooms))] if rooms else None, stage)
        frames = scene.with_noise(rng, _frames(rng, home, cast, room, stage))
        scene.film(folder / f"{home.name}.mp4", frames, FPS)
        scripted.append(home)
    manifest = [
        (f"{home.name}.mp4", home.name, home.name, _camera_above_m(home, stage))
        for home in scripted
    ]
    for name, table in {
        "recordings": pd.DataFrame(
            manifest, columns=["path", "recording_id", "household_id", "camera_above_m"]
        ),
        "ads": script.ad_log(scripted),
        "truth": script.truth(scripted),
    }.items():
        table.to_csv(folder / f"{name}.csv", index=False)
