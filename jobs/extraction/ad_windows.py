"""The stretches of each recording that `--ads-only` decodes."""

import math

from hpe.jobs.extraction.task import Windows, merged
from hpe.jobs.schedule.layout import Session
from hpe.jobs.schedule.matching import Matcher
from hpe.jobs.schedule.session_sound import SessionSound
from hpe.jobs.store.logs import Logs
from hpe.schemas.settings import Ads

PROGRAMME_SHARE = 0.04
"""Of a break's length, on each side of it; never more than the setting `programme_s`."""
MIN_PROGRAMME_S = 5.0


def needed(sessions: list[Session], logs: Logs, settings: Ads, listens: bool) -> dict[str, Windows]:
    """A recording that is left out is decoded whole."""
    matcher = Matcher(logs)
    windows: dict[str, Windows] = {}
    for session in sessions:
        if session.placed_until_s < math.inf:
            continue
        matches = matcher(matcher.with_clock(session), session.possible_s)
        matches = matches[matcher.during(matches, session.possible_s)]
        sound = session.sound or SessionSound()
        if listens and not len(matches) and len(sound.listened) < len(session.recordings):
            continue  # with neither a log nor sound, nothing says where the ads are
        shown = list(zip(*matcher.shown(matches), strict=True))
        shown += [(heard.from_s, heard.to_s) for heard in sound.heard]
        breaks = merged([[start, end + settings.break_gap_s] for start, end in shown])
        padded = [_padded(start, end - settings.break_gap_s, settings) for start, end in breaks]
        for recording in session.recordings:
            own = (
                [max(0.0, start - recording.offset_s), end - recording.offset_s]
                for start, end in padded
            )
            windows[recording.recording_id] = merged([window for window in own if window[1] > 0])
    return windows


def _padded(start_s: float, end_s: float, settings: Ads) -> tuple[float, float]:
    margin_s = max(MIN_PROGRAMME_S, min(settings.programme_s, PROGRAMME_SHARE * (end_s - start_s)))
    return float(math.floor(start_s - margin_s)), float(math.ceil(end_s + margin_s))
