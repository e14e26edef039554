"""Stores whose `frames` and `faces` are written from a script, so that results are exact.

A script has a letter a second: `a` attentive, `s` or `S` turned aside, `d` down, `.` absent. Those
show no eyes. With eyes: `w` watching, `c` closed, `l` lowered, `p` at a phone, and watching with
the head turned aside (`e`) or the chin up (`u`).
"""

from datetime import datetime

import numpy as np
import pyarrow as pa

from hpe.cluster.isolation import Fault
from hpe.jobs import opening
from hpe.jobs.store.files import Files
from hpe.schemas import observations, paths
from hpe.schemas.arrow import table_of
from hpe.schemas.errors import StoreError
from hpe.schemas.rows import Description, Entry, Outcome

RATE, DAY = 5, "2026-03-01"
POSES = {"a": (0, 0), "s": (60, 0), "S": (-60, 0), "d": (0, -35)}
POSES |= {"w": (0, 0), "c": (0, 0), "l": (0, 0), "p": (0, -22), "e": (45, 0), "u": (0, 22)}
EYES = {"w": (0, 0, 0), "c": (0, -5, 1), "l": (0, -30, 0.3), "p": (0, -34, 0.4)}
EYES |= {"e": (0, 0, 0), "u": (0, 0, 0.2)}
"""The gaze's yaw and pitch, and how closed."""


def face_rows(name, script, seat, x=None, level=0, roll=0, track=None, colour=None):
    letters = np.repeat(list(script), RATE)
    t_s, letters = np.flatnonzero(letters != ".") / RATE, letters[letters != "."]
    yaw, pitch = np.reshape([POSES[letter] for letter in letters], (-1, 2)).T
    eyes = np.reshape([EYES.get(letter, (np.nan,) * 3) for letter in letters], (-1, 3))
    colours = np.zeros(observations.HISTOGRAM_SHAPE, np.uint8)
    colours[..., 2 * (seat if colour is None else colour) % 8] = 255
    return observations.Faces.of(
        len(t_s),
        t_s=t_s,
        track_id=track or seat + 1,
        xywh=(x or 200 + 80 * seat, 200, 30, 40),
        angles_deg=np.column_stack([yaw, pitch + level, np.full(len(t_s), roll)]),
        seen=True,
        confidence=1,
        motion=np.outer(np.cos(t_s), (0.3, 0)),
        face_change=0.1,
        body_change=0.1,
        colours=colours.ravel(),
        gaze_deg=eyes[:, :2] + (0, level),
        gaze_error_deg=8,
        eyes_closed=eyes[:, 2],
        eyes_readable=np.isfinite(eyes[:, 2]),
    ).to_table(name)


def add(store, name, *scripts, dark=(), start=None, level=0, **described):
    """Add one recording to a locked store. A script may be given as its rows."""
    seconds = max(len(s) if isinstance(s, str) else round(s["t_s"][-1].as_py()) for s in scripts)
    t_s = np.arange(seconds * RATE) / RATE
    lit = ~np.isin(t_s.astype(int), dark)
    frames = {
        "recording_id": [name] * len(t_s),
        "t_s": t_s,
        "duration_s": np.full(len(t_s), 1 / RATE),
        "measured": lit,
    }
    frames |= {"reason": np.where(lit, None, "dark"), "brightness": 100.0 * lit}
    frames |= {"change": 10.0 * lit, "noise": 1.0 * lit, "searched": False, "activity": None}
    frames["skimmed"] = False
    rows = [
        face_rows(name, s, seat, level=level) if isinstance(s, str) else s
        for seat, s in enumerate(scripts)
    ]
    for table, content in (
        ("frames", table_of(frames, observations.FRAMES)),
        ("faces", pa.concat_tables(rows).sort_by("t_s")),
    ):
        store.files.write_table(paths.of_recording(table, DAY, name), content)
    began = start and datetime.fromisoformat(start)
    session_id = described.get("session_id", name)
    stated = {
        "session_id": session_id,
        "household_id": session_id,
        "household_stated": True,
    } | described
    description = Description(
        recording_id=name, start_time=began, local_date=start and start[:10], **stated
    )
    outcome = Outcome(
        status="ok",
        duration_s=seconds,
        measured_s=lit.sum() / RATE,
        width=640,
        height=480,
        settings="{}",
        models="{}",
        content=repr(scripts)[:200],
        stored_bytes=dict.fromkeys(["frames", "faces"]),
    )
    store.entries[name] = Entry(
        source=f"/videos/{name}.mp4", intake_date=DAY, described=description, outcome=outcome
    )


def make(folder, *recordings):
    """Each recording is its name, its scripts, and perhaps a dict of what else `add` takes."""
    with opening.locked(Files(folder)) as store:
        for *arguments, last in recordings:
            extra = last if isinstance(last, dict) else {}
            add(store, *arguments, *([] if isinstance(last, dict) else [last]), **extra)
    return folder


class InProcess:
    """Stands in for the Dask pool where a test is about arithmetic, and has many cases."""

    def __init__(self, job):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def close(self):
        pass

    def threads(self):
        return 1

    def map(self, name, calls, ordered=False):
        for index, call in enumerate(calls):
            module, function = call.function.split(":")
            try:
                result = getattr(__import__(module, fromlist=[function]), function)(*call.arguments)
            except StoreError as error:
                result = Fault("raised", f"StoreError: {error}", "", ("StoreError", "HpeError"))
            yield index, result
