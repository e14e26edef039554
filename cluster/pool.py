"""Start or join a Dask cluster, and feed it calls through a bounded window."""

import contextlib
import itertools
import logging
import time
import uuid
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, Self

import dask.config
import psutil
from dask.system import CPU_COUNT
from distributed import Client, Future, KilledWorker, LocalCluster, wait
from distributed.system import MEMORY_LIMIT

from hpe.cluster import isolation
from hpe.cluster.isolation import Call, Fault
from hpe.schemas.errors import ClusterError, ClusterLostError
from hpe.schemas.settings import Job
from hpe.schemas.version import build

WINDOW_PER_THREAD = 3
MAX_WINDOW = 10_000
WORKER_MB = 700
POLL_S = 1.0

# Dask watches itself many times a second, which takes a twentieth of a core from the children.
_QUIET = {
    "distributed.admin.tick.interval": "2s",
    "distributed.admin.tick.cycle": "10s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.work-stealing": False,
    "distributed.worker.memory.monitor-interval": "10s",
    "distributed.worker.profile.enabled": False,
}


def default_workers() -> int:
    memory = min(psutil.virtual_memory().available, MEMORY_LIMIT)  # the second is a container's
    return max(1, min(CPU_COUNT, memory // (WORKER_MB << 20)))


def _run_if_same_build(driver_build: str, run_id: str, call: Call) -> Any:
    """Workers may join after the check at the start."""
    if build() != driver_build:
        raise ClusterError(f"A worker has hpe {build()}, and this run has {driver_build}.")
    return isolation.isolated(run_id, call)


class Pool:
    """Connects on first use, so that a run with nothing to do starts nothing."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._id = uuid.uuid4().hex
        self._numbers = itertools.count()
        self._exits = contextlib.ExitStack()
        self._client: Client | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._client is not None and self._job.scheduler and self._client.status == "running":
            with contextlib.suppress(OSError):
                self._client.run(isolation.stop_children, self._id, on_error="ignore")
        isolation.stop_children(self._id)
        self._exits.close()

    def connect(self) -> Client:
        if self._client is None:
            self._client = self._join(self._job.scheduler) if self._job.scheduler else self._start()
        return self._client

    def _start(self) -> Client:
        # The work is done in children, so the workers are only threads that watch over them.
        with dask.config.set(_QUIET):
            cluster = LocalCluster(
                n_workers=1,
                threads_per_worker=self._job.workers or default_workers(),
                processes=False,
                protocol="tcp://",
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
        self._exits.enter_context(cluster)
        client = Client(cluster, set_as_default=False)
        self._exits.callback(client.close)
        return client

    def _join(self, address: str) -> Client:
        try:
            client = Client(address, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise ClusterError(f"The scheduler at {address} cannot be reached: {error}") from error
        self._exits.callback(client.close)

        def installed_build() -> str:  # sent by value, so that a worker without hpe can answer
            from hpe.schemas import version

            return version.build()

        # An adaptive cluster starts a worker only for a task, so one is submitted to wait for.
        first = client.submit(installed_build, pure=False)
        with self._scheduler_needed():
            try:
                with client.as_current():
                    wait([first], timeout=self._job.wait_for_workers_s)
            except TimeoutError:
                raise ClusterError(self._no_workers()) from None
            answers = client.run(installed_build, on_error="return")
        others = {worker: found for worker, found in answers.items() if found != build()}
        if others:
            lines = [f"  {worker}: {found}" for worker, found in sorted(others.items())]
            head = f"This is hpe {build()}. Install the same on these workers:"
            raise ClusterError("\n".join([head, *lines]))
        return client

    def _no_workers(self) -> str:
        return (
            f"The scheduler at {self._job.scheduler} has had no worker for "
            f"{self._job.wait_for_workers_s:g} s."
        )

    def map(
        self, name: str, calls: Iterable[Call], ordered: bool = False
    ) -> Iterator[tuple[int, Any]]:
        """Yield each call's index with its result or `Fault`. Calls start in the order given."""
        waiting = enumerate(calls)
        window: deque[tuple[int, Future]] = deque()
        threads, checked_s, staffed_s = 1, -POLL_S, time.monotonic()
        while True:
            room = min(MAX_WINDOW, WINDOW_PER_THREAD * max(1, threads)) - len(window)
            window.extend(
                self._submit(name, *pair) for pair in itertools.islice(waiting, max(0, room))
            )
            if not window:
                return
            if time.monotonic() - checked_s >= POLL_S:
                threads, checked_s = self.threads(), time.monotonic()
                staffed_s = checked_s if threads else staffed_s
                if checked_s - staffed_s > self._job.wait_for_workers_s:
                    raise ClusterLostError(self._no_workers())
                continue
            watched = [window[0]] if ordered else list(window)
            if not any(future.done() for _, future in watched):
                self._wait([future for _, future in watched])
            for index, future in watched:
                if future.done():
                    window.remove((index, future))
                    yield index, self._result(future)

    def _submit(self, name: str, index: int, call: Call) -> tuple[int, Future]:
        client = self.connect()
        key = (name, f"{self._id}-{next(self._numbers)}")
        with self._scheduler_needed():
            arguments = build(), self._id, call
            return index, client.submit(_run_if_same_build, *arguments, key=key, priority=-index)

    def threads(self) -> int:
        with self._scheduler_needed():
            return sum(self.connect().nthreads().values())

    def _wait(self, futures: list[Future]) -> None:
        with (
            self._scheduler_needed(),
            contextlib.suppress(TimeoutError),
            self.connect().as_current(),
        ):
            wait(futures, timeout=POLL_S, return_when="FIRST_COMPLETED")

    def _result(self, future: Future) -> Any:
        with self._scheduler_needed():
            try:
                return future.result()
            except KilledWorker:
                return Fault("lost", "Every worker that took it on was lost.")

    @contextlib.contextmanager
    def _scheduler_needed(self) -> Iterator[None]:
        try:
            yield
        except ClusterError:
            raise
        except Exception as error:  # Dask reports a lost scheduler in half a dozen ways
            raise ClusterLostError(
                f"The cluster was lost ({type(error).__name__}: {error}). What was finished is "
                "kept; run the same command again to go on."
            ) from error
