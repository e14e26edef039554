"""Stream a video's pictures at a steady rate, and account for what cannot be decoded."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import av
from av.container import InputContainer
from av.packet import Packet
from av.video.stream import VideoStream

from hpe.picture import Picture
from hpe.schemas.camera import MAX_FRAME_RATE, Camera
from hpe.schemas.errors import VideoError
from hpe.schemas.settings import Extraction
from hpe.video import container as formats
from hpe.video.clock import Clock, TimedPacket
from hpe.video.decoder import Decoder
from hpe.video.upright import Uprighter

MAX_READ_FAILURES = 1000
MAX_FRAME_SHARE = 0.21
"""Of the time between two samples."""
ROUNDING_S = 0.002
"""Matroska rounds times to a millisecond."""
MAX_PLACEHOLDER_BYTES = 19
"""Xvid and DivX follow a packed key frame with an empty packet that is marked as one too."""

TimeRange = tuple[float, float]


@dataclass(frozen=True)
class Sample:
    t_s: float
    picture: Picture | None
    """None where the stream is damaged."""
    after_key_frame: bool
    """Whether a key frame has redrawn the picture since the sample before."""


class Sampler:
    """Iterate once. `windows` limits decoding to those stretches; None means all."""

    def __init__(
        self,
        container: InputContainer,
        stream: VideoStream,
        settings: Extraction,
        windows: Sequence[TimeRange] | None = None,
        on_progress: Callable[[float], None] = lambda t_s: None,
        camera: Camera = Camera(),
    ) -> None:
        assert stream.time_base is not None
        self._container, self._stream, self._settings = container, stream, settings
        self._windows, self._on_progress, self._camera = windows, on_progress, camera
        self._tick_s = float(stream.time_base)
        self.raw_frame_rate = self._raw_frame_rate() if formats.is_raw(container) else None
        """What times a raw stream's frames; None in a file that has timestamps."""
        rate = self.raw_frame_rate or float(stream.average_rate or 25)
        lead_s = formats.lead_s(container, stream)
        self._interval_s = 1 / (rate if rate <= MAX_FRAME_RATE else 25)
        self._clock = Clock(
            self._tick_s,
            self._interval_s,
            settings.max_gap_s if formats.has_loose_clock(container) else None,
            lead_s if lead_s <= settings.max_gap_s else 0,
        )
        self._in_stored_order = formats.stamps_in_stored_order(container)
        self.decoder = Decoder(
            stream.codec_context, self._tick_s, self._interval_s if self._in_stored_order else None
        )
        self._read_to_s = self._any_stream_to_s = -math.inf
        self._last_slot, self._missed_a_slot, self._after_key_frame = -1, False, False
        self.upright: Uprighter | None = None

    def _raw_frame_rate(self) -> float:
        if self._camera.frame_rate:
            return self._camera.frame_rate
        # Not the stream's average rate, which the demuxer makes up.
        own = float(self._stream.codec_context.framerate or 0)
        rate = own if own and own <= MAX_FRAME_RATE else self._camera.default_frame_rate
        if not rate:
            raise VideoError(
                "The file is a raw stream that does not state its frame rate. Give it in the "
                "manifest's frame_rate column, or with --frame-rate."
            )
        return rate

    @property
    def interval_s(self) -> float:
        return self._clock.interval_s

    @property
    def end_s(self) -> float:
        """Where the footage that could be read ends."""
        return self._read_to_s + self.interval_s

    @property
    def declared_s(self) -> float:
        """Where the file says that it ends."""
        declared = formats.declared_s(self._container, self._stream)
        whole = None if formats.has_loose_clock(self._container) else self._container.duration
        if declared is None and whole and self.raw_frame_rate is None:
            # The file's length is that of its longest stream, so see how far short all fell.
            declared = self.end_s + whole / av.time_base - self._any_stream_to_s
        return max(self.end_s, declared or 0)

    def __iter__(self) -> Iterator[Sample]:
        held: list[TimedPacket] = []
        passed_over = False
        for timed in self._clock(self._packets()):
            if not timed.packet.is_discard:
                self._read_to_s = max(self._read_to_s, timed.t_s)
            self._on_progress(timed.t_s)
            waiting = self.upright is not None and not self._near_window(self._read_to_s)
            # Decoding can only resume from a key frame, so keep the packets since the last.
            if waiting and timed.packet.is_keyframe and timed.packet.size > MAX_PLACEHOLDER_BYTES:
                held, passed_over = [], True
            held.append(timed)
            if waiting:
                continue
            if passed_over:
                self.decoder.restart()
            for due in held:
                yield from self._decode(due)
            held, passed_over = [], False
        yield from self._samples(None, self._read_to_s, wanted=True)
        if self.upright is None:
            raise VideoError("No frame of the video can be decoded.")

    def _packets(self) -> Iterator[tuple[Packet, int]]:
        """Yield the video's packets, each with its timestamp or the best stand-in for one."""
        stamp, step = 0, self._interval_s / self._tick_s
        for index, packet in enumerate(self._demuxed()):
            own = packet.dts if self._in_stored_order or packet.pts is None else packet.pts
            if self.raw_frame_rate:
                own = round(index * step)
            stamp = round(stamp + step) if own is None else own
            yield packet, stamp

    def _demuxed(self) -> Iterator[Packet]:
        ticks_s = {s.index: float(s.time_base or 0) for s in self._container.streams}
        own = self._stream.index
        for failures in range(MAX_READ_FAILURES):
            follows_failure = failures > 0
            try:
                for packet in self._container.demux():
                    if packet.pts is not None:
                        tick_s = ticks_s.get(packet.stream_index, 0)
                        end_s = (packet.pts + (packet.duration or 0)) * tick_s
                        self._any_stream_to_s = max(self._any_stream_to_s, end_s)
                    if packet.size and packet.stream_index == own:
                        if follows_failure and not packet.is_keyframe:
                            packet.is_corrupt = True  # what it builds on may be what was lost
                        follows_failure = False
                        yield packet
                return
            except (av.FFmpegError, IndexError):  # damage can pass for a packet of a new stream
                continue

    def _near_window(self, t_s: float, slack_s: float = 1.0) -> bool:
        return self._windows is None or any(
            start <= t_s + ROUNDING_S < end + slack_s for start, end in self._windows
        )

    def _slot(self, t_s: float) -> int:
        return math.floor((t_s + ROUNDING_S) * self._settings.samples_per_s)

    def _decode(self, timed: TimedPacket) -> Iterator[Sample]:
        # A frame that is no sample, and that no other frame is predicted from, need not exist.
        # With many frames to a sample, whichever of them has to be decoded anyway will do.
        sparse = timed.spacing_s * self._settings.samples_per_s > MAX_FRAME_SHARE
        opens_slot = timed.previous_s is None or self._slot(timed.previous_s) < self._slot(
            timed.t_s
        )
        wanted = self.upright is None or (opens_slot and (sparse or self._missed_a_slot))
        return self._samples(timed.packet, timed.t_s, wanted)

    def _samples(self, packet: Packet | None, packet_s: float, wanted: bool) -> Iterator[Sample]:
        origin_s = self._clock.origin_s
        for decoded in self.decoder(packet, packet_s + origin_s, wanted):
            if self.upright is None:
                if decoded.frame is None:
                    continue
                self.upright = Uprighter(
                    decoded.frame,
                    self._stream.sample_aspect_ratio,
                    self._settings.max_side_px,
                    self._camera.rotation_deg or 0,
                )
            self._after_key_frame |= decoded.is_key
            t_s = decoded.t_s - origin_s
            slot = self._slot(t_s)
            if slot > self._last_slot and self._near_window(t_s, slack_s=0):
                self._missed_a_slot |= 2 <= slot - self._last_slot <= 5
                picture = None if decoded.frame is None else self.upright(decoded.frame)
                yield Sample(max(0.0, round(t_s, 6)), picture, self._after_key_frame)
                self._last_slot, self._after_key_frame = slot, False
