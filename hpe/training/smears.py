"""Fit the judge of smears, on clips that are damaged and then compared with their originals."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.random import Generator

from hpe.judges import Evidence
from hpe.schemas.settings import Extraction
from hpe.staging import camera
from hpe.video import container, smears
from hpe.video.quality import thumbnail
from hpe.video.sampling import Sample, Sampler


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


def samples(video: Path) -> dict[float, Sample]:
    with video.open("rb") as file, container.opened(file) as opened:
        return {sample.t_s: sample for sample in Sampler(*opened, Extraction())}


def smeared_share(original: np.ndarray, thumbnail: np.ndarray) -> float:
    return float((cv2.absdiff(original, thumbnail) > smears.LEVELS).mean())


def cases_of(
    rng: Generator, frames: Iterable[np.ndarray], size: tuple[int, int], scratch: Path
) -> Iterator[tuple[Evidence, bool]]:
    """Film these frames, damage the file, and yield what the decoder itself did not report."""
    whole, damaged = scratch / "whole.mp4", scratch / "damaged.mp4"
    crf, key_frame_s = int(rng.integers(20, 34)), int(rng.choice([1, 2, 2, 4]))
    plan = camera.CameraPlan(size, camera.SAMPLED_FPS, "libx265", crf, key_frame_s=key_frame_s)
    camera.film(whole, frames, plan)
    damage(rng, whole, damaged)
    clean = {t_s: thumbnail(s.picture.grey) for t_s, s in samples(whole).items() if s.picture}
    for video in whole, damaged:
        found = smears.Smears()
        for t_s, sample in samples(video).items():
            if sample.picture:
                small = thumbnail(sample.picture.grey)
                case = found.evidence(small, sample.after_key_frame)
                share = smeared_share(clean[t_s], small)
                if not smears.MIN_SHARE / 3 < share < smears.MIN_SHARE:  # which could be either
                    yield case, share >= smears.MIN_SHARE
