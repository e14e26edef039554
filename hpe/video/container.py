"""Open a video safely, read what it says about itself, and mend its packets' timestamps."""

import itertools
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from operator import itemgetter
from statistics import median
from typing import Any, BinaryIO

import av
from av.container import InputContainer
from av.packet import Packet
from av.stream import Disposition
from av.video.stream import VideoStream

from hpe.schemas.errors import VideoError

MAX_SIDE_PX = 8192
MIN_LEAD_S = 0.5
"""Sound that begins less than this before the picture is only a muxer's interleaving."""

# Playlists and concat scripts would open other files or URLs, so no such format is listed, and
# the one protocol that is allowed does not exist.
_FORMATS = "mov,matroska,avi,asf,mpegts,mpeg,flv,ogg,mxf,dv,dhav,h264,hevc"
# PyAV 18 fails on a title that is not UTF-8 unless it is told otherwise. 19 has no such option.
_LENIENT: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__[:3] == "18." else {}

MAX_REORDER = 16
"""H.264 and HEVC show a frame at most this many packets away from where it is stored."""
JITTER_S = 1.0
"""A smaller step back in time is a recorder's rounding, and is left as it is."""
BROKEN_JUMP_S = 6 * 3600
"""In any container, a longer jump forwards is a reset clock."""


def opened_container(file: BinaryIO, other_formats: str = "") -> InputContainer:
    if not file.read(1):
        raise VideoError("The file is empty.")
    file.seek(0)
    formats = f"{_FORMATS},{other_formats}".rstrip(",")
    options = {"format_whitelist": formats, "protocol_whitelist": "none"}
    try:
        return av.open(file, "r", container_options=options, **_LENIENT)
    except av.FFmpegError as error:
        raise VideoError(
            "The file is not a video in a known container, or its index is missing because it "
            f"was cut short ({error.strerror})."
        ) from None


@contextmanager
def opened(file: BinaryIO) -> Iterator[tuple[InputContainer, VideoStream]]:
    with opened_container(file) as container:
        yield container, _video_stream(container)


def _video_stream(container: InputContainer) -> VideoStream:
    moving = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not moving:
        kind = "has sound only" if container.streams.audio else "has no video stream"
        raise VideoError(f"The file {kind}.")
    decodable = [stream for stream in moving if stream.codec_context is not None]
    if not decodable:
        raise VideoError("The video's codec is not one that FFmpeg can decode.")
    # Some muxers write cover art as an ordinary stream of one still picture.
    stream = max(
        decodable,
        key=lambda s: (
            s.codec_context.name not in ("mjpeg", "png"),
            s.frames != 1,
            s.codec_context.width,
        ),
    )
    codec = stream.codec_context
    refuse_oversize(codec.width, codec.height)
    codec.thread_count = 1
    if codec.name == "h264":
        # Skipping it for all frames is a tenth quicker, and loses a point of attentive seconds.
        codec.options = {"skip_loop_filter": "bidir"}
    return stream


def refuse_oversize(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE_PX:
        raise VideoError(f"The frame is {width}x{height}; the limit is {MAX_SIDE_PX} px a side.")


def is_raw(container: InputContainer) -> bool:
    """Whether the file is a bare stream, whose frames have no timestamps."""
    return container.format.name in ("h264", "hevc")


def stamps_in_stored_order(container: InputContainer) -> bool:
    """Whether the only dependable timestamps are those of packets, in the order of storing."""
    return is_raw(container) or container.format.name in ("avi", "asf", "dhav", "mpeg")


def has_loose_clock(container: InputContainer) -> bool:
    """Whether timestamps may jump without time having passed, as they may in a broadcast."""
    return container.format.name in ("mpegts", "mpeg")


def has_index(container: InputContainer) -> bool:
    """Whether a seek lands on a key frame, and keeps the timestamps."""
    return container.format.name.startswith(("mov", "matroska"))


def lead_s(container: InputContainer, stream: VideoStream) -> float:
    """Return how long the sound ran before the picture, as when a recorder awaits a key frame."""
    starts = [
        float(other.start_time * other.time_base)
        for other in (stream, *container.streams.audio)
        if other.start_time is not None and other.time_base
    ]
    lead = starts[0] - min(starts) if stream.start_time is not None else 0
    return lead if lead >= MIN_LEAD_S else 0


def declared_s(container: InputContainer, stream: VideoStream) -> float | None:
    """Return where the header says that the video stream ends, if it says."""
    assert stream.time_base is not None
    if has_loose_clock(container) or container.format.name == "asf":
        return None  # the first is a guess from the last timestamp; the second counts the sound
    if container.format.name == "avi" and stream.frames:
        return float(stream.frames * stream.time_base)  # `duration` shrinks with a cut file
    if stream.duration:
        return float(stream.duration * stream.time_base) + lead_s(container, stream)
    return None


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


class PacketClock:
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
        self.shifts_s: list[float] = []
        """What has been added to the timestamps, after each reset so far."""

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
                self.shifts_s += [shift * self._tick_s] * reset
                stamp = mended
            self._recent.append(stamp)
            yield packet, stamp
