"""Manifest rows, catalogue entries, and the logs as a store keeps them."""

from dataclasses import dataclass, field, replace
from datetime import datetime

import pyarrow as pa

from hpe.schemas import tables
from hpe.schemas.arrow import COUNT, FLAG, NUMBER, TEXT
from hpe.schemas.observations import Hearing
from hpe.schemas.states import Status

CAMERA_POSITION = ("camera_above_m", "camera_right_m")
"""Columns of a manifest that take the place of the settings of the same names."""
UNKNOWN_LENGTH_S = 86_400.0
"""A recording that has not been read is taken to be no longer than this."""
NEW_EVENING_S = 12 * 3600.0
"""Two starts that are further apart are of two evenings, whatever names they share."""


@dataclass(slots=True, kw_only=True)
class Description:
    """What a manifest says of a recording. It can change without the video being opened."""

    recording_id: str
    id_stated: bool = False
    session_id: str
    session_name: str | None = None
    """What a manifest calls the session. If an earlier one has that name, the id differs."""
    household_id: str
    household_stated: bool = False
    start_time: datetime | None = None
    start_stated: bool | None = None
    """Whether a manifest's cell gave it, and not the path."""
    local_date: str | None = None
    utc_offset_s: float | None = None
    """Of the time zone in which its start was given."""
    clock_offset_s: float = 0.0
    channel: str | None = None
    weight: float = 1.0
    stated_rotation_deg: int | None = None
    stated_frame_rate: float | None = None
    camera_above_m: float | None = None
    camera_right_m: float | None = None
    ignore: str | None = None
    segments: dict[str, str] = field(default_factory=dict)

    @property
    def start_s(self) -> float | None:
        """The first frame by the log's clock, in seconds since 1970."""
        return self.start_time.timestamp() + self.clock_offset_s if self.start_time else None


def dated_id(name: str, described: Description) -> str | None:
    """Return the id of one night of a recording or session whose name is used on many."""
    return f"{name}@{described.start_time:%Y%m%dT%H%M%SZ}" if described.start_time else None


@dataclass(slots=True, kw_only=True)
class Outcome:
    """What extraction made of a recording. A worker's receipt holds one."""

    status: str = Status.PENDING
    error: str | None = None
    duration_s: float = 0.0
    measured_s: float = 0.0
    width: int | None = None
    height: int | None = None
    rotation_deg: int | None = None
    faces_upright: bool | None = None
    """Whether the faces in it were upright after the turn by `rotation_deg`."""
    raw_frame_rate: float | None = None
    camera: str | None = None
    """Those fields of the `Camera` that the result depends on, as JSON."""
    settings: str | None = None
    models: str | None = None
    hpe_version: str | None = None
    extraction_s: float = 0.0
    extracted_at_s: float | None = None
    """In seconds since 1970. The footage cannot be from later than this."""
    stored_bytes: dict[str, int | None] = field(default_factory=dict)
    """The size of its file in each table that it wrote, to notice a loss. None if not known."""
    unreachable: bool | None = None
    """Whether it failed only because the server that holds it was down."""
    fingerprint: str | None = None
    """The file's size and its time or ETag, as listed before it was read."""
    content: str | None = None
    """A digest of its size and both ends, by which it is known after a move."""
    opening: str | None = None
    """A digest of its first seconds, by which it is known after it has also grown."""
    windows: list[list[float]] | None = None
    """The stretches that were decoded; None for all."""
    retries_left: int = 0
    """Later runs that will try it again although nothing has changed."""

    @property
    def has_rows(self) -> bool:
        return self.status in (Status.OK, Status.PARTIAL)

    @property
    def file_size(self) -> int:
        return int((self.fingerprint or "0").partition(":")[0])

    @property
    def footage(self) -> str | None:
        """What the file is known by. One that could not be read has only its fingerprint."""
        return self.content if self.has_rows else self.fingerprint


@dataclass(slots=True, kw_only=True)
class Entry:
    source: str
    intake_date: str
    described: Description
    outcome: Outcome = field(default_factory=Outcome)
    listed_as: str = ""
    """The id that the inputs last gave it, which differs after a move or a reused file name."""
    failed_redo: Outcome | None = None
    """A later extraction that failed, and so left `outcome` and its rows in place."""
    hearings: dict[str, str] = field(default_factory=dict)
    """Each a `Hearing` as JSON, by its file's content. A changed file is listened to before it is
    extracted, so the hearing that goes with the stored rows stays beside the new one."""

    def __post_init__(self) -> None:
        self.listed_as = self.listed_as or self.described.recording_id

    def name_in_logs(self, kind: str) -> str:
        """Return what the inputs last called it or its session. `kind` is in `ID_AUDIENCES`."""
        described = self.described
        if kind == "session_id" and (
            described.session_name or described.session_id != described.recording_id
        ):
            return described.session_name or described.session_id
        return self.listed_as

    @property
    def last_attempt(self) -> Outcome:
        return self.failed_redo or self.outcome

    def hearing_of(self, fingerprint: str | None) -> Hearing | None:
        """Return what was heard in the file that has this fingerprint."""
        extracted = self.outcome.content if fingerprint == self.outcome.fingerprint else None
        every = map(Hearing.from_json, self.hearings.values())
        return next(
            (h for h in every if h.content == extracted or h.fingerprint == fingerprint), None
        )

    @property
    def hearing(self) -> Hearing | None:
        """What was heard in the file that the stored rows are from."""
        text = self.hearings.get(self.outcome.content or "") if self.outcome.has_rows else None
        return Hearing.from_json(text) if text else None

    def as_heard(self, hearing: Hearing) -> "Entry":
        """Return the entry as extracting that file is expected to leave it. It is never stored."""
        length_s = hearing.picture_s or hearing.duration_s
        if not length_s or hearing == self.hearing:
            return self
        outcome = Outcome(status=Status.OK, duration_s=length_s, content=hearing.content)
        return replace(self, outcome=outcome, hearings={hearing.content: hearing.to_json()})

    def take_hearing(self, new: Hearing) -> None:
        kept = {key: text for key, text in self.hearings.items() if key == self.outcome.content}
        self.hearings = kept | {new.content: new.to_json()}

    def take(self, new: Outcome) -> bool:
        """Record an extraction, and return whether its rows replace any that are stored."""
        old = self.outcome
        # A changed file that is cut short is probably still being uploaded.
        is_shorter = new.opening and new.opening == old.opening and new.file_size < old.file_size
        worse = (new.status == Status.PARTIAL or is_shorter) and new.content != old.content
        if old.has_rows and (not new.has_rows or (worse and new.measured_s < old.measured_s)):
            error = f"{new.error or 'The file has been cut short.'} Its earlier results stand."
            self.failed_redo = replace(new, status=Status.FAILED, error=error)
            return False
        self.outcome, self.failed_redo = new, None
        return new.has_rows


def session_date(entries: list[Entry]) -> str:
    """Return the local date of a session's start, or else the day it was first taken in."""
    first = min((e.described for e in entries), key=lambda d: (d.start_s or 0, d.recording_id))
    return first.local_date or min(entry.intake_date for entry in entries)


@dataclass(frozen=True)
class FailedSession:
    """A session that the last aggregation could not do."""

    session_id: str
    household_id: str
    date: str
    error: str
    earlier_results: bool
    """Whether the rows of an earlier aggregation stand in the tables."""
    is_program_fault: bool = False


CATALOGUE = pa.schema(
    [
        *tables.RECORDINGS,
        ("id_stated", FLAG),
        ("session_name", TEXT),
        ("start_stated", FLAG),
        ("segments", pa.map_(TEXT, TEXT)),
        ("fingerprint", TEXT),
        ("content", TEXT),
        ("windows", pa.list_(pa.list_(NUMBER))),
        ("retries_left", COUNT),
        ("stated_rotation_deg", COUNT),
        ("stated_frame_rate", NUMBER),
        *((name, NUMBER) for name in CAMERA_POSITION),
        ("ignore", TEXT),
        ("utc_offset_s", NUMBER),
        ("faces_upright", FLAG),
        ("opening", TEXT),
        ("raw_frame_rate", NUMBER),
        ("camera", TEXT),
        ("extracted_at_s", NUMBER),
        ("stored_bytes", pa.map_(TEXT, pa.int64())),
        ("unreachable", FLAG),
        ("listed_as", TEXT),
        ("failed_redo", TEXT),  # as JSON
        ("hearings", pa.map_(TEXT, TEXT)),
    ]
)

AUDIENCES = ("recording_id", "session_id", "household_id", "channel")
"""The columns that can say who was shown an ad, the most particular first."""
ID_AUDIENCES = AUDIENCES[:2]
"""Those that name one recording or session."""
EVERYONE = "everyone"
NOT_AIRED = "not aired"
SPOT_LABELS = ["name", "brand", "campaign", "cost", "currency", "impressions"]
SPOT_LABELS += ["channel", "programme", "daypart", "position", "break_size", "slot"]
"""What a log may say of a spot. `airings` has the same columns."""

AD_LOG = pa.schema(
    [
        ("log", COUNT),  # of the run that first gave this row; later runs have higher numbers
        ("log_path", TEXT),
        ("broadcast_day", TEXT),
        ("intake_date", TEXT),
        ("wall_clock", FLAG),  # times are seconds since 1970 if so, and otherwise offsets
        ("span_from_s", NUMBER),  # a pathless log overrules all earlier ones during its span
        ("span_to_s", NUMBER),
        ("audience_kind", TEXT),
        ("audience", TEXT),
        ("household_id", TEXT),  # if the row gave one, so that it can be forgotten with the home
        ("ad_id", TEXT),
        ("start_s", NUMBER),
        ("duration_s", NUMBER),
        ("local_date", TEXT),  # of a row of offsets, the date of the session that it names
        ("skipped", TEXT),  # why it is no airing; a row that is `not aired` cancels its spot
        ("said_aired", FLAG),  # whether its status says so
        ("name", TEXT),
        ("brand", TEXT),
        ("campaign", TEXT),
        ("cost", NUMBER),
        ("impressions", NUMBER),
        ("currency", TEXT),
        ("channel", TEXT),
        ("programme", TEXT),
        ("daypart", TEXT),  # this and the next three only if the log states them
        ("position", NUMBER),
        ("break_size", NUMBER),
        ("slot", TEXT),
        ("utc_offset_s", NUMBER),
        ("lists_all_ads", FLAG),  # whether its log says what lay around it
        ("others", TEXT),  # the log's other columns, as a JSON object
    ]
)

TUNING_LOG = pa.schema(
    [
        ("household_id", TEXT),
        ("channel", TEXT),
        ("from_s", NUMBER),  # seconds since 1970
        ("to_s", NUMBER),
        ("delay_s", NUMBER),
        ("log", COUNT),
        ("log_path", TEXT),
        ("broadcast_day", TEXT),
    ]
)

AGGREGATION_VERSION = 9
"""Raise this with any change to how derived rows are computed, to have them redone."""
FINGERPRINTS = pa.schema([("session_id", TEXT), ("fingerprint", TEXT)])
"""What each session's derived rows were made from. No id stands for the unmatched airings."""
