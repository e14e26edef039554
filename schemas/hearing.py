"""What was heard in a recording. It names ads and times, and holds nothing of the sound itself."""

import json
from collections.abc import Container
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple, Self

MAX_OVERLAP_S = 2.0
"""Two airings that share more time than this cannot both be right."""
AS_GOOD = 0.95


class Guess(NamedTuple):
    ad_id: str
    start_s: float
    """The ad's own start, which is before the recording's if that began during the ad."""
    duration_s: float


class Heard(NamedTuple):
    """One airing."""

    guesses: tuple[Guess, ...]
    """More than one if the part that was heard fits several creatives."""
    from_s: float
    to_s: float
    heard_s: float
    """The time from `from_s` to `to_s`, less any lapse between them."""
    evidence: float

    def shared_s(self, other: "Heard") -> float:
        return min(self.to_s, other.to_s) - max(self.from_s, other.from_s)

    def shifted(self, by_s: float) -> "Heard":
        guesses = tuple(guess._replace(start_s=guess.start_s + by_s) for guess in self.guesses)
        return self._replace(guesses=guesses, from_s=self.from_s + by_s, to_s=self.to_s + by_s)


@dataclass(frozen=True, kw_only=True)
class Hearing:
    """The result of listening to one recording. The catalogue keeps it as JSON."""

    library: str
    """Names the creatives and the parameters that it was searched with."""
    content: str
    fingerprint: str | None
    """These two say which file was listened to, as they do in an `Outcome`."""
    error: str | None = None
    """Why the file could not be opened."""
    duration_s: float = 0.0
    """Of the sound. 0 if the file has none."""
    picture_s: float | None = None
    """The length of the picture, if the file says."""
    heard: list[Heard] = field(default_factory=list)
    audible: list[tuple[float, float]] = field(default_factory=list)
    """When the room had more than a steady noise in it."""

    def keeping(self, earlier: "Hearing", searched: Container[str]) -> Self:
        """Keep the airings of ads that are no longer `searched` for, unless they are matched as
        well now. A renamed creative is, and the longer version of a removed cut-down is not."""
        heard = list(self.heard)
        for old in earlier.heard:
            rivals = [new for new in heard if new.shared_s(old) > MAX_OVERLAP_S]
            is_retired = not any(guess.ad_id in searched for guess in old.guesses)
            if is_retired and all(new.evidence < AS_GOOD * old.evidence for new in rivals):
                heard = [new for new in heard if new not in rivals] + [old]
        return replace(self, heard=sorted(heard, key=lambda own: own.from_s))

    def to_json(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> Self:
        own = json.loads(text)
        heard = [Heard(tuple(Guess(*g) for g in guesses), *rest) for guesses, *rest in own["heard"]]
        return cls(**own | {"heard": heard, "audible": [tuple(pair) for pair in own["audible"]]})
