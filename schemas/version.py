"""Which hpe this is."""

import hashlib
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from pathlib import Path

import hpe


def release() -> str:
    return metadata.version("hpe")


def _modules(package: Path) -> Iterator[Path]:
    """A checkout also has folders that are no packages, and that a wheel lacks."""
    for path in sorted(package.iterdir(), key=lambda path: path.name):
        if (path / "__init__.py").is_file():
            yield from _modules(path)
        elif path.suffix == ".py":
            yield path


@cache
def build() -> str:
    """Return the release and a digest of the code, since two commits may share a release."""
    digest = hashlib.sha256()
    for path in _modules(Path(hpe.__file__).parent):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return f"{release()}+{digest.hexdigest()[:10]}"
