"""Look at a video without extracting it. This runs in a worker's child process."""

import contextlib
import time

from hpe import models
from hpe.cluster.child import heartbeat
from hpe.jobs.extraction.source import opened_source
from hpe.pipeline import TurnedCameraError, observe
from hpe.schemas.camera import Camera
from hpe.schemas.settings import Extraction
from hpe.video import container
from hpe.video.sampling import Sampler

TRIAL_S = 10.0


def probe(location: str, settings: Extraction, camera: Camera) -> tuple[float, int]:
    """Return the length and the pixels in a frame. Only the first frame is decoded."""
    with opened_source(location) as file, container.opened(file) as (source, stream):
        declared_s = container.declared_s(source, stream)
        sampler = Sampler(source, stream, settings, [(0, 0.01)], lambda _: heartbeat(), camera)
        for _ in sampler:
            if declared_s:
                break
        codec = stream.codec_context
        return declared_s or sampler.declared_s, codec.width * codec.height


def trial_s(location: str, settings: Extraction, camera: Camera) -> float:
    """Return how long the video's first `TRIAL_S` take to extract."""
    models.load(settings)

    def stop_in_time(t_s: float) -> None:
        heartbeat()
        if t_s > TRIAL_S:
            raise TimeoutError

    started = time.perf_counter()
    with opened_source(location) as file, contextlib.suppress(TimeoutError, TurnedCameraError):
        observe(file, settings, lambda *_: None, None, stop_in_time, camera)
    return time.perf_counter() - started
