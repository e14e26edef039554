"""The rules that say whether a face points at the screen, by their names in the settings."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hpe.attention import base_frame, calibrated
from hpe.attention.session import SampleGrid, SessionFaces
from hpe.schemas.choices import RuleName
from hpe.schemas.settings import Attention

Departure = tuple[np.ndarray, np.ndarray]
"""For each row: how far it is from the screen, where 1 is the tolerance, and whether downwards."""


@dataclass(frozen=True)
class Rule:
    departures: Callable[[list[SessionFaces], SampleGrid, Attention, np.ndarray], list[Departure]]
    """From each viewer's seen faces, and what the home's other sessions say of the screen."""
    learns_from_other_sessions: bool
    smooths: bool
    """Whether looks shorter than `min_look_s` are removed."""


RULES: dict[RuleName, Rule] = {
    "calibrated": Rule(calibrated.departures, learns_from_other_sessions=True, smooths=True),
    "base-frame": Rule(base_frame.departures, learns_from_other_sessions=False, smooths=False),
}
