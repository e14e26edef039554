"""Render homes, and write them as a panel's recordings and logs, with their truth."""

import itertools
import json
import multiprocessing
import statistics
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from dask.system import CPU_COUNT
from threadpoolctl import threadpool_limits

from hpe.jobs import progress
from hpe.jobs.store.files import Files
from hpe.schemas.errors import InputError
from hpe.staging import camera, heads, homes, people, renderer
from hpe.staging.assets import Assets
from hpe.staging.homes import Home, Script

MARKER = "staged.json"
MAX_MINUTES = 240
_HEADS_A_TASK, _FRAMES_A_HOME, _SECONDS_APART = 480, 8, 5
_LIKENESSES = "portraits", "mirror", "second_screen"


def _one_thread(task: Callable[..., Any], *arguments: Any) -> Any:
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        return task(*arguments)


def _in_parallel(
    what: str, task: Callable[..., Any], jobs: Sequence[tuple], workers: int | None
) -> list:
    """An OpenGL context does not survive a fork, so the workers are spawned."""
    workers = min(workers or CPU_COUNT, len(jobs))
    with progress.showing(what, len(jobs), len(jobs)) as advance:
        if workers <= 1:
            results = []
            for job in jobs:
                results.append(_one_thread(task, *job))
                advance(1)
            return results
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
        try:
            futures = [pool.submit(_one_thread, task, *job) for job in jobs]
            for future in as_completed(futures):
                future.result()
                advance(1)
        finally:
            pool.shutdown(cancel_futures=True)
        return [future.result() for future in futures]


def _claim(out: Path, assets: Path, seed: int, **recipe: object) -> None:
    """Refuse what cannot work before any time is spent, and never mix two stagings in a folder."""
    Assets(assets, seed)
    renderer.require_opengl()
    marker, wanted = out / MARKER, json.dumps({"seed": seed} | recipe)
    if marker.is_file():
        if (held := marker.read_text(encoding="utf-8")) != wanted:
            raise InputError(f"{out} was staged with {held}. Name another folder for {wanted}.")
    elif out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} is in use, and not by hpe stage. Name another folder.")
    Files(out, drafts="").write_bytes(MARKER, wanted.encode())
    people.base_mesh()  # or each worker would fill anny's cache at once


def _film(out: Path, name: str, assets: Path, seed: int, number: int, plan: Script) -> None:
    """The truth is written last, and shows that the home is done."""
    home, rows = Home(assets, seed, number, plan), []

    def pictures() -> Iterator[np.ndarray]:
        for frame, truth in home.frames():
            rows.extend(truth)
            yield frame

    camera.film(out / f".{name}.mp4", pictures(), plan.camera)
    (out / f".{name}.mp4").replace(out / f"{name}.mp4")
    table = pd.DataFrame(rows).assign(camera_above_m=home.camera_above_m)
    table["situations"] = table.seat.map(lambda seat: " ".join(home.situations(seat)))
    Files(out, drafts="").write_bytes(f"truth/{name}.parquet", table.to_parquet())


def _by_second(frames: pd.DataFrame, plan: Script) -> pd.DataFrame:
    """Each second takes the state that fills most of it, as a coder would give it."""
    boxes = np.stack(frames.face.tolist())
    x, y = np.where(frames.state != "absent", (boxes[:, :2] + boxes[:, 2:] / 2).T, np.nan)
    second = (frames.t_s + 1e-6).astype(int)
    seats = frames.assign(second=second, x=x, y=y, attentive_s=frames.state == "attentive").groupby(
        ["second", "seat"]
    )
    words = seats[["state", "posture", "looks_at", "situations"]].agg(statistics.mode)
    table = seats[["x", "y"]].mean().round().join([words, seats.attentive_s.mean().round(2)])
    on_air = {
        s: ad.ad_id for ad in plan.airings for s in range(ad.start_s, ad.start_s + ad.duration_s)
    }
    return table.reset_index().assign(ad_id=lambda rows: rows.second.map(on_air))


def write_panel(
    out: Path, assets: Path, seed: int, plans: Sequence[Script], workers: int | None
) -> None:
    """Film the homes that `out` lacks, and write `recordings.csv`, `ads.csv` and `truth.csv`."""
    named = {f"home{number + 1}": plan for number, plan in enumerate(plans)}
    jobs = [
        (out, name, assets, seed, number, plan)
        for number, (name, plan) in enumerate(named.items())
        if not ((out / f"truth/{name}.parquet").exists() and (out / f"{name}.mp4").exists())
    ]
    _in_parallel("Rendering homes", _film, jobs, workers)
    manifest, seconds = [], {}
    for name, plan in named.items():
        frames = pd.read_parquet(out / f"truth/{name}.parquet")
        # As users are told to, it states only a camera that is far from its screen.
        manifest.append(
            (f"{name}.mp4", name, name, frames.camera_above_m[0] if plan.mounting else None)
        )
        seconds[name] = _by_second(frames, plan)
    airings = [(name, *ad[:3]) for name, plan in named.items() for ad in plan.airings]
    tables = {
        "recordings": pd.DataFrame(
            manifest, columns=["path", "recording_id", "household_id", "camera_above_m"]
        ),
        "ads": pd.DataFrame(airings, columns=["recording_id", "ad_id", "start", "duration"]),
        "truth": pd.concat(seconds, names=["recording_id"]).reset_index("recording_id"),
    }
    for name, table in tables.items():
        Files(out, drafts="").write_bytes(f"{name}.csv", table.to_csv(index=False).encode())


def stage(
    out: Path,
    assets: Path,
    seed: int,
    count: int,
    minutes: float,
    workers: int | None = None,
    for_fitting: bool = False,
) -> None:
    if not 1 / 60 <= minutes <= MAX_MINUTES:
        raise InputError(f"A home lasts from a second to {MAX_MINUTES} minutes, not {minutes:g}.")
    seconds = round(60 * minutes)
    _claim(out, assets, seed, seconds=seconds, **({"for_fitting": True} if for_fitting else {}))
    plans = [homes.plan(seed, number, seconds) for number in range(count)]
    plans = list(map(homes.for_fitting, plans)) if for_fitting else plans
    write_panel(out, assets, seed, plans, workers)


def _encoded(bgr: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()


def _heads(assets: Path, seed: int, number: int, count: int) -> list[dict[str, Any]]:
    drawn = heads.heads(np.random.default_rng([seed, number, 2]), Assets(assets, seed))
    names = "x", "y", "w", "h", "yaw_deg", "pitch_deg", "roll_deg", "gaze_yaw_deg", "gaze_pitch_deg"
    return [
        {"image": _encoded(head.bgr), "closed": head.closed}
        | {"back": None if head.back is None else _encoded(head.back)}
        | dict(zip(names, (*head.face, *head.head_deg, *head.gaze_deg), strict=True))
        for head in itertools.islice(drawn, count)
    ]


def _frames(assets: Path, seed: int, number: int, count: int) -> list[dict[str, Any]]:
    plan = homes.plan(seed, number, _FRAMES_A_HOME * _SECONDS_APART)
    # Whoever shows must have a box, and those in pictures, mirrors and screens have none.
    plan = replace(plan, feature="", blackout_s=np.inf) if plan.feature in _LIKENESSES else plan
    drawn = itertools.islice(Home(assets, seed, number, plan).frames(_SECONDS_APART), count)
    return [{"image": _encoded(bgr), "people": truth} for bgr, truth in drawn]


def stage_pictures(
    out: Path, assets: Path, seed: int, kind: str, count: int, workers: int | None = None
) -> Path:
    """Write `heads.parquet` or `frames.parquet`, in the form that `hpe train` reads."""
    _claim(out, assets, seed)
    task, each = (_heads, _HEADS_A_TASK) if kind == "heads" else (_frames, _FRAMES_A_HOME)
    jobs = [
        (assets, seed, n, min(each, count - done)) for n, done in enumerate(range(0, count, each))
    ]
    table = pd.DataFrame(itertools.chain(*_in_parallel(f"Rendering {kind}", task, jobs, workers)))
    table.insert(0, "file", [f"{seed}-{number}.jpg" for number in range(count)])
    Files(out, drafts="").write_bytes(f"{kind}.parquet", table.to_parquet())
    return out / f"{kind}.parquet"
