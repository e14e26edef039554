"""Run a command on chosen cores, and watch its time and memory."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil


@dataclass(frozen=True)
class Watched:
    seconds: float
    total_mb: np.ndarray
    """Of the process and its children together, through time."""
    printed: str


def watch(
    arguments: Sequence[object], cores: int, skipped_cores: int = 0, codes: Sequence[int] = (0,)
) -> Watched:
    """Use the machine's last cores but for those skipped, and stop at any other exit code."""
    allowed = np.roll(sorted(os.sched_getaffinity(0)), skipped_cores)[-cores:].tolist()
    started, totals = time.perf_counter(), []
    process = psutil.Popen(
        [str(argument) for argument in arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    )
    while True:
        with contextlib.suppress(psutil.Error):
            sizes = [
                p.memory_info().rss / 1e6 for p in (process, *process.children(recursive=True))
            ]
            totals.append(sum(sizes))
        with contextlib.suppress(subprocess.TimeoutExpired):
            printed, complaints = process.communicate(timeout=0.25)
            break
    if process.returncode not in codes:
        sys.exit(f"{arguments} failed:\n{complaints}")
    return Watched(time.perf_counter() - started, np.array(totals), printed)


def hpe(
    *arguments: object, cores: int = 1, skipped_cores: int = 0, codes: Sequence[int] = (0,)
) -> Watched:
    return watch([sys.executable, "-P", "-m", "hpe", *arguments], cores, skipped_cores, codes)


def show(title: str, rows: list[dict[str, object]] | pd.DataFrame) -> None:
    print(f"\n{title}\n{pd.DataFrame(rows).round(2).to_string(index=False, na_rep='')}", flush=True)


def peak_mb() -> float:
    """Linux's `ru_maxrss` would include the process that started this one."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e6
