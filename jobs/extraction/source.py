"""Open a recording so that its storage's failures can be told from the video's and the store's."""

import contextlib
from collections.abc import Iterator
from typing import BinaryIO, cast

from hpe.jobs import locations
from hpe.schemas.errors import OutageError

BLOCK_BYTES = 8 << 20
PAUSES_S = (0.5, 2.0, 6.0)
"""Between the attempts at a file that fails to be read."""


class ReadError(Exception):
    """The video's storage failed."""

    @property
    def is_transient(self) -> bool:
        return not isinstance(self.__cause__, locations.ANSWERS)


class _Source:
    """A file that notes a failure to read. Raised, it would be lost in FFmpeg's callback."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file
        self.name = name
        """FFmpeg needs the extension to know a raw stream that begins between key frames."""
        self.tell = file.tell
        self.failure: Exception | None = None

    def read(self, size: int = -1) -> bytes:
        try:
            return self._file.read(size)
        except Exception as error:
            self.failure = error
            return b""

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            self._file.seek(offset, whence)
        except Exception as error:
            if whence:  # only asking for the end reaches a server; a bad index can point anywhere
                self.failure = error
            return -1
        return self.tell()


def _read_error(location: str, cause: Exception) -> ReadError:
    if not isinstance(cause, locations.ANSWERS):
        locations.drop_connections(location)
    return ReadError(f"{type(cause).__name__}: {cause}")


@contextlib.contextmanager
def opened_source(location: str, block_bytes: int = BLOCK_BYTES) -> Iterator[BinaryIO]:
    try:
        filesystem, path = locations.resolve(location)
        file = filesystem.open(path, "rb", block_size=block_bytes)
    except Exception as error:
        raise _read_error(location, error) from error
    extension = locations.redacted(path).rpartition(".")[2]
    source = _Source(file, f"video.{extension}" if extension.isalnum() else "video")
    try:
        yield cast(BinaryIO, source)
    finally:
        with contextlib.suppress(Exception):  # nothing was written, so nothing can be lost
            file.close()
        if failure := source.failure:
            raise _read_error(location, failure) from failure


def is_unreachable(location: str) -> bool:
    """Whether the server that holds a recording is down, which is no fault of the recording's."""
    try:
        with locations.reaching(location), contextlib.suppress(*locations.ANSWERS):
            filesystem, path = locations.resolve(location)
            filesystem.info(path)
    except (OutageError, OSError) as error:
        return isinstance(error, OutageError)
    return False
