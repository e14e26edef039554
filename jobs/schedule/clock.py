"""Put what a session heard on its clock, and fit that clock to the log's."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hpe.schemas.observations import MAX_OVERLAP_S, Guess, Heard, Hearing

MAX_ERROR_S = 3700.0
"""A little over an hour, which is a missed change to summer time."""
TOLERANCE_S = 1.25
"""How far an ad may lie from the fitted line. Logs and start times are often in whole seconds."""
MAX_DRIFT = 0.012
USUAL_DRIFT = 3e-4
"""A crystal is rarely worse. A greater drift needs one more ad to show it."""
# Evidence is counted in ads that agree. An ad may also come from a radio or a second TV, so a
# correction must outweigh the doubt that the log is so far wrong.
MOST_DOUBT, HALF_DOUBT_S = 1.8, 10.0
"""So one ad can correct 12 s, and two can correct any error."""
DOUBT_OF_A_STRAY, MOST_STRAYS = 0.15, 10
"""For each ad that was heard and logged, and does not agree."""
DOUBT_OF_A_STEP = 0.4
"""That the lag changed during the session. It is shared among the ads that already agree."""
MIN_LEAD = 0.2
"""Over any other correction. A break that is repeated fits at each of its times."""
MIN_SKIP_S = 15.0
PRECISION_S = 0.1
"""A lag is rounded to this, since a room and a codec blur an ad's start by about as much."""

SAME_START_S = 2.5
"""Two files' start times, each in whole seconds, can misplace one ad's halves by this much."""
MIN_FRAGMENT_S = 4.0
"""A shorter piece of an ad at the edge of a file is often too short to be found."""
EDGE_S = 0.5
MIN_SILENT_S, MAX_SILENT_SHARE = 30, 0.05

Span = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Stretch:
    """A time in which the clock ran evenly. Times are the session's by the log."""

    from_s: float
    to_s: float
    """Its first and last ad."""
    lag_s: float
    """How much later an ad is heard than logged, at time 0."""
    drift: float
    ads: int


@dataclass(frozen=True, slots=True)
class Clock:
    stretches: tuple[Stretch, ...]
    """In order. There are several if the clock was set, or the TV paused, during the session."""

    def corrected(self, logged_s: np.ndarray) -> np.ndarray:
        """Return when these logged times were on screen. An infinite one stays so."""
        from_s, to_s, lag_s, drift = np.array(
            [
                (stretch.from_s, stretch.to_s, stretch.lag_s, stretch.drift)
                for stretch in self.stretches
            ]
        ).T
        nearest = np.searchsorted((to_s[:-1] + from_s[1:]) / 2, logged_s)
        return (logged_s * (1 + drift[nearest]) + lag_s[nearest]).round(3)

    def skips(self, logged_s: np.ndarray) -> np.ndarray:
        """Flag the times within which the TV jumped ahead, as in fast-forwarding a recording."""
        flags = np.zeros(len(logged_s), bool)
        for before, after in itertools.pairwise(self.stretches):
            gained_s = before.lag_s - after.lag_s + (before.drift - after.drift) * after.from_s
            flags |= (before.to_s < logged_s) & (logged_s < after.from_s) & (gained_s >= MIN_SKIP_S)
        return flags

    @property
    def main(self) -> Stretch:
        return max(self.stretches, key=lambda stretch: stretch.ads)

    @property
    def correction_s(self) -> float:
        """What to add to the camera's clock at the first frame, to get the log's."""
        return -self.stretches[0].lag_s / (1 + self.stretches[0].drift)


def fit(airing: np.ndarray, heard_s: np.ndarray, logged_s: np.ndarray) -> Clock | None:
    """Each row pairs a heard `airing` with a logged one of the same ad. Most pairs are wrong.

    Returns None unless the evidence for one answer outweighs the doubt.
    """
    left = np.abs(heard_s - logged_s) <= MAX_ERROR_S
    stretches: list[Stretch] = []
    while left.any():
        pairs = np.flatnonzero(left)
        possible, known_s = len(set(airing[pairs])), [0, *(part.lag_s for part in stretches)]
        chosen, doubt = _agreeing(logged_s[pairs], (heard_s - logged_s)[pairs], possible, known_s)
        agreeing = pairs[chosen]
        count = len(set(airing[agreeing]))
        doubt += DOUBT_OF_A_STRAY * min(possible - count, MOST_STRAYS)
        doubt += DOUBT_OF_A_STEP / sum(part.ads for part in stretches) if stretches else 0
        if count <= doubt:
            break
        stretch = _line(logged_s[agreeing], heard_s[agreeing] - logged_s[agreeing], count)
        if any(stretch.from_s <= s.to_s and s.from_s <= stretch.to_s for s in stretches):
            break
        stretches.append(stretch)
        # Another stretch lies wholly before or after this one, by both clocks.
        before = (heard_s < heard_s[agreeing].min()) & (logged_s < stretch.from_s)
        left &= before | ((heard_s > heard_s[agreeing].max()) & (logged_s > stretch.to_s))
    return Clock(tuple(sorted(stretches, key=lambda s: s.from_s))) if stretches else None


def _agreeing(
    logged_s: np.ndarray, lag_s: np.ndarray, possible: int, known_s: list[float]
) -> tuple[np.ndarray, float]:
    """Return the pairs on the likeliest line and its doubt, or none if another is as likely.

    A lag is doubted by how far it is from the nearest that is `known_s`.
    """
    since_s = logged_s - np.median(logged_s)
    steps = int(MAX_DRIFT * np.ptp(since_s) / TOLERANCE_S)
    error_s = np.abs(np.subtract.outer(lag_s, known_s)).min(axis=1)
    best, best_doubt, best_score = np.empty(0, int), 0.0, -np.inf
    # The smaller drift comes first, and so wins a tie.
    for drift in sorted(np.linspace(-MAX_DRIFT, MAX_DRIFT, 2 * steps + 3), key=abs):
        is_unusual = int(abs(drift) > USUAL_DRIFT)
        if best_score >= possible - is_unusual:
            break
        level_s = lag_s - drift * since_s
        order = level_s.argsort()
        level_s = level_s[order]
        ends = level_s.searchsorted(level_s + 2 * TOLERANCE_S, "right")
        doubts = is_unusual + MOST_DOUBT * error_s[order] / (error_s[order] + HALF_DOUBT_S)
        scores = ends - np.arange(len(order)) - doubts
        if scores[first := scores.argmax()] > best_score:
            others = scores[np.abs(level_s - level_s[first]) > 4 * TOLERANCE_S]
            is_clear = scores[first] - others.max(initial=-np.inf) >= MIN_LEAD
            best = order[first : ends[first]] if is_clear else np.empty(0, int)
            best_doubt, best_score = float(doubts[first]), scores[first]
    return best, best_doubt


def _line(logged_s: np.ndarray, lag_s: np.ndarray, ads: int) -> Stretch:
    """Least squares, with no drift unless the ads show it clearly."""
    since_s, drift = logged_s - logged_s.mean(), 0.0
    if spread := float(since_s @ since_s):
        slope = float(since_s @ lag_s) / spread
        misfit_s = lag_s - lag_s.mean() - slope * since_s
        # Two ads fit any line, so the rounding of a log is counted as one more misfit.
        noise_s = np.sqrt((misfit_s @ misfit_s + 0.3**2) / max(1, len(lag_s) - 1))
        if abs(slope) > 2 * noise_s / spread**0.5 and abs(slope) <= 1.5 * MAX_DRIFT:
            drift = slope
    lag_at_zero_s = PRECISION_S * round((lag_s.mean() - drift * logged_s.mean()) / PRECISION_S)
    return Stretch(
        float(logged_s.min()), float(logged_s.max()), round(lag_at_zero_s, 3), round(drift, 8), ads
    )


@dataclass(frozen=True, slots=True)
class ListenedStretch:
    from_s: float
    to_s: float
    library: str


@dataclass(frozen=True, slots=True)
class SessionSound:
    heard: tuple[Heard, ...] = ()
    audible: tuple[Span, ...] = ()
    listened: tuple[ListenedStretch, ...] = ()
    """The stretch of each recording that has sound."""

    def is_cut_short(self, heard: Heard) -> bool:
        """Whether it stopped before its end, while there was sound to hear it in."""
        end_s = min(guess.end_s for guess in heard.guesses)
        goes_on = any(part.from_s <= heard.to_s + EDGE_S < part.to_s for part in self.listened)
        return goes_on and heard.to_s < end_s - EDGE_S

    @property
    def is_silent(self) -> bool:
        """Whether the TV was evidently off: no ad was heard, and hardly anything else."""
        listened_s = sum(part.to_s - part.from_s for part in self.listened)
        is_quiet = self.audible_s(0, np.inf) <= MAX_SILENT_SHARE * listened_s
        return is_quiet and listened_s >= MIN_SILENT_S and not self.heard

    def audible_s(self, from_s: float, to_s: float) -> float:
        return sum(max(0.0, min(to_s, end) - max(from_s, start)) for start, end in self.audible)


def joined(parts: Iterable[tuple[float, Hearing]]) -> SessionSound:
    """Take each recording's offset and hearing, in order. An ad in two files becomes one."""
    heard: list[Heard] = []
    audible: list[Span] = []
    listened: list[ListenedStretch] = []
    for offset_s, hearing in parts:
        end_s = listened[-1].to_s if listened else 0.0
        if not hearing.duration_s or offset_s + hearing.duration_s <= end_s:
            continue
        for new in (airing.shifted(offset_s) for airing in hearing.heard):
            _add(heard, new, end_s)
        spans = ((max(end_s, offset_s + start), offset_s + end) for start, end in hearing.audible)
        audible += [(start, end) for start, end in spans if start < end]
        own_s = max(offset_s, end_s), offset_s + hearing.duration_s
        listened.append(ListenedStretch(*own_s, hearing.library))
    edges_s = [edge_s for part in listened for edge_s in (part.from_s, part.to_s)][1:-1]
    whole = (_across_edges(airing, edges_s) for airing in heard)
    return SessionSound(tuple(whole), tuple(audible), tuple(listened))


def _add(heard: list[Heard], new: Heard, earlier_end_s: float) -> None:
    for index in reversed(range(len(heard))):
        old = heard[index]
        if old.from_s < earlier_end_s and (shared := _shared_guesses(old, new)):
            to_s = max(old.to_s, new.to_s)
            heard_s = old.heard_s + max(0.0, new.heard_s - max(0.0, old.shared_s(new)))
            heard[index] = Heard(shared, old.from_s, to_s, heard_s, old.evidence + new.evidence)
            return
    # Where two files overlap, the earlier one counts.
    if not any(old.shared_s(new) > MAX_OVERLAP_S for old in heard):
        heard.append(new)


def _shared_guesses(first: Heard, second: Heard) -> tuple[Guess, ...]:
    return tuple(
        guess
        for guess in first.guesses
        if any(
            other.ad_id == guess.ad_id and abs(other.start_s - guess.start_s) <= SAME_START_S
            for other in second.guesses
        )
    )


def _across_edges(heard: Heard, edges_s: list[float]) -> Heard:
    """An ad that is heard up to the edge of a file goes on for its last moments in the next."""
    start_s = max(guess.start_s for guess in heard.guesses)
    end_s = min(guess.end_s for guess in heard.guesses)

    def reaching(stop_s: float, own_s: float) -> float:
        is_at_an_edge = any(abs(stop_s - edge_s) <= EDGE_S for edge_s in edges_s)
        return own_s if is_at_an_edge and abs(stop_s - own_s) <= MIN_FRAGMENT_S else stop_s

    return heard._replace(from_s=reaching(heard.from_s, start_s), to_s=reaching(heard.to_s, end_s))
