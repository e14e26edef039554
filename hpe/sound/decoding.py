"""Stream a file's sound as mono samples, on its picture's clock. No picture is decoded."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import av
import numpy as np
from av.audio.frame import AudioFrame
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Discard, Disposition

from hpe.schemas.errors import VideoError
from hpe.video import container as formats
from hpe.video.container import BROKEN_JUMP_S, JITTER_S
from hpe.video.sampling import MAX_READ_FAILURES

RATE = 8000
PIECE_S = 2
COLLECT_EVERY_S = 40
MAX_SLIP_S = 0.08
"""The samples may run this far from their timestamps before they are padded or trimmed."""
SOUND_FORMATS = "wav,w64,aiff,caf,flac,mp3,aac,ac3,eac3"


@contextmanager
def opened(file: BinaryIO, max_gap_s: float = BROKEN_JUMP_S) -> Iterator["Soundtrack"]:
    """In MPEG-TS, a jump of more than `max_gap_s` is a reset clock, as it is for the picture."""
    with formats.opened_container(file, SOUND_FORMATS) as container:
        is_loose = formats.has_loose_clock(container)
        yield Soundtrack(container, max_gap_s if is_loose else BROKEN_JUMP_S)


class Soundtrack:
    """Iterate once. Gaps and damage come out as silence, so a sample's index gives its time."""

    def __init__(self, container: InputContainer, max_gap_s: float) -> None:
        self._container, self._max_gap_s = container, max_gap_s
        decodable = [s for s in container.streams.audio if s.codec_context is not None]
        self._stream = max(
            decodable, key=lambda s: bool(s.disposition & Disposition.default), default=None
        )
        self._origin_s: float | None = None
        self.duration_s = 0.0
        """Of the samples that have come out."""
        self.picture_s: float | None = None
        """The length of the picture, if the file has one and says."""
        for video in container.streams.video:
            if video.time_base and not video.disposition & Disposition.attached_pic:
                self.picture_s = formats.declared_s(container, video)
                if video.start_time is not None:
                    start_s = float(video.start_time * video.time_base)
                    self._origin_s = start_s - formats.lead_s(container, video)
                break

    @property
    def exists(self) -> bool:
        return self._stream is not None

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
        if self._stream is None:
            return
        tick_s, origin_s = float(self._stream.time_base or 0), self._origin_s
        run: _Run | None = None
        for frame in self._frames(self._stream):
            expected_s = start_s = run.end_s if run else 0.0
            if frame.pts is not None:
                origin_s = frame.pts * tick_s if origin_s is None else origin_s
                start_s = frame.pts * tick_s - origin_s
            jump_s = start_s - expected_s
            if origin_s is not None and ((run and jump_s < -JITTER_S) or jump_s > self._max_gap_s):
                origin_s, start_s = origin_s + jump_s, expected_s
            if run is None or abs(start_s - expected_s) > MAX_SLIP_S or not run.add(frame):
                if run:
                    yield run.take(is_last=True)
                run = _Run(frame, start_s)
            if run.waiting_s >= PIECE_S:
                yield run.take(is_last=False)
        if run:
            yield run.take(is_last=True)

    def _frames(self, stream: AudioStream) -> Iterator[AudioFrame]:
        for other in self._container.streams:
            if other.index != stream.index:
                other.discard = Discard.all
        codec = stream.codec_context
        codec.thread_count = 1
        for _ in range(MAX_READ_FAILURES):
            try:
                for packet in self._container.demux(stream):
                    try:
                        yield from codec.decode(packet)
                    except av.FFmpegError:  # the next timestamp shows how much was lost
                        continue
                return
            except (av.FFmpegError, IndexError):  # damage can pass for a packet of a new stream
                continue


class _Run:
    """Frames of one format that follow each other. Resampling many at once is much faster."""

    _garbage_s = 0.0

    def __init__(self, first: AudioFrame, start_s: float) -> None:
        if not first.sample_rate:
            raise VideoError("The sound does not state its sample rate.")
        self._fifo, self._resampler = av.AudioFifo(), av.AudioResampler("flt", "mono", RATE)
        self._first_s = self._next_s = self.end_s = start_s
        self.waiting_s = 0.0
        self.add(first)

    def add(self, frame: AudioFrame) -> bool:
        """Return False if the frame has another format, as when a broadcast turns to surround."""
        frame.pts = None
        try:
            self._fifo.write(frame)
        except ValueError:
            return False
        length_s = frame.samples / frame.sample_rate
        self.end_s += length_s
        self.waiting_s += length_s
        return True

    def take(self, is_last: bool) -> tuple[float, np.ndarray]:
        waiting = self._fifo.read()
        frames = self._resampler.resample(waiting) if waiting else []
        frames += self._resampler.resample(None) if is_last else []
        samples = np.concatenate([np.empty(0, np.float32), *(f.to_ndarray()[0] for f in frames)])
        if is_last:
            self._note_garbage()
        start_s, self.waiting_s = self._next_s, 0.0
        self._next_s += len(samples) / RATE
        return start_s, np.nan_to_num(samples, posinf=0, neginf=0)

    def _note_garbage(self) -> None:
        """A used resampler is a reference cycle, which holds buffers that Python does not count."""
        _Run._garbage_s += min(PIECE_S, self.end_s - self._first_s)
        if _Run._garbage_s >= COLLECT_EVERY_S:
            _Run._garbage_s = 0.0
            gc.collect()
