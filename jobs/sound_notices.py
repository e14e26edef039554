"""What a run tells its operator of the creatives, of what was heard, and of the clocks."""

import logging

import pandas as pd
import pyarrow as pa

from hpe.jobs.inputs.creatives import CreativeFolder
from hpe.jobs.metrics import coverage
from hpe.jobs.notices import tell
from hpe.jobs.schedule.hearing import AMBIGUOUS, DISPLACED
from hpe.jobs.store.creatives import Register
from hpe.jobs.store.files import Files
from hpe.schemas import paths, tables
from hpe.schemas.arrow import as_frame

log = logging.getLogger("hpe")

MAX_NAMES = 20
_NEEDED = "ad_id", "session_id", "start_s", "source", "heard_s", "cut_short", "twins", "reason"
_AIRINGS = pa.schema(map(tables.AIRINGS.field, _NEEDED))


def of_creatives(folder: CreativeFolder, register: Register) -> None:
    log.info("Creatives: %s", f"{len(folder.files):,}")
    tell("Passed over, as not named like a creative", folder.passed_over)
    tell("In the table of creatives, with no file", sorted(folder.labels.keys() - register.printed))
    tell(
        "Duplicate creatives, whose airings only a log can tell apart (keep one of each pair)",
        (f"{first} and {second}" for first, second in register.duplicates or ()),
        logging.WARNING,
        most=MAX_NAMES,
    )


def of_gone(recording_ids: list[str]) -> None:
    what = "Not searched for these creatives, as their files are gone or have changed"
    tell(what, recording_ids, logging.WARNING)


def of_dates(files: Files, sessions: pd.DataFrame, dates: list[str]) -> None:
    """`sessions` has the rows of that table for these dates."""
    listened = sessions[sessions.audible_s.notna()]
    if listened.empty:
        return
    airings = pd.concat(
        as_frame(files.read_table(paths.of_date("airings", date), _AIRINGS)) for date in dates
    )
    heard = airings[airings.source.isin(["sound", "both"]) & (airings.reason != AMBIGUOUS)]
    counts = len(heard), (heard.source == "both").sum(), heard.cut_short.eq(True).sum()
    log.info("Airings heard: %d, of which %d are in a log too, and %d were cut short.", *counts)
    tell("No sound, so any log stands as it is", listened.session_id[listened.audible_s == 0])
    if right := (listened.clock_ads.notna() & ~coverage.has_wrong_clock(listened)).sum():
        log.info("Clocks that the ads heard show to be right: %d", right)
    wrong = listened[coverage.has_wrong_clock(listened)]
    wrong = wrong.sort_values("clock_correction_s", key=abs, ascending=False)
    tell(
        "Clocks corrected by the ads heard",
        (
            f"{own['session_id']} by {own['clock_correction_s']:+.1f} s"
            + f" and {own['clock_drift_s_per_h']:+.1f} s an hour" * bool(own["clock_drift_s_per_h"])
            for own in wrong.to_dict("records")
        ),
        logging.WARNING,
        MAX_NAMES,
    )
    unheard = airings[airings.heard_s == 0]
    for what, rows in {
        "Logged and counted, but not heard though the sound was good": unheard[
            unheard.reason.isna()
        ],
        "Logged and not counted, as another ad was heard": airings[airings.reason == DISPLACED],
    }.items():
        tell(what, _places(rows, rows.ad_id), logging.WARNING, MAX_NAMES)
    unsure = airings[airings.ad_id < airings.twins]  # each creative that it fits has a row
    what = "Not counted, as the part heard fits several creatives"
    tell(what, _places(unsure, unsure.ad_id + " or " + unsure.twins), logging.WARNING)


def _places(airings: pd.DataFrame, ads: pd.Series) -> list[str]:
    each = zip(ads, airings.session_id, airings.start_s, strict=True)
    return [f"{ad} in {session} at {start_s:.0f} s" for ad, session, start_s in each]
