"""Draw a random sample of viewers during ads, and play each for a coder."""

import io
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from hpe import boxes
from hpe.jobs.commands import footage
from hpe.jobs.schedule import layout
from hpe.jobs.store import reviewed
from hpe.jobs.store.reviewed import CLIP_S, Clip
from hpe.jobs.store.state import StoreState
from hpe.schemas.errors import InputError
from hpe.schemas.rows import Entry

DRAWN_AT_A_TIME = 40
FPS, HEIGHT_PX, CLOSE_UP_HEADS = 8, 400, 3
_MARKED, _OTHERS = (0, 215, 255), (235, 235, 235)


def _stretches(state: StoreState) -> pd.DataFrame:
    """Return the last four weeks' airings, or in a store without any, its sessions."""
    dates, parts = state.index.recent_dates(), []
    for date in dates:
        rows = state.frame(
            "airings",
            [date],
            "session_id",
            "start_s",
            "duration_s",
            "present_s",
            "weight",
            "reason",
        )
        rows = rows[rows.reason.isna() & (rows.present_s >= CLIP_S)]
        parts.append(rows.assign(date=date, amount=rows.weight * rows.present_s))
    if any(map(len, parts)):
        return pd.concat(parts, ignore_index=True)
    rows = state.sessions(dates)
    return rows.assign(start_s=0, amount=rows.weight * rows.measured_s * rows.viewers)


def _viewers_during(
    viewers: pd.DataFrame, session: layout.Session, from_s: float, to_s: float
) -> pd.DataFrame:
    """Return each second at which a clip of one viewer could begin."""
    offsets_s = {part.recording_id: part.offset_s for part in session.recordings}
    t_s = viewers.second + viewers.recording_id.map(offsets_s).astype(float)
    rows = viewers[
        (t_s >= from_s - 0.5) & (t_s + CLIP_S <= to_s + 0.5) & (viewers.present_s >= 0.5)
    ]
    lengths_s = {part.recording_id: part.duration_s for part in session.recordings}
    return rows[rows.second + CLIP_S <= rows.recording_id.map(lengths_s).astype(float) + 0.5]


def draw(state: StoreState, known: list[Clip]) -> list[Clip]:
    """Each moment of viewing is as likely as its weight, so the sample's rate is the report's."""
    rng, stretches = np.random.default_rng(), _stretches(state)
    stretches = stretches[stretches.amount > 0]
    taken = {clip.key for clip in known}
    found: list[Clip] = []
    for _ in range(5):  # some footage may be gone
        if len(found) >= DRAWN_AT_A_TIME / 2 or stretches.empty:
            break
        drawn = stretches.sample(DRAWN_AT_A_TIME, replace=True, weights="amount", random_state=rng)
        for date, rows in drawn.groupby("date"):
            names = set(rows.session_id)
            entries = [
                e for e in state.catalogue.read(str(date)) if e.described.session_id in names
            ]
            sessions = {session.session_id: session for session in layout.sessions(entries)}
            sources = {entry.described.recording_id: entry.source for entry in entries}
            viewers = reviewed.viewer_seconds(state.files, str(date), list(sources))
            for name, start_s, length_s in rows[["session_id", "start_s", "duration_s"]].to_numpy():
                during = _viewers_during(viewers, sessions[name], start_s, start_s + length_s)
                for row in during.sample(min(1, len(during)), random_state=rng).to_dict("records"):
                    place = (
                        row[column] for column in ("recording_id", "second", "x", "y", "head_px")
                    )
                    clip = Clip(sessions[name].household_id, *place)
                    if not footage.is_there(sources[clip.recording_id]):
                        stretches = stretches[stretches.session_id != name]
                    elif clip.key not in taken:
                        taken.add(clip.key)
                        found.append(clip)
    first = max((clip.number + 1 for clip in known), default=0)
    numbers = (first + rng.permutation(len(found))).tolist()
    return [replace(clip, number=number) for clip, number in zip(found, numbers, strict=True)]


def played(state: StoreState, entry: Entry, clip: Clip) -> bytes:
    """Return an animated WebP of the room beside a close-up. Everyone who was counted has a mark,
    so that a coder can see who was missed, and nothing shows who was taken to be watching."""
    date = min(state.catalogue.table.dates_with([("recording_id", clip.recording_id)]))
    viewers = reviewed.viewer_seconds(state.files, date, [clip.recording_id])
    heads = viewers[viewers.second == clip.second][["x", "y", "head_px"]].to_numpy(float)
    marks = [(head, _OTHERS) for head in heads] + [((clip.x, clip.y, clip.head_px), _MARKED)]
    window, frames = (clip.second, clip.second + CLIP_S), []
    with footage.opened(entry, entry.source) as file:
        for _, bgr, to_stored in footage.pictures(file, entry, window, FPS):
            around = boxes.from_centres(
                np.array([clip.x, clip.y]), np.full(2, CLOSE_UP_HEADS * clip.head_px)
            )
            close = boxes.crop(bgr, around / to_stored, (HEIGHT_PX, HEIGHT_PX))
            room = boxes.resized(bgr, (round(bgr.shape[1] * HEIGHT_PX / len(bgr)), HEIGHT_PX))
            for head, colour in marks:
                x, y, side = (np.array(head) * HEIGHT_PX / len(bgr) / to_stored).round().astype(int)
                cv2.circle(
                    room,
                    (x, y),
                    int(0.9 * side) + 3,
                    colour,
                    1 + 2 * (colour == _MARKED),
                    cv2.LINE_AA,
                )
            lift = 255 / max(np.quantile(close[::8, ::8], 0.98), 64)
            both = np.hstack([room, cv2.convertScaleAbs(close, alpha=lift)])
            frames.append(Image.fromarray(cv2.cvtColor(both, cv2.COLOR_BGR2RGB)))
    if not frames:
        raise InputError(f"{clip.recording_id!r} has no picture at {clip.second} s.")
    content, each_ms = io.BytesIO(), 1000 * CLIP_S // len(frames)
    frames[0].save(
        content, "WEBP", save_all=True, append_images=frames[1:], duration=each_ms, method=0, kmax=1
    )
    return content.getvalue()
