"""Validate a night's inputs, and size the job, without running it or writing anything."""

import tempfile
import uuid
from dataclasses import dataclass

from hpe.cluster.isolation import Fault
from hpe.cluster.pool import Pool
from hpe.jobs import notices, planning, progress
from hpe.jobs.inputs import run_inputs
from hpe.jobs.inputs.run_inputs import RunInputs
from hpe.jobs.locations import Location
from hpe.jobs.schedule.log_changes import AiringChanges
from hpe.jobs.stages import extract, listen, tasks
from hpe.jobs.stages.extract import Probed
from hpe.jobs.stages.extract_worker import TRIAL_S
from hpe.jobs.store import formats
from hpe.jobs.store.configuration import SettingsLike, settings_of
from hpe.jobs.store.creatives import Creatives
from hpe.jobs.store.files import Files
from hpe.jobs.store.state import StoreState
from hpe.perception import models
from hpe.schemas.settings import Job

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
    airing_changes: AiringChanges | None
    """What the ad log would change in the store."""
    workers: int
    estimated_s: float


def set_up(
    ads: Location | None, tuning: Location | None, settings: SettingsLike, **changes: object
) -> list[str]:
    """Read the settings and any logs, load the models, and return their files' names."""
    chosen = settings_of(settings, changes)
    inputs = run_inputs.read(None, ads, tuning, chosen.inputs, creatives=chosen.inputs.creatives)
    with Pool(chosen.job) as pool:
        _check_creatives(inputs, chosen.job, pool)
    models.load(chosen.extraction)
    return list(models.versions(chosen.extraction))


def _check_creatives(inputs: RunInputs, job: Job, pool: Pool) -> None:
    if not inputs.creatives:
        return
    with tempfile.TemporaryDirectory(prefix="hpe-") as scratch:
        files = Files(scratch)
        prepared = listen.prepare_library(inputs.creatives, files, job, pool)
        known = Creatives(files)
        if job.scheduler:  # whose workers cannot see this machine's folders, to find duplicates
            known.register = prepared.register(known.register)
        else:
            listen.install_library(prepared, files, known, job, pool)
    notices.of_creatives(inputs.creatives, known.register)


def check(
    recordings: Location,
    *,
    out: Location | None = None,
    ads: Location | None = None,
    tuning: Location | None = None,
    replaces: Location | None = None,
    settings: SettingsLike = None,
    **changes: object,
) -> Check:
    """Raise what `run` would. With `out`, what that store already has is not counted as work."""
    files = Files(out or f"memory://{uuid.uuid4().hex}")
    formats.is_store(files)
    chosen = settings_of(settings, changes, files)
    inputs = run_inputs.read(
        recordings, ads, tuning, chosen.inputs, replaces, chosen.inputs.creatives
    )
    probed = {}
    with Pool(chosen.job) as pool:
        plan = planning.make(inputs, StoreState(files), planning.recipe_of(chosen), chosen, pool)
        notices.of_plan(inputs, plan)
        _check_creatives(inputs, chosen.job, pool)
        with progress.showing("Probing", len(plan.tasks), len(plan.tasks)) as advance:
            for video in extract.probe(plan.tasks, chosen.job, pool):
                probed[video.task.recording_id] = video
                advance(1)
        tasks.raise_any([str(v.error) for v in probed.values() if v.is_program_fault])
        readable = [v for task in plan.tasks if not (v := probed[task.recording_id]).error]
        workers = max(1, pool.threads()) if readable else 1
        costs_s = _costs_s(readable, pool, chosen.job)
    entries = dict(sorted(plan.intake.entries.items()))
    entries |= {name: video.applied_to(entries[name]) for name, video in probed.items()}
    if plan.log_check:
        plan.log_check.entries |= entries
        plan.log_check.require_a_match()
    outcomes = {name: entry.outcome for name, entry in entries.items()}
    return Check(
        recordings=len(outcomes),
        hours=sum(outcome.duration_s for outcome in outcomes.values() if outcome.has_rows) / 3600,
        to_extract=len(plan.tasks),
        unreadable={name: o.error or "" for name, o in outcomes.items() if not o.has_rows}
        | plan.left_out,
        log_rows=inputs.ads.counts if inputs.ads else {},
        airings=len(plan.log_check.airings) if plan.log_check else 0,
        airings_matched=plan.log_check.matched() if plan.log_check else 0,
        airing_changes=plan.airings,
        workers=workers,
        estimated_s=START_UP_S + max([sum(costs_s) / workers, *costs_s]),
    )


def _costs_s(videos: list[Probed], pool: Pool, job: Job) -> list[float]:
    """Time a few videos' first seconds, and scale that to each video by its pixels."""
    tried = videos[:: max(1, -(-len(videos) // TRIALS))]
    calls = (extract.probing_call("trial_s", video.task, job) for video in tried)
    timed_s = pixel_s = 0.0
    for index, result in pool.map("trial", calls):
        if not isinstance(result, Fault):
            timed_s += result
            pixel_s += min(tried[index].length_s, TRIAL_S) * tried[index].pixels
        elif tasks.is_the_programs(result):
            tasks.raise_any([tasks.cause_of(result)])
    return [timed_s / max(pixel_s, 1) * video.pixels * _decoded_s(video) for video in videos]


def _decoded_s(video: Probed) -> float:
    windows = [[0, video.length_s]] if video.task.windows is None else video.task.windows
    return sum(max(0, min(end, video.length_s) - start) for start, end in windows)
