"""Run a staged evening of several hours, whole and as files of 10 s, beside its truth.

It exits with 1 if either strays from the truth, or the two from each other, or if a worker's
memory grows.
"""

import argparse
import logging
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import Client

import hpe
from benchmarks import evening, watching

START = datetime(2026, 3, 14, 19, tzinfo=UTC)
FILE_S, FIRST_CUT_S = 10, 4
"""The cuts fall within the scenes, where people are in the middle of what they do."""
ADS, AD_S, BREAK_EVERY_S = 6, 30, 600
MIN_RIGHT, MAX_RATE_ERROR, MAX_RATE_APART = 0.97, 0.02, 0.01
MAX_WORKER_MB, MAX_GROWTH_MB = 700, 50
BRIEF_S = 10
"""A viewer of less than this is a false face. They are shown apart, and their time is limited."""
STATES = {"a": "attentive", ".": "absent"}


def _ad_log(seconds: int) -> pd.DataFrame:
    starts = range(300, seconds - ADS * AD_S, BREAK_EVERY_S)
    rows = [
        (f"ad{(number + slot) % ADS}", start + slot * AD_S)
        for number, start in enumerate(starts)
        for slot in range(ADS)
    ]
    return pd.DataFrame(rows, columns=["ad_id", "start_s"])


def _truth(scenes: list[evening.Scene], recorded: np.ndarray, ads: pd.DataFrame) -> pd.DataFrame:
    on_air = {s + n: ad for ad, s in ads.itertuples(index=False) for n in range(AD_S)}
    rows = [
        (second, seat, x, y, STATES.get(letter, "away") if recorded[second] else "unmeasured")
        for seat, (x, y) in enumerate(evening.SEATS)
        for second, letter in enumerate("".join(one.scripts[seat] for one in scenes))
    ]
    truth = pd.DataFrame(rows, columns=["second", "seat", "x", "y", "state"])
    return truth.assign(ad_id=truth.second.map(on_air))


def _stage(folder: Path, films: list[Path], files: list[np.ndarray], truth: pd.DataFrame) -> None:
    """`files` has the recorded seconds of each."""
    folder.mkdir()
    manifest, coded, by_second = [], [], truth.set_index("second").sort_index()
    for seconds in files:
        name = f"from{seconds[0]:05}"
        evening.write(folder / f"{name}.mp4", films, seconds)
        manifest.append(
            (f"{name}.mp4", "home", "evening", START + timedelta(seconds=int(seconds[0])))
        )
        own = by_second.loc[seconds[0] : seconds[-1]]
        coded.append(own.assign(recording_id=name, second=own.index - seconds[0]))
    columns = ["path", "household_id", "session_id", "start_time"]
    pd.DataFrame(manifest, columns=columns).to_csv(folder / "recordings.csv", index=False)
    pd.concat(coded).to_csv(folder / "truth.csv", index=False)


def _run(folder: Path, core: int) -> watching.Watched:
    """Run the job on one Dask worker, and watch that worker with its child."""
    arguments = folder / "recordings.csv", "--ads", folder.parent / "ads.csv"
    with (
        ThreadPoolExecutor() as threads,
        Client(
            n_workers=0,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as client,
    ):
        address = client.scheduler.address
        worker = sys.executable, "-P", "-m", "dask", "worker", address, "--host", "127.0.0.1"
        options = "--nthreads", 1, "--memory-limit", 0, "--no-nanny", "--no-dashboard"
        watched = threads.submit(watching.watch, [*worker, *options], 1, core)
        client.wait_for_workers(1, timeout=60)
        arguments += "--out", folder / "store", "--scheduler", address
        try:
            # Exit code 3, since a file with a dropout is partial.
            watching.hpe("run", *arguments, skipped_cores=core, codes=(0, 3))
        finally:
            client.retire_workers(list(client.nthreads()), close_workers=True)
        return watched.result()


def _figures(folder: Path, worker: watching.Watched) -> dict[str, object]:
    store, found = hpe.Store(folder / "store"), hpe.validate(folder / "store", folder / "truth.csv")
    status, session = hpe.status(folder / "store"), store.sessions.iloc[0]
    present_s = store.viewer_seconds.groupby("viewer_id").present_s.sum()
    fifths = np.array_split(worker.total_mb, 5)
    right = np.diag(found.confusion) / found.confusion.sum(axis=1)
    return {
        "run": folder.name,
        "files": len(store.recordings),
        "failed": status["recordings"]["failed"] + len(status["failed_sessions"]),
        "measured s": session.measured_s,
        "viewers": (present_s >= BRIEF_S).sum(),
        "brief ones": (present_s < BRIEF_S).sum(),
        "their s": present_s[present_s < BRIEF_S].sum(),
        "right %": 100 * found.overall["accuracy"],
        **{f"{state} %": 100 * right[state] for state in ("attentive", "away", "absent")},
        "took s": worker.seconds,
        "peak MB": worker.total_mb.max(),
        # The last fifth is left out, since it has the aggregation.
        "growth MB": fifths[3].max() - fifths[0].max(),
    }


def soak(work: Path, cache: Path, hours: float, seed: int) -> list[str]:
    """Print the figures, and return what is wrong with them."""
    rng = np.random.default_rng(seed)
    scenes = evening.walk(rng, hours)
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(evening.film, folder=cache), set(scenes)))
    films = [evening.film(one, cache) for one in scenes]
    recorded = evening.recorded(rng, len(scenes) * evening.SCENE_S)
    ads, seconds = _ad_log(len(recorded)), np.flatnonzero(recorded)
    starts = START + pd.to_timedelta(ads.start_s, unit="s")
    ads[["ad_id"]].assign(start=starts, duration=AD_S).to_csv(work / "ads.csv", index=False)
    truth = _truth(scenes, recorded, ads)
    cuts = np.flatnonzero(np.diff((seconds - FIRST_CUT_S) // FILE_S)) + 1
    folders = [work / "whole", work / "cut"]
    for folder, files in zip(folders, ([seconds], np.split(seconds, cuts)), strict=True):
        _stage(folder, films, files, truth)
    with ProcessPoolExecutor(2) as pool:
        rows = list(map(_figures, folders, pool.map(_run, folders, range(2))))

    expected = {"run": "truth", "measured s": len(seconds), "viewers": len(evening.SEATS)}
    watching.show(f"A staged evening of {hours:g} hours, seed {seed}", [*rows, expected])
    present = truth[truth.state.isin(["attentive", "away"])]
    rates = pd.DataFrame({"truth": (present.state == "attentive").groupby(present.ad_id).mean()})
    for folder in folders:
        rates[folder.name] = (
            hpe.Store(folder / "store").ad_metrics.set_index("ad_id").attention_rate
        )
    watching.show("Attention rates, in percent", (100 * rates).reset_index().to_dict("records"))
    return _faults(pd.DataFrame(rows), rates, len(seconds))


def _faults(runs: pd.DataFrame, rates: pd.DataFrame, recorded_s: int) -> list[str]:
    errors = rates[["whole", "cut"]].sub(rates.truth, axis=0).abs()
    held = {
        "something failed": runs.failed == 0,
        "the measured time is wrong": (runs["measured s"] - recorded_s).abs() < 0.001 * recorded_s,
        "the count of viewers is wrong": runs.viewers == len(evening.SEATS),
        "false faces took too much time": runs["their s"] < 0.001 * recorded_s,
        "too few seconds are right": runs["right %"] >= 100 * MIN_RIGHT,
        "a worker took too much memory": runs["peak MB"] <= MAX_WORKER_MB,
        "a worker's memory grew": runs["growth MB"] <= MAX_GROWTH_MB,
        "a rate is off": (errors <= MAX_RATE_ERROR).all(),
        "cutting changed a rate": (rates.whole - rates.cut).abs() <= MAX_RATE_APART,
    }
    return [fault for fault, flags in held.items() if not flags.all()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cache", type=Path, default=Path("build/soak"), help="for the scenes")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave files and stores")
    chosen = parser.parse_args()
    chosen.cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        work = chosen.keep or Path(scratch)
        work.mkdir(parents=True, exist_ok=True)
        faults = soak(work, chosen.cache, chosen.hours, chosen.seed)
    sys.exit(f"\nFailed: {'; '.join(faults)}." if faults else 0)


if __name__ == "__main__":
    main()
