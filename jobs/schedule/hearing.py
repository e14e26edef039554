"""Set the ads that were heard in a session against those that were logged for it."""

from collections.abc import Callable, Container
from typing import Any

import numpy as np
import pandas as pd

from hpe.jobs.schedule.clock import EDGE_S, PRECISION_S, SessionSound
from hpe.jobs.schedule.layout import Session
from hpe.jobs.store.creatives import Creatives
from hpe.schemas import paths
from hpe.schemas.observations import Guess, Heard

AMBIGUOUS, DISPLACED = "ambiguous", "another ad heard"
FAST_FORWARDED, TUNED_AWAY, TV_OFF = "fast-forwarded", "tuned away", "TV off"
MIN_PAIRING_S = 3.0
MAX_MOVE_S = 60.0
"""An ad that is heard this near to an unheard spot of its own is that spot, or else a stray."""
MIN_ZAP_S = 3.0
"""A logged ad must lose this much of its end to count as left. Talk may drown less."""
BREAK_GAP_S = 10.0
MIN_AUDIBLE_SHARE = 0.8
MIN_SHOWN_S = 5.0
"""An ad that was on screen for less than this may have been too short to be found."""
APART = -1
"""As a row's `tuned`, it keeps the row out of the breaks that the others form."""

Row = dict[str, Any]


def with_heard(logged: pd.DataFrame, session: Session, creatives: Creatives) -> pd.DataFrame:
    """Return the rows of `airings.logged`, with what was heard of each, and the ads heard alone.

    The log's times must already be on the session's corrected clock.
    """
    rows = logged.copy()
    if session.sound and session.sound.is_silent:
        rows["uncounted"] = TV_OFF
    # Unless some ad was heard, nothing shows that the microphone can hear the TV at all.
    if session.sound and session.sound.heard:
        merger = _Merger(rows, session.session_id, session.sound, creatives.searched)
        rows = pd.DataFrame(merger.rows(), columns=rows.columns)
        # A column of whole numbers has none for an ad that was only heard.
        kinds = {
            n: kind for n, kind in logged.dtypes.items() if rows[n].notna().all() or kind == "str"
        }
        rows = rows.astype(kinds).assign(cut_short=rows.cut_short.astype("boolean"))
    return rows


def _shown(row: Row) -> tuple[float, float]:
    end_s = row["start_s"] + row["duration_s"] / row["speed"]
    return max(row["start_s"], row["from_s"]), min(end_s, row["to_s"])


def _shared_s(row: Row, heard: Heard) -> float:
    from_s, to_s = _shown(row)
    return min(to_s, heard.to_s) - max(from_s, heard.from_s)


def _is_whole(heard: Heard) -> bool:
    return heard.to_s - heard.from_s >= heard.guesses[0].end_s - heard.guesses[0].start_s - EDGE_S


def _mark_missed(rows: list[Row]) -> None:
    """Rule out the ads of one break that the sound shows not to have been on screen."""
    unheard = [row for row in rows if row["heard_s"] == 0]
    is_silent = not any(row["source"] == "both" for row in rows)
    is_skipped = rows[0]["in_a_skip"] or (rows[0]["is_recorded"] and len(unheard) > 1)
    has_left = False
    for row in rows:
        if is_silent and is_skipped:
            row |= {"uncounted": FAST_FORWARDED, "tuned": APART}
        elif row["source"] == "both":
            has_left = (
                row["cut_short"] and row["to_s"] < row["start_s"] + row["duration_s"] - EDGE_S
            )
        elif has_left and row["heard_s"] == 0 and pd.isna(row["uncounted"]):
            row["uncounted"] = TUNED_AWAY


class _Merger:
    def __init__(
        self,
        logged: pd.DataFrame,
        session_id: str,
        sound: SessionSound,
        searched: Callable[[str], Container[str]],
    ) -> None:
        self._session_id, self._sound, self._searched = session_id, sound, searched
        self._logged: list[Row] = logged.to_dict("records")  # type: ignore[assignment]
        self._start_s = logged.start_s.to_numpy()
        self._end_s = self._start_s + logged.duration_s.to_numpy()

    def rows(self) -> list[Row]:
        paired = [heard for heard in self._sound.heard if self._pair(heard)]
        others = (heard for heard in self._sound.heard if heard not in paired)
        alone = [heard for heard in others if not self._is_a_logged_twin(heard)]
        astray = [
            heard for heard in alone if any(self._rows_of(g, MAX_MOVE_S) for g in heard.guesses)
        ]
        alone = [heard for heard in alone if heard not in astray]
        # A spot is moved only if it was clearly not at its time, and the log is otherwise right.
        paired += [heard for heard in astray if paired and self._pair(heard, MAX_MOVE_S)]
        for heard in paired + alone:
            self._make_way(heard)
        for row in self._logged:
            if row["source"] == "log" and self._would_have_been_heard(row):
                row["heard_s"] = 0.0
        for rows in self._breaks():
            _mark_missed(rows)
        return self._logged + [row for heard in alone for row in self._own_rows(heard)]

    def _breaks(self) -> list[list[Row]]:
        found: list[list[Row]] = []
        for row in sorted(self._logged, key=lambda row: (row["tuned"], row["start_s"])):
            last = found[-1][-1] if found else None
            ended_s = last["start_s"] + last["duration_s"] if last else -np.inf
            if not last or last["tuned"] != row["tuned"] or row["start_s"] - ended_s > BREAK_GAP_S:
                found.append([])
            found[-1].append(row)
        return found

    def _near(self, from_s: float, to_s: float) -> list[Row]:
        near = (self._start_s < to_s + MIN_PAIRING_S) & (self._end_s > from_s - MIN_PAIRING_S)
        return [self._logged[index] for index in np.flatnonzero(near)]

    def _overlapping(self, heard: Heard) -> list[Row]:
        return [row for row in self._near(heard.from_s, heard.to_s) if _shared_s(row, heard) > 0]

    def _pair(self, heard: Heard, reach_s: float = 0) -> bool:
        """Give a heard ad's time to its rows of the log. The log also settles which twin it is."""
        found = {guess: rows for guess in heard.guesses if (rows := self._rows_of(guess, reach_s))}
        if len(found) != 1:
            return False
        ((guess, rows),) = found.items()
        if reach_s and not any(map(self._would_have_been_heard, rows)):
            return False
        is_cut_short = self._sound.is_cut_short(heard._replace(guesses=(guess,)))
        for row in rows:
            if abs(row["start_s"] - guess.start_s) > PRECISION_S:
                row["start_s"] = round(guess.start_s, 3)
            row |= {"source": "both", "heard_s": heard.heard_s, "cut_short": is_cut_short}
            row["speed"] = guess.speed
        rows.sort(key=lambda row: -_shared_s(row, heard))
        if len(rows) == 1 or _shared_s(rows[1], heard) <= 0:  # whatever a tuning log says
            rows[0]["from_s"] = min(rows[0]["from_s"], heard.from_s)
            rows[0]["to_s"] = max(rows[0]["to_s"], heard.to_s)
            if is_cut_short and guess.end_s - heard.to_s >= MIN_ZAP_S:
                rows[0]["to_s"] = heard.to_s
        return True

    def _rows_of(self, guess: Guess, reach_s: float) -> list[Row]:
        """One spot has several rows if the home came to its channel several times."""
        reach_s = max(reach_s, MIN_PAIRING_S, guess.duration_s / 2)
        rows = [
            row
            for row in self._near(guess.start_s - reach_s, guess.end_s + reach_s)
            if (row["ad_id"], row["source"]) == (guess.ad_id, "log")
            and abs(row["start_s"] - guess.start_s) <= reach_s
        ]
        apart_s = [abs(row["start_s"] - guess.start_s) for row in rows]
        return [row for row, own_s in zip(rows, apart_s, strict=True) if own_s <= min(apart_s) + 1]

    def _is_a_logged_twin(self, heard: Heard) -> bool:
        """Part of a creative is also heard in a logged version whose file was not given."""
        return not _is_whole(heard) and any(
            row["source"] == "log"
            and 2 * _shared_s(row, heard) > heard.to_s - heard.from_s
            and not self._was_searched_for(row)
            for row in self._overlapping(heard)
        )

    def _make_way(self, heard: Heard) -> None:
        for row in (row for row in self._overlapping(heard) if row["source"] == "log"):
            from_s, to_s = _shown(row)
            if 2 * _shared_s(row, heard) > min(to_s - from_s, heard.to_s - heard.from_s):
                row |= {"uncounted": DISPLACED, "tuned": APART}
            elif heard.from_s <= from_s < heard.to_s - PRECISION_S:
                row["from_s"] = heard.to_s

    def _was_searched_for(self, row: Row) -> bool:
        from_s, to_s = _shown(row)
        during = [
            part for part in self._sound.listened if part.from_s < to_s and from_s < part.to_s
        ]
        return bool(during) and all(row["ad_id"] in self._searched(part.library) for part in during)

    def _would_have_been_heard(self, row: Row) -> bool:
        from_s, to_s = _shown(row)
        return (
            to_s - from_s >= min(MIN_SHOWN_S, row["duration_s"] - EDGE_S)
            and self._was_searched_for(row)
            and self._sound.audible_s(from_s, to_s) >= MIN_AUDIBLE_SHARE * (to_s - from_s)
        )

    def _own_rows(self, heard: Heard) -> list[Row]:
        tuned = (
            row["tuned"] for row in self._logged if row["from_s"] <= heard.from_s < row["to_s"]
        )
        stretch = max(tuned, default=0)
        ad_ids = [guess.ad_id for guess in heard.guesses]
        return [
            {
                "ad_id": guess.ad_id,
                "spot_id": paths.digest(self._session_id, guess.ad_id, guess.start_s),
                "source": "sound",
                "wall_clock": False,
                "lists_all_ads": False,  # the ads beside it may have no creative
                "start_s": round(guess.start_s, 3),
                "duration_s": guess.duration_s,
                "speed": guess.speed,
                "from_s": round(heard.from_s, 3),
                "to_s": round(heard.to_s, 3),
                "tuned": APART if number else max(stretch, 0),
                "heard_s": heard.heard_s,
                "cut_short": self._sound.is_cut_short(heard._replace(guesses=(guess,))),
                "twins": ", ".join(other for other in ad_ids if other != guess.ad_id) or None,
                "uncounted": AMBIGUOUS if len(ad_ids) > 1 else None,
            }
            for number, guess in enumerate(heard.guesses)
        ]
