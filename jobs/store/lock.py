"""One writer at a time, on any file system that can list what was just written."""

import contextlib
import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psutil

from hpe.jobs.store.files import Files
from hpe.schemas import paths
from hpe.schemas.errors import OutageError, StoreError

LEASE_S = 120.0
"""A claim from another machine lapses when it has not been renewed for this long."""
RENEWALS_A_LEASE = 8

_own_claims: set[str] = set()
"""The claims that this process holds now. After an outage, an earlier one may still be stored."""

Claims = dict[str, dict[str, Any]]
"""By the name of each one's file."""


def _machine() -> str:
    """Containers can share a host's name and not its processes, and clones its namespace's id."""
    if not psutil.LINUX:
        return f"{socket.gethostname()} {uuid.getnode()}"
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{socket.gethostname()} {boot_id} {Path('/proc/self/ns/pid').readlink()}"


def _claims(files: Files) -> Claims:
    """Each gains the time at which it was `stored`, by the store's clock and not its writer's."""
    found = {}
    for name in files.names(paths.LOCKS):
        with contextlib.suppress(FileNotFoundError):
            if claim := files.read_json(path := f"{paths.LOCKS}/{name}"):
                found[name] = claim | {"stored": files.modified_s(path) or claim["renewed"]}
    return found


def _is_alive(name: str, claim: dict[str, Any]) -> bool | None:
    """Return None if its process cannot tell: it is on another machine, or its id may be reused."""
    if claim["machine"] != _machine():
        return None
    if claim["pid"] == os.getpid():
        return name in _own_claims
    # A process's start time cannot tell a reused id, since it moves with the system's clock.
    with contextlib.suppress(psutil.NoSuchProcess):
        status = psutil.Process(claim["pid"]).status()
        return {psutil.STATUS_STOPPED: True, psutil.STATUS_ZOMBIE: False}.get(status)
    return False


def _live(claims: Claims, besides: str = "") -> dict[str, Any] | None:
    """Return a claim that stands. `besides` is our own, just written, which tells the time."""
    now_s = claims[besides]["stored"] if besides in claims else time.time()
    for name in claims.keys() - {besides}:
        is_alive = _is_alive(name, claims[name])
        if is_alive or (is_alive is None and now_s - claims[name]["stored"] < LEASE_S):
            return claims[name]
    return None


def holder(files: Files) -> dict[str, Any] | None:
    return _live(_claims(files))


def _renewing(files: Files, lapsed: Claims) -> dict[str, Any] | None:
    """Watch claims that only a clock calls lapsed. Some file systems keep the writer's time."""
    doubtful = [n for n, claim in lapsed.items() if _is_alive(n, claim) is None]
    if not doubtful:
        return None
    time.sleep(1.5 * LEASE_S / RENEWALS_A_LEASE)
    now = _claims(files)
    return next((now[n] for n in doubtful if n in now and now[n] != lapsed[n]), None)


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
            claims = _claims(files)
            others = claims.keys() - {self.name}
            rival = _live(claims, self.name)
            if rival is None and (rival := _renewing(files, {n: claims[n] for n in others})):
                files.remove(self.path)
                break
            if rival is None and files.exists(self.path):
                for name in others:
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
        return abs(time.time() - self._renewed_s) > LEASE_S / 2

    def renew(self, files: Files) -> None:
        # A run that takes over removes this claim, but may not have yet: so look for one too.
        self._lost = self._lost or not files.exists(self.path)
        if not self._lost:
            written_s = self._write(files)
            claims = _claims(files) if self._may_have_lapsed else {}
            if any(
                _is_alive(n, claim) is not False for n, claim in claims.items() if n != self.name
            ):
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
    while not released.wait(LEASE_S / RENEWALS_A_LEASE):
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
