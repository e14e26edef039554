"""Remove a household from a store, for good."""

import unicodedata

from hpe.cluster.pool import Pool
from hpe.jobs import nightly
from hpe.jobs.locations import Location
from hpe.jobs.report import writing as report_writing
from hpe.jobs.store import runs
from hpe.jobs.store.reading import Store
from hpe.jobs.store.writing import held
from hpe.schemas.errors import InputError


def forget(store: Location, household_id: str) -> int:
    """Remove the home from every table and report, and return how many recordings it had.

    The mark is written first, so if this is stopped, whatever next writes to the store finishes it.
    """
    opened = Store(store)
    files, settings = opened.files, opened.settings
    household_id = unicodedata.normalize("NFC", household_id)
    with held(files) as own, Pool(settings.job) as pool:
        entries = [e for e in own.entries.values() if e.described.household_id == household_id]
        named = own.logs.ads.audience[own.logs.ads.audience_kind == "household_id"]
        logged = household_id in {*named.unique(), *own.logs.tuning.household_id.unique()}
        if not (entries or logged or own.forgotten.has("household_id", household_id)):
            raise InputError(f"{files.name} has no household {household_id!r}.")
        with runs.recording(files, "forget") as record:
            own.fall_behind()
            own.forgotten = own.forgotten.plus(household_id, entries)
            own.forgotten.save(files)
            own.drop_forgotten()
            own.save_logs(own.logs)
            record.sessions_aggregated = nightly.bring_up_to_date(own, settings, pool)
            report_writing.write(opened, files)
    return len(entries)
