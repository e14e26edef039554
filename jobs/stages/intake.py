"""Turn the files that a run lists into entries of the catalogue."""

from dataclasses import dataclass, field, replace

from hpe.jobs.inputs.headings import plain
from hpe.jobs.inputs.listed import Listed
from hpe.jobs.inputs.sheet import Problems
from hpe.jobs.stages.identity import Compare, Digests, Identification, Identifier, load_candidates
from hpe.jobs.store.catalogue import Entries
from hpe.jobs.store.state import StoreState
from hpe.schemas.rows import CAMERA_POSITION, Description, Entry, Outcome
from hpe.schemas.states import Status

_FIELDS = {
    "recording_id": ("id_stated",),
    "session_id": ("session_id", "session_name"),
    "household_id": ("household_id", "household_stated"),
    "start_time": ("start_time", "start_stated", "local_date", "utc_offset_s"),
    "rotation_deg": ("stated_rotation_deg",),
    "frame_rate": ("stated_frame_rate",),
    **{
        name: (name,)
        for name in ("clock_offset_s", "channel", "weight", "ignore", *CAMERA_POSITION)
    },
}
"""The fields of a `Description` that each column of a manifest sets."""


@dataclass
class Intake:
    entries: Entries = field(default_factory=dict)
    """The run's recordings, by their id in the store."""
    listed: dict[str, Listed] = field(default_factory=dict)
    """The same, as the inputs gave them."""
    forgotten: list[Entry] = field(default_factory=list)
    """What was listed of homes that have been forgotten."""
    copies: dict[str, str] = field(default_factory=dict)
    """Files that repeat a recording, each with its id."""
    overwritten: set[str] = field(default_factory=set)
    """Recordings whose path now holds another night's footage."""
    without_start: dict[str, str] = field(default_factory=dict)
    """Files that are left out because their start is in doubt, each with the cause."""
    left_homes: set[str] = field(default_factory=set)
    """The households from which the manifest takes a recording."""


def take_in(
    listed: list[Listed], state: StoreState, today: str, compare: Compare, problems: Problems
) -> Intake:
    intake, digests, forgotten = Intake(), Digests(), state.forgotten
    load_candidates(listed, state.catalogue, digests)
    identities = Identifier(listed, state.catalogue, digests, problems).identities(compare)
    for item, identity in zip(listed, identities, strict=True):
        name, entry = identity.recording_id, _entry(item, identity, today)
        # Footage that comes back renamed, and with no home stated, is known by its content.
        is_anonymous = forgotten.digests and not (identity.known or item.described.household_stated)
        if forgotten.covers(entry.described, item.source) or (
            is_anonymous and forgotten.has("content", digests.content(item) or "")
        ):
            intake.forgotten.append(entry)
        elif identity.is_copy:
            intake.copies[item.source] = name
        elif item.start_problem and not entry.described.start_time:
            intake.without_start[name] = item.start_problem
        else:
            intake.entries[name], intake.listed[name] = entry, item
            if identity.holds_another_night:
                intake.overwritten.add(name)
    return intake


def _described(item: Listed, identity: Identification) -> Description:
    """Keep what the store knows of the recording, wherever the inputs say nothing."""
    new = replace(item.described, recording_id=identity.recording_id)
    new.session_id = new.session_name or new.recording_id
    if identity.known:
        old, given = identity.known.described, set(item.columns)
        if item.start_problem:
            given.discard("start_time")
        elif new.start_time and not old.start_stated:  # so that a path's follows the time zone
            given.add("start_time")
        kept = (name for column in _FIELDS.keys() - given for name in _FIELDS[column])
        segments = {name: value for name, value in old.segments.items() if plain(name) not in given}
        new = replace(new, **{name: getattr(old, name) for name in kept})
        new.segments = segments | new.segments
    if not new.household_stated:
        new.household_id = new.session_name or new.session_id
    return new


def _entry(item: Listed, identity: Identification, today: str) -> Entry:
    known, described = identity.known, _described(item, identity)
    entry = replace(
        known or Entry(source=item.source, intake_date=today, described=described),
        described=described,
    )
    if not (known and known.described.id_stated) or "recording_id" in item.columns:
        entry.listed_as = item.described.recording_id
    if known and known.source != item.source and (item.fingerprint or not known.outcome.has_rows):
        entry.source = item.source
        if known.outcome.has_rows and not identity.has_grown:
            entry.outcome = replace(known.outcome, fingerprint=item.fingerprint)
    if identity.holds_another_night and entry.outcome.status == Status.PENDING:
        error = "Its file holds the footage of another night."
        entry.outcome = Outcome(status=Status.FAILED, error=error)
    if item.fingerprint in (None, entry.outcome.fingerprint) and entry.failed_redo:
        # The file that failed is gone, or has been put back as it was.
        failed = entry.failed_redo
        entry.failed_redo = failed if failed.fingerprint == item.fingerprint else None
    return entry
