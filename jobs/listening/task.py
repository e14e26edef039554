"""What the driver asks of a worker for one recording's sound."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Task:
    store: str = field(repr=False)
    location: str = field(repr=False)
    recording_id: str
    size: int
    fingerprint: str | None
    library: str
    max_gap_s: float
    earlier: dict[str, str] = field(repr=False)
    """The recording's `hearings`."""
    batch: str = ""
