"""Decide which of a run's recordings must be extracted, and why, without opening a video."""

import json
from dataclasses import replace

from hpe.jobs.extraction.intake import Intake
from hpe.jobs.extraction.task import Recipe, Task, Windows, merged
from hpe.jobs.extraction.turning import turns_to_redo
from hpe.jobs.inputs.listed import Listed
from hpe.jobs.store import recording_files
from hpe.jobs.store.state import State
from hpe.schemas.camera import Camera
from hpe.schemas.rows import Entry, Outcome
from hpe.schemas.settings import Settings
from hpe.schemas.states import Status
from hpe.schemas.version import release

RUNS_AFTER_A_FAULT = 2
"""A crash or a hang may be the machine's doing, so this many later runs try the video again."""
_FAILED_BEFORE = "it failed before"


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
        is_worth_a_try = failed.retries_left or retry_failed or failed.hpe_version != release()
        return _FAILED_BEFORE if is_worth_a_try else None
    return why or "stretches that were skipped are needed"


def _task(item: Listed, entry: Entry, state: State, recipe: Recipe, settings: Settings) -> Task:
    stated = entry.described.stated_rotation_deg, entry.described.stated_frame_rate
    return Task(
        store=state.files.location,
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
    state: State,
    recipe: Recipe,
    settings: Settings,
    needed: dict[str, Windows],
) -> list[Task]:
    """Return the work, the largest files first, so that the night does not end on a long one."""
    work, lost = [], recording_files.lost(state.files, intake.entries.values())
    for name, item in intake.listed.items():
        entry = intake.entries[name]
        task = replace(_task(item, entry, state, recipe, settings), windows=needed.get(name))
        why = _why(task, entry, name in lost, settings.job.retry_failed)
        if why and name not in intake.overwritten:
            if why == _FAILED_BEFORE:
                task = replace(task, retries_left=max(0, entry.last_attempt.retries_left - 1))
            work.append(replace(task, why=why, windows=_widened(task.windows, entry.outcome)))
    return sorted(work, key=lambda task: -task.size)


def turning_tasks(intake: Intake, state: State, recipe: Recipe, settings: Settings) -> list[Task]:
    """Call after `tasks` are done, since only then is it known which way up each session is."""
    work = []
    for name, degrees in turns_to_redo(state.catalogue.entries).items():
        item, entry = intake.listed.get(name), state.catalogue.entries[name]
        if item and item.fingerprint == entry.outcome.fingerprint and not entry.failed_redo:
            task = _task(item, entry, state, recipe, settings)
            why = "the rest of its session is another way up"
            work.append(replace(task, why=why, session_rotation_deg=degrees))
    return work


def _widened(needed: Windows, outcome: Outcome) -> Windows:
    """New rows replace the old, so they must cover all that the old did."""
    if needed is None or not outcome.has_rows:
        return needed
    return None if outcome.windows is None else merged(needed + outcome.windows)
