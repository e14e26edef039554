"""Stream a file's sound as mono samples, on its picture's clock. No picture is decoded."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO, NamedTuple

import av
import numpy as np
import soxr
from av.audio.frame import AudioFrame
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.packet import Packet
from av.stream import Discard, Disposition

from hpe.schemas.errors import VideoError
from hpe.video import container as formats
from hpe.video.container import BROKEN_JUMP_S, JITTER_S, PacketClock
from hpe.video.sampling import MAX_READ_FAILURES

RATE = 8000
PIECE_S = 2
MAX_SLIP_S, LASTING_S = 0.08, 3.0
"""Samples are padded or trimmed once they stay this far from their timestamps for this long.
A recorder that stamps packets as they arrive slips further, but keeps coming back."""
LOOK_AHEAD_S = 20.0
DRIFTS = 0.002, 0.03
"""A microphone's clock that is off the timestamps by a share between these is put right."""
HELD_PACKETS = 200
SOUND_FORMATS = "wav,w64,aiff,caf,flac,mp3,aac,ac3,eac3"


@contextmanager
def opened(
    file: BinaryIO, max_gap_s: float = BROKEN_JUMP_S, track: int | None = None
) -> Iterator["Soundtrack"]:
    """In MPEG-TS, a jump of more than `max_gap_s` is a reset clock, as it is for the picture."""
    with formats.opened_container(file, SOUND_FORMATS) as container:
        yield Soundtrack(container, max_gap_s, track)


def mixed(channels: np.ndarray) -> np.ndarray:
    """Return the mean of the rows, after turning over any that would cancel the loudest."""
    if len(channels) == 1:
        return channels[0]
    products = channels @ channels.T
    signs = np.where(products[products.diagonal().argmax()] < 0, -1, 1).astype(np.float32)
    return signs @ channels / np.float32(len(channels))


class _Stamped(NamedTuple):
    frame: AudioFrame
    start_s: float
    length_s: float


class Soundtrack:
    """Iterate once. Gaps and damage come out as silence, so a sample's index gives its time."""

    def __init__(self, container: InputContainer, max_gap_s: float, track: int | None) -> None:
        self._container, is_loose = container, formats.has_loose_clock(container)
        self._max_gap_s = max_gap_s if is_loose else BROKEN_JUMP_S
        decodable = [s for s in container.streams.audio if s.codec_context is not None]
        self.tracks = len(decodable)
        decodable.sort(key=lambda stream: not stream.disposition & Disposition.default)
        self._stream = decodable[track or 0] if decodable else None
        self._origin_s: float | None = None
        self._resetting_picture = None
        self._picture_shifts_s: list[float] = []
        self.duration_s = 0.0
        """Of the samples that have come out."""
        self.picture_s: float | None = None
        """The length of the picture, if the file has one and says."""
        for video in container.streams.video:
            if video.time_base and not video.disposition & Disposition.attached_pic:
                self.picture_s = formats.declared_s(container, video)
                self._resetting_picture = video if is_loose else None
                if video.start_time is not None:
                    start_s = float(video.start_time * video.time_base)
                    self._origin_s = start_s - formats.lead_s(container, video)
                break

    def __iter__(self) -> Iterator[np.ndarray]:
        position = 0
        for start_s, samples in self._pieces():
            slip = round(start_s * RATE) - position
            if abs(slip) > 1:  # one sample is the rounding of the start
                for done in range(0, slip, PIECE_S * RATE):
                    yield np.zeros(min(PIECE_S * RATE, slip - done), np.float32)
                samples, position = samples[max(0, -slip) :], position + max(0, slip)
            position += len(samples)
            self.duration_s = position / RATE
            yield samples

    def _pieces(self) -> Iterator[tuple[float, np.ndarray]]:
        """Yield unbroken stretches of samples, each with the time at which it starts."""
        run: _Run | None = None
        for ahead in _looking_ahead(self._stamped()):
            expected_s = run.end_s if run else 0.0
            slip_s = _lasting_slip_s(ahead, expected_s, run.pace if run else 1)
            if run is None or slip_s or not run.add(ahead[0]):
                if run:
                    yield run.take(is_last=True)
                is_alone = run is None and not slip_s and abs(ahead[0].start_s) <= MAX_SLIP_S
                start_s = ahead[0].start_s if is_alone else expected_s + slip_s
                run = _Run(ahead[0], start_s, _pace(ahead))
            if run.waiting_s >= PIECE_S:
                yield run.take(is_last=False)
        if run:
            yield run.take(is_last=True)

    def _stamped(self) -> Iterator[_Stamped]:
        """A reset clock is closed up as the picture's was, so that the two stay together."""
        if self._stream is None:
            return
        tick_s, origin_s = float(self._stream.time_base or 0), self._origin_s
        shift_s, end_s = 0.0, None
        for frame in self._frames(self._stream):
            if not frame.sample_rate:
                raise VideoError("The sound does not state its sample rate.")
            start_s = expected_s = end_s or 0.0
            if frame.pts is not None:
                origin_s = frame.pts * tick_s if origin_s is None else origin_s
                stamp_s = frame.pts * tick_s - origin_s
                jump_s = stamp_s + shift_s - expected_s
                if (end_s is not None and jump_s < -JITTER_S) or jump_s > self._max_gap_s:
                    shift_s = expected_s - stamp_s
                    apart_s = np.abs(np.subtract(self._picture_shifts_s, shift_s))
                    if apart_s.min(initial=np.inf) < 2 * JITTER_S:
                        shift_s = self._picture_shifts_s[apart_s.argmin()]
                start_s = stamp_s + shift_s
            length_s = frame.samples / frame.sample_rate
            end_s = start_s + length_s
            yield _Stamped(frame, start_s, length_s)

    def _frames(self, stream: AudioStream) -> Iterator[AudioFrame]:
        codec = stream.codec_context
        codec.thread_count = 1
        for packet in self._packets(stream):
            try:
                yield from codec.decode(packet)
            except av.FFmpegError:  # the next timestamp shows how much was lost
                continue

    def _packets(self, stream: AudioStream) -> Iterator[Packet]:
        video = self._resetting_picture
        if video is None:
            yield from self._demuxed(stream)
            return
        held: deque[Packet] = deque()

        def of_the_picture() -> Iterator[tuple[Packet, int]]:
            for packet in self._demuxed(stream, video):
                if packet.stream_index == stream.index:
                    held.append(packet)
                elif packet.pts is not None:
                    yield packet, packet.pts

        interval_s = 1 / float(video.average_rate or 25)
        clock = PacketClock(float(video.time_base or 0), interval_s, self._max_gap_s)
        self._picture_shifts_s = clock.shifts_s
        for _ in clock(of_the_picture()):  # the sound waits until the picture's resets are known
            while len(held) > HELD_PACKETS:
                yield held.popleft()
        yield from held

    def _demuxed(self, *streams: av.stream.Stream) -> Iterator[Packet]:
        for other in self._container.streams:
            if other.index not in [stream.index for stream in streams]:
                other.discard = Discard.all
        for _ in range(MAX_READ_FAILURES):
            try:
                yield from self._container.demux(*streams)
                return
            except (av.FFmpegError, IndexError):  # damage can pass for a packet of a new stream
                continue


def _looking_ahead(frames: Iterator[_Stamped]) -> Iterator[deque[_Stamped]]:
    """Yield a window that begins at each frame in turn."""
    ahead, ahead_s = deque[_Stamped](), 0.0
    for stamped in frames:
        ahead.append(stamped)
        ahead_s += stamped.length_s
        while ahead_s > LOOK_AHEAD_S:
            yield ahead
            ahead_s -= ahead.popleft().length_s
    while ahead:
        yield ahead
        ahead.popleft()


def _lasting_slip_s(ahead: Sequence[_Stamped], expected_s: float, pace: float) -> float:
    """Return the least by which the next seconds are all late, or all early."""
    least_s, until_s = ahead[0].start_s - expected_s, expected_s + LASTING_S
    for _, start_s, length_s in ahead:
        slip_s = start_s - expected_s
        if abs(slip_s) <= MAX_SLIP_S or slip_s * least_s < 0:
            return 0
        least_s, expected_s = min(least_s, slip_s, key=abs), expected_s + pace * length_s
        if expected_s > until_s:
            break
    return least_s


def _pace(ahead: Sequence[_Stamped]) -> float:
    """Return the timestamps' seconds for each of the samples', if they draw apart steadily."""
    start_s, length_s = np.array([stamped[1:] for stamped in ahead]).T
    sampled_s = length_s.cumsum() - length_s
    if sampled_s[-1] < 2 * LASTING_S or len(ahead) < 12:
        return 1
    late_s = start_s - sampled_s
    promptest = [part[late_s[part].argmin()] for part in np.array_split(range(len(ahead)), 4)]
    drifts = np.diff(late_s[promptest]) / np.diff(sampled_s[promptest])
    drift = float(drifts.mean())
    return 1 + drift * (DRIFTS[0] < abs(drift) < DRIFTS[1] and np.ptp(drifts) < abs(drift) / 2)


class _Run:
    """Frames of one format that follow each other. Converting many at once is much faster."""

    def __init__(self, first: _Stamped, start_s: float, pace: float) -> None:
        self._fifo, self.pace = av.AudioFifo(), pace
        self._resampler = soxr.ResampleStream(first.frame.sample_rate / pace, RATE, 1, quality="MQ")
        self._next_s = self.end_s = start_s
        self.waiting_s = 0.0
        self.add(first)

    def add(self, stamped: _Stamped) -> bool:
        """Return False if the frame has another format, as when a broadcast turns to surround."""
        stamped.frame.pts = None
        try:
            self._fifo.write(stamped.frame)
        except ValueError:
            return False
        self.end_s += self.pace * stamped.length_s
        self.waiting_s += stamped.length_s
        return True

    def take(self, is_last: bool) -> tuple[float, np.ndarray]:
        waiting = self._fifo.read()
        mono = mixed(_channels(waiting)) if waiting else np.empty(0, np.float32)
        samples = self._resampler.resample_chunk(mono, is_last)
        start_s, self.waiting_s = self._next_s, 0.0
        self._next_s += len(samples) / RATE
        return start_s, samples


def _channels(frame: AudioFrame) -> np.ndarray:
    """Return a row for each, from -1 to 1. FFmpeg's own mixing needs them to be labelled."""
    stored = frame.to_ndarray()
    stored = stored if frame.format.is_planar else stored.reshape(frame.samples, -1).T
    if stored.dtype.kind == "f":
        return np.nan_to_num(stored.astype(np.float32), posinf=0, neginf=0)
    full_scale = np.float32(2 ** (8 * stored.itemsize - 1))
    return stored.astype(np.float32) / full_scale - (stored.dtype.kind == "u")
