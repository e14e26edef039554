"""Decode packets, and tell which frames damage has reached."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import av
import av.logging
from av.packet import Packet
from av.video.codeccontext import VideoCodecContext
from av.video.frame import PictureType, VideoFrame

MAX_SMEAR_S = 20.0
"""Damage lasts to the next key frame, or this long in a stream that heals without one."""

# A lost sector or download leaves zeros. H.264 and HEVC escape them within a slice, and may pad
# with them between two. VP8 and VP9 write a few for a still picture.
_HOLES = dict.fromkeys(("h264", "hevc"), re.compile(bytes(128) + rb"[^\x00\x01]"))
_HOLES |= dict.fromkeys(("vp8", "vp9"), re.compile(bytes(512)))
# These faults are logged and never flagged. HEVC's units up to 31 are the picture's slices.
_LOGGED_DAMAGE = re.compile(
    r"undecodable NALU: ([12]?\d|3[01])\b|Could not find ref|Missing reference picture"
)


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
        self._fresh = True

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
