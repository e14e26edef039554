"""Decide which recordings to listen to, send them to the cluster, and record what was heard."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from hpe.cluster.isolation import Call, Fault
from hpe.cluster.pool import Pool
from hpe.jobs import faults, locations, progress
from hpe.jobs.extraction.intake import Intake
from hpe.jobs.inputs import listed
from hpe.jobs.listening import library
from hpe.jobs.listening.task import Task
from hpe.jobs.store import receipts
from hpe.jobs.store.creatives import Register
from hpe.jobs.store.writing import StoreWriter
from hpe.schemas.errors import StoreError
from hpe.schemas.hearing import Hearing
from hpe.schemas.rows import Entry
from hpe.schemas.settings import Job, Settings

DATES_AT_A_TIME = 31


@dataclass
class Listened:
    count: int = 0
    failed: dict[str, str] = field(default_factory=dict)
    """By recording, the cause. Every run tries these again."""
    gone: list[str] = field(default_factory=list)
    """Recordings that were not searched for these creatives, since their files are gone."""
    program_faults: list[str] = field(default_factory=list)


def _is_current(entry: Entry, fingerprint: str | None, store: StoreWriter) -> bool:
    hearing = entry.hearing_of(fingerprint)
    return hearing is not None and hearing.library == store.state.creatives.register.library


def _task(
    entry: Entry, location: str, size: int, fingerprint: str, store: StoreWriter, settings: Settings
) -> Task:
    return Task(
        store=store.files.location,
        location=location,
        recording_id=entry.described.recording_id,
        size=size,
        fingerprint=fingerprint,
        library=store.state.creatives.register.library,
        max_gap_s=settings.extraction.max_gap_s,
        earlier=entry.hearings,
    )


def to_the_run(intake: Intake, store: StoreWriter, settings: Settings, pool: Pool) -> Listened:
    """Listen to the run's recordings that are new or changed, or were searched for other ads."""
    done, tasks = Listened(), []
    for name, item in intake.listed.items():
        entry = store.entries[name]
        if item.fingerprint and name not in intake.overwritten:
            if not _is_current(entry, item.fingerprint, store):
                file = item.location, item.size, item.fingerprint
                tasks.append(_task(entry, *file, store, settings))
        elif entry.outcome.has_rows and not _is_current(entry, entry.outcome.fingerprint, store):
            done.gone.append(name)
    _listen(tasks, store, settings.job, pool, done)
    return done


def to_the_store(store: StoreWriter, settings: Settings, pool: Pool) -> Listened:
    """The same for every stored recording whose file is still where it was measured."""
    done, catalogue = Listened(), store.state.catalogue
    dates = catalogue.dates
    for first in range(0, len(dates), DATES_AT_A_TIME):
        store.commit()
        catalogue.unload()
        catalogue.load(dates[first : first + DATES_AT_A_TIME])
        measured = (entry for entry in store.entries.values() if entry.outcome.has_rows)
        due = [e for e in measured if not _is_current(e, e.outcome.fingerprint, store)]
        tasks = []
        for entry, info in zip(due, listed.stat_all([e.source for e in due]), strict=True):
            if info and (fingerprint := locations.fingerprint(info)) == entry.outcome.fingerprint:
                tasks.append(_task(entry, entry.source, info["size"], fingerprint, store, settings))
            else:
                done.gone.append(entry.described.recording_id)
        _listen(tasks, store, settings.job, pool, done)
    return done


def _listen(tasks: list[Task], store: StoreWriter, job: Job, pool: Pool, done: Listened) -> None:
    if not tasks:
        return
    store.mark_stale()
    store.commit()
    batch = receipts.open_batch(store.files)
    register = store.state.creatives.register
    batched = (replace(task, batch=batch) for task in tasks)
    for name, result in results(batched, register, job, pool, done.program_faults):
        store.check_lock()
        if isinstance(result, Hearing):
            store.entries[name].take_hearing(result)
            done.count += 1
        else:
            done.failed[name] = result
    store.commit()
    receipts.close_batch(store.files)


def results(
    tasks: Iterable[Task], register: Register, job: Job, pool: Pool, program_faults: list[str]
) -> Iterator[tuple[str, Hearing | str]]:
    """Yield each recording's id, with what was heard or why it could not be listened to."""
    ordered = sorted(tasks, key=lambda task: -task.size)
    calls = (
        Call(f"{library.WORKER}:listen", (task,), library.limits_for(register, job, task.size))
        for task in ordered
    )
    work = [task.size + 1e5 for task in ordered]
    with progress.showing("Listening", len(work), sum(work)) as advance:
        for index, result in pool.map("listen", calls):
            if isinstance(result, Fault):
                cause = faults.cause_of(result, StoreError, OSError)
                program_faults += [cause] if faults.is_the_programs(result) else []
                result = f"Listening to it failed. {cause}"
            yield ordered[index].recording_id, result
            advance(work[index])
