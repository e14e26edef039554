"""What the driver asks of a worker for one video."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from typing import BinaryIO, Self

from hpe import parameters
from hpe.schemas.camera import Camera
from hpe.schemas.rows import Outcome
from hpe.schemas.settings import Extraction
from hpe.schemas.version import release

PIPELINE_VERSION = 4
"""Raise this when the code of decoding or tracking changes its rows. Parameters need no raise."""
END_BYTES = 65_536
HEADER_BYTES = 4096
"""A recorder goes back to write lengths here when it closes a file."""

Windows = list[list[float]] | None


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
