"""How long users wait for the commands that decode no evening."""

import sys
from pathlib import Path

import hpe
from benchmarks import watching

_OPEN = "import sys, hpe; store = hpe.Store(sys.argv[1])"
_REVIEW = f"""{_OPEN}; from hpe.jobs.review import server
page = server.application(store, "token").test_client()
assert page.get("/api/panel", headers={{"X-Token": "token"}}).status_code == 200"""


def timed(
    store: Path, recordings: object, ads: object, ad_id: str, home: str, scratch: Path
) -> list[dict[str, object]]:
    """The home is forgotten, last of all."""
    hpe_with, python = [sys.executable, "-P", "-m", "hpe"], [sys.executable, "-P", "-c"]
    commands: dict[str, list[object]] = {
        "check": [*hpe_with, "check", recordings, "--ads", ads, "--out", store],
        "status": [*hpe_with, "status", store],
        "report": [*hpe_with, "report", store, "--out", scratch / "all.html"],
        "report --where": [
            *hpe_with,
            "report",
            store,
            "--where",
            f"ad_id={ad_id}",
            "--out",
            scratch / "one.html",
        ],
        "review, its first page": [*python, _REVIEW, store],
        "hpe.Store(...).ad_metrics": [*python, f"{_OPEN}; store.ad_metrics", store],
        "forget": [*hpe_with, "forget", store, "--household", home],
    }
    return [{"command": n, "s": watching.watch(c, cores=2).seconds} for n, c in commands.items()]


def on_the_demo(scratch: Path) -> list[dict[str, object]]:
    demo = scratch / "demo"
    watching.hpe("demo", "--out", demo, cores=2)
    store, recordings = demo / "store", demo / "recordings.csv"
    with_footage = {
        "listen": [
            "listen",
            recordings,
            "--creatives",
            demo / "creatives",
        ],
        "overlay": ["overlay", store, "home1", "--out", scratch / "home1.mp4"],
    }
    rows: list[dict[str, object]] = [
        {"command": n, "s": watching.hpe(*c, cores=2).seconds} for n, c in with_footage.items()
    ]
    ad_id = hpe.Store(store).ad_metrics.ad_id[0]
    return rows + timed(store, recordings, demo / "ads.csv", ad_id, "home1", scratch)
