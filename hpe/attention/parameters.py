"""The thresholds of aggregation. They enter each session's fingerprint, so changing one has the
sessions aggregated again. Unlike settings, they are not for users to change.

A length "in faces" is a multiple of the longer side of the face's box.
"""

from dataclasses import dataclass

from hpe.parameters import FREEZES, digest_of


@dataclass(frozen=True)
class Continuity:
    """How tracks are mended, at the cuts between files and where one head has two."""

    same_head_faces: float = 0.6
    """Faces this close are on one head. Raising it merges people who sit cheek to cheek."""
    doubtful_same_head_faces: float = 1.0
    """Within this, a doubtful face may be the other's hair or neck."""
    pace_slack: float = 0.25
    """A sample that lasts this much less than two usual ones already counts as two."""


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


CONTINUITY, STATES = Continuity(), States()


def digest() -> str:
    return digest_of(globals() | {"freezes": FREEZES})
