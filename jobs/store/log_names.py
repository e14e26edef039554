"""The logs that a store holds, by the paths that they were given under."""

from pathlib import Path

import pandas as pd

from hpe.jobs import locations
from hpe.jobs.store.state import State
from hpe.schemas.errors import InputError


def listing(state: State) -> pd.DataFrame:
    """Return a row for each log, from the index alone."""
    parts = pd.DataFrame(
        [
            (path, kind, count, date)
            for kind, table in (("ads", state.ad_log), ("tuning", state.tuning_log))
            for date, own in table.partitions.items()
            for path, count in own.logs.items()
        ],
        columns=["log", "kind", "rows", "date"],
    )
    return parts.groupby(["log", "kind"], as_index=False).agg(
        rows=("rows", "sum"), first_date=("date", "min"), last_date=("date", "max")
    )


def find(state: State, given: locations.Location, kinds: tuple[str, ...]) -> str:
    """Return the stored log that is meant by a path, or by the end of one. The file may be gone."""
    logs = listing(state)
    paths, text = set(logs.log[logs.kind.isin(kinds)]), locations.safe_message(str(given))
    for path in (text, state.forgotten.log_name(locations.identity(given))):
        if path in paths:
            return path
    ending = sorted(path for path in paths if path.endswith(f"/{Path(text).as_posix()}"))
    if len(ending) > 1:
        raise InputError(f"{text} could be any of {', '.join(ending[:5])}. Give its whole path.")
    if not ending:
        raise InputError(
            f"{state.files.name} has no log of {' or '.join(kinds)} called {text}. "
            "`hpe logs` lists its logs."
        )
    return ending[0]
