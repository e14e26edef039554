"""Give each packet the time of its frame, mending timestamps that are reset or broken."""

import itertools
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import itemgetter
from statistics import median

from av.packet import Packet

MAX_REORDER = 16
"""H.264 and HEVC show a frame at most this many packets away from where it is stored."""
JITTER_S = 1.0
"""A smaller step back in time is a recorder's rounding, and is left as it is."""
BROKEN_JUMP_S = 6 * 3600
"""In any container, a longer jump forwards is a reset clock."""


@dataclass(frozen=True)
class TimedPacket:
    packet: Packet
    t_s: float
    """From the start of the recording. Negative in the lead-in that a cut MP4 keeps."""
    previous_s: float | None
    """The time of the frame that is shown before this one."""
    spacing_s: float
    """The longer of the times to the frames on either side."""


def _with_following(items: Iterable[tuple[Packet, int]]) -> Iterator[deque[tuple[Packet, int]]]:
    """Yield a window that begins at each item in turn, and reaches past any reordering."""
    source = iter(items)
    window = deque(itertools.islice(source, MAX_REORDER + 2))
    while window:
        yield window
        window.popleft()
        window.extend(itertools.islice(source, 1))


class Clock:
    """Restamps packets before they are decoded, so that frames come out with mended times."""

    def __init__(
        self, tick_s: float, interval_s: float, max_gap_s: float | None, lead_s: float = 0
    ) -> None:
        """`lead_s` is how long the recording had run before the video's first packet."""
        self._tick_s, self._lead_s = tick_s, lead_s
        self._max_gap_s = max_gap_s or BROKEN_JUMP_S
        self._nominal_step = max(1, round(interval_s / tick_s))
        self._recent: deque[int] = deque(maxlen=2 * MAX_REORDER + 2)
        self.origin_s = 0.0
        """The start of the recording, on the scale of the mended timestamps."""

    @property
    def interval_s(self) -> float:
        """The usual time from one frame to the next, lately."""
        return self._step() * self._tick_s

    def _step(self) -> int:
        steps = [late - early for early, late in itertools.pairwise(sorted(set(self._recent)))]
        return round(median(steps)) if steps else self._nominal_step

    def __call__(self, packets: Iterable[tuple[Packet, int]]) -> Iterator[TimedPacket]:
        """Take each packet with its timestamp."""
        past: deque[int] = deque(maxlen=MAX_REORDER + 1)
        started = False
        for window in _with_following(self._mended(packets)):
            packet, stamp = window[0]
            if not started:
                shown = [other for held, other in window if not held.is_discard]
                self.origin_s = min(shown, default=window[-1][1]) * self._tick_s - self._lead_s
                started = not packet.is_discard
            near = sorted([*past, *map(itemgetter(1), window)])
            before = near[max(bisect_left(near, stamp) - 1, 0)]
            after = near[min(bisect_right(near, stamp), len(near) - 1)]
            past.append(stamp)
            packet.pts, packet.dts = stamp, None
            yield TimedPacket(
                packet,
                stamp * self._tick_s - self.origin_s,
                None if before == stamp else before * self._tick_s - self.origin_s,
                max(stamp - before, after - stamp) * self._tick_s,
            )

    def _mended(self, packets: Iterable[tuple[Packet, int]]) -> Iterator[tuple[Packet, int]]:
        """Keep gaps, close up resets, and put a lone broken timestamp back in line."""
        shift, jitter = 0, JITTER_S / self._tick_s
        for window in _with_following(packets):
            packet, stamp = window[0][0], window[0][1] + shift
            latest = max(self._recent, default=stamp)
            # B-frames go back in time by any amount across a gap, but only by a few frames.
            earliest = (latest if packet.is_keyframe else min(self._recent, default=stamp)) - jitter
            if stamp < earliest:
                lone = len(window) == 1 or window[1][1] + shift >= earliest
                reset = not lone
            else:
                back_in_line = earliest <= window[-1][1] + shift < stamp - jitter
                lone = len(window) > MAX_REORDER and stamp > latest + jitter and back_in_line
                reset = not lone and (stamp - latest) * self._tick_s > self._max_gap_s
            if lone or reset:
                mended = latest + self._step()
                shift += (mended - stamp) * reset
                stamp = mended
            self._recent.append(stamp)
            yield packet, stamp
