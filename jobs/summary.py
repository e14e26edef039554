"""What a run did."""

from dataclasses import dataclass
from typing import Self

from hpe.jobs.inputs.run_inputs import RunInputs
from hpe.jobs.planning import Plan
from hpe.jobs.schedule.log_changes import AiringChanges
from hpe.jobs.stages.listen import Listened
from hpe.jobs.store import results
from hpe.jobs.store.reading import Store
from hpe.jobs.store.runs import Run
from hpe.schemas.states import Status


@dataclass(frozen=True)
class Summary:
    store: Store
    recordings: int
    extracted: int
    sessions_aggregated: int
    failed: dict[str, str]
    """The run's recordings that failed, and the folders that it could not read, with the causes."""
    partial: dict[str, str]
    failed_sessions: dict[str, str]
    """The store's sessions that could not be aggregated, with the causes."""
    passed_over: list[str]
    """A folder's files that are no videos, or are copies of a recording."""
    unreachable: int
    """How many of the failed recordings lie on a server that was down."""
    airings: AiringChanges | None
    """How many the ad log `added`, `moved` and `removed`. None without one."""
    listened: int
    """How many recordings were searched for the creatives."""

    @property
    def complete(self) -> bool:
        return not (self.failed or self.partial or self.failed_sessions)

    @classmethod
    def of(
        cls,
        store: Store,
        inputs: RunInputs,
        plan: Plan,
        run: Run,
        failed_sessions: dict[str, str],
        listened: Listened,
    ) -> Self:
        entries = dict(sorted(plan.intake.entries.items()))
        attempts = {name: entry.last_attempt for name, entry in entries.items()}
        failed, partial = (
            {name: one.error or "" for name, one in attempts.items() if one.status == status}
            for status in (Status.FAILED, Status.PARTIAL)
        )
        failed |= results.lost_files(store.files, entries.values())
        return cls(
            store=store,
            recordings=len(attempts) + len(plan.intake.without_start),
            extracted=len(plan.tasks),
            sessions_aggregated=run.sessions_aggregated,
            failed=listened.failed | failed | plan.left_out,
            partial=partial,
            failed_sessions=failed_sessions,
            passed_over=[
                *(inputs.listing.passed_over if inputs.listing else []),
                *plan.intake.copies,
            ],
            unreachable=sum(bool(attempts[task.recording_id].unreachable) for task in plan.tasks),
            airings=plan.airings,
            listened=listened.count,
        )
