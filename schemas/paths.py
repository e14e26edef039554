"""Where things lie in a store, relative to its root."""

import hashlib
import re
from functools import lru_cache

FORMAT_VERSION = 3

FORMAT = "store.json"
REPORT = "report.html"
WORKBOOK = "report.xlsx"
EXPORTS = "exports"
CHARTS = "charts"
SELECTED_REPORTS = "reports"

# Parquet readers skip names that begin with an underscore.
STATE = "_state"
INDEX = "_state/index.json"  # names the current version of every file in the versioned folders
TALLIES = "_state/tallies"
RECEIPTS = "_state/receipts"
STAGED = "_state/staged"  # rows that a worker has finished, and the driver has not yet taken in
PIECES = "_state/pieces"  # of long videos; they outlast a stopped run, so that the next resumes
HEARING_RECEIPTS = "_state/heard"
CREATIVES = "_state/creatives.json"
PRINTS = "_state/prints"  # of the creatives, and never of a room
LIBRARIES = "_state/libraries"  # which creatives were searched for together
BATCH = "_state/batch.json"  # names the extraction whose receipts count
FAILED_SESSIONS = "_state/failed_sessions.json"
SETTINGS = "_state/settings.json"
FORGOTTEN = "_state/forgotten.json"
STALE = "_state/behind"  # exists while the derived tables are out of date
WRITING = "_state/writing"  # exists while a run writes, and so after one that was stopped
NOTE = "_state/note.json"  # a line for the top of every report
REVIEWED = "_state/reviewed"  # zones, clips and codes, which are written without the lock
RUNS = "_state/runs"
LOCKS = "_state/locks"

UPGRADING = "recordings/0-upgrade-unfinished-run-hpe-aggregate.parquet"
"""It is no Parquet file, so any reader fails and names it, and none shows half of the table."""

PLACEHOLDER_DATE = "1970-01-01"


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@lru_cache(maxsize=1)  # each table asks in turn
def file_key(recording_id: str) -> str:
    """Return a file name that any id can have, on any file system."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", recording_id).strip("-")[:40]
    return f"{readable or 'id'}-{digest(recording_id)}"


def of_recording(table: str, intake_date: str, recording_id: str) -> str:
    return f"{table}/date={intake_date}/{file_key(recording_id)}.parquet"


def staged(table: str, batch: str, recording_id: str) -> str:
    return f"{STAGED}/{batch}-{file_key(recording_id)}.{table}"


def of_date(table: str, date: str) -> str:
    return f"{table}/date={date}/part.parquet"


def recordings_of(date: str) -> str:
    """Not in a `date=` folder, which would add a column that users' merges would then join on."""
    return f"recordings/{date}.parquet"


def of_whole(table: str) -> str:
    return f"{table}/part.parquet"


def placeholder(table: str) -> str:
    """A file without rows, which gives readers the columns of a table that has no other file."""
    folder = table if table == "recordings" else f"{table}/date={PLACEHOLDER_DATE}"
    return f"{folder}/empty.parquet"


def receipt(recording_id: str) -> str:
    return f"{RECEIPTS}/{file_key(recording_id)}.json"


def hearing_receipt(recording_id: str) -> str:
    return f"{HEARING_RECEIPTS}/{file_key(recording_id)}.json"


def of_print(key: str) -> str:
    return f"{PRINTS}/{key}.npz"


def of_library(name: str) -> str:
    return f"{LIBRARIES}/{name}.json"


def of_state(table: str, label: str, version: str) -> str:
    return f"{STATE}/{table}/{label}-{version}.parquet"


def tally(name: str, period: str, version: str) -> str:
    return f"{TALLIES}/{period}-{version}-{name}.parquet"
