"""The listening stage: have the creatives printed, and send the recordings to the cluster."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from hpe.cluster.isolation import Call, Fault, Limits
from hpe.cluster.pool import Pool
from hpe.jobs import locations, progress
from hpe.jobs.inputs import listed
from hpe.jobs.inputs.creatives import CreativeFile, CreativeFolder
from hpe.jobs.inputs.sheet import Problems
from hpe.jobs.stages import tasks
from hpe.jobs.stages.intake import Intake
from hpe.jobs.stages.tasks import ListeningTask, cause_of, is_the_programs
from hpe.jobs.store.creatives import Creatives, Labels, Printed, Register
from hpe.jobs.store.files import Files
from hpe.jobs.store.results import close_batch, open_batch
from hpe.jobs.store.writing import StoreWriter
from hpe.schemas import paths
from hpe.schemas.errors import StoreError
from hpe.schemas.observations import Hearing
from hpe.schemas.rows import Entry
from hpe.schemas.settings import Job, Settings
from hpe.sound import parameters

WORKER = "hpe.jobs.stages.listen_worker"
CREATIVES_A_CALL = 20
LIBRARY_MB_A_SECOND = 0.014
"""What a second of a creative takes in a worker's memory."""

DATES_AT_A_TIME = 31


@dataclass(frozen=True)
class Prepared:
    """Nothing of it is in the store yet."""

    printed: dict[str, Printed]
    labels: dict[str, Labels]
    new_prints: dict[str, bytes]
    """By key."""

    def register(self, old: Register) -> Register:
        sounds = [
            (ad_id, printed.key, printed.duration_s) for ad_id, printed in self.printed.items()
        ]
        library = paths.digest(parameters.digest(), sounds)
        return Register(
            library=library,
            printed=self.printed,
            duplicates=old.duplicates if library == old.library else None,
            labels={ad_id: {} for ad_id in self.printed} | old.labels | self.labels,
        )


def prepare_library(folder: CreativeFolder, files: Files, job: Job, pool: Pool) -> Prepared:
    """Refuse the run if a creative could never be found."""
    old, stored = Creatives(files).register, files.sizes(paths.PRINTS)
    known = {p.made_from: p for p in old.printed.values() if stored.get(paths.of_print(p.key))}
    new_prints, problems = {}, Problems()
    unknown = [file for file in folder.files if _made_from(file) not in known]
    for file, result in _print_all(unknown, job, pool):
        if isinstance(result, str):
            problems.add(f"The creative {file.source}: {result}", kind="Creatives")
        else:
            described, new_prints[result[0].key] = result
            known[_made_from(file)] = described.model_copy(update={"made_from": _made_from(file)})
    problems.raise_any()
    printed = {file.ad_id: known[_made_from(file)] for file in folder.files}
    return Prepared(printed, folder.labels, new_prints)


def _made_from(file: CreativeFile) -> str:
    return paths.digest(file.source, file.fingerprint, file.stated, parameters.printing_digest())


def _print_all(files: list[CreativeFile], job: Job, pool: Pool) -> list[tuple[CreativeFile, Any]]:
    if not files:
        return []
    limits = Limits(stall_s=job.stall_s, memory_mb=job.memory_mb)
    groups = [files[n : n + CREATIVES_A_CALL] for n in range(0, len(files), CREATIVES_A_CALL)]
    done: list[tuple[CreativeFile, Any]] = []
    with progress.showing("Reading creatives", len(groups), len(files)) as advance:
        while groups:
            calls = (Call(f"{WORKER}:print_all", (group,), limits) for group in groups)
            suspects: list[CreativeFile] = []
            for index, result in pool.map("print", calls):
                group = groups[index]
                if not isinstance(result, Fault):
                    done += zip(group, result, strict=True)
                    advance(len(group))
                elif len(group) > 1:  # one of them is to blame, so each is tried alone
                    suspects += group
                else:
                    done.append((group[0], f"Decoding it failed. {_cause_of(result)}"))
            groups = [[file] for file in suspects]
    return sorted(done, key=lambda pair: pair[0].ad_id)


def _cause_of(fault: Fault) -> str:
    """Nothing can be listened to without the creatives, so hpe's own fault stops the run."""
    cause = tasks.cause_of(fault, StoreError, OSError)
    if tasks.is_the_programs(fault):
        tasks.raise_any([cause])
    return cause


def limits_for(register: Register, job: Job, size: int = 0) -> Limits:
    library_mb = LIBRARY_MB_A_SECOND * sum(
        printed.duration_s for printed in register.printed.values()
    )
    return Limits(
        deadline_s=job.stall_s + job.deadline_s_per_mb * max(size / 1e6, 10),
        stall_s=job.stall_s,
        memory_mb=job.memory_mb + library_mb + size / 1e7,
    )


def install_library(
    prepared: Prepared, files: Files, creatives: Creatives, job: Job, pool: Pool
) -> None:
    while prepared.new_prints:
        key, content = prepared.new_prints.popitem()
        files.write_bytes(paths.of_print(key), content)
    register = prepared.register(creatives.register)
    creatives.save(register)
    if register.duplicates is None:
        arguments = files.location, register.library
        call = Call(f"{WORKER}:duplicates", arguments, limits_for(register, job))
        ((_, pairs),) = pool.map("compare", [call])
        if isinstance(pairs, Fault):
            raise StoreError(f"The creatives cannot be loaded. {_cause_of(pairs)}")
        creatives.save(register.model_copy(update={"duplicates": pairs}))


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
) -> ListeningTask:
    return ListeningTask(
        store=store.files.location,
        location=location,
        recording_id=entry.described.recording_id,
        size=size,
        fingerprint=fingerprint,
        library=store.state.creatives.register.library,
        max_gap_s=settings.extraction.max_gap_s,
        earlier=entry.hearings,
        measured=(entry.outcome.opening or "", entry.outcome.content or ""),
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


def _listen(
    tasks: list[ListeningTask], store: StoreWriter, job: Job, pool: Pool, done: Listened
) -> None:
    if not tasks:
        return
    store.mark_stale()
    store.commit()
    batch = open_batch(store.files)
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
    close_batch(store.files)


def results(
    tasks: Iterable[ListeningTask],
    register: Register,
    job: Job,
    pool: Pool,
    program_faults: list[str],
) -> Iterator[tuple[str, Hearing | str]]:
    """Yield each recording's id, with what was heard or why it could not be listened to."""
    ordered = sorted(tasks, key=lambda task: -task.size)
    calls = (
        Call(f"{WORKER}:listen", (task,), limits_for(register, job, task.size)) for task in ordered
    )
    work = [task.size + 1e5 for task in ordered]
    with progress.showing("Listening", len(work), sum(work)) as advance:
        for index, result in pool.map("listen", calls):
            if isinstance(result, Fault):
                cause = cause_of(result, StoreError, OSError)
                program_faults += [cause] if is_the_programs(result) else []
                result = f"Listening to it failed. {cause}"
            yield ordered[index].recording_id, result
            advance(work[index])
