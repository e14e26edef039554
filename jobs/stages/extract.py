"""The extraction stage: decide what must be decoded and why, and send it to the cluster."""

import errno
import json
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from hpe.cluster.isolation import Call, Fault, Limits
from hpe.cluster.pool import Pool
from hpe.jobs import progress
from hpe.jobs.inputs.listed import Listed
from hpe.jobs.schedule.clock import SessionSound
from hpe.jobs.schedule.layout import Session
from hpe.jobs.schedule.matching import Matcher
from hpe.jobs.stages import pieces, tasks
from hpe.jobs.stages.intake import Intake
from hpe.jobs.stages.tasks import Recipe, Task, Windows, cause_of, is_the_programs, merged
from hpe.jobs.store import results
from hpe.jobs.store.catalogue import Entries
from hpe.jobs.store.files import Files
from hpe.jobs.store.logs import Logs
from hpe.jobs.store.runs import Run
from hpe.jobs.store.state import StoreState
from hpe.jobs.store.writing import StoreWriter
from hpe.schemas import paths
from hpe.schemas.choices import MAX_DISSENT, Camera
from hpe.schemas.rows import Entry, Outcome
from hpe.schemas.settings import Ads, Job, Settings
from hpe.schemas.states import Status
from hpe.schemas.version import release

RUNS_AFTER_A_FAULT = 2
"""A crash or a hang may be the machine's doing, so this many later runs try the video again."""
_FAILED_BEFORE = "it failed before"

PROGRAMME_SHARE = 0.04
"""Of a break's length, on each side of it; never more than the setting `programme_s`."""
MIN_PROGRAMME_S = 5.0

log = logging.getLogger("hpe")

EXTRACT = "hpe.jobs.stages.extract_worker:extract"
_CAUSES = {
    "crashed": "Decoding it crashed.",
    "hung": "Decoding it hung.",
    "memory": "Decoding it took too much memory.",
    "raised": "Extraction failed.",
    "lost": "It was not finished.",
}


def turns_to_redo(entries: Entries) -> dict[str, int]:
    """Return the turn for each recording that the rest of its session overrules."""
    unstated = defaultdict(list)
    for entry in entries.values():
        if entry.outcome.rotation_deg is not None and entry.described.stated_rotation_deg is None:
            unstated[entry.described.session_id].append(entry)
    turns = {}
    for parts in (parts for parts in unstated.values() if len(parts) > 1):
        seconds: Counter[int] = Counter()
        for outcome in (part.outcome for part in parts if part.outcome.faces_upright):
            seconds[outcome.rotation_deg or 0] += round(outcome.duration_s)
        best = max(seconds, key=seconds.__getitem__, default=0)
        if best % 180 and seconds[0] > MAX_DISSENT * seconds[best]:
            best = 0
        for part in parts:
            turned_deg = part.outcome.rotation_deg or 0
            # A file whose own faces say it is upside down from the rest keeps its turn: the camera
            # was moved. One whose faces are sideways does not, since people may be lying down.
            if turned_deg != best and (not part.outcome.faces_upright or (turned_deg - best) % 180):
                turns[part.described.recording_id] = best
    return turns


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


def _task(
    item: Listed, entry: Entry, state: StoreState, recipe: Recipe, settings: Settings
) -> Task:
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


def planned_tasks(
    intake: Intake,
    state: StoreState,
    recipe: Recipe,
    settings: Settings,
    needed: dict[str, Windows],
) -> list[Task]:
    """Return the work, the largest files first, so that the night does not end on a long one."""
    work, lost = [], results.lost_files(state.files, intake.entries.values())
    for name, item in intake.listed.items():
        entry = intake.entries[name]
        task = replace(_task(item, entry, state, recipe, settings), windows=needed.get(name))
        why = _why(task, entry, name in lost, settings.job.retry_failed)
        if why and name not in intake.overwritten:
            if why == _FAILED_BEFORE:
                task = replace(task, retries_left=max(0, entry.last_attempt.retries_left - 1))
            work.append(replace(task, why=why, windows=_widened(task.windows, entry.outcome)))
    return sorted(work, key=lambda task: -task.size)


def turning_tasks(
    intake: Intake, state: StoreState, recipe: Recipe, settings: Settings
) -> list[Task]:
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


def ad_windows(
    sessions: list[Session], logs: Logs, settings: Ads, listens: bool
) -> dict[str, Windows]:
    """A recording that is left out is decoded whole."""
    matcher = Matcher(logs)
    windows: dict[str, Windows] = {}
    for session in sessions:
        if session.placed_until_s < math.inf:
            continue
        matches = matcher(matcher.with_clock(session), session.possible_s)
        matches = matches[matcher.during(matches, session.possible_s)]
        sound = session.sound or SessionSound()
        if listens and not len(matches) and len(sound.listened) < len(session.recordings):
            continue  # with neither a log nor sound, nothing says where the ads are
        shown = list(zip(*matcher.shown(matches), strict=True))
        shown += [(heard.from_s, heard.to_s) for heard in sound.heard]
        breaks = merged([[start, end + settings.break_gap_s] for start, end in shown])
        padded = [_padded(start, end - settings.break_gap_s, settings) for start, end in breaks]
        for recording in session.recordings:
            shifted = (
                [max(0.0, start - recording.offset_s), end - recording.offset_s]
                for start, end in padded
            )
            windows[recording.recording_id] = merged(
                [window for window in shifted if window[1] > 0]
            )
    return windows


def _padded(start_s: float, end_s: float, settings: Ads) -> tuple[float, float]:
    margin_s = max(MIN_PROGRAMME_S, min(settings.programme_s, PROGRAMME_SHARE * (end_s - start_s)))
    return float(math.floor(start_s - margin_s)), float(math.ceil(end_s + margin_s))


@dataclass(frozen=True)
class Probed:
    task: Task
    length_s: float = 0.0
    pixels: int = 0
    error: str | None = None
    is_program_fault: bool = False

    def applied_to(self, entry: Entry) -> Entry:
        """Return the entry as extraction is expected to leave it. This is never stored."""
        status = Status.FAILED if self.error else Status.OK
        outcome = replace(entry.outcome, status=status, duration_s=self.length_s, error=self.error)
        return replace(entry, outcome=outcome)


def _limits(job: Job) -> Limits:
    return Limits(stall_s=job.stall_s, memory_mb=job.memory_mb)


def probing_call(function: str, task: Task, job: Job) -> Call:
    arguments = task.location, task.settings, task.camera
    return Call(f"hpe.jobs.stages.extract_worker:{function}", arguments, _limits(job))


def probe(tasks: list[Task], job: Job, pool: Pool) -> Iterator[Probed]:
    for index, result in pool.map("probe", (probing_call("probe", task, job) for task in tasks)):
        if isinstance(result, Fault):
            yield Probed(tasks[index], 0, 0, cause_of(result), is_the_programs(result))
        else:
            yield Probed(tasks[index], *result)


def compare(
    pairs: list[tuple[Listed, Entry]], files: Files, settings: Settings, pool: Pool
) -> list[bool | None]:
    """Say whether each file shows its entry's footage. None if the pictures cannot tell."""
    function, limits = "hpe.jobs.stages.compare_worker:shows", _limits(settings.job)
    calls = (
        Call(function, (item.location, entry, files.location, settings.extraction), limits)
        for item, entry in pairs
    )
    answers = []
    for _, answer in pool.map("compare footage", calls, ordered=True):
        if isinstance(answer, Fault):
            cause_of(answer)  # which stops at an outage; extraction reports anything else
        answers.append(None if isinstance(answer, Fault) else answer)
    return answers


def _limits_of(task: Task, job: Job) -> Limits:
    size_mb = task.size / 1e6
    return Limits(
        deadline_s=job.stall_s + job.deadline_s_per_mb * max(size_mb, 10),
        stall_s=job.stall_s,
        memory_mb=job.memory_mb + size_mb / 10,
    )


def _failure(task: Task, fault: Fault) -> Outcome | str:
    """Return only the cause if the video is not to blame. A fault of the store stops the run."""
    try:
        cause = tasks.cause_of(fault, OSError)
    except OSError as error:
        raise OSError(errno.EIO, f"A worker could not write its results. {error}") from None
    if tasks.is_the_programs(fault) or not fault.had_begun:
        return cause
    outcome = task.outcome(Status.FAILED, f"{_CAUSES[fault.kind]} {cause}")
    outcome.retries_left = max(task.retries_left, fault.kind == "lost")
    return outcome


def extract_all(tasks: list[Task], store: StoreWriter, pool: Pool, job: Job, run: Run) -> list[str]:
    """Return the causes of the program's own faults. Their recordings are left as they were."""
    program_faults: list[str] = []
    if not tasks:
        return program_faults
    for why, count in Counter(task.why for task in tasks).items():
        log.info("To extract, because %s: %d", why, count)
    for task in tasks:
        entry = store.entries[task.recording_id]
        if not entry.outcome.has_rows:  # any other keeps its results until it has new ones
            entry.outcome = task.outcome(Status.PENDING)
    store.mark_stale()
    store.commit()
    tasks = pieces.extracted(tasks, pool, lambda task: _limits_of(task, job))
    store.check_lock()
    batch = results.open_batch(store.files)
    calls = (Call(EXTRACT, (replace(task, batch=batch),), _limits_of(task, job)) for task in tasks)
    work = [task.size * (not task.pieces_s) + 1e5 for task in tasks]
    with progress.showing("Extracting", len(tasks), sum(work)) as advance:
        for index, result in pool.map("extract", calls):
            name = tasks[index].recording_id
            store.check_lock()
            advance(work[index])
            if isinstance(result, Fault):
                result = _failure(tasks[index], result)
                if isinstance(result, str):
                    log.warning("Not extracted, through a fault of hpe: %r", name)
                    program_faults.append(result)
                    continue
                results.leave_receipt(store.files, batch, name, result)
            entry = store.entries[name]
            results.take_in(store.files, batch, entry, result)
            run.count(entry)
    store.commit()
    results.close_batch(store.files)
    store.files.clear(paths.PIECES)
    return program_faults
