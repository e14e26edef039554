"""A cheap camera: its exposure, optics, noise and faults, and the file that it writes."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.stream import VideoStream
from numpy.random import Generator

SAMPLED_FPS = 5
_BRIGHTNESS = {"dim": 0.06, "backlit": 0.24, "infrared": 0.17}
_NOISE = {"dim": 3, "backlit": 1.4, "infrared": 2.2, "lamp": 1.4}


@dataclass(frozen=True)
class CameraPlan:
    size: tuple[int, int] = (960, 540)
    fps: int = 15
    codec: str = "libx264"
    crf: int = 24
    preset: str = "veryfast"
    key_frame_s: int = 2
    noise: float = 2
    """In grey levels, in good light and before it is denoised."""
    view_deg: tuple[float, float] = (55, 80)
    """Its width of view is drawn from this range, and widened if it would miss someone."""
    fault: str = ""
    """shake, bump or refocus."""

    @classmethod
    def random(cls, rng: Generator, fault: str = "") -> "CameraPlan":
        size, fps = [
            ((1280, 720), 15),
            ((960, 540), 15),
            ((960, 540), 15),
            ((640, 360), 30),
            ((768, 432), 30),
        ][rng.integers(5)]
        codec = "libx265" if rng.random() < 0.25 else "libx264"
        return cls(
            size, fps, codec, int(rng.integers(20, 28)), noise=rng.uniform(1.2, 3), fault=fault
        )

    @property
    def margin_px(self) -> int:
        """A camera that moves sees beyond its first frame."""
        return 8 * round(self.size[0] * {"bump": 0.035, "shake": 0.012}.get(self.fault, 0) / 8)


class Sensor:
    """Turns light into 8-bit BGR. It is set up by the first thing that it sees."""

    def __init__(
        self,
        rng: Generator,
        camera: CameraPlan,
        lighting: str,
        first: np.ndarray,
        seconds: float = 1,
    ) -> None:
        self._rng, self._camera, self._grey = rng, camera, lighting == "infrared"
        small = cv2.resize(first, (64, 36), interpolation=cv2.INTER_AREA)
        mean = np.minimum(small, 4 * small.mean()).mean(axis=(0, 1))
        balance = (mean.mean() / mean) ** rng.uniform(0.3, 0.7) * rng.uniform(0.96, 1.04, 3)
        gain = _BRIGHTNESS.get(lighting, 0.27) * rng.uniform(0.7, 1.3) / mean.mean() * balance
        x, y = np.meshgrid(np.linspace(-1, 1, 64), np.linspace(-0.56, 0.56, 36))
        vignette = 1 / (
            1 + (x * x + y * y)[..., None] * rng.uniform(0.05, 0.4) * (1 + 3 * self._grey)
        )
        glare = 0.035 * cv2.GaussianBlur(small, (0, 0), 2) + rng.uniform(0.01, 0.04) * mean
        whole = first.shape[1::-1]
        self._gain = cv2.resize((gain * vignette).astype(np.float32), whole)
        self._glare = cv2.resize((gain * glare).astype(np.float32), whole)
        levels = np.arange(256) / 200  # of the root of the light, so that 200 is white
        shoulder = levels / (1 + levels**6) ** (1 / 6) * 1.04
        curve = shoulder + rng.uniform(0, 0.07) * -np.sin(2 * np.pi * shoulder.clip(0, 1))
        self._curve = (255 * curve).clip(0, 255).astype(np.uint8)
        width, height = camera.size
        grain = rng.standard_normal((height + 64, width + 64, 4), np.float32)
        colour = 0 if self._grey else 2 * cv2.GaussianBlur(grain[..., :3], (0, 0), 1.5)
        spread = camera.noise * _NOISE.get(lighting, 1)
        self._grain = (spread * (grain[..., 3:] + colour * np.ones(3))).round().astype(np.int8)
        self._softness, self._sharpening = rng.uniform(0.45, 0.85), rng.uniform(0, 0.7)
        self._denoising = rng.choice([0, 0.4, 0.6])
        self._last: np.ndarray | None = None
        self._smears = spread > rng.uniform(2.5, 8)
        self._event_s = rng.uniform(0.2, 0.7) * seconds
        self._bump = rng.uniform(0.4, 0.8, 3) * rng.choice([-1, 1], 3)
        self._tremor = rng.uniform(0.5, 9, (3, 5)), rng.uniform(0, 7, (3, 5))

    def _movement(self, t_s: float) -> tuple[np.ndarray, float]:
        """Return the move from the scene's pixels to the frame's, and the blur of its focus."""
        camera, shift, hunting = self._camera, np.zeros(3), 0.0
        if camera.fault == "shake":
            shift = 0.6 * np.sin(self._tremor[0] * t_s + self._tremor[1]).mean(axis=1)
        elif camera.fault == "bump" and t_s > self._event_s:
            since_s = t_s - self._event_s
            shift = 0.8 * self._bump * (1 - np.exp(-7 * since_s) * np.cos(25 * since_s))
        elif camera.fault == "refocus":  # the lens hunts for a second and a half in every seven
            hunting = np.sin(np.pi * min((t_s + self._event_s) % 7 / 1.5, 1)) ** 2
        middle = np.array(camera.size) / 2 + camera.margin_px
        move = cv2.getRotationMatrix2D(
            middle.tolist(), 40 * shift[2] * camera.margin_px / camera.size[0], 1 + 0.015 * hunting
        )
        move[:, 2] = move[:, 2] + camera.margin_px * (0.7 * shift[:2] - 1)
        return move, 2.5 * hunting

    def expose(
        self, light: np.ndarray, t_s: float = 0, glare: float = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the frame, and the move that it made. `light` is overwritten."""
        cv2.multiply(light, self._gain, light)
        cv2.scaleAdd(self._glare, glare, light, light)
        frame = cv2.convertScaleAbs(cv2.sqrt(light, light), alpha=200)
        if self._grey:
            frame = cv2.cvtColor(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        move, defocus = self._movement(t_s)
        if self._camera.fault:
            frame = cv2.warpAffine(frame, move, self._camera.size, borderMode=cv2.BORDER_REPLICATE)
        frame = cv2.GaussianBlur(frame, (0, 0), self._softness + defocus)
        x, y = self._rng.integers(64, size=2)
        frame = cv2.add(frame, self._grain[y:, x:][: len(frame), : frame.shape[1]], dtype=cv2.CV_8U)
        if self._smears:
            frame = cv2.medianBlur(frame, 3)
        if self._denoising and self._last is not None:  # what hardly changed is averaged over time
            quiet = cv2.compare(cv2.absdiff(frame, self._last), np.full(4, 14.0), cv2.CMP_LT)
            cv2.copyTo(
                cv2.addWeighted(frame, 1 - self._denoising, self._last, self._denoising, 0),
                quiet,
                frame,
            )
        self._last = frame
        frame = cv2.addWeighted(
            frame, 1 + self._sharpening, cv2.blur(frame, (3, 3)), -self._sharpening, 0
        )
        return cv2.cvtColor(cv2.LUT(frame, self._curve), cv2.COLOR_RGB2BGR), move


def film(path: Path, frames: Iterable[np.ndarray], camera: CameraPlan) -> None:
    options = {
        "crf": str(camera.crf),
        "preset": camera.preset,
        "g": str(camera.key_frame_s * camera.fps),
    }
    if camera.codec == "libx265":  # its own threads would make the bytes differ between runs
        options |= {
            "preset": "ultrafast",
            "x265-params": "log-level=none:pools=none:frame-threads=1",
        }
    else:  # and so would its code for AVX-512
        options["x264-params"] = "cpu-independent=1"
    with av.open(str(path), "w", format="mp4") as output:
        stream = output.add_stream(camera.codec, camera.fps, options)
        assert isinstance(stream, VideoStream)
        codec = stream.codec_context
        codec.width, codec.height, codec.thread_count = *camera.size, 1
        for bgr in frames:
            planes: np.ndarray = cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_I420)
            output.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        output.mux(stream.encode())
