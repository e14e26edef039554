"""Mend a stream's timestamps, so that they only ever run forwards."""

from collections import deque
from statistics import median

from av.packet import Packet

REORDER_S = 1.0
"""B-frames put packets out of order by less than this."""
LONE_JUMP_S = 6 * 3600
"""In any container, a longer jump is a broken timestamp."""


class Clock:
    """Restamps packets before they are decoded, so that frames come out with mended times."""

    def __init__(self, tick_s: float, max_gap_s: float | None, nominal_interval_s: float) -> None:
        self._tick_s = tick_s
        self._max_gap_s = max_gap_s or LONE_JUMP_S
        self._shift = 0
        self._latest: int | None = None
        self._latest_dts: int | None = None
        self._steps: deque[int] = deque(maxlen=15)
        self._step = max(1, round(nominal_interval_s / tick_s))

    @property
    def interval_s(self) -> float:
        """The usual time from one frame to the next."""
        return self._step * self._tick_s

    def restamp(self, packet: Packet) -> float:
        """Return the packet's mended time in seconds, on the stream's own scale."""
        self._learn_interval(packet.dts)
        stamp = packet.pts if packet.pts is not None else packet.dts
        following = 0 if self._latest is None else self._latest + self._step
        mended = following if stamp is None else stamp + self._shift
        if self._latest is not None:
            behind_s = max(REORDER_S, 8 * self.interval_s)
            if not -behind_s <= (mended - self._latest) * self._tick_s <= self._max_gap_s:
                self._shift += following - mended
                mended = following
        self._latest = mended if self._latest is None else max(self._latest, mended)
        packet.pts = mended
        if packet.dts is not None:
            packet.dts += self._shift
        return mended * self._tick_s

    def _learn_interval(self, dts: int | None) -> None:
        if dts is not None and self._latest_dts is not None and dts > self._latest_dts:
            self._steps.append(dts - self._latest_dts)
            if self._steps[-1] != self._step:
                self._step = max(1, round(median(self._steps)))
        self._latest_dts = dts
