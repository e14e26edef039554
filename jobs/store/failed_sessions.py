"""The sessions that the last aggregation could not do."""

from dataclasses import asdict

from hpe.jobs.store.files import Files
from hpe.schemas import paths
from hpe.schemas.rows import FailedSession


def load(files: Files) -> list[FailedSession]:
    return [FailedSession(**row) for row in files.read_json(paths.FAILED_SESSIONS, [])]


def save(files: Files, failed: list[FailedSession]) -> None:
    if failed:
        files.write_json(paths.FAILED_SESSIONS, [asdict(session) for session in failed])
    else:
        files.remove(paths.FAILED_SESSIONS)
