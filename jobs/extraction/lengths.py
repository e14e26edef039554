"""Ask the workers how long some videos are, without extracting them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from hpe.cluster.isolation import Call, Fault, Limits
from hpe.cluster.pool import Pool
from hpe.jobs import locations
from hpe.jobs.extraction.task import Task
from hpe.schemas.rows import Entry
from hpe.schemas.settings import Job
from hpe.schemas.states import Status


@dataclass(frozen=True)
class Probed:
    task: Task
    length_s: float = 0.0
    pixels: int = 0
    error: str | None = None

    def applied_to(self, entry: Entry) -> Entry:
        """Return the entry as extraction is expected to leave it. This is never stored."""
        status = Status.FAILED if self.error else Status.OK
        outcome = replace(entry.outcome, status=status, duration_s=self.length_s, error=self.error)
        return replace(entry, outcome=outcome)


def probing_call(function: str, task: Task, job: Job) -> Call:
    limits = Limits(stall_s=job.stall_s, memory_mb=job.memory_mb)
    arguments = task.location, task.settings, task.camera
    return Call(f"hpe.jobs.extraction.probing:{function}", arguments, limits)


def probe(tasks: list[Task], job: Job, pool: Pool) -> Iterator[Probed]:
    for index, result in pool.map("probe", (probing_call("probe", task, job) for task in tasks)):
        if isinstance(result, Fault):
            cause = re.sub("^(Video|Read)Error: ", "", locations.safe_message(result.message))
            yield Probed(tasks[index], error=cause)
        else:
            yield Probed(tasks[index], *result)
