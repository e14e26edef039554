"""The clips of a folder, as pictures."""

from collections.abc import Iterator
from pathlib import Path

from hpe.jobs.inputs.recordings import is_video
from hpe.picture import Picture
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Extraction
from hpe.video import container
from hpe.video.sampling import Sampler


def clips(path: Path) -> list[Path]:
    found = sorted(
        p for p in (path.iterdir() if path.is_dir() else [path]) if p.is_file() and is_video(p.name)
    )
    if not found:
        raise InputError(f"{path} has no video.")
    return found


def samples(clip: Path, samples_per_s: float, max_side_px: int = 1920) -> Iterator[Picture]:
    settings = Extraction(samples_per_s=samples_per_s, max_side_px=max_side_px)
    with clip.open("rb") as file, container.opened(file) as opened:
        yield from (sample.picture for sample in Sampler(*opened, settings) if sample.picture)
