"""Remove a household from a store, for good."""

import logging
import unicodedata

from hpe.cluster.pool import Pool
from hpe.jobs import opening
from hpe.jobs.locations import Location
from hpe.jobs.report import writing
from hpe.jobs.schedule import log_changes
from hpe.jobs.stages import aggregate
from hpe.jobs.store import catalogue, runs
from hpe.jobs.store.files import Files
from hpe.jobs.store.forgotten import Forgotten
from hpe.jobs.store.reading import Store
from hpe.jobs.store.state import StoreState
from hpe.schemas import paths
from hpe.schemas.errors import InputError

log = logging.getLogger("hpe")


def forget(store: Location, household_id: str) -> int:
    """Remove the home from every table and report, and return how many recordings it had.

    Once the home is marked as forgotten, the next run or aggregation finishes a stopped `forget`.
    """
    opened = Store(store)
    files, settings = opened.files, opened.settings
    household_id = unicodedata.normalize("NFC", household_id)
    with opening.locked(files) as writer, Pool(settings.job) as pool:
        state = writer.state
        dates = state.catalogue.table.dates_with([catalogue.household_key(household_id)])
        stored = (entry for date in dates for entry in state.catalogue.read(date))
        entries = [entry for entry in stored if entry.described.household_id == household_id]
        forgotten = state.forgotten.plus_household(household_id).plus_recordings(entries)
        is_known = entries or state.forgotten.has("household_id", household_id)
        if not (is_known or _is_logged(files, forgotten)):
            raise InputError(f"{files.name} has no household {household_id!r}.")
        with runs.recording(files, "forget") as record:
            writer.mark_stale()  # no report can be begun from here on
            recording_ids = [entry.described.recording_id for entry in entries]
            removed, left = writing.erase(files, recording_ids)
            opening.begin_forgetting(writer, forgotten)
            # A report that was under way may have ended since. Any later one removes itself.
            removed += writing.erase(files, recording_ids)[0]
            opening.finish_forgetting(writer)
            record.sessions_aggregated = aggregate.update(writer, settings, pool)
            writer.remove_stray_files()
            writing.write(opened, files)
    for path in removed:
        if path != paths.REPORT and path.lower().endswith((".html", ".pptx", ".mp4")):
            log.info("Removed, since it could show the home: %s", path)
    for path in left:
        log.warning("Left as it is, so check it yourself: %s", path)
    return len(entries)


def _is_logged(files: Files, forgotten: Forgotten) -> bool:
    """Whether forgetting would remove any log row. It is tried on a state that is thrown away."""
    trial = StoreState(files)
    trial.forgotten = forgotten
    dates = list(trial.ad_log.partitions), list(trial.tuning_log.partitions)
    return log_changes.remove_forgotten_rows(trial, *dates)
