"""Check a still room from key frame to key frame, without decoding what lies between."""

import itertools
from collections.abc import Iterator, Sequence

import av
import numpy as np
from av.packet import Packet
from av.video.codeccontext import VideoCodecContext
from av.video.frame import VideoFrame

from hpe.parameters import SKIMMING
from hpe.picture import Picture
from hpe.video.container import MAX_REORDER, TimedPacket
from hpe.video.gate import StillRoom
from hpe.video.quality import thumbnail
from hpe.video.upright import Uprighter


def _by_second(packets: Sequence[TimedPacket]) -> list[list[Packet]]:
    """Group all but the key frames, in their stored order, about a second to a group."""
    predicted = [timed.packet for timed in packets if not timed.packet.is_keyframe]
    if not predicted:
        return []
    count = min(max(1, round(packets[-1].t_s - packets[0].t_s)), len(predicted))
    ends = [len(predicted) * group // count for group in range(count + 1)]
    return [predicted[start:end] for start, end in itertools.pairwise(ends)]


def bit_rate_changed(decoded: Sequence[TimedPacket], held: Sequence[TimedPacket]) -> bool:
    """A freeze does not change the picture, but the bytes that the camera's noise took stop."""
    usual, now = (
        np.array([sum(packet.size for packet in second) for second in _by_second(packets)])
        for packets in (decoded, held)
    )
    if not (len(usual) and len(now)):
        return False
    stopped = now * SKIMMING.bit_rate_factor < usual.min()
    resumed = now[-1] > SKIMMING.bit_rate_factor * usual.max()
    return bool((stopped[1:] & stopped[:-1]).any() or resumed)


class Skimmer:
    """Has a decoder of its own, so that the sampler's can go on from where it paused."""

    def __init__(self, main: VideoCodecContext, upright: Uprighter) -> None:
        codec = av.CodecContext.create(main.name, "r")
        assert isinstance(codec, VideoCodecContext)
        codec.extradata, codec.width, codec.height = main.extradata, main.width, main.height
        codec.thread_count = 1
        codec.options = {"flags": "+output_corrupt", "flags2": "+showall"}
        self._codec, self._upright = codec, upright

    def unchanged_picture(
        self, room: StillRoom, packets: Sequence[TimedPacket], seen_to_s: float
    ) -> Picture | None:
        """`packets` run from one key frame to another. Return the picture of the last, or None
        if what follows `seen_to_s` may show a change."""
        try:
            frames = list(self._decoded([packets[-1].packet]))
            if len(frames) != 1 or frames[0].is_corrupt:
                return None
            picture = self._upright(frames[0])
            if room.differ(room.thumbnail, thumbnail(picture.grey)):
                return None
            if packets[-1].t_s - seen_to_s <= SKIMMING.max_unseen_s:
                return picture
            # Only H.264's decoder stands the last picture in for those that it was not given.
            may_hide_a_visit = (
                self._probes_move if self._codec.name == "h264" else self._start_moves
            )
            return None if may_hide_a_visit(room, packets, seen_to_s) else picture
        except av.FFmpegError:
            return None

    def _probes_move(
        self, room: StillRoom, packets: Sequence[TimedPacket], seen_to_s: float
    ) -> bool:
        """Decode the largest packet of each second straight onto the key frame. The picture that
        this gives is wrong, but it changes only where something was moving."""
        # A visit that is over by the next key frame, and is long enough to matter, began by then.
        until_s = packets[-1].t_s - SKIMMING.max_unseen_s + 1
        seconds = _by_second([timed for timed in packets if seen_to_s < timed.t_s <= until_s])
        probes = [max(second, key=lambda packet: packet.size) for second in seconds]
        self._codec.skip_frame = "DEFAULT"
        for first in range(0, len(probes), MAX_REORDER - 1):
            chain = [packets[0].packet, *probes[first : first + MAX_REORDER - 1]]
            small = {frame.pts: self._thumbnail(frame) for frame in self._decoded(chain)}
            if any(packet.pts not in small for packet in chain) or any(
                room.differ(small[one.pts], small[other.pts])
                for one, other in itertools.pairwise(chain)
            ):
                return True
        return False

    def _start_moves(
        self, room: StillRoom, packets: Sequence[TimedPacket], seen_to_s: float
    ) -> bool:
        """Decode until the next key frame is near enough, and look at a picture every second."""
        until_s = packets[-1].t_s - SKIMMING.max_unseen_s
        count = next(index for index, timed in enumerate(packets) if timed.t_s >= until_s)
        times_s = {timed.packet.pts: timed.t_s for timed in packets}
        is_changed, looked_s = False, seen_to_s
        self._codec.skip_frame = "NONREF"
        for frame in self._decoded([timed.packet for timed in packets[: count + 1]]):
            t_s = times_s.get(frame.pts, until_s)
            if t_s >= min(looked_s + 1, until_s):
                is_changed |= room.differ(room.thumbnail, self._thumbnail(frame))
                looked_s = t_s
        return is_changed or looked_s < until_s - 1

    def _thumbnail(self, frame: VideoFrame) -> np.ndarray:
        return thumbnail(self._upright(frame).grey)

    def _decoded(self, packets: list[Packet]) -> Iterator[VideoFrame]:
        # Frames that skip others seem out of order, and are dropped unless all are held to the end.
        self._codec.reorder_depth = MAX_REORDER
        try:
            for packet in (*packets, None):
                yield from self._codec.decode(packet)
        finally:
            self._codec.flush_buffers()
