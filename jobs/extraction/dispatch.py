"""Send the planned videos to the cluster, and record what became of each."""

import errno
import logging
from collections import Counter
from dataclasses import replace

from hpe.cluster.isolation import Call, Fault, Limits
from hpe.cluster.pool import Pool
from hpe.jobs import locations, progress
from hpe.jobs.extraction.task import Task
from hpe.jobs.store import receipts
from hpe.jobs.store.runs import Run
from hpe.jobs.store.writing import StoreWriter
from hpe.schemas.errors import ModelError, OutageError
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


def _failure(task: Task, fault: Fault) -> Outcome:
    """What is wrong with the store or the models stops the run, and is blamed on no video."""
    message = locations.safe_message(fault.message)
    log.debug("%s", locations.safe_message(fault.trace))
    if fault.kind == "raised" and "ModelError" in fault.classes:
        raise ModelError(message)
    if fault.kind == "raised" and "OutageError" in fault.classes:
        raise OutageError(message.removeprefix("OutageError: "))
    if fault.kind == "raised" and "OSError" in fault.classes and "FFmpegError" not in fault.classes:
        raise OSError(errno.EIO, f"A worker could not write its results. {message}")
    outcome = task.outcome(Status.FAILED, f"{_CAUSES[fault.kind]} {message}")
    outcome.retries_left = max(task.retries_left, fault.kind == "lost")
    return outcome


def extract_all(tasks: list[Task], store: StoreWriter, pool: Pool, job: Job, run: Run) -> None:
    if not tasks:
        return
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
            if isinstance(result, Fault):
                result = _failure(tasks[index], result)
                receipts.leave(store.files, batch, name, result)
            entry = store.entries[name]
            receipts.take_in(store.files, batch, entry, result)
            run.count(entry)
            advance(work[index])
    store.commit()
    receipts.close_batch(store.files)
