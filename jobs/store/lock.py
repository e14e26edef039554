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
from hpe.schemas.errors import OutageError, StoreError

LEASE_S = 120.0
"""A claim from another machine lapses when it has not been renewed for this long."""

_own_claims: set[str] = set()
"""The claims that this process holds now. After an outage, an earlier one may still be stored."""


def _machine() -> str:
    """Containers can share a host's name and yet not see its processes."""
    namespace = os.readlink("/proc/self/ns/pid") if psutil.LINUX else ""  # noqa: PTH115
    return f"{socket.gethostname()} {namespace}".strip()


def _is_live(name: str, claim: dict[str, Any]) -> bool:
    renewed = bool(time.time() - claim["renewed"] < LEASE_S)
    if claim["machine"] != _machine():
        return renewed
    if claim["pid"] == os.getpid():
        return name in _own_claims
    # A process's start time cannot tell a reused id, since it moves with the system's clock.
    with contextlib.suppress(psutil.NoSuchProcess):
        status = psutil.Process(claim["pid"]).status()
        return status == psutil.STATUS_STOPPED or (renewed and status != psutil.STATUS_ZOMBIE)
    return False


def _claims(files: Files) -> dict[str, dict[str, Any]]:
    found = {name: files.read_json(f"{paths.LOCKS}/{name}") for name in files.names(paths.LOCKS)}
    return {name: claim for name, claim in found.items() if claim}


def holder(files: Files, besides: str = "") -> dict[str, Any] | None:
    live = (c for name, c in _claims(files).items() if name != besides and _is_live(name, c))
    return next(live, None)


class _Claim:
    def __init__(self) -> None:
        self.name = f"{uuid.uuid4().hex}.json"
        self.path = f"{paths.LOCKS}/{self.name}"
        self._renewed_s = 0.0
        self._lost = False

    def _write(self, files: Files) -> float:
        now = time.time()
        files.write_json(self.path, {"machine": _machine(), "pid": os.getpid(), "renewed": now})
        return now

    def take(self, files: Files) -> None:
        """Write the claim before looking for rivals, so that of two runs one sees the other."""
        for _ in range(4):
            with contextlib.suppress(FileNotFoundError):  # a new holder clears unfinished files
                self._renewed_s = self._write(files)
            rival = holder(files, besides=self.name)
            if rival is None and files.exists(self.path):
                for name, claim in _claims(files).items():
                    if not _is_live(name, claim):
                        files.remove(f"{paths.LOCKS}/{name}")
                return
            files.remove(self.path)
            time.sleep(random.uniform(0.05, 0.4))
        who = f" (process {rival['pid']} on {rival['machine'].split()[0]})" if rival else ""
        raise StoreError(
            f"Another run is writing to {files.name}{who}. Wait for it to end. If it was killed on "
            f"another machine, its claim lapses within {LEASE_S:.0f} s."
        )

    @property
    def _may_have_lapsed(self) -> bool:
        return time.time() - self._renewed_s > LEASE_S / 2

    def renew(self, files: Files) -> None:
        # A run that takes over removes this claim, but may not have yet: so look for one too.
        self._lost = self._lost or not files.exists(self.path)
        if not self._lost:
            written_s = self._write(files)
            if self._may_have_lapsed and holder(files, besides=self.name):
                self._lost = True
                files.remove(self.path)
            self._renewed_s = written_s

    def check(self, files: Files) -> None:
        if self._may_have_lapsed:
            self.renew(files)
        if self._lost or not files.exists(self.path):
            raise StoreError(f"Another run has taken over {files.name}, after this one stalled.")


def _keep_renewing(claim: _Claim, location: str, released: threading.Event) -> None:
    files = None  # of this thread's own, since an SFTP connection cannot be shared
    while not released.wait(LEASE_S / 8):
        try:
            files = files or Files(location)
            claim.renew(files)
        except (OSError, OutageError):
            files = None


@contextlib.contextmanager
def exclusive(files: Files) -> Iterator[Callable[[], None]]:
    """Hold the store. Yields a check, to call before writing, that the claim still stands."""
    claim, released = _Claim(), threading.Event()
    with contextlib.ExitStack() as exits:
        _own_claims.add(claim.name)
        exits.callback(_own_claims.discard, claim.name)
        claim.take(files)
        arguments = claim, files.location, released
        keeper = threading.Thread(target=_keep_renewing, args=arguments, daemon=True)
        keeper.start()
        try:
            yield lambda: claim.check(files)
        finally:
            released.set()
            keeper.join()
            with contextlib.suppress(OSError, OutageError):
                files.remove(claim.path)
