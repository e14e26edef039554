"""Send the planned videos to the cluster, and record what became of each."""

import errno
import logging
from collections import Counter
from dataclasses import replace

from hpe.cluster.isolation import Call, Fault, Limits
from hpe.cluster.pool import Pool
from hpe.jobs import faults, progress
from hpe.jobs.extraction.task import Task
from hpe.jobs.store import receipts
from hpe.jobs.store.runs import Run
from hpe.jobs.store.writing import StoreWriter
from hpe.schemas.rows import Outcome
from hpe.schemas.settings import Job
from hpe.schemas.states import Status

log = logging.getLogger("hpe")

EXTRACT = "hpe.jobs.extraction.video:extract"
_CAUSES = {
    "crashed": "Decoding it crashed.",
    "hung": "Decoding it hung.",
    "memory": "Decoding it took too much memory.",
    "raised": "Extraction failed.",
    "lost": "It was not finished.",
}


def _call(task: Task, job: Job) -> Call:
    size_mb = task.size / 1e6
    limits = Limits(
        deadline_s=job.stall_s + job.deadline_s_per_mb * max(size_mb, 10),
        stall_s=job.stall_s,
        memory_mb=job.memory_mb + size_mb / 10,
    )
    return Call(EXTRACT, (task,), limits)


def _failure(task: Task, fault: Fault) -> Outcome | str:
    """Return only the cause if the video is not to blame. A fault of the store stops the run."""
    try:
        cause = faults.cause_of(fault, OSError)
    except OSError as error:
        raise OSError(errno.EIO, f"A worker could not write its results. {error}") from None
    if faults.is_the_programs(fault) or not fault.had_begun:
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
    batch = receipts.open_batch(store.files)
    calls = (_call(replace(task, batch=batch), job) for task in tasks)
    work = [task.size + 1e5 for task in tasks]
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
                receipts.leave(store.files, batch, name, result)
            entry = store.entries[name]
            receipts.take_in(store.files, batch, entry, result)
            run.count(entry)
    store.commit()
    receipts.close_batch(store.files)
    return program_faults
