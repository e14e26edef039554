"""Costs that must not grow faster than the job, each against its limit. Linux only.

Memory is the peak of a fresh process that does only the thing measured.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

import hpe
from benchmarks import campaigns
from benchmarks import generated_panel as panel
from benchmarks.history import History
from benchmarks.watching import peak_mb, show
from hpe.cluster.isolation import Call, Child
from hpe.jobs.demo.panel import compose, write_sound
from hpe.jobs.schedule import airings
from hpe.jobs.schedule.matching import DateSchedule
from hpe.jobs.store.files import Files
from hpe.jobs.store.state import StoreState
from hpe.schemas import paths
from hpe.schemas.settings import Ads, Attention

Measured = Iterator[tuple[str, float, float]]
"""What was measured, its value, and its limit."""
NIGHTS, DELAY_DAYS, EVENING_S = 31, 28, 36_000


def _apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _report(store: Path) -> tuple[float, float, float]:
    started = time.process_time()
    page = Path(hpe.report(store))
    return time.process_time() - started, peak_mb(), page.stat().st_size / 1e6


def _campaign(folder: Path, ads: int, spots: int, homes: int, each: int) -> Path:
    rng = np.random.default_rng(0)
    logged = campaigns.spots(rng, spots, 28, programme=[f"Programme {n}" for n in range(300)])
    number = logged.index % ads
    logged = logged.assign(ad_id=[f"ad{n}" for n in number], brand=[f"b{n % 50}" for n in number])
    rows = campaigns.airings(rng, logged, homes, each)
    campaigns.store(folder, rows.assign(chance=rows.chance + 0.1 * np.sin(rows.spot_id % ads)))
    return folder


def reports(folder: Path) -> Measured:
    few, many = (
        _apart(_report, _campaign(folder / str(ads), ads, ads, 100, 8)) for ads in (4_000, 40_000)
    )
    yield "A report of 4,000 ads: MB of memory", few[1], 1000
    yield "Its page, in MB", few[2], 5
    yield "A report of 40,000 ads: times the processor time", many[0] / few[0], 10
    yield "The same: times the memory", many[1] / few[1], 10
    month = _apart(_report, _campaign(folder / "month", 300, 28_000, 500, 20))
    yield "A report of four weeks of 500 homes, with 560,000 airings: s", month[0], 60


def _rewritten(store: Path, change: Callable[[], object]) -> int:
    """Count the dates whose `exposures` a change writes again."""

    def files() -> set[tuple[Path, int]]:
        return {(path, path.stat().st_ino) for path in store.glob("exposures/*/*.parquet")}

    before = files()
    change()
    return len(files() - before)


def changes(folder: Path) -> Measured:
    history = History(folder, 20)
    history.add_aggregated(range(NIGHTS))
    store, start = history.store, panel.start_of(NIGHTS - 1)
    times = f"{start.isoformat()},{(start + timedelta(hours=1)).isoformat()}"
    row = f"household,channel,from,to,delay\nh00000,c1,{times},{DELAY_DAYS * 86_400}"
    (folder / "tuning.csv").write_text(row, encoding="utf-8")
    dates = _rewritten(store, lambda: hpe.aggregate(store, tuning=folder / "tuning.csv"))
    yield f"A tuning row with a delay of {DELAY_DAYS} days: dates aggregated again", dates, 2

    (creatives := folder / "creatives").mkdir()
    write_sound(creatives / "ad000.m4a", compose(np.random.default_rng(0), panel.AD_S))
    hpe.aggregate(store, creatives=creatives)
    (creatives / "creatives.csv").write_text("ad_id,name\nad000,Surf", encoding="utf-8")
    dates = _rewritten(store, lambda: hpe.aggregate(store, creatives=creatives))
    assert "Surf" in set(hpe.Store(store).ad_metrics.name)
    yield "Labelling a creative: dates aggregated again", dates, 0


def long_evening(folder: Path) -> Measured:
    history = History(folder, 1)
    history.add_aggregated(range(1))
    schedule = DateSchedule.load(StoreState(files := Files(history.store)), [panel.date_of(0)])
    (session,) = schedule.sessions
    (part,) = session.recordings
    for name, rows in panel.observed(0, EVENING_S, 5, 4).items():
        files.write_table(paths.of_recording(name, part.intake_date, part.recording_id), rows)
    logged = airings.logged(schedule.matcher, schedule.matcher(session, session.duration_s))
    session = replace(session, recordings=(replace(part, duration_s=EVENING_S),))
    arguments = str(history.store), session, logged, Attention(), Ads()
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])
    child = Child()  # a worker's, with its allocator and nothing else loaded
    made = child.run(Call("hpe.jobs.stages.aggregate_worker:derive", arguments))
    used_mb = child.run(Call("benchmarks.watching:peak_mb", ()))
    child.stop()
    assert made["viewer_seconds"].num_rows == 4 * EVENING_S
    yield "Aggregating ten hours of four viewers: MB", used_mb, 700


def main() -> None:
    studies = {study.__name__: study for study in (reports, changes, long_evening)}
    rows = []
    for name in sys.argv[1:] or studies:
        with tempfile.TemporaryDirectory() as folder:
            rows += list(studies[name](Path(folder)))
    show("Costs", [dict(zip(("what", "measured", "limit"), row, strict=True)) for row in rows])
    sys.exit(any(value > limit for _, value, limit in rows))


if __name__ == "__main__":
    main()
