"""Everything that can refuse a run, done before anything is written or decoded."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from hpe.jobs import locations
from hpe.jobs.extraction import ad_windows, plan
from hpe.jobs.extraction.plan import Intake
from hpe.jobs.extraction.task import Recipe, Task
from hpe.jobs.inputs import run_inputs as inputs
from hpe.jobs.inputs.problems import Problems
from hpe.jobs.inputs.run_inputs import RunInputs
from hpe.jobs.schedule import layout, new_log
from hpe.jobs.schedule.layout import Session
from hpe.jobs.store import remembered
from hpe.jobs.store.catalogue import Catalogue
from hpe.jobs.store.files import Files
from hpe.jobs.store.forgotten import Forgotten
from hpe.jobs.store.logs import Logs
from hpe.jobs.store.writing import StoreWriter
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Extraction, Settings

SettingsLike = Settings | locations.Location | None


@dataclass(frozen=True)
class Plan:
    intake: Intake
    logs: Logs
    forgotten: Forgotten
    tasks: list[Task]


def settings_of(
    settings: SettingsLike, changes: dict[str, object], files: Files | None = None
) -> Settings:
    """What was not given is as the store in `files` remembers it."""
    if not isinstance(settings, Settings):
        settings = Settings() if settings is None else inputs.read_settings(settings)
    settings = (settings.over(remembered.load(files)) if files else settings).changed(**changes)
    if settings.job.workers and settings.job.scheduler:
        raise InputError("Give workers or a scheduler, not both: a scheduler has its own workers.")
    folder = settings.extraction.model_dir  # workers have another working directory
    return settings.changed(model_dir=folder and folder.expanduser().absolute())


def recipe_of(settings: Settings) -> Recipe:
    from hpe import models  # OpenCV is slow to import, and aggregation does without it

    extraction = settings.extraction
    unusual = extraction.model_dir or extraction.provider != Extraction().provider
    if unusual and not settings.job.scheduler:
        models.load(extraction)
    return Recipe.of(extraction, models.versions(extraction))


def sessions_of(entries: Catalogue) -> list[Session]:
    problems = Problems()
    sessions = layout.sessions(entries.values(), problems)
    problems.raise_any()
    return sessions


def make(given: RunInputs, store: StoreWriter, recipe: Recipe | None, settings: Settings) -> Plan:
    today = datetime.now(UTC).date().isoformat()
    problems = Problems()
    intake = plan.take_in(given.listing.recordings if given.listing else [], store, today, problems)
    sessions = layout.sessions(intake.entries.values(), problems)
    problems.raise_any()
    names = {
        entry.described.session_id
        for name, entry in intake.entries.items()
        if name in intake.listed
    }
    scope = sessions if given.listing is None else [s for s in sessions if s.session_id in names]
    if given.ads:
        given = replace(given, ads=new_log.with_stored_ids(given.ads, intake.ids_by_name()))
    # A forgotten home's later recordings are marked too, since a log may name them alone.
    forgotten = store.forgotten.plus_recordings(
        e for e in intake.forgotten if e.described.recording_id not in store.entries
    )
    logs = forgotten.without(new_log.with_given(store.logs, given, scope, today), intake.entries)
    needed = {}
    if settings.job.ads_only and recipe:
        if logs.ads.empty:
            raise InputError("--ads-only needs an ad log, to know where the ads are. Give --ads.")
        needed = ad_windows.needed(scope, logs, settings.ads)
    tasks = plan.tasks(intake, store, recipe, settings, needed) if recipe else []
    if given.ads:
        # A file that has changed may have grown.
        unknown = {task.recording_id for task in tasks}
        new_log.require_a_match(given.ads.name, store.logs, logs, sessions, unknown)
    return Plan(intake, logs, forgotten, tasks)
