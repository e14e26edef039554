"""Read a stored recording's pictures again, on the clock of its rows."""

import contextlib
import json
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from hpe.jobs import locations
from hpe.jobs.inputs.listed import stat
from hpe.jobs.stages.tasks import content_digest
from hpe.schemas.choices import Camera
from hpe.schemas.errors import InputError
from hpe.schemas.rows import Entry
from hpe.schemas.settings import Extraction
from hpe.video import container
from hpe.video.sampling import Sampler


def is_there(source: str) -> bool:
    with locations.reaching(source):
        return stat(*locations.resolve(source)) is not None


@contextlib.contextmanager
def opened(entry: Entry, source: str, if_gone: str = "") -> Iterator[BinaryIO]:
    """Raises `InputError` unless the file is the very one that was measured."""
    if not is_there(source):
        raise InputError(f"{locations.redacted(source)} is not there. {if_gone}".strip())
    filesystem, path = locations.resolve(source)
    with filesystem.open(path, "rb") as file:
        if content_digest(file) != entry.outcome.content:
            raise InputError(f"{locations.redacted(source)} is not the video that was measured.")
        yield file


def pictures(
    file: BinaryIO, entry: Entry, window: tuple[float, float], fps: float, max_side_px: int = 1920
) -> Iterator[tuple[float, np.ndarray, float]]:
    """Yield each time, its upright BGR picture, and the factor from its pixels to stored ones."""
    max_gap_s = json.loads(entry.outcome.settings or "{}")["max_gap_s"]
    settings = Extraction(samples_per_s=fps, max_gap_s=max_gap_s, max_side_px=max_side_px)
    camera = Camera(entry.outcome.rotation_deg, entry.outcome.raw_frame_rate)
    with container.opened(file) as (source, stream):
        sampler = Sampler(source, stream, settings, [window], camera=camera)
        for sample in sampler:
            if sample.picture and sampler.upright:
                yield sample.t_s, sample.picture.bgr, sampler.upright.to_full_size
