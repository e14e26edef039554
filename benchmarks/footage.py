"""Minutes of H.264 for the benchmarks: twenty seconds at x264's defaults, repeated."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from hpe.jobs.demo import scene

FPS, LOOP_S = 30, 20
SIZES = {480: (854, 480), 720: (1280, 720), 1080: (1920, 1080)}


def _real(clip: Path, size: tuple[int, int]) -> list[av.VideoFrame]:
    """The clip's first ten seconds, forwards and then backwards, so that the loop has no cut."""
    frames: list[av.VideoFrame] = []
    with av.open(str(clip)) as source:
        for frame in source.decode(video=0):
            while len(frames) <= frame.time * FPS + 0.01 and len(frames) < FPS * LOOP_S // 2:
                frames.append(frame.reformat(*size, "yuv420p"))
    return frames + frames[::-1]


def _staged(room: np.ndarray, viewers: int) -> Iterator[np.ndarray]:
    height, width = room.shape[:2]
    for index in range(FPS * LOOP_S):
        frame, phase = room.copy(), 2 * np.pi * index / FPS / LOOP_S
        for seat in range(viewers):
            yaw = 8 * round(7 * np.clip(4 * np.sin(2 * phase + 2 * seat) - 2, 0, 1))
            dx, dy = height / 250 * np.sin(phase * np.array([3, 5]) + seat)
            person = scene.figure(scene.OUTFITS[seat], yaw, 0, height // 9)
            scene.paste(frame, person, width * (seat + 1) / 5 + dx, 0.48 * height + dy)
        yield frame * np.float32(1 + 0.03 * np.sin(7 * phase))  # the screen's light


def _encode(
    path: Path, frames: Iterable[av.VideoFrame], size: tuple[int, int], b_frames: bool
) -> None:
    with av.open(str(path), "w", format="mp4") as output:
        stream = output.add_stream("libx264", rate=FPS, options={} if b_frames else {"bf": "0"})
        stream.width, stream.height = size
        stream.thread_type = "FRAME"  # PyAV's default would cut each frame into slices
        for index, frame in enumerate(frames):
            frame.pts, frame.time_base, frame.pict_type = index, Fraction(1, FPS), 0
            output.mux(stream.encode(frame))
        output.mux(stream.encode())


def loop(
    folder: Path,
    height: int,
    b_frames: bool,
    people: bool,
    clip: Path | None,
    room: Path | None,
    seconds: int = LOOP_S,
) -> Path:
    source = clip if people else room
    name = f"{source.stem if source else 'staged'}-{people}-{height}-{b_frames}-{seconds}"
    path, size = folder / f"{name}.mp4", SIZES[height]
    if not path.exists():
        rng = np.random.default_rng(0)
        if people and clip:
            frames: Iterable[av.VideoFrame] = _real(clip, size)
        else:
            backdrop = (
                cv2.resize(cv2.imread(str(source)), size).astype(np.float32)
                if source
                else scene.room(rng, size)
            )
            noisy = scene.with_noise(rng, _staged(backdrop, 4 * people))
            frames = (av.VideoFrame.from_ndarray(picture, "bgr24") for picture in noisy)
        wanted = (frame for _, frame in zip(range(seconds * FPS), frames, strict=False))
        _encode(path.with_suffix(".part"), wanted, size, b_frames)
        path.with_suffix(".part").replace(path)
    return path


def repeated(source: Path, times: int) -> Path:
    path = source.with_stem(f"{source.stem}x{times}")
    with av.open(str(path), "w") as output:
        for turn in range(times):
            with av.open(str(source)) as original:
                if not turn:
                    stream = output.add_stream_from_template(original.streams.video[0])
                shift = turn * (original.streams.video[0].duration or 0)
                for packet in original.demux(video=0):
                    if packet.dts is not None and packet.pts is not None:
                        packet.pts, packet.dts, packet.stream = (
                            packet.pts + shift,
                            packet.dts + shift,
                            stream,
                        )
                        output.mux(packet)
    return path


def one_frame(folder: Path) -> Path:
    _encode(folder / "one_frame.mp4", [av.VideoFrame(64, 64, "yuv420p")], (64, 64), True)
    return folder / "one_frame.mp4"
