"""Manifest rows, catalogue entries, and the logs as a store keeps them."""

from dataclasses import dataclass, field
from datetime import datetime

import pyarrow as pa

from hpe.schemas import tables
from hpe.schemas.states import Status
from hpe.schemas.tables import COUNT, FLAG, NUMBER, TEXT


@dataclass(slots=True, kw_only=True)
class Description:
    """What a manifest says of a recording. It can change without the video being opened."""

    recording_id: str
    id_stated: bool = False
    session_id: str
    household_id: str
    household_stated: bool = False
    start_time: datetime | None = None
    local_date: str | None = None
    clock_offset_s: float = 0.0
    channel: str | None = None
    weight: float = 1.0
    segments: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True, kw_only=True)
class Outcome:
    """What extraction made of a recording. A worker's receipt holds one."""

    status: str = Status.PENDING
    error: str | None = None
    duration_s: float = 0.0
    measured_s: float = 0.0
    width: int | None = None
    height: int | None = None
    settings: str | None = None
    models: str | None = None
    hpe_version: str | None = None
    extraction_s: float = 0.0
    fingerprint: str | None = None
    """The file's size and its time or ETag, as listed before it was read."""
    content: str | None = None
    """A digest of its size and both ends, by which it is known after a move."""
    windows: list[list[float]] | None = None
    """The stretches that were decoded; None for all."""
    retries_left: int = 0
    """Later runs that will try it again although nothing has changed."""

    @property
    def has_rows(self) -> bool:
        return self.status in (Status.OK, Status.PARTIAL)


@dataclass(slots=True, kw_only=True)
class Entry:
    source: str
    intake_date: str
    described: Description
    outcome: Outcome = field(default_factory=Outcome)


CATALOGUE = pa.schema(
    [
        *tables.RECORDINGS,
        ("id_stated", FLAG),
        ("segments", pa.map_(TEXT, TEXT)),
        ("fingerprint", TEXT),
        ("content", TEXT),
        ("windows", pa.list_(pa.list_(NUMBER))),
        ("retries_left", COUNT),
    ]
)

AUDIENCES = ("recording_id", "session_id", "household_id", "channel")
"""The columns that can say who was shown an ad, the most particular first."""
EVERYONE = "everyone"

AD_LOG = pa.schema(
    [
        ("log", COUNT),  # later logs have higher numbers
        ("intake_date", TEXT),
        ("wall_clock", FLAG),  # times are seconds since 1970 if so, and otherwise offsets
        ("span_from_s", NUMBER),  # of the whole log
        ("span_to_s", NUMBER),
        ("audience_kind", TEXT),
        ("audience", TEXT),
        ("ad_id", TEXT),
        ("start_s", NUMBER),
        ("duration_s", NUMBER),
        ("local_date", TEXT),
        ("skipped", TEXT),  # `not aired`, `programme` or `duplicate`
        ("name", TEXT),
        ("brand", TEXT),
        ("campaign", TEXT),
        ("cost", NUMBER),
        ("impressions", NUMBER),
    ]
)

TUNING_LOG = pa.schema(
    [
        ("household_id", TEXT),
        ("channel", TEXT),
        ("from_s", NUMBER),  # seconds since 1970
        ("to_s", NUMBER),
        ("delay_s", NUMBER),
    ]
)

AGGREGATION_VERSION = 1
"""Raise this with any change to the attention rules or the derived tables, to have them redone."""
AGGREGATED = pa.schema([("session_id", TEXT), ("date", TEXT), ("fingerprint", TEXT)])
LEVELS = pa.schema([("fingerprint", TEXT), ("evidence", pa.list_(pa.float32()))])
