"""The thresholds of aggregation. They enter each session's fingerprint, so changing one has the
sessions aggregated again. Unlike settings, they are not for users to change.

A length "in faces" is a multiple of the longer side of the face's box.
"""

from dataclasses import dataclass

from hpe import weights
from hpe.parameters import FREEZES, MOVEMENT, TRACKING, digest_of

Curve = tuple[tuple[float, ...], tuple[float, ...]]
"""Inputs, and the output at each. Between them it is linear, and beyond them level."""


@dataclass(frozen=True)
class Continuity:
    """How tracks are mended, at the cuts between files and where one head has two."""

    same_head_faces: float = 0.6
    """Faces this close are on one head. Raising it merges people who sit cheek to cheek."""
    doubtful_same_head_faces: float = 1.0
    """Within this, a doubtful face may be the other's hair or neck."""
    pace_slack: float = 0.25
    """A sample that lasts this much less than two usual ones already counts as two."""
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
    least_in_step: float = 0.33
    max_reflected_size: float = 0.95
    """Light from a mirror has come further, so a reflection is smaller than its person."""
    passing_log_odds: float = 4
    """An arm or a shadow that passes a picture may give a window this much."""
    movement_log_odds: float = 1.0
    """Added if a box without a head moves. Renders have few such people."""
    face_log_odds: float = 0.7
    """Added for a face. Real watchers keep stiller than rendered ones, and furniture has none."""
    same_spot_faces: float = 0.25
    same_spot_iou: float = 0.6
    """Faces this near, and bodies that overlap this much, are judged together."""
    other_iou: float = 0.5
    """A moving box that overlaps a spot less than this is someone passing it."""


@dataclass(frozen=True)
class Linking:
    """How faces are paired with bodies, and both followed from one search to the next."""

    head_reach_faces: Curve = (0.05, 0.2), (2.5, 1.0)
    """By the head's confidence: how far from a body's head its face may be."""
    min_face_inside: float = 0.3
    max_overlap: float = 0.6
    own_confidence: float = 0.5
    """A box that overlaps a better one by more is dropped, unless it has a face, or is this
    confident and has a sure head."""
    sure_head_confidence: float = 0.3
    same_head_iou: float = 0.5
    firm_confidence: float = 0.35
    weak_iou: float = 0.35
    """A box below `firm_confidence` continues a person only if it overlaps their last this much."""
    max_head_step_faces: float = 1.5
    max_body_step: float = 0.9
    """In longer sides of the body's box."""
    max_log_area_step: float = 1.6
    max_gap_s: float = 2.5
    """Raising these four follows quicker walkers, and mixes up people who pass each other."""
    max_body_age_s: float = 2.0
    """A face has the body of the nearest search if that is this near. Some are 2 s apart."""


@dataclass(frozen=True)
class Identity:
    """Which tracklets are people, and which are the same person. Odds are natural logarithms."""

    sure_confidence: float = 0.99
    sure_face_odds: float = 6.0
    doubtful_face_odds: float = -1.5
    """For each second of a face above, and below, `sure_confidence`."""
    body_odds: Curve = (0.15, 0.4, 0.75), (-0.6, 0, 3)
    """For each detection, by the detector's confidence."""
    still_body_weight: float = 0.2
    """A box that has not moved is mostly the same evidence again."""
    best_detections: int = 6
    min_evidence: float = 4.0
    """Raising it misses short visits; lowering it makes viewers of pets and passing shadows."""
    resting_confidence: float = 0.2
    """A motionless box this confident may be a viewer who has come to rest."""
    colour_bins_apart: tuple[float, float] = (0.75, 0.9)
    """The difference in colours that alone parts two people: around the face, and of the body.
    Raising it merges a visitor with someone who left; lowering it counts one person twice."""
    colours_confidence: float = 0.55
    colours_heads: float = 3.5
    """A box that is weaker, or fewer heads long, holds too much of the room for its colours."""
    unknown_colour_distance: float = 1.1
    channel_weights: tuple[tuple[float, ...], ...] = (0.6, 1, 1), (0.9, 1.3, 1.3)
    """Lightness varies with the lamp, and tints vary less."""
    same_place_sizes: tuple[float, float] = (1.5, 0.6)
    """How far a head, or a body, may be from where it was, in its own size."""
    place_bonus: float = 0.55
    ranking_place_bonus: float = 0.05
    soon_bonus: float = 1.2
    soon_s: float = 2.2
    """Taking up in the same place, and soon, makes up for this much of a difference in colours."""
    min_handover: float = 0.15
    """How near and soon a doubtful fragment must follow a viewer to be taken for them."""
    max_glimpse_s: float = 3.5
    """Someone never sighted this long is such a fragment. Raising it merges passing visitors."""
    min_parts_overlap: float = 0.2
    min_distinct_share: float = 0.3
    """Two boxes that overlap this much are parts of one person, unless in this share of searches
    they lie apart, show two heads, or are both confident."""
    max_false_sure_share: float = 0.5
    max_print_heads: float = 0.25
    """A face that is less often sure, or smaller, and keeps to another's body, is part of it."""
    neighbours_in_time: tuple[int, int] = (12, 120)
    """How many later tracklets each is compared with, in the first round and in the second."""


@dataclass(frozen=True)
class Presence:
    """The model of presence. Odds are natural logarithms for each second, in its favour."""

    switch_cost: float = 3.0
    """Of an arrival or a departure. Raising it bridges longer misses, and hides short absences."""
    face_odds: float = 20
    body_odds: Curve = (0.3, 0.6), (3.0, 8.0)
    weak_body_odds: tuple[float, float] = (1.6, 2.5)
    """For a second with only a weak box, still or moving. It is added to what speaks against."""
    max_search_gap_s: float = 1.5
    min_activity: int = 50
    changed_shares: tuple[float, float] = (0.15, 0.45)
    """A miss counts not at all, and in full, when these shares of the body's box have changed."""
    missed_odds: float = 1.5
    missed_at_edge_odds: float = 5.0
    missed_lying_odds: float = 0.02
    """Against presence. The detector seldom misses someone upright, and often someone lying."""
    settling_searches: int = 4
    """For someone lying, change in so many searches after the last sighting is their lying down."""
    stirring_share: float = 0.05
    stirring_odds: float = 1.2
    """For a second in which that share of the place is changing. It is less than `missed_odds`, or
    a fan beside the door would keep someone in the room."""
    unchanged_odds: float = 0.015
    edge_share: float = 0.02
    lying_aspect: float = 0.9
    sinking_share: float = 0.5
    lying_down_s: float = 4.0
    """A box is lying if its height over its width is under `lying_aspect`, or has fallen to
    `sinking_share` of what it was within `lying_down_s`."""
    max_lying_height_share: float = 0.55
    """Of the picture's height."""
    min_lying_length_share: float = 0.4
    """Of the longest that they were within `lying_down_s`."""
    centred_head_share: float = 0.2
    """A box with a sure head this near its middle is a head and shoulders, however wide."""
    taken_iou: float = 0.4
    """Another viewer who overlaps a place this much has taken it."""
    same_head_faces: float = 1.0
    still_likeness_odds: Curve = (0.5, 0.8, 0.92), (-5.0, -0.5, 1.0)
    moving_likeness_odds: Curve = (0.2, 0.55), (-0.5, 2.0)
    """By `body_match` at a hidden face's place, if it is still and if it goes on moving."""
    hidden_movement_ratio: float = 2.0
    """Around a hidden head there is more background, and so more noise, than in a face."""
    moving_change: float = 0.15
    max_unfollowed_s: float = 30
    """How soon a face that was hidden at a cut must show again, for the likeness to hold."""
    max_unseen_s: float = 3.0
    """After the room was unmeasured for longer, anyone may have come or gone."""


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
    least_error_share: tuple[float, float] = (0.6, 0.85)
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
    max_squint_deg: float = 27
    max_glance_s: float = 8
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


CONTINUITY, LIFE, LINKING, IDENTITY = Continuity(), Life(), Linking(), Identity()
PRESENCE, EYES, SCREEN, PLACING, STATES = Presence(), Eyes(), Screen(), Placing(), States()


def digest() -> str:
    shared = {"freezes": FREEZES, "movement": MOVEMENT, "tracking": TRACKING}
    fitted = weights.sha256(weights.locate(weights.VIEWERS))[:6]
    stages = "jobs/stages/timeline", "jobs/stages/aggregate_worker", "jobs/schedule/*"
    return digest_of(globals() | shared, "attention/*", *stages) + fitted
