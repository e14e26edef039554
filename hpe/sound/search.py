"""Go through a room's sound once: shortlist with the index, fit each creative, and choose."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from hpe.schemas.observations import Guess, Heard
from hpe.sound import prints
from hpe.sound.decoding import DRIFTS, RATE
from hpe.sound.library import SNIPPET_FRAMES, Creative, Library, Votes
from hpe.sound.parameters import AUDIBILITY, MATCHING, SHORTLISTING, SPEEDS
from hpe.sound.prints import FPS, UNIT

SECOND = round(FPS)

REACH = SHORTLISTING.room_hop
"""Votes for starts this many frames apart are for one airing."""


@dataclass(frozen=True)
class Alignment:
    """The arrays have a value for each frame of the creative."""

    creative: Creative
    start: int
    """The frame of the room at which it starts. Negative if that was before the recording."""
    start_s: float
    match: np.ndarray
    weight: np.ndarray
    """How much sound the frame has: about 1 on average, and 0 outside the recording."""
    speed: float = 1
    """The `creative` has been stretched to it, but keeps its own `duration_s`."""

    @property
    def end(self) -> int:
        return self.start + len(self.match)

    def gain(self, bar: float = MATCHING.chance) -> np.ndarray:
        """Return each frame's evidence for a match of more than `bar`."""
        return (self.match - bar * self.weight) / FPS


def best_run(gain: np.ndarray) -> tuple[int, int, float]:
    """Return the first index, the end and the sum of the run with the greatest sum."""
    totals = np.append(np.zeros(1), gain.cumsum())
    end = int((totals - np.minimum.accumulate(totals)).argmax())
    first = end - int(totals[end::-1].argmin())
    return first, end, float(totals[end] - totals[first])


def _laid_over(
    creative: Creative, start: int, room: np.ndarray, first: int, speed: float = 1
) -> Alignment:
    """`room` holds the room's frames from `first` on."""
    frames = creative.print.frames.astype(np.float32, copy=False)
    low = min(max(first - start, 0), len(frames))
    high = min(max(first + len(room) - start, 0), len(frames))
    match, weight = np.zeros((2, len(frames)), np.float32)
    inside, under = frames[low:high], room[start + low - first :][: high - low]
    match[low:high] = np.einsum("ij,ij->i", inside, under) / UNIT
    weight[low:high] = np.sqrt(np.einsum("ij,ij->i", inside, inside)) / UNIT
    return Alignment(creative, start, start / FPS, match, weight, speed)


def _evidence(fit: Alignment | None) -> float:
    return best_run(fit.gain())[2] if fit else 0


def _best_start(near: Alignment, room: np.ndarray, first: int) -> Alignment | None:
    shifts = range(-REACH - 1, REACH + 2)
    fits = [_laid_over(near.creative, near.start + n, room, first, near.speed) for n in shifts]
    runs = [best_run(fit.gain()) for fit in fits]
    best = 1 + int(np.argmax([evidence for _, _, evidence in runs[1:-1]]))
    low, high, evidence = runs[best]
    before, peak, after = (float(fit.match[low:high].sum()) for fit in fits[best - 1 : best + 2])
    if evidence < MATCHING.min_evidence or peak <= max(before, after):
        return None
    between = (after - before) / (2 * (2 * peak - before - after))  # the top of a parabola
    return replace(fits[best], start_s=(fits[best].start + between) / FPS)


def _best_line(
    frames: np.ndarray, pivot: float, at: float, room: np.ndarray, first: int
) -> tuple[float, float]:
    """Return the best speed and start, with the frame `pivot` near the room's frame `at`."""
    speeds = 1 + np.arange(-SPEEDS.max_change, SPEEDS.max_change + 1e-9, SPEEDS.step)
    taken = np.arange(0, len(frames), 2 + len(frames) // 1000)
    lines = (at - first + (taken - pivot) / speeds[:, None]).round().astype(int)
    low, high = (min(max(end, 0), len(room)) for end in (lines.min(), lines.max()))
    products = np.pad(frames[taken] @ room[low:high].T, [(0, 0), (1, 1)])
    sums = [
        products[np.arange(len(taken)), (lines + 1 - low + shift).clip(0, high - low + 1)].sum(
            axis=1
        )
        for shift in range(-REACH, REACH + 1)
    ]
    shift, best = np.unravel_index(np.argmax(sums), np.shape(sums))
    return float(speeds[best]), at + shift - REACH - pivot / speeds[best]


def fit_near(
    creative: Creative, pitch: float, start: int, room: np.ndarray, first: int
) -> Alignment | None:
    """Fit a start and a speed. At a wrong speed a few seconds still match, and lead the way."""

    def played(speed: float, pitch: float, start: float) -> Alignment:
        is_plain = speed == pitch == 1
        printed = creative.print if is_plain else prints.at_speed(creative.print, speed, pitch)
        return _laid_over(replace(creative, print=printed), round(start), room, first, speed)

    # Neighbouring frames overlap, so a start that is a little off still shows much of the match.
    proposed = played(pitch, pitch, start)
    low, high, evidence = best_run(proposed.gain(MATCHING.chance / 2))
    if evidence < MATCHING.min_evidence / 2 * (1 if pitch == 1 else SPEEDS.doubt):
        return None
    if evidence < MATCHING.min_evidence:
        return _best_start(proposed, room, first) if pitch == 1 else None
    frames, middle = prints.at_pitch(creative.print.frames, pitch), (low + high) / 2
    speed, start_at = _best_line(frames, middle * pitch, start + middle, room, first)
    if pitch == 1 and abs(speed - 1) * len(frames) < 1:
        return _best_start(played(1, 1, start_at), room, first)
    pitches = {pitch, speed} if abs(pitch - speed) < 0.01 else {pitch}
    rough = max((played(speed, one, start_at) for one in pitches), key=_evidence)
    # Part of an ad fits many speeds about as well, and then its own speed stands.
    low, high, evidence = best_run(rough.gain())
    plain = _best_start(played(1, 1, start_at + (low + high) / 2 * (1 - speed)), room, first)
    needed = max(SPEEDS.min_gain * _evidence(plain), SPEEDS.doubt * MATCHING.min_evidence)
    return (_best_start(rough, room, first) if evidence >= needed else None) or plain


@dataclass(frozen=True)
class _Part:
    """The part of a fit that was heard, in frames of the creative."""

    fit: Alignment
    low: int
    high: int
    evidence: float
    level: float
    """Its mean match."""

    @property
    def span(self) -> tuple[int, int]:
        return self.fit.start + self.low, self.fit.start + self.high

    @property
    def is_whole(self) -> bool:
        return self.high - self.low == len(self.fit.match)


def choose(fits: list[Alignment], duration_s: float, loudness_db: np.ndarray) -> list[Heard]:
    """Take the fit with the most evidence, and let the others have only the time that is left."""
    taken = np.zeros(int(duration_s * FPS) + 1, bool)
    queue = [(-np.inf, number) for number in range(len(fits))]
    chosen: list[list[_Part]] = []
    backgrounds: dict[str, list[_Part]] = defaultdict(list)
    while queue:
        _, number = heapq.heappop(queue)
        part = _part_heard(fits[number], taken)
        if not (part and _is_enough(part, len(taken))):
            continue
        if queue and part.evidence < -queue[0][0]:
            heapq.heappush(queue, (-part.evidence, number))
            continue
        # Where the music is a loop, the same creative fits again a few bars later.
        rejected = backgrounds[part.fit.creative.ad_id]
        if _is_only_the_background(part) or any(_overlaps(part, other) for other in rejected):
            rejected.append(part)
            continue
        chosen.append(_with_twins(part, fits, taken))
        taken[slice(*chosen[-1][0].span)] = True
    kept = _without_weak(chosen)
    taken[:] = False
    for best, *_ in kept:
        taken[slice(*best.span)] = True
    heard = (_heard(parts, _on_screen(parts[0], taken, loudness_db), duration_s) for parts in kept)
    return sorted(heard, key=lambda airing: airing.from_s)


def _on_screen(part: _Part, taken: np.ndarray, loudness_db: np.ndarray) -> tuple[int, int]:
    """Return the frames of the ad that were shown: those heard, and those at which it was muted."""

    def level_db(frames: np.ndarray) -> float:
        return float(np.quantile(loudness_db[frames.clip(0, len(loudness_db) - 1)], 0.3))

    def muted(frames: np.ndarray) -> int:
        """Count these frames up to the next ad heard, if the room was quiet as they began."""
        frames = frames[(frames >= 0) & (frames < len(taken))]
        frames = frames[: np.append(taken[frames], True).argmax()]
        limit_db = level_db(np.arange(*part.span)) - MATCHING.min_mute_db
        return len(frames) if len(frames) and level_db(frames[: 6 * SECOND]) < limit_db else 0

    first, end = part.span
    before, after = np.arange(part.fit.start, first)[::-1], np.arange(end, part.fit.end)
    return part.low - muted(before), part.high + muted(after)


def _part_heard(fit: Alignment, taken: np.ndarray) -> _Part | None:
    frame = np.arange(fit.start, fit.end)
    free = (frame >= 0) & (frame < len(taken)) & ~taken.take(frame, mode="clip")
    bar = MATCHING.chance
    for _ in range(2):  # the bar for the ends depends on how well the rest was heard
        low, high, _ = best_run(np.where(free, fit.gain(bar), -1))
        if low == high:
            return None
        level = float(fit.match[low:high].sum() / fit.weight[low:high].sum())
        bar = max(MATCHING.chance, MATCHING.level_share * level)
    evidence = float(fit.gain()[low:high].sum())
    # What is missing at either end is made up if it would have added little: silence, or a moment.
    doubt = np.where(free, -fit.gain(bar), bar * fit.weight / FPS)
    inside = np.flatnonzero((frame >= 0) & (frame < len(taken)))
    first, end = int(inside[0]), int(inside[-1]) + 1
    low = first if doubt[first:low].sum() <= bar * MATCHING.snap_s else low
    high = end if doubt[high:end].sum() <= bar * MATCHING.snap_s else high
    return _Part(fit, low, high, evidence, level)


def _is_enough(part: _Part, room_frames: int) -> bool:
    evidence = part.evidence / (1 if part.fit.speed == 1 else SPEEDS.doubt)
    if part.is_whole:
        return evidence >= MATCHING.min_evidence
    from_start, to_end = part.low == 0, part.high == len(part.fit.match)
    cut_first, cut_last = part.span[0] == 0, part.span[1] == room_frames
    length_s = (part.high - part.low) / FPS
    if (from_start and part.fit.speed == 1 and length_s < MATCHING.min_part_s) or (
        (from_start or cut_first) and (to_end or cut_last)
    ):
        return length_s >= MATCHING.min_edge_part_s and evidence >= MATCHING.min_evidence
    # A viewer seldom both arrives and leaves within one ad, and shared music often seems to.
    times = 1 if from_start or to_end or cut_first or cut_last else 2
    return (
        length_s >= times * MATCHING.min_part_s and evidence >= times * MATCHING.min_part_evidence
    )


def _is_only_the_background(part: _Part) -> bool:
    """Noise drowns an ad's quiet moments first. If it is the loud ones that do not match, what
    aired had the creative's music and not its voice."""
    stretch = slice(part.low, part.high)
    match, weight = part.fit.match[stretch], part.fit.weight[stretch]
    order = part.fit.creative.print.loudness_db[stretch].argsort(kind="stable")
    quiet, _, loud = (match[n].sum() / (weight[n].sum() + 1e-6) for n in np.array_split(order, 3))
    return bool(loud < MATCHING.min_loud_share * quiet)


def _overlaps(part: _Part, other: _Part) -> bool:
    shared = min(part.span[1], other.span[1]) - max(part.span[0], other.span[0])
    return shared > (part.high - part.low) / 2


def _with_twins(best: _Part, fits: list[Alignment], taken: np.ndarray) -> list[_Part]:
    """Return the part, and those of other creatives that explain the same sound about as well."""
    low, high = best.span
    twins = {best.fit.creative.ad_id: best}
    for fit in (fit for fit in fits if fit.start < high and fit.end > low):
        rival = None if fit.creative.ad_id in twins else _part_heard(fit, taken)
        if rival and rival.evidence > best.evidence / 2 and _lead(best, rival) < MATCHING.min_lead:
            twins[fit.creative.ad_id] = rival
    # A cut-down that was heard whole is no longer ad that was zapped at that very moment.
    whole = [p for p in twins.values() if p.is_whole]
    unfinished = [p for p in twins.values() if p.span[0] == 0 or p.span[1] == len(taken)]
    if whole and not unfinished:
        return whole
    return list(twins.values())


def _lead(best: _Part, rival: _Part) -> float:
    """Return the evidence for `best` over `rival`, from the moments in which they differ."""
    low, high = best.span
    gains = np.zeros((2, high - low))
    frames = np.zeros((2, high - low, best.fit.creative.print.frames.shape[1]), np.float32)
    for row, part in enumerate((best, rival)):
        first, end = np.clip(part.span, low, high)
        in_ad = slice(first - part.fit.start, end - part.fit.start)
        where = slice(first - low, end - low)
        if first == end:
            return np.inf
        gains[row, where] = part.fit.gain()[in_ad]
        frames[row, where] = part.fit.creative.print.frames[in_ad]
    products = np.einsum("aij,bij->abi", frames, frames)
    sums = ndimage.uniform_filter1d(products, SECOND, axis=2)
    differs = sums[0, 1] < MATCHING.same_sound * (sums[0, 0] + sums[1, 1]) / 2
    return float((gains[0] - gains[1])[differs].sum())


def _without_weak(chosen: list[list[_Part]]) -> list[list[_Part]]:
    """Judge each by the whole ads nearest to it, since a room's noise changes over an evening."""
    whole = [parts[0] for parts in chosen if parts[0].is_whole]

    def is_strong(part: _Part) -> bool:
        others = (other for other in whole if other is not part)
        near = heapq.nsmallest(MATCHING.nearby_ads, others, lambda o: abs(o.span[0] - part.span[0]))
        usual = np.median([other.level for other in near] or [MATCHING.usual_level])
        from_its_start = part.low == 0 or part.span[0] == 0
        is_brief = part.high - part.low < MATCHING.min_part_s * FPS and not part.is_whole
        is_plain = from_its_start and not (is_brief and part.span[0] > 0)
        share = MATCHING.min_relative_level if is_plain else MATCHING.min_joined_level
        return bool(part.level >= max(MATCHING.min_level, share * usual))

    return [parts for parts in chosen if is_strong(parts[0])]


def _heard(parts: list[_Part], shown: tuple[int, int], duration_s: float) -> Heard:
    best, fit = parts[0], parts[0].fit

    def time_s(frame: int) -> float:
        into_s = fit.creative.duration_s / fit.speed if frame == len(fit.match) else frame / FPS
        return min(max(0.0, fit.start_s + into_s), duration_s)

    guesses = [
        Guess(
            one.creative.ad_id, round(one.start_s, 3), one.creative.duration_s, round(one.speed, 3)
        )
        for one in (part.fit for part in parts)
    ]
    from_s, to_s = map(time_s, shown)
    heard_s = time_s(best.high) - time_s(best.low) - _lapses_s(best)
    from_s, to_s, heard_s, evidence = (round(x, 3) for x in (from_s, to_s, heard_s, best.evidence))
    return Heard(tuple(sorted(guesses)), from_s, to_s, heard_s, evidence)


def _lapses_s(part: _Part) -> float:
    """Return how long the ad was not heard between its first and last moments, as when muted."""
    bar = max(MATCHING.chance, MATCHING.level_share * part.level)
    doubt, total_s = -part.fit.gain(bar)[part.low : part.high], 0.0
    while True:
        low, high, amount = best_run(doubt)
        if amount < 0.7 * bar * MATCHING.min_gap_s:
            return total_s
        total_s += (high - low) / FPS
        doubt[low:high] = -1


@dataclass(frozen=True)
class Found:
    heard: list[Heard]
    audible: list[tuple[float, float]]
    """When the room had more than a steady noise in it."""
    duration_s: float

    def on_the_clock_of(self, picture_s: float | None) -> "Found":
        """If the sound is shorter than the picture by as much as the ads are fast, or the reverse,
        it is the microphone's clock that is off."""
        pace = (picture_s or 0) / (self.duration_s or 1)
        speed = np.median([heard.guesses[0].speed for heard in self.heard] or [1])
        if not (DRIFTS[0] < abs(pace - 1) < DRIFTS[1] and abs(speed - pace) < abs(pace - 1) / 3):
            return self
        audible = [(pace * from_s, pace * to_s) for from_s, to_s in self.audible]
        return Found(
            [heard.stretched(pace) for heard in self.heard], audible, pace * self.duration_s
        )


def search(
    pieces: Iterable[np.ndarray], library: Library, on_progress: Callable[[], None] = lambda: None
) -> Found:
    samples = 0

    def counted() -> Iterator[np.ndarray]:
        nonlocal samples
        for piece in pieces:
            samples += len(piece)
            on_progress()
            yield piece

    scan, lively, loudness_db = _Scan(library), [np.empty(0, bool)], [np.empty(0)]
    for block in prints.of_room(counted(), round(SHORTLISTING.block_s * FPS)):
        scan.add(block.frames)
        lively.append(_is_lively(block.loudness_db))
        loudness_db.append(block.loudness_db.mean(axis=1))
    heard = choose(scan.finish(), samples / RATE, np.concatenate(loudness_db))
    edges = np.flatnonzero(np.diff(np.concatenate(lively), prepend=False, append=False))
    audible = (edges * AUDIBILITY.stretch_s).reshape(-1, 2).tolist()
    return Found(heard, [(from_s, to_s) for from_s, to_s in audible], samples / RATE)


def _is_lively(loudness_db: np.ndarray) -> np.ndarray:
    size = round(AUDIBILITY.stretch_s * FPS)
    stretches = loudness_db[: len(loudness_db) // size * size].reshape(-1, size, AUDIBILITY.parts)
    low, high = np.sort(stretches, axis=1)[:, [size // 8, -1 - size // 8]].transpose(1, 0, 2)
    return (high - low).max(axis=1) > AUDIBILITY.min_swing_db


class _Scan:
    """Holds only as much of the room's print as the longest creative needs."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._frames = np.empty((0, library.creatives[0].print.frames.shape[1]), np.float32)
        self._first = self._asked = 0
        self._votes = Votes(np.empty(0, int), np.empty(0, int), np.empty(0))
        self._fits: list[Alignment] = []

    def add(self, frames: np.ndarray) -> None:
        needed = round(1.06 * self._library.lengths.max()) + SNIPPET_FRAMES + 4 * REACH
        dropped = max(0, len(self._frames) - needed)
        self._frames = np.concatenate([self._frames[dropped:], frames])
        self._first += dropped
        old = self._votes
        new = self._library.votes(self._frames[self._asked - self._first :], self._asked)
        self._votes = Votes(
            np.append(old.version, new.version),
            np.append(old.start, new.start),
            np.append(old.weight, new.weight),
        )
        end = self._first + len(self._frames)
        self._asked = max(self._asked, end - SNIPPET_FRAMES + SHORTLISTING.room_hop)
        self._check(ended_by=end - 2 * REACH)

    def finish(self) -> list[Alignment]:
        self._check(ended_by=np.inf)
        return self._fits

    def _check(self, ended_by: float) -> None:
        votes = self._votes
        due = votes.start + self._library.lengths[votes.version] <= ended_by
        self._votes = Votes(votes.version[~due], votes.start[~due], votes.weight[~due])
        for number, start in _proposals(votes.version[due], votes.start[due], votes.weight[due]):
            creative, pitch = self._library.versions[number]
            if any(_explains(fit, creative, start) for fit in self._fits[-50:]):
                continue
            if fit := fit_near(creative, pitch, start, self._frames, self._first):
                self._fits.append(fit)


def _explains(fit: Alignment, creative: Creative, start: int) -> bool:
    """Whether a proposal is only a piece of an airing that has been fitted nearly whole."""
    reach = REACH + SPEEDS.max_change * len(fit.match)
    if fit.creative.ad_id != creative.ad_id or abs(start - fit.start) > reach:
        return False
    low, high, _ = best_run(fit.gain(MATCHING.min_level))
    return high - low > 0.8 * len(fit.match)


def _proposals(
    version: np.ndarray, start: np.ndarray, weight: np.ndarray
) -> Iterator[tuple[int, int]]:
    """Yield the versions and starts with the most votes, the best first."""
    keys, which = np.unique((version << 40) + (start + (1 << 39)), return_inverse=True)
    votes = np.bincount(which, weight, len(keys))
    totals = np.append(0, votes.cumsum())
    near = (
        totals[keys.searchsorted(keys + REACH, "right")] - totals[keys.searchsorted(keys - REACH)]
    )
    enough = np.flatnonzero(near >= SHORTLISTING.min_votes)
    covered: set[int] = set()
    count = 0
    for key in keys[enough[np.argsort(-(near + votes)[enough], kind="stable")]].tolist():
        if key not in covered and count < SHORTLISTING.max_proposals:
            covered.update(range(key - REACH, key + REACH + 1))
            count += 1
            yield key >> 40, key % (1 << 40) - (1 << 39)
