"""The thresholds of aggregation. They enter each session's fingerprint, so changing one has the
sessions aggregated again. Unlike settings, they are not for users to change.

A length "in faces" is a multiple of the longer side of the face's box.
"""

from dataclasses import dataclass

from hpe import weights
from hpe.parameters import CONFIRMATION, FOLLOWING, FREEZES, GATE, MOVEMENT, digest_of

Curve = tuple[tuple[float, ...], tuple[float, ...]]
"""Inputs, and the output at each. Between them it is linear, and beyond them level."""


@dataclass(frozen=True)
class Continuity:
    """When a session is frozen from start to end."""

    max_frozen_drift: float = 0.5
    """Grey levels by which an encoder may move the mean of a picture that is frozen throughout."""
    min_frozen_empty_s: float = 600
    """A room with nobody in it is frozen if its key frames repeat exactly for this long."""


@dataclass(frozen=True)
class Life:
    """How people are told from pictures and furniture."""

    min_turn_deg: float = 12
    min_turn_change: float = 0.3
    """A face that kept its place has moved if its pose and its picture both changed this much."""
    min_lively_share: float = 0.1
    """What shows life in less of its time is no person."""
    max_still_change: float = 0.04
    window_searches: int = 10
    max_windows: int = 40
    quantiles: tuple[float, ...] = 0.3, 0.6, 0.85
    """Of each measurement in a window. The judge must be fitted again if they change."""
    sure_log_odds: float = 0.7
    """A judgement nearer to even odds than this is in doubt."""
    passing_log_odds: float = 4
    """An arm or a shadow that passes a picture may give a window this much."""
    same_spot_faces: float = 0.25
    same_spot_iou: float = 0.6
    """Faces this near, and bodies that overlap this much, are judged together."""


@dataclass(frozen=True)
class Association:
    """Which faces and bodies are people, and which are one person. Odds are natural logarithms."""

    head_reach_faces: Curve = (0.05, 0.2), (2.5, 1.0)
    """By the head's confidence: how far from a body's head its face may be."""
    min_overlap: float = 0.25
    """A box that has this share of itself in a body may be part of it."""
    max_step_sizes: tuple[float, float] = (1.5, 0.8)
    """How far a head, and a body, may move between two searches. Raising them follows quicker
    walkers, and mixes up people who pass each other."""
    max_gap_s: float = 2.5
    """Nobody is followed for longer without a sighting."""
    face_odds: tuple[float, float] = (-1.5, 6.0)
    """For each second of a face that is in doubt, and of one that is not."""
    body_odds: Curve = (0.15, 0.4, 0.75), (-0.6, 0, 3)
    """For each detection, by the detector's confidence."""
    still_doubt: float = 0.1
    """Taken from that confidence where the box has not moved."""
    best_detections: int = 6
    min_odds: float = 4.5
    """Raising it misses short visits; lowering it makes viewers of pets and passing shadows."""
    same_head_faces: float = 0.6
    """Faces this close are on one head. Raising it merges people who sit cheek to cheek."""
    max_print_heads: float = 0.25
    """A face on a body that is smaller than this share of its head is a print."""
    colour_bins_apart: float = 0.8
    """The difference in colours that alone parts two people. Raising it merges a visitor with
    someone who left; lowering it counts one person twice."""
    handover_bonus: tuple[float, float] = (0.55, 1.2)
    """Taking up in the same place, and soon too, makes up for this much of that difference."""
    min_handover: float = 0.15
    """How near and soon a doubtful or brief sighting must follow a viewer to be of them."""


@dataclass(frozen=True)
class Presence:
    """The path through present and absent. Odds are natural logarithms for each second."""

    switch_cost: float = 4.6
    """Of an arrival or a departure. Raising it bridges longer misses, and hides short absences."""
    sighted_odds: float = 12
    recent_s: float = 4.0
    """How far the judge looks back from a sighting. It must be fitted again if this changes."""
    max_unfollowed_s: float = 30
    """How soon a face that was hidden at a cut must show again, for its likeness to hold."""


@dataclass(frozen=True)
class Eyes:
    """When the eye network's answers are used."""

    min_readable: float = 0.5
    """Below it, eyes are never taken for closed. Lowering it lets sunglasses and noise be."""
    min_glimpsed: float = 0.02
    """Above it, even a poor reading of the gaze is better than the head's direction."""
    min_closed: float = 0.5
    """Raising it counts sleepers as watching; lowering it counts narrow eyes as closed."""
    max_blink_s: float = 0.5
    shrunk_trust: float = 0.75
    """Of the eyes' turn in the head, the share that is kept where gaze was not read to scale."""


@dataclass(frozen=True)
class Screen:
    """Where the screen is for a viewer, and how much of that may be learnt from their gaze."""

    face_height_m: float = 0.19
    max_half_width_deg: float = 18
    """Someone very near the camera is not taken to be as near to a large screen."""
    odds_at_centre: float = 20
    """That a gaze which reads as the screen's centre is on it. Raising it counts nearby phones."""
    errors_in_a_tolerance: float = 2.05
    """At those odds, this puts the limit for a head at its tolerance past the screen."""
    head_error_deg: tuple[float, float] = (26, 20)
    """The stated error at which a gaze says no more than the head, sideways and down."""
    least_error_share: tuple[float, float] = (0.65, 0.9)
    """Of a head's error. The network cannot know of the camera's place and the screen's size."""
    head_share: tuple[float, float] = (0.5, 0.25)
    """Of a look across the screen, and of one down it; the eyes do the rest."""
    edge_seat_share: float = 0.25
    """Of the turn from the picture's edge to the screen, the part that is left to the eyes."""
    seat_faces: float = 1.5
    min_learning_s: float = 2.0
    min_learning_share: float = 0.1
    resting_spread_deg: tuple[float, float] = (12, 6)
    starts_deg: tuple[float, ...] = (0, 13, 26)
    """The elevations from which a seat's bias is looked for, in turn."""
    max_bias_deg: float = 15
    max_rise_deg: float = 35
    max_drop_deg: float = 21.5
    """The limits of a bias. Raising the last counts a phone that is held high."""
    learnt_share: float = 0.45
    learnt_rise: float = 0.85
    """Of a peak's offset, and of one upwards. A peak may lie between the screen and its rival."""
    ahead_deg: float = 22
    resting_quantile: float = 0.7
    """Of the gaze's elevation, for the operator. It is above the median, since people look down."""


@dataclass(frozen=True)
class Placing:
    """When the viewers show that their camera is high above the screen."""

    min_seated_s: float = 8
    max_share_at_stated: float = 0.1
    """If one seat looks at the stated screen this much, it is there."""
    start_deg: float = 20
    max_fall_deg: float = 32
    max_offset_m: tuple[float, float] = (0.7, 1.7)
    min_share: float = 0.25
    max_eyes_lowered_deg: float = 8
    meeting_m: float = 0.6
    min_doubt_s: float = 30
    """After such looks for this long, with nobody to confirm them, the session is unmeasured."""


@dataclass(frozen=True)
class States:
    """How a rule's answers become states."""

    tight: float = 0.75
    loose: float = 1.25
    """Multiples of the tolerances, with which the report tests whether its ranking holds."""
    neighbour_yaw_deg: float = 25
    """A head that turns this far towards another viewer faces them."""
    max_pose_gap_s: float = 0.3
    """A face missed for no longer than this is the detector's slip, and keeps its pose."""


CONTINUITY, LIFE, ASSOCIATION = Continuity(), Life(), Association()
PRESENCE, EYES, SCREEN, PLACING, STATES = Presence(), Eyes(), Screen(), Placing(), States()


SHARED = CONFIRMATION, FOLLOWING, FREEZES, GATE, MOVEMENT
"""Those of extraction that aggregation uses too."""


def digest() -> str:
    shared = {f"shared {n}": p for n, p in enumerate(SHARED)}
    fitted = weights.sha256(weights.locate(weights.VIEWERS))[:6]
    stages = "jobs/stages/timeline", "jobs/stages/aggregate_worker", "jobs/schedule/*"
    return digest_of(globals() | shared, "viewers/*", *stages) + fitted
