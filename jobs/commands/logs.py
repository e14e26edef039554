"""List a store's logs, or drop one."""

import logging
from dataclasses import replace

import pandas as pd

from hpe.jobs import opening
from hpe.jobs.commands import nightly
from hpe.jobs.locations import Location
from hpe.jobs.schedule import log_changes
from hpe.jobs.store.reading import Store
from hpe.jobs.store.state import StoreState
from hpe.jobs.summary import Summary

_KINDS = ("ads", "tuning")


def logs(store: Location) -> pd.DataFrame:
    """Return a row for each stored log: its path, its kind, its rows, and their dates."""
    return log_changes.listing(StoreState(Store(store).files))


def drop_log(store: Location, log: Location, **changes: object) -> Summary:
    """Remove a log's rows, and aggregate their dates again. What it had overruled counts again."""
    files = Store(store).files
    log_changes.find_log(StoreState(files), log, _KINDS)  # a wrong name must not upgrade the store
    with opening.locked(files) as writer:
        path = log_changes.find_log(writer.state, log, _KINDS)
        airings = log_changes.drop(writer.state, path)
    logging.getLogger("hpe").info("Dropped %s", path)
    return replace(nightly.aggregate(store, **changes), airings=airings)  # type: ignore[arg-type]
