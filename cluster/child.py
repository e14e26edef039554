"""The child process: it runs the calls that arrive on its input, one at a time."""

import contextlib
import logging
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from typing import BinaryIO

import psutil

HEARTBEAT_S = 0.5

_pipe: BinaryIO | None = None
_last_beat = 0.0


def heartbeat() -> None:
    """Tell the parent that the call is getting on. Outside a child this does nothing."""
    global _last_beat
    if _pipe is not None and time.monotonic() - _last_beat > HEARTBEAT_S:
        _last_beat = time.monotonic()
        _send("beat", None)


def _send(kind: str, value: object) -> None:
    assert _pipe is not None
    _pipe.write(pickle.dumps((kind, value)))
    _pipe.flush()


def _follow_parent_out(parent: int) -> None:
    """Not by `getppid`: in a Windows venv, a launcher stands between the two."""
    with contextlib.suppress(psutil.NoSuchProcess):
        while psutil.Process(parent).status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)


def _die_with_parent(parent: int) -> None:
    threading.Thread(target=_follow_parent_out, args=[parent], daemon=True).start()
    if sys.platform == "linux":  # works even while hung native code holds the interpreter's lock
        import ctypes

        ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # PR_SET_PDEATHSIG


def serve(parent: int) -> None:
    global _pipe, _last_beat
    _die_with_parent(parent)
    # Whatever a library prints must not end up among the replies.
    _pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    logging.getLogger().addHandler(logging.NullHandler())  # errors go to the parent instead
    _send("started", os.getpid())
    while True:
        try:
            name, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        _last_beat = -HEARTBEAT_S  # a call's first beat is always sent
        try:
            module, function = name.split(":")
            result = getattr(__import__(module, fromlist=[function]), function)(*arguments)
            _send("done", result)
        except Exception as error:
            # As text, since not every exception can be pickled.
            classes = tuple(kind.__name__ for kind in type(error).__mro__)
            _send("raised", (f"{classes[0]}: {error}", traceback.format_exc(), classes))
