"""Sound of the demo's own making: tunes for the ads and the programme, as a room hears them."""

from pathlib import Path

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import OutputContainer
from scipy import signal

RATE = 16_000


def tune(rng: np.random.Generator, seconds: float) -> np.ndarray:
    """Return two voices of random notes, which no other seed repeats."""
    sound = np.zeros(round(seconds * RATE), np.float32)
    for low_hz, longest_s in (130, 0.6), (300, 0.3):
        position = 0
        while position < len(sound):
            t = np.arange(round(rng.uniform(0.12, longest_s) * RATE), dtype=np.float32) / RATE
            phase = 2 * np.pi * low_hz * 2 ** rng.uniform(0, 1.5) * (t + rng.normal(0, 0.03) * t**2)
            partials = enumerate(rng.uniform(0.2, 1, 7).tolist(), 1)
            note = sum(strength / n * np.sin(n * phase) for n, strength in partials)
            note = note * np.minimum(t / 0.01, 1) * np.exp(-4 * t) * rng.uniform(0.4, 1)
            sound[position:][: len(t)] += note[: len(sound) - position]
            position += len(t)
    return 0.1 * sound / sound.std()


def in_a_room(rng: np.random.Generator, tv: np.ndarray, echo_s: float = 0.3) -> np.ndarray:
    """Add an echo and a hiss."""
    t = np.arange(round(echo_s * RATE)) / RATE
    response = rng.standard_normal(len(t)) * 10 ** (-3 * t / echo_s)
    response /= np.linalg.norm(response)
    response[0] = 1
    heard = signal.oaconvolve(tv, response.astype(np.float32))[: len(tv)]
    return 0.5 * heard + 0.005 * rng.standard_normal(len(tv), np.float32)


def add_stream(output: OutputContainer, codec: str = "aac", rate: int = RATE) -> AudioStream:
    stream = output.add_stream(codec, rate=rate, layout="mono")
    assert isinstance(stream, AudioStream)
    if codec == "aac":  # the default coder is several times slower
        stream.codec_context.bit_rate, stream.codec_context.options = 32_000, {"aac_coder": "fast"}
    return stream


def encode(output: OutputContainer, stream: AudioStream, sound: np.ndarray) -> None:
    for first in range(0, len(sound), RATE):
        samples = sound[None, first : first + RATE].astype(np.float32)
        frame = av.AudioFrame.from_ndarray(samples, "flt", "mono")
        frame.sample_rate, frame.pts = RATE, first
        output.mux(stream.encode(frame))
    output.mux(stream.encode(None))


def write(path: Path, sound: np.ndarray, codec: str = "aac", rate: int = RATE) -> None:
    with av.open(str(path), "w") as output:
        encode(output, add_stream(output, codec, rate), sound)


def dub(video: Path, sound: np.ndarray, path: Path, codec: str = "aac") -> None:
    """Write the video's picture, as it is, with this sound."""
    with av.open(str(video)) as silent, av.open(str(path), "w") as output:
        picture = output.add_stream_from_template(silent.streams.video[0])
        stream = add_stream(output, codec)
        for packet in silent.demux(video=0):
            if packet.size:
                packet.stream = picture
                output.mux(packet)
        encode(output, stream, sound)
