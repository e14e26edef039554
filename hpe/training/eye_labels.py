"""The eye network's labels. A rendered head's are exact. For a photograph, MediaPipe's face mesh
says whether the eyes are closed, where their lids lie, and whether they look into the lens."""

import contextlib
import logging
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path

import cv2
import numpy as np

from hpe import angles, boxes
from hpe.perception import eyes
from hpe.perception.faces import FaceNet
from hpe.picture import Picture
from hpe.schemas.errors import InputError, ModelError
from hpe.training import mesh_server

log = logging.getLogger(__name__)

MESH_FILE = "face_landmarker.task"
SIDE_PX = 224
MARGIN = 1.8
BLENDSHAPES = [
    f"eye{shape}{side}"
    for shape in ("Blink", "LookUp", "LookDown", "LookIn", "LookOut", "Squint")
    for side in ("Left", "Right")
] + ["mouthSmileLeft", "mouthSmileRight"]

CLOSED_BLINK = (0.34, 0.54)
"""The teacher's blink scores at which eyes start to be, and are, labelled closed."""
ROUGH_YAW_DEG = 30
"""The eyes' turn at a sideways score of 1. It only starts the search for the true scale."""
AT_LENS_SHARE = 0.4
ELSEWHERE_SPREAD_DEG = np.array([28, 16])
"""Of the yaw and pitch of those who do not look into the lens."""
MIN_AT_LENS = 12
"""The fewest faces from which the teacher's scale is estimated."""

PORTRAIT_BOX = np.array([0.1, 0.02, 0.8, 0.96])
"""Where the face is in a FairFace picture, in its side."""

IRISES = [468, 473]
LIDS = [
    [[33, 246, 161, 160, 159, 158, 157, 173, 133], [33, 7, 163, 144, 145, 153, 154, 155, 133]],
    [[362, 398, 384, 385, 386, 387, 388, 466, 263], [362, 382, 381, 380, 374, 373, 390, 249, 263]],
]
"""For each eye, the upper and the lower, from the picture's left to its right."""
AROUND_EYES = (
    [229, 230, 231, 23, 24, 110, 33, 133, 468, 469, 471, 27, 28, 29],
    [449, 450, 451, 253, 254, 339, 263, 362, 473, 474, 476, 257, 258, 259],
)
BARE_SKIN = [205, 425, 206, 426, 4, 5, 151, 108, 337, 164]


@dataclass(frozen=True)
class Meshes:
    """Parallel arrays, which hold NaN for a face that could not be meshed."""

    blendshapes: np.ndarray
    """A column for each of BLENDSHAPES, 0 to 1."""
    landmarks: np.ndarray
    """(n, 478, 3) from the centre of the face's box, in its longer side; z points away."""

    def __getitem__(self, which: np.ndarray) -> "Meshes":
        return Meshes(self.blendshapes[which], self.landmarks[which])

    @property
    def found(self) -> np.ndarray:
        return np.isfinite(self.blendshapes[:, 0])

    def pair(self, shape: str) -> np.ndarray:
        """Return a blendshape's (n, 2) scores, for the person's left and right."""
        first = BLENDSHAPES.index(f"{shape}Left")
        return self.blendshapes[:, first : first + 2]


def _square(bgr: np.ndarray, xywh: np.ndarray) -> np.ndarray:
    scale = SIDE_PX / (MARGIN * xywh[2:].max())
    shift = (SIDE_PX - 1) / 2 - scale * (boxes.centres(xywh) - 0.5)
    # Around a tight crop, MediaPipe finds far more faces on grey than on repeated edges.
    square = cv2.warpAffine(
        bgr, np.c_[np.eye(2) * scale, shift], (SIDE_PX, SIDE_PX), borderValue=(110, 110, 110)
    )
    return cv2.cvtColor(square, cv2.COLOR_BGR2RGB)


def meshed(faces: Iterable[tuple[np.ndarray, np.ndarray]], teachers: Path, python: Path) -> Meshes:
    """Mesh each (BGR picture, box), with the `python` of an environment that has MediaPipe."""
    for path in teachers / MESH_FILE, python:
        if not path.is_file():
            raise ModelError(f"{path} does not exist, and the eyes' teacher needs it.")
    # -I keeps this package's modules, and the caller's PYTHONPATH, out of the child's imports.
    command = [python, "-I", mesh_server.__file__, teachers / MESH_FILE, SIDE_PX, *BLENDSHAPES]
    width, rows = len(BLENDSHAPES) + 3 * mesh_server.LANDMARKS, []
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors
        ) as child,
    ):
        assert child.stdin and child.stdout
        for bgr, xywh in faces:
            with contextlib.suppress(OSError):  # a dead child is reported below, with its reason
                child.stdin.write(_square(bgr, xywh).tobytes())
                child.stdin.flush()
            answer = child.stdout.read(4 * width)
            if len(answer) < 4 * width:
                child.communicate()
                errors.seek(0)
                reason = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
                raise ModelError(f"{python} could not run MediaPipe's face mesh: {reason}")
            rows.append(np.frombuffer(answer, np.float32))
    scores, points = np.split(np.reshape(rows, (-1, width)), [len(BLENDSHAPES)], axis=1)
    centred = points.reshape(-1, mesh_server.LANDMARKS, 3) - np.array([0.5, 0.5, 0], np.float32)
    return Meshes(scores, centred * MARGIN)


@dataclass(frozen=True)
class LabelledEyes:
    """Faces with labels of their eyes, as parallel arrays."""

    image: np.ndarray
    """Grey pictures, as objects since their sizes differ."""
    xywh: np.ndarray
    angles_deg: np.ndarray
    """The box and the angles are the face network's, as they will be in the job."""
    lids: np.ndarray
    irises: np.ndarray
    """The points of `LIDS` and `IRISES`, in pixels of the image. 0 for a rendered head."""
    closed: np.ndarray
    gaze: np.ndarray
    """The x and y of the gaze's unit vector, in the image's axes. NaN for a photograph."""
    at_lens: np.ndarray
    """The probability that the person looks into the lens."""
    visible: np.ndarray
    """0 behind sunglasses and in profile, 1 where the eyes show."""

    def __len__(self) -> int:
        return len(self.closed)

    def __getitem__(self, which: np.ndarray) -> "LabelledEyes":
        return LabelledEyes(*(getattr(self, field.name)[which] for field in fields(self)))

    def __add__(self, other: "LabelledEyes") -> "LabelledEyes":
        names = [field.name for field in fields(self)]
        return LabelledEyes(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))


def ramp(value: np.ndarray, zero_at: float, one_at: float) -> np.ndarray:
    return np.clip((value - zero_at) / (one_at - zero_at), 0, 1)


def direction(yaw_pitch_deg: np.ndarray) -> np.ndarray:
    """Return the unit vectors, (n, 3), along which heads or eyes with these angles point."""
    return angles.to_matrix(np.pad(yaw_pitch_deg, ((0, 0), (0, 1))))[:, :, 2]


def _in_degrees(
    scores: np.ndarray, true_deg: np.ndarray, known: np.ndarray
) -> tuple[np.ndarray, float]:
    """Scale and shift a weighted sum of scores so that, where `known`, it is `true_deg` on average.

    Return it for every row, and its noise. Least squares alone would shrink it towards the mean.
    """
    if known.sum() < MIN_AT_LENS:
        raise InputError(
            f"Only {known.sum()} of the faces look into the lens, and scaling the gaze to degrees "
            f"takes {MIN_AT_LENS}. Give more pictures."
        )
    design, kept = np.c_[scores, np.ones(len(scores))], known
    for _ in range(3):
        shrunk = design @ np.linalg.lstsq(design[kept], true_deg[kept])[0]
        slope, offset = np.polyfit(true_deg[kept], shrunk[kept], 1)
        estimate = (shrunk - offset) / slope
        miss = np.abs(estimate - true_deg)
        noise = max(1.48 * float(np.median(miss[known])), 0.5)
        kept = known & (miss < 2.5 * noise)
    return estimate, noise


def _chance_at_lens(meshes: Meshes, rotation: np.ndarray, open_eyes: np.ndarray) -> np.ndarray:
    """The teacher's scores have no unit, and are too noisy to learn a gaze from. But many people in
    photographs look into the lens, and their eyes are turned by the opposite of their heads."""
    inward, outward = meshes.pair("eyeLookIn"), meshes.pair("eyeLookOut")
    left = (outward[:, 1] + inward[:, 0] - outward[:, 0] - inward[:, 1]) / 2
    up = (meshes.pair("eyeLookUp") - meshes.pair("eyeLookDown")).mean(axis=1)
    narrowed = [meshes.pair(shape).mean(axis=1) for shape in ("mouthSmile", "eyeSquint")]
    to_lens = eyes.to_degrees(rotation[:, 2, :2])
    able = (open_eyes > 0.9) & (np.abs(to_lens).max(axis=1) < 30)
    yaw, yaw_noise = _in_degrees(
        left, to_lens[:, 0], able & (np.abs(ROUGH_YAW_DEG * left - to_lens[:, 0]) < 9)
    )
    pitch, pitch_noise = _in_degrees(
        np.stack([up, *narrowed], axis=1),
        to_lens[:, 1],
        able & (np.abs(yaw - to_lens[:, 0]) < 1.5 * yaw_noise),
    )
    log.info("the teacher's noise is %.1f° of yaw and %.1f° of pitch", yaw_noise, pitch_noise)
    in_head = np.stack([yaw, pitch], axis=1)
    at_lens, elsewhere = (
        share * np.exp(-(((in_head - to_lens) / spread) ** 2).sum(axis=1) / 2) / np.prod(spread)
        for share, spread in (
            (AT_LENS_SHARE * open_eyes, np.array([yaw_noise, pitch_noise])),
            (1 - AT_LENS_SHARE, ELSEWHERE_SPREAD_DEG),
        )
    )
    return at_lens / (at_lens + elsewhere + 1e-30)


def _eye_brightness(image: np.ndarray, landmarks: np.ndarray) -> float:
    """The brighter eye's level over that of the same face's skin, so skin tone does not count."""
    x, y = np.clip(landmarks, 0, np.array(image.shape[::-1]) - 1).astype(int).T
    levels = image[y, x] + 4.0
    eye = max(np.sort(levels[points])[-4] for points in AROUND_EYES)
    return float(eye / np.sort(levels[BARE_SKIN])[-5:-3].mean())


def located(face_net: FaceNet, bgr: np.ndarray, rough: np.ndarray) -> np.ndarray:
    """Return the face network's box and angles for a rough box, or NaN if it sees no face."""
    scale, margin = 56 / rough[2:].max(), 32
    small = boxes.resized(bgr, tuple(round(scale * side) for side in bgr.shape[1::-1]))
    picture = Picture.from_bgr(np.pad(small, [(margin, margin), (margin, margin), (0, 0)], "edge"))
    scale, shift = len(small) / len(bgr), np.array([margin, margin, 0, 0])
    face = face_net.read(picture, face_net.read(picture, rough[None] * scale + shift).xywh)[0]
    found = np.append((face.xywh - shift) / scale, face.angles_deg)
    return np.where(face.confidence > 0.3, found, np.nan)


def _grey(pictures: Iterable[np.ndarray]) -> np.ndarray:
    return np.fromiter((cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY) for bgr in pictures), object)


def _facing_us(angles_deg: np.ndarray) -> np.ndarray:
    return ramp(np.abs(angles_deg[:, 0]), 72, 52)


def of_photographs(
    pictures: Iterable[np.ndarray], found: np.ndarray, meshes: Meshes
) -> LabelledEyes:
    """Label the faces that the teacher meshed, and the profiles, which need no mesh.

    `found` has a row from `located` for each picture, and the mesh is of its `PORTRAIT_BOX`.
    """
    image, xywh, angles_deg = _grey(pictures), found[:, :4], found[:, 4:]
    portrait = np.outer([len(grey) for grey in image], PORTRAIT_BOX)
    landmarks = np.nan_to_num(meshes.landmarks[..., :2]) * portrait[:, 3, None, None]
    landmarks += boxes.centres(portrait)[:, None]
    is_meshed = meshes.found & np.isfinite(found[:, 0])
    brightness = np.array([_eye_brightness(*pair) for pair in zip(image, landmarks, strict=True)])
    visible = _facing_us(angles_deg) * ramp(brightness, 0.32, 0.48) * is_meshed
    closed = visible * ramp(np.nan_to_num(meshes.pair("eyeBlink").mean(axis=1)), *CLOSED_BLINK)
    at_lens, rotation = np.zeros(len(image)), angles.to_matrix(angles_deg[is_meshed])
    at_lens[is_meshed] = _chance_at_lens(meshes[is_meshed], rotation, (visible - closed)[is_meshed])
    # A smile narrows the eyes, and viewers smile far less than people in photographs do.
    at_lens[(meshes.pair("mouthSmile").mean(axis=1) > 0.3) & (np.arange(len(image)) % 4 > 0)] = 0
    lids, irises, gaze = landmarks[:, LIDS], landmarks[:, IRISES], np.full((len(image), 2), np.nan)
    every = LabelledEyes(image, xywh, angles_deg, lids, irises, closed, gaze, at_lens, visible)
    return every[is_meshed | (_facing_us(angles_deg) < 0.3)]


def of_renders(
    pictures: Iterable[np.ndarray], found: np.ndarray, truth: np.ndarray
) -> LabelledEyes:
    """`truth` has each head's gaze yaw and pitch, and how far its lids are closed."""
    count, visible = len(found), _facing_us(found[:, 4:])
    every = LabelledEyes(
        image=_grey(pictures),
        xywh=found[:, :4],
        angles_deg=found[:, 4:],
        lids=np.zeros((count, *np.shape(LIDS), 2)),
        irises=np.zeros((count, 2, 2)),
        closed=visible * ramp(truth[:, 2], 0.5, 0.9),
        gaze=direction(truth[:, :2])[:, :2],
        at_lens=np.zeros(count),
        visible=visible,
    )
    return every[np.isfinite(found[:, 0])]
