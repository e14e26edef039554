"""What the page shows of the panel, and of one home."""

from typing import Any

import cv2
import numpy as np
import pandas as pd

from hpe.jobs.commands import footage
from hpe.jobs.metrics import coverage
from hpe.jobs.store import catalogue, derived, reviewed
from hpe.jobs.store.state import StoreState
from hpe.schemas import observations, paths, zones
from hpe.schemas.arrow import as_frame
from hpe.schemas.errors import InputError
from hpe.schemas.rows import Entry

GOOD_FACE_PX, DIM_LEVEL = 32, 45
MAX_RECORDINGS = 200
_WHY = {
    "motionless": "picture",
    "screen": "on a screen",
    "reflection": "reflection",
    "ignored": "in a zone",
    "doubtful": "doubtful",
}


def panel(state: StoreState) -> dict[str, Any]:
    """Return the last four weeks' hours of each home, with the worst homes first."""
    dates = state.index.recent_dates()
    sessions = state.sessions(dates)
    failed = [session.household_id for session in derived.failed_sessions(state.files)]
    homes = coverage.homes(sessions, failed)
    by_day = sessions.groupby(["household_id", "date"])[["measured_s", "duration_s"]].sum() / 3600
    hours = dict(zip(by_day.index, by_day.to_numpy().tolist(), strict=True))
    days = pd.date_range(dates[0], dates[-1]).strftime("%Y-%m-%d").tolist() if dates else []
    rows = [
        {
            "home": home,
            "problems": problems.split(", ") if problems else [],
            "hours": [hours.get((home, day)) for day in days],
        }
        for home, problems in zip(homes.household_id, homes.problems.fillna(""), strict=True)
    ]
    rows.sort(key=lambda row: (coverage.STOPPED not in row["problems"], -len(row["problems"])))
    counts = coverage.in_tabulation(sessions).set_index("date").homes
    return {"days": days, "homes": rows, "counted": counts.reindex(days, fill_value=0).tolist()}


def entry_of(state: StoreState, recording_id: str) -> Entry:
    entry = state.catalogue.get(recording_id)
    if entry is None or not entry.outcome.has_rows:
        raise InputError(f"The store has no measured recording {recording_id!r}.")
    return entry


def _rows(state: StoreState, table: str, entry: Entry) -> pd.DataFrame:
    path = paths.of_recording(table, entry.intake_date, entry.described.recording_id)
    return as_frame(state.files.read_table(path, observations.BY_RECORDING[table]))


def _verdicts(sessions: pd.DataFrame, brightness: float) -> list[tuple[str, bool, str]]:
    """Return each subject, whether it is in order, and a sentence."""
    face_px, offset_deg = sessions.face_px.median(), sessions.gaze_offset_deg.median()
    dark = sessions.dark_s.sum() / max(sessions.duration_s.sum(), 1)
    if np.isnan(face_px):
        faces = False, "No face has been seen. Point the camera at the seats."
    elif face_px < GOOD_FACE_PX:
        advice = "Move the camera nearer, zoom in, or raise its resolution."
        faces = False, f"Faces are {face_px:.0f} px high, too small to read eyes well. {advice}"
    else:
        faces = True, f"Faces are {face_px:.0f} px high, which is enough."
    if dark > coverage.MAX_DARK_SHARE:
        light = False, f"It is dark or covered for {dark:.0%} of the time. Turn on its infrared."
    elif brightness < DIM_LEVEL:
        light = False, "The room is dim, so eyes are harder to read. A lamp would help."
    else:
        light = True, "The room is light enough."
    if np.isnan(offset_deg):
        height = False, "Nobody has looked ahead for long enough to tell."
    elif abs(offset_deg) > coverage.MAX_GAZE_OFFSET_DEG:
        where = f"{abs(offset_deg):.0f}° {'above' if offset_deg > 0 else 'below'} the stated screen"
        height = False, f"Viewers look {where}. If that is where it is, state camera_above_m."
    else:
        height = True, "Viewers look where the screen is taken to be."
    return [("Face size", *faces), ("Light", *light), ("Height", *height)]


def home(state: StoreState, household_id: str) -> dict[str, Any]:
    dates = sorted(state.catalogue.table.dates_with([catalogue.household_key(household_id)]))[-14:]
    stored = (entry for date in dates for entry in state.catalogue.read(date))
    entries = [e for e in stored if e.described.household_id == household_id and e.outcome.has_rows]
    if not entries:
        raise InputError(f"The store has no measured recording of the home {household_id!r}.")
    entries = sorted(entries, key=lambda e: e.described.start_s or 0)[::-1][:MAX_RECORDINGS]
    sessions = state.frame("sessions", [date for date in dates if date in state.index.derived])
    brightness = _rows(state, "frames", entries[0]).query("measured").brightness.median()
    drawn = reviewed.Reviewed(state.files).zones().get(household_id, "")
    return {
        "recordings": [(e.described.recording_id, e.outcome.duration_s) for e in entries],
        "verdicts": _verdicts(sessions[sessions.household_id == household_id], brightness),
        "zones": zones.parse(drawn),
        "manifest_zones": zones.parse(entries[0].described.ignore or ""),
        "is_applied": drawn == state.index.drawn_zones.get(household_id, ""),
    }


def people_at(state: StoreState, entry: Entry, second: int) -> list[dict[str, Any]]:
    """Return the heads of those who were counted and set aside, as shares of the picture."""
    name = entry.described.recording_id
    size = np.array([entry.outcome.width, entry.outcome.height] * 2)
    date = min(state.catalogue.table.dates_with([("recording_id", name)]))
    viewers = reviewed.viewer_seconds(state.files, date, [name]).query("second == @second")
    found = [
        ("counted", (x - side / 2, y - side / 2, side, side))
        for x, y, side in viewers[["x", "y", "head_px"]].to_numpy(float)
    ]
    tracks = state.frame("tracks", [date] * (date in state.index.derived))
    faces = _rows(state, "faces", entry).query("seen and @second <= t_s < @second + 1")
    aside = faces.drop_duplicates("track_id").merge(tracks.dropna(subset="reason"))
    found += zip(aside.reason.map(_WHY), aside[["x", "y", "w", "h"]].to_numpy(float), strict=True)
    return [{"label": label, "xywh": np.divide(xywh, size).tolist()} for label, xywh in found]


def picture(entry: Entry, second: int) -> bytes:
    with footage.opened(entry, entry.source) as file:
        for t_s, bgr, _ in footage.pictures(file, entry, (second, second + 1), 2, 1280):
            if t_s >= second + 0.4:
                return cv2.imencode(".jpg", bgr)[1].tobytes()
    raise InputError(f"The recording has no picture at {second} s.")
