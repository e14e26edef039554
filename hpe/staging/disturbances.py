"""Film a stretch of a rendered home again, with things that pass for people and a worse camera.

This takes a twentieth of the time of rendering, and lets photographs of real people hang in it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from hpe import boxes
from hpe.staging import camera, textures

FPS = camera.SAMPLED_FPS
KINDS = "person", "picture", "screen", "reflection"


@dataclass(frozen=True)
class Clip:
    """`FPS` frames a second, and for each the boxes of its people. NaN is out of the room."""

    frames: list[np.ndarray]
    faces: np.ndarray
    bodies: np.ndarray
    others: str = "picture"
    """What anything else that passes for a person must be."""

    @property
    def size(self) -> np.ndarray:
        return np.array(self.frames[0].shape[1::-1])

    @property
    def truth(self) -> dict[str, np.ndarray]:
        """As `film` returns it."""
        boxed = {"faces": self.faces, "unshaken": self.faces, "bodies": self.bodies}
        return boxed | {"insets": self.faces[:, :0], "kinds": np.array(["person", self.others])}

    def at(self, indices: np.ndarray) -> "Clip":
        frames = [self.frames[index] for index in indices]
        return Clip(frames, self.faces[indices], self.bodies[indices], self.others)

    def around_someone(self, rng: Generator, faces: float, aspect: float) -> np.ndarray:
        """Return a box of so many faces' height around one head, within the picture."""
        shown = self.faces[np.isfinite(self.faces).all(axis=2)]
        face = shown[rng.integers(len(shown))] if len(shown) else np.array([0, 0, *self.size / 6])
        wh = faces * face[2:].max() * np.array([aspect, 1])
        wh = wh / max(1, *wh / self.size)
        corner = boxes.centres(face) - wh * rng.uniform((0.35, 0.25), (0.65, 0.5))
        return np.append(corner.clip(0, self.size - wh), wh)


@dataclass(frozen=True)
class Inset:
    kind: str
    xywh: np.ndarray
    picture: Callable[[int], np.ndarray]
    """For each frame, already of the box's size."""


def _free_place(rng: Generator, clip: Clip, taken: np.ndarray, wh: np.ndarray) -> np.ndarray | None:
    """Return a box that covers nobody, and is often right beside someone."""
    places = np.column_stack([rng.random((40, 2)) * (clip.size - wh), np.tile(wh, (40, 1))])
    free = places[boxes.overlap(places, taken).max(axis=1, initial=0) < 0.03]
    nearest = boxes.faces_apart(free[:, None], taken).min(axis=1, initial=9).argsort()
    return free[nearest[0] * (rng.random() < 0.5)].astype(int) if len(free) else None


def _inset(
    rng: Generator,
    kind: str,
    clip: Clip,
    other: Clip,
    photographs: Sequence[np.ndarray],
    taken: np.ndarray,
) -> Inset | None:
    aspect = rng.uniform(0.6, 1.8)
    wh = clip.size[1] * rng.uniform(0.2, 0.6) * np.array([aspect, 1]) / max(1, aspect**0.5)
    order = np.arange(len(clip.frames))
    if kind == "reflection":
        source, part = clip, clip.around_someone(rng, rng.uniform(4, 14), aspect)
        wh = part[2:] * rng.uniform(0.4, 0.85)
    elif kind == "screen" or rng.random() < 0.3:
        source, part = other, other.around_someone(rng, rng.uniform(2, 6), aspect)
        cuts = np.cumsum(rng.random(len(order)) < rng.choice([0, 0.05]))
        order = (order + 17 * cuts) % len(other.frames) * (kind == "screen")
    else:
        photograph = photographs[int(rng.integers(len(photographs)))]
        source, order = Clip([photograph], clip.faces, clip.bodies), 0 * order
        part = np.array([0, 0, *source.size])
        wh = (
            source.size
            * np.sqrt(wh.prod() / source.size.prod())
            * (0.4 if len(photograph) < 200 else 1.2)
        )
    if (wh >= clip.size).any() or (xywh := _free_place(rng, clip, taken, wh)) is None:
        return None
    rim = int(rng.integers(2, 9)) * (kind == "screen" or rng.random() < 0.6)
    paint = (rng.uniform(0, 40) if kind == "screen" else rng.uniform(0, 220),) * 3
    gain = np.mean(clip.frames[0]) / (np.mean(source.frames[0]) + 1) * rng.uniform(0.7, 1.3)

    def picture(frame: int) -> np.ndarray:
        inner = boxes.crop(source.frames[order[frame]], part, tuple(xywh[2:] - 2 * rim))
        inner = cv2.flip(inner, 1) if kind == "reflection" else inner
        lit = cv2.convertScaleAbs(inner, alpha=gain)
        return cv2.copyMakeBorder(lit, rim, rim, rim, rim, cv2.BORDER_CONSTANT, value=paint)

    return Inset(kind, xywh, picture)


class WorseCamera:
    """It may be close up, shake, hunt for its focus, and see flicker and swaying shadows."""

    def __init__(self, rng: Generator, clip: Clip, close_up: bool) -> None:
        self._rng, self.size = rng, clip.size
        view = np.array([0, 0, *clip.size])
        if close_up:
            view = clip.around_someone(rng, rng.uniform(2.2, 6), clip.size[0] / clip.size[1])
            self.size = np.minimum(clip.size, (640, 360))
        self._middle, self._scale = boxes.centres(view), self.size[0] / view[2] * 1.02
        self._shake_px = rng.choice([0, 0, 0, 0.5, 2, 8]) * rng.uniform(0.5, 1.5)
        self._tremor = rng.uniform(0.3, 7, (3, 5)), rng.uniform(0, 7, (3, 5))
        self._focus = (
            rng.uniform(3, 12),
            rng.uniform(0.6, 2.5),
            rng.uniform(1, 4) * (rng.random() < 0.3),
        )
        self._flicker = rng.choice([0, 0, 0.02, 0.08])
        self._light = max(rng.choice([1, 1, 0.4]), 45 / np.mean(clip.frames[0]))
        self._shade = rng.uniform(0.1, 0.4) * (rng.random() < 0.2)
        self._wind_px = rng.uniform(5, 30)
        leaves = textures.noise(rng, int(rng.integers(4, 16)))[..., 0]
        leaves = cv2.GaussianBlur(leaves, (0, 0), rng.uniform(1, 3)) * rng.uniform(0.7, 4)
        self._leaves = cv2.resize(leaves.clip(0, 1).astype(np.float32), self.size + 64)
        grain = rng.standard_normal((*(self.size + 64)[::-1], 1), np.float32)
        self._grain = (grain * rng.uniform(0.7, 3)).round().astype(np.int8).repeat(3, axis=2)

    def expose(self, frame: np.ndarray, t_s: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the picture, and the move from the frame's pixels to its own."""
        (period_s, hunt_s, blur_px), (width, height) = self._focus, self.size.tolist()
        hunting = np.sin(np.pi * min((t_s + period_s / 2) % period_s / hunt_s, 1)) ** 2
        sway = np.sin(self._tremor[0] * t_s + self._tremor[1]).mean(axis=1)
        zoom = self._scale * (1 + 0.006 * blur_px * hunting)
        move = cv2.getRotationMatrix2D(self._middle.tolist(), self._shake_px * sway[2] / 5, zoom)
        move[:, 2] = move[:, 2] + self.size / 2 - self._middle + 2 * self._shake_px * sway[:2]
        frame = cv2.warpAffine(frame, move, (width, height), borderMode=cv2.BORDER_REFLECT)
        if blur_px * hunting > 0.2:
            frame = cv2.GaussianBlur(frame, (0, 0), blur_px * hunting)
        gain = self._light * (1 + self._flicker * self._rng.uniform(-1, 1))
        if self._shade:
            x, y = (32 + self._wind_px * sway[1:]).astype(int)
            light = 255 - cv2.convertScaleAbs(
                self._leaves[y:, x:][:height, :width], alpha=255 * self._shade
            )
            frame = cv2.multiply(frame, cv2.merge([light] * 3), scale=1 / 255)
        x, y = self._rng.integers(64, size=2)
        grain = self._grain[y:, x:][:height, :width]
        return cv2.add(cv2.convertScaleAbs(frame, alpha=gain), grain, dtype=cv2.CV_8U), move


def _bring_heads_forward(frame: np.ndarray, original: np.ndarray, faces: np.ndarray) -> None:
    """A head that moves before a picture hides now more of it, and now less."""
    mask = np.zeros(frame.shape[:2], np.uint8)
    for face in faces[np.isfinite(faces[:, 0])]:
        cv2.ellipse(mask, (boxes.centres(face).tolist(), [1.5 * face[2:].max()] * 2, 0), 1, -1)
    cv2.copyTo(original, mask, frame)


def film(
    rng: Generator, path: Path, clip: Clip, other: Clip, photographs: Sequence[np.ndarray]
) -> dict[str, np.ndarray]:
    """Write a video. Return each frame's boxes, as `faces`, `bodies` and `insets`, and the `kinds`
    of the people, of each inset, and of anything else."""
    count = min(len(clip.frames), int(FPS * rng.uniform(5, 13)))
    pace = rng.choice([1, 1, 1, 1, 0.4, 0])  # slower people are stiller, and 0 is a photograph
    first = rng.integers(len(clip.frames) - int(pace * (count - 1)))
    clip = clip.at(first + (pace * np.arange(count)).astype(int))
    taken = clip.bodies[np.isfinite(clip.bodies).all(axis=2)]
    taken = boxes.from_centres(boxes.centres(taken), taken[:, 2:] * (rng.choice([0.3, 1]), 1))
    insets: list[Inset] = []
    kinds = ["picture"] * rng.integers(4) + ["screen", "reflection"] * int(pace == 1)
    for kind in rng.permutation(kinds)[:3].tolist():
        if inset := _inset(rng, kind, clip, other, photographs, taken):
            insets, taken = [*insets, inset], np.vstack([taken, inset.xywh])
    lens, moves = WorseCamera(rng, clip, close_up=rng.random() < 0.25), []

    def frames() -> Iterator[np.ndarray]:
        for number, frame in enumerate(picture.copy() for picture in clip.frames):
            for inset in insets:
                x, y, w, h = inset.xywh
                frame[y : y + h, x : x + w] = inset.picture(number)
            _bring_heads_forward(frame, clip.frames[number], clip.faces[number])
            exposed, move = lens.expose(frame, number / FPS)
            moves.append(move)
            yield exposed

    crf, key_frame_s = int(rng.integers(20, 36)), int(rng.choice([1, 2, 4, 50]))
    camera.film(
        path,
        frames(),
        camera.CameraPlan(tuple(lens.size.tolist()), FPS, crf=crf, key_frame_s=key_frame_s),
    )
    linear, shift = np.array(moves)[:, :, :2].transpose(0, 2, 1), np.array(moves)[:, None, :, 2]

    def moved(xywh: np.ndarray) -> np.ndarray:
        return boxes.from_centres(
            boxes.centres(xywh) @ linear + shift, xywh[..., 2:] * linear[:, :1, :1]
        )

    places = np.reshape([inset.xywh for inset in insets], (1, -1, 4))
    of_the_clip = ("person", clip.others) if pace else ("picture", "picture")
    return {
        "faces": moved(clip.faces),
        "unshaken": clip.faces,
        "bodies": moved(clip.bodies),
        "insets": moved(places),
        "kinds": np.array([of_the_clip[0], *(inset.kind for inset in insets), of_the_clip[1]]),
    }
