"""Bring the derived tables up to date, redoing only the sessions that changed.

A session's fingerprint is blanked before its rows are touched and written back after, so a run
that is killed at any point leaves the next one to redo exactly what was unfinished.
"""

import contextlib
import hashlib
import itertools
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hpe.cluster.isolation import Call
from hpe.cluster.pool import Pool
from hpe.jobs import progress
from hpe.jobs.aggregation import faults, uncounted
from hpe.jobs.aggregation.screen_calibration import Levels
from hpe.jobs.schedule import ad_breaks
from hpe.jobs.schedule.layout import Session
from hpe.jobs.schedule.matching import Matcher
from hpe.jobs.store import failed_sessions
from hpe.jobs.store.files import Files
from hpe.jobs.store.writing import StoreWriter
from hpe.schemas import paths, rows, tables
from hpe.schemas.rows import FailedSession
from hpe.schemas.settings import Settings

State = dict[tuple[str, str | None], str | None]
"""The fingerprint of each date's and session's rows. None stands for the unmatched airings."""
Rows = dict[str, pa.Table]
SAVE_EVERY_S = 20.0


def update(store: StoreWriter, sessions: list[Session], settings: Settings, pool: Pool) -> int:
    """Return how many sessions were redone."""
    files = store.files
    matcher, levels = Matcher(store.logs), Levels(sessions, settings.attention)
    stated = rows.AGGREGATION_VERSION, settings.attention.model_dump(), settings.ads.model_dump()
    recipe = paths.digest(stated)

    def fingerprints(chosen: list[Session]) -> State:
        return {
            (s.date, s.session_id): _fingerprint(s, matcher, recipe, levels.others[s.session_id])
            for s in chosen
        }

    wanted = fingerprints(sessions)
    unmatched = _unmatched(matcher)
    wanted |= {(date, None): _hashed(matcher.contents[index]) for date, index in unmatched.items()}
    state = _load(files)
    incomplete = _incomplete_dates(files, {date for date, _ in state})
    state |= {key: None for key in state if key[0] in incomplete}
    stale = {key for key in wanted.keys() | state.keys() if wanted.get(key, "") != state.get(key)}
    causes = {
        (session.date, session.session_id): f"{cause} Restore it, or run on the recording again."
        for session in sessions
        for part in session.parts
        if (cause := store.lost_rows.get(part.recording_id))
    }
    stale |= causes.keys()
    changed = sorted((s for s in sessions if (s.date, s.session_id) in stale), key=lambda s: s.date)
    levels.gather(changed, files, pool)
    wanted |= fingerprints(changed)
    failed: list[FailedSession] = []
    if not stale:
        failed_sessions.save(files, failed)
        return 0
    state |= dict.fromkeys(stale)
    _save(store, state)

    def call(session: Session) -> Call:
        logged = ad_breaks.logged(matcher, matcher(session, session.duration_s))
        arguments = files.location, session, logged, levels.of_others(session)
        return Call(
            "hpe.jobs.aggregation.session:derive", (*arguments, settings.attention, settings.ads)
        )

    keys_by_date = defaultdict(list)
    for key in state:
        keys_by_date[key[0]].append(key)

    def kept(date: str) -> list[str | None]:
        return [key[1] for key in keys_by_date[date] if key not in stale]

    # What has moved to another date leaves its old one first, so that no reader sees it twice.
    moving = {session.session_id for session in changed}
    for date in sorted({date for date, name in stale - wanted.keys() if name in moving}):
        _rewrite(store, date, [n for _, n in keys_by_date[date] if (date, n) in wanted], [])
    work = [session.duration_s + 60 for session in changed]
    saved_s = time.monotonic()
    with progress.showing("Aggregating", len(changed), sum(work)) as advance:

        def derived() -> Iterator[Rows]:
            whole = (s for s in changed if (s.date, s.session_id) not in causes)
            answers = pool.map("aggregate", map(call, whole), ordered=True)
            for session, share in zip(changed, work, strict=True):
                key = session.date, session.session_id
                result = {} if key in causes else next(answers)[1]
                advance(share)
                if cause := causes.get(key) or faults.cause_of(result):
                    result, failure = faults.stand_in(files, session, matcher, cause)
                    failed.append(failure)
                    wanted[key] = None  # so that the next run tries again
                yield result

        results = derived()
        for date in sorted({date for date, _ in stale}):
            redone = [key for key in keys_by_date[date] if key in stale and key in wanted]
            new: Iterable[Rows] = itertools.islice(
                results, sum(key[1] is not None for key in redone)
            )
            if (date, None) in redone:
                new = itertools.chain(
                    new, [{"airings": uncounted.unmatched(matcher, unmatched[date])}]
                )
            _rewrite(store, date, kept(date), new, empty=not (redone or kept(date)))
            for key in keys_by_date[date]:
                del state[key]
            state |= {key: wanted[key] for key in keys_by_date[date] if key in wanted}
            if time.monotonic() - saved_s > SAVE_EVERY_S:
                _save(store, state)
                saved_s = time.monotonic()
    _save(store, state)
    failed_sessions.save(files, failed)
    return len(changed) - len(failed)


def _incomplete_dates(files: Files, dates: set[str]) -> set[str]:
    """Return the dates of which a derived table has lost its file."""
    sizes = {path: size for name in tables.BY_DATE for path, size in files.sizes(name).items()}
    return {
        date for date in dates if not all(sizes.get(paths.of_date(n, date)) for n in tables.BY_DATE)
    }


def _hashed(*arrays: np.ndarray) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def _fingerprint(session: Session, matcher: Matcher, recipe: str, others: list[str]) -> str:
    matches = matcher(session, session.duration_s)
    matches["row"] = matcher.contents[matches["row"]].view(np.int64)  # a row's number is not stable
    return paths.digest(session, recipe, others, _hashed(matches))


def _unmatched(matcher: Matcher) -> dict[str, np.ndarray]:
    index = np.flatnonzero(matcher.aired & ~matcher.reached)
    left = matcher.rows.iloc[index]
    dates = left.local_date.fillna(left.intake_date)
    return {str(date): index[own] for date, own in dates.groupby(dates).indices.items()}


def _rewrite(
    store: StoreWriter, date: str, kept: list[str | None], new: Iterable[Rows], empty: bool = False
) -> None:
    files = store.files
    if empty:
        for name in tables.BY_DATE:
            files.remove(paths.of_date(name, date))
            files.remove_if_empty(f"{name}/date={date}")
        return
    keep = pa.array(kept, pa.string())
    with contextlib.ExitStack() as stack:
        sinks = {}
        for name, schema in tables.BY_DATE.items():
            sinks[name] = stack.enter_context(files.writing(paths.of_date(name, date), schema))
            for old in files.batches(paths.of_date(name, date)) if kept else []:
                sinks[name].add(old.filter(pc.is_in(old["session_id"], keep)))
        for result in new:
            for name, table in result.items():
                sinks[name].add(table)
        store.still_held()


def _load(files: Files) -> State:
    columns = files.read_table(paths.AGGREGATED, rows.AGGREGATED).to_pydict()
    keys = zip(columns["date"], columns["session_id"], strict=True)
    return dict(zip(keys, columns["fingerprint"], strict=True))


def _save(store: StoreWriter, state: State) -> None:
    store.still_held()
    columns = [[name for _, name in state], [date for date, _ in state], list(state.values())]
    store.files.write_table(paths.AGGREGATED, pa.table(columns, schema=rows.AGGREGATED))
