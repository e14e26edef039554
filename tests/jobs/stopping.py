"""Stop a command at each of its changes to a store, as a kill or a full disk would."""

import errno
import itertools
import os
import re
import shutil

from hpe.jobs.store.files import Files
from hpe.schemas import paths

# Of files that are changed one after another in the same way, a few stand for all.
_ALIKE = re.compile(r"_state/\w+/.*\.parquet|exports/.*|(exposures|tracks|viewer_seconds)/.*")
_SAMPLED = re.compile(r"_state/(catalogue/\d.*|tallies/.*-seconds\.parquet)|exports/funnel.csv")


def _counts(path):
    if _ALIKE.fullmatch(path):
        return bool(_SAMPLED.fullmatch(path))
    return not path.startswith(paths.LOCKS)


def stopped_at_each_change(monkeypatch, before, folder, act):
    """Yield a copy of a store for each write, move or removal at which `act` can be stopped."""
    for allowed in itertools.count():
        store, left = shutil.copytree(before, folder / f"stop{allowed}"), iter(range(allowed))

        def failing(original, left=left):
            def change(files, *named):
                if _counts(named[-1]) and files.exists(named[0]) and next(left, None) is None:
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                return original(files, *named)

            return change

        with monkeypatch.context() as patch:
            for name in ("move", "remove"):
                patch.setattr(Files, name, failing(getattr(Files, name)))
            try:
                act(store)
            except OSError:
                pass
            else:
                assert allowed > 8
                return
        yield store
