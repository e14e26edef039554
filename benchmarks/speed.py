"""Extraction against bare decoding and its peers, side by side on one core. Linux only."""

import argparse
import itertools
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import hpe
from benchmarks import footage, listening, watching
from benchmarks.watching import Watched, show
from hpe import pipeline
from hpe.detection.net import NetDetector
from hpe.pose.eyes import EyeNet
from hpe.pose.net import FaceNet
from hpe.schemas.settings import Extraction
from hpe.tracking.body_search import BodySearch
from hpe.tracking.track import Track
from hpe.video.upright import Uprighter

DATA = Path(os.environ.get("HPE_DATA", "../shared"))
THESIS = "--detector", "viola-jones", "--estimator", "coarse-to-fine"
PARTS = ["table", "stages", "workers", "files", "hour", "ads", "sound", "help"]


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.folder = options, options.footage
        self.folder.mkdir(parents=True, exist_ok=True)
        self.scratch = Path(tempfile.mkdtemp())
        tiny = footage.one_frame(self.folder)
        self.start_up_s = 0.0
        self.start_up_s = float(np.median([self.extract(tiny)[0] for _ in range(3)]))
        self.thesis_start_up_s = self.extract(tiny, *THESIS)[0]
        print(f"Start-up of hpe extract, left out below: {self.start_up_s:.1f} s")

    def loop(
        self,
        height: int = 720,
        b_frames: bool = True,
        people: bool = True,
        seconds: int = footage.LOOP_S,
    ) -> Path:
        return footage.loop(
            self.folder, height, b_frames, people, self.options.clip, self.options.room, seconds
        )

    def extract(
        self, videos: Path, *flags: object, cores: int = 1
    ) -> tuple[float, hpe.Store, Watched]:
        store = Path(tempfile.mkdtemp(dir=self.scratch))
        run = watching.hpe(
            "extract", videos, "--out", store, "--workers", cores, *flags, cores=cores
        )
        return run.seconds - self.start_up_s, hpe.Store(store), run

    def peer(self, name: str, video: Path) -> list[float]:
        python = self.options.mediapipe if name == "mediapipe" else sys.executable
        run = watching.watch(
            [python, Path(__file__).with_name("peers.py"), name, video, self.options.teachers], 1
        )
        return [float(word) for word in run.printed.split()]

    def copies(self, video: Path, count: int) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        for number in range(count):
            shutil.copy(video, folder / f"{number}.mp4")
        return folder

    def table(self) -> None:
        rows, peers = [], []
        for people, b_frames, height in itertools.product(
            (True, False), (True, False), footage.SIZES
        ):
            short, times = (
                self.loop(height, b_frames, people),
                60 * self.options.minutes // footage.LOOP_S,
            )
            video = footage.repeated(short, times)
            bare_s, (ours_s, store, _) = self.peer("bare", video)[1], self.extract(video)
            case = {"room": "four" if people else "empty", "B-frames": b_frames, "height": height}
            rows.append(
                case
                | {
                    "bare x real time": times * footage.LOOP_S / bare_s,
                    "ours": ours_s / bare_s,
                    "faces": _faces(store),
                }
            )
            if b_frames and (people or height == 720):
                thesis_s, store, _ = self.extract(short, *THESIS)
                row = case | {
                    "thesis": (thesis_s - self.thesis_start_up_s) * times / bare_s,
                    "thesis faces": _faces(store),
                }
                for name in ["plain"] * bool(self.options.teachers) + ["mediapipe"] * bool(
                    self.options.mediapipe
                ):
                    start_up_s, seconds, faces = self.peer(name, short)
                    row |= {
                        name: seconds * times / bare_s,
                        f"{name} faces": faces,
                        f"{name} start-up s": start_up_s,
                    }
                peers.append(row)
        show("Time over that of bare decoding, and faces seen in a sample", rows)
        show(f"The others, on {footage.LOOP_S} s of the same", peers)

    def stages(self) -> None:
        """Time that is in none of the wrapped calls is decoding, nearly all."""
        spent: Counter[str] = Counter()

        def timed(owner: type, method: str, stage: str) -> Any:
            inner: Callable[..., Any] = getattr(owner, method)

            def wrapper(*arguments: Any) -> Any:
                started = time.perf_counter()
                result = inner(*arguments)
                spent[stage] += time.perf_counter() - started  # type: ignore[assignment]
                return result

            return mock.patch.object(owner, method, wrapper)

        video = footage.repeated(self.loop(), 3)
        with (
            timed(Uprighter, "__call__", "pictures"),
            timed(NetDetector, "__call__", "detector"),
            timed(FaceNet, "read", "face network"),
            timed(EyeNet, "read", "eye network"),
            timed(BodySearch, "__call__", "bodies and movement"),
            timed(Track, "advance", "KLT and its check"),
            timed(Track, "see", "hair and clothes"),
            timed(Track, "miss", "hair and clothes"),
        ):
            for path in (footage.one_frame(self.folder), video):
                spent.clear()
                started = time.perf_counter()
                with path.open("rb") as file:
                    pipeline.observe(file, Extraction(), lambda *_: None)
        stages = {"decoding and the rest": time.perf_counter() - started - spent.total(), **spent}
        show(
            "720p, four viewers",
            [{"stage": n, "ms a second of footage": 1000 * s / 60} for n, s in stages.items()],
        )

    def workers(self) -> None:
        folder = self.copies(footage.repeated(self.loop(), 6), 4)
        one_s, two_s = (self.extract(folder, cores=cores)[0] for cores in (1, 2))
        show("Eight minutes in four files", [{"two workers' throughput over one's": one_s / two_s}])

    def files(self) -> None:
        short = self.loop(seconds=10)
        many_s, one_s = (
            self.extract(videos)[0]
            for videos in (self.copies(short, 24), footage.repeated(short, 24))
        )
        show("Four minutes", [{"24 files over one": many_s / one_s}])

    def hour(self) -> None:
        rows = []
        for minutes in (6, 60):
            seconds, _, run = self.extract(footage.repeated(self.loop(), 3 * minutes))
            last_mb = np.median(run.total_mb[-12:-4])
            rows.append(
                {
                    "minutes": minutes,
                    "s a minute": seconds / minutes,
                    "MB near the end": last_mb,
                    "peak MB": run.total_mb.max(),
                }
            )
        show("One file; memory is of driver, scheduler, worker and child together", rows)

    def ads(self) -> None:
        video, log = footage.repeated(self.loop(), 24), self.scratch / "ads.csv"
        starts = [(ad, opening + 15 * ad) for opening in (97, 331) for ad in range(4)]
        log.write_text(
            "ad_id,start,duration\n" + "".join(f"{ad},{start},15\n" for ad, start in starts)
        )
        (whole_s, whole, _), (part_s, part, _) = (
            self.extract(video, "--ads", log, *flags) for flags in ((), ("--ads-only",))
        )
        first, second = (
            hpe.aggregate(s.files.location).store.ad_metrics.set_index("ad_id").attention_rate
            for s in (whole, part)
        )
        show(
            "Eight minutes, two of them ads",
            [
                {
                    "--ads-only over all": part_s / whole_s,
                    "largest change of a rate, points": 100 * (first - second).abs().max(),
                }
            ],
        )

    def sound(self) -> None:
        listening.run()

    def help(self) -> None:
        show(
            "hpe --help",
            [{"seconds": np.median([watching.hpe("--help").seconds for _ in range(5)])}],
        )


def _faces(store: hpe.Store) -> float:
    return store.table("faces", ["seen"]).seen.sum() / len(store.frames)


def _if_there(path: Path) -> Path | None:
    return path if path.exists() else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--minutes", type=int, default=2)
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
    bench = Bench(options)
    for part in options.only:
        getattr(bench, part)()
    shutil.rmtree(bench.scratch)


if __name__ == "__main__":
    main()
