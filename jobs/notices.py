"""What a run tells its operator of the choices that it made, and of what it heard."""

import logging
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

import pandas as pd
import pyarrow as pa

from hpe.jobs.inputs.creatives import CreativeFolder
from hpe.jobs.inputs.run_inputs import RunInputs
from hpe.jobs.metrics import coverage
from hpe.jobs.planning import Plan
from hpe.jobs.schedule.hearing import AMBIGUOUS, DISPLACED
from hpe.jobs.stages.tasks import Task
from hpe.jobs.store import configuration
from hpe.jobs.store.catalogue import Catalogue, Entries, household_key
from hpe.jobs.store.creatives import Register
from hpe.jobs.store.files import Files
from hpe.schemas import paths, tables
from hpe.schemas.arrow import as_frame
from hpe.schemas.settings import Settings

log = logging.getLogger("hpe")

MAX_NAMES = 5
MAX_WEIGHT_RATIO = 50

log = logging.getLogger("hpe")

MAX_CREATIVES_NAMED = 20
_NEEDED = "ad_id", "session_id", "start_s", "source", "heard_s", "cut_short", "twins", "reason"
_AIRINGS = pa.schema(map(tables.AIRINGS.field, _NEEDED))


def tell(what: str, names: Iterable[str], level: int = logging.INFO, most: int = MAX_NAMES) -> None:
    every = [re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", name) for name in names]
    if every:
        more = f", and {len(every) - most:,} more" * (len(every) > most)
        log.log(level, "%s: %s%s", what, ", ".join(every[:most]), more)


def of_plan(inputs: RunInputs, plan: Plan) -> None:
    intake = plan.intake
    ranges = [d.weights for d in plan.state.catalogue.table.partitions.values()]
    if ranges and (low := max(r[0] for r in ranges)) > MAX_WEIGHT_RATIO * min(r[1] for r in ranges):
        log.warning(
            "Some dates' homes all weigh %g or more, and others' hardly count beside them. Run "
            "again with manifests whose weights are on one scale.",
            low,
        )
    tell("No weight is given, so these homes keep their stored one", plan.reweighted)
    remaining = plan.state.catalogue.table.dates_by_key(map(household_key, intake.left_homes))
    tell(
        "These homes gave a recording to another and keep the rest (to rename a home, list all of "
        "its recordings by recording_id)",
        sorted(home for _, home in remaining),
        logging.WARNING,
    )
    if inputs.ads:
        counts = ", ".join(f"{count:,} {what}" for what, count in inputs.ads.counts.items())
        log.info("%s: %s", inputs.ads.name, counts)
    by_extension = defaultdict(list)
    for path in inputs.listing.passed_over if inputs.listing else []:
        by_extension[posixpath.splitext(path)[1].lower()].append(path)
    for alike in by_extension.values():
        tell("Passed over, as not named like a video", alike)
    tell("Passed over, as a copy", (f"{path} of {name}" for path, name in intake.copies.items()))
    if intake.forgotten:
        log.info("Passed over, because their household was forgotten: %d", len(intake.forgotten))
    listed_as = {name: item.described.recording_id for name, item in intake.listed.items()}
    tell("Kept under another id", (f"{n} as {i}" for i, n in listed_as.items() if n != i))
    described = (entry.described for entry in intake.entries.values())
    sessions = {
        description.session_id: description.session_name
        for description in described
        if description.session_name
    }
    tell(
        "A session of its own, since an earlier one has its name",
        (f"{name} as {own_id}" for own_id, name in sessions.items() if name != own_id),
    )


def of_settings(earlier: Settings, now: Settings, is_first_run: bool) -> None:
    changed = configuration.differences(earlier, now)
    for name, (old, new) in {} if is_first_run else changed.items():
        log.warning("The setting %s was %s and is now %s.", name, old, new)
    chosen = configuration.differences(Settings(), now)
    kept = [f"{name} = {value}" for name, (_, value) in chosen.items() if name not in changed]
    if kept:
        log.info("Settings that the store remembers: %s", ", ".join(kept))


def of_extraction(tasks: list[Task], entries: Entries) -> None:
    done = {task.recording_id: entries[task.recording_id] for task in tasks}
    tell(
        "Turned upright, going by the faces (a manifest's rotation_deg settles it)",
        (
            f"{name} by {entry.outcome.rotation_deg} degrees"
            for name, entry in done.items()
            if entry.outcome.rotation_deg and entry.described.stated_rotation_deg is None
        ),
    )
    outcomes = [entry.outcome for entry in entries.values() if entry.outcome.has_rows]
    counts = Counter(outcome.content for outcome in outcomes)
    tell(
        "Counted, though another recording has the very same footage",
        (name for name, entry in done.items() if counts[entry.outcome.content] > 1),
        logging.WARNING,
    )


def of_recipes(catalogue: Catalogue) -> None:
    recipes = catalogue.recipes()
    if len(recipes) > 1:
        log.warning(
            "This store mixes %d sets of extraction settings or models (%s recordings), and the "
            "figures pool them. `hpe status` lists them; run on the older recordings to redo them.",
            len(recipes),
            " and ".join(f"{recipe['recordings']:,}" for recipe in recipes),
        )


def of_unlogged_channels(sessions: pd.DataFrame) -> None:
    """`sessions` has the rows of that table for this run's dates."""
    homes = sessions.groupby("unlogged_channels").household_id.nunique()
    tell(
        "No ad log covers these channels, so no logged ad counts while a home shows them (if a "
        "log has another name for one, add it under [ads.channel_aliases] in the settings)",
        (f"{name} ({n:,} home{'s' * (n > 1)})" for name, n in homes.nlargest(len(homes)).items()),
        logging.WARNING,
    )


def of_dayparts(airings: pd.DataFrame) -> None:
    """`airings` has the rows of that table for this run's dates."""
    if count := int((airings.start_time.notna() & airings.daypart.isna()).sum()):
        log.warning(
            "%s airings have no daypart, since their times were stored without a time zone. Give "
            "--timezone, or their manifest and log again.",
            f"{count:,}",
        )


def of_cameras(sessions: pd.DataFrame) -> None:
    """`sessions` has the rows of that table for this run's dates."""
    for what, flags in coverage.misplaced_cameras(sessions).items():
        tell(
            f"The {what}, going by where viewers look (check with `hpe overlay`, and if so, "
            "state the manifest's camera_above_m)",
            flags.index[flags],
            logging.WARNING,
        )


def of_creatives(folder: CreativeFolder, register: Register) -> None:
    log.info("Creatives: %s", f"{len(folder.files):,}")
    tell("Passed over, as not named like a creative", folder.passed_over)
    tell("In the table of creatives, with no file", sorted(folder.labels.keys() - register.printed))
    trimmed = (
        f"{ad_id} ({printed.trimmed_s[0]:g} s before an ad of {printed.duration_s:g} s, and "
        f"{printed.trimmed_s[1]:g} s after)"
        for ad_id, printed in register.printed.items()
        if max(printed.trimmed_s) >= 1
    )
    tell("Trimmed from masters", trimmed, most=MAX_CREATIVES_NAMED)
    tell(
        "Duplicate creatives, whose airings only a log can tell apart (keep one of each pair)",
        (f"{first} and {second}" for first, second in register.duplicates or ()),
        logging.WARNING,
        most=MAX_CREATIVES_NAMED,
    )


def of_gone_creatives(recording_ids: list[str]) -> None:
    what = "Not searched for these creatives, as their files are gone or have changed"
    tell(what, recording_ids, logging.WARNING)


def of_listening(files: Files, sessions: pd.DataFrame, dates: list[str]) -> None:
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
            f"{session['session_id']} by {session['clock_correction_s']:+.1f} s"
            + f" and {session['clock_drift_s_per_h']:+.1f} s an hour"
            * bool(session["clock_drift_s_per_h"])
            for session in wrong.to_dict("records")
        ),
        logging.WARNING,
        MAX_CREATIVES_NAMED,
    )
    unheard = airings[airings.heard_s == 0]
    for what, rows in {
        "Logged and counted, but not heard though the sound was good": unheard[
            unheard.reason.isna()
        ],
        "Logged and not counted, as another ad was heard": airings[airings.reason == DISPLACED],
    }.items():
        tell(what, _places(rows, rows.ad_id), logging.WARNING, MAX_CREATIVES_NAMED)
    unsure = airings[airings.ad_id < airings.twins]  # each creative that it fits has a row
    what = "Not counted, as the part heard fits several creatives"
    tell(what, _places(unsure, unsure.ad_id + " or " + unsure.twins), logging.WARNING)


def _places(airings: pd.DataFrame, ads: pd.Series) -> list[str]:
    each = zip(ads, airings.session_id, airings.start_s, strict=True)
    return [f"{ad} in {session} at {start_s:.0f} s" for ad, session, start_s in each]
