"""Which hpe this is."""

import hashlib
from functools import cache
from importlib import metadata
from pathlib import Path

import hpe


def release() -> str:
    return metadata.version("hpe")


@cache
def build() -> str:
    """Return the release and a digest of the code, since two commits may share a release."""
    digest = hashlib.sha256()
    for part in sorted(Path(hpe.__file__).parent.iterdir()):
        for path in sorted(part.rglob("*.py")) if part.is_dir() else [part]:
            if path.suffix == ".py":
                digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return f"{release()}+{digest.hexdigest()[:10]}"
