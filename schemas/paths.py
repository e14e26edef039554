"""Where things lie in a store, relative to its root."""

import hashlib
import re

FORMAT_VERSION = 2

FORMAT = "store.json"
REPORT = "report.html"
WORKBOOK = "report.xlsx"
EXPORTS = "exports"

# pandas skips names that begin with an underscore.
CATALOGUE = "_state/catalogue.parquet"
RECEIPTS = "_state/receipts"
STAGED = "_state/staged"  # rows that a worker has finished, and the driver has not yet taken in
BATCH = "_state/batch.json"  # names the extraction whose receipts count
AD_LOG = "_state/ad_log.parquet"
TUNING_LOG = "_state/tuning_log.parquet"
AGGREGATED = "_state/aggregated.parquet"
FAILED_SESSIONS = "_state/failed_sessions.json"
LEVELS = "_state/levels.parquet"
SETTINGS = "_state/settings.json"
FORGOTTEN = "_state/forgotten.json"
BEHIND = "_state/behind"  # there while the derived tables lag behind what they derive from
NOTE = "_state/note.json"  # a line for the top of every report
RUNS = "_state/runs"
LOCKS = "_state/locks"


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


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


def of_whole(table: str) -> str:
    return f"{table}/part.parquet"


def placeholder(table: str) -> str:
    """A file without rows, which lets pandas open a partitioned table that has no others."""
    return f"{table}/empty.parquet"


def receipt(recording_id: str) -> str:
    return f"{RECEIPTS}/{file_key(recording_id)}.json"
