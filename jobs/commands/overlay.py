"""Render a recording with its stored results drawn on it. Nothing is measured again."""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

import av
import cv2
import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFont

from hpe import angles, boxes
from hpe.jobs import locations
from hpe.jobs.commands import footage
from hpe.jobs.locations import Location
from hpe.jobs.report.writing import overlay_mark
from hpe.jobs.schedule import layout
from hpe.jobs.store.catalogue import Entries
from hpe.jobs.store.files import Files
from hpe.jobs.store.reading import Store
from hpe.jobs.store.state import StoreState
from hpe.parameters import GATE
from hpe.schemas.errors import InputError, StoreError
from hpe.schemas.rows import Entry

Colour = tuple[int, int, int]
_AXIS_COLOURS = ((60, 60, 230), (60, 200, 60), (255, 170, 40))
BLUR_MARGIN = 1.7
ROOM_CELLS = 40
"""Across the picture. A face that is as wide as four of them is seldom missed."""

BLUR_AROUND_S = 1.1
"""A head is blurred this long before and after it was found too, which spans two searches."""
ROUNDING_S = 0.001
BOX, POSE = ["x", "y", "w", "h"], ["yaw_deg", "pitch_deg", "roll_deg"]
HEAD, BODY = [f"head_{side}" for side in BOX], [f"body_{side}" for side in BOX]
_AWAY_WORDS = {
    "down_s": "down",
    "closed_s": "eyes closed or lowered",
    "neighbour_s": "to a neighbour",
    "hidden_s": "no face",
}
_COLOURS = {"attentive": (70, 150, 20), "away": (20, 110, 225)}
_GREY, _BLACK = (110, 110, 110), (30, 30, 30)

FPS = 15


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """OpenCV's fonts have ASCII only, and ads' names do not."""
    matplotlib = find_spec("matplotlib")
    assert matplotlib and matplotlib.origin
    return ImageFont.truetype(
        Path(matplotlib.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size
    )


def _label(bgr: np.ndarray, text: str, left: float, bottom: float, ground: Colour) -> None:
    font = _font(max(11, max(bgr.shape[:2]) // 60))
    text = " ".join(text[:200].split())
    tag = Image.new(
        "RGB", (min(int(font.getlength(text)) + 6, bgr.shape[1]), int(font.size) + 5), ground
    )
    ImageDraw.Draw(tag).text((3, 1), text, (255, 255, 255), font)
    x = int(np.clip(left, 0, bgr.shape[1] - tag.width))
    y = int(max(0, min(bottom, len(bgr)) - tag.height))
    bgr[y : y + tag.height, x : x + tag.width] = np.asarray(tag)[: len(bgr) - y]


def _thickness(bgr: np.ndarray) -> int:
    return max(1, max(bgr.shape[:2]) // 600)


def _box(bgr: np.ndarray, xywh: np.ndarray, colour: Colour) -> None:
    cv2.rectangle(bgr, np.rint(xywh).astype(int).tolist(), colour, _thickness(bgr))


def _face(bgr: np.ndarray, xywh: np.ndarray, angles_deg: np.ndarray, colour: Colour) -> None:
    """The blue axis is the nose. A face that is not seen has NaN angles, and gets no axes."""
    _box(bgr, xywh, colour)
    if np.isfinite(angles_deg).all():
        centre = boxes.centres(xywh)
        ends = centre + (angles.to_matrix(angles_deg)[:2] * (0.4, 0.4, 0.9)).T * xywh[2:].max()
        for end, axis_colour in zip(ends, _AXIS_COLOURS, strict=True):
            start, stop = (np.rint(point).astype(int).tolist() for point in (centre, end))
            cv2.line(bgr, start, stop, axis_colour, _thickness(bgr), cv2.LINE_AA)


def _around_head(xywh: np.ndarray) -> np.ndarray:
    return boxes.squares_around(xywh, BLUR_MARGIN)


def _blur(bgr: np.ndarray, xywh: np.ndarray) -> None:
    """Reduce a box to three cells a side, which no sharpening can undo."""
    (left, top), (right, bottom) = np.maximum([xywh[:2], xywh[:2] + xywh[2:] + 1], 0).astype(int)
    area = bgr[top:bottom, left:right]
    if area.size:
        area[:] = cv2.resize(
            cv2.resize(area, (3, 3), interpolation=cv2.INTER_AREA), area.shape[1::-1]
        )


def _around(rows: pd.DataFrame, t_s: float, reach_s: float) -> pd.DataFrame:
    return rows[slice(*rows.t_s.searchsorted([t_s - reach_s, t_s + reach_s]))]


class Annotation:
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

        tracks, spans, airings, seconds = map(own, ("tracks", "spans", "airings", "viewer_seconds"))
        self.frames, self.bodies = (store.of_recording(t, name) for t in ("frames", "bodies"))
        self.frames["skimmed"] = self.frames.skimmed.eq(True)  # null where it was not stored
        self.faces = (
            store.of_recording("faces", name)
            .merge(tracks[tracks.recording_id == name][["track_id", "viewer_id"]], how="left")
            .sort_values("t_s")
        )
        seconds = seconds[seconds.recording_id == name]
        self.seconds = seconds.assign(t_s=seconds.second + 0.5).sort_values("t_s")
        self.spans = spans.assign(start_s=spans.start_s - offset_s, end_s=spans.end_s - offset_s)
        self.airings = (
            airings[airings.recorded_s > 0]
            .assign(start_s=airings.start_s - offset_s)
            .dropna(subset="ad_id")
            .sort_values("start_s")
        )

    def draw(self, bgr: np.ndarray, t_s: float, scale: float, blur: bool) -> None:
        """`scale` is from the picture's pixels to the stored ones."""
        t_s += ROUNDING_S
        frame = self.frames.iloc[max(0, int(self.frames.t_s.searchsorted(t_s)) - 1)]
        if blur and frame.reason in ("skipped", "missing", "damaged"):
            bgr[:] = 0  # nobody looked for faces here
        elif blur and frame.skimmed:  # a brief visit may have gone unseen
            _blur(bgr, np.array([0, 0, *bgr.shape[1::-1]]))
        elif blur:
            self._blur(bgr, t_s, scale)
        self._draw_viewers(bgr, t_s, _around(self.faces, frame.t_s, ROUNDING_S), scale)
        begun = self.airings[self.airings.start_s <= t_s].tail(1)
        on_air = begun[t_s < begun.start_s + begun.duration_s]
        ads = zip(on_air.ad_id, on_air.name, strict=True)
        words = [f"{t_s:.1f} s", *(f"ad {a}" + f": {n}" * isinstance(n, str) for a, n in ads)]
        words += [] if frame.measured else [f"unmeasured: {frame.reason}"]
        _label(bgr, " | ".join(words), 0, 0, _BLACK)

    def _draw_viewers(self, bgr: np.ndarray, t_s: float, faces: pd.DataFrame, scale: float) -> None:
        now = self.spans[(self.spans.start_s <= t_s) & (t_s < self.spans.end_s)]
        states = dict(zip(now.viewer_id, now.state, strict=True))
        labelled = {}
        for _, row in self.seconds[self.seconds.second == int(t_s)].iterrows():
            if (state := states.get(row.viewer_id)) in _COLOURS:
                away_s = row[list(_AWAY_WORDS)].astype(float)
                is_known = state == "away" and away_s.max() > 0
                why = f": {_AWAY_WORDS[str(away_s.idxmax())]}" if is_known else ""
                text = f"{row.viewer_id.rpartition('/')[2]} {state}{why}"
                box = _head(row) if pd.isna(row.body_x) else row[BODY].to_numpy(float)
                labelled[row.viewer_id] = text, box / scale, _COLOURS[str(state)]
                if pd.notna(row.body_x) or not faces.seen[faces.viewer_id == row.viewer_id].any():
                    _box(bgr, box / scale, _COLOURS[str(state)])
        for _, row in faces[faces.seen].iterrows():
            xywh = row[BOX].to_numpy(float) / scale
            key = row.viewer_id if row.viewer_id in labelled else row.track_id
            colour = labelled.setdefault(key, ("no viewer", xywh, _GREY))[2]
            _face(bgr, xywh, row[POSE].to_numpy(float), colour)
        for text, (left, top, _, _), colour in labelled.values():
            _label(bgr, text, left, top - 2, colour)

    def _blur(self, bgr: np.ndarray, t_s: float, scale: float) -> None:
        """Cover every head that may be there: too much is better than one face too few."""
        faces, bodies, seconds = (
            _around(rows, t_s, BLUR_AROUND_S) for rows in (self.faces, self.bodies, self.seconds)
        )
        heads = [*faces[BOX].to_numpy(float), *bodies[HEAD].to_numpy(float)]
        areas = [_around_head(xywh) for xywh in heads]
        # Where a body's head was not found, it may be anywhere in the body.
        headless = bodies.head_confidence < GATE.likely_confidence
        areas += list(bodies[headless & (bodies.confidence >= GATE.likely_confidence)][BOX].values)
        for _, of_viewer in seconds.groupby("viewer_id"):  # a head moves on between two searches
            areas.append(boxes.hull([_around_head(_head(row)) for _, row in of_viewer.iterrows()]))
        for xywh in areas:
            _blur(bgr, xywh / scale)
        # Someone who keeps still may never have been found, so no part is left sharp.
        cells = np.rint(np.array(bgr.shape[1::-1]) * ROOM_CELLS / max(bgr.shape)).astype(int)
        bgr[:] = cv2.resize(boxes.resized(bgr, tuple(cells.clip(1).tolist())), bgr.shape[1::-1])


def _head(second: pd.Series) -> np.ndarray:
    return boxes.from_centres(second[["x", "y"]].to_numpy(float), np.full(2, second.head_px))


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
    catalogue = StoreState(opened.files).catalogue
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
    folder, _, name = target.rpartition("/")
    with (
        footage.opened(entry, source, "Say where it is now with --video.") as file,
        Files(folder or "/", drafts="").replacing(name) as draft,
    ):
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
    for t_s, bgr, to_stored in footage.pictures(file, entry, window, FPS):
        annotation.draw(bgr, t_s, to_stored, blur)
        yield t_s, bgr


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
