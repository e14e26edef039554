"""How many of the people in real rooms the job counts, and how many it invents."""

import logging
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from hpe import boxes
from hpe.jobs.commands import nightly
from hpe.jobs.evaluation import Tables
from hpe.jobs.inputs import pictures
from hpe.jobs.inputs.recordings import is_video
from hpe.jobs.inputs.truth import head_counts
from hpe.jobs.store.reading import Store
from hpe.perception import models, published
from hpe.perception.people import PersonDetector
from hpe.picture import Picture
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Extraction, Settings
from hpe.staging import camera
from hpe.video import container
from hpe.video.sampling import Sampler

WIDTH_PX, FPS, SECONDS = 640, 5, 10
SHAKE_PX, SHAKE_DEG, FLICKER = 1.0, 0.1, 0.06

log = logging.getLogger("hpe")

JOB = "the job"
MIN_SCORES = {"our detector alone": 0.4, "YOLOX-nano alone": 0.3}
"""For a detector that judges each frame alone. YOLOX's is that of its own demonstration."""

Detectors = dict[str, PersonDetector | published.YoloxDetector]


def clips_in(path: Path) -> list[Path]:
    found = sorted(
        p for p in (path.iterdir() if path.is_dir() else [path]) if p.is_file() and is_video(p.name)
    )
    if not found:
        raise InputError(f"{path} has no video.")
    return found


def samples_of(clip: Path, samples_per_s: float, max_side_px: int = 1920) -> Iterator[Picture]:
    settings = Extraction(samples_per_s=samples_per_s, max_side_px=max_side_px)
    with clip.open("rb") as file, container.opened(file) as opened:
        yield from (sample.picture for sample in Sampler(*opened, settings) if sample.picture)


def shaken(rng: np.random.Generator, bgr: np.ndarray, seconds: float) -> Iterator[np.ndarray]:
    height, width = bgr.shape[:2]
    rows = np.arange(height, dtype=np.float32)[:, None, None] / height
    for _ in range(round(seconds * FPS)):
        move = cv2.getRotationMatrix2D((width / 2, height / 2), rng.normal(0, SHAKE_DEG), 1)
        move = move + np.column_stack([np.zeros((2, 2)), rng.normal(0, SHAKE_PX, 2)])
        moved = cv2.warpAffine(bgr, move, (width, height), borderMode=cv2.BORDER_REFLECT)
        # The whole picture flickers, and bands roll through it.
        bands = np.sin(rows * 20 + np.float32(rng.uniform(0, 2 * np.pi)))
        yield moved * (np.float32(0.8 + rng.uniform(-FLICKER, FLICKER)) + FLICKER / 2 * bands)


def with_noise(rng: np.random.Generator, frames: Iterable[np.ndarray]) -> Iterable[np.ndarray]:
    """A picture without a sensor's noise is a frozen one."""
    noise = np.empty(0, np.float32)
    for frame in frames:
        if len(noise) < 2 * frame.size:
            noise = 2 * rng.standard_normal(2 * frame.size, np.float32)
        grain = noise[rng.integers(frame.size) :][: frame.size].reshape(frame.shape)
        yield cv2.add(frame, grain, dtype=cv2.CV_8U)


def film(rng: np.random.Generator, bgr: np.ndarray, path: Path, seconds: float = SECONDS) -> None:
    height = round(len(bgr) * WIDTH_PX / bgr.shape[1] / 2) * 2
    pictures = shaken(rng, boxes.resized(bgr, (WIDTH_PX, height)), seconds)
    encoding = camera.CameraPlan((WIDTH_PX, height), FPS, crf=21, key_frame_s=50)
    camera.film(path, with_noise(rng, pictures), encoding)


def _detectors(settings: Settings, teachers: Path | None) -> Detectors:
    peer = published.YoloxDetector(teachers / published.YOLOX_FILE) if teachers else None
    named = zip(MIN_SCORES, (models.person_detector(settings.extraction), peer), strict=True)
    return {name: detector for name, detector in named if detector}


def head_counts_of(store: Store) -> pd.DataFrame:
    """Someone counts in a second if they are there, or watch, for half of it."""
    seconds = store.viewer_seconds
    flags = seconds.assign(found=seconds.present_s >= 0.5, attentive=seconds.attentive_s >= 0.5)
    return flags.groupby(["recording_id", "second"])[["found", "attentive"]].sum()


def _counted_by_the_job(clips: Path, settings: Settings) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as scratch:
        done = nightly.run(clips, Path(scratch) / "store", settings=settings)
        for name, cause in (done.failed | done.failed_sessions).items():
            raise InputError(f"The clip {name} cannot be measured: {cause}")
        return head_counts_of(done.store)


def _counted_alone(clips: list[Path], detectors: Detectors) -> pd.DataFrame:
    """Each second is judged by the frame in its middle."""
    rows = [
        (name, clip.stem, index // 2, len(detector.detect(picture.bgr, MIN_SCORES[name])))
        for clip in clips
        for index, picture in enumerate(samples_of(clip, 2))
        if index % 2
        for name, detector in detectors.items()
    ]
    return pd.DataFrame(rows, columns=["system", "recording_id", "second", "found"])


def scores(rows: pd.DataFrame) -> pd.Series:
    def percent(part: pd.Series, whole: pd.Series) -> float:
        return 100 * part.sum() / whole.sum() if whole.sum() else np.nan

    coded = rows.dropna(subset=["watching", "attentive"])
    others = coded.people - coded.watching
    return pd.Series(
        {
            "person_seconds": rows.people.sum(),
            "found_%": percent(rows.found.clip(upper=rows.people), rows.people),
            "invented_%": percent((rows.found - rows.people).clip(lower=0), rows.people),
            "watchers_found_%": percent(coded.attentive.clip(upper=coded.watching), coded.watching),
            "others_as_watchers_%": percent(
                (coded.attentive - coded.watching).clip(lower=0), others
            ),
            "rate_%": percent(coded.attentive, coded.found),
            "true_rate_%": percent(coded.watching, coded.people),
        }
    )


def in_clips(folder: Path, counts: Path, settings: Settings, teachers: Path | None) -> Tables:
    truth, clips = head_counts(counts), clips_in(folder)
    if missing := sorted(set(truth.recording_id) - {clip.stem for clip in clips}):
        raise InputError(f"{counts} counts {', '.join(missing[:5])}, which {folder} does not have.")
    detectors = _detectors(settings, teachers)
    keys = ["recording_id", "second"]
    by_job = truth.join(_counted_by_the_job(folder, settings), keys)
    alone = _counted_alone(clips, detectors)
    rows = pd.concat(
        [
            by_job.fillna({"attentive": 0}).assign(system=JOB),
            *(
                truth.assign(system=name).merge(alone, "left", ["system", *keys])
                for name in detectors
            ),
        ],
        ignore_index=True,
    ).fillna({"found": 0})
    # Thresholds are chosen on the odd clips, so that the even ones can check them.
    is_even = rows.recording_id.rank(method="dense") % 2 == 0
    halves = pd.concat(
        [rows.assign(clips="all"), rows.assign(clips=np.where(is_even, "even", "odd"))]
    )
    return {
        "people in clips": halves.groupby(["clips", "system"]).apply(scores).reset_index(),
        "by clip": rows[rows.system == JOB].groupby("recording_id").apply(scores).reset_index(),
    }


def in_empty_rooms(rooms: Path, settings: Settings, teachers: Path | None) -> Tables:
    detectors, rng = _detectors(settings, teachers), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        log.info("Filming the rooms")
        for number, bgr in enumerate(pictures.read(rooms)):
            film(rng, bgr, Path(scratch) / f"room{number}.mp4")
        clips = clips_in(Path(scratch))
        by_job = _counted_by_the_job(Path(scratch), settings).reset_index().assign(system=JOB)
        rows = pd.concat([by_job, _counted_alone(clips, detectors)]).query("found > 0")
    table = rows.groupby("system").recording_id.agg(rooms_with_anyone="nunique", seconds="size")
    table = table.reindex([JOB, *detectors], fill_value=0).assign(rooms=len(clips))
    return {"people in empty rooms": table.reset_index()}
