"""What a viewer, a frame or a recording can be."""

from enum import IntEnum, StrEnum


class State(IntEnum):
    """The four states of the tables, with `away` told apart by its reason."""

    UNMEASURED = 0
    ABSENT = 1
    ATTENTIVE = 2
    ASIDE = 3
    DOWN = 4
    NEIGHBOUR = 5
    HIDDEN = 6
    CLOSED = 7
    """The eyes are closed or lowered, while the head faces the screen."""

    @property
    def label(self) -> str:
        return "away" if self > State.ATTENTIVE else self.name.lower()


AWAY_COLUMNS = {
    State.DOWN: "down_s",
    State.NEIGHBOUR: "neighbour_s",
    State.HIDDEN: "hidden_s",
    State.CLOSED: "closed_s",
}


class Unmeasured(StrEnum):
    DARK = "dark"
    COVERED = "covered"
    FROZEN = "frozen"
    DAMAGED = "damaged"
    MISSING = "missing"
    """Not recorded: a gap within a file, or between two."""
    SKIPPED = "skipped"
    """Not decoded, since no ad is near."""
    UNPLACED = "unplaced"
    """The viewers seem to watch a screen that is not where it is stated to be."""


class Status(StrEnum):
    OK = "ok"
    PARTIAL = "partial"
    FAILED = "failed"
    PENDING = "pending"
    """Being extracted, or stopped meanwhile. Never shown in the `recordings` table."""
