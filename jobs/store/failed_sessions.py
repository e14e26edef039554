"""The sessions that could not be aggregated when their date was last tried."""

from dataclasses import asdict

from hpe.jobs.store.files import Files
from hpe.schemas import paths
from hpe.schemas.rows import FailedSession


def load(files: Files) -> list[FailedSession]:
    return [FailedSession(**row) for row in files.read_json(paths.FAILED_SESSIONS, [])]


def replace_dates(files: Files, dates: list[str], new: list[FailedSession]) -> None:
    failed = [session for session in load(files) if session.date not in dates] + new
    if failed:
        files.write_json(paths.FAILED_SESSIONS, [asdict(session) for session in failed])
    else:
        files.remove(paths.FAILED_SESSIONS)
