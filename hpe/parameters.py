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

    min_log_odds: float = 2.3
    """Raising it misses dim and half-hidden faces; lowering it starts tracks on the furniture."""
    doubtful_log_odds: tuple[float, float] = (-2.0, 7.0)
    """A box between these is judged again from four crops. Widening it costs time."""
    size_log_odds: float = 0.3
    """Added for each e-fold of size over `neutral_face_px`: small lookalikes are commoner."""
    neutral_face_px: float = 24
    min_confidence: float = 0.03
    """The face network's confidence below which a box is dropped whatever the detector says."""
    settled_iou: float = 0.7
    """A box that the face network moves further than this is read again from its new position."""
    min_reread_confidence: float = 0.1
    same_face_overlap: float = 0.6
    """Two boxes hold one face if they share this much of the smaller. Lowering it merges people
    who sit cheek to cheek."""


@dataclass(frozen=True)
class Search:
    """When and where the face detector looks for newcomers."""

    every_s: float = 0.9
    """Just under a second, since samples do not fall exactly on the second."""
    sweep_every_s: float = 29.9
    """The whole picture is searched this often, for a face that was missed and has not moved."""
    min_change: float = 0.09
    """A thumbnail pixel has changed when it differs by this share of the room's brightness."""
    margin_px: int = 24
    min_confidence: float = 0.45
    """Between sweeps. Whatever moves is searched again a second later, so a weak box can wait."""
    halve_from_px: float = 66
    """Where every face is this large, the search runs at half size. The sweep finds any other."""
    head_faces: float = 1.4
    """Side of the square around a tracked face in which change is the viewer's own."""
    own_every: int = 4
    """Change within a body whose face is followed is mostly its hands, and waits for so many
    searches. Raising it is slower to find a child's face on a lap."""
    whole_from_share: float = 0.8
    """If the changed regions cover this much, the whole picture is searched in one call."""


@dataclass(frozen=True)
class Tracking:
    """How a face is followed from sample to sample."""

    max_step_s: float = 1.5
    """Nothing is followed across a longer gap; aggregation joins the tracks on its two sides."""
    max_tracks: int = 40
    followed_confidence: float = 0.5
    """Least confidence of a face that KLT followed."""
    regained_confidence: float = 0.9
    """Least confidence of a face that is found again after KLT lost it. Lowering it lets a track
    settle on the furniture."""
    max_jump_faces: float = 0.9
    """How far a face that is found again may be from its track."""
    max_size_ratio: float = 1.6
    search_faces: float = 1.2
    """How far from a lost track the detector's boxes are tried."""
    min_change: float = 0.08
    """A window that has changed less is not read again. Raising it saves time, and delays poses."""
    clear_change: float = 0.3
    """A face that changed this much has moved: compression does less to a picture on the wall."""
    large_change: float = 0.3
    """A face that changed more is read again without KLT, since its pose would not hold. One that
    changed less has kept its looks."""
    max_direct_faces: float = 0.3
    """How far the face network may move such a face's box. Beyond it, KLT is asked after all."""
    max_hold_s: float = 0.7
    max_hold_faces: float = 0.045
    """A pose is kept for `max_hold_s` while the face has moved less than this, about 6° of turn."""
    min_hold_confidence: float = 0.9
    max_off_centre_faces: float = 0.25
    """The window is placed anew once the face is this far from its middle."""
    window_size_ratios: tuple[float, float] = (0.75, 1.3)
    """And once the face has shrunk or grown beyond these."""
    colours_every_s: float = 0.9
    dormant_after_s: float = 10
    dormant_every_s: float = 0.9
    """A face that has not moved for the first, as a picture's or a sleeper's, is looked at only
    this often. Raising it is slower to notice that they wake."""
    # The rest only decide when to stop following a hidden face. Aggregation judges more strictly.
    faint_match: float = 0.35
    faint_change: float = 0.2
    patience_s: float = 2.0
    """A hidden face is dropped after this long with neither a faint match nor a faint change."""
    vacant_match: float = 0.6
    """A face that shows where the likeness was lower for `patience_s` starts a new track."""
    still_s_per_seen_s: float = 30
    """How long a hidden face may be still. A false box matches for ever, but was seen briefly."""
    max_still_s: float = 600.0


@dataclass(frozen=True)
class Klt:
    """Weighted KLT and its consistency check (Wu 2015, section 4.1)."""

    max_points: int = 20
    min_corner_quality: float = 0.02
    window_px: int = 8
    iterations: int = 8
    min_update_px: float = 0.01
    max_residual: float = 0.5
    """A point is dropped when its window differs by more than this share of the face's contrast."""
    sigma_faces: float = 0.25
    """Of equation 4.5. The thesis gives no value; this leaves the rim a seventh of the weight."""
    renew_below_share: float = 0.9
    renew_every_steps: int = 4
    """Points are chosen anew once some are lost, and this often, since they creep."""
    min_points: int = 3
    min_share_kept: float = 0.6
    max_spread_change: float = 0.12
    max_histogram_distance: float = 0.45


@dataclass(frozen=True)
class Appearance:
    """How hair and shoulders are compared with how they last looked."""

    mean_grey: float = 110
    max_gain: float = 8
    """Windows are brightened to `mean_grey`. Beyond this gain, only noise would be amplified."""
    min_banding: float = 0.03
    """Rows whose light has changed less unevenly than this are not evened out."""
    detail_px: int = 7
    """Shading that is coarser than this is the lamp's or the screen's, and is removed."""
    noise: float = 2.0
    """Grey levels of detail that a plain surface has anyway."""
    reach_px: int = 4
    """How far from its last position a hidden head is sought, at 16 px to the face."""
    memory: float = 0.08
    """Weight of the newest picture in learning which pixels move with the person."""
    full_weight_quantile: float = 0.7
    """Pixels that vary more than this share of the others weigh no more for it."""
    face: tuple[float, float, float] = (0, 0.36, 0.46)
    """An ellipse, in faces: how far below the face's centre, half its width, half its height."""
    head: tuple[float, float, float] = (-0.1, 0.6, 0.72)
    shoulders: tuple[float, float, float] = (1.1, 1.15, 0.6)
    hair: tuple[float, float, float] = (0.24, -0.6, -0.42)
    """A rectangle whose colours are sampled, in faces: half its width, its top and its bottom."""
    clothes: tuple[float, float, float] = (0.6, 0.66, 1.0)
    lightness_range: tuple[float, float] = (20, 220)
    max_tint: float = 0.21
    tint_floor: float = 25
    """Grey levels added to the divisor of a tint, since a dark pixel's colour is mostly noise."""


@dataclass(frozen=True)
class BodySearch:
    """When the person detector runs, and what is kept of its answer."""

    every_s: float = 0.9
    """Raising it saves time, and places arrivals and departures less exactly."""
    followed_every_s: float = 1.9
    stray_share: float = 0.002
    """The same while each body's face is seen, and no more of the picture changes elsewhere."""
    corners_s: float = 30
    """How often the corners that show the camera's own motion are chosen."""
    frames_s: float = 4.5
    """How often the edges of screens and mirrors are sought, while someone is studied."""
    studied_s: tuple[float, float] = (12, 120)
    """A face's deformation is measured for 12 s when it is new, and then in every 120."""
    refresh_s: float = 10
    """The detector runs this often even on a picture that seems unchanged."""
    followed_refresh_s: float = 7.5
    """And this often while all that changes is within bodies whose faces stay put. Raising it
    saves time, and is slower to find someone who comes out from behind them."""
    first_detections: int = 3
    """A newcomer's body is detected so often first, since their face may not prove them real."""
    unexplained_activity: int = 50
    stray_blocks: int = 1
    """Outside those bodies, less change or so few blocks are taken for a shadow or a reflection."""
    max_followed_faces: float = 0.5
    """How far a face may move before its body is sought again."""
    min_side_px: int = 256
    """The picture is halved for the detector while its shorter side stays above this."""
    min_confidence: float = 0.15
    """Weak boxes are stored, since aggregation weighs them over time."""
    likely_confidence: float = 0.35
    """A box this confident hides the room, and any other box, where movement is measured."""
    reach_share: float = 0.1
    """Of a body's size: how far outside its box its limbs and its shadow may move things."""
    head_faces: float = 2.0
    other_head_faces: float = 1.6
    around_heads: float = 1.5
    least_head_confidence: float = 0.2
    face_tiles: int = 4
    body_tiles: int = 24
    """More tiles notice a smaller limb, and more noise."""
    colours_inset: tuple[float, float] = (0.3, 0.2)
    """The share of a box's width and height, on each side, that is mostly background."""


@dataclass(frozen=True)
class Movement:
    """How movement is told from a shaking camera, flicker and compression."""

    max_side_px: int = 640
    dark_floor: float = 12
    """Grey levels added before the logarithm, so that the noise of shadows is not amplified."""
    detail_px: int = 7
    plain_detail: float = 0.004
    """Detail, as a logarithm, that a plain wall has anyway."""
    max_corners: int = 100
    min_corners: int = 12
    """With fewer corners to follow, the camera is taken to be still."""
    min_corner_quality: float = 0.01
    klt_window_px: int = 13
    max_corner_error_px: float = 0.7
    jitter_quantile: float = 0.4
    jitters: float = 2.5
    """Movement counts beyond this many times that quantile of the room's own corners' errors."""
    max_jitter_px: float = 0.3
    """Corners that stray further are on a person, and say nothing of the camera."""
    tile_px: int = 16
    damping: float = 0.1
    """Raising it ignores more noise, and understates movement."""
    chance_share: float = 0.05
    """Of a tile's difference, the share that a shift explains by chance when there is only noise.
    Raising it loses people who sit still in the dark."""
    noise_quantile: float = 0.3
    """The change of the quietest blocks, up to this share of them, is the camera's noise."""
    min_activity: float = 0.2
    outright_activity: int = 60
    outright_share: float = 0.3
    """A box has moved if this share of it lies in blocks that changed by that percentage."""
    deformation_tiles: int = 16
    focus_px: tuple[float, ...] = (0.7, 1.6)
    """A change of focus is fitted as a mix of these blurs."""
    min_phase_peak: float = 0.15
    min_movement_px: float = 0.1
    min_movement_share: float = 0.0015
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
class Stillness:
    """When nothing lives in the picture. Pixels are those of a thumbnail, 8 of the picture's."""

    min_change: tuple[float, float] = (0.08, 0.2)
    noises: float = 9
    """A pixel has changed if its logarithm did by this many times the median, within those bounds.
    Raising them misses a small, dim visitor; lowering them has empty rooms decoded."""
    redraw_levels: int = 4
    """Grey levels by which a key frame may redraw a dark corner."""
    shading_px: int = 9
    """Change that is coarser than this is the light's."""
    shake_px: float = 0.12
    bare_searches: int = 3
    """A room with no face or body in view is still after so many searches without a change."""
    searches: int = 20
    max_signs_of_life: int = 1
    """Any other room needs so many searches, with a face or body moving in at most so many. That
    is half of what aggregation allows a picture on the wall."""
    max_restless_share: float = 0.04
    restless_margin_px: int = 2
    """Pixels that changed meanwhile are ignored, if with this margin they cover no more. Raising
    it lets a visitor pass behind a curtain that moves."""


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
    unsearched_s: float = 120
    """The detectors run this often on a skimmed room, in case they missed someone who is still."""


@dataclass(frozen=True)
class FrameQuality:
    """When the room cannot be seen."""

    dark_level: float = 22
    """With 95% of the picture below this, a face would be missed. Raising it loses dim rooms."""
    min_structure: float = 0.012
    """Local contrast, over brightness, that a tenth of a room has and a covered lens lacks."""
    max_smear_samples: int = 100
    smear_contrast: float = 0.2
    min_smeared_share: float = 0.08
    """How unlike, and how much of the picture. Lowering them takes a wave of the arm for damage."""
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

    sure_confidence: float = 0.99
    max_roll_deg: float = 40
    max_quarter_roll_deg: float = 20
    """A head on a cushion lies short of a right angle, so a quarter turn asks for more."""
    min_votes: int = 3
    min_half_turn_votes: int = 1
    """Pictures with an upright face that a turn needs. A half turn needs fewer: nobody sits upside
    down, whereas someone lying down looks like a quarter turn."""
    early_votes: int = 10
    """With this many for a half turn, the rest of the recording is not waited for."""
    min_changed_share: float = 0.003
    min_lively_share: float = 0.1
    """Of a turn's votes, those after which the face must have moved. Raising it misses a turned
    camera whose viewer sits still."""


CONFIRMATION, SEARCH, TRACKING, KLT = Confirmation(), Search(), Tracking(), Klt()
APPEARANCE, FRAME_QUALITY, FREEZES, TURNING = Appearance(), FrameQuality(), Freezes(), Turning()
BODY_SEARCH, MOVEMENT, STILLNESS, SKIMMING = BodySearch(), Movement(), Stillness(), Skimming()
FRAMING = Framing()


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
    measuring = "picture", "perception/*", "video/*", "tracking/*", "papers/*"
    return digest_of(globals(), *measuring)
