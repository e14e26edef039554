"""What was heard in a session's recordings, on the session's clock."""

from collections.abc import Iterable
from dataclasses import dataclass

from hpe.schemas.hearing import MAX_OVERLAP_S, Guess, Heard, Hearing

SAME_START_S = 2.5
"""Two files' start times, each in whole seconds, can misplace one ad's halves by this much."""
MIN_FRAGMENT_S = 4.0
"""A shorter piece of an ad at the edge of a file is often too short to be found."""
EDGE_S = 0.5

Span = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Listened:
    from_s: float
    to_s: float
    library: str


@dataclass(frozen=True, slots=True)
class SessionSound:
    heard: tuple[Heard, ...] = ()
    audible: tuple[Span, ...] = ()
    listened: tuple[Listened, ...] = ()
    """The stretch of each recording that has sound."""

    def is_cut_short(self, heard: Heard) -> bool:
        """Whether it stopped before its end, while there was sound to hear it in."""
        end_s = min(guess.start_s + guess.duration_s for guess in heard.guesses)
        goes_on = any(own.from_s <= heard.to_s + EDGE_S < own.to_s for own in self.listened)
        return goes_on and heard.to_s < end_s - EDGE_S

    def audible_s(self, from_s: float, to_s: float) -> float:
        return sum(max(0.0, min(to_s, end) - max(from_s, start)) for start, end in self.audible)


def joined(parts: Iterable[tuple[float, Hearing]]) -> SessionSound:
    """Take each recording's offset and hearing, in order. An ad in two files becomes one."""
    heard: list[Heard] = []
    audible: list[Span] = []
    listened: list[Listened] = []
    for offset_s, hearing in parts:
        end_s = listened[-1].to_s if listened else 0.0
        if not hearing.duration_s or offset_s + hearing.duration_s <= end_s:
            continue
        for new in (own.shifted(offset_s) for own in hearing.heard):
            _add(heard, new, end_s)
        spans = ((max(end_s, offset_s + start), offset_s + end) for start, end in hearing.audible)
        audible += [(start, end) for start, end in spans if start < end]
        own_s = max(offset_s, end_s), offset_s + hearing.duration_s
        listened.append(Listened(*own_s, hearing.library))
    edges_s = [edge_s for own in listened for edge_s in (own.from_s, own.to_s)][1:-1]
    whole = (_across_edges(own, edges_s) for own in heard)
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
    end_s = min(guess.start_s + guess.duration_s for guess in heard.guesses)

    def reaching(stop_s: float, own_s: float) -> float:
        is_at_an_edge = any(abs(stop_s - edge_s) <= EDGE_S for edge_s in edges_s)
        return own_s if is_at_an_edge and abs(stop_s - own_s) <= MIN_FRAGMENT_S else stop_s

    return heard._replace(from_s=reaching(heard.from_s, start_s), to_s=reaching(heard.to_s, end_s))
