"""Say whom the rows of a new ad log are for, and which sessions they can reach."""

from collections.abc import Callable

import pandas as pd

from hpe.jobs.inputs.ad_log import AdLog
from hpe.jobs.inputs.cells import MAX_ROWS
from hpe.jobs.schedule.layout import Session
from hpe.jobs.store import links, logs
from hpe.jobs.store.state import State
from hpe.schemas.errors import InputError
from hpe.schemas.rows import AUDIENCES, EVERYONE, ID_AUDIENCES


def reachable_dates(state: State, rows: pd.DataFrame, is_for_whole_store: bool) -> set[str]:
    """Return the dates of the sessions that a log's rows could be about."""
    names_no_session = ~rows.wall_clock & ~rows.audience_kind.isin(ID_AUDIENCES)
    if is_for_whole_store and names_no_session.any():
        timed = [date for date, own in state.ad_log.partitions.items() if own.period]
        if len(timed) > 1 and rows.audience_kind[names_no_session].ne("household_id").any():
            raise InputError(
                "The ad log gives offsets and names no recording, so it would overrule the stored "
                "logs in every session of every night. Name each row's recording or session, or "
                "give dates and times."
            )
        return set(state.catalogue.dates)
    return links.session_dates(state, logs.airtime_of(rows), logs.ids_named(rows))


def addressed(
    log: AdLog, tuning: pd.DataFrame | None, scope: list[Session], channel_key: Callable[[str], str]
) -> pd.DataFrame:
    """Return the rows to store. `scope` is the sessions that a row is about if it names none."""
    rows = log.rows
    is_for_everyone = (rows.audience_kind == EVERYONE).all()
    if is_for_everyone:
        _refuse_unnamed_audience(log, scope)
    if not rows.wall_clock.any():
        return _bound_to_sessions(log.name, rows, scope, channel_key)
    channels = {
        channel_key(recording.channel)
        for s in scope
        for recording in s.recordings
        if recording.channel
    }
    channels |= set() if tuning is None else set(map(channel_key, tuning.channel.unique()))
    if len(channels) > 1 and is_for_everyone:
        raise InputError(
            f"{log.name} has no channel column, and the homes watched {len(channels)} "
            "channels. Add one, to say who was shown its ads."
        )
    return rows


def _refuse_unnamed_audience(log: AdLog, scope: list[Session]) -> None:
    """A column of homes under a heading of its own would otherwise show every ad to everyone."""
    for kind in AUDIENCES if len(scope) > 1 else ():
        known = {name for session in scope for name in session.names(kind)}
        for heading, values in log.unused.items():
            if 2 * len(values & known) > len(values):
                raise InputError(
                    f"{log.name}, column {heading!r}: its values look like {kind}, and no column "
                    "says who was shown the ads. Rename it, or map it under [inputs.ad_columns] in "
                    "the settings. If every session saw every ad, remove it."
                )


def _bound_to_sessions(
    name: str, rows: pd.DataFrame, scope: list[Session], channel_key: Callable[[str], str]
) -> pd.DataFrame:
    """An offset means something in one session only, so it must not reach later nights' too."""
    audiences = pd.DataFrame(
        {
            (kind, audience, session.session_id)
            for session in scope
            for kind, audience in (
                (EVERYONE, ""),
                ("household_id", session.household_id),
                *(
                    ("channel", channel_key(recording.channel))
                    for recording in session.recordings
                    if recording.channel
                ),
            )
        },
        columns=["audience_kind", "key", "session"],
        dtype="str",
    )
    key = rows.audience.where(rows.audience_kind != "channel", rows.audience.map(channel_key))
    keyed = rows.assign(key=key)
    on = ["audience_kind", "key"]
    counts = keyed[on].merge(audiences.value_counts(on).reset_index(), on=on)
    several = counts[(counts.audience_kind == "household_id") & (counts["count"] > 1)]
    if len(several):
        raise InputError(
            f"{name} gives offsets for the household {several.key.iloc[0]!r}, which has "
            f"{several['count'].iloc[0]} sessions. Name the session or the recording, or give "
            "wall-clock times."
        )
    if counts["count"].sum() > MAX_ROWS:
        raise InputError(
            f"{name} gives offsets for every session, which makes more than {MAX_ROWS:,} airings. "
            "Name each row's session or recording, or give wall-clock times."
        )
    bound = keyed.merge(audiences, how="left", on=on)
    return bound.assign(
        audience_kind=bound.audience_kind.where(bound.session.isna(), "session_id"),
        audience=bound.session.fillna(bound.audience),
    )
