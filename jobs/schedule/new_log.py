"""Take in a new ad log: say whom its rows are for, and refuse one that matches nothing."""

from dataclasses import replace
from datetime import UTC, datetime

import pandas as pd

from hpe.jobs.inputs.ad_log import AdLog
from hpe.jobs.inputs.cells import MAX_ROWS
from hpe.jobs.inputs.run_inputs import RunInputs
from hpe.jobs.schedule.layout import UNKNOWN_LENGTH_S, Session
from hpe.jobs.schedule.matching import Matcher
from hpe.jobs.store.logs import Logs
from hpe.schemas.errors import InputError
from hpe.schemas.rows import AUDIENCES, EVERYONE, Entry, dated_id


def with_stored_ids(log: AdLog, meant: dict[str, list[Entry]]) -> AdLog:
    """A log names recordings as the manifest does, which after a move or a reused file name is not
    as the store does."""
    rows = log.rows.copy()
    for kind in ("recording_id", "session_id"):
        own, ids = rows.audience_kind == kind, {}
        for name in sorted(set(rows.audience[own]) & meant.keys()):
            described = [entry.described for entry in meant[name]]
            found = [d.recording_id for d in described if getattr(d, kind) == d.recording_id]
            if len(found) > 1:
                raise InputError(
                    f"{log.name} names {name!r}, which could be any of {len(found)} nights. Give "
                    f"the log with that night's manifest, or name one, such as "
                    f"{dated_id(name, described[0]) or found[-1]!r}."
                )
            ids[name] = found[0] if found else name
        rows.loc[own, "audience"] = [ids.get(name, name) for name in rows.audience[own]]
    return replace(log, rows=rows)


def with_given(logs: Logs, given: RunInputs, scope: list[Session], today: str) -> Logs:
    """`scope` is the sessions of the run, which a log of offsets is about if it names none."""
    if given.tuning is not None:
        logs = logs.with_tuning(given.tuning)
    if given.ads is None:
        return logs
    rows = given.ads.rows
    if (rows.audience_kind == EVERYONE).all():
        _refuse_unnamed_audience(given.ads, scope)
    if not rows.wall_clock.any():
        return logs.with_ads(_bound(given.ads.name, rows, scope), today)
    channels = {part.channel.casefold() for s in scope for part in s.parts if part.channel}
    channels |= set() if given.tuning is None else set(given.tuning.channel.str.casefold())
    if len(channels) > 1 and (rows.audience_kind == EVERYONE).all():
        raise InputError(
            f"{given.ads.name} has no channel column, and the homes watched {len(channels)} "
            "channels. Add one, to say who was shown its ads."
        )
    return logs.with_ads(rows, today)


def _refuse_unnamed_audience(log: AdLog, scope: list[Session]) -> None:
    """A column of homes under a heading of its own would otherwise show every ad to everyone."""
    for kind in AUDIENCES if len(scope) > 1 else ():
        known = {name for session in scope for name in _names(session, kind)}
        for heading, values in log.unused.items():
            if 2 * len(values & known) > len(values):
                raise InputError(
                    f"{log.name}, column {heading!r}: its values look like {kind}, and no column "
                    "says who was shown the ads. Rename it, or map it under [inputs.ad_columns] in "
                    "the settings. If every session saw every ad, remove it."
                )


def _bound(name: str, rows: pd.DataFrame, scope: list[Session]) -> pd.DataFrame:
    """An offset means something in one session only, so it must not reach later nights' too."""
    links = pd.DataFrame(
        {
            (kind, audience, session.session_id)
            for session in scope
            for kind, audience in (
                (EVERYONE, ""),
                ("household_id", session.household_id),
                *(("channel", part.channel.casefold()) for part in session.parts if part.channel),
            )
        },
        columns=["audience_kind", "key", "session"],
        dtype="str",
    )
    key = rows.audience.where(rows.audience_kind != "channel", rows.audience.str.casefold())
    keyed = rows.assign(key=key)
    on = ["audience_kind", "key"]
    counts = keyed[on].merge(links.value_counts(on).reset_index(), on=on)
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
    bound = keyed.merge(links, how="left", on=on)
    return bound.assign(
        audience_kind=bound.audience_kind.where(bound.session.isna(), "session_id"),
        audience=bound.session.fillna(bound.audience),
    )


def matches(
    before: Logs, after: Logs, sessions: list[Session], unopened: set[str]
) -> tuple[pd.DataFrame, int]:
    """Return the airings that a new log added, and how many of them may fall in some footage."""
    added = after.ads[(after.ads.log > before.latest) & after.ads.skipped.isna()]
    matcher = Matcher(Logs(added, after.tuning))
    matched: set[int] = set()
    for session in sessions:
        growing = any(part.recording_id in unopened for part in session.parts)
        possible_s = max(session.possible_s, session.duration_s + UNKNOWN_LENGTH_S * growing)
        found = matcher(session, possible_s)
        unplaced = session.placed_until_s < possible_s
        matched.update(found["row"][matcher.during(found, possible_s) | unplaced].tolist())
    return added, len(matched)


def require_a_match(
    name: str, before: Logs, after: Logs, sessions: list[Session], unopened: set[str]
) -> None:
    rows, matched = matches(before, after, sessions, unopened)
    if matched or rows.empty:
        return
    low, high = rows.start_s.min(), (rows.start_s + rows.duration_s).max()
    if rows.wall_clock.any():
        logged, recorded = f"{_utc(low)} to {_utc(high)}", _wall_range(sessions)
    else:
        longest_s = max((session.duration_s for session in sessions), default=0)
        logged = f"{low:g} s to {high:g} s"
        recorded = f"0 s to {longest_s:g} s" if longest_s else "0 s on (not opened yet)"
    lines = [
        f"No airing in {name} matches a recording.",
        f"  The log runs from {logged}.",
        f"  The recordings run from {recorded}.",
    ]
    for kind, named in rows[rows.audience_kind != EVERYONE].groupby("audience_kind").audience:
        known = {value for session in sessions for value in _names(session, str(kind))}
        known |= set(after.tuning.channel) if kind == "channel" else set()
        lines.append(f"  Its {kind} is {_some(set(named))}; the recordings have {_some(known)}.")
    raise InputError("\n".join(lines))


def _names(session: Session, kind: str) -> list[str]:
    holders = session.parts if kind in ("recording_id", "channel") else [session]
    return [name for holder in holders if (name := getattr(holder, kind))]


def _some(names: set[str]) -> str:
    return ", ".join(map(repr, sorted(names)[:4])) + ", ..." * (len(names) > 4) or "none"


def _utc(moment_s: float) -> str:
    return f"{datetime.fromtimestamp(moment_s, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _wall_range(sessions: list[Session]) -> str:
    spans = [(s.start_s, s.start_s + s.duration_s) for s in sessions if s.start_s is not None]
    if not spans:
        return "no known time: give each a start_time in a manifest, or set start_time_pattern"
    opened = all(part.extraction for session in sessions for part in session.parts)
    last = "" if opened else " and on, for as long as the videos last"
    return f"{_utc(min(spans)[0])} to {_utc(max(end for _, end in spans))}{last}"
