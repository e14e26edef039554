"""Show how far a job is: a bar on a terminal, and plain log lines anywhere else."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

log = logging.getLogger("hpe")

LINE_EVERY_S = 10.0


@contextlib.contextmanager
def showing(what: str, count: int, total_work: float) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with each finished item's share of `total_work`."""
    started = logged = time.monotonic()
    finished, work_done = 0, 0.0
    on_terminal = sys.stderr.isatty() and log.isEnabledFor(logging.INFO) and count > 0
    columns = TextColumn(what), BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    bar = Progress(*columns, console=Console(stderr=True), disable=not on_terminal)
    task = bar.add_task(f"0 of {count}", total=total_work)

    def advance(work: float) -> None:
        nonlocal finished, work_done, logged
        finished, work_done = finished + 1, work_done + work
        left_s = (time.monotonic() - started) * (total_work - work_done) / max(work_done, 1e-9)
        state = f"{finished} of {count}"
        if finished < count:
            state += f", about {timedelta(seconds=round(min(left_s, 1e8)))} left"
        bar.update(task, completed=work_done, description=state)
        due = finished in (1, count) or time.monotonic() - logged > LINE_EVERY_S
        if due and not on_terminal:
            logged = time.monotonic()
            log.info("%s: %s", what, state)

    with bar if on_terminal else contextlib.nullcontext():
        yield advance
