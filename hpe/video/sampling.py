"""Decode a video's pictures at a steady rate, and account for damage and for every gap."""

import itertools
import math
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import av
import av.logging
from av.container import InputContainer
from av.packet import Packet
from av.video.codeccontext import VideoCodecContext
from av.video.frame import PictureType, VideoFrame
from av.video.stream import VideoStream

from hpe.parameters import FRAME_QUALITY, SKIMMING
from hpe.picture import Picture
from hpe.schemas.choices import MAX_FRAME_RATE, WHOLE, Camera, Outline, Piece
from hpe.schemas.errors import VideoError
from hpe.schemas.settings import Extraction
from hpe.video import container as formats
from hpe.video import skimming
from hpe.video.container import PacketClock, TimedPacket
from hpe.video.gate import StillRoom
from hpe.video.upright import Uprighter

MAX_SMEAR_S = 20.0
"""Damage lasts to the next key frame, or this long in a stream that heals without one."""

# A lost sector or download leaves zeros. H.264 and HEVC escape them within a slice, and may pad
# with them between two. VP8, VP9 and AV1 write a few for a still picture.
_HOLES = dict.fromkeys(("h264", "hevc"), re.compile(bytes(128) + rb"[^\x00\x01]"))
_HOLES |= dict.fromkeys(("vp8", "vp9", "libdav1d"), re.compile(bytes(512)))
# These faults are logged and never flagged. HEVC's units up to 31 are the picture's slices.
_LOGGED_DAMAGE = re.compile(
    r"undecodable NALU: ([12]?\d|3[01])\b|Could not find ref|Missing reference picture"
)

MAX_READ_FAILURES = 1000
MAX_FRAME_SHARE = 0.21
"""Of the time between two samples."""
ROUNDING_S = 0.002
"""Matroska rounds times to a millisecond."""
MAX_PLACEHOLDER_BYTES = 19
"""Xvid and DivX follow a packed key frame with an empty packet that is marked as one too."""

TimeRange = tuple[float, float]


@dataclass(frozen=True)
class Decoded:
    t_s: float
    frame: VideoFrame | None
    """None if it is damaged."""
    is_key: bool = False


@contextmanager
def _ffmpeg_warnings() -> Iterator[list[tuple[int, str, str]]]:
    level = av.logging.get_level()
    av.logging.set_skip_repeated(False)
    av.logging.set_level(av.logging.WARNING)
    try:
        with av.logging.Capture() as lines:
            yield lines
    finally:
        av.logging.set_level(level)


class Decoder:
    """Times here are those of the packets' mended timestamps, in seconds."""

    def __init__(self, codec: VideoCodecContext, tick_s: float, interval_s: float | None) -> None:
        """Give `interval_s` where packets have only times of decoding, and frames are to be timed
        by when they come out."""
        self._codec, self._tick_s, self._interval_s = codec, tick_s, interval_s
        self._hole = _HOLES.get(codec.name)
        self._damaged_from_s, self._damaged_until_s = math.inf, -math.inf
        self._key_packet_s = -math.inf
        self._fresh, self._keys_are_whole = True, False

    @property
    def can_drop_to_a_key(self) -> bool:
        """Whether nothing is lost with the packets before a key frame. Some cameras spread theirs
        over many frames, and with B-frames the decoder holds pictures back."""
        return self._keys_are_whole and not self._codec.reorder_depth

    @property
    def hides_damage(self) -> bool:
        """Whether this codec's decoder often draws a damaged frame without a word."""
        return self._codec.name in ("hevc", "vp8", "vp9")

    def restart(self) -> None:
        """Call before packets that do not follow the last."""
        self._codec.flush_buffers()
        self._fresh, self._key_packet_s = True, -math.inf

    def _damage_at(self, t_s: float) -> None:
        """The frames before it, which the decoder may still be holding, are sound."""
        if t_s >= self._damaged_until_s or t_s < self._damaged_from_s:
            self._damaged_from_s = t_s
        self._damaged_until_s = t_s + MAX_SMEAR_S

    def __call__(self, packet: Packet | None, t_s: float, wanted: bool) -> Iterator[Decoded]:
        """A frame that is not `wanted` is decoded only if others depend on it. None drains."""
        self._codec.skip_frame = "DEFAULT" if wanted or self._interval_s else "NONREF"
        try:
            with _ffmpeg_warnings() as lines:
                frames = self._decoded(packet)
        except av.FFmpegError:
            frames = []
            self._damage_at(t_s)
        if packet is not None and packet.is_keyframe:
            if self._key_packet_s > -math.inf:  # a stream's first is whole in any case
                self._keys_are_whole = [frame.pict_type for frame in frames] == [PictureType.I]
            self._key_packet_s = t_s
        logged = any(_LOGGED_DAMAGE.search(text) for _, _, text in lines)
        if packet is not None and (logged or self.looks_damaged(packet)):
            self._damage_at(t_s)
        held_back = 0 if packet is None else self._codec.reorder_depth
        for index, frame in enumerate(frames, 1):
            if self._interval_s:
                shown_s = t_s - (held_back + len(frames) - index) * self._interval_s
            else:
                shown_s = t_s if frame.pts is None else frame.pts * self._tick_s
            yield self._judged(frame, shown_s)

    def _decoded(self, packet: Packet | None) -> list[VideoFrame]:
        try:
            return self._codec.decode(packet)
        except av.error.BlockingIOError:  # after errors, VP9's decoder refuses all until flushed
            self.restart()
            return self._codec.decode(packet)

    def looks_damaged(self, packet: Packet) -> bool:
        """Whether damage shows without decoding."""
        return packet.is_corrupt or bool(self._hole and self._hole.search(packet))

    def _judged(self, frame: VideoFrame, t_s: float) -> Decoded:
        is_key = frame.key_frame or (self._fresh and frame.pict_type == PictureType.I)
        # With no key frame to start from, some decoders draw the motion on a blank picture.
        if self._fresh and not (is_key or -math.inf < self._key_packet_s <= t_s):
            self._damaged_from_s, self._damaged_until_s = -math.inf, t_s + MAX_SMEAR_S
        elif frame.is_corrupt:
            self._damage_at(t_s)
        # AV1 can show an old key frame again, so the packet must have come after the damage too.
        elif is_key and min(t_s, self._key_packet_s) > self._damaged_until_s - MAX_SMEAR_S + 1e-6:
            self._damaged_until_s = -math.inf
        self._fresh = False
        damaged = self._damaged_from_s <= t_s < self._damaged_until_s
        return Decoded(t_s, None if damaged else frame, is_key)


@dataclass(frozen=True)
class Sample:
    t_s: float
    picture: Picture | None
    """None where the stream is damaged."""
    after_key_frame: bool
    """Whether a key frame has redrawn the picture since the sample before."""
    after_skim: bool = False
    """Whether the time since the sample before was only skimmed."""


class Extent(NamedTuple):
    """How far a video was read, and what it is like."""

    read_s: float
    interval_s: float
    declared_s: float
    full_size: tuple[int, int]
    raw_frame_rate: float | None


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
        piece: Piece = WHOLE,
        still_room: Callable[[], StillRoom | None] = lambda: None,
    ) -> None:
        """While `still_room` gives one, footage that goes on looking like it is only skimmed."""
        assert stream.time_base is not None
        self._container, self._stream, self._settings = container, stream, settings
        self._windows, self._on_progress, self._camera = piece.within(windows), on_progress, camera
        self._piece, self._must_seek = piece, piece.can_seek and piece.from_s > 0
        self._tick_s = float(stream.time_base)
        self.raw_frame_rate = self._raw_frame_rate() if formats.is_raw(container) else None
        """What times a raw stream's frames; None in a file that has timestamps."""
        rate = self.raw_frame_rate or float(stream.average_rate or 25)
        lead_s = formats.lead_s(container, stream)
        self._interval_s = 1 / (rate if rate <= MAX_FRAME_RATE else 25)
        max_gap_s = settings.max_gap_s if formats.has_loose_clock(container) else None
        self._clock = PacketClock(
            self._tick_s,
            self._interval_s,
            math.inf if self._must_seek else max_gap_s,
            lead_s if lead_s <= settings.max_gap_s else 0,
        )
        self._in_stored_order = formats.stamps_in_stored_order(container)
        self.decoder = Decoder(
            stream.codec_context, self._tick_s, self._interval_s if self._in_stored_order else None
        )
        self._read_to_s = self._any_stream_to_s = -math.inf
        self._last_slot, self._missed_a_slot, self._after_key_frame = -1, False, False
        self.upright: Uprighter | None = None
        self._still_room = still_room
        self._kept: list[TimedPacket] = []
        """The packets since a key frame, since decoding can only resume from one."""
        self._decoded_count, self._passed_over = 0, False
        self._lately_decoded: deque[TimedPacket] = deque()
        self._key_s = self._sampled_s = self._unskimmed_until_s = -math.inf

    def _raw_frame_rate(self) -> float:
        if self._camera.frame_rate:
            return self._camera.frame_rate
        # Not the stream's average rate, which the demuxer makes up.
        stated_rate = float(self._stream.codec_context.framerate or 0)
        rate = (
            stated_rate
            if stated_rate and stated_rate <= MAX_FRAME_RATE
            else self._camera.default_frame_rate
        )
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

    @property
    def extent(self) -> Extent:
        assert self.upright is not None
        size = self.upright.full_size
        return Extent(self.end_s, self.interval_s, self.declared_s, size, self.raw_frame_rate)

    def outline(self) -> Outline:
        """Read every packet, in place of iterating, and decode none."""
        keys_s = [0.0]
        for timed in self._clock(self._packets()):
            self._read_to_s = max(self._read_to_s, timed.t_s)
            self._on_progress(timed.t_s)
            keys_s += [timed.t_s] * timed.packet.is_keyframe
        steps_s = (later - key for key, later in itertools.pairwise([*keys_s, self.end_s]))
        can_seek = formats.has_index(self._container) and not self._clock.shifts_s
        return Outline(self.end_s, max(steps_s), can_seek)

    def __iter__(self) -> Iterator[Sample]:
        was_wanted = True
        for timed in self._clock(self._packets()):
            if self.upright and self._read_to_s > self._piece.to_s + 1:
                break
            if not timed.packet.is_discard:
                self._read_to_s = max(self._read_to_s, timed.t_s)
            self._on_progress(timed.t_s)
            is_key = timed.packet.is_keyframe and timed.packet.size > MAX_PLACEHOLDER_BYTES
            is_wanted = self.upright is None or self._near_window(self._read_to_s)
            if is_wanted:
                yield from self._take(timed, is_key)
            else:
                if was_wanted:
                    yield from self._catch_up()
                self._unskimmed_until_s = timed.t_s + 1
                self._kept.append(timed)
                if is_key:
                    self._pass_over()
            was_wanted = is_wanted
        if was_wanted:
            yield from self._catch_up()
        yield from self._samples(None, self._read_to_s, wanted=True)
        if self.upright is None:
            raise VideoError("No frame of the video can be decoded.")

    def _take(self, timed: TimedPacket, is_key: bool) -> Iterator[Sample]:
        """Decode a packet, or hold it until a key frame tells whether the room has changed."""
        self._kept.append(timed)
        unseen_s, key_interval_s = timed.t_s - self._sampled_s, timed.t_s - self._key_s
        if is_key:
            self._key_s = timed.t_s
        if (room := self._still_room()) and timed.t_s > self._unskimmed_until_s:
            can_skim = self._can_skim(timed)
            if can_skim and (not is_key or unseen_s + key_interval_s <= SKIMMING.max_unseen_s):
                return
            if can_skim and (picture := self._skimmed(room)):
                self._pass_over()
                self._last_slot, self._sampled_s = self._slot(timed.t_s), timed.t_s
                yield Sample(round(timed.t_s, 6), picture, True, after_skim=True)
                return
            # The decoder holds some frames back, and what changed may be in those.
            self._unskimmed_until_s = timed.t_s + 1
        # What follows the last sample before a key frame need never be decoded.
        held = self._kept[self._decoded_count : -1 if is_key else None]
        if held and self._are_past_their_sample(held):
            if not is_key:
                return
            self._pass_over()
        yield from self._catch_up()
        if is_key or timed.t_s - self._kept[0].t_s > SKIMMING.max_held_s:
            self._kept, self._decoded_count = [timed], 1

    def _are_past_their_sample(self, held: list[TimedPacket]) -> bool:
        return self.decoder.can_drop_to_a_key and all(
            self._slot(timed.t_s) <= self._last_slot for timed in held
        )

    def _can_skim(self, timed: TimedPacket) -> bool:
        """Damage and gaps are left to the decoder, which accounts for them."""
        first = self._kept[0]
        return (
            first.packet.is_keyframe
            and timed.t_s <= first.t_s + SKIMMING.max_held_s
            and timed.spacing_s <= FRAME_QUALITY.max_hold_s
            and self._near_window(timed.t_s, slack_s=0)
            and not self.decoder.looks_damaged(timed.packet)
        )

    def _skimmed(self, room: StillRoom) -> Picture | None:
        held = self._kept[self._decoded_count :]
        is_too_soon = self._slot(held[-1].t_s) <= self._last_slot
        if is_too_soon or skimming.bit_rate_changed(list(self._lately_decoded), held):
            return None
        return self._skimmer.unchanged_picture(room, self._kept, self._sampled_s)

    @cached_property
    def _skimmer(self) -> skimming.Skimmer:
        assert self.upright is not None
        return skimming.Skimmer(self._stream.codec_context, self.upright)

    def _pass_over(self) -> None:
        """Drop what came before the last packet, which is a key frame."""
        self._kept, self._decoded_count, self._passed_over = self._kept[-1:], 0, True

    def _catch_up(self) -> Iterator[Sample]:
        if self._passed_over:
            self.decoder.restart()
        for timed in self._kept[self._decoded_count :]:
            yield from self._decode(timed)
        self._decoded_count, self._passed_over = len(self._kept), False

    def _packets(self) -> Iterator[tuple[Packet, int]]:
        """Yield the video's packets, each with its timestamp or the best stand-in for one."""
        stamp, step = 0, self._interval_s / self._tick_s
        for index, packet in enumerate(self._demuxed()):
            stamped = packet.dts if self._in_stored_order or packet.pts is None else packet.pts
            if self.raw_frame_rate:
                stamped = round(index * step)
            stamp = round(stamp + step) if stamped is None else stamped
            yield packet, stamp

    def _demuxed(self) -> Iterator[Packet]:
        ticks_s = {s.index: float(s.time_base or 0) for s in self._container.streams}
        stream_index = self._stream.index
        for failures in range(MAX_READ_FAILURES):
            follows_failure = failures > 0
            try:
                for packet in self._from_the_piece():
                    if packet.pts is not None:
                        tick_s = ticks_s.get(packet.stream_index, 0)
                        end_s = (packet.pts + (packet.duration or 0)) * tick_s
                        self._any_stream_to_s = max(self._any_stream_to_s, end_s)
                    if packet.size and packet.stream_index == stream_index:
                        if follows_failure and not packet.is_keyframe:
                            packet.is_corrupt = True  # what it builds on may be what was lost
                        follows_failure = False
                        yield packet
                return
            except (av.FFmpegError, IndexError):  # damage can pass for a packet of a new stream
                continue

    def _from_the_piece(self) -> Iterator[Packet]:
        """The start is read first in any case, since it sets the clock and the picture's size."""
        for packet in self._container.demux():
            yield packet
            if self._must_seek and self.upright:
                self._must_seek = False
                stamp = (self._piece.from_s - 1 + self._clock.origin_s) / self._tick_s
                self._container.seek(round(stamp), stream=self._stream)
                yield from self._container.demux()
                return

    def _near_window(self, t_s: float, slack_s: float = 1.0) -> bool:
        return any(start <= t_s + ROUNDING_S < end + slack_s for start, end in self._windows)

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
        self._lately_decoded.append(timed)
        while timed.t_s - self._lately_decoded[0].t_s > SKIMMING.bit_rate_s:
            self._lately_decoded.popleft()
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
                self._last_slot, self._sampled_s, self._after_key_frame = slot, t_s, False
