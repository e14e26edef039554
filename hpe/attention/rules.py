"""The rules that say whether a face looks at the screen, by their names in the settings."""

from collections.abc import Callable
from dataclasses import dataclass

from hpe.attention import base_frame, calibrated
from hpe.attention.departure import Departure
from hpe.attention.session import SampleGrid, SessionFaces
from hpe.schemas.choices import RuleName
from hpe.schemas.settings import Attention


@dataclass(frozen=True)
class Rule:
    departure: Callable[[SessionFaces, SampleGrid, Attention], Departure]
    """Takes the faces of one viewer that were seen."""
    smooths: bool
    """Whether looks shorter than `min_look_s` are removed."""
    placed: Callable[[list[SessionFaces], SampleGrid, Attention], Attention | None]
    """Takes every viewer's faces, and says where the screen is."""


RULES: dict[RuleName, Rule] = {
    "calibrated": Rule(calibrated.departure, True, calibrated.placed),
    "base-frame": Rule(base_frame.departure, False, lambda viewers, grid, settings: settings),
}
