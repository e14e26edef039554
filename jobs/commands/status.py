"""What a store holds, and what each run did. Safe to call while a run is writing."""

import json
from collections import Counter
from dataclasses import asdict
from typing import Any

from hpe.jobs.locations import Location
from hpe.jobs.store import catalogue, failed_sessions, lock, runs
from hpe.jobs.store.reading import Store
from hpe.schemas import paths
from hpe.schemas.states import Status


def status(store: Location) -> dict[str, Any]:
    """Return what `hpe status --json` prints."""
    files = Store(store).files
    entries = catalogue.load(files)
    outcomes = {name: entry.outcome for name, entry in entries.items()}
    counts = Counter(outcome.status for outcome in outcomes.values())
    done = [outcome for outcome in outcomes.values() if outcome.has_rows]
    recipes = Counter((outcome.settings or "{}", outcome.models or "{}") for outcome in done)
    history = list(runs.history(files).values())
    wanted = {mark for run in history for mark in run.errors}
    names = {
        mark: name
        for name in (outcomes if wanted else [])
        if (mark := paths.digest(name)) in wanted
    }
    running = lock.holder(files) is not None
    # A run replaces rows before it saves their sizes.
    lost = (
        {} if running or files.exists(paths.BATCH) else catalogue.lost_rows(files, entries.values())
    )
    problems = {
        name: (entry.last_attempt.status, entry.last_attempt.error)
        for name, entry in entries.items()
    }
    problems |= {name: (Status.FAILED, cause) for name, cause in lost.items()}
    for run in history:
        if run.ended == "unfinished":
            run.ended = "running" if running and run is history[-1] else "killed"
    return {
        "store": files.name,
        "format_version": files.read_json(paths.FORMAT)["format_version"],
        "running": running,
        "aggregated": not files.exists(paths.BEHIND),
        "recordings": {state.value: counts[state] for state in Status},
        "hours": sum(outcome.duration_s for outcome in done) / 3600,
        "measured_hours": sum(outcome.measured_s for outcome in done) / 3600,
        "problems": [
            {"recording_id": name, "status": str(state), "error": error}
            for name, (state, error) in problems.items()
            if state in (Status.FAILED, Status.PARTIAL)
        ],
        "failed_sessions": [asdict(session) for session in failed_sessions.load(files)],
        "recipes": [
            {"recordings": count, "settings": json.loads(settings), "models": json.loads(models)}
            for (settings, models), count in recipes.most_common()
        ],
        "runs": [
            asdict(run)
            | {
                "hours": run.footage_s / 3600,
                "times_real_time": run.footage_s / run.wall_s if run.wall_s else None,
                "errors": {names[m]: error for m, error in run.errors.items() if m in names},
            }
            for run in history
        ],
    }
