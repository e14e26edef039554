"""Ask the workers how long some videos are, or what they show, without extracting them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from hpe.cluster.isolation import Call, Fault, Limits
from hpe.cluster.pool import Pool
from hpe.jobs import faults
from hpe.jobs.extraction.task import Task
from hpe.jobs.inputs.listed import Listed
from hpe.jobs.store.files import Files
from hpe.schemas.rows import Entry
from hpe.schemas.settings import Job, Settings
from hpe.schemas.states import Status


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
    return Call(f"hpe.jobs.extraction.probing:{function}", arguments, _limits(job))


def probe(tasks: list[Task], job: Job, pool: Pool) -> Iterator[Probed]:
    for index, result in pool.map("probe", (probing_call("probe", task, job) for task in tasks)):
        if isinstance(result, Fault):
            yield Probed(
                tasks[index], 0, 0, faults.cause_of(result), faults.is_the_programs(result)
            )
        else:
            yield Probed(tasks[index], *result)


def compare(
    pairs: list[tuple[Listed, Entry]], files: Files, settings: Settings, pool: Pool
) -> list[bool | None]:
    """Say whether each file shows its entry's footage. None if the pictures cannot tell."""
    function, limits = "hpe.jobs.extraction.comparing:shows", _limits(settings.job)
    calls = (
        Call(function, (item.location, entry, files.location, settings.extraction), limits)
        for item, entry in pairs
    )
    answers = []
    for _, answer in pool.map("compare footage", calls, ordered=True):
        if isinstance(answer, Fault):
            faults.cause_of(answer)  # which stops at an outage; extraction reports anything else
        answers.append(None if isinstance(answer, Fault) else answer)
    return answers
