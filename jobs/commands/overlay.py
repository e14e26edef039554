"""Render a recording with its stored results drawn on it."""

import json
import math
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np

from hpe.jobs import locations
from hpe.jobs.annotation import Annotation
from hpe.jobs.extraction.task import content_digest
from hpe.jobs.inputs.listed import stat
from hpe.jobs.locations import Location
from hpe.jobs.report.erasing import overlay_mark
from hpe.jobs.store.files import Files
from hpe.jobs.store.reading import Store
from hpe.jobs.store.state import State
from hpe.schemas.camera import Camera
from hpe.schemas.errors import InputError, StoreError
from hpe.schemas.rows import Entry
from hpe.schemas.settings import Extraction
from hpe.video import container
from hpe.video.sampling import Sampler

FPS = 15


def overlay(
    store: Location,
    recording_id: str,
    out: Location,
    *,
    start_s: float = 0.0,
    end_s: float | None = None,
    blur: bool = False,
    video: Location | None = None,
) -> None:
    """Write an MP4. `video` is where the recording is now, if it has moved."""
    opened = Store(store)
    opened.require_aggregated()
    catalogue = State(opened.files).catalogue
    stored_at = locations.redacted(locations.absolute(out))
    catalogue.load_with([("recording_id", recording_id), ("source", stored_at)])
    entries = catalogue.entries
    if recording_id not in entries:
        raise StoreError(f"{opened.files.name} has no recording {recording_id!r}.")
    entry = entries[recording_id]
    if not entry.outcome.has_rows:
        raise StoreError(f"{recording_id!r} has no results. {entry.outcome.error or ''}")
    end_s = min(math.inf if end_s is None else end_s, entry.outcome.duration_s)
    if not 0 <= start_s < end_s:
        raise InputError(
            f"The stretch must run forwards, within 0 to {entry.outcome.duration_s:g} s."
        )
    target, source = locations.absolute(out), locations.absolute(video or entry.source)
    if _same(target, source) or any(
        locations.redacted(target) == e.source for e in entries.values()
    ):
        raise InputError(
            f"{locations.redacted(target)} is a recording. Name another file to write."
        )
    annotation = Annotation(opened, entries, recording_id)
    filesystem, path = locations.resolve(source)
    with locations.reaching(source):
        is_there = stat(filesystem, path) is not None
    if not is_there:
        raise InputError(
            f"{locations.redacted(source)} is not there. Say where it is now with --video."
        )
    folder, _, name = target.rpartition("/")
    with (
        filesystem.open(path, "rb") as file,
        Files(folder or "/", drafts="").replacing(name) as draft,
    ):
        if content_digest(file) != entry.outcome.content:
            raise InputError(f"{locations.redacted(source)} is not the video that was measured.")
        if not _encode(
            _drawn(file, entry, annotation, (start_s, end_s), blur),
            start_s,
            draft,
            overlay_mark(recording_id),
        ):
            raise InputError(f"{recording_id!r} has no picture from {start_s:g} to {end_s:g} s.")


def _same(first: str, second: str) -> bool:
    return Path(first).resolve() == Path(second).resolve()


def _drawn(
    file: BinaryIO, entry: Entry, annotation: Annotation, window: tuple[float, float], blur: bool
) -> Iterator[tuple[float, np.ndarray]]:
    max_gap_s = json.loads(entry.outcome.settings or "{}")["max_gap_s"]
    settings = Extraction(samples_per_s=FPS, max_gap_s=max_gap_s)
    camera = Camera(entry.outcome.rotation_deg, entry.outcome.raw_frame_rate)
    with container.opened(file) as (source, stream):
        sampler = Sampler(source, stream, settings, [window], camera=camera)
        for sample in sampler:
            if sample.picture and sampler.upright:
                bgr = sample.picture.bgr
                annotation.draw(bgr, sample.t_s, sampler.upright.to_full_size, blur)
                yield sample.t_s, bgr


def _encode(
    pictures: Iterator[tuple[float, np.ndarray]], start_s: float, path: Path, mark: str
) -> bool:
    with av.open(str(path), "w", format="mp4") as output:
        output.metadata["comment"] = mark  # by which `forget` knows one that lies in the store
        stream = output.add_stream("libx264", rate=FPS, options={"preset": "veryfast", "crf": "20"})
        stream.codec_context.time_base = Fraction(1, 1000)
        count = 0
        for count, (t_s, bgr) in enumerate(pictures, 1):
            height, width = len(bgr) // 2 * 2, bgr.shape[1] // 2 * 2
            if count == 1:
                stream.codec_context.width, stream.codec_context.height = width, height
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(bgr[:height, :width]), "bgr24")
            frame.pts, frame.time_base = max(0, round((t_s - start_s) * 1000)), Fraction(1, 1000)
            output.mux(stream.encode(frame))
        if count:
            output.mux(stream.encode())
    return bool(count)
