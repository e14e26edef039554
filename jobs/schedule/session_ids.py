"""Give each session an id of its own, since a manifest may use one name on many evenings."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from hpe.jobs.store.catalogue import Catalogue, Entries
from hpe.schemas.rows import NEW_EVENING_S, Entry, dated_id

Recordings = list[Entry]


def assign(listed: Entries, catalogue: Catalogue) -> None:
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
    for session in (own for n in sorted(names) for own in _sessions(named[n], earlier, listed)):
        ids = (earlier.get(entry.described.recording_id) for entry in session)
        if kept := next((own for own in ids if own and own not in taken), None):
            give(session, kept)
        else:
            new.append(session)
    for session in new:
        free = (own for own in _possible_ids(session[0], catalogue) if own not in taken)
        give(session, next(free))


def _name(entry: Entry) -> str:
    return entry.described.session_name or entry.described.session_id


def _possible_ids(first: Entry, catalogue: Catalogue) -> Iterator[str]:
    yield _name(first)  # every date that has this one is loaded
    stem = dated_id(_name(first), first.described) or f"{_name(first)}@{first.intake_date}"
    for own in itertools.chain([stem], (f"{stem}@{number}" for number in itertools.count(2))):
        if not catalogue.table.dates_with([("session_id", own)]):
            yield own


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
        ids = [{entry.described.recording_id for entry in own} for own in (one, other)]
        if set.intersection(*({earlier[n] for n in own if n in earlier} for own in ids)):
            return True
        reuses_a_path = {entry.source for entry in one} & {entry.source for entry in other}
        return all(own & listed.keys() for own in ids) and not reuses_a_path

    for _, own in sorted(undated.items(), key=lambda pair: pair[0] is None):
        if session := next((other for other in sessions if belong_together(own, other)), None):
            session.extend(own)
        else:
            sessions.append(own)
    return sessions
