"""Open a video safely, and read what it says about itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import av
from av.container import InputContainer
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
