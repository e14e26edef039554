"""A record of each run, for `hpe status`."""

import contextlib
import time
import uuid
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime

from hpe.jobs.store.files import Files
from hpe.schemas import paths
from hpe.schemas.errors import OutageError
from hpe.schemas.rows import Entry
from hpe.schemas.states import Status


@dataclass
class Run:
    command: str
    started: str
    ended: str = "unfinished"
    """`finished`, `interrupted`, `failed`, or `unfinished` if it is running or was killed."""
    wall_s: float = 0.0
    given: int = 0
    """How many recordings its inputs listed."""
    to_extract: int = 0
    ok: int = 0
    partial: int = 0
    failed: int = 0
    footage_s: float = 0.0
    extraction_s: float = 0.0
    sessions_aggregated: int = 0
    errors: dict[str, str] = field(default_factory=dict)
    """By the digest of the recording's id."""

    def count(self, entry: Entry) -> None:
        outcome = entry.last_attempt
        self.ok += outcome.status == Status.OK
        self.partial += outcome.status == Status.PARTIAL
        self.failed += outcome.status == Status.FAILED
        self.footage_s += outcome.duration_s
        self.extraction_s += outcome.extraction_s
        if outcome.error:
            self.errors[paths.digest(entry.described.recording_id)] = outcome.error


@contextlib.contextmanager
def recording(files: Files, command: str) -> Iterator[Run]:
    now, started_s = datetime.now(UTC), time.monotonic()
    run = Run(command, now.isoformat(timespec="seconds"))
    path = f"{paths.RUNS}/{now:%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:6]}.json"
    files.write_json(path, asdict(run))
    try:
        yield run
        run.ended = "finished"
    except BaseException as error:
        run.ended = "failed" if isinstance(error, Exception) else "interrupted"
        raise
    finally:
        run.wall_s = round(time.monotonic() - started_s, 1)
        # A full disk or an outage must not hide the error that it caused.
        with contextlib.suppress(OSError, OutageError):
            files.write_json(path, asdict(run))


def history(files: Files) -> dict[str, Run]:
    found = (f"{paths.RUNS}/{name}" for name in files.names(paths.RUNS))
    return {path: Run(**files.read_json(path)) for path in found}


def erase(files: Files, recording_ids: list[str]) -> None:
    digests = {paths.digest(name) for name in recording_ids}
    for path, run in history(files).items():
        if digests & run.errors.keys():
            run.errors = {key: text for key, text in run.errors.items() if key not in digests}
            files.write_json(path, asdict(run))
