"""A panel that needs no camera: its nights' inputs, and what extraction would make of them."""

import functools
import zlib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from hpe.jobs.stages.tasks import Task, content_digest, opened_source, opening_digest
from hpe.jobs.store import results
from hpe.jobs.store.files import Files, with_schema
from hpe.schemas import observations, paths
from hpe.schemas.rows import Outcome

FIRST_NIGHT = datetime(2026, 1, 1, 20, tzinfo=UTC)
SESSION_S, SAMPLES_PER_S, VIEWERS = 660, 1, 2
KINDS_OF_SESSION = 10
"""Sessions repeat this many different sets of `frames` and `faces`."""
ADS, AIRINGS, AD_S, CHANNELS = 200, 20, 30, 25
"""A session has `AIRINGS` of the `ADS`, in two breaks."""
CYCLE = 20
"""After this many nights, every home has seen every ad, and the schedule begins again."""
REGIONS = ("north", "south", "east", "west")


def start_of(night: int) -> datetime:
    return FIRST_NIGHT + timedelta(days=night)


def date_of(night: int) -> str:
    return f"{start_of(night):%F}"


def kind_of(recording_id: str) -> int:
    return zlib.crc32(recording_id.encode()) % KINDS_OF_SESSION


def manifest(night: int, homes: int) -> pd.DataFrame:
    """Weights change from night to night, as a real panel's do."""
    home = np.arange(homes)
    names = [f"h{n:05}" for n in home]
    return pd.DataFrame(
        {
            "path": [f"{name}/{date_of(night)}.mp4" for name in names],
            "household_id": names,
            "start_time": start_of(night).isoformat(),
            "channel": [f"c{n % CHANNELS}" for n in home],
            "weight": np.random.default_rng(night).lognormal(8, 0.3, homes).round(),
            "region": np.take(REGIONS, home % len(REGIONS)),
        }
    )


def ad_log(night: int) -> pd.DataFrame:
    channel, slot = np.indices((CHANNELS, AIRINGS)).reshape(2, -1)
    ad = (8 * channel + ADS // CYCLE * night + slot) % ADS
    offset_s = 10 + AD_S * slot + 40 * (slot >= AIRINGS // 2)
    return pd.DataFrame(
        {
            "channel": [f"c{n}" for n in channel],
            "ad_id": [f"ad{n:03}" for n in ad],
            "brand": [f"brand{n % 20}" for n in ad],
            "start": start_of(night) + pd.to_timedelta(offset_s, unit="s"),
            "duration": AD_S,
            "cost": 1000,
            "impressions": 50_000,
        }
    )


def write_inputs(folder: Path, night: int, homes: int) -> tuple[Path, Path]:
    """Return the manifest and the ad log. Each video is a file of random bytes."""
    rows, rng = manifest(night, homes), np.random.default_rng(night)
    for path in rows.path:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(rng.bytes(rng.integers(70_000, 140_000)))
    written = folder / f"recordings{night}.csv", folder / f"ads{night}.csv"
    rows.to_csv(written[0], index=False)
    ad_log(night).to_csv(written[1], index=False)
    return written


@functools.cache
def observed(
    kind: int,
    session_s: int = SESSION_S,
    samples_per_s: int = SAMPLES_PER_S,
    viewers: int = VIEWERS,
) -> dict[str, pa.Table]:
    """Return the rows of viewers who look away at random, for 5 s at a time."""
    rng, samples = np.random.default_rng(kind), session_s * samples_per_s
    t_s, size = np.arange(samples) / samples_per_s, samples * viewers
    seat, sample = np.tile(np.arange(viewers), samples), np.repeat(np.arange(samples), viewers)
    away = rng.choice([0, 0, 0, 55, -55], (session_s, viewers))[
        (t_s[sample] // 5).astype(int), seat
    ]
    colours = np.zeros((viewers, *observations.HISTOGRAM_SHAPE), np.uint8)
    colours[np.arange(viewers), ..., 3 * np.arange(viewers) % observations.HISTOGRAM_BINS] = 255
    means = {"x": 300 + 250 * seat, "y": 300, "w": 40, "h": 52, "yaw_deg": away}
    means |= {"pitch_deg": 0, "roll_deg": 0, "pose_error_deg": 6, "motion_x": 0, "motion_y": 0}
    faces = {name: rng.normal(mean, 1, size) for name, mean in means.items()}
    faces |= {name: rng.uniform(0.05, 0.3, size) for name in ("face_change", "body_change")}
    faces |= {"t_s": t_s[sample], "track_id": seat + 1, "confidence": np.ones(size)}
    faces |= {"seen": np.ones(size, bool), "colours": [colours[own].ravel() for own in seat]}
    frames = {"t_s": t_s, "duration_s": np.full(samples, 1 / samples_per_s)}
    frames |= {"measured": np.ones(samples, bool), "brightness": rng.normal(90, 2, samples)}
    frames |= {"change": rng.integers(2, 60, samples), "noise": rng.integers(30, 49, samples) / 48}
    searched = np.arange(samples) % samples_per_s == 0
    blocks = np.zeros(np.prod(observations.ACTIVITY_SHAPE), np.uint8)
    frames |= {"searched": searched, "activity": [blocks if own else None for own in searched]}
    found = {name: np.asarray(faces[name])[searched[sample]] for name in ("t_s", *"xywh")}
    bodies = {f"head_{side}": found[side] for side in "xywh"} | found
    bodies |= {"x": found["x"] - 50, "w": found["w"] + 100, "h": found["h"] + 250}
    sure = np.full(len(found["x"]), 0.8)
    bodies |= {"confidence": sure, "head_confidence": sure, "movement_px": 2 * sure}
    made = {"frames": pa.table(frames), "faces": pa.table(faces), "bodies": pa.table(bodies)}
    return {name: with_schema(rows, observations.BY_RECORDING[name]) for name, rows in made.items()}


def extracted(outcome: Outcome) -> Outcome:
    outcome.duration_s = outcome.measured_s = SESSION_S
    outcome.width, outcome.height, outcome.rotation_deg = 1280, 720, 0
    return outcome


def extract(task: Task) -> Outcome:
    """Stand in for the decoding of one video, and leave its rows and receipt as a worker does."""
    files, outcome = Files(task.store), extracted(task.outcome("ok"))
    with opened_source(task.location) as video:
        outcome.content, outcome.opening = content_digest(video), opening_digest(video)
    for name, rows in observed(kind_of(task.recording_id)).items():
        path = paths.staged(name, task.batch, task.recording_id)
        ids = pa.repeat(task.recording_id, len(rows))
        files.write_table(path, rows.set_column(0, rows.field(0), ids))
        outcome.stored_bytes[name] = files.size(path)
    results.leave_receipt(files, task.batch, task.recording_id, outcome)
    return outcome
