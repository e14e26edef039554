"""Extraction against bare decoding and its peers, side by side on one core. Linux only."""

import argparse
import contextlib
import itertools
import os
import shutil
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

import hpe
from benchmarks import commands, footage, listening, watching
from benchmarks.footage import H264, HEVC, HOME_CAMERA, LARGE, LOOP_S, NO_B_FRAMES, SMALL, Encoding
from benchmarks.watching import Watched, show
from hpe.jobs.demo import panel
from hpe.perception import pipeline, search
from hpe.perception.eyes import EyeNet
from hpe.perception.faces import FaceNet, NetDetector
from hpe.perception.movement import Comparison
from hpe.perception.people import PersonDetector
from hpe.schemas.settings import Extraction
from hpe.video.gate import Gate
from hpe.video.sampling import Decoder
from hpe.video.upright import Uprighter

DATA = Path(os.environ.get("HPE_DATA", "../shared"))
THESIS = "--detector", "viola-jones", "--estimator", "coarse-to-fine"
PARTS = [
    "table",
    "still",
    "ads",
    "peers",
    "stages",
    "workers",
    "pieces",
    "files",
    "feed",
    "hour",
    "sound",
    "commands",
]
ROOMS = {
    "four viewers": (4 * "p", [H264, HEVC, NO_B_FRAMES, HOME_CAMERA, SMALL, LARGE]),
    "two thirds empty": ("..pp..", [H264, HEVC, HOME_CAMERA]),
    "empty": (20 * ".", [H264, HEVC, NO_B_FRAMES, HOME_CAMERA]),
}
"""A letter for each minute: people, or none. An empty room must be long to outweigh start-up."""
STAGES = [
    (Decoder, "_decoded", "decoding"),
    (Uprighter, "__call__", "frames to arrays"),
    (NetDetector, "__call__", "face detector"),
    (FaceNet, "read", "face network"),
    (EyeNet, "read_each", "eye network"),
    (PersonDetector, "detect", "person detector"),
    (Comparison, "of", "signs of life"),
    (search, "measure_life", "signs of life"),
    (Gate, "look", "the gate"),
]
FED_FILES = 600
AD_S, ADS_A_BREAK, BREAKS_S = 30, 4, (157, 671)


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        options.footage.mkdir(parents=True, exist_ok=True)
        self.tiny = footage.one_frame(scratch)
        start_ups_s = self.runs(self.start_up_s)
        print(f"Seconds of hpe extract's start-up, left out below: {_spread(start_ups_s)}")

    def runs(self, measure: Callable[[], Any]) -> np.ndarray:
        return np.array([measure() for _ in range(self.options.runs)])

    def start_up_s(self, *flags: object) -> float:
        """Time it beside each run, since the speed of a shared machine drifts."""
        return self.extract(self.tiny, *flags)[0].seconds

    def loop(self, encoding: Encoding = H264, people: bool = True, seconds: int = LOOP_S) -> Path:
        source = self.options.clip if people else self.options.room
        return footage.loop(self.options.footage, encoding, people, source, seconds)

    def video(self, minutes: str, encoding: Encoding = H264) -> Path:
        loops = [self.loop(encoding, one == "p") for one in minutes for _ in range(60 // LOOP_S)]
        return footage.joined(loops, self.scratch / f"{minutes} {encoding.name}.mp4")

    def extract(self, videos: Path, *flags: object, cores: int = 1) -> tuple[Watched, hpe.Store]:
        store = Path(tempfile.mkdtemp(dir=self.scratch))
        arguments = "extract", videos, "--out", store, "--workers", cores, *flags
        return watching.hpe(*arguments, cores=cores), hpe.Store(store)

    def seconds(self, videos: Path, *flags: object, cores: int = 1) -> float:
        return self.extract(videos, *flags, cores=cores)[0].seconds - self.start_up_s(*flags)

    def peer(self, name: str, video: Path) -> list[float]:
        python = self.options.mediapipe if name == "mediapipe" else sys.executable
        run = watching.watch(
            [python, Path(__file__).with_name("peers.py"), name, video, self.options.teachers], 1
        )
        return [float(word) for word in run.printed.split()]

    def bare_s(self, minutes: str, encoding: Encoding = H264) -> float:
        """The footage repeats, so one minute of each kind is decoded."""
        return sum(
            count * self.peer("bare", self.video(kind, encoding))[1]
            for kind, count in Counter(minutes).items()
        )

    def copies(self, video: Path, count: int) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        for number in range(count):
            shutil.copy(video, folder / f"{number}.mp4")
        return folder

    def table(self) -> None:
        def row(room: str, minutes: str, encoding: Encoding) -> dict[str, object]:
            video = self.video(minutes, encoding)
            ours, bare = self.runs(lambda: (self.seconds(video), self.bare_s(minutes, encoding))).T
            return {
                "room": room,
                "footage": encoding.name,
                "bare x real time": 60 * len(minutes) / np.median(bare),
                "hpe": _spread(ours / bare),
            }

        for room, (minutes, encodings) in ROOMS.items():
            show("Time over bare decoding's", [row(room, minutes, one) for one in encodings])

    def still(self) -> None:
        if not (assets := DATA / "makehuman").exists():
            print("\nThe rendered evening needs MakeHuman's assets.")
            return
        loop = footage.rendered(self.options.footage, assets)
        video = footage.joined([loop] * (600 // LOOP_S), self.scratch / "still.mp4")
        minute = footage.joined([loop] * (60 // LOOP_S), self.scratch / "still minute.mp4")
        ratios = self.runs(lambda: self.seconds(video) / 10 / self.peer("bare", minute)[1])
        show("Ten rendered minutes of two people who sit still", [{"hpe": _spread(ratios)}])

    def ads(self) -> None:
        minutes, rng, creatives = 16 * "p", np.random.default_rng(0), self.scratch / "creatives"
        creatives.mkdir()
        tv = panel.compose(rng, 60 * len(minutes))
        for start_s, slot in itertools.product(BREAKS_S, range(ADS_A_BREAK)):
            ad = panel.compose(rng, AD_S)
            panel.write_sound(creatives / f"{start_s}-{slot}.m4a", ad)
            tv[(start_s + slot * AD_S) * panel.RATE :][: len(ad)] = ad
        video, flags = self.scratch / "dubbed.mp4", ("--creatives", creatives)
        panel.dub(self.video(minutes), panel.in_a_room(rng, tv), video)
        stores = [self.extract(video, *flags)[1]]

        def ratio() -> float:
            run, store = self.extract(video, *flags, "--ads-only")
            stores.append(store)
            return (run.seconds - self.start_up_s(*flags)) / self.bare_s(minutes)

        ratios = self.runs(ratio)
        whole, part = (
            hpe.aggregate(s.files.location).store.ad_metrics.set_index("ad_id").attention_rate
            for s in stores[:2]
        )
        row = {
            "over bare decoding": _spread(ratios),
            "start-up s": self.start_up_s(*flags),
            "ads found": len(part),
            "largest change of a rate, points": 100 * (whole - part).abs().max(),
        }
        show("--ads-only --creatives: 16 minutes of four viewers, with two breaks of 2", [row])

    def peers(self) -> None:
        names = ["plain"] * bool(self.options.teachers)
        names += ["mediapipe"] * bool(self.options.mediapipe)

        def measured(name: str, video: Path) -> tuple[float, float]:
            if name == "thesis":
                # Its first frames take seconds, so time what a second turn of the loop adds.
                once, store = self.extract(video, *THESIS)
                longer = footage.joined([video] * 2, self.scratch / "twice.mp4")
                twice, _ = self.extract(longer, *THESIS)
                seconds, faces = twice.seconds - once.seconds, _faces(store)
            else:
                _, seconds, faces = self.peer(name, video)
            return seconds / self.peer("bare", video)[1], faces

        rows = []
        for people, name in itertools.product((True, False), [*names, "thesis"]):
            ratios, faces = self.runs(partial(measured, name, self.loop(HOME_CAMERA, people))).T
            rows.append(
                {"people": people, "peer": name, "time": _spread(ratios), "faces": faces[0]}
            )
        show(f"The others over bare decoding, on {LOOP_S} s of {HOME_CAMERA.name}", rows)

    def stages(self) -> None:
        spent: defaultdict[str, float] = defaultdict(float)

        def timed(owner: object, method: str, stage: str) -> Any:
            inner: Callable[..., Any] = getattr(owner, method)

            def wrapper(*arguments: Any, **options: Any) -> Any:
                started = time.perf_counter()
                result = inner(*arguments, **options)
                spent[stage] += time.perf_counter() - started
                return result

            return mock.patch.object(owner, method, wrapper)

        def observe(video: Path) -> dict[str, float]:
            spent.clear()
            started = time.perf_counter()
            with video.open("rb") as file:
                pipeline.observe(file, Extraction(), lambda *_: None)
            return {**spent, "the rest": time.perf_counter() - started - sum(spent.values())}

        video = self.video("pp", HOME_CAMERA)
        with contextlib.ExitStack() as patches:
            for stage in STAGES:
                patches.enter_context(timed(*stage))
            observe(self.tiny)
            runs = pd.DataFrame(list(self.runs(partial(observe, video))))
        rows = [{"stage": name, "ms": _spread(1000 * own / 120)} for name, own in runs.items()]
        show("For each second of four viewers", rows)

    def workers(self) -> None:
        folder = self.copies(self.video("pp"), 4)
        ratios = self.runs(lambda: self.seconds(folder) / self.seconds(folder, cores=2))
        show("Eight minutes in four files", [{"two workers' speed over one's": _spread(ratios)}])

    def pieces(self) -> None:
        video = self.video(12 * "p", HOME_CAMERA)
        ratios = self.runs(lambda: self.seconds(video) / self.seconds(video, cores=2))
        show("Twelve minutes in one file", [{"two workers' speed over one's": _spread(ratios)}])

    def files(self) -> None:
        short = self.loop(seconds=10)
        many, one = self.copies(short, 24), footage.joined([short] * 24, self.scratch / "one.mp4")
        ratios = self.runs(lambda: self.seconds(many) / self.seconds(one))
        show("Four minutes", [{"24 files over one": _spread(ratios)}])

    def feed(self) -> None:
        """Files of one frame cost a worker little, so the time is what any file costs the job."""
        folder = self.copies(self.tiny, FED_FILES)
        for number, path in enumerate(sorted(folder.iterdir())):
            path.write_bytes(path.read_bytes() + b"\0\0\0\x0cfree" + number.to_bytes(4))
        script = "import sys, time, hpe; hpe.extract(*sys.argv[1:]); print(time.process_time())"

        def driver_s(videos: Path) -> float:
            command = [sys.executable, "-c", script, videos, tempfile.mkdtemp(dir=self.scratch)]
            return float(watching.watch(command, 2).printed)

        rates = self.runs(lambda: FED_FILES / (driver_s(folder) - driver_s(self.tiny)))
        show("The driver and its scheduler", [{"files for a second of their core": _spread(rates)}])

    def hour(self) -> None:
        rows = []
        for minutes in (6, 60):
            run, _ = self.extract(self.video(minutes * "p"))
            rows.append(
                {
                    "minutes": minutes,
                    "s a minute": (run.seconds - self.start_up_s()) / minutes,
                    "peak MB of driver, worker and child": run.total_mb.max(),
                }
            )
        show("One file of four viewers", rows)

    def sound(self) -> None:
        listening.run()

    def commands(self) -> None:
        print("\nOn the demo")
        commands.on_the_demo(self.scratch)
        show("hpe --help", [{"s": _spread(self.runs(lambda: watching.hpe("--help").seconds))}])


def _spread(values: np.ndarray) -> str:
    return f"{np.median(values):.2f} ({values.min():.2f} to {values.max():.2f})"


def _faces(store: hpe.Store) -> float:
    return store.table("faces", ["seen"]).seen.sum() / len(store.frames)


def _if_there(path: Path) -> Path | None:
    return path if path.exists() else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--runs", type=int, default=5, help="for each figure")
    parser.add_argument(
        "--footage", type=Path, default=Path("build/footage"), help="kept between runs"
    )
    parser.add_argument(
        "--clip",
        type=Path,
        default=_if_there(DATA / "clips/four_people.mp4"),
        help="staged if none",
    )
    parser.add_argument(
        "--room",
        type=Path,
        default=min(DATA.glob("data/rooms/*.jpg"), default=None),
        help="a photograph",
    )
    parser.add_argument(
        "--teachers", type=Path, default=_if_there(DATA / "models"), help="for the plain loop"
    )
    parser.add_argument("--mediapipe", type=Path, help="a Python that has it")
    options = parser.parse_args()
    print(f"Viewers: {options.clip or 'staged'}. Room: {options.room or 'drawn'}.")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch))
        for part in options.only:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
