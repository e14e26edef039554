"""The thresholds of extraction. They enter each recording's fingerprint, so changing one has the
recordings extracted again. Unlike settings, they are not for users to change.

A length "in faces" is a multiple of the longer side of the face's box.
"""

import ast
import hashlib
from dataclasses import dataclass, is_dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Confirmation:
    """Which of the detector's boxes are taken for faces."""

    min_log_odds: float = 1.7
    """Raising it misses dim and half-hidden faces; lowering it starts tracks on the furniture."""
    doubtful_log_odds: tuple[float, float] = (-2.0, 7.0)
    """A box between these is judged again from four crops. Widening it costs time."""
    min_confidence: float = 0.03
    """The face network's confidence below which a box is dropped whatever the detector says."""
    settled_iou: float = 0.7
    """A box that the face network moves further than this is read again from its new position."""
    same_face_overlap: float = 0.6
    """Two boxes hold one face if they share this much of the smaller. Lowering it merges people
    who sit cheek to cheek."""
    sure_confidence: float = 0.99
    """From this on, a face is beyond doubt."""


@dataclass(frozen=True)
class Gate:
    """What is worth a look. Pixels are those of a thumbnail, 8 of the picture's."""

    every_s: float = 0.9
    """Between two looks. It is under a second, since samples do not fall exactly on the second."""
    min_change: tuple[float, float] = (0.08, 0.2)
    noises: float = 9
    """A pixel has changed if its logarithm did by this many times the median, within those bounds.
    Raising them misses a small, dim visitor; lowering them has empty rooms decoded."""
    redraw_levels: int = 4
    """Grey levels by which a key frame may redraw a dark corner."""
    shading_px: int = 9
    """Change that is coarser than this is the light's."""
    shake_px: float = 0.12
    likely_confidence: float = 0.35
    sure_confidence: float = 0.5
    """From the first on, a body is taken to be where the person detector says. From the second, it
    is somebody's own, and no limb."""
    second_looks: tuple[int, int] = (4, 12)
    """What moves without such a body is searched for someone lying down: the first so many times
    after a body is lost, and then once in the second."""
    reach_share: float = 0.1
    """Of a box's size: how far outside it limbs, hair and shadows may move things."""
    arm_share: float = 0.3
    """Of a body's width. Raising it saves time, and is slower to find a faceless neighbour."""
    stray_blocks: int = 1
    """Change in more blocks, beyond the arms of those whose faces show, calls the detector."""
    new_s: float = 2.5
    """So does a face that is newer than this."""
    sweep_s: float = 29.9
    """Both detectors search everywhere this often, for whoever was missed and has not moved."""
    min_confidence: float = 0.45
    """Of a new face, but for a sweep. What moves is searched again, so a weak box can wait."""
    margin_px: int = 3
    """The face detector searches this far around what has changed."""
    hands_every: int = 6
    """It searches within a followed body at one look in so many, for a child on a lap."""
    study_s: tuple[float, float] = (12, 240)
    """Signs of life are measured for the first while a face is new, and then once in the second."""
    still_looks: tuple[int, int] = (3, 20)
    """After so many looks without life a room is still: if it is bare, and if it has a face or a
    body, which may be a picture's or a sleeper's."""
    max_restless_share: float = 0.04
    """Pixels that changed meanwhile are ignored, if they cover no more. Raising it lets a visitor
    pass behind a curtain that moves."""


@dataclass(frozen=True)
class Following:
    """How a face is followed from sample to sample."""

    max_step_s: float = 1.5
    """Nothing is followed across a longer gap; aggregation joins the tracks on its two sides."""
    max_tracks: int = 40
    min_change: tuple[tuple[float, ...], tuple[float, ...]] = (0.3, 0.7), (0.8, 0.3, 0.12)
    """Ages of a reading, in seconds, and the change for which a face is read again before, between
    and after them. Raising the changes saves time, and delays poses."""
    min_eye_change: float = 0.05
    """Its eyes are read again if the logarithm of any one pixel has changed by this."""
    min_confidence: tuple[float, float] = (0.5, 0.9)
    """Of a face that still looks alike, and of one that has changed much or was hidden."""
    max_jump_faces: float = 0.9
    max_size_ratio: float = 1.6
    """How far a face that is found again may be from its track, and how different in size."""
    min_match: float = 0.6
    """Below this likeness, a hidden face's place is vacant."""
    patience_s: float = 2.0
    """It is no longer watched once it has been vacant for this long."""
    still_s_per_seen_s: float = 30
    """Or once it has been still for this much longer than the face was seen."""


@dataclass(frozen=True)
class Klt:
    """Weighted KLT and its consistency check (Wu 2015, section 4.1), for the papers' pipelines."""

    max_points: int = 20
    window_px: int = 8
    max_residual: float = 0.5
    """A point is dropped when its window differs by more than this share of the face's contrast."""
    sigma_faces: float = 0.25
    """Of equation 4.5. The thesis gives no value; this leaves the rim a seventh of the weight."""
    min_points: int = 3
    min_share_kept: float = 0.6
    max_spread_change: float = 0.12
    max_histogram_distance: float = 0.45


@dataclass(frozen=True)
class Movement:
    """How movement is told from a shaking camera, flicker and compression."""

    max_side_px: int = 640
    plain_detail: float = 0.004
    """Detail, as a logarithm, that a plain wall has anyway."""
    max_corners: int = 100
    min_corners: int = 12
    """With fewer corners to follow, the camera is taken to be still."""
    jitter_quantile: float = 0.4
    jitters: float = 2.5
    """Movement counts beyond this many times that quantile of the room's own corners' errors."""
    max_jitter_px: float = 0.3
    """Corners that stray further are on a person, and say nothing of the camera."""
    damping: float = 0.1
    """Raising it ignores more noise, and understates movement."""
    chance_share: float = 0.05
    """Of a tile's difference, the share that a shift explains by chance when there is only noise.
    Raising it loses people who sit still in the dark."""
    outright_share: float = 0.3
    """A box has moved if this share of it lies in blocks that changed beyond doubt."""
    min_phase_peak: float = 0.15
    head_faces: float = 1.6
    """The side of a head with its hair."""
    min_movement: tuple[float, float] = (0.1, 0.0015)
    """A box has moved if it did by these pixels plus this share of its size. Raising them loses
    people who sit still; lowering them lets noise and shake pass for life."""


@dataclass(frozen=True)
class Framing:
    """How the edges of screens, mirrors and pictures are sought."""

    scale: float = 0.6
    min_edge: int = 16
    max_slope: float = 0.35
    least_reach: float = 0.6
    reach: float = 5
    """From the enclosed box's middle: in halves of it, and in its size."""
    lines: int = 5
    max_area: float = 0.4


@dataclass(frozen=True)
class Skimming:
    """How much of a still room is left undecoded."""

    max_unseen_s: float = 4.2
    """The longest time without a look. Raising it saves time, and misses longer visits."""
    max_held_s: float = 60
    """With key frames further apart, everything is decoded."""
    bit_rate_s: float = 3
    bit_rate_factor: float = 8
    """Footage is decoded if its bit rate is this far from that of the last seconds decoded."""


@dataclass(frozen=True)
class FrameQuality:
    """When the room cannot be seen."""

    dark_level: float = 22
    """With 95% of the picture below this, a face would be missed. Raising it loses dim rooms."""
    min_structure: float = 0.012
    """Local contrast, over brightness, that a tenth of a room has and a covered lens lacks."""
    max_hold_s: float = 1.05
    """A sample stands for the time up to the next, unless that is longer than this."""


@dataclass(frozen=True)
class Freezes:
    """When a still picture is a frozen one. Aggregation uses these too."""

    max_still_change: float = 6
    """Grey levels by which an encoder may change a frozen picture."""
    max_still_noise: float = 0.1
    min_live_noise: float = 0.35
    """Shares of the picture with noise in it. If closer, an encoder's quiet spells are freezes."""
    min_motion_px: float = 0.1
    max_still_drift: float = 0.01
    """Of `face_change`, from one sample to the next. Raising it freezes a quiet viewer."""
    max_redraw_s: float = 0.7
    """An encoder redraws a frozen picture at each key frame, and refines it for a moment after."""
    min_frozen_s: float = 2.0
    min_exact_share: float = 0.7
    """Of a freeze's samples, the share that is not such a redrawing."""
    beside_s: float = 3.0
    min_live_share: float = 0.6
    """How long is watched before and after a still spell, and how much of that must be live."""
    long_s: float = 60.0
    min_live_share_before_long: float = 0.15
    """Nobody is as still as a picture for `long_s`, so any face that moved before will do."""


@dataclass(frozen=True)
class Turning:
    """When a camera is taken to be upside down or on its side."""

    max_roll_deg: tuple[float, float] = (40, 20)
    """Of an upright face. A head on a cushion lies short of a right angle, so a quarter turn takes
    the second."""
    min_votes: int = 3
    """Pictures with an upright face that a quarter turn needs. A half turn needs one: nobody sits
    upside down, whereas someone lying down looks like a quarter turn."""
    early_votes: int = 10
    """With this many for a half turn, the rest of the recording is not waited for."""
    min_lively_share: float = 0.1
    """Of a turn's votes, those after which the face must have moved. Raising it misses a turned
    camera whose viewer sits still."""


CONFIRMATION, GATE, FOLLOWING, KLT = Confirmation(), Gate(), Following(), Klt()
MOVEMENT, FRAMING, SKIMMING = Movement(), Framing(), Skimming()
FRAME_QUALITY, FREEZES, TURNING = FrameQuality(), Freezes(), Turning()


PACKAGE = Path(__file__).parent


@cache
def _constants(path: Path) -> list[str]:
    """Return the values of a module's numeric constants, without the cost of importing it."""
    source = path.read_bytes()
    lines = source.splitlines()
    values = (node.value for node in ast.parse(source).body if isinstance(node, ast.Assign))
    return [
        b"".join(lines[value.lineno - 1 : value.end_lineno])[value.col_offset :].decode()
        for value in values
        if {type(n.value) for n in ast.walk(value) if isinstance(n, ast.Constant)} & {int, float}
    ]


def digest_of(namespace: dict[str, object], *modules: str) -> str:
    """Return a digest of the parameters among these names, and of these modules' constants.

    `modules` are patterns of paths within the package.
    """
    values = [repr(v) for v in namespace.values() if is_dataclass(type(v))]
    files = [path for pattern in modules for path in PACKAGE.glob(f"{pattern}.py")]
    values += [value for path in files for value in _constants(path)]
    return hashlib.sha256(repr(sorted(values)).encode()).hexdigest()[:12]


def digest() -> str:
    measuring = "picture", "perception/*", "video/*", "papers/*"
    judge = hashlib.sha256((PACKAGE / "weights/smears.npz").read_bytes()).hexdigest()[:6]
    return digest_of(globals(), *measuring) + judge
