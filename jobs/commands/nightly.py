"""The job: `run`, and its stages `extract` and `aggregate`.

Each takes `settings` as a `Settings` or a TOML file, and any single setting by name.
"""

from dataclasses import replace

from hpe.cluster.pool import Pool
from hpe.jobs import notices, planning
from hpe.jobs.aggregation import roll_up, update
from hpe.jobs.extraction import dispatch
from hpe.jobs.extraction.plan import turning_tasks
from hpe.jobs.inputs import run_inputs as inputs
from hpe.jobs.inputs.run_inputs import RunInputs
from hpe.jobs.locations import Location
from hpe.jobs.planning import Plan, SettingsLike
from hpe.jobs.schedule import new_log
from hpe.jobs.store import format as store_format
from hpe.jobs.store import remembered, runs
from hpe.jobs.store.files import Files
from hpe.jobs.store.reading import Store
from hpe.jobs.store.writing import StoreWriter, held
from hpe.jobs.summary import Summary
from hpe.schemas import paths
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Settings


def run(
    recordings: Location,
    out: Location,
    *,
    ads: Location | None = None,
    tuning: Location | None = None,
    settings: SettingsLike = None,
    **changes: object,
) -> Summary:
    """Extract what is new or changed, aggregate, and write the report."""
    return _job("run", recordings, out, ads, tuning, settings, changes)


def extract(
    recordings: Location,
    out: Location,
    *,
    ads: Location | None = None,
    tuning: Location | None = None,
    settings: SettingsLike = None,
    **changes: object,
) -> Summary:
    """Write `recordings`, `frames` and `faces`. Any logs are kept for `aggregate`."""
    return _job("extract", recordings, out, ads, tuning, settings, changes)


def aggregate(
    store: Location,
    *,
    ads: Location | None = None,
    tuning: Location | None = None,
    settings: SettingsLike = None,
    **changes: object,
) -> Summary:
    """Bring the derived tables up to date, without opening a video."""
    store_format.require(Files(store))
    return _job("aggregate", None, store, ads, tuning, settings, changes)


def _job(
    command: str,
    recordings: Location | None,
    out: Location,
    ads: Location | None,
    tuning: Location | None,
    given_settings: SettingsLike,
    changes: dict[str, object],
) -> Summary:
    files = Files(out)
    exists = store_format.is_store(files)
    # Unlike a settings file's, the option `ads_only` holds for this run alone.
    lasting = planning.settings_of(given_settings, changes | {"ads_only": None}, files)
    settings = lasting.changed(ads_only=changes.get("ads_only"))
    given = inputs.read(recordings, ads, tuning, settings.inputs)
    recipe = None if recordings is None else planning.recipe_of(settings)
    if not exists:  # so that a refused run leaves no store behind
        planning.make(given, StoreWriter.load(files), recipe, settings)
    with Pool(settings.job) as pool:
        if settings.job.scheduler:
            pool.connect()
        with held(files) as store:
            plan = planning.make(given, store, recipe, settings)
            notices.of_plan(given, plan)
            with runs.recording(files, command) as record:
                record.given, record.to_extract = len(plan.intake.listed), len(plan.tasks)
                _remember(lasting, store)
                if plan.forgotten != store.forgotten:
                    store.remember_as_forgotten(plan.forgotten)
                    store.mark_stale()
                    store.save_logs(store.logs)
                if (
                    plan.tasks
                    or given.ads
                    or given.tuning is not None
                    or plan.intake.entries != store.entries
                ):
                    store.mark_stale()
                    store.entries = plan.intake.entries
                    dispatch.extract_all(plan.tasks, store, pool, settings.job, record)
                if recipe and (turning := turning_tasks(plan.intake, store, recipe, settings)):
                    store.mark_stale()
                    # On a copy of the record, which has already counted these recordings.
                    dispatch.extract_all(turning, store, pool, settings.job, replace(record))
                refusal = _keep_logs(given, plan, store)
                notices.of_extraction(plan, store.entries)
                if command != "extract":
                    record.sessions_aggregated = bring_up_to_date(store, settings, pool)
                # A report that is there must not be left to show figures that no longer hold.
                if command == "run" or (command == "aggregate" and files.exists(paths.REPORT)):
                    from hpe.jobs.report import writing  # the charts are slow to import

                    writing.write(Store(out), files)
                if refusal:
                    raise refusal
            return Summary.of(record, given, plan, store, out)


def _remember(settings: Settings, store: StoreWriter) -> None:
    earlier = remembered.load(store.files)
    notices.of_settings(earlier, settings, is_first_run=not store.entries)
    if remembered.differences(earlier, settings):
        store.mark_stale()
        remembered.save(store.files, settings)


def _keep_logs(given: RunInputs, plan: Plan, store: StoreWriter) -> InputError | None:
    """Only now are the new videos' lengths known. A log that misses them all replaces nothing."""
    if given.ads and plan.tasks:
        try:
            sessions = planning.sessions_of(store.entries)
            new_log.require_a_match(given.ads.name, store.logs, plan.logs, sessions, set())
        except InputError as error:
            return InputError(f"{error}\nThe log was not taken in. What was extracted is kept.")
    if given.ads or given.tuning is not None:
        store.save_logs(plan.logs)
    return None


def bring_up_to_date(store: StoreWriter, settings: Settings, pool: Pool) -> int:
    """Return how many sessions were redone."""
    store.mark_stale()
    redone = update.update(store, planning.sessions_of(store.entries), settings, pool)
    store.still_held()
    roll_up.write(Store(store.files.location))
    store.files.remove(paths.BEHIND)
    return redone
