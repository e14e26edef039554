"""Validate a night's inputs, and size the job, without running it or writing anything."""

import re
import uuid
from dataclasses import dataclass, replace

from hpe import models
from hpe.cluster.isolation import Call, Fault, Limits
from hpe.cluster.pool import Pool
from hpe.jobs import locations, notices, planning, progress
from hpe.jobs.extraction.probing import TRIAL_S
from hpe.jobs.extraction.task import Task
from hpe.jobs.inputs import run_inputs as inputs
from hpe.jobs.locations import Location
from hpe.jobs.planning import SettingsLike
from hpe.jobs.schedule import new_log
from hpe.jobs.store import format as store_format
from hpe.jobs.store.files import Files
from hpe.jobs.store.writing import StoreWriter
from hpe.schemas.settings import Settings
from hpe.schemas.states import Status

TRIALS = 3
START_UP_S = 5.0


@dataclass(frozen=True)
class Check:
    recordings: int
    hours: float
    to_extract: int
    unreadable: dict[str, str]
    log_rows: dict[str, int]
    """The ad log's airings, and its rows that are passed over or cut short, by why."""
    airings: int
    airings_matched: int
    workers: int
    estimated_s: float


def set_up(
    ads: Location | None, tuning: Location | None, settings: SettingsLike, **changes: object
) -> list[str]:
    """Read the settings and any logs, load the models, and return their files' names."""
    chosen = planning.settings_of(settings, changes)
    inputs.read(None, ads, tuning, chosen.inputs)
    models.load(chosen.extraction)
    return list(models.versions(chosen.extraction))


def check(
    recordings: Location,
    *,
    out: Location | None = None,
    ads: Location | None = None,
    tuning: Location | None = None,
    settings: SettingsLike = None,
    **changes: object,
) -> Check:
    """Raise what `run` would. With `out`, what that store already has is not counted as work."""
    files = Files(out or f"memory://{uuid.uuid4().hex}")
    store_format.is_store(files)
    chosen = planning.settings_of(settings, changes, files)
    given = inputs.read(recordings, ads, tuning, chosen.inputs)
    store = StoreWriter.load(files)
    plan = planning.make(given, store, planning.recipe_of(chosen), chosen)
    notices.of_plan(given, plan)
    entries = plan.intake.entries
    probes = {}
    with (
        Pool(chosen.job) as pool,
        progress.showing("Probing", len(plan.tasks), len(plan.tasks)) as advance,
    ):
        for index, result in pool.map("probe", (_call("probe", t, chosen) for t in plan.tasks)):
            entry = entries[plan.tasks[index].recording_id]
            if isinstance(result, Fault):
                cause = re.sub("^(Video|Read)Error: ", "", locations.safe_message(result.message))
                entry.outcome = replace(entry.outcome, status=Status.FAILED, error=cause)
            else:
                probes[index] = plan.tasks[index], result[0], result[1]
                entry.outcome = replace(entry.outcome, status=Status.OK, duration_s=result[0])
            advance(1)
        workers = pool.threads() if probes else 1
        costs_s = _costs_s(probes, pool, chosen)
    sessions = planning.sessions_of(entries)
    if given.ads:
        new_log.require_a_match(given.ads.name, store.logs, plan.logs, sessions, set())
    airings, matched = new_log.matches(store.logs, plan.logs, sessions, set())
    outcomes = {name: entries[name].outcome for name in sorted(plan.intake.listed)}
    return Check(
        recordings=len(outcomes),
        hours=sum(outcome.duration_s for outcome in outcomes.values() if outcome.has_rows) / 3600,
        to_extract=len(plan.tasks),
        unreadable={name: o.error or "" for name, o in outcomes.items() if not o.has_rows}
        | (given.listing.unreadable if given.listing else {}),
        log_rows=given.ads.counts if given.ads else {},
        airings=len(airings),
        airings_matched=matched,
        workers=workers,
        estimated_s=START_UP_S + max([sum(costs_s) / workers, *costs_s]),
    )


def _call(function: str, task: Task, settings: Settings) -> Call:
    limits = Limits(stall_s=settings.job.stall_s, memory_mb=settings.job.memory_mb)
    arguments = task.location, task.settings, task.camera
    return Call(f"hpe.jobs.extraction.probing:{function}", arguments, limits)


def _costs_s(
    probed: dict[int, tuple[Task, float, int]], pool: Pool, settings: Settings
) -> list[float]:
    """Time a few videos' first seconds, and scale that to each video by its pixels."""
    videos = [probed[index] for index in sorted(probed)]
    tried = videos[:: max(1, -(-len(videos) // TRIALS))]
    timed_s = pixel_s = 0.0
    for index, result in pool.map(
        "trial", (_call("trial_s", video[0], settings) for video in tried)
    ):
        if not isinstance(result, Fault):
            timed_s += result
            pixel_s += min(tried[index][1], TRIAL_S) * tried[index][2]
    return [
        timed_s
        / max(pixel_s, 1)
        * pixels
        * sum(
            max(0, min(end, length_s) - start)
            for start, end in ([[0, length_s]] if task.windows is None else task.windows)
        )
        for task, length_s, pixels in videos
    ]
