"""Minutes of video for the benchmarks: twenty seconds, repeated."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.stream import VideoStream

from benchmarks import figures
from hpe.jobs.evaluation.people import with_noise

FPS, LOOP_S = 30, 20
SIZES = {480: (854, 480), 720: (1280, 720), 1080: (1920, 1080)}


@dataclass(frozen=True)
class Encoding:
    """The encoder's defaults, but for the `options`."""

    name: str
    height: int = 720
    codec: str = "libx264"
    fps: int = FPS
    options: tuple[tuple[str, str], ...] = ()


H264 = Encoding("720p30 H.264")
HEVC = Encoding("720p30 HEVC", codec="libx265", options=(("x265-params", "log-level=none"),))
NO_B_FRAMES = Encoding("720p30, no B-frames", options=(("bf", "0"),))
HOME_CAMERA = Encoding("720p15, no B-frames", fps=15, options=(("bf", "0"), ("g", "30")))
SMALL, LARGE = Encoding("480p30 H.264", 480), Encoding("1080p30 H.264", 1080)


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
            person = figures.figure(seat, yaw, 0, height // 9)
            figures.paste(frame, person, width * (seat + 1) / 5 + dx, 0.48 * height + dy)
        yield frame * np.float32(1 + 0.03 * np.sin(7 * phase))  # the screen's light


def _encode(path: Path, frames: Iterable[av.VideoFrame], encoding: Encoding) -> None:
    with av.open(str(path), "w", format="mp4") as output:
        stream = output.add_stream(encoding.codec, encoding.fps, dict(encoding.options))
        assert isinstance(stream, VideoStream)
        stream.codec_context.width, stream.codec_context.height = SIZES[encoding.height]
        stream.thread_type = "FRAME"  # PyAV's default would cut each frame into slices
        for index, frame in enumerate(frames):
            frame.pts, frame.time_base, frame.pict_type = index, Fraction(1, encoding.fps), 0
            output.mux(stream.encode(frame))
        output.mux(stream.encode())


def loop(
    folder: Path, encoding: Encoding, people: bool, source: Path | None, seconds: int = LOOP_S
) -> Path:
    """`source` is a clip of the people, or a photograph of the empty room. Without, it is drawn."""
    name = f"{source.stem if source else 'drawn'} {people} {encoding.name} {seconds}"
    path, size = folder / f"{name}.mp4", SIZES[encoding.height]
    if not path.exists():
        rng = np.random.default_rng(0)
        if people and source:
            frames: Iterable[av.VideoFrame] = _real(source, size)
        else:
            backdrop = (
                cv2.resize(cv2.imread(str(source)), size).astype(np.float32)
                if source
                else figures.room(rng, size)
            )
            noisy = with_noise(rng, _staged(backdrop, 4 * people))
            frames = (av.VideoFrame.from_ndarray(picture, "bgr24") for picture in noisy)
        wanted = itertools.islice(frames, 0, seconds * FPS, FPS // encoding.fps)
        _encode(path.with_suffix(".part"), wanted, encoding)
        path.with_suffix(".part").replace(path)
    return path


def rendered(folder: Path, assets: Path) -> Path:
    """Two people who keep still, as a home camera writes them. It needs the extra `stage`."""
    if not (path := folder / "rendered.mp4").exists():
        from hpe.staging import behaviour, camera, homes

        roles = behaviour.Role("sitting", still=True), behaviour.Role("slouching", still=True)
        lens = camera.CameraPlan(SIZES[720], HOME_CAMERA.fps)
        script = homes.Script(LOOP_S / 2, roles, "lamp", "", "", lens, 2.8, ())
        frames = [frame for frame, _ in homes.Home(assets, 0, 0, script).frames()]
        looped = (av.VideoFrame.from_ndarray(frame, "bgr24") for frame in frames + frames[::-1])
        _encode(path.with_suffix(".part"), looped, HOME_CAMERA)
        path.with_suffix(".part").replace(path)
    return path


def joined(sources: list[Path], path: Path) -> Path:
    """The sources must have one encoding."""
    with av.open(str(path), "w") as output:
        shift = 0
        for source in sources:
            with av.open(str(source)) as original:
                if not shift:
                    stream = output.add_stream_from_template(original.streams.video[0])
                for packet in original.demux(video=0):
                    if packet.dts is not None and packet.pts is not None:
                        packet.pts += shift
                        packet.dts += shift
                        packet.stream = stream
                        output.mux(packet)
                shift += original.streams.video[0].duration or 0
    return path


def one_frame(folder: Path) -> Path:
    _encode(folder / "one_frame.mp4", [av.VideoFrame(*SIZES[480], "yuv420p")], SMALL)
    return folder / "one_frame.mp4"
