"""Real video of scripted scenes, made of rendered figures."""

import io
import logging
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from fractions import Fraction
from unittest.mock import Mock

import av
import numpy as np
import pandas as pd
import pytest

from benchmarks import figures
from hpe.jobs.cli import main
from hpe.jobs.evaluation.people import with_noise
from hpe.schemas import tables

SIZE, FPS = (384, 256), 10


@dataclass
class Person:
    x: float = 190
    y: float = 110
    yaw: int = 0
    pitch: int = 0
    roll: float = 0
    look: int = 0
    sway: float = 1.0
    face_px: int = 40
    asleep: bool = False


def glancing(t):
    return [Person(yaw=56 * (2 <= t < 3))]


def frames(seconds, cast, effect=None, size=SIZE, fps=FPS, noisy=True):
    """`cast` gives the people at a time, and `effect` may change the picture."""
    room = figures.room(np.random.default_rng(3), size)

    def drawn():
        for t in np.arange(round(seconds * fps)) / fps:
            frame = room.copy()
            for one in cast(t):
                dx, dy = one.sway * np.sin(t * np.array([0.9, 1.5]) + one.look)
                figure = figures.figure(one.look, one.yaw, one.pitch, one.face_px, one.asleep)
                figures.paste(frame, figure, one.x + dx, one.y + dy, one.roll)
            yield frame if effect is None else effect(t, frame).astype(np.float32)

    if not noisy:
        return [frame.clip(0, 255).astype(np.uint8) for frame in drawn()]
    return list(with_noise(np.random.default_rng(0), drawn()))


def film(
    path,
    pictures,
    codec="libx264",
    times=None,
    pix_fmt="yuv420p",
    prepare=None,
    fps=FPS,
    options=None,
    ticks_per_s=1000,
    **container,
):
    with av.open(str(path), "w", **container) as output:
        quality = {"crf": "20", "g": "10", "preset": "veryfast"} if codec == "libx264" else {}
        stream = output.add_stream(codec, rate=fps, options=quality | (options or {}))
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        stream.codec_context.pix_fmt, stream.codec_context.thread_count = pix_fmt, 1
        if not quality:
            stream.codec_context.bit_rate = 1_500_000
        if times is not None:
            stream.codec_context.time_base = Fraction(1, ticks_per_s)
        if prepare:
            prepare(output, stream)
        for index, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "bgr24")
            if times is not None:
                frame.pts = round(ticks_per_s * times[index])
                frame.time_base = Fraction(1, ticks_per_s)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return path


def write(path, text):
    """Write lines that are indented in a test."""
    path.write_text(
        "\n".join(line.strip() for line in text.strip().splitlines()) + "\n", encoding="utf-8"
    )
    return path


def command(*arguments):
    return [sys.executable, "-P", "-m", "hpe", *map(str, arguments)]


def cli_process(*arguments, **options):
    """For what a process reads only as it starts, such as its environment and its limits."""
    return subprocess.run(
        command(*arguments), capture_output=True, text=True, timeout=300, **options
    )


def cli(*arguments, cwd=None):
    """Run the command line's `main` in this process, which is a second quicker."""
    out, err, code, log = io.StringIO(), io.StringIO(), 0, logging.getLogger("hpe")
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
        patch.chdir(cwd or ".")
        patch.setattr(sys, "argv", ["hpe", *map(str, arguments)])
        patch.setattr("hpe.jobs.cli.signal", Mock())
        for name in ("handlers", "propagate"):
            patch.setattr(log, name, getattr(log, name))
        level = log.level
        try:
            main()
        except SystemExit as ending:
            code = ending.code or 0
        finally:
            log.setLevel(level)
    return subprocess.CompletedProcess(arguments, code, out.getvalue(), err.getvalue())


def read_csv(text):
    return pd.read_csv(io.StringIO(text))


def contents(store, names=tables.ALL):
    """Each table in a fixed order, without what differs from one run to the next."""
    found = {}
    for name in names:
        rows = store.table(name).drop(
            columns=["extraction_s", "source", "colours", "activity"], errors="ignore"
        )
        rows = rows.astype({"date": str}) if "date" in rows else rows
        found[name] = rows.sort_values(list(rows.columns), ignore_index=True)
    return found


def assert_same(first, second, names=tables.ALL):
    ours, theirs = contents(first, names), contents(second, names)
    for name in names:
        pd.testing.assert_frame_equal(ours[name], theirs[name], obj=name)
