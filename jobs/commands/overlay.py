"""Render a recording with its stored results drawn on it. Nothing is detected anew."""

import json
import math
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
import pandas as pd

from hpe import drawing
from hpe.jobs import locations
from hpe.jobs.extraction.task import content_digest
from hpe.jobs.inputs.listed import stat
from hpe.jobs.locations import Location
from hpe.jobs.report.erasing import overlay_mark
from hpe.jobs.schedule import layout
from hpe.jobs.store.catalogue import Entries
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
BLUR_AROUND_S = 1.0
"""A face is blurred this long before and after its track too, where it was there but not found."""
_COLOURS = {"attentive": (70, 150, 20), "away": (20, 110, 225)}
_GREY, _BLACK = (110, 110, 110), (30, 30, 30)


class _Results:
    """One recording's rows, on the recording's own clock."""

    def __init__(self, store: Store, entries: Entries, name: str) -> None:
        session_id = entries[name].described.session_id
        (session,) = layout.sessions(
            e for e in entries.values() if e.described.session_id == session_id
        )
        offset_s = next(part.offset_s for part in session.recordings if part.recording_id == name)

        def own(table: str) -> pd.DataFrame:
            return store.table(
                table, filters=[("date", "==", session.date), ("session_id", "==", session_id)]
            )

        tracks, spans, airings = own("tracks"), own("spans"), own("airings")
        self.frames = store.of_recording("frames", name)
        self.faces = store.of_recording("faces", name).merge(
            tracks[tracks.recording_id == name][["track_id", "viewer_id", "reason"]], how="left"
        )
        self.spans = spans.assign(start_s=spans.start_s - offset_s, end_s=spans.end_s - offset_s)
        self.airings = (
            airings[airings.recorded_s > 0]
            .assign(start_s=airings.start_s - offset_s)
            .dropna(subset="ad_id")
            .sort_values("start_s")
        )

    def draw(self, bgr: np.ndarray, t_s: float, scale: float, blur: bool) -> None:
        frame = self.frames.iloc[max(0, int(self.frames.t_s.searchsorted(t_s + 0.001)) - 1)]
        place, pose = ["x", "y", "w", "h"], ["yaw_deg", "pitch_deg", "roll_deg"]
        if blur and frame.reason in ("skipped", "missing", "damaged"):
            bgr[:] = 0  # nobody looked for faces here
        elif blur:
            for xywh in self.faces[(self.faces.t_s - t_s).abs() <= BLUR_AROUND_S][place].to_numpy():
                drawing.blur(bgr, xywh / scale)
        now = self.spans[(self.spans.start_s <= t_s + 0.001) & (t_s + 0.001 < self.spans.end_s)]
        states = dict(zip(now.viewer_id, now.state, strict=True))
        for _, row in self.faces[self.faces.t_s == frame.t_s].iterrows():
            state = states.get(row.viewer_id)
            if state in _COLOURS or row.seen:
                colour, xywh = _COLOURS.get(state or "", _GREY), row[place].to_numpy(float) / scale
                text = f"{row.viewer_id.rpartition('/')[2]} {state}" if state else "no viewer"
                drawing.face(bgr, xywh, row[pose].to_numpy(float), colour)
                drawing.label(bgr, text, xywh[0], xywh[1] - 2, colour)
        begun = self.airings[self.airings.start_s <= t_s].tail(1)
        on_air = begun[t_s < begun.start_s + begun.duration_s]
        words = [
            f"{t_s:.1f} s",
            *(
                f"ad {a}" + f": {n}" * isinstance(n, str)
                for a, n in zip(on_air.ad_id, on_air.name, strict=True)
            ),
        ]
        words += [] if frame.measured else [f"unmeasured: {frame.reason}"]
        drawing.label(bgr, " | ".join(words), 0, 0, _BLACK)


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
    results = _Results(opened, entries, recording_id)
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
            _drawn(file, entry, results, (start_s, end_s), blur),
            start_s,
            draft,
            overlay_mark(recording_id),
        ):
            raise InputError(f"{recording_id!r} has no picture from {start_s:g} to {end_s:g} s.")


def _same(first: str, second: str) -> bool:
    return Path(first).resolve() == Path(second).resolve()


def _drawn(
    file: BinaryIO, entry: Entry, results: _Results, window: tuple[float, float], blur: bool
) -> Iterator[tuple[float, np.ndarray]]:
    max_gap_s = json.loads(entry.outcome.settings or "{}")["max_gap_s"]
    settings = Extraction(samples_per_s=FPS, max_gap_s=max_gap_s)
    camera = Camera(entry.outcome.rotation_deg, entry.outcome.raw_frame_rate)
    with container.opened(file) as (source, stream):
        sampler = Sampler(source, stream, settings, [window], camera=camera)
        for sample in sampler:
            if sample.picture and sampler.upright:
                bgr = sample.picture.bgr
                results.draw(bgr, sample.t_s, sampler.upright.to_full_size, blur)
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
                stream.width, stream.height = width, height
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(bgr[:height, :width]), "bgr24")
            frame.pts, frame.time_base = max(0, round((t_s - start_s) * 1000)), Fraction(1, 1000)
            output.mux(stream.encode(frame))
        if count:
            output.mux(stream.encode())
    return bool(count)
