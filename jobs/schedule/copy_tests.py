"""The airings of a copy test, whose manifest names the one ad that each recording is of."""

import pandas as pd

from hpe.jobs.schedule.layout import PlacedRecording, Session
from hpe.schemas import paths

WHOLE_SECOND_S = 0.3
"""A recording this near to a whole number of seconds is of an ad of that length."""


def _row(session: Session, recording: PlacedRecording) -> dict[str, object]:
    length_s = recording.duration_s
    is_whole = round(length_s) > 0 and abs(length_s - round(length_s)) <= WHOLE_SECOND_S
    return dict(recording.ad) | {
        "spot_id": paths.digest(session.session_id, recording.recording_id),
        "source": "manifest",
        "wall_clock": False,
        "lists_all_ads": False,
        "start_s": recording.offset_s,
        "duration_s": float(round(length_s)) if is_whole else length_s,
        "from_s": recording.offset_s,
        "to_s": recording.offset_s + length_s,
        "tuned": 0,
    }


def with_stated_ads(logged: pd.DataFrame, session: Session) -> pd.DataFrame:
    """Add to the rows of `ad_breaks.logged`. A log knows better when an ad began, so it wins."""
    from_s = logged.start_s.clip(lower=logged.from_s)
    to_s = (logged.start_s + logged.duration_s).clip(upper=logged.to_s)
    rows = [
        _row(session, own)
        for own in session.recordings
        if own.ad
        and own.duration_s
        and not ((from_s < own.offset_s + own.duration_s) & (to_s > own.offset_s)).any()
    ]
    if not rows:
        return logged
    types = logged.dtypes.to_dict() | {"spot_id": "str"}  # without rows, it has no type
    stated = pd.DataFrame(rows, columns=logged.columns).astype(types)
    return pd.concat([logged.astype(types), stated], ignore_index=True)
