"""One writer at a time, on any file system that can list what was just written."""

import contextlib
import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import psutil

from hpe.jobs.store.files import Files
from hpe.schemas import paths
from hpe.schemas.errors import StoreError

LEASE_S = 120.0
"""A claim from another machine lapses when it has not been renewed for this long."""


def _machine() -> str:
    """Containers can share a host's name and yet not see its processes."""
    namespace = os.readlink("/proc/self/ns/pid") if psutil.LINUX else ""  # noqa: PTH115
    return f"{socket.gethostname()} {namespace}".strip()


def _is_live(claim: dict[str, Any]) -> bool:
    if claim["machine"] != _machine():
        return bool(time.time() - claim["renewed"] < LEASE_S)
    try:
        process = psutil.Process(claim["pid"])
        return (
            process.status() != psutil.STATUS_ZOMBIE
            and abs(process.create_time() - claim["born"]) < 2
        )
    except psutil.NoSuchProcess:
        return False


def holder(files: Files, besides: str = "") -> dict[str, Any] | None:
    for name in files.names(paths.LOCKS):
        claim = files.read_json(f"{paths.LOCKS}/{name}")
        if claim and name != besides and _is_live(claim):
            return dict(claim)
    return None


@contextlib.contextmanager
def exclusive(files: Files) -> Iterator[Callable[[], None]]:
    """Hold the store. Yields a check, to call before writing, that the claim still stands."""
    name = f"{uuid.uuid4().hex}.json"
    own = f"{paths.LOCKS}/{name}"
    claim = {"machine": _machine(), "pid": os.getpid(), "born": psutil.Process().create_time()}
    released = threading.Event()

    def renew() -> None:
        files.write_json(own, claim | {"renewed": time.time()})

    def keep_renewing() -> None:
        while not released.wait(LEASE_S / 8):
            with contextlib.suppress(OSError):
                if files.exists(own):  # whoever took over a lapsed claim removed it
                    renew()

    def still_held() -> None:
        if not files.exists(own):
            raise StoreError(f"Another run has taken over {files.name}, after this one stalled.")

    _claim(files, name, renew)
    keeper = threading.Thread(target=keep_renewing, daemon=True)
    keeper.start()
    try:
        yield still_held
    finally:
        released.set()
        keeper.join()
        with contextlib.suppress(OSError):
            files.remove(own)


def _claim(files: Files, name: str, write: Callable[[], None]) -> None:
    """Claim first and look second, so that of two runs at least one sees the other."""
    for _ in range(4):
        with contextlib.suppress(FileNotFoundError):  # a new holder clears unfinished files
            write()
        rival = holder(files, besides=name)
        if rival is None and files.exists(f"{paths.LOCKS}/{name}"):
            for other in files.names(paths.LOCKS):
                claim = files.read_json(f"{paths.LOCKS}/{other}")
                if claim and not _is_live(claim):
                    files.remove(f"{paths.LOCKS}/{other}")
            return
        files.remove(f"{paths.LOCKS}/{name}")
        time.sleep(random.uniform(0.05, 0.4))
    who = f" (process {rival['pid']} on {rival['machine'].split()[0]})" if rival else ""
    raise StoreError(
        f"Another run is writing to {files.name}{who}. Wait for it to end. If it was killed on "
        f"another machine, its claim lapses within {LEASE_S:.0f} s."
    )
