"""Run a call in a child process, within limits, so that its crash or hang harms nothing else.

Dask has no task timeout, cannot stop a thread, and blames a worker's death on every task that the
worker held. A child has none of these faults. It is reused, so that models load once.
"""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from typing import Any, Literal

import psutil

POLL_S = 0.1
MAX_INHERITED_MB, MAX_INHERITED_S = 400, 60
"""A child that is larger or older is replaced between two stages, since the next needs none of its
memory. In a short run, starting another would be much of the time."""

_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "ARROW_DEFAULT_MEMORY_POOL": "system",  # Arrow's own keeps what it frees from everyone else
    # Dask's workers set this low, which makes every frame's buffer a fresh system call.
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
}


@dataclass(frozen=True)
class Limits:
    deadline_s: float = float("inf")
    stall_s: float = float("inf")
    """The longest time without a heartbeat."""
    memory_mb: float = float("inf")


@dataclass(frozen=True)
class Call:
    function: str
    """As `module:name`, so that only the child imports it."""
    arguments: tuple[Any, ...] = field(repr=False)  # Dask logs a failed task, and URLs hold secrets
    limits: Limits = Limits()

    @property
    def stage(self) -> str:
        """The function's module."""
        return self.function.partition(":")[0]


@dataclass(frozen=True)
class Fault:
    """Why a call has no result."""

    kind: Literal["crashed", "hung", "memory", "raised", "lost"]
    message: str
    trace: str = ""
    classes: tuple[str, ...] = ()
    """The names of the exception's class and its bases."""
    had_begun: bool = True
    """False if it crashed before its first heartbeat."""


class Child:
    def __init__(self) -> None:
        # The child's temporary files go with it, however it ends.
        self._scratch = tempfile.TemporaryDirectory(prefix="hpe-", ignore_cleanup_errors=True)
        script = f"from hpe.cluster.child import serve; serve({os.getpid()})"
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ENVIRONMENT | {"TMPDIR": self._scratch.name},
            start_new_session=True,  # so that Ctrl-C reaches the driver alone
        )
        self._pid = self._process.pid
        """Of the interpreter. In a Windows venv, the process that we start only launches it."""
        self._stage, self._born_s = "", time.monotonic()
        self._replies: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                self._replies.put(pickle.load(pipe))
        self._replies.put(("ended", None))

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def suits(self, call: Call) -> bool:
        is_young = time.monotonic() - self._born_s <= MAX_INHERITED_S
        can_be_inherited = is_young and self._memory_mb() <= MAX_INHERITED_MB
        return self.alive and (call.stage == self._stage or can_be_inherited)

    def _memory_mb(self) -> float:
        with contextlib.suppress(psutil.NoSuchProcess):
            return float(psutil.Process(self._pid).memory_info().rss / 1e6)
        return 0

    def stop(self) -> None:
        assert self._process.stdin is not None
        if self.alive and self._pid != self._process.pid:
            with contextlib.suppress(psutil.NoSuchProcess):
                psutil.Process(self._pid).kill()
        self._process.kill()
        self._process.wait()
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        self._scratch.cleanup()

    def run(self, call: Call) -> Any:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError, ValueError):  # a dead child is reported below
            self._process.stdin.write(pickle.dumps((call.function, call.arguments)))
            self._process.stdin.flush()
        self._stage = call.stage
        started = heard = time.monotonic()
        has_begun = False
        while True:
            try:
                kind, value = self._replies.get(timeout=POLL_S)
                heard = time.monotonic()
            except queue.Empty:
                kind, value = "silent", None
            has_begun |= kind == "beat"
            if kind == "started":
                self._pid = value
            if kind == "done":
                return value
            if kind == "raised":
                return Fault("raised", *value)
            is_over = kind == "ended"
            fault = (
                self._ending(has_begun) if is_over else self._breach(call.limits, started, heard)
            )
            if fault:
                self.stop()
                return fault

    def _ending(self, had_begun: bool) -> Fault:
        code = self._process.wait()
        how = f"signal {signal.Signals(-code).name}" if code < 0 else f"exit code {code}"
        return Fault("crashed", f"The process ended with {how}.", had_begun=had_begun)

    def _breach(self, limits: Limits, started: float, heard: float) -> Fault | None:
        if time.monotonic() - heard > limits.stall_s:
            return Fault("hung", f"It made no progress for {limits.stall_s:g} s.")
        if time.monotonic() - started > limits.deadline_s:
            return Fault("hung", f"It passed its deadline of {limits.deadline_s:.0f} s.")
        if self._memory_mb() > limits.memory_mb:
            return Fault("memory", f"It passed its memory limit of {limits.memory_mb:.0f} MB.")
        return None


_children: dict[tuple[str, int], Child] = {}
_closed_runs: set[str] = set()
_lock = threading.Lock()


def isolated(run_id: str, call: Call) -> Any:
    """Return the call's result, or a `Fault`. Each thread of a worker keeps one child."""
    key = run_id, threading.get_ident()
    for _ in range(2):  # a child that someone else killed is not the call's fault
        with _lock:
            if run_id in _closed_runs:
                return Fault("lost", "The run was stopped.")
            # A driver that was killed never asked for its children to be stopped.
            for other in [other for other in _children if other[1] == key[1]]:
                if other != key or not _children[other].suits(call):
                    _children.pop(other).stop()
            child = _children[key] = _children.get(key) or Child()
        result = child.run(call)
        if not (isinstance(result, Fault) and result.kind == "crashed"):
            break
    return result


def stop_children(run_id: str) -> None:
    with _lock:
        _closed_runs.add(run_id)
        for key in [key for key in _children if key[0] == run_id]:
            _children.pop(key).stop()
