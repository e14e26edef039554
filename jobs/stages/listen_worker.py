"""Print creatives, and listen to one recording. This runs in a worker's child process."""

import hashlib
import io
import time
from functools import lru_cache

import numpy as np

from hpe.cluster.child import heartbeat
from hpe.jobs import locations
from hpe.jobs.inputs.creatives import CreativeFile
from hpe.jobs.stages.tasks import (
    PAUSES_S,
    ListeningTask,
    ReadError,
    content_digest,
    is_unreachable,
    opened_source,
    opening_digest,
)
from hpe.jobs.store import results
from hpe.jobs.store.creatives import Creatives, Printed
from hpe.jobs.store.files import Files
from hpe.schemas import paths
from hpe.schemas.errors import OutageError, StoreError, VideoError
from hpe.schemas.observations import Hearing
from hpe.sound import creatives, decoding, search
from hpe.sound.library import Creative, Library, same_sounding
from hpe.sound.prints import Print

Packed = tuple[Printed, bytes]
"""A print's description, without what it was made from, and its file."""


def print_all(files: list[CreativeFile]) -> list[Packed | str]:
    """For a creative that cannot be used, return the cause."""
    return [_printed(file) for file in files]


def _printed(file: CreativeFile) -> Packed | str:
    heartbeat()
    try:
        with opened_source(file.location) as source:
            creative = creatives.read(file.ad_id, source, file.stated, heartbeat)
    except VideoError as error:
        return str(error)
    except ReadError as error:
        cause = locations.safe_message(f"The file cannot be read: {error}")
        if is_unreachable(file.location):
            raise OutageError(f"{file.source}: {cause}") from None
        return cause
    content = io.BytesIO()
    np.savez(content, frames=creative.print.frames, loudness_db=creative.print.loudness_db)
    key = hashlib.sha256(creative.print.frames.tobytes()).hexdigest()[:24]
    described = Printed(key=key, duration_s=creative.duration_s, trimmed_s=creative.trimmed_s)
    return described, content.getvalue()


def _creative(files: Files, ad_id: str, printed: Printed) -> Creative:
    heartbeat()
    path = paths.of_print(printed.key)
    try:
        with np.load(io.BytesIO(files.read_bytes(path))) as arrays:
            loaded = Print(arrays["frames"], arrays["loudness_db"])
    except (OutageError, PermissionError):
        raise
    except Exception as error:  # NumPy and zipfile have many classes for a damaged file
        files.remove(path)
        raise StoreError(f"{path} was lost or damaged. Run this again to remake it.") from error
    return Creative(ad_id, printed.duration_s, loaded)


@lru_cache(maxsize=1)
def _library(store: str, name: str) -> Library:
    files = Files(store)
    register = Creatives(files).register
    if register.library != name:
        raise StoreError("Another run has given the store other creatives.")
    return Library([_creative(files, *pair) for pair in register.printed.items()], heartbeat)


def duplicates(store: str, library: str) -> list[tuple[str, str]]:
    return same_sounding(_library(store, library), heartbeat)


def listen(task: ListeningTask) -> Hearing | str:
    """If the file cannot be read, return the cause."""
    library = _library(task.store, task.library)
    for pause_s in (*PAUSES_S, 0):
        try:
            hearing = _hearing(task, library)
        except ReadError as error:
            failure = error
            if not error.is_transient:
                break
            heartbeat()
            time.sleep(pause_s)
        else:
            results.leave_hearing(Files(task.store), task.batch, task.recording_id, hearing)
            return hearing
    return locations.safe_message(f"The file cannot be read: {failure}")


def _hearing(task: ListeningTask, library: Library) -> Hearing:
    with opened_source(task.location) as source:
        content, error, found = content_digest(source), None, search.Found([], [], 0)
        picture_s = None
        # A file that was still being uploaded is the start of this one.
        before = task.measured[1] if opening_digest(source) == task.measured[0] else ""
        source.seek(0)
        try:
            with decoding.opened(source, task.max_gap_s) as track:
                picture_s = track.picture_s
                found = search.search(track, library, heartbeat).on_the_clock_of(picture_s)
        except VideoError as refusal:
            error = str(refusal)
    hearing = Hearing(
        library=task.library,
        content=content,
        fingerprint=task.fingerprint,
        error=error,
        duration_s=round(found.duration_s, 3),
        picture_s=picture_s,
        heard=found.heard,
        audible=found.audible,
    )
    earlier = task.earlier.get(content) or task.earlier.get(before)
    return hearing.keeping(Hearing.from_json(earlier)) if earlier else hearing
