"""Remove a household from a store, for good."""

import logging
import unicodedata

from hpe.cluster.pool import Pool
from hpe.jobs.commands import nightly
from hpe.jobs.locations import Location
from hpe.jobs.report import erasing
from hpe.jobs.report import writing as report_writing
from hpe.jobs.store import runs
from hpe.jobs.store.reading import Store
from hpe.jobs.store.writing import held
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
    with held(files) as own, Pool(settings.job) as pool:
        entries = [e for e in own.entries.values() if e.described.household_id == household_id]
        forgotten = own.forgotten.plus_household(household_id).plus_recordings(entries)
        logs = forgotten.without(own.logs, own.entries)
        logged = len(logs.ads) < len(own.logs.ads) or len(logs.tuning) < len(own.logs.tuning)
        if not (entries or logged or own.forgotten.has("household_id", household_id)):
            raise InputError(f"{files.name} has no household {household_id!r}.")
        with runs.recording(files, "forget") as record:
            own.mark_stale()  # no report can be written from here on
            removed, left = erasing.erase(files, [e.described.recording_id for e in entries])
            own.remember_as_forgotten(forgotten)
            own.drop_forgotten()
            record.sessions_aggregated = nightly.bring_up_to_date(own, settings, pool)
            report_writing.write(opened, files)
    for path in removed:
        if path != paths.REPORT and path.lower().endswith((".html", ".mp4")):
            log.info("Removed, since it could show the home: %s", path)
    for path in left:
        log.warning("Left as it is, so check it yourself: %s", path)
    return len(entries)
