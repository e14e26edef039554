"""Paths and URLs, and how to show them without their secrets."""

import os
import re
from pathlib import Path
from typing import Any

import fsspec
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from hpe.schemas.errors import InputError

Location = str | os.PathLike[str]

_USER = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(\bhttps?://[^\s?]*)\?[^\s'\"]*")
_SECRET_VARIABLE = re.compile("SECRET|PASSWORD|TOKEN|ACCESS_KEY|ACCOUNT_KEY|FSSPEC_.*_KEY")


def redacted(text: str) -> str:
    """Remove passwords and signatures from any URL in a text."""
    return _QUERY.sub(r"\1", _USER.sub("", text)) if "://" in text else text


def safe_message(text: str) -> str:
    """Also remove credentials from the environment, which some servers quote in their errors."""
    for name, value in os.environ.items():
        if len(value) >= 8 and _SECRET_VARIABLE.search(name):
            text = text.replace(value, "***")
    return redacted(text)


def resolve(location: Location) -> tuple[AbstractFileSystem, str]:
    text = os.fspath(location)
    if "://" not in text:  # fsspec would read `::` in a file's name as a chain of URLs
        return LocalFileSystem(), Path(os.path.abspath(Path(text).expanduser())).as_posix()  # noqa: PTH100
    try:
        filesystem, path = fsspec.url_to_fs(text, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        hint = " Install hpe's `s3` extra." if text.startswith("s3") else ""
        raise InputError(f"{redacted(text)} cannot be opened: {error}.{hint}") from error
    return filesystem, path


def sibling(location: Location, filesystem: AbstractFileSystem, path: str) -> str:
    """Return the full location of a path on the file system that `location` resolved to."""
    if isinstance(filesystem, LocalFileSystem) or "://" in path:
        return path
    text = os.fspath(location)
    host = re.match(r"[^/]+://[^/]+", text)
    # Some file systems (SFTP, FTP) keep the host out of their paths; object stores do not.
    return host[0] + path if host and path.startswith("/") else filesystem.unstrip_protocol(path)


def absolute(location: Location) -> str:
    return sibling(location, *resolve(location))


def fingerprint(info: dict[str, Any]) -> str:
    """Return what changes when a listed file does."""
    names = ("ETag", "etag", "mtime", "LastModified", "last_modified", "updated", "modify")
    return f"{info['size']}:{next((info[name] for name in names if info.get(name)), '')}"
