"""Set one session's viewers against its airings. This runs in a worker's child process."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa

from hpe.jobs.schedule import airings
from hpe.jobs.schedule.airings import Schedule
from hpe.jobs.schedule.layout import Session
from hpe.jobs.stages import timeline
from hpe.jobs.stages.timeline import Intervals, Timeline
from hpe.jobs.store.files import Files
from hpe.schemas import paths, tables
from hpe.schemas.arrow import Columns, table_of
from hpe.schemas.settings import Ads, Attention
from hpe.schemas.states import State, Unmeasured
from hpe.viewers import classify
from hpe.viewers.session import SampleGrid

CONTINUOUS_S = 2.0
OPENING_S = CLOSING_S = 3.0
SHIFT_S = 2.0
INSTANT_S = 0.002
"""Times are kept to a millisecond, so less than this is rounding."""
LOG_PRECISION_S = 1.0
"""Logs keep whole seconds, so missing no more of an ad than this is not a change of channel."""


class Exposure:
    def __init__(
        self,
        session_id: str,
        schedule: Schedule,
        grid: SampleGrid,
        people: list[Timeline],
        occupied: Intervals,
    ) -> None:
        self._airings, self._people, self._occupied = schedule.airings, people, occupied
        self._owner = schedule.pieces.airing.to_numpy()
        shown_s = schedule.pieces[["from_s", "to_s"]].to_numpy(float)
        self._from_s, self._to_s = shown_s.clip(0, grid.edges_s[-1]).T
        self._start_s = self._airings.start_s.to_numpy()
        self._speed = self._airings.speed.fillna(1).to_numpy(float)
        self._duration_s = self._airings.duration_s.to_numpy() / self._speed
        self._measured = Intervals.of_samples(grid.edges_s, grid.measured)
        self._recorded = Intervals.of_samples(grid.edges_s, grid.reason != Unmeasured.MISSING.value)
        self._skipped = Intervals.of_samples(grid.edges_s, grid.reason == Unmeasured.SKIPPED.value)
        self._ad_ids = self._airings.ad_id.to_numpy()
        pairs = zip(self._ad_ids, self._start_s.tolist(), strict=True)
        self._ids = np.array([paths.digest(session_id, ad, t + 0.0) for ad, t in pairs], object)
        self._end_s = grid.edges_s[-1]
        self._first_shown_s = self._by_airing(np.minimum, self._from_s, np.inf)
        self._tuned_in_s = self._by_airing(np.minimum, shown_s[:, 0], np.inf)
        self._away_to_s = self._tuned_away_until(schedule.pieces)

    def _tuned_away_until(self, pieces: pd.DataFrame) -> np.ndarray:
        """For each piece, when the home came back to the ad, or the ad or the footage ended.

        That is the piece's own end unless the home left the ad while the camera ran.
        """
        back_s = pieces.groupby("airing").from_s.shift(-1).to_numpy(float)
        until_s = np.fmin(back_s, (self._start_s + self._duration_s)[self._owner])
        until_s = until_s.clip(max=self._end_s)
        left = (until_s - self._to_s > LOG_PRECISION_S) & ~pieces.overrun.to_numpy(bool)
        return np.where(left & self._recorded.holds(self._to_s - INSTANT_S), until_s, self._to_s)

    def _tuned_away_s(self, low: np.ndarray | float = 0) -> np.ndarray:
        """For each airing, the seconds for which the home had left it, from `low` of it on."""
        from_s = np.maximum(self._to_s, (self._start_s + low)[self._owner])
        return self._by_airing(np.add, (self._away_to_s - from_s).clip(0), 0)

    def _at_start(self, viewer: Timeline, shift_s: float = 0) -> np.ndarray:
        """None if the ad's start was not measured. A home that tunes in later was not there."""
        t_s = (self._first_shown_s + shift_s).clip(0, self._end_s - 2 * INSTANT_S)
        there = self._there(viewer, t_s + INSTANT_S)
        there[~(self._first_shown_s - self._start_s <= LOG_PRECISION_S)] = None
        there[self._tuned_in_s - self._start_s > LOG_PRECISION_S] = False
        return there

    def _seconds(
        self,
        time: Intervals,
        low: np.ndarray | float = -np.inf,
        high: np.ndarray | float = np.inf,
        shift_s: float = 0,
    ) -> np.ndarray:
        """For each airing, the seconds of `time` while it was shown, from `low` to `high` of it."""
        low_s, high_s = (self._start_s + low)[self._owner], (self._start_s + high)[self._owner]
        from_s, to_s = np.maximum(self._from_s, low_s), np.minimum(self._to_s, high_s)
        seconds = time.within(from_s + shift_s, to_s + shift_s)
        return np.bincount(self._owner, seconds * (seconds >= INSTANT_S), len(self._ids)).astype(
            float
        )

    def _by_airing(self, combine: np.ufunc, values: np.ndarray, start: float) -> np.ndarray:
        result = np.full(len(self._ids), start, float)
        combine.at(result, self._owner, values)
        return result

    def _starters(self, shift_s: float = 0) -> np.ndarray:
        """Whether each viewer (down) was there when each airing (across) began."""
        each = [self._at_start(viewer, shift_s) for viewer in self._people]
        return np.array(each, bool).reshape(len(each), len(self._ids))

    def _of_each_viewer(self, which: str, shift_s: float) -> np.ndarray:
        each = [self._seconds(getattr(viewer, which), shift_s=shift_s) for viewer in self._people]
        return np.reshape(each, (len(each), len(self._ids)))

    def airings(self) -> Columns:
        recorded_s, measured_s = self._seconds(self._recorded), self._seconds(self._measured)
        causes = [self._airings.conflict.to_numpy(), recorded_s == 0]
        causes += [(measured_s == 0) & (self._seconds(self._skipped) > 0), measured_s == 0]
        reasons = np.array(["conflict", "not recorded", "skipped", "unmeasured", None], object)
        columns: Columns = {str(name): values for name, values in self._airings.items()}
        columns |= {
            "airing_id": self._ids,
            "start_time": pd.to_datetime(self._airings.logged_s, unit="s", utc=True).dt.round("ms"),
            "recorded_s": recorded_s,
            "measured_s": measured_s,
            "occupied_s": self._seconds(self._occupied),
            "reason": self._airings.uncounted.fillna(
                pd.Series(reasons[np.select(causes, range(4), 4)], dtype="str")
            ),
        }
        for variant, attentive, shift_s in (
            ("", "attentive", 0),
            ("early_", "attentive", -SHIFT_S),
            ("late_", "attentive", SHIFT_S),
            ("tight_", "tight", 0),
            ("loose_", "loose", 0),
        ):
            attentive_s = self._of_each_viewer(attentive, shift_s)
            starters = self._starters(shift_s)
            known_s = self._seconds(self._measured, shift_s=shift_s) + self._tuned_away_s()
            columns[f"{variant}present_s"] = self._of_each_viewer("present", shift_s).sum(axis=0)
            columns[f"{variant}attentive_s"] = attentive_s.sum(axis=0)
            columns[f"{variant}starter_s"] = starters.sum(axis=0) * known_s
            columns[f"{variant}starter_attentive_s"] = (starters * attentive_s).sum(axis=0)
        return columns

    def exposures(self, viewer: Timeline) -> Columns:
        closing = self._duration_s - CLOSING_S, self._duration_s
        last_s = self._by_airing(np.maximum, self._to_s, -np.inf)
        at_end = self._there(viewer, last_s - INSTANT_S)
        at_end[self._by_airing(np.maximum, self._away_to_s, -np.inf) > last_s] = False
        columns = {
            "airing_id": self._ids,
            "ad_id": self._ad_ids,
            "measured_s": self._seconds(self._measured),
            "tuned_away_s": self._tuned_away_s(),
            "present_s": self._seconds(viewer.present),
            "attentive_s": self._seconds(viewer.attentive),
            **{name: self._seconds(kind) for name, kind in viewer.away_by_column.items()},
            "head_only_s": self._seconds(viewer.head_only),
            "viewable": self._unbroken(viewer.present),
            "attended": self._unbroken(viewer.attentive),
            "at_start": self._at_start(viewer),
            "at_end": at_end,
            "opening_present_s": self._seconds(viewer.present, 0, OPENING_S),
            "opening_attentive_s": self._seconds(viewer.attentive, 0, OPENING_S),
            "closing_measured_s": self._seconds(self._measured, *closing)
            + self._tuned_away_s(closing[0]),
            "closing_attentive_s": self._seconds(viewer.attentive, *closing),
            "programme_present_s": self._in_programme(viewer.present),
            "programme_attentive_s": self._in_programme(viewer.attentive),
        }
        exposed = columns["present_s"] > 0
        return {name: values[exposed] for name, values in columns.items()} | {
            "viewer_id": viewer.viewer_id
        }

    def _unbroken(self, time: Intervals) -> np.ndarray:
        longest_s = self._by_airing(np.maximum, time.longest(self._from_s, self._to_s), 0)
        return longest_s >= CONTINUOUS_S - INSTANT_S

    def _there(self, viewer: Timeline, t_s: np.ndarray) -> np.ndarray:
        return np.where(self._measured.holds(t_s), viewer.present.holds(t_s).astype(object), None)  # type: ignore[call-overload]

    def _in_programme(self, time: Intervals) -> np.ndarray:
        edges = ["before_from_s", "before_to_s", "after_from_s", "after_to_s"]
        first, second, third, fourth = self._airings[edges].to_numpy(float).T
        return time.within(first, second) + time.within(third, fourth)

    def airing_seconds(self) -> Columns:
        """Seconds are the ad's own, even if its start was not shown or it was sped up."""
        counts = np.ceil((self._duration_s * self._speed)[self._owner] - INSTANT_S).astype(int)
        piece = np.repeat(np.arange(len(counts)), counts)
        second = np.arange(len(piece)) - np.repeat(counts.cumsum() - counts, counts)
        length_s = 1 / self._speed[self._owner[piece]]
        start_s = self._start_s[self._owner[piece]] + second * length_s
        bounds = (
            np.maximum(self._from_s[piece], start_s),
            np.minimum(self._to_s[piece], start_s + length_s),
        )
        away_s = np.minimum(self._away_to_s[piece], start_s + length_s)
        away_s = (away_s - np.maximum(self._to_s[piece], start_s)).clip(0)
        known_s = self._measured.within(*bounds) + away_s
        starters = self._starters()[:, self._owner[piece]]
        present_s, attentive_s = (
            np.reshape(
                [getattr(person, which).within(*bounds) for person in self._people], starters.shape
            )
            for which in ("present", "attentive")
        )
        rows = pd.DataFrame(
            {
                "airing": self._owner[piece],
                "second": second,
                "present_s": present_s.sum(axis=0),
                "attentive_s": attentive_s.sum(axis=0),
                "starter_s": starters.sum(axis=0) * known_s,
                "starter_attentive_s": (starters * attentive_s).sum(axis=0),
                "starter_tuned_away_s": starters.sum(axis=0) * away_s,
            }
        )[known_s >= INSTANT_S]
        rows = rows.groupby(["airing", "second"], as_index=False).sum()
        airing = rows.airing.to_numpy()
        return {
            "airing_id": self._ids[airing],
            "ad_id": self._ad_ids[airing],
            **{name: rows[name] for name in rows.columns},
        }


def derive(
    store: str,
    session: Session,
    logged: pd.DataFrame,
    attention: Attention,
    ads: Ads,
) -> dict[str, pa.Table]:
    """Return the session's rows of each of `tables.BY_DATE`."""
    attention = attention.model_copy(update=dict(session.camera_position))
    seen = timeline.read_footage(Files(store), session)
    classified = classify.classify(seen.observed, attention)
    grid = classified.grid
    people = timeline.viewers(session.session_id, classified, grid)
    began = None if session.start_s is None else datetime.fromtimestamp(session.start_s, UTC)
    stated: Columns = {"household_stated": session.household_stated, "start_time": began}
    stated |= session.sound_columns | {"unsure_s": classified.unsure_s}
    parts = {
        "sessions": [timeline.summary(grid, people, attention) | stated | session.schedule_columns],
        "tracks": timeline.tracks(seen, classified.set_aside, people),
        "spans": timeline.spans(grid, people),
        "viewer_seconds": timeline.viewer_seconds(seen, people),
    }
    if len(logged):
        occupied = Intervals.of_samples(
            grid.edges_s, classified.states.max(axis=0, initial=0) >= State.ATTENTIVE
        )
        shown = airings.arrange(logged, session.duration_s, ads)
        shown = replace(shown, airings=airings.with_session_labels(shown.airings, session))
        exposure = Exposure(session.session_id, shown, grid, people, occupied)
        parts["airings"] = [airings.as_logged(exposure.airings())]
        parts["exposures"] = [exposure.exposures(viewer) for viewer in people]
        parts["airing_seconds"] = [exposure.airing_seconds()]
    common = {name: getattr(session, name) for name in ("session_id", "household_id", "weight")}
    made = {
        name: pa.concat_tables(
            [
                schema.empty_table(),
                *(table_of(_rounded(part) | common, schema) for part in parts.get(name, [])),
            ]
        ).combine_chunks()
        for name, schema in tables.BY_DATE.items()
    }
    if len(logged):
        made["airings"] = airings.with_other_columns(made["airings"], shown.airings.others)
    return made


def _rounded(columns: Columns) -> Columns:
    """Round seconds, so that equal sums compare equal."""
    return {
        name: np.round(values, 6) if name.endswith("_s") and values is not None else values
        for name, values in columns.items()
    }
