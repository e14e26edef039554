"""What a store holds, and what each run did. Safe to call while a run is writing."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import pandas as pd
import pyarrow.compute as pc

from hpe.jobs.locations import Location
from hpe.jobs.metrics import coverage
from hpe.jobs.store import derived, lock, results, runs
from hpe.jobs.store.catalogue import entries_of
from hpe.jobs.store.reading import Store
from hpe.jobs.store.state import StoreState, read_unlocked
from hpe.schemas import paths
from hpe.schemas.errors import LostFileError
from hpe.schemas.states import Status

_MAY_HAVE_FAILED = (pc.field("status") != Status.OK.value) | pc.field("failed_redo").is_valid()


def status(store: Location) -> dict[str, Any]:
    """Return what `hpe status --json` prints. It checks the files of every date."""
    return read_unlocked(Store(store).files, _status)


def _status(state: StoreState) -> dict[str, Any]:
    files, catalogue = state.files, state.catalogue
    running = lock.holder(files) is not None
    _include_receipts(state)
    history = list(runs.history(files).values())
    ids_with_errors: dict[str, str | None] = {key: None for run in history for key in run.errors}
    counts: Counter[str] = Counter()
    problems: dict[str, tuple[str, str | None]] = {}
    footage_s = measured_s = 0.0
    for rows in map(catalogue.table.read, catalogue.dates):
        counts.update(rows["status"].to_pylist())
        measured = rows.filter(results.HAS_ROWS)
        footage_s += pc.sum(measured["duration_s"], min_count=0).as_py()
        measured_s += pc.sum(measured["measured_s"], min_count=0).as_py()
        for entry in entries_of(rows.filter(_MAY_HAVE_FAILED)):
            if (attempt := entry.last_attempt).status in (Status.FAILED, Status.PARTIAL):
                problems[entry.described.recording_id] = attempt.status, attempt.error
        for name in rows["recording_id"].to_pylist() if ids_with_errors else ():
            if (key := paths.digest(name)) in ids_with_errors:
                ids_with_errors[key] = name
    # A run replaces files before it commits their sizes.
    is_settled = not (running or files.exists(paths.BATCH))
    damage = derived.damage(state, sorted(state.dates) if is_settled else [])
    problems |= {name: (Status.FAILED, cause) for name, cause in damage.recordings.items()}
    for run in history:
        if run.ended == "unfinished":
            run.ended = "running" if running and run is history[-1] else "killed"
    return {
        "store": files.name,
        "format_version": state.format_version,
        "running": running,
        "aggregated": not files.exists(paths.STALE),
        "recordings": {kind.value: counts[kind] for kind in Status},
        "hours": footage_s / 3600,
        "measured_hours": measured_s / 3600,
        "problems": [
            {"recording_id": name, "status": str(kind), "error": error}
            for name, (kind, error) in sorted(problems.items())
        ],
        "failed_sessions": [asdict(session) for session in derived.failed_sessions(files)],
        **_panel(state),
        "damaged_dates": sorted(damage.dates_to_rebuild - state.index.stale_dates),
        "recipes": catalogue.recipes(),
        "runs": [
            asdict(run)
            | {
                "hours": run.footage_s / 3600,
                "times_real_time": run.footage_s / run.wall_s if run.wall_s else None,
                "errors": {n: text for k, text in run.errors.items() if (n := ids_with_errors[k])},
            }
            for run in history
        ],
    }


def _panel(state: StoreState) -> dict[str, list[dict[Any, Any]]]:
    """Return each home's footage and problems, and each date's homes, as last aggregated."""
    failed = [session.household_id for session in derived.failed_sessions(state.files)]
    dates = [
        d for d in sorted(state.index.derived) if state.files.exists(paths.of_date("sessions", d))
    ]
    try:
        sessions = state.sessions(dates)
    except LostFileError:  # the rest of the status is then needed all the more
        return {"homes": [], "dates": []}
    homes = coverage.homes(sessions, failed)
    return {
        "homes": homes.astype(object).where(pd.notna(homes), None).to_dict("records"),
        "dates": coverage.in_tabulation(sessions).to_dict("records"),
    }


def has_problems(found: dict[str, Any]) -> bool:
    """Whether a status calls for the operator."""
    is_behind = not (found["aggregated"] or found["running"])
    lists = found["problems"], found["failed_sessions"], found["damaged_dates"]
    return is_behind or any(lists) or any(home["problems"] for home in found["homes"])


def _include_receipts(state: StoreState) -> None:
    """Count what a stopped or running job has finished since the catalogue was committed."""
    catalogue, (_, outcomes) = state.catalogue, results.waiting_receipts(state.files)
    catalogue.load_with(("recording_id", name) for name in outcomes)
    for name in outcomes.keys() & catalogue.entries.keys() if state.format_version > 1 else ():
        catalogue.entries[name].take(outcomes[name])
    catalogue.stage()
