"""What a run did."""

from dataclasses import dataclass
from typing import Self

from hpe.jobs.inputs.run_inputs import RunInputs
from hpe.jobs.locations import Location
from hpe.jobs.planning import Plan
from hpe.jobs.store import failed_sessions
from hpe.jobs.store.reading import Store
from hpe.jobs.store.runs import Run
from hpe.jobs.store.writing import StoreWriter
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

    @property
    def complete(self) -> bool:
        return not (self.failed or self.partial or self.failed_sessions)

    @classmethod
    def of(cls, run: Run, given: RunInputs, plan: Plan, store: StoreWriter, out: Location) -> Self:
        attempts = {name: store.entries[name].last_attempt for name in sorted(plan.intake.listed)}
        failed, partial = (
            {name: one.error or "" for name, one in attempts.items() if one.status == status}
            for status in (Status.FAILED, Status.PARTIAL)
        )
        failed |= {name: store.lost_rows[name] for name in attempts if name in store.lost_rows}
        sessions = [] if run.command == "extract" else failed_sessions.load(store.files)
        return cls(
            store=Store(out),
            recordings=len(attempts),
            extracted=len(plan.tasks),
            sessions_aggregated=run.sessions_aggregated,
            failed=failed | (given.listing.unreadable if given.listing else {}),
            partial=partial,
            failed_sessions={session.session_id: session.error for session in sessions},
            passed_over=[
                *(given.listing.passed_over if given.listing else []),
                *plan.intake.copies,
            ],
            unreachable=sum(bool(attempts[task.recording_id].unreachable) for task in plan.tasks),
        )
