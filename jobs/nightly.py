"""The job: `run`, and its stages `extract` and `aggregate`.

Each takes `settings` as a `Settings` or a TOML file, and any single setting by name.
"""

import logging
from collections import Counter
from dataclasses import dataclass

from hpe.cluster.pool import Pool
from hpe.jobs import planning
from hpe.jobs.aggregation import new_log, roll_up, update
from hpe.jobs.extraction import dispatch
from hpe.jobs.inputs import given as inputs
from hpe.jobs.inputs.given import Given
from hpe.jobs.locations import Location
from hpe.jobs.planning import Plan, SettingsLike
from hpe.jobs.store import format as store_format
from hpe.jobs.store import runs
from hpe.jobs.store.files import Files
from hpe.jobs.store.reading import Store
from hpe.jobs.store.writing import Held, held
from hpe.schemas import paths
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Settings
from hpe.schemas.states import Status

log = logging.getLogger("hpe")


@dataclass(frozen=True)
class Summary:
    """What a run did. `failed` and `partial` give the cause for each of its inputs that is so."""

    store: Store
    recordings: int
    extracted: int
    sessions_aggregated: int
    failed: dict[str, str]
    partial: dict[str, str]

    @property
    def complete(self) -> bool:
        return not (self.failed or self.partial)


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
    return _job("run", recordings, out, ads, tuning, planning.settings_of(settings, changes))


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
    return _job("extract", recordings, out, ads, tuning, planning.settings_of(settings, changes))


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
    return _job("aggregate", None, store, ads, tuning, planning.settings_of(settings, changes))


def _job(
    command: str,
    recordings: Location | None,
    out: Location,
    ads: Location | None,
    tuning: Location | None,
    settings: Settings,
) -> Summary:
    files = Files(out)
    exists = store_format.is_store(files)
    given = inputs.read(recordings, ads, tuning, settings.inputs)
    recipe = None if recordings is None else planning.recipe_of(settings)
    if not exists:  # so that a refused run leaves no store behind
        planning.make(given, Held.load(files), recipe, settings)
    with Pool(settings.job) as pool:
        if settings.job.scheduler:
            pool.connect()
        with held(files) as store:
            plan = planning.make(given, store, recipe, settings)
            _announce(given, plan)
            with runs.recording(files, command) as record:
                record.given, record.to_extract = len(plan.intake.listed), len(plan.tasks)
                if (
                    plan.tasks
                    or given.ads
                    or given.tuning is not None
                    or plan.intake.entries != store.entries
                ):
                    store.fall_behind()
                    store.entries = plan.intake.entries
                    dispatch.extract_all(plan.tasks, store, pool, settings.job, record)
                refusal = _keep_logs(given, plan, store)
                _warn_of_mixed_recipes(store)
                if command != "extract":
                    record.sessions_aggregated = bring_up_to_date(store, settings, pool)
                # A report that is there must not be left to show figures that no longer hold.
                if command == "run" or (command == "aggregate" and files.exists(paths.REPORT)):
                    from hpe.jobs.report import writing  # the charts are slow to import

                    writing.write(Store(out), files)
                if refusal:
                    raise refusal
    outcomes = {name: store.entries[name].outcome for name in sorted(plan.intake.listed)}
    failed, partial = (
        {
            name: outcome.error or ""
            for name, outcome in outcomes.items()
            if outcome.status == status
        }
        for status in (Status.FAILED, Status.PARTIAL)
    )
    return Summary(
        Store(out), len(outcomes), len(plan.tasks), record.sessions_aggregated, failed, partial
    )


def _announce(given: Given, plan: Plan) -> None:
    if given.ads:
        counts = ", ".join(f"{count:,} {what}" for what, count in given.ads.counts.items())
        log.info("%s: %s", given.ads.name, counts)
    if plan.intake.forgotten:
        log.info("Passed over, because their household was forgotten: %d", plan.intake.forgotten)


def _keep_logs(given: Given, plan: Plan, store: Held) -> InputError | None:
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


def _warn_of_mixed_recipes(store: Held) -> None:
    outcomes = (entry.outcome for entry in store.entries.values())
    recipes = Counter((o.settings, o.models) for o in outcomes if o.has_rows)
    if len(recipes) > 1:
        log.warning(
            "This store mixes %d sets of extraction settings or models (%s recordings), and the "
            "figures pool them. `hpe status` lists them; run on the older recordings to redo them.",
            len(recipes),
            " and ".join(f"{count:,}" for count in recipes.values()),
        )


def bring_up_to_date(store: Held, settings: Settings, pool: Pool) -> int:
    """Return how many sessions were redone."""
    stated = settings.model_dump(mode="json", include={"attention", "ads"})
    earlier = store.files.read_json(paths.SETTINGS, stated)
    for section, values in stated.items():
        for name, value in values.items():
            if (old := earlier[section].get(name, value)) != value:
                log.warning(
                    "The setting %s was %s and is now %s, for every session.", name, old, value
                )
    store.fall_behind()
    store.files.write_json(paths.SETTINGS, stated)
    redone = update.update(store, planning.sessions_of(store.entries), settings, pool)
    store.still_held()
    roll_up.write(Store(store.files.location))
    store.files.remove(paths.BEHIND)
    return redone
