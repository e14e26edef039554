"""What the driver asks of a worker, and whose fault it is if that fails."""

import contextlib
import hashlib
import json
import logging
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import BinaryIO, Self, cast

from hpe import parameters
from hpe.cluster.isolation import Fault
from hpe.jobs import locations
from hpe.schemas.choices import WHOLE, Camera, Piece
from hpe.schemas.errors import ModelError, OutageError, ProgramError
from hpe.schemas.rows import Outcome
from hpe.schemas.settings import Extraction
from hpe.schemas.version import release

_FORESEEN = {"HpeError", "FFmpegError", "ReadError", "OSError", "MemoryError"}
"""The errors by which an input, a store or a machine can fail a call."""
MAX_CAUSES_LISTED = 5

BLOCK_BYTES = 8 << 20
PAUSES_S = (0.5, 2.0, 6.0)
"""Between the attempts at a file that fails to be read."""

PIPELINE_VERSION = 8
"""Raise this when the code of decoding or tracking changes its rows. Parameters need no raise."""
END_BYTES = 65_536
HEADER_BYTES = 4096
"""A recorder goes back to write lengths here when it closes a file."""

Windows = list[list[float]] | None


def is_the_programs(fault: Fault) -> bool:
    return fault.kind == "raised" and _FORESEEN.isdisjoint(fault.classes)


def cause_of(fault: Fault, *stopping: type[Exception]) -> str:
    """Return the fault's message. An outage, a bad model or one of `stopping` ends the run."""
    logging.getLogger("hpe").debug("%s", locations.safe_message(fault.trace))
    message = locations.safe_message(fault.message)
    kinds: list[type[Exception]] = [OutageError, ModelError, *stopping]
    for kind in kinds:
        if kind.__name__ in fault.classes and "FFmpegError" not in fault.classes:
            raise kind(message.partition(": ")[2])
    return message.partition(": ")[2] if {"HpeError", "ReadError"} & {*fault.classes} else message


def raise_any(causes: Collection[str]) -> None:
    """Call with the causes of the program's faults, once the rest of the work is done."""
    if not causes:
        return
    commonest = Counter(causes).most_common(MAX_CAUSES_LISTED)
    raise ProgramError(
        "hpe itself failed, or is not installed properly. No input is to blame, and the next run "
        "tries the same work again. `hpe --verbose` shows where it failed."
        + "".join(f"\n  {cause}" + f" ({n:,} times)" * (n > 1) for cause, n in commonest)
    )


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


@dataclass(frozen=True)
class Recipe:
    """Everything but the video that decides what extraction gives."""

    settings: str
    models: str

    @classmethod
    def of(cls, settings: Extraction, models: dict[str, str]) -> Self:
        # Where the models lie and what runs them do not change the results.
        stated = settings.model_dump(exclude={"model_dir", "provider"}) | {
            "pipeline": f"{PIPELINE_VERSION}-{parameters.digest()}"
        }
        return cls(json.dumps(stated, sort_keys=True), json.dumps(models, sort_keys=True))

    def difference(self, outcome: Outcome) -> str | None:
        """Say how this differs from the recipe that an outcome was made with."""
        if outcome.settings != self.settings:
            old, new = json.loads(outcome.settings or "{}"), json.loads(self.settings)
            changes = [f"{n} {old.get(n)} to {new[n]}" for n in new if old.get(n) != new[n]]
            return f"a setting changed ({', '.join(changes)})"
        if outcome.models != self.models:
            old, new = json.loads(outcome.models or "{}"), json.loads(self.models)
            return f"a model changed ({', '.join(n for n in new if old.get(n) != new[n])})"
        return None


@dataclass(frozen=True)
class Task:
    store: str = field(repr=False)
    location: str = field(repr=False)
    recording_id: str
    size: int
    fingerprint: str | None
    settings: Extraction
    recipe: Recipe
    camera: Camera
    windows: Windows
    retries_left: int
    why: str = ""
    batch: str = ""
    session_rotation_deg: int | None = None
    """The turn that the other files of its session call for."""
    pieces: tuple[Piece, ...] = (WHOLE,)
    pieces_s: float = 0.0
    """How long workers have taken over them."""

    def turned(self, rotation_deg: int | None) -> Camera:
        """Return the camera, with the session's turn or else this one, if there is either."""
        known = (self.session_rotation_deg, rotation_deg, self.camera.rotation_deg)
        return replace(self.camera, rotation_deg=next((d for d in known if d is not None), None))

    def outcome(self, status: str, error: str | None = None) -> Outcome:
        return Outcome(
            status=status,
            error=error,
            settings=self.recipe.settings,
            models=self.recipe.models,
            hpe_version=release(),
            fingerprint=self.fingerprint,
            windows=self.windows,
            camera=json.dumps(asdict(self.camera)),
        )


def content_digest(file: BinaryIO) -> str:
    file.seek(0, 2)
    size = file.tell()
    digest = hashlib.sha256(str(size).encode())
    for position in (size // 2, max(0, size - END_BYTES), 0):
        file.seek(position)
        digest.update(file.read(END_BYTES))
    file.seek(0)
    return digest.hexdigest()[:32]


def opening_digest(file: BinaryIO) -> str | None:
    """Of what stays the same while a file grows. None if the file is too short to tell by."""
    file.seek(HEADER_BYTES)
    opening = file.read(END_BYTES)
    file.seek(0)
    return hashlib.sha256(opening).hexdigest()[:32] if len(opening) == END_BYTES else None


def merged(windows: list[list[float]]) -> list[list[float]]:
    result: list[list[float]] = []
    for start, end in sorted(windows):
        if result and start <= result[-1][1]:
            result[-1][1] = max(result[-1][1], end)
        else:
            result.append([start, end])
    return result


@dataclass(frozen=True)
class ListeningTask:
    store: str = field(repr=False)
    location: str = field(repr=False)
    recording_id: str
    size: int
    fingerprint: str | None
    library: str
    max_gap_s: float
    earlier: dict[str, str] = field(repr=False)
    """The recording's `hearings`."""
    measured: tuple[str, str] = ("", "")
    """The digests of the opening and the content of the file that it was measured from."""
    batch: str = ""
