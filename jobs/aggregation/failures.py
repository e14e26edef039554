"""A session that cannot be aggregated fails alone, and keeps any results that it had."""

from datetime import UTC, datetime

from hpe.jobs.aggregation import uncounted
from hpe.jobs.schedule.layout import Session
from hpe.jobs.schedule.matching import Matcher
from hpe.jobs.store import derived
from hpe.jobs.store.state import State
from hpe.schemas import tables
from hpe.schemas.arrow import Columns, table_of
from hpe.schemas.errors import LostFileError
from hpe.schemas.rows import FailedSession


def stand_in(
    state: State, session: Session, matcher: Matcher, cause: str, is_program_fault: bool
) -> tuple[derived.Rows, FailedSession]:
    """Return the session's earlier rows, or else rows that show what was left out."""
    rows = _earlier_rows(state, session)
    failure = FailedSession(
        session.session_id, session.household_id, session.date, cause, bool(rows), is_program_fault
    )
    if not rows:
        began = None if session.start_s is None else datetime.fromtimestamp(session.start_s, UTC)
        summary: Columns = dict.fromkeys(tables.SESSIONS.names, 0)
        summary |= {"start_time": began, "face_px": None, "gaze_offset_deg": None}
        summary |= {"duration_s": [session.duration_s], "lost_s": session.duration_s}
        summary |= session.schedule_columns | session.sound_columns
        for name in ("session_id", "household_id", "household_stated", "weight"):
            summary[name] = getattr(session, name)
        rows["sessions"] = table_of(summary, tables.SESSIONS)
        rows["airings"] = uncounted.of_failed_session(matcher, session)
    return rows, failure


def _earlier_rows(state: State, session: Session) -> derived.Rows:
    """They stand unless a manifest has since given them to another home or session."""
    try:
        rows = derived.rows_of_session(state, session.date, session.session_id)
    except LostFileError:
        return {}
    summary = rows["sessions"].to_pylist()
    if not (summary and summary[0]["measured_s"]):
        return {}
    counted = set(rows["tracks"]["recording_id"].to_pylist())
    unmoved = counted <= {recording.recording_id for recording in session.recordings}
    return rows if unmoved and summary[0]["household_id"] == session.household_id else {}
