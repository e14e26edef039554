"""How well, how fast and in how much memory the creatives are found, on staged sound.

The sound is the demo's tunes, with other tunes as the family's talk. Each library is searched in a
fresh process, and the times are processor time.
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from benchmarks.watching import show
from hpe.jobs.demo import panel
from hpe.jobs.demo.panel import RATE
from hpe.schemas.observations import Heard
from hpe.sound import decoding, prints, search
from hpe.sound.creatives import read as read_creative
from hpe.sound.library import Creative, Library

LENGTHS_S = 30, 15, 30, 6, 30, 15
ON_AIR, SIZES = 30, (30, 1000)
LOOP_S = 600
TALK_DB = 0
WITHIN_S, HEARD_WITHIN_S = 0.15, 1.5

Airing = tuple[str, float, float]
"""The ad, its start and how much of it aired."""


def _ad(seed: int, number: int) -> np.ndarray:
    return panel.compose(np.random.default_rng([seed, number]), LENGTHS_S[number % 6])


def stage(folder: Path, seed: int, minutes: list[int]) -> list[Airing]:
    """Write the creatives that air, and recordings that repeat `LOOP_S`. Return one loop's ads."""
    rng, ads = np.random.default_rng([seed, 1 << 20]), [_ad(seed, n) for n in range(ON_AIR)]
    for number, ad in enumerate(ads):
        panel.write_sound(folder / f"{number}.m4a", ad)
    tv, position, airings = panel.compose(rng, LOOP_S), 0, []
    for order, number in enumerate(rng.permutation(ON_AIR)):
        position += rng.integers(20 * RATE, 40 * RATE) * (order % 4 == 0)
        is_zapped = order % 8 == 3 and len(ads[number]) > 10 * RATE
        aired = ads[number][: round(len(ads[number]) * (rng.uniform(0.4, 0.7) if is_zapped else 1))]
        if position + len(aired) > len(tv):
            break
        tv[position:][: len(aired)] = aired
        airings.append((str(number), position / RATE, len(aired) / RATE))
        position += len(aired)
    room = panel.in_a_room(rng, tv + 10 ** (TALK_DB / 20) * panel.compose(rng, LOOP_S), 0.5)
    for length in minutes:
        panel.write_sound(folder / f"{length}min.m4a", np.tile(room, 60 * length // LOOP_S))
    return airings


def _other(number: int, aired: list[Creative]) -> Creative:
    """Make another ad's print cheaply, by playing one backwards with its bands in a new order."""
    own = aired[number % ON_AIR]
    frames = np.roll(own.print.frames[::-1], 8 * (number // ON_AIR), axis=1)
    return Creative(str(number), own.duration_s, prints.Print(frames, own.print.loudness_db[::-1]))


def measure(folder: Path, size: int, minutes: int) -> tuple[list[Heard], dict[str, float]]:
    threadpool_limits(1)  # as on a worker
    started, aired = time.process_time(), []
    for number in range(ON_AIR):
        with (folder / f"{number}.m4a").open("rb") as file:
            aired.append(read_creative(str(number), file))
    printed = time.process_time()
    library = Library(aired + [_other(number, aired) for number in range(ON_AIR, size)])
    indexed, process, sizes = time.process_time(), psutil.Process(), []
    with (folder / f"{minutes}min.m4a").open("rb") as file, decoding.opened(file) as track:
        heard = search.search(track, library, lambda: sizes.append(process.memory_info().rss)).heard
    return heard, {
        "s an hour": (time.process_time() - indexed) * 60 / minutes,
        "peak MB": max(sizes) / 1e6,
        "ms to print a creative": 1000 * (printed - started) / ON_AIR,
        "s to index": indexed - printed,
    }


def score(heard: list[Heard], airings: list[Airing]) -> dict[str, int]:
    clear = [own for own in heard if len(own.guesses) == 1]
    errors_s = [
        abs(own.heard_s - aired_s)
        for ad_id, start_s, aired_s in airings
        for own in clear
        if own.guesses[0].ad_id == ad_id and abs(own.guesses[0].start_s - start_s) <= WITHIN_S
    ]
    return {
        "airings": len(airings),
        "found": len(errors_s),
        "false": len(clear) - len(errors_s),
        "heard_s right": sum(error_s <= HEARD_WITHIN_S for error_s in errors_s),
    }


def run(seed: int = 0) -> None:
    rows, lengths = [], [10, 60]
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        loop = pool.submit(stage, Path(scratch), seed, lengths).result()
        for size in SIZES:
            for minutes in lengths:
                heard, costs = pool.submit(measure, Path(scratch), size, minutes).result()
                loops_s = range(0, 60 * minutes, LOOP_S)
                airings = [(ad, at_s + t_s, s) for at_s in loops_s for ad, t_s, s in loop]
                rows.append({"creatives": size, "minutes": minutes} | costs | score(heard, airings))
    show("Listening to staged sound on one core, decoding included", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    run(parser.parse_args().seed)
