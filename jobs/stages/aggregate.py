"""The aggregation stage: redo the rows of the sessions whose inputs changed, and then the tallies.

A session's fingerprint is blanked before its rows are touched and written back after, so a run
that is killed at any point leaves the next one to redo exactly what was unfinished.
"""

import hashlib
import itertools
import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from hpe.cluster.isolation import Call, Fault
from hpe.cluster.pool import Pool
from hpe.jobs import progress
from hpe.jobs.metrics import raking
from hpe.jobs.schedule import airings, hearing
from hpe.jobs.schedule.layout import Session
from hpe.jobs.schedule.matching import DateSchedule, Matcher
from hpe.jobs.stages import roll_up, tasks
from hpe.jobs.store import derived, results
from hpe.jobs.store.catalogue import household_key
from hpe.jobs.store.reviewed import Reviewed
from hpe.jobs.store.state import StoreState
from hpe.jobs.store.writing import StoreWriter
from hpe.schemas import paths, rows, tables
from hpe.schemas.arrow import Columns, table_of
from hpe.schemas.errors import LostFileError
from hpe.schemas.index import DerivedDate, Index
from hpe.schemas.rows import FailedSession
from hpe.schemas.settings import Settings
from hpe.viewers import parameters

Fingerprints = dict[str | None, str | None]
"""Of one date, by session id. No id is the unmatched airings, and no fingerprint means redo."""
COMMIT_EVERY_S = 20.0

log = logging.getLogger("hpe")

RECORDINGS_AT_A_TIME = 10_000
DATES_AT_A_TIME = 31
"""Stale dates are taken in batches within both limits, which bounds the driver's memory."""


def stand_in(
    state: StoreState, session: Session, matcher: Matcher, cause: str, is_program_fault: bool
) -> tuple[derived.Rows, FailedSession]:
    """Return the session's earlier rows, or else rows that show what was left out."""
    rows = _earlier_rows(state, session)
    failure = FailedSession(
        session.session_id, session.household_id, session.date, cause, bool(rows), is_program_fault
    )
    if not rows:
        began = None if session.start_s is None else datetime.fromtimestamp(session.start_s, UTC)
        summary: Columns = dict.fromkeys(tables.SESSIONS.names, 0)
        summary |= {"start_time": began, "unsure_s": 0, "face_px": None, "gaze_offset_deg": None}
        summary |= {"duration_s": [session.duration_s], "lost_s": session.duration_s}
        summary |= session.schedule_columns | session.sound_columns
        for name in ("session_id", "household_id", "household_stated", "weight"):
            summary[name] = getattr(session, name)
        rows["sessions"] = table_of(summary, tables.SESSIONS)
        rows["airings"] = airings.of_failed_session(matcher, session)
    return rows, failure


def _earlier_rows(state: StoreState, session: Session) -> derived.Rows:
    """They stand unless a manifest has since given them to another home or session."""
    try:
        rows = derived.rows_of_session(state, session.date, session.session_id)
    except LostFileError:
        return {}
    summary = rows["sessions"].to_pylist()
    if not (summary and summary[0]["measured_s"]):
        return {}
    counted = set(rows["tracks"]["recording_id"].to_pylist())
    unmoved = counted <= {recording.recording_id for recording in session.recordings}
    return rows if unmoved and summary[0]["household_id"] == session.household_id else {}


def _stored(store: StoreWriter, date: str) -> Fingerprints:
    try:
        columns = store.state.fingerprints.read(date).to_pydict()
    except LostFileError:  # without them, all the date's sessions are redone
        return {}
    return dict(zip(columns["session_id"], columns["fingerprint"], strict=True))


def _put(store: StoreWriter, date: str, fingerprints: Fingerprints) -> None:
    columns = [list(fingerprints), list(fingerprints.values())]
    store.state.fingerprints.put(date, pa.table(columns, schema=rows.FINGERPRINTS))


def _blank(store: StoreWriter, date: str, stored: Fingerprints, names: set[str | None]) -> None:
    """Commit this before touching the date's files."""
    _put(store, date, stored | dict.fromkeys(names))
    store.index.derived.setdefault(date, DerivedDate()).sizes = {}


def clear_the_way(store: StoreWriter, dates: list[str]) -> None:
    """Distrust the dates that have lost a file, and take sessions out of the date that they left.

    The second comes before any session is written to its new date, so no reader sees one twice.
    """
    table = store.state.catalogue.table
    for date in (date for date in dates if date in store.index.derived):
        stored = _stored(store, date)
        if derived.is_damaged(store.files, date, store.index.derived[date]):
            _blank(store, date, stored, set(stored))
            continue
        gone = stored.keys() - {None, *table.read(date)["session_id"].to_pylist()}
        moved = {name for _, name in table.dates_by_key(("session_id", str(n)) for n in gone)}
        if moved:
            _blank(store, date, stored, {*moved})
            store.commit()
            derived.rewrite(store, date, [name for name in stored if name not in moved], [])


def _derive(store: StoreWriter, dates: list[str], settings: Settings, pool: Pool) -> int:
    """Return how many sessions were redone."""
    batch = _Batch(store, dates, settings, pool)
    batch.blank_what_changed()
    batch.rewrite()
    derived.replace_failed_sessions(store.files, dates, batch.failed)
    store.index.retry_dates.difference_update(dates)
    store.index.retry_dates |= {session.date for session in batch.failed}
    return len(batch.changed) - len(batch.failed)


def _hashed(array: np.ndarray) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()[:16]


def _as_the_panel_has_them(schedule: DateSchedule, index: Index, cap: float) -> list[Session]:
    """Give the sessions the zones that were drawn, and the weights that the targets call for."""
    weights: dict[str, dict[str, float]] = {}
    homes: dict[str, list[rows.Description]] = defaultdict(list)
    described = {entry.described.recording_id: entry.described for entry in schedule.entries}
    for session in schedule.sessions if index.targets.shares else ():
        homes[session.date] += [
            described[r.recording_id] for r in session.recordings if r.extraction
        ]
    for date, of_date in homes.items():
        panel = raking.panel_of(of_date, index.targets.shares)
        weights[date] = raking.of_one_date(panel, index.targets, cap)
    return [
        replace(
            session,
            weight=float(weights.get(session.date, {}).get(session.household_id, session.weight)),
            ignore=f"{session.ignore};{index.drawn_zones.get(session.household_id, '')}",
        )
        for session in schedule.sessions
    ]


class _Batch:
    def __init__(
        self, store: StoreWriter, dates: list[str], settings: Settings, pool: Pool
    ) -> None:
        self._store, self._dates, self._settings, self._pool = store, dates, settings, pool
        self._schedule = schedule = DateSchedule.load(store.state, dates)
        schedule.sessions[:] = _as_the_panel_has_them(
            schedule, store.index, settings.ads.max_weight
        )
        lost = results.lost_files(store.files, schedule.entries)
        self._unreadable = {
            session.session_id: f"{cause} Restore it, or run on the recording again."
            for session in schedule.sessions
            for recording in session.recordings
            if (cause := lost.get(recording.recording_id))
        }
        self._wanted: dict[str, Fingerprints] = {date: {} for date in dates}
        for session in schedule.sessions:
            self._want(session)
        for date, index in schedule.unmatched.items():
            digest = _hashed(schedule.matcher.contents[index])
            self._wanted[date][None] = paths.digest(store.index.aggregated_with, digest)
        self._kept: dict[str, list[str | None]] = {}
        """For each date to rewrite, the sessions whose rows stay."""
        self.changed: list[Session] = []
        self.failed: list[FailedSession] = []

    def _want(self, session: Session) -> None:
        matcher = self._schedule.matcher
        matches = matcher(session, session.duration_s)
        # A row's content stands in for its position, which depends on the dates that were read.
        matches["row"] = matcher.contents[matches["row"]].view(np.int64)
        inputs = session, self._store.index.aggregated_with, _hashed(matches)
        is_readable = session.session_id not in self._unreadable
        self._wanted[session.date][session.session_id] = (
            paths.digest(*inputs) if is_readable else None
        )

    def blank_what_changed(self) -> None:
        store, stale = self._store, set()
        for date, wanted in self._wanted.items():
            stored = _stored(store, date)
            kept = [
                name for name, inputs in wanted.items() if inputs and inputs == stored.get(name)
            ]
            outdated = (wanted.keys() | stored.keys()) - set(kept)
            if outdated or (date in store.index.derived and not wanted):
                _blank(store, date, stored, outdated)
                self._kept[date] = kept
                stale |= {(date, name) for name in outdated}
        sessions = sorted(self._schedule.sessions, key=lambda session: session.date)
        self.changed = [s for s in sessions if (s.date, s.session_id) in stale]
        store.commit()

    def rewrite(self) -> None:
        store, committed_s = self._store, time.monotonic()
        work = [session.duration_s + 60 for session in self.changed]
        with progress.showing("Aggregating", len(work), sum(work)) as advance:

            def with_progress() -> Iterator[derived.Rows]:
                for result, share in zip(self._results(), work, strict=True):
                    advance(share)
                    yield result

            results = with_progress()
            for date, kept in self._kept.items():
                new = itertools.islice(results, sum(s.date == date for s in self.changed))
                if self._wanted[date]:
                    derived.rewrite(store, date, kept, itertools.chain(new, self._unmatched(date)))
                else:
                    derived.remove(store, date)
                _put(store, date, self._wanted[date])
                if time.monotonic() - committed_s > COMMIT_EVERY_S:
                    store.commit()
                    committed_s = time.monotonic()

    def _unmatched(self, date: str) -> list[derived.Rows]:
        index = self._schedule.unmatched.get(date)
        if index is None or None in self._kept[date]:
            return []
        return [{"airings": airings.unmatched(self._schedule.matcher, index)}]

    def _results(self) -> Iterator[derived.Rows]:
        """Yield the rows of each changed session, in order."""
        readable = (s for s in self.changed if s.session_id not in self._unreadable)
        answers = self._pool.map("aggregate", map(self._call, readable), ordered=True)
        for session in self.changed:
            cause = self._unreadable.get(session.session_id)
            result = {} if cause else next(answers)[1]
            is_ours = False
            if isinstance(result, Fault):
                cause, is_ours = tasks.cause_of(result), tasks.is_the_programs(result)
            if cause is not None:
                state, matcher = self._store.state, self._schedule.matcher
                result, failure = stand_in(state, session, matcher, cause, is_ours)
                self.failed.append(failure)
                self._wanted[session.date][session.session_id] = None  # so that it is tried again
            yield result

    def _call(self, session: Session) -> Call:
        matcher, settings = self._schedule.matcher, self._settings
        logged = airings.logged(matcher, matcher(session, session.duration_s))
        logged = hearing.with_heard(logged, session, self._store.state.creatives)
        arguments = self._store.files.location, session, airings.with_stated_ads(logged, session)
        return Call(
            "hpe.jobs.stages.aggregate_worker:derive",
            (*arguments, settings.attention, settings.ads),
        )


def update(store: StoreWriter, settings: Settings, pool: Pool, verify: bool = False) -> int:
    """Return how many sessions were redone. With `verify`, look for lost files on every date."""
    index = store.index
    store.commit()
    _mark_for_new_rules(store, settings)
    _mark_for_new_zones(store)
    derived.align_airings(store)
    index.stale_dates |= index.retry_dates
    _mark_for_lost_files(store, verify)
    impressions = settings.inputs.impressions
    is_rolled_up = roll_up.is_up_to_date(store, impressions)
    if is_rolled_up and not index.stale_dates and not store.files.exists(paths.STALE):
        return 0
    store.mark_stale()
    redone = _derive_stale_dates(store, settings, pool)
    try:
        roll_up.update(store, impressions)
    except LostFileError as error:
        log.warning("%s The tallies are made again.", error)
        index.tallies = set()
        _mark_for_lost_files(store, verify=True)
        redone += _derive_stale_dates(store, settings, pool)
        store.remove_stray_files()
        roll_up.update(store, impressions)
    store.mark_up_to_date()
    return redone


def _mark_for_new_rules(store: StoreWriter, settings: Settings) -> None:
    rules = rows.AGGREGATION_VERSION, parameters.digest(), settings.attention.model_dump()
    columns = [schema.names for schema in tables.BY_DATE.values()]
    has_stopped = bool(store.state.creatives.register.printed and not settings.inputs.creatives)
    store.index.has_stopped_listening = has_stopped
    digest = paths.digest(
        rules, settings.ads.model_dump(), columns, has_stopped, store.index.targets
    )
    if store.index.aggregated_with != digest:
        store.index.aggregated_with = digest
        store.index.stale_dates |= store.state.dates


def _mark_for_new_zones(store: StoreWriter) -> None:
    drawn = Reviewed(store.files).zones()
    changed = {home for home, _ in drawn.items() ^ store.index.drawn_zones.items()}
    store.index.stale_dates |= store.state.catalogue.table.dates_with(map(household_key, changed))
    store.index.drawn_zones = drawn


def _mark_for_lost_files(store: StoreWriter, verify: bool) -> None:
    state, index = store.state, store.index
    dates = state.dates if verify else {*index.stale_dates, *derived.dates_to_audit(state)}
    damage = derived.damage(state, sorted(dates))
    # The report is about to read these.
    recent = {date: index.derived[date] for date in index.recent_dates() if date not in dates}
    damage.dates_to_rebuild |= {d for d in recent if derived.is_damaged(store.files, d, recent[d])}
    if damage.dates_to_rebuild:
        log.warning("Lost files are made again for %s.", ", ".join(sorted(damage.dates_to_rebuild)))
    index.stale_dates |= damage.dates_to_rebuild | damage.dates_to_retry
    index.unpublished_dates |= damage.dates_to_rebuild


def _derive_stale_dates(store: StoreWriter, settings: Settings, pool: Pool) -> int:
    store.commit()
    dates, redone = sorted(store.index.stale_dates), 0
    clear_the_way(store, dates)
    for batch in _batches(store, dates):
        redone += _derive(store, batch, settings, pool)
        store.index.stale_dates.difference_update(batch)
        store.commit()
    return redone


def _batches(store: StoreWriter, dates: list[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    recordings = 0
    for date in dates:
        batch.append(date)
        recordings += len(store.state.catalogue.table.read(date))
        if len(batch) == DATES_AT_A_TIME or recordings >= RECORDINGS_AT_A_TIME or date == dates[-1]:
            yield batch
            batch, recordings = [], 0
