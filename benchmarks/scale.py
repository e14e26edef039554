"""What one more night costs, with its report, in a young store and in one a year old. Linux only.

The night is a real `hpe run` on two workers, but for the decoding of its videos, which would cost
the same in both stores and hide any difference. Costs are processor time.
 `history` says how the earlier nights are made.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import hpe
from benchmarks import commands
from benchmarks import generated_panel as panel
from benchmarks.history import History
from benchmarks.watching import peak_mb, show
from hpe.jobs.stages import extract

YOUNG_NIGHTS = 10
MAX_RATIO, MAX_DRIVER_MB = 1.08, 2000
PROJECTED_HOMES = 5000


def _drive(store: str, recordings: str, ads: str) -> None:
    """Run one night in this process, and print what it cost."""
    extract.EXTRACT = "benchmarks.generated_panel:extract"
    run, started = hpe.run, time.perf_counter()
    idle_mb = peak_mb()
    done = run(recordings, store, ads=ads, workers=2)
    assert done.complete and done.extracted == done.recordings
    driver, workers = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    cost = {
        "sessions aggregated": done.sessions_aggregated,
        "airings in all": int(done.store.ad_metrics.airings.sum()),
        "driver s": driver.ru_utime + driver.ru_stime,
        "workers s": workers.ru_utime + workers.ru_stime,
        "wall s": time.perf_counter() - started,
        "driver MB": peak_mb(),
        "idle MB": idle_mb,
    }
    print(json.dumps(cost))


def _one_more_night(store: Path, night: int, homes: int) -> dict[str, float]:
    inputs = panel.write_inputs(store.parent, night, homes)
    script = "import sys; from benchmarks import scale; scale._drive(*sys.argv[1:])"
    printed = subprocess.check_output(
        [sys.executable, "-c", script, store, *inputs],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},  # for the workers too
    )
    cost = json.loads(printed)
    assert cost["airings in all"] == (night + 1) * homes * panel.AIRINGS
    return {"earlier nights": night, "processor s": cost["driver s"] + cost["workers s"]} | cost


def measure(folder: Path, homes: int, nights: int) -> list[dict[str, float]]:
    def say(step: str) -> None:
        print(f"{time.perf_counter() - started:4.0f} s  {step}", flush=True)

    history, started = History(folder, homes), time.perf_counter()
    say(f"Building the first {YOUNG_NIGHTS} nights")
    history.add_aggregated(range(YOUNG_NIGHTS))
    # No file of a store is changed in place, so links make a true copy.
    young = shutil.copytree(history.store, folder / "young", copy_function=os.link)
    say(f"Building the rest of the {nights}")
    history.add_aggregated(range(YOUNG_NIGHTS, panel.CYCLE))
    history.add_repeated(range(panel.CYCLE, nights))
    hpe.aggregate(history.store, workers=2)
    say("Running one more night on each")
    costs = [
        _one_more_night(young, YOUNG_NIGHTS, homes),
        _one_more_night(history.store, nights, homes),
    ]
    show(f"One more night of {homes:,} homes, with its report", [{**cost} for cost in costs])
    say("Timing the other commands")
    recordings, ads = panel.write_inputs(folder, nights + 1, homes)
    commands.timed(history.store, recordings, ads, "ad000", folder)
    # The older store's repeated nights would all be aggregated afresh, unlike a real store's.
    say(f"Forgetting a home of the younger store's {YOUNG_NIGHTS + 1} nights")
    commands.forget(young, "h00000")
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--homes", type=int, default=500)
    parser.add_argument("--nights", type=int, default=365, help="of the older store")
    options = parser.parse_args()
    if options.nights < panel.CYCLE:
        parser.error(f"--nights must be at least {panel.CYCLE}")
    with tempfile.TemporaryDirectory() as folder:
        young, old = measure(Path(folder), options.homes, options.nights)
    factor = PROJECTED_HOMES / options.homes
    projected = {
        "processor hours": factor * old["processor s"] / 3600,
        "of them the driver's": factor * old["driver s"] / 3600,
        "driver MB, at most": old["idle MB"] + factor * (old["driver MB"] - old["idle MB"]),
    }
    show(
        f"Projected to {PROJECTED_HOMES:,} homes, as if every cost grew with them", [{**projected}]
    )
    ratio = old["processor s"] / young["processor s"]
    print(f"\nThe older store's night costs {ratio:.2f} times as much; the limit is {MAX_RATIO}.")
    print(f"Its driver takes {old['driver MB']:,.0f} MB; the limit is {MAX_DRIVER_MB:,}.")
    sys.exit(ratio > MAX_RATIO or old["driver MB"] > MAX_DRIVER_MB)


if __name__ == "__main__":
    main()
