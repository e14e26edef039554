"""Paths and URLs, and how to show them without their secrets."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fsspec
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from hpe.schemas import errors, paths
from hpe.schemas.errors import HpeError, InputError, OutageError

Location = str | os.PathLike[str]

# Before the @, Azure's URLs have a container and an archive's have part of a name.
_USER = re.compile(r"(?<=://)(?<!abfs://)(?<!abfss://)(?<!zip://)(?<!tar://)[^/\s]*@")
_QUERY = re.compile(r"(\bhttps?://[^\s?]*)\?[^\s'\"]*")
_SIGNING = re.compile(
    r"(?i)sig|token|key|auth|secret|pass|expir|policy|access|^x-|^s(k\w+|pr|rt|\w)$"
)
_SECRET_VARIABLE = re.compile("SECRET|PASSWORD|TOKEN|ACCESS_KEY|ACCOUNT_KEY|FSSPEC_.*_KEY")
_URL = re.compile(
    r"(?P<before>.*?)(?P<scheme>\w[\w+.-]*)://(?P<own>.*?)(?P<after>::(?![^/]*\]).*)?"
)
"""A chained URL's first link with a path, and the links on either side. IPv6 has `::` too."""
ANSWERS = (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError)
"""Errors that a working server gives about a path. Any other means that it cannot be reached."""


def redacted(text: str) -> str:
    """Remove passwords and signatures from any URL in a text."""
    return _QUERY.sub(r"\1", _USER.sub("", text)) if "://" in text else text


def safe_message(text: str) -> str:
    """Also remove credentials from the environment, which some servers quote in their errors."""
    for name, value in os.environ.items():
        if len(value) >= 8 and _SECRET_VARIABLE.search(name):
            text = text.replace(value, "***")
    return redacted(text)


def is_url(location: Location) -> bool:
    return "://" in os.fspath(location)


def drop_connections(location: Location) -> None:
    """fsspec reuses each thread's file system, and one for SFTP never reconnects."""
    for scheme in re.findall(r"(\w+)://", os.fspath(location)):
        if scheme in fsspec.registry and not fsspec.registry[scheme].async_impl:
            fsspec.registry[scheme].clear_instance_cache()


@contextlib.contextmanager
def reaching(location: Location) -> Iterator[None]:
    """Around calls to a file system. Each remote one has its own classes for a lost server."""
    try:
        yield
    except (HpeError, *ANSWERS):
        raise
    except Exception as error:
        if not is_url(location):
            raise
        drop_connections(location)
        cause = f"{os.fspath(location)} cannot be reached ({type(error).__name__}: {error})."
        raise OutageError(safe_message(cause)) from error


@contextlib.contextmanager
def reading_input(location: Location) -> Iterator[None]:
    """Around reading what a user named: refuse it with the cause, unless its server is down."""
    name = redacted(os.fspath(location))
    try:
        with reaching(location):
            yield
    except FileNotFoundError:
        raise InputError(f"{name} does not exist.") from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {safe_message(str(error))}") from None


def _local(path: str) -> str:
    return Path(os.path.abspath(Path(path).expanduser())).as_posix()  # noqa: PTH100


def _connect(text: str, url: re.Match[str]) -> tuple[AbstractFileSystem, str]:
    # Object stores would cache listings. SFTP and others do not take the option.
    cached = fsspec.get_filesystem_class(url["scheme"]).async_impl and not url["before"]
    options: dict[str, Any] = {"use_listings_cache": False} if cached else {}
    if not (scheme := re.search(r"(?:^|::)(sftp|ssh)://", text)):
        return fsspec.url_to_fs(text, **options)
    from hpe.jobs import sftp  # paramiko is an extra

    filesystem, path = fsspec.url_to_fs(text, **options, **{scheme[1]: sftp.options()})
    if scheme.start() == 0:
        sftp.limit_silence(filesystem.ftp)
    return filesystem, path


def resolve(location: Location) -> tuple[AbstractFileSystem, str]:
    text = os.fspath(location)
    url = _URL.fullmatch(text)
    if not url:  # fsspec would read `::` in a file's name as a chain of URLs
        return LocalFileSystem(), _local(text)
    with reaching(text):
        try:
            filesystem, path = _connect(text, url)
        except (ImportError, ValueError) as error:
            cause = errors.extra_to_install(error) or f"{error}."
            raise InputError(safe_message(f"{text} cannot be opened: {cause}")) from error
    filesystem.invalidate_cache()
    return filesystem, path


def sibling(location: Location, own_path: str, path: str) -> str:
    """Return the full location of `path`, on the file system where `location` is `own_path`.

    A URL may hold a host, an account or an archive that its path does not, so only its end changes.
    """
    url = _URL.fullmatch(os.fspath(location))
    if not url or (url["scheme"] in ("file", "local") and not url["before"]):
        return path
    host, slash, tail = url["own"].partition("/")
    tail, query = (
        tail.partition("?")[::2] if not own_path.endswith(tail.rstrip("/")) else (tail, "")
    )
    root = own_path.rstrip("/").removesuffix(f"{slash}{tail}".rstrip("/"))
    if "://" in path:
        link = path
    elif f"{path}/".startswith(f"{root}/") and (root or path.startswith("/") or not path):
        link = f"{url['scheme']}://{host}{path.removeprefix(root)}{'?' * bool(query)}{query}"
    else:
        link = f"{url['scheme']}://{path}"
    after = url["after"] or ""
    if after and "://" not in after:  # workers have another working directory
        after = f"::{_local(after[2:])}"
    return f"{url['before']}{link}{after}"


def with_credentials_of(location: str, source: str) -> str | None:
    """Return how to reach a stored source. None if it is a URL of another server than this one."""
    if not is_url(source):
        return source
    server = "/".join(location.split("/")[:3]) + "/"
    shown = redacted(server)
    return server + source.removeprefix(shown) if source.startswith(shown) else None


def absolute(location: Location) -> str:
    path = resolve(location)[1]
    return sibling(location, path, path)


def identity(location: Location) -> str:
    """Return a name that is the same each time a file is given, and holds no credentials."""
    text = os.fspath(location)
    if not is_url(text) or text.startswith("file://"):
        text = absolute(text)
    # A query may choose the file, so what is not part of a signature is kept, as a digest.
    query = text.partition("?")[2].split("&") if _QUERY.search(text) else []
    chosen = sorted(part for part in query if not _SIGNING.search(part.partition("=")[0]))
    text = safe_message(text) + (f"#{paths.digest(chosen)[:8]}" if chosen else "")
    return text.encode(errors="backslashreplace").decode()


def fingerprint(info: dict[str, Any]) -> str:
    """Return what changes when a listed file does."""
    names = ("ETag", "etag", "CRC", "mtime", "LastModified", "last_modified", "updated", "modify")
    return f"{info['size']}:{next((info[name] for name in names if info.get(name)), '')}"
