"""Tell when nothing lives in the picture, so that key frames alone can stand for the footage."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import av
import cv2
import numpy as np
from av.packet import Packet
from av.video.codeccontext import VideoCodecContext
from av.video.frame import VideoFrame

from hpe.parameters import MOVEMENT, SKIMMING, STILLNESS
from hpe.picture import Picture
from hpe.video.container import MAX_REORDER, TimedPacket
from hpe.video.quality import thumbnail
from hpe.video.upright import Uprighter

_LOGARITHM = np.log(np.arange(256, dtype=np.float32) + MOVEMENT.dark_floor)


def changed(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Flag the pixels of two thumbnails that differ by more than light, shake and noise explain."""
    first, second = (cv2.LUT(thumbnail, _LOGARITHM) for thumbnail in (before, after))
    ratio = second - first
    ratio = np.abs(ratio - cv2.blur(ratio, (STILLNESS.shading_px, STILLNESS.shading_px)))
    noise = float(np.median(ratio[::3, ::3]))
    least, most = STILLNESS.min_change
    edges = cv2.morphologyEx(first, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    clear = ratio - STILLNESS.shake_px * edges > min(max(STILLNESS.noises * noise, least), most)
    return clear & (cv2.absdiff(before, after) > STILLNESS.redraw_levels)


@dataclass(frozen=True)
class StillRoom:
    thumbnail: np.ndarray
    restless: np.ndarray
    """Flags the pixels that keep changing with nobody there: a fan, or a time stamp."""

    def differ(self, before: np.ndarray, after: np.ndarray) -> bool:
        return bool((changed(before, after) & ~self.restless).any())


class StillnessGate:
    """Watches the searches for bodies, which come about once a second."""

    def __init__(self) -> None:
        self.room: StillRoom | None = None
        """How the room looks, for as long as it need only be skimmed."""
        self._last: np.ndarray | None = None
        self._changes: deque[np.ndarray] = deque(maxlen=STILLNESS.searches)
        self._signs_of_life: deque[bool] = deque(maxlen=STILLNESS.searches)

    def forget(self) -> None:
        """Call when a picture could not be seen."""
        self.room = self._last = None
        self._changes.clear()
        self._signs_of_life.clear()

    def check(self, thumbnail: np.ndarray) -> None:
        """Call with every sample."""
        if self.room and self.room.differ(self.room.thumbnail, thumbnail):
            self.room = None

    def add(self, thumbnail: np.ndarray, moved: list[bool]) -> None:
        """Say of each face or body in view whether it moved. It may be a picture or furniture."""
        last, self._last = self._last, thumbnail
        if last is None:
            return
        self._changes.append(changed(last, thumbnail))
        self._signs_of_life.append(any(moved))
        is_bare = not moved and len(self._changes) >= STILLNESS.bare_searches
        is_lifeless = (
            len(self._changes) == STILLNESS.searches
            and sum(self._signs_of_life) <= STILLNESS.max_signs_of_life
        )
        if not (is_bare or is_lifeless):
            self.room = None
        elif self.room is None:
            self.room = self._still_room(thumbnail, is_lifeless)

    def _still_room(self, thumbnail: np.ndarray, is_lifeless: bool) -> StillRoom | None:
        changes = np.array(self._changes)
        if not changes[-STILLNESS.bare_searches :].any():
            return StillRoom(thumbnail, np.zeros_like(changes[0]))
        side = 2 * STILLNESS.restless_margin_px + 1
        restless = cv2.dilate(
            np.asarray(changes.any(axis=0), np.uint8), np.ones((side, side), np.uint8)
        )
        if is_lifeless and restless.mean() <= STILLNESS.max_restless_share:
            return StillRoom(thumbnail, restless > 0)
        return None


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
