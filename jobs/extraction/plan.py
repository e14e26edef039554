"""Compare what a run was given with what the store has, without opening a known video."""

import json
from collections import defaultdict
from dataclasses import dataclass, field, replace

from hpe.jobs.extraction.identity import Identifier, Identity
from hpe.jobs.extraction.task import Recipe, Task, Windows
from hpe.jobs.extraction.turning import turns_to_redo
from hpe.jobs.inputs.listed import Listed
from hpe.jobs.inputs.problems import Problems
from hpe.jobs.store.catalogue import Catalogue
from hpe.jobs.store.writing import StoreWriter
from hpe.schemas.camera import Camera
from hpe.schemas.rows import Description, Entry, Outcome, dated_id
from hpe.schemas.settings import Settings
from hpe.schemas.states import Status

RUNS_AFTER_A_FAULT = 2
"""A crash or a hang may be the machine's doing, so this many later runs try the video again."""
_FAILED_BEFORE = "it failed before"


@dataclass
class Intake:
    """The catalogue as it will be with this run's recordings in it."""

    entries: Catalogue
    listed: dict[str, Listed] = field(default_factory=dict)
    forgotten: list[Entry] = field(default_factory=list)
    """What was listed of homes that have been forgotten."""
    copies: dict[str, str] = field(default_factory=dict)
    """Files that repeat a recording, each with its id."""
    unavailable: set[str] = field(default_factory=set)
    """Recordings whose path now holds another's footage."""

    def ids_by_name(self) -> dict[str, list[Entry]]:
        """Return the recordings that a log may mean by each name that is not simply an id."""
        meant = defaultdict(list)
        for entry in self.entries.values():
            meant[entry.listed_as].append(entry)
        for name, entries in list(meant.items()):
            for entry in entries if len(entries) > 1 else []:
                meant[dated_id(name, entry.described) or entry.described.recording_id] = [entry]
            if listed := [e for e in entries if e.described.recording_id in self.listed]:
                meant[name] = listed
        return {n: es for n, es in meant.items() if [e.described.recording_id for e in es] != [n]}


def take_in(listed: list[Listed], store: StoreWriter, today: str, problems: Problems) -> Intake:
    intake = Intake(dict(store.entries))
    identifier = Identifier(listed, store.entries, problems)
    for item, identity in zip(listed, identifier.identities(), strict=True):
        name, entry = identity.recording_id, _entry(item, identity, today)
        # Footage that comes back renamed, and with no home stated, is known by its content.
        unplaced = store.forgotten.marks and not (identity.known or item.described.household_stated)
        if store.forgotten.covers(entry.described, item.source) or (
            unplaced and store.forgotten.has("content", identifier.digests(item)[0] or "")
        ):
            intake.forgotten.append(entry)
        elif identity.is_copy:
            intake.copies[item.source] = name
        else:
            intake.entries[name], intake.listed[name] = entry, item
            if identity.file_is_anothers:
                intake.unavailable.add(name)
    return intake


def _described(item: Listed, identity: Identity) -> Description:
    """What the inputs do not speak of, they do not erase."""
    new, old = item.described, identity.known and identity.known.described
    dated = new if new.start_time or item.states_start or not old else old
    if old and not item.from_manifest:
        new = old
    elif identity.recording_id != new.recording_id:
        if new.session_id == new.recording_id:
            new = replace(new, session_id=identity.recording_id)
        if not new.household_stated:
            new = replace(new, household_id=new.session_id)
    return replace(
        new,
        recording_id=identity.recording_id,
        start_time=dated.start_time,
        local_date=dated.local_date,
    )


def _entry(item: Listed, identity: Identity, today: str) -> Entry:
    known, described = identity.known, _described(item, identity)
    entry = replace(
        known or Entry(source=item.source, intake_date=today, described=described),
        described=described,
    )
    if not known or item.from_manifest or not known.described.id_stated:
        entry.listed_as = item.described.recording_id
    if known and known.source != item.source and (item.fingerprint or not known.outcome.has_rows):
        entry.source = item.source
        if known.outcome.has_rows and not identity.has_grown:
            entry.outcome = replace(known.outcome, fingerprint=item.fingerprint)
    if identity.file_is_anothers and entry.outcome.status == Status.PENDING:
        error = "Its file holds the footage of another night."
        entry.outcome = Outcome(status=Status.FAILED, error=error)
    if item.fingerprint in (None, entry.outcome.fingerprint) and entry.failed_redo:
        # The file that failed is gone, or has been put back as it was.
        failed = entry.failed_redo
        entry.failed_redo = failed if failed.fingerprint == item.fingerprint else None
    return entry


def _covered(needed: Windows, decoded: Windows, duration_s: float) -> bool:
    if decoded is None or needed is None:
        return decoded is None
    return all(
        any(low <= start and min(end, duration_s) <= high for low, high in decoded)
        for start, end in needed
        if start < duration_s
    )


def _camera_changed(camera: Camera, outcome: Outcome) -> bool:
    used = json.loads(outcome.camera or "{}")
    if outcome.has_rows and camera.rotation_deg == outcome.rotation_deg:
        used.pop("rotation_deg", None)
    return any(getattr(camera, name) != value for name, value in used.items())


def _difference(task: Task, outcome: Outcome) -> str | None:
    if task.fingerprint != outcome.fingerprint:
        return "the file changed"
    if _camera_changed(task.camera, outcome):
        return "its rotation or frame rate changed"
    return task.recipe.difference(outcome)


def _why(task: Task, entry: Entry, rows_lost: bool, retry_failed: bool) -> str | None:
    outcome, failed = entry.outcome, entry.last_attempt
    if outcome.status == Status.PENDING:
        return "it was interrupted" if outcome.settings else "it is new"
    if task.fingerprint is None:  # footage is often deleted once it has been measured
        return None
    why = _difference(task, outcome) or ("its stored rows were lost" if rows_lost else None)
    if not why and outcome.has_rows and _covered(task.windows, outcome.windows, outcome.duration_s):
        entry.failed_redo = None
        return None
    if failed.status == Status.FAILED and not _difference(task, failed):
        return _FAILED_BEFORE if failed.retries_left or retry_failed else None
    return why or "stretches that were skipped are needed"


def merged(windows: list[list[float]]) -> list[list[float]]:
    result: list[list[float]] = []
    for start, end in sorted(windows):
        if result and start <= result[-1][1]:
            result[-1][1] = max(result[-1][1], end)
        else:
            result.append([start, end])
    return result


def _task(
    item: Listed, entry: Entry, store: StoreWriter, recipe: Recipe, settings: Settings
) -> Task:
    stated = entry.described.stated_rotation_deg, entry.described.stated_frame_rate
    return Task(
        store=store.files.location,
        location=item.location,
        recording_id=entry.described.recording_id,
        size=item.size,
        fingerprint=item.fingerprint,
        settings=settings.extraction,
        recipe=recipe,
        camera=Camera(*stated, settings.inputs.frame_rate),
        windows=entry.outcome.windows,
        retries_left=RUNS_AFTER_A_FAULT,
    )


def tasks(
    intake: Intake,
    store: StoreWriter,
    recipe: Recipe,
    settings: Settings,
    needed: dict[str, Windows],
) -> list[Task]:
    """Return the work, the largest files first, so that the night does not end on a long one."""
    work = []
    for name, item in intake.listed.items():
        entry = intake.entries[name]
        task = replace(_task(item, entry, store, recipe, settings), windows=needed.get(name))
        why = _why(task, entry, name in store.lost_rows, settings.job.retry_failed)
        if why and name not in intake.unavailable:
            if why == _FAILED_BEFORE:
                task = replace(task, retries_left=max(0, entry.last_attempt.retries_left - 1))
            work.append(replace(task, why=why, windows=_widened(task.windows, entry.outcome)))
    return sorted(work, key=lambda task: -task.size)


def turning_tasks(
    intake: Intake, store: StoreWriter, recipe: Recipe, settings: Settings
) -> list[Task]:
    """Call after `tasks` are done, since only then is it known which way up each session is."""
    work = []
    for name, degrees in turns_to_redo(store.entries).items():
        item, entry = intake.listed.get(name), store.entries[name]
        if item and item.fingerprint == entry.outcome.fingerprint and not entry.failed_redo:
            task = _task(item, entry, store, recipe, settings)
            why = "the rest of its session is another way up"
            work.append(replace(task, why=why, session_rotation_deg=degrees))
    return work


def _widened(needed: Windows, outcome: Outcome) -> Windows:
    """New rows replace the old, so they must cover all that the old did."""
    if needed is None or not outcome.has_rows:
        return needed
    return None if outcome.windows is None else merged(needed + outcome.windows)
