"""How long users wait for the commands that decode no evening."""

import sys
from pathlib import Path

from benchmarks import watching

_HPE, _PYTHON = [sys.executable, "-P", "-m", "hpe"], [sys.executable, "-P", "-c"]
_OPEN = "import sys, hpe; store = hpe.Store(sys.argv[1])"
_REVIEW = f"""{_OPEN}; from hpe.jobs.review import server
page = server.application(store, "token").test_client()
assert page.get("/api/panel", headers={{"X-Token": "token"}}).status_code == 200"""


def timed(store: Path, recordings: object, ads: object, ad_id: str, scratch: Path) -> None:
    commands: dict[str, list[object]] = {
        "check": [*_HPE, "check", recordings, "--ads", ads, "--out", store],
        "status": [*_HPE, "status", store],
        "report": [*_HPE, "report", store, "--out", scratch / "all.html"],
        "report --where": [
            *_HPE,
            "report",
            store,
            "--where",
            f"ad_id={ad_id}",
            "--out",
            scratch / "one.html",
        ],
        "review, its first page": [*_PYTHON, _REVIEW, store],
        "hpe.Store(...).ad_metrics": [*_PYTHON, f"{_OPEN}; store.ad_metrics", store],
    }
    for name, command in commands.items():
        _time(name, command)


def forget(store: Path, home: str) -> None:
    _time("forget", [*_HPE, "forget", store, "--household", home])


def _time(name: str, command: list[object]) -> None:
    # A generated panel's videos are random bytes, for which `check` exits with 3.
    run = watching.watch(command, cores=2, codes=(0, 3))
    print(f"{run.seconds:7.1f} s {run.total_mb.max():6.0f} MB  {name}", flush=True)


def on_the_demo(scratch: Path) -> None:
    demo = scratch / "demo"
    watching.hpe("demo", "--out", demo, cores=2)
    store, recordings = demo / "store", demo / "recordings.csv"
    _time("listen", [*_HPE, "listen", recordings, "--creatives", demo / "creatives"])
    _time("overlay", [*_HPE, "overlay", store, "home1", "--out", scratch / "home1.mp4"])
    timed(store, recordings, demo / "ads.csv", "DEMO-DOG", scratch)
    forget(store, "home1")
