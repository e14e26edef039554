"""Look at a video without extracting it. This runs in a worker's child process."""

import time

from hpe import models
from hpe.cluster.child import heartbeat
from hpe.jobs import locations
from hpe.observe import observe
from hpe.schemas.settings import Extraction
from hpe.video import container
from hpe.video.sampling import Sampler

TRIAL_S = 10.0


def probe(location: str, settings: Extraction) -> tuple[float, int]:
    """Return the length and the pixels in a frame. Only the first frame is decoded."""
    filesystem, path = locations.resolve(location)
    with filesystem.open(path, "rb") as file, container.opened(file) as (source, stream):
        declared_s = container.declared_s(source, stream)
        sampler = Sampler(source, stream, settings, [(0, 0.01)], lambda _: heartbeat())
        for _ in sampler:
            if declared_s:
                break
        return declared_s or sampler.declared_s, stream.width * stream.height


def trial_s(location: str, settings: Extraction) -> float:
    """Return how long the video's first `TRIAL_S` take to extract."""
    models.load(settings)
    filesystem, path = locations.resolve(location)
    stamps: list[float] = []

    def stop_in_time(stamp_s: float) -> None:
        heartbeat()
        stamps.append(stamp_s)
        if stamp_s - stamps[0] > TRIAL_S:
            raise TimeoutError

    started = time.perf_counter()
    try:
        with filesystem.open(path, "rb") as file:
            observe(file, settings, lambda *_: None, on_progress=stop_in_time)
    except TimeoutError:
        pass
    return time.perf_counter() - started
