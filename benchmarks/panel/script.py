"""Decide what happens in each home, second by second, and write it down as the truth."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd

from benchmarks.panel.bodies import RISE

FPS = 10
APPEAL = {"liked": 0.85, "middling": 0.55, "ignored": 0.2}
"""For each ad, the chance that a viewer's next few seconds are spent watching."""
PROGRAMME_APPEAL = 0.75
SEAT_GAP_FACES = 2.5
WALKING_FACES_PER_S = 3.5
"""About 0.7 m/s."""
TURN_FRAMES = 3


class Act(StrEnum):
    WATCHING = "watching"
    ASIDE = "aside"
    DOWN = "down"
    NEIGHBOUR = "neighbour"
    HIDING = "hiding"
    WALKING = "walking"
    OUT = "out"


STATES = {Act.WATCHING: "attentive", Act.OUT: "absent"}
"""Every other act is `away`."""


@dataclass(frozen=True)
class Kind:
    """What makes a home hard. Tilts are Pointing'04's nominal ones."""

    viewers: int
    portrait: bool = False
    light: float = 0.9
    blackout: bool = False
    screen_tilt: int = 0
    """How a head that faces the screen looks to the camera: lowered if the camera is high."""
    lap_tilt: int = -60
    leaver: bool = False
    hider: bool = False
    phone_user: bool = False


KINDS = (
    Kind(3, portrait=True, leaver=True, hider=True),
    Kind(3, light=0.3, leaver=True),
    Kind(2, portrait=True, blackout=True, hider=True),
    Kind(3, screen_tilt=-30, lap_tilt=-90),
    Kind(2, screen_tilt=30, lap_tilt=-30, leaver=True),
    Kind(4, portrait=True, light=0.4, phone_user=True),
)


@dataclass(frozen=True)
class Stage:
    width: int = 640
    height: int = 480
    face_px: int = 35
    seconds: int = 60

    @property
    def seats(self) -> int:
        return int(self.width / self.face_px / SEAT_GAP_FACES) - 1


@dataclass(frozen=True)
class Viewer:
    """`acts` has a value for each second, and the arrays a row for each frame."""

    acts: list[Act]
    seat: np.ndarray
    xy: np.ndarray
    pan_tilt: np.ndarray
    upright: np.ndarray
    lifted: np.ndarray
    """How far the cushion is raised."""


@dataclass(frozen=True)
class Home:
    name: str
    kind: Kind
    viewers: list[Viewer]
    on_air: list[str | None]
    dark: range


def home(rng: np.random.Generator, number: int, stage: Stage) -> Home:
    kind, seconds = KINDS[number % len(KINDS)], stage.seconds
    on_air: list[str | None] = [None] * (seconds // 6)
    on_air += [str(ad) for ad in rng.permutation(list(APPEAL)) for _ in range(seconds // 4)]
    on_air += [None] * (seconds - len(on_air))
    count = min(kind.viewers, stage.seats)
    gap = min(stage.width / (count + 1), rng.uniform(SEAT_GAP_FACES, 4) * stage.face_px)
    viewers = []
    for index in range(count):
        x = stage.width / 2 + gap * (index - (count - 1) / 2 + rng.uniform(-0.05, 0.05))
        seat = np.array([x, 0.48 * stage.height + rng.uniform(-0.4, 0.4) * stage.face_px])
        neighbours = [pan for pan, other in ((1, index - 1), (-1, index + 1)) if 0 <= other < count]
        acts, poses = _looks(rng, kind, on_air, neighbours, kind.phone_user and index == 1)
        if kind.hider and index == 1:
            start = int(rng.integers(seconds // 4, seconds // 2))
            length = int(rng.integers(seconds // 10, seconds // 5))
            acts[start : start + length] = [Act.HIDING] * length
            poses[start : start + length] = 0, kind.screen_tilt
        viewers.append(_acted(rng, acts, poses, seat, stage, kind.leaver and index == 0))
    start = int(rng.integers(seconds // 4, 3 * seconds // 4))
    dark = range(start, start + kind.blackout * seconds // 12)
    return Home(f"home{number:02}", kind, viewers, on_air, dark)


def _looks(
    rng: np.random.Generator,
    kind: Kind,
    on_air: list[str | None],
    neighbours: list[int],
    on_the_phone: bool,
) -> tuple[list[Act], np.ndarray]:
    """Return each second's act, and its pan and tilt. `neighbours` has the signs of their pans."""
    acts: list[Act] = []
    poses: list[tuple[int, int]] = []
    elsewhere = [Act.ASIDE, Act.DOWN, *[Act.NEIGHBOUR] * bool(neighbours)]
    while len(acts) < len(on_air):
        watches = rng.random() < APPEAL.get(on_air[len(acts)] or "", PROGRAMME_APPEAL)
        act = Act.WATCHING if watches else elsewhere[rng.integers(len(elsewhere))]
        act = Act.DOWN if on_the_phone else act
        pans = {
            Act.ASIDE: [-75, -60, 60, 75],
            Act.NEIGHBOUR: [side * pan for side in neighbours for pan in (75, 90)],
        }.get(act, [-15, 0, 0, 15])
        length = int(rng.integers(2, 6))
        acts += [act] * length
        tilt = kind.lap_tilt if act is Act.DOWN else kind.screen_tilt
        poses += [(int(rng.choice(pans)), tilt)] * length
    return acts[: len(on_air)], np.array(poses[: len(on_air)])


def _acted(
    rng: np.random.Generator,
    acts: list[Act],
    poses: np.ndarray,
    seat: np.ndarray,
    stage: Stage,
    leaves: bool,
) -> Viewer:
    """Turn seconds into frames. Each change straddles a whole second, so no second is in doubt."""
    t_s = (np.arange(stage.seconds * FPS) + 0.5) / FPS
    xy, upright = np.tile(seat, (len(t_s), 1)), np.zeros(len(t_s))
    if leaves:
        # A second to stand up, and whole seconds to the picture's left edge; then the same back.
        walk = 1 + int(np.clip(round(seat[0] / stage.face_px / WALKING_FACES_PER_S), 1, 3))
        gone = walk + int(rng.integers(stage.seconds // 6, stage.seconds // 3))
        back = gone + int(rng.integers(stage.seconds // 6, stage.seconds // 3))
        acts[gone - walk : back + walk] = [Act.WALKING] * (back - gone + 2 * walk)
        acts[gone:back] = [Act.OUT] * (back - gone)
        poses[gone - walk : gone + 1, 0], poses[gone + 1 : back + walk, 0] = 75, -75
        since_rising = np.minimum(t_s - (gone - walk), back + walk - t_s)
        upright = (1 - np.cos(np.pi * since_rising.clip(0, 1))) / 2
        xy[:, 0] *= 1 - (since_rising - 1).clip(0) / (walk - 1)
        xy[:, 1] -= RISE * stage.face_px * upright
    hiding = np.array([act is Act.HIDING for act in acts])
    return Viewer(acts, seat, xy, _eased(poses), upright, _eased(hiding[:, None])[:, 0])


def _eased(by_second: np.ndarray) -> np.ndarray:
    stepped = np.repeat(by_second.astype(float), FPS, axis=0)
    padded = np.pad(stepped, ((TURN_FRAMES // 2,) * 2, (0, 0)), mode="edge")
    return np.lib.stride_tricks.sliding_window_view(padded, TURN_FRAMES, axis=0).mean(axis=2)


def truth(homes: list[Home]) -> pd.DataFrame:
    """Return the table that `hpe validate` reads, with the scripted act beside each state."""
    rows = []
    for one in homes:
        for seat, viewer in enumerate(one.viewers):
            positions = viewer.xy.reshape(-1, FPS, 2).mean(axis=1)
            for second, act in enumerate(viewer.acts):
                # An absence is looked for at the seat, where a track that lingers would be.
                x, y = (viewer.seat if act is Act.OUT else positions[second]).round()
                state = "unmeasured" if second in one.dark else STATES.get(act, "away")
                rows.append((one.name, second, seat, x, y, state, one.on_air[second], str(act)))
    columns = ["recording_id", "second", "seat", "x", "y", "state", "ad_id", "act"]
    return pd.DataFrame(rows, columns=columns)


def ad_log(homes: list[Home]) -> pd.DataFrame:
    rows = [
        (one.name, ad, one.on_air.index(ad), one.on_air.count(ad)) for one in homes for ad in APPEAL
    ]
    return pd.DataFrame(rows, columns=["recording_id", "ad_id", "start", "duration"])
