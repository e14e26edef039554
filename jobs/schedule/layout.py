"""Lay each session's recordings end to end on one clock."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hpe import weights
from hpe.jobs.inputs.headings import plain
from hpe.jobs.inputs.sheet import Problems
from hpe.jobs.schedule import clock
from hpe.jobs.schedule.clock import Clock, SessionSound
from hpe.schemas.rows import CAMERA_POSITION, UNKNOWN_LENGTH_S, Entry, session_date

_BEFORE_TRUE_GAZE = re.compile(r'"pipeline": "[1-4]-')
OF_A_COPY_TEST = {"adid": "ad_id", "adname": "name", "brand": "brand", "campaign": "campaign"}
"""A manifest's plain headings, and their columns of `airings`. A `name` may be a person's."""


@dataclass(frozen=True, slots=True)
class PlacedRecording:
    """A recording, with its place on its session's clock."""

    recording_id: str
    intake_date: str
    offset_s: float
    """Its first frame, from the session's."""
    duration_s: float
    clock_offset_s: float
    channel: str | None
    extraction: tuple[object, ...] | None
    """Identifies the extraction that wrote its rows. None if it has no rows."""
    size: tuple[int, int]
    confirmed: bool
    """Whether its confidences are the face network's."""
    shrunk_gaze: bool
    """Whether an eye network read it whose gaze was pulled towards the camera."""
    tables: tuple[str, ...]
    """The per-recording tables that its extraction wrote. One from before a table came lacks it."""
    ad: tuple[tuple[str, str], ...] = ()
    """In a copy test, the `ad_id` of the ad that it is of, and that ad's labels."""


@dataclass(frozen=True, slots=True)
class Session:
    session_id: str
    household_id: str
    household_stated: bool
    weight: float
    date: str
    start_s: float | None
    """The first frame by the log's clock, in seconds since 1970."""
    recordings: tuple[PlacedRecording, ...]
    camera_position: tuple[tuple[str, float], ...] = ()
    """Those of `CAMERA_POSITION` that the manifest states, with their values."""
    utc_offset_s: float | None = None
    ignore: str = ""
    """The zones in which nobody is a viewer."""
    unlogged: tuple[tuple[str, float], ...] = ()
    """The channels on its screen that no ad log covers, each with its seconds."""
    has_tuning: bool = False
    """Whether a tuning log, or a manifest that changes channel, covers it."""
    sound: SessionSound | None = None
    """None if none of its recordings has been listened to."""
    clock: Clock | None = None
    """What the ads heard say of its clock, once `Matcher.with_clock` has fitted that."""
    channel_clocks: tuple[tuple[str, Clock], ...] = ()
    """Where its channels lag differently, each one's."""

    @property
    def sound_columns(self) -> dict[str, float | None]:
        """These columns of the `sessions` table."""
        clock, sound = self.clock, self.sound
        return {
            "audible_s": sound.audible_s(0, self.duration_s) if sound else None,
            "tv_off": sound.is_silent if sound else None,
            "clock_ads": sum(stretch.ads for stretch in clock.stretches) if clock else None,
            "clock_correction_s": round(clock.correction_s, 1) + 0.0 if clock else None,
            "clock_drift_s_per_h": round(-3600 * clock.main.drift, 1) + 0.0 if clock else None,
        }

    @property
    def schedule_columns(self) -> dict[str, str | float | None]:
        """These columns of the `sessions` table."""
        return {
            "follows_channel": self.has_tuning or bool(self.sound and self.sound.heard),
            "unlogged_channels": ", ".join(name for name, _ in self.unlogged) or None,
            "unlogged_s": sum((seconds for _, seconds in self.unlogged), 0.0),
        }

    @property
    def duration_s(self) -> float:
        return max(recording.offset_s + recording.duration_s for recording in self.recordings)

    @property
    def possible_s(self) -> float:
        """How long it may be, given that some recordings' lengths are not known."""
        return max(
            recording.offset_s
            + (recording.duration_s if recording.extraction else UNKNOWN_LENGTH_S)
            for recording in self.recordings
        )

    @property
    def placed_until_s(self) -> float:
        """How far the files' offsets are known.

        Files without start times are laid end to end, so one of unknown length ends that.
        """
        unknown = (
            recording.offset_s for recording in self.recordings[:-1] if not recording.extraction
        )
        return min(unknown, default=math.inf) if self.start_s is None else math.inf

    def names(self, audience_kind: str) -> list[str]:
        """Return what a log could call it by, in one of `AUDIENCES`."""
        holders = self.recordings if audience_kind in ("recording_id", "channel") else [self]
        return [name for holder in holders if (name := getattr(holder, audience_kind))]


def _by_session(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    grouped = defaultdict(list)
    for entry in sorted(entries, key=lambda e: (e.described.session_id, e.described.recording_id)):
        grouped[entry.described.session_id].append(entry)
    return grouped


def sessions(entries: Iterable[Entry]) -> list[Session]:
    return [_session(members) for members in _by_session(entries).values()]


def recordings_of(airings: pd.DataFrame, entries: Iterable[Entry]) -> pd.Series:
    """Return the recording in which most of each airing lies, or else the nearest."""
    found = np.full(len(airings), None, object)
    times_s = airings[["start_s", "duration_s"]].to_numpy(float)
    positions = airings.groupby("session_id").indices
    for name, members in _by_session(entries).items():
        rows = positions.get(name, [])
        if len(members) == 1:
            found[rows] = members[0].described.recording_id
            continue
        placed = _session(members).recordings
        from_s, length_s = np.array([(one.offset_s, one.duration_s) for one in placed]).T
        start_s, duration_s = times_s[rows].T[..., None]
        shared_s = np.minimum(start_s + duration_s, from_s + length_s) - np.maximum(start_s, from_s)
        best = np.lexsort((np.abs(start_s - from_s), -shared_s.round(3)))[:, 0]
        found[rows] = [placed[number].recording_id for number in best]
    return pd.Series(found, airings.index, "str")


def check_agreement(entries: Iterable[Entry], problems: Problems) -> None:
    """Note each session whose recordings say different things of it."""
    for name, members in _by_session(entries).items():
        _check_session(name, members, problems)


def _camera_position(entry: Entry) -> tuple[tuple[str, float], ...]:
    values = ((name, getattr(entry.described, name)) for name in CAMERA_POSITION)
    return tuple((name, value) for name, value in values if value is not None)


def _check_session(name: str, entries: list[Entry], problems: Problems) -> None:
    stated = {
        "household_id": lambda entry: entry.described.household_id,
        "weight": lambda entry: entry.described.weight,
        "whether start_time is given": lambda entry: entry.described.start_time is not None,
        "the camera's position": _camera_position,
    }
    for what, value in stated.items():
        other = next((entry for entry in entries if value(entry) != value(entries[0])), None)
        if other:
            problems.add(
                f"The recordings {entries[0].described.recording_id!r} and "
                f"{other.described.recording_id!r} are both in the session {name!r}, and differ "
                f"in {what}. List both in one manifest, and make them agree.",
                kind="Sessions whose recordings disagree",
            )


def _stated_ad(segments: dict[str, str]) -> tuple[tuple[str, str], ...]:
    stated = {plain(heading): value for heading, value in segments.items()}
    labels = ((column, stated[name]) for name, column in OF_A_COPY_TEST.items() if name in stated)
    return tuple(labels) if "adid" in stated else ()


def _natural(entry: Entry) -> list[str | int]:
    """Sorts part2 before part10."""
    pieces = re.split(r"(\d+)", entry.source)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def _session(entries: list[Entry]) -> Session:
    if len(entries) > 1:
        entries.sort(key=lambda entry: (entry.described.start_s or 0, _natural(entry)))
    first, start_s = entries[0].described, entries[0].described.start_s
    recordings, end_s = [], 0.0
    for entry in entries:
        described, outcome = entry.described, entry.outcome
        offset_s = end_s if start_s is None else (described.start_s or 0) - start_s
        made = outcome.content, outcome.settings, outcome.models, outcome.windows
        recording = PlacedRecording(
            described.recording_id,
            entry.intake_date,
            round(offset_s, 3),
            outcome.duration_s if outcome.has_rows else 0.0,
            described.clock_offset_s,
            described.channel,
            (*made, outcome.extraction_s) if outcome.has_rows else None,
            (outcome.width or 1, outcome.height or 1),
            weights.FACE in (outcome.models or ""),
            bool(_BEFORE_TRUE_GAZE.search(outcome.settings or "")),
            tuple(sorted(outcome.stored_bytes)),
            _stated_ad(described.segments),
        )
        recordings.append(recording)
        end_s = recording.offset_s + recording.duration_s
    hearings = [
        (recording.offset_s, hearing)
        for recording, entry in zip(recordings, entries, strict=True)
        if (hearing := entry.hearing)
    ]
    return Session(
        first.session_id,
        first.household_id,
        all(entry.described.household_stated for entry in entries),
        first.weight,
        session_date(entries),
        start_s,
        tuple(recordings),
        _camera_position(entries[0]),
        first.utc_offset_s,
        ";".join(sorted({entry.described.ignore or "" for entry in entries} - {""})),
        sound=clock.joined(hearings) if hearings else None,
    )
