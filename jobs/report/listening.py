"""What the report says of the sound: how far off the clocks were, and which ads were not heard."""

from typing import Any

from hpe.jobs.report.figures import Analysis

MAX_ROWS = 15


def section(analysis: Analysis) -> dict[str, Any] | None:
    """Return what `listening.html` shows, or None if no session was listened to."""
    clocks = analysis.clocks
    if clocks.empty:
        return None
    fitted = clocks.dropna(subset="correction_s")
    wrong = fitted[(fitted.correction_s != 0) | (fitted.drift_s_per_h != 0)]
    names = analysis.ads.set_index("ad_id").name
    unheard = analysis.unheard_ads.assign(name=lambda rows: rows.ad_id.map(names).fillna(""))
    return {
        "sessions": clocks.sessions.sum(),
        "silent": clocks.silent.sum(),
        "fitted": fitted.sessions.sum(),
        "wrong": wrong.sessions.sum(),
        "clocks": wrong[:MAX_ROWS].to_dict("records"),
        "more_clocks": wrong.sessions[MAX_ROWS:].sum(),
        "airings": dict(zip(analysis.heard.kind, analysis.heard.airings, strict=True)),
        "unheard": unheard[:MAX_ROWS].to_dict("records"),
        "more_unheard": len(unheard[MAX_ROWS:]),
    }
