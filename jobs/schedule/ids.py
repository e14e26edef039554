"""Give each session an id of its own, and keep the logs' rows under the ids that the store uses.

A name in a log is not such an id once a file has moved, a name has been used on several nights, or
a manifest has corrected it.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hpe.jobs.inputs.ad_log import AdLog
from hpe.jobs.schedule import log_changes
from hpe.jobs.store import logs
from hpe.jobs.store.catalogue import Catalogue, Entries, period_of
from hpe.jobs.store.partitions import Key, covering
from hpe.jobs.store.state import CONTEXT_S, StoreState, ad_log_dates, session_dates
from hpe.schemas.errors import InputError
from hpe.schemas.rows import ID_AUDIENCES, NEW_EVENING_S, Description, Entry, dated_id

Recordings = list[Entry]

Nights = dict[str, list[Entry]]
"""The recordings or sessions that go by one name: the entries of each, by its id."""


def assign_session_ids(listed: Entries, catalogue: Catalogue) -> None:
    """Set the session of the run's recordings, and of stored ones that share a name with them.

    Call it before `listed` is put into the catalogue.
    """
    stored = catalogue.entries
    names = {name for entry in listed.values() if (name := entry.described.session_name)}
    if not names:
        return
    catalogue.load_with(("session_id", name) for name in names)
    named: dict[str, Recordings] = defaultdict(list)
    for entry in (stored | listed).values():
        named[_name(entry)].append(entry)
    earlier = {
        recording_id: entry.described.session_id
        for recording_id, entry in stored.items()
        if _name(entry) == _name(listed.get(recording_id, entry))
    }
    taken = {e.described.session_id for name in named.keys() - names for e in named[name]}

    def give(session: Recordings, session_id: str) -> None:
        taken.add(session_id)
        for entry in session:
            entry.described = replace(
                entry.described, session_id=session_id, session_name=_name(entry)
            )

    new = []
    for session in (group for n in sorted(names) for group in _sessions(named[n], earlier, listed)):
        ids = (earlier.get(entry.described.recording_id) for entry in session)
        if kept := next((name for name in ids if name and name not in taken), None):
            give(session, kept)
        else:
            new.append(session)
    for session in new:
        free = (
            candidate
            for candidate in _possible_ids(session[0], catalogue)
            if candidate not in taken
        )
        give(session, next(free))


def _name(entry: Entry) -> str:
    return entry.described.session_name or entry.described.session_id


def _possible_ids(first: Entry, catalogue: Catalogue) -> Iterator[str]:
    yield _name(first)  # every date that has this one is loaded
    stem = dated_id(_name(first), first.described) or f"{_name(first)}@{first.intake_date}"
    for candidate in itertools.chain([stem], (f"{stem}@{number}" for number in itertools.count(2))):
        if not catalogue.table.dates_with([("session_id", candidate)]):
            yield candidate


def _sessions(recordings: Recordings, earlier: dict[str, str], listed: Entries) -> list[Recordings]:
    """Divide the recordings of one name. `earlier` has the sessions that they are stored in."""
    sessions: list[Recordings] = []
    undated: dict[str | None, Recordings] = defaultdict(list)
    last_s = -NEW_EVENING_S
    for entry in sorted(recordings, key=lambda e: (e.described.start_s or 0, e.source)):
        if (start_s := entry.described.start_s) is None:
            undated[earlier.get(entry.described.recording_id)].append(entry)
            continue
        if not sessions or start_s - last_s > NEW_EVENING_S:
            sessions.append([])
        sessions[-1].append(entry)
        last_s = start_s

    def belong_together(one: Recordings, other: Recordings) -> bool:
        """Without times, that is what is stored or listed together. A path is used once in each."""
        ids = [{entry.described.recording_id for entry in side} for side in (one, other)]
        if set.intersection(*({earlier[n] for n in name if n in earlier} for name in ids)):
            return True
        reuses_a_path = {entry.source for entry in one} & {entry.source for entry in other}
        return all(name & listed.keys() for name in ids) and not reuses_a_path

    for _, of_day in sorted(undated.items(), key=lambda pair: pair[0] is None):
        if session := next((other for other in sessions if belong_together(of_day, other)), None):
            session.extend(of_day)
        else:
            sessions.append(of_day)
    return sessions


def translated_logs(log: AdLog, state: StoreState, listed: Entries) -> AdLog:
    """Return a new log with the store's ids. `listed` is the run's recordings."""
    rows, catalogue, are_timed = log.rows, state.catalogue, bool(log.rows.wall_clock.all())
    if not (named := set(logs.ids_named(rows))):
        return log
    catalogue.load(session_dates(state, logs.airtime_of(rows)))
    tonight = {(kind, e.name_in_logs(kind)) for e in listed.values() for kind in ID_AUDIENCES}
    _load_named(catalogue, named - tonight, are_timed)
    by_name = _by_name(catalogue.entries)

    def ids(kind: str, name: str, times_s: np.ndarray) -> np.ndarray | str:
        nights = by_name.get((kind, name)) or _one_night(kind, name, by_name)
        if nights.keys() <= {name}:
            return name
        return _by_time(times_s, name, nights) if are_timed else _meant(log, name, nights, listed)

    return replace(log, rows=_readdressed(rows, ids))


def _readdressed(
    ads: pd.DataFrame, ids: Callable[[str, str, np.ndarray], np.ndarray | str]
) -> pd.DataFrame:
    """`ids` takes a kind and a name, and the start and end of each of its rows."""
    audiences = ads.audience.to_numpy(object, copy=True)
    times_s = np.column_stack([ads.start_s, ads.start_s + ads.duration_s.fillna(0)])
    groups: dict[Any, Any] = ads.groupby(["audience_kind", "audience"]).indices
    for (kind, name), positions in groups.items():
        audiences[positions] = ids(kind, name, times_s[positions]) if kind in ID_AUDIENCES else name
    return ads.assign(audience=pd.Series(audiences, ads.index, "str"))


def _load_named(catalogue: Catalogue, keys: set[Key], are_timed: bool) -> None:
    stored = catalogue.table.dates_by_key(keys)
    names = {name for _, name in keys} | {n.rpartition("@")[0] for _, n in keys - stored.keys()}
    kinds = ID_AUDIENCES if are_timed else (*ID_AUDIENCES, "listed_as", "session_name")
    catalogue.load_with(itertools.product(kinds, names))


def _by_name(entries: Entries) -> dict[Key, Nights]:
    found: dict[Key, Nights] = defaultdict(lambda: defaultdict(list))
    for entry, kind in itertools.product(entries.values(), ID_AUDIENCES):
        found[kind, entry.name_in_logs(kind)][getattr(entry.described, kind)].append(entry)
    return dict(found)


def _full_name(name: str, own_id: str, entries: list[Entry]) -> str:
    """The first night of a name has that name as its id, so it needs another to be told by."""
    first = min((entry.described for entry in entries), key=lambda pair: pair.start_s or 0)
    return dated_id(name, first) or (f"{name}@1" if own_id == name else own_id)


def _one_night(kind: str, full_name: str, by_name: dict[Key, Nights]) -> Nights:
    name = full_name.rpartition("@")[0]
    nights = by_name.get((kind, name), {})
    return {night: e for night, e in nights.items() if _full_name(name, night, e) == full_name}


def _meant(log: AdLog, name: str, nights: Nights, listed: Entries) -> str:
    """A name that the run's own inputs use means their night, and not an earlier one."""
    tonight = [
        i for i, night in nights.items() if any(e.described.recording_id in listed for e in night)
    ]
    found = tonight or sorted(nights)
    if len(found) > 1:
        raise InputError(
            f"{log.name} names {name!r}, which could be any of {len(found)} nights. Give the log "
            f"with that night's manifest alone, give it dates and times, or name one, such as "
            f"{_full_name(name, found[0], nights[found[0]])!r}."
        )
    return found[0]


def _by_time(times_s: np.ndarray, name: str, nights: Nights) -> np.ndarray:
    """Give each row to the night in which it aired. One whose night has not come keeps the name."""
    periods = sorted((period, i) for i, night in nights.items() if (period := period_of(night)))
    is_undated = len(nights) == 1 and not periods
    ids = np.full(len(times_s), next(iter(nights)) if is_undated else name, object)
    for margin_s, ((from_s, to_s), own_id) in itertools.product((CONTEXT_S, 0), periods):
        ids[(times_s[:, 1] > from_s - margin_s) & (times_s[:, 0] < to_s + margin_s)] = own_id
    return ids


def follow_renaming(state: StoreState, before: dict[str, Description], listed: Entries) -> None:
    """Move stored rows to the ids that the run's recordings now have. Call once those are staged.

    `before` is how the loaded recordings were described, by id.
    """
    now = {name: entry.described for name, entry in state.catalogue.entries.items()}
    for kind in "session_id", "household_id":
        log_changes.rename(state, kind, _renamed(kind, before, now, state.catalogue))
    _give_out_waiting_rows(state, listed)


def _renamed(
    kind: str, before: dict[str, Description], now: dict[str, Description], catalogue: Catalogue
) -> dict[str, str]:
    """Return the ids that no recording has any more, and whose recordings all went to one other."""
    ids = {
        (getattr(before.get(n, current), kind), getattr(current, kind))
        for n, current in now.items()
    }
    changed = {table for old, new in ids if old != new for table in (old, new)}
    went_to, came_from = defaultdict(set), defaultdict(set)
    for old, new in (pair for pair in ids if not changed.isdisjoint(pair)):
        went_to[old].add(new)
        came_from[new].add(old)
    moves = {
        old: min(targets)
        for old, targets in went_to.items()
        if len(targets) == 1 and old not in targets
    }
    if kind == "session_id":  # offsets would count from another frame in a merged session
        moves = {old: new for old, new in moves.items() if came_from[new] - {new} == {old}}
    in_use = catalogue.table.dates_by_key((kind, old) for old in moves)
    return {old: new for old, new in moves.items() if (kind, old) not in in_use}


def _give_out_waiting_rows(state: StoreState, listed: Entries) -> None:
    """A log may come before the footage, whose name an earlier night then still has as its id."""
    later = {
        (kind, name)
        for entry, kind in itertools.product(listed.values(), ID_AUDIENCES)
        if (name := entry.name_in_logs(kind)) != getattr(entry.described, kind)
    }
    period = covering(period_of([entry]) for entry in listed.values()) if later else None
    dates = state.ad_log.dates_with(later) & ad_log_dates(state, period)
    by_name = _by_name(state.catalogue.entries) if dates else {}

    def ids(kind: str, name: str, times_s: np.ndarray) -> np.ndarray | str:
        return _by_time(times_s, name, by_name[kind, name]) if (kind, name) in later else name

    for date in sorted(dates):
        ads = state.logs([date]).ads
        timed = _readdressed(ads[ads.wall_clock], ids)
        log_changes.put_ads(state, pd.concat([timed, ads[~ads.wall_clock]]), [date])
