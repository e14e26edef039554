"""Fit the judge of smears, on clips that are damaged and then compared with their originals."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.random import Generator

from hpe import judges
from hpe.judges import Evidence
from hpe.schemas.settings import Extraction
from hpe.staging import camera
from hpe.video import container, smears
from hpe.video.quality import thumbnail
from hpe.video.sampling import Sample, Sampler

MIN_SMEARED_SHARE, SMEARED_LEVELS = 0.03, 12
"""A picture is smeared if so much of it is this far from the original."""


def damage(rng: Generator, whole: Path, path: Path, every_s: float = 3) -> None:
    """Copy a video, with random bytes in about one packet for every so many seconds."""
    with av.open(str(whole)) as source, av.open(str(path), "w") as output:
        original = source.streams.video[0]
        stream = output.add_stream_from_template(original)
        for packet in (packet for packet in source.demux(original) if packet.size):
            content = bytearray(bytes(packet))
            # A large packet is likelier to be hit.
            chance = (3 if packet.is_keyframe else 1) / every_s / float(original.average_rate or 1)
            if packet.pts and len(content) > 64 and rng.random() < chance:
                start = int(rng.integers(24, len(content) - 8))
                length = min(int(2 ** rng.uniform(1, 9)), len(content) - start)
                content[start : start + length] = rng.bytes(length)
            copy = av.Packet(bytes(content))
            for name in "pts", "dts", "duration", "time_base", "is_keyframe":
                setattr(copy, name, getattr(packet, name))
            copy.stream = stream
            output.mux(copy)


def _samples(video: Path) -> dict[float, Sample]:
    with video.open("rb") as file, container.opened(file) as opened:
        return {sample.t_s: sample for sample in Sampler(*opened, Extraction())}


def is_smeared(original: np.ndarray, thumbnail: np.ndarray) -> bool:
    return bool((cv2.absdiff(original, thumbnail) > SMEARED_LEVELS).mean() >= MIN_SMEARED_SHARE)


def cases_of(
    rng: Generator, frames: Iterable[np.ndarray], size: tuple[int, int], scratch: Path
) -> Iterator[tuple[Evidence, bool]]:
    """Film these frames, damage the file, and yield what the decoder itself did not report."""
    whole, damaged = scratch / "whole.mp4", scratch / "damaged.mp4"
    crf, key_frame_s = int(rng.integers(20, 34)), int(rng.choice([1, 2, 2, 4]))
    plan = camera.CameraPlan(size, camera.SAMPLED_FPS, "libx265", crf, key_frame_s=key_frame_s)
    camera.film(whole, frames, plan)
    damage(rng, whole, damaged)
    clean = {t_s: thumbnail(s.picture.grey) for t_s, s in _samples(whole).items() if s.picture}
    for video in whole, damaged:
        samples = [(s, thumbnail(s.picture.grey)) for s in _samples(video).values() if s.picture]
        keys = [index for index, (sample, _) in enumerate(samples) if sample.after_key_frame]
        for first, last in itertools.pairwise(keys):
            around = samples[max(first - 1, 0) : last + 1]
            if len(around) > 2 and (cases := smears.evidence([small for _, small in around])):
                rows = judges.table(cases, list(cases)).tolist()
                for row, (sample, small) in zip(rows, around[1:-1], strict=True):
                    yield dict(zip(cases, row, strict=True)), is_smeared(clean[sample.t_s], small)
