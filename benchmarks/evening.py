"""Stage an evening of 720p whose truth is known: people come, go, look away and hide their faces.

Drawing hours would take longer than measuring them, so the evening is a random walk through a few
dozen scenes. Each is drawn once, and its packets are copied wherever it recurs.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks import figures
from hpe.jobs.evaluation.people import with_noise

SIZE, FPS, FACE_PX = (1280, 720), 10, 56
SCENE_S, GOP_S = 20, 2
SEATS = ((380, 340), (640, 330), (900, 345))
PORTRAIT = (560, 110)
POSES = {"a": (0, 0), "l": (56, 0), "r": (-56, 0), "d": (0, -32), "h": (170, 0)}
"""Attentive, left, right, down, and the face hidden. A dot is out of the room."""
DROPOUT_CHANCE = 0.003
"""For each group of pictures: about one dropout in ten minutes."""

Company = tuple[bool, ...]


@dataclass(frozen=True)
class Scene:
    name: str
    scripts: tuple[str, ...]
    """For each seat, a letter a second."""
    ends_with: Company


def _script(rng: np.random.Generator, there_before: bool, there_after: bool) -> str:
    """Those in the room watch at either end, so that any scene can follow any other."""
    letters = "aa"
    while len(letters) < SCENE_S:
        pose = str(rng.choice(list("aaaaalrddh")))
        letters += f"l{'h' * rng.integers(3, 8)}l" if pose == "h" else pose * rng.integers(2, 6)
    letters = letters[: SCENE_S - 3].rstrip("h").ljust(SCENE_S - 2, "l") + "aa"
    door = int(rng.choice([n for n in range(1, SCENE_S) if "h" not in letters[n - 1 : n + 1]]))
    return (letters[:door] if there_before else "." * door) + (
        letters[door:] if there_after else "." * (SCENE_S - door)
    )


def scenes() -> dict[Company, list[Scene]]:
    """For each company, two scenes in which it stays, and one in which each seat changes."""
    rng, found = np.random.default_rng(0), {}
    for number, before in enumerate(itertools.product((True, False), repeat=len(SEATS))):
        changes = [tuple(b != (n == s) for n, b in enumerate(before)) for s in range(len(SEATS))]
        found[before] = [
            Scene(
                f"scene{number}-{variant}",
                tuple(_script(rng, *pair) for pair in zip(before, after, strict=True)),
                after,
            )
            for variant, after in enumerate([before, before, *changes])
        ]
    return found


def _pictures(staged: Scene) -> Iterator[np.ndarray]:
    room = figures.room(np.random.default_rng(1), SIZE)
    figures.paste(room, figures.figure(3, 0, 0, 30), *PORTRAIT)
    for index in range(SCENE_S * FPS):
        frame, phase = room.copy(), 2 * np.pi * index / FPS / SCENE_S
        for seat, script in enumerate(staged.scripts):
            if pose := POSES.get(script[index // FPS]):
                dx, dy = 1.5 * np.sin(phase * np.array([3, 5]) + 2 * seat)
                person = figures.figure(seat, *pose, FACE_PX)
                figures.paste(frame, person, SEATS[seat][0] + dx, SEATS[seat][1] + dy)
        yield cv2.multiply(frame, (0.8 + 0.02 * np.sin(7 * phase),) * 4)  # the screen's light


def film(staged: Scene, folder: Path) -> Path:
    path = folder / f"{staged.name}.mp4"
    if not path.exists():
        draft = folder / f".{path.name}"
        options = {"preset": "veryfast", "g": str(GOP_S * FPS), "x264-params": "scenecut=0"}
        with av.open(str(draft), "w") as output:
            stream = output.add_stream("libx264", rate=FPS, options=options)
            stream.codec_context.width, stream.codec_context.height = SIZE
            for picture in with_noise(np.random.default_rng(0), _pictures(staged)):
                output.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "bgr24")))
            output.mux(stream.encode())
        draft.replace(path)
    return path


def walk(rng: np.random.Generator, hours: float) -> list[Scene]:
    """Someone comes or goes every two minutes or so, and more often comes."""
    library, company, chosen = scenes(), (True,) * len(SEATS), []
    for _ in range(round(hours * 3600 / SCENE_S)):
        chances = np.array([6, 6, *(0.6 if there else 1.4 for there in company)])
        chosen.append(library[company][rng.choice(len(chances), p=chances / chances.sum())])
        company = chosen[-1].ends_with
    return chosen


def recorded(rng: np.random.Generator, seconds: int) -> np.ndarray:
    """Flag each second that the camera did not drop. Most dropouts are short; some last minutes."""
    kept = np.ones(seconds // GOP_S, bool)
    for start in np.flatnonzero(rng.random(len(kept)) < DROPOUT_CHANCE):
        kept[start : start + rng.choice([1, 1, 2, 3, 15, 60])] = False
    kept[[0, -1]] = True
    return np.repeat(kept, GOP_S)


def write(path: Path, evening: list[Path], seconds: np.ndarray) -> None:
    """Copy these seconds of the evening, in whole groups of pictures, with the gaps between."""
    wanted = set(seconds.tolist())
    with av.open(str(path), "w") as output:
        for number in np.unique(seconds // SCENE_S).tolist():
            with av.open(str(evening[number])) as source:
                original = source.streams.video[0]
                if not output.streams:
                    stream = output.add_stream_from_template(original)
                tick_s = original.time_base or Fraction(1)
                shift = round((number * SCENE_S - int(seconds[0])) / tick_s)
                for packet in source.demux(original):
                    if packet.pts is None or packet.dts is None:
                        continue
                    if number * SCENE_S + int(packet.pts * tick_s) in wanted:
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = stream
                        output.mux(packet)
