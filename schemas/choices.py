"""What a user can choose, or say of a camera. The command line needs these before it has parsed."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

DetectorName = Literal["net", "viola-jones", "skin", "yunet"]
EstimatorName = Literal["net", "coarse-to-fine", "dirichlet-forest"]
RuleName = Literal["calibrated", "base-frame"]
DateOrder = Literal["DMY", "MDY"]
Impressions = Literal["people", "sets"]

MAX_FRAME_RATE = 240
"""A higher one is a clock's rate: a browser's WebM may claim 1000."""
MAX_OFFSET_M = 10
"""How far a camera may be stated to be from the centre of its screen."""
MAX_DISSENT = 0.1
"""A picture stays as it is if faces were upright in it for this share of the best turn's time."""


@dataclass(frozen=True)
class Camera:
    rotation_deg: int | None = None
    """How far to turn the picture clockwise, after any tag. None leaves it to the faces."""
    frame_rate: float | None = None
    """Of a raw stream, whatever the stream says."""
    default_frame_rate: float | None = None
    """Of a raw stream that states none."""


class Outline(NamedTuple):
    """What a video's packets say of it."""

    length_s: float
    key_interval_s: float
    """The longest."""
    can_seek: bool


class Piece(NamedTuple):
    """A stretch of a video that is observed apart from the rest."""

    number: int = 0
    from_s: float = -math.inf
    to_s: float = math.inf
    can_seek: bool = False

    def within(self, windows: Sequence[Sequence[float]] | None) -> list[tuple[float, float]]:
        """Return what the piece has of these stretches. None stands for all the video."""
        every = [(-math.inf, math.inf)] if windows is None else windows
        cut = ((max(start, self.from_s), min(end, self.to_s)) for start, end in every)
        return [(start, end) for start, end in cut if start < end]


WHOLE = Piece()


class Turn(NamedTuple):
    """What the faces of one piece say of which way up the picture is."""

    deg: int = 0
    seen_upright: bool = False
    proved_upright: bool = False


def turn_of(pieces: Sequence[Turn]) -> int:
    """People may lie down for the whole of a piece, so one that proved upright settles it."""
    if any(piece.proved_upright for piece in pieces):
        return 0
    return statistics.mode([piece.deg for piece in pieces if piece.deg] or [0])
