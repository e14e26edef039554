"""Stream a video's pictures at a steady rate, and account for what cannot be decoded."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import av
from av.container import InputContainer
from av.packet import Packet
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from hpe.picture import Picture
from hpe.schemas.errors import VideoError
from hpe.schemas.settings import Extraction
from hpe.video.clock import Clock
from hpe.video.container import declared_s, has_loose_clock
from hpe.video.upright import Uprighter

MAX_SMEAR_S = 20.0
"""Damage lasts to the next key frame, or this long in a stream that heals without one."""
MAX_READ_FAILURES = 1000
MAX_FRAME_SHARE = 0.21
"""Of the time between two samples."""
ROUNDING_S = 0.002
"""Matroska rounds times to a millisecond."""

Window = tuple[float, float]


@dataclass(frozen=True)
class Sample:
    t_s: float
    picture: Picture | None
    """None where the stream is damaged."""


class Sampler:
    """Iterate once. `windows` limits decoding to those stretches; None means all."""

    def __init__(
        self,
        container: InputContainer,
        stream: VideoStream,
        settings: Extraction,
        windows: Sequence[Window] | None = None,
        on_progress: Callable[[float], None] = lambda t_s: None,
    ) -> None:
        assert stream.time_base is not None
        self._container, self._stream, self._settings = container, stream, settings
        self._windows, self._on_progress = windows, on_progress
        self._tick_s = float(stream.time_base)
        fps = float(stream.average_rate or 25)
        self._clock = Clock(
            self._tick_s,
            settings.max_gap_s if has_loose_clock(container) else None,
            1 / fps if fps <= 240 else 0.04,  # a browser's WebM may claim 1000
        )
        self._origin_s: float | None = None
        self._damaged_until_s = self._read_to_s = self._any_stream_to_s = -math.inf
        self._damaged_from_s = math.inf
        self._last_slot, self._missed_a_slot = -1, False
        self.upright: Uprighter | None = None

    @property
    def interval_s(self) -> float:
        return self._clock.interval_s

    @property
    def end_s(self) -> float:
        """Where the footage that could be read ends."""
        return self._read_to_s - (self._origin_s or 0) + self.interval_s

    @property
    def declared_s(self) -> float:
        """Where the file says that it ends."""
        declared = declared_s(self._container, self._stream)
        if declared is None and self._container.duration and not has_loose_clock(self._container):
            # The file's length is that of its longest stream, so see how far short all fell.
            declared = self.end_s + self._container.duration / av.time_base - self._any_stream_to_s
        return max(self.end_s, declared or 0)

    def __iter__(self) -> Iterator[Sample]:
        held: list[tuple[Packet, float]] = []
        for packet in self._packets():
            stamp_s = self._clock.restamp(packet)
            self._read_to_s = max(self._read_to_s, stamp_s)
            self._on_progress(stamp_s)
            if self.upright is not None and not self._near_window(self._read_to_s):
                # Decoding can only resume from a key frame, so keep the packets since the last.
                held = [(packet, stamp_s)] if packet.is_keyframe else [*held, (packet, stamp_s)]
                continue
            if held and held[0][0].is_keyframe:
                self._stream.codec_context.flush_buffers()
            for waiting in [*held, (packet, stamp_s)]:
                yield from self._decode(*waiting)
            held = []
        yield from self._decode(None, self._read_to_s)
        if self.upright is None:
            raise VideoError("No frame of the video can be decoded.")

    def _packets(self) -> Iterator[Packet]:
        ticks_s = {s.index: float(s.time_base or 0) for s in self._container.streams}
        own = self._stream.index
        for _ in range(MAX_READ_FAILURES):
            try:
                for packet in self._container.demux():
                    if packet.pts is not None:
                        tick_s = ticks_s.get(packet.stream_index, 0)
                        end_s = (packet.pts + (packet.duration or 0)) * tick_s
                        self._any_stream_to_s = max(self._any_stream_to_s, end_s)
                    if packet.size and packet.stream_index == own:
                        yield packet
                return
            except (av.FFmpegError, IndexError):  # damage can pass for a packet of a new stream
                self._damage_at(self._read_to_s)

    def _near_window(self, stamp_s: float, slack_s: float = 1.0) -> bool:
        t_s = stamp_s - (self._origin_s or 0)
        return self._windows is None or any(
            start <= t_s + ROUNDING_S < end + slack_s for start, end in self._windows
        )

    def _slot(self, stamp_s: float) -> int:
        elapsed_s = stamp_s - (self._origin_s or 0) + ROUNDING_S
        return math.floor(elapsed_s * self._settings.samples_per_s)

    def _decode(self, packet: Packet | None, stamp_s: float) -> Iterator[Sample]:
        # A frame that is no sample, and that no other frame is predicted from, need not exist.
        # With many frames to a sample, whichever of them has to be decoded anyway will do.
        picky = (
            self._missed_a_slot or self.interval_s * self._settings.samples_per_s > MAX_FRAME_SHARE
        )
        opens_slot = picky and self._slot(stamp_s) != self._slot(stamp_s - self.interval_s)
        wanted = opens_slot or self.upright is None
        codec = self._stream.codec_context
        codec.skip_frame = "DEFAULT" if wanted else "NONREF"
        try:
            frames = codec.decode(packet)
        except av.FFmpegError:
            frames = []
            if self.upright is not None:
                self._damage_at(stamp_s)
                yield from self._sample(stamp_s, None)
        if packet is not None and packet.is_corrupt:
            self._damage_at(stamp_s)
        for frame in frames:
            yield from self._take(frame, stamp_s)

    def _take(self, frame: VideoFrame, packet_s: float) -> Iterator[Sample]:
        stamp_s = packet_s if frame.pts is None else frame.pts * self._tick_s
        if self.upright is None:
            aspect = self._stream.sample_aspect_ratio
            self.upright = Uprighter(frame, aspect, self._settings.max_side_px)
            self._origin_s = stamp_s
        if frame.is_corrupt:
            self._damage_at(stamp_s)
        elif frame.key_frame and stamp_s >= self._damaged_until_s - MAX_SMEAR_S:
            self._damaged_until_s = -math.inf
        damaged = self._damaged_from_s <= stamp_s < self._damaged_until_s
        yield from self._sample(stamp_s, None if damaged else frame)

    def _damage_at(self, stamp_s: float) -> None:
        """The frames before it, which the decoder may still be holding, are sound."""
        if stamp_s >= self._damaged_until_s or stamp_s < self._damaged_from_s:
            self._damaged_from_s = stamp_s
        self._damaged_until_s = stamp_s + MAX_SMEAR_S

    def _sample(self, stamp_s: float, frame: VideoFrame | None) -> Iterator[Sample]:
        assert self.upright is not None and self._origin_s is not None
        slot = self._slot(stamp_s)
        if slot > self._last_slot and self._near_window(stamp_s, slack_s=0):
            self._missed_a_slot |= 2 <= slot - self._last_slot <= 5
            self._last_slot = slot
            picture = None if frame is None else self.upright(frame)
            yield Sample(round(stamp_s - self._origin_s, 6), picture)
