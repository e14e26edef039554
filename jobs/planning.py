"""Everything that can refuse a run, done before anything is written."""

import functools
import itertools
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import pandas as pd

from hpe.cluster.pool import Pool
from hpe.jobs.inputs.ad_log import AdLog
from hpe.jobs.inputs.run_inputs import RunInputs
from hpe.jobs.inputs.sheet import Problems
from hpe.jobs.metrics import raking
from hpe.jobs.schedule import ids, layout, log_changes, matching, new_log
from hpe.jobs.schedule.layout import Session
from hpe.jobs.schedule.log_changes import AiringChanges
from hpe.jobs.schedule.new_log import LogCheck
from hpe.jobs.stages import extract
from hpe.jobs.stages.identity import Compare
from hpe.jobs.stages.intake import Intake, take_in
from hpe.jobs.stages.tasks import Recipe, Task
from hpe.jobs.store import catalogue, writing
from hpe.jobs.store.catalogue import Catalogue, Entries, household_key
from hpe.jobs.store.state import CONTEXT_S, StoreState
from hpe.schemas.errors import InputError
from hpe.schemas.index import Shares, Targets
from hpe.schemas.rows import Entry
from hpe.schemas.settings import Extraction, Job, Settings

PLAUSIBLE_RATIO = 4.0
"""The default of 1 may lie this many times below or above all the store's weights."""


def _carry_weights_over(
    unweighted: list[Entry], catalogue: Catalogue, problems: Problems
) -> list[str]:
    """Give each its stored weight, or else its home's latest. Return the homes that get one.

    Call it before the entries are staged.
    """
    ranges = [partition.weights for partition in catalogue.table.partitions.values()]
    if all(span == (1, 1) for span in ranges):
        return []
    low, high = min(span[0] for span in ranges), max(span[1] for span in ranges)
    keys = [
        [
            ("recording_id", entry.described.recording_id),
            household_key(entry.described.household_id),
        ]
        for entry in unweighted
    ]
    dates = catalogue.table.dates_by_key(key for key_set in keys for key in key_set)
    stored = {}
    for date in sorted({of_one[-1] for of_one in dates.values()}):
        for earlier in sorted(catalogue.read(date), key=lambda e: e.described.start_s or 0):
            stored["recording_id", earlier.described.recording_id] = earlier.described.weight
            stored[household_key(earlier.described.household_id)] = earlier.described.weight
    carried = set()
    for entry, home_keys in zip(unweighted, keys, strict=True):
        weight = next((stored[key] for key in home_keys if key in stored), None)
        home = home_keys[1][1]
        if weight is not None and weight != entry.described.weight:
            entry.described = replace(entry.described, weight=weight)
            carried.add(home)
        elif weight is None and not low / PLAUSIBLE_RATIO <= 1 <= high * PLAUSIBLE_RATIO:
            problems.add(
                f"The home {home!r} has no weight, and the store's homes weigh {low:,g} to "
                f"{high:,g}. Give the manifest a weight column.",
                kind="Homes without a weight",
            )
    return sorted(carried)


@dataclass(frozen=True)
class Plan:
    state: StoreState
    """The store's, with the run's recordings and logs in it. None of that is committed yet."""
    intake: Intake
    tasks: list[Task]
    log_check: LogCheck | None
    """If the run has an ad log."""
    airings: AiringChanges | None
    """What that log changes."""
    reweighted: list[str]
    """The homes that keep a stored weight, since the inputs give none."""
    left_out: dict[str, str]
    """The folders and files that the run cannot take in, each with the cause."""


def recipe_of(settings: Settings) -> Recipe:
    from hpe.perception import models  # OpenCV is slow to import, and aggregation does without it

    extraction = settings.extraction
    unusual = extraction.model_dir or extraction.provider != Extraction().provider
    if unusual and not settings.job.scheduler:
        models.load(extraction)
    return Recipe.of(extraction, models.versions(extraction))


def _take_in_targets(given: Shares | None, state: StoreState, intake: Intake, cap: float) -> None:
    """New targets must fit the store's homes, and the run's homes must fit the stored targets."""
    described = {name: entry.described for name, entry in intake.entries.items()}
    if given == {}:
        state.index.targets = Targets()
    elif given and given != state.index.targets.shares:
        stored = (e.described for date in state.catalogue.dates for e in state.catalogue.read(date))
        others = (one for one in stored if one.recording_id not in described)
        panel = raking.panel_of(itertools.chain(others, described.values()), given)
        state.index.targets = raking.fit(panel, given, cap)
    shares = state.index.targets.shares
    if shares and (causes := raking.misfits(raking.panel_of(described.values(), shares), shares)):
        advice = 'Correct the manifest, or give new --targets, or --targets "" for none.'
        raise InputError("\n".join([*causes, advice]))


def make(
    inputs: RunInputs, state: StoreState, recipe: Recipe | None, settings: Settings, pool: Pool
) -> Plan:
    today = datetime.now(UTC).date().isoformat()
    state.index.channel_aliases = settings.ads.channel_aliases
    if state.index.timezone != settings.inputs.timezone:
        state.index.timezone = settings.inputs.timezone
        for table in state.catalogue.table, state.ad_log:
            state.index.stale_dates |= {
                d for d, partition in table.partitions.items() if partition.lacks_zones
            }
    replaced = _replaced(inputs, state)
    compare = functools.partial(extract.compare, files=state.files, settings=settings, pool=pool)
    intake, sessions, reweighted = _take_in_recordings(inputs, state, today, compare)
    _take_in_targets(inputs.targets, state, intake, settings.ads.max_weight)
    if inputs.tuning is not None:
        log_changes.add_tuning(state, inputs.tuning, replaced)
    added = airings = None
    if inputs.ads:
        scope = sessions if inputs.listing else None
        rows = _addressed(inputs.ads, inputs.tuning, state, intake, scope)
        added, airings = log_changes.add_ads(state, rows, today, replaced)
    tasks = extraction_tasks(intake, state, recipe, settings) if recipe else []
    log_check = None
    if inputs.ads and added is not None:
        can_correct = inputs.creatives or state.creatives.register.library
        log_check = LogCheck(inputs.ads.name, added, state, CONTEXT_S if can_correct else 0)
    left_out = (inputs.listing.unreadable if inputs.listing else {}) | intake.without_start
    return Plan(state, intake, tasks, log_check, airings, reweighted, left_out)


def extraction_tasks(
    intake: Intake, state: StoreState, recipe: Recipe, settings: Settings
) -> list[Task]:
    """With `ads_only`, ask again after listening, which shows where the ads are."""
    needed, listens = {}, bool(settings.inputs.creatives)
    if settings.job.ads_only:
        if not (state.ad_log.partitions or listens):
            raise InputError(
                "--ads-only needs an ad log or the ads' files, to know where the ads are. "
                "Give --ads or --creatives."
            )
        names = {entry.described.session_id for entry in intake.entries.values()}
        of_sessions = {
            n: e for n, e in state.catalogue.entries.items() if e.described.session_id in names
        }
        for name, item in intake.listed.items():
            if hearing := of_sessions[name].hearing_of(item.fingerprint):
                of_sessions[name] = of_sessions[name].as_heard(hearing)
        sessions = layout.sessions(of_sessions.values())
        logs = matching.logs_before_extraction(state, sessions)
        needed = extract.ad_windows(sessions, logs, settings.ads, listens)
    return extract.planned_tasks(intake, state, recipe, settings, needed)


def _replaced(inputs: RunInputs, state: StoreState) -> list[str]:
    if inputs.replaces is None:
        return []
    kinds = ("ads",) * bool(inputs.ads) + ("tuning",) * (inputs.tuning is not None)
    if not kinds:
        raise InputError("--replaces needs the correction: give --ads or --tuning.")
    return [log_changes.find_log(state, inputs.replaces, kinds)]


def require_a_match(planned: Plan, job: Job, pool: Pool) -> None:
    """Refuse the run if its ad log matches no recording."""
    tasks = {task.recording_id: task for task in planned.tasks}

    def with_lengths(names: list[str]) -> Entries:
        probed = extract.probe([tasks[name] for name in names], job, pool)
        # A video that cannot be read leaves its recording as it is.
        entries, readable = planned.intake.entries, (video for video in probed if not video.error)
        by_id = {video.task.recording_id: video for video in readable}
        return {name: video.applied_to(entries[name]) for name, video in by_id.items()}

    if planned.log_check:
        planned.log_check.require_a_match(set(tasks), with_lengths)


def _take_in_recordings(
    inputs: RunInputs, state: StoreState, today: str, compare: Compare
) -> tuple[Intake, list[Session], list[str]]:
    """Also return the sessions of the run's recordings, and the homes that keep their weight."""
    problems, entries = Problems(), state.catalogue.entries
    listed = inputs.listing.recordings if inputs.listing else []
    intake = take_in(listed, state, today, compare, problems)
    before = {name: entry.described for name, entry in entries.items()}
    ids.assign_session_ids(intake.entries, state.catalogue)
    unweighted = [e for n, e in intake.entries.items() if "weight" not in intake.listed[n].columns]
    reweighted = _carry_weights_over(unweighted, state.catalogue, problems)
    entries.update(intake.entries)
    state.catalogue.load_with(catalogue.id_keys(intake.entries.values()))
    names = {entry.described.session_id for entry in intake.entries.values()}
    members = [entry for entry in entries.values() if entry.described.session_id in names]
    layout.check_agreement(members, problems)
    problems.raise_any()
    writing.stage_entries(state)
    ids.follow_renaming(state, before, intake.entries)
    intake.left_homes = {
        old.household_id
        for name, entry in intake.entries.items()
        if (old := before.get(name)) and old.household_id != entry.described.household_id
    }
    # A forgotten home's later recordings are forgotten too, since a log may name them alone.
    later = [entry for entry in intake.forgotten if entry.described.recording_id not in entries]
    state.forgotten = state.forgotten.plus_recordings(later)
    log_changes.remove_forgotten_rows(state, state.ad_log.dates_with(catalogue.id_keys(later)))
    return intake, layout.sessions(members), reweighted


def _addressed(
    log: AdLog,
    tuning: pd.DataFrame | None,
    state: StoreState,
    intake: Intake,
    scope: list[Session] | None,
) -> pd.DataFrame:
    """Return the rows to store. Without a `scope`, the log is about the whole store."""
    log = ids.translated_logs(log, state, intake.entries)
    state.catalogue.load(new_log.reachable_dates(state, log.rows, scope is None))
    scope = layout.sessions(state.catalogue.entries.values()) if scope is None else scope
    return new_log.addressed(log, tuning, scope, state.logs(()).channel_key)
