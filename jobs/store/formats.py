"""Tell a store from any other folder, and read an earlier release's as if it had today's format.

Format 1 had one file for the catalogue and for each log, and no starters. Format 2 had tallies by
date, and their totals. No other module knows of either.
"""

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from hpe.jobs.store import catalogue, results
from hpe.jobs.store.files import Files
from hpe.jobs.store.logs import (
    DAY_S,
    PATHLESS,
    Logs,
    broadcast_days,
    put_ads,
    put_tuning,
    with_broadcast_days,
)
from hpe.schemas import paths, rows, tables
from hpe.schemas.arrow import as_frame, table_of
from hpe.schemas.errors import StoreError
from hpe.schemas.index import DerivedDate, Index
from hpe.schemas.slots import slots
from hpe.schemas.states import Status

if TYPE_CHECKING:
    from hpe.jobs.store.state import StoreState

CATALOGUE = "_state/catalogue.parquet"
AD_LOG = "_state/ad_log.parquet"
TUNING_LOG = "_state/tuning_log.parquet"
RECORDINGS = "recordings/part.parquet"
BY_RECORDING = ("frames", "faces")
FORMAT_1_FILES = (
    *(CATALOGUE, AD_LOG, TUNING_LOG, RECORDINGS),
    *("_state/aggregated.parquet", "_state/levels.parquet"),
    *(f"{table}/empty.parquet" for table in (*BY_RECORDING, *tables.BY_DATE)),
)
"""Those of format 1 that later formats do not have."""
TOTALS = "_state/totals"
FORMAT_1_CAVEAT = (
    "An earlier release aggregated these results, so changes of channel do not count against an "
    "ad, and a clock error was not tested. `hpe aggregate` brings them up to date."
)


def is_store(files: Files) -> bool:
    """Return False where one could be made; refuse anything else that is no store of ours."""
    try:
        with files.reaching():
            if files.filesystem.isfile(files.path("")):
                raise StoreError(f"{files.name} is a file; a store is a folder.")
        marker = files.read_json(paths.FORMAT)
        names = files.names("") if marker is None else []
    except (OSError, ValueError) as error:
        raise StoreError(f"The store {files.name} cannot be read: {error}") from error
    if marker is None:
        if any(not name.startswith(".") and name not in ("_state", "lost+found") for name in names):
            return _appeared_meanwhile(files)
        return False
    found = marker.get("format_version") if isinstance(marker, dict) else None
    if not isinstance(found, int):
        raise StoreError(f"{files.name} has a {paths.FORMAT} that hpe did not write.")
    if found > paths.FORMAT_VERSION:
        raise StoreError(
            f"{files.name} has format version {found}, and this hpe knows versions up to "
            f"{paths.FORMAT_VERSION}. Upgrade hpe to open it."
        )
    return True


def _appeared_meanwhile(files: Files) -> bool:
    if files.exists(paths.FORMAT):  # another run has just made it
        return is_store(files)
    raise StoreError(f"{files.name} is not a store, and not empty. Name a new or an empty folder.")


def require_store(files: Files) -> None:
    if not is_store(files):
        raise StoreError(
            f"There is no store at {files.name}. `hpe run` or `hpe extract` makes one."
        )


def version(files: Files) -> int:
    """A store that does not exist yet will have the current one."""
    return int(files.read_json(paths.FORMAT, {}).get("format_version", paths.FORMAT_VERSION))


def mark(files: Files, format_version: int) -> None:
    files.write_json(paths.FORMAT, {"format_version": format_version})


def _read(files: Files, path: str, schema: pa.Schema) -> pa.Table:
    return files.read_table(path, schema) if files.exists(path) else schema.empty_table()


def _format_1_entries(files: Files) -> catalogue.Entries:
    if not files.exists(CATALOGUE) and len(_read(files, RECORDINGS, tables.RECORDINGS)):
        raise StoreError(f"{files.name} has lost {CATALOGUE}. Restore its _state folder.")
    stored = catalogue.entries_of(_read(files, CATALOGUE, rows.CATALOGUE))
    found = {entry.described.recording_id: entry for entry in stored}
    _, waiting = results.waiting_receipts(files)
    for name, entry in found.items():
        outcome = entry.outcome
        # Format 1 called a recording pending while it was extracted again, though its rows stood.
        if outcome.status == Status.PENDING and outcome.content:
            outcome = replace(outcome, status=Status.PARTIAL if outcome.error else Status.OK)
        outcome = waiting.get(name, outcome)  # its workers replaced a recording's rows themselves
        sizes = dict.fromkeys(BY_RECORDING if outcome.has_rows else ())
        entry.outcome = replace(outcome, stored_bytes=sizes)
    return found


def _format_1_logs(files: Files) -> Logs:
    ads, tuning = _read(files, AD_LOG, rows.AD_LOG), _read(files, TUNING_LOG, rows.TUNING_LOG)
    old, tuned = as_frame(ads), as_frame(tuning)
    old = old.assign(
        log_path=f"{PATHLESS}ads-" + old.log.astype("str"),
        channel=old.audience.where(old.audience_kind == "channel"),
        lists_all_ads=old.groupby("log").brand.transform("nunique") != 1,
        said_aired=False,
        skipped=old.skipped.replace(rows.NOT_AIRED, "ignored"),  # it cancelled nothing there
    )
    # No zone was kept. Take the one nearest to UTC that gives every row its date.
    midnights_s = (pd.to_datetime(old.local_date) - pd.Timestamp(0)).dt.total_seconds()
    by_log = (midnights_s - old.start_s).where(old.wall_clock).groupby(old.log)
    offset_s = by_log.transform("max").clip(lower=0)
    offset_s += (by_log.transform("min") + DAY_S - 1).clip(upper=0)
    days = broadcast_days(tuned.from_s, 0.002, tuned.household_id)
    tuned = tuned.assign(log=0, log_path=f"{PATHLESS}tuning", broadcast_day=days)
    return Logs(with_broadcast_days(Logs(old, tuned), offset_s), tuned)


def _format_1_dates(files: Files) -> set[str]:
    folders = {name for table in tables.BY_DATE for name in files.names(table)}
    dates = {name.removeprefix("date=") for name in folders if name.startswith("date=")}
    return dates - {paths.PLACEHOLDER_DATE}


def _format_2_index(content: dict[str, Any]) -> dict[str, Any]:
    """It kept only the least and the greatest of a date's delays."""
    for date in content.get("tables", {}).get("tuning_log", {}).get("partitions", {}).values():
        least, most = (int(delay_s // 3600) for delay_s in date.get("delays_s", (0, 0)))
        date.setdefault("delay_hours", list(range(least, most + 1)))
    return content


def read_index(files: Files, format_version: int) -> Index:
    if format_version == 1:
        return Index()
    lost = f"{files.name} has lost {paths.INDEX}. Restore its _state folder."
    try:
        content = json.loads(files.read_bytes(paths.INDEX))
        return Index.model_validate(_format_2_index(content) if format_version == 2 else content)
    except ValueError as error:
        raise StoreError(lost) from error
    except FileNotFoundError:
        # Going on would take every recording for gone, and empty the derived tables.
        if {f"recordings/{n}" for n in files.names("recordings")} - {
            paths.placeholder("recordings")
        }:
            raise StoreError(lost) from None
    return Index(columns={name: schema.names for name, schema in tables.ALL.items()})


def convert(state: "StoreState") -> None:
    """Readers use the result as it is. The first writer commits it, which is the upgrade."""
    if state.format_version > 1:
        return
    entries, index = _format_1_entries(state.files), state.index
    state.catalogue.entries.update(entries)
    state.catalogue.stage()
    logs = _format_1_logs(state.files).dated(entries)
    put_ads(state.ad_log, logs.ads, replacing=())
    put_tuning(state.tuning_log, logs.tuning, replacing=())
    index.last_log = int(logs.ads.log.max()) if len(logs.ads) else 0
    index.derived = {date: DerivedDate() for date in _format_1_dates(state.files)}
    index.stale_dates, index.unpublished_dates = state.dates, set(state.catalogue.dates)
    state.caveats.append(FORMAT_1_CAVEAT)
    index.is_forgetting = bool(state.forgotten.digests)
    index.obsolete_files = list(FORMAT_1_FILES)


def completed_airings(files: Files, date: str, schema: pa.Schema) -> pa.Table | None:
    """Return a date's `airings` with what later formats added. None if its file has all that."""
    with files.parquet(path := paths.of_date("airings", date)) as parquet:
        stored = parquet.schema_arrow.names
    if "logged_name" in stored:
        return None
    rows = as_frame(files.read_table(path, pa.unify_schemas([tables.AIRINGS, schema])))
    rows = rows.assign(slot=slots(rows), **{f"logged_{name}": rows[name] for name in tables.LABELS})
    if "starter_s" not in stored:
        seen = as_frame(files.read_table(paths.of_date("exposures", date), tables.EXPOSURES))
        sums = (
            seen[seen.at_start.eq(True)].groupby("airing_id")[["measured_s", "attentive_s"]].sum()
        )
        rows[["starter_s", "starter_attentive_s"]] = sums.reindex(
            rows.airing_id, fill_value=0
        ).to_numpy()
    return table_of(rows, schema)
