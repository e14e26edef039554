"""The job: `run`, and its stages `extract` and `aggregate`.

Each takes `settings` as a `Settings` or a TOML file, and any single setting by name.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from hpe.cluster.pool import Pool
from hpe.jobs import notices, opening, planning
from hpe.jobs.inputs import run_inputs
from hpe.jobs.inputs.run_inputs import RunInputs
from hpe.jobs.locations import Location
from hpe.jobs.planning import Plan
from hpe.jobs.report import writing
from hpe.jobs.stages import listen, tasks
from hpe.jobs.stages.aggregate import update
from hpe.jobs.stages.extract import extract_all, turning_tasks
from hpe.jobs.stages.tasks import Recipe
from hpe.jobs.store import configuration, derived, formats, runs
from hpe.jobs.store.configuration import SettingsLike, settings_of
from hpe.jobs.store.files import Files
from hpe.jobs.store.forgotten import Forgotten
from hpe.jobs.store.reading import Store
from hpe.jobs.store.state import StoreState
from hpe.jobs.store.writing import StoreWriter
from hpe.jobs.summary import Summary
from hpe.schemas import paths
from hpe.schemas.settings import Settings


def run(
    recordings: Location,
    out: Location,
    *,
    ads: Location | None = None,
    tuning: Location | None = None,
    replaces: Location | None = None,
    targets: Location | None = None,
    settings: SettingsLike = None,
    **changes: object,
) -> Summary:
    """Extract what is new or changed, aggregate, and write the report."""
    with _started("run", recordings, out, ads, tuning, replaces, targets, settings, changes) as job:
        job.listen()
        job.extract()
        job.aggregate()
        job.write_report()
        return job.summary()


def extract(
    recordings: Location,
    out: Location,
    *,
    ads: Location | None = None,
    tuning: Location | None = None,
    replaces: Location | None = None,
    targets: Location | None = None,
    settings: SettingsLike = None,
    **changes: object,
) -> Summary:
    """Write `recordings`, `frames`, `faces` and `bodies`. Any logs are kept for `aggregate`."""
    with _started(
        "extract", recordings, out, ads, tuning, replaces, targets, settings, changes
    ) as job:
        job.listen()
        job.extract()
        return job.summary()


def aggregate(
    store: Location,
    *,
    ads: Location | None = None,
    tuning: Location | None = None,
    replaces: Location | None = None,
    targets: Location | None = None,
    settings: SettingsLike = None,
    verify: bool = False,
    **changes: object,
) -> Summary:
    """Bring the derived tables up to date, without decoding any picture.

    With `creatives`, the stored recordings whose files remain are first searched for them.
    With `verify`, look for lost files on every date, and not only on a few.
    """
    formats.require_store(Files(store))
    with _started(
        "aggregate", None, store, ads, tuning, replaces, targets, settings, changes
    ) as job:
        job.listen()
        job.aggregate(verify)
        if job.store.files.exists(paths.REPORT):  # or it would show figures that no longer hold
            job.write_report()
        return job.summary()


@dataclass
class _Job:
    """A run whose inputs have been accepted and committed. Each method is one of its stages."""

    out: Location
    inputs: RunInputs
    settings: Settings
    recipe: Recipe | None
    plan: Plan
    store: StoreWriter
    pool: Pool
    record: runs.Run
    failed_sessions: dict[str, str]
    creatives: listen.Prepared | None
    listened: listen.Listened = field(default_factory=listen.Listened)
    program_faults: list[str] = field(default_factory=list)
    """They are raised last, so that one video which hpe cannot handle costs the night no other."""

    def listen(self) -> None:
        if not (self.creatives and self.inputs.creatives):
            return
        store, settings, known = self.store, self.settings, self.store.state.creatives
        if self.creatives.register(known.register).labels != known.register.labels:
            store.mark_stale()
        store.check_lock()
        listen.install_library(self.creatives, store.files, known, settings.job, self.pool)
        notices.of_creatives(self.inputs.creatives, known.register)
        if self.recipe is None:
            self.listened = listen.to_the_store(store, settings, self.pool)
        else:
            self.listened = listen.to_the_run(self.plan.intake, store, settings, self.pool)
        notices.of_gone_creatives(self.listened.gone)
        self.program_faults += self.listened.program_faults
        if self.recipe and settings.job.ads_only:
            tasks = planning.extraction_tasks(self.plan.intake, store.state, self.recipe, settings)
            self.plan, self.record.to_extract = replace(self.plan, tasks=tasks), len(tasks)

    def extract(self) -> None:
        assert self.recipe
        store, pool, job, record = self.store, self.pool, self.settings.job, self.record
        self.program_faults += extract_all(self.plan.tasks, store, pool, job, record)
        turning = turning_tasks(self.plan.intake, store.state, self.recipe, self.settings)
        # On a copy of the record, which has already counted these recordings.
        self.program_faults += extract_all(turning, store, pool, job, replace(record))
        notices.of_extraction(self.plan.tasks, store.entries)
        notices.of_recipes(store.state.catalogue)

    def aggregate(self, verify: bool = False) -> None:
        self.store.commit()
        dates = sorted(self.store.index.stale_dates)
        self.record.sessions_aggregated = update(self.store, self.settings, self.pool, verify)
        dates = [date for date in dates if date in self.store.index.derived]
        sessions = self.store.state.frame("sessions", dates)
        notices.of_cameras(sessions)
        if self.store.state.ad_log.partitions:
            notices.of_unlogged_channels(sessions)
            notices.of_dayparts(self.store.state.frame("airings", dates, "start_time", "daypart"))
        notices.of_listening(self.store.files, sessions, dates)
        failed = derived.failed_sessions(self.store.files)
        self.failed_sessions = {session.session_id: session.error for session in failed}
        self.program_faults += [session.error for session in failed if session.is_program_fault]

    def write_report(self) -> None:
        self.pool.close()  # the workers' memory is of more use to the report
        store = Store(self.out)
        # An empty report would pass for a night on which nothing was watched.
        if not self.program_faults or store.ad_metrics.airings.any():
            writing.write(store, self.store.files)

    def summary(self) -> Summary:
        tasks.raise_any(self.program_faults)
        return Summary.of(
            Store(self.out),
            self.inputs,
            self.plan,
            self.record,
            self.failed_sessions,
            self.listened,
        )


@contextlib.contextmanager
def _started(
    command: str,
    recordings: Location | None,
    out: Location,
    ads: Location | None,
    tuning: Location | None,
    replaces: Location | None,
    targets: Location | None,
    stated_settings: SettingsLike,
    changes: dict[str, object],
) -> Iterator[_Job]:
    """Read and validate the inputs, lock the store, and take them in. `command` is only a label."""
    files = Files(out)
    exists = formats.is_store(files)
    # Unlike a settings file's, the option `ads_only` holds for this run alone.
    lasting = settings_of(stated_settings, changes | {"ads_only": None}, files)
    settings = lasting.changed(ads_only=changes.get("ads_only"))
    # A remembered folder does not send `aggregate` through the whole history.
    listens = recordings is not None or changes.get("creatives")
    folder = settings.inputs.creatives if listens else None
    inputs = run_inputs.read(recordings, ads, tuning, settings.inputs, replaces, folder, targets)
    recipe = None if recordings is None else planning.recipe_of(settings)
    with Pool(settings.job) as pool:

        def validated_plan(state: StoreState) -> Plan:
            plan = planning.make(inputs, state, recipe, settings, pool)
            planning.require_a_match(plan, settings.job, pool)
            return plan

        # A new store is made only once the run is sure to go ahead.
        plan = None if exists else validated_plan(StoreState(files))
        if settings.job.scheduler:
            pool.connect()
        printed = None
        if inputs.creatives:
            printed = listen.prepare_library(inputs.creatives, files, settings.job, pool)
        with opening.locked(files, if_new=plan.state if plan else None) as store:
            if plan is None or plan.state is not store.state:
                plan = validated_plan(store.state)
            notices.of_plan(inputs, plan)
            with runs.recording(files, command) as record:
                record.given, record.to_extract = len(plan.intake.listed), len(plan.tasks)
                _remember(lasting, store, is_first_run=not exists)
                if store.state.forgotten != Forgotten.load(files):
                    store.state.forgotten.save(files)
                store.commit()
                yield _Job(out, inputs, settings, recipe, plan, store, pool, record, {}, printed)


def _remember(settings: Settings, store: StoreWriter, is_first_run: bool) -> None:
    earlier = configuration.remembered(store.files)
    notices.of_settings(earlier, settings, is_first_run)
    if configuration.differences(earlier, settings):
        store.mark_stale()
        configuration.remember(store.files, settings)
