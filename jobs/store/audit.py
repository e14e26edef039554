"""Look for lost and altered files. A run checks only a few old dates, so that its cost is fixed."""

from dataclasses import dataclass, field

from hpe.jobs.store import derived, recording_files
from hpe.jobs.store.state import State
from hpe.schemas import paths
from hpe.schemas.errors import LostFileError

DATES_A_RUN = 10


@dataclass
class Damage:
    recordings: dict[str, str] = field(default_factory=dict)
    """Those that have lost a file of their own, each with the cause."""
    dates_to_retry: set[str] = field(default_factory=set)
    """The dates of those recordings."""
    dates_to_rebuild: set[str] = field(default_factory=set)
    """Those that have lost a file which aggregation can make again."""


def next_dates(state: State) -> list[str]:
    """Take the dates in turn from one run to the next, so that every one comes round."""
    last = state.index.audited_until
    dates = sorted(state.dates, key=lambda date: (date <= last, date))[:DATES_A_RUN]
    state.index.audited_until = dates[-1] if dates else ""
    return dates


def damage(state: State, dates: list[str]) -> Damage:
    """Raises `LostFileError` for the catalogue and the logs, which nothing can make again."""
    files, found = state.files, Damage()
    for date in dates:
        if lost := recording_files.lost(files, state.catalogue.read(date)):
            found.recordings |= lost
            found.dates_to_retry.add(date)
        for log in state.ad_log, state.tuning_log:
            path = log.partitions[date].path if date in log.partitions else ""
            if path and not files.exists(path):
                raise LostFileError(f"{files.name} has lost {path}. Restore its _state folder.")
        written = state.index.derived.get(date)
        if written and written.sizes:
            is_recorded = date in state.catalogue.table.partitions
            is_unpublished = is_recorded and not files.exists(paths.recordings_of(date))
            if is_unpublished or derived.is_damaged(files, date, written):
                found.dates_to_rebuild.add(date)
    return found
