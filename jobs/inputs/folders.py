"""List the files below a folder, and say what could not be listed."""

import os
import re
from dataclasses import dataclass, field
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from hpe.schemas import paths

HIDDEN = re.compile(r"(^|/)(\.[^./]|(__MACOSX|@eaDir|\$RECYCLE\.BIN|lost\+found)(/|$))")


@dataclass
class Contents:
    files: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What the file system says of each path."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """Folders, each with the cause."""


def contents(filesystem: AbstractFileSystem, folder: str, depth: int | None = None) -> Contents:
    """fsspec's `find` leaves out linked and unreadable folders without a word."""
    if filesystem.async_impl:  # an object store has neither, and lists all in one request
        return Contents(filesystem.find(folder, maxdepth=depth, detail=True))
    found = Contents()
    local = isinstance(filesystem, LocalFileSystem)
    # Links go last, so that a folder which is reached in two ways goes by its own name.
    real, visited = [(folder, 1)], set()
    linked: list[tuple[str, int]] = []
    while real or linked:
        path, level = (real or linked).pop()
        if (identity := os.path.realpath(path) if local else path) in visited:
            continue
        visited.add(identity)
        try:
            inside = sorted(filesystem.ls(path, detail=True), key=lambda info: info["name"])
        except OSError as error:
            if path == folder or not (local or isinstance(error, PermissionError)):
                raise
            found.unreadable[path] = f"The folder cannot be read ({error.strerror or error})."
            continue
        if {paths.FORMAT, "_state"} <= {info["name"].rpartition("/")[2] for info in inside}:
            continue  # a store
        for info in reversed(inside):
            name = info["name"].rstrip("/")
            is_link = bool(info.get("islink")) or info["type"] == "link"
            if HIDDEN.search(name.removeprefix(folder)):
                continue
            if not (info["type"] == "directory" or (is_link and filesystem.isdir(name))):
                found.files[name] = info
            elif is_link and not local:  # where nothing would tell a loop
                found.unreadable[name] = "A link to a folder is followed only on a local disk."
            elif depth is None or level < depth:
                (linked if is_link else real).append((name, level + 1))
    return found
