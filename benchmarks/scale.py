"""Planning in a large store, aggregating many hours, and matching a long log. Linux only."""

import argparse
import os
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks import watching
from benchmarks.watching import show
from hpe.jobs import planning
from hpe.jobs.inputs import run_inputs
from hpe.jobs.schedule.matching import Matcher
from hpe.jobs.store.files import Files
from hpe.jobs.store.writing import StoreWriter, held
from hpe.schemas import observations, paths, tables
from hpe.schemas.arrow import table_of
from hpe.schemas.rows import Description, Entry, Outcome
from hpe.schemas.settings import Settings

FIRST_NIGHT = datetime(2026, 3, 1, 20, tzinfo=UTC)
SAMPLES, VIEWERS, TEMPLATES = 18_000, 3, 5
"""A session is an hour long."""


def _catalogue(store: Path, count: int, homes: int, channels: int) -> list[Entry]:
    recipe = planning.recipe_of(Settings())
    with held(Files(store)) as own:
        for number in range(count):
            name, began = f"r{number}", FIRST_NIGHT + timedelta(days=number // homes)
            home = {
                "household_id": f"h{number % homes}",
                "household_stated": True,
                "channel": f"c{number % homes % channels}",
            }
            described = Description(
                recording_id=name,
                session_id=name,
                start_time=began,
                local_date=f"{began:%F}",
                **home,
            )
            outcome = Outcome(
                status="ok",
                duration_s=3600,
                measured_s=3600,
                width=1280,
                height=720,
                settings=recipe.settings,
                models=recipe.models,
                content=f"{number:032}",
                fingerprint="1:1",
            )
            own.entries[name] = Entry(
                source=f"/videos/{name}.mp4",
                intake_date=f"{began:%F}",
                described=described,
                outcome=outcome,
            )
        own.save_entries()
    return list(own.entries.values())


def _log(path: Path, nights: int, channels: int, hours: int) -> int:
    """Four breaks of five ads an hour, on each channel, from 200 ads."""
    night, channel, opening, slot = np.indices((nights, channels, 4 * hours, 5)).reshape(4, -1)
    start = pd.Timestamp(FIRST_NIGHT) + pd.to_timedelta(
        86_400 * night + 900 * opening + 30 * slot + 300, unit="s"
    )
    ad_id = np.random.default_rng(0).integers(200, size=len(start))
    rows = {
        "channel": np.char.add("c", channel.astype(str)),
        "ad_id": ad_id,
        "start": start,
        "duration": 30,
    }
    pd.DataFrame(rows).to_csv(path, index=False)
    return len(start)


def _hour_of_rows(rng: np.random.Generator) -> dict[str, pa.Table]:
    t_s, size = np.arange(SAMPLES) / 5, SAMPLES * VIEWERS
    seat, sample = np.tile(np.arange(VIEWERS), SAMPLES), np.repeat(np.arange(SAMPLES), VIEWERS)
    away = rng.choice([0, 0, 0, 55, -55], (SAMPLES // 25, VIEWERS))[sample // 25, seat]
    colours = np.zeros((VIEWERS, *observations.HISTOGRAM_SHAPE), np.uint8)
    colours[np.arange(VIEWERS), ..., 3 * np.arange(VIEWERS)] = 255
    means = {
        "x": 300 + 250 * seat,
        "y": 300,
        "w": 40,
        "h": 52,
        "yaw_deg": away,
        "pose_error_deg": 6,
    }
    faces = {
        f.name: rng.normal(means.get(f.name, 0), 1, size)
        for f in observations.FACES
        if f.type == pa.float32()
    }
    faces |= {"recording_id": ["r"] * size, "t_s": t_s[sample], "seen": np.ones(size, bool)}
    faces["track_id"] = sample // 600 * VIEWERS + seat  # each track lasts two minutes
    faces["colours"] = [
        None if n % 5 else colours[s].ravel() for n, s in zip(sample, seat, strict=True)
    ]
    frames = {
        "recording_id": ["r"] * SAMPLES,
        "t_s": t_s,
        "duration_s": np.full(SAMPLES, 0.2),
        "reason": [None] * SAMPLES,
    }
    frames |= {"measured": np.ones(SAMPLES, bool), "brightness": rng.normal(90, 2, SAMPLES)}
    frames |= {"change": rng.integers(2, 60, SAMPLES), "noise": rng.integers(30, 49, SAMPLES) / 48}
    return {
        "faces": table_of(faces, observations.FACES),
        "frames": table_of(frames, observations.FRAMES),
    }


def aggregation(folder: Path, hours: int) -> dict[str, object]:
    store, rng = folder / f"store{hours}", np.random.default_rng(0)
    entries, files = _catalogue(store, hours, homes=50, channels=5), Files(store)
    for number, entry in enumerate(entries):
        made = _hour_of_rows(rng) if number < TEMPLATES else {}
        for table in tables.BY_RECORDING:
            path, template = (
                store / paths.of_recording(table, e.intake_date, e.described.recording_id)
                for e in (entry, entries[number % TEMPLATES])
            )
            if made:
                files.write_table(str(path.relative_to(store)), made[table])
            else:
                path.parent.mkdir(exist_ok=True)
                os.link(template, path)
    _log(folder / "ads.csv", hours // 50, 5, 1)
    first = watching.hpe("aggregate", store, "--ads", folder / "ads.csv", "--workers", 2, cores=2)
    again, report = watching.hpe("aggregate", store, cores=2), watching.hpe("report", store)
    megabytes = sum(path.stat().st_size for path in store.rglob("*.parquet")) / 1e6
    return {
        "hours": hours,
        "aggregate s": first.seconds,
        "largest process MB": first.largest_mb,
        "nothing changed s": again.seconds,
        "report s": report.seconds,
        "report MB": report.largest_mb,
        "stored MB an hour": megabytes / hours,
    }


def _plan(store: str, videos: str) -> None:
    """What `hpe extract` does before the first video is opened."""
    settings = Settings()
    read = run_inputs.read(videos, None, None, settings.inputs)
    with held(Files(store)) as own:
        plan = planning.make(read, own, planning.recipe_of(settings), settings)
        own.entries = plan.intake.entries
        own.save_entries()
    print(len(plan.tasks))


def _match(store: str, log: str) -> None:
    started = time.perf_counter()
    ads = run_inputs.read(None, log, None, Settings().inputs).ads
    assert ads is not None
    read_s, own = time.perf_counter() - started, StoreWriter.load(Files(store))
    sessions, started = planning.sessions_of(own.entries), time.perf_counter()
    matcher = Matcher(own.logs.with_ads(ads.rows, "2026-03-01"))
    count = sum(matcher.during(matcher(session, 3600), 3600).sum() for session in sessions)
    print(read_s, time.perf_counter() - started, count)


def _apart(function: str, *arguments: Path) -> watching.Watched:
    script = f"import sys; from benchmarks import scale; scale.{function}(*sys.argv[1:])"
    return watching.watch([sys.executable, "-c", script, *arguments], 1)


def large_store(folder: Path) -> None:
    store, videos = folder / "large", folder / "videos"
    _catalogue(store, 100_000, homes=5000, channels=105)
    rows = _log(folder / "long.csv", 20, 105, 24)
    run = _apart("_match", store, folder / "long.csv")
    read_s, match_s, airings = map(float, run.printed.split())
    show(
        "100,000 sessions",
        [
            {
                "log rows": rows,
                "reading s": read_s,
                "matching s": match_s,
                "airings": int(airings),
                "MB": run.largest_mb,
            }
        ],
    )
    videos.mkdir()
    for number in range(1000):
        (videos / f"new{number}.mp4").write_bytes(bytes(number))
    run = _apart("_plan", store, videos)
    show(
        "Planning in a store of 100,000",
        [{"new files": int(run.printed), "s": run.seconds, "MB": run.largest_mb}],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, nargs="*", default=[100, 1000])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        large_store(Path(folder))
        show(
            "Aggregation on two workers",
            [aggregation(Path(folder), hours) for hours in options.hours],
        )


if __name__ == "__main__":
    main()
