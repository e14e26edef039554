"""`hpe train viewers` and `smears`: disturb rendered homes, observe them, and fit the judges."""

import itertools
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hpe import weights
from hpe.jobs import progress
from hpe.jobs.commands import nightly
from hpe.jobs.schedule import layout
from hpe.jobs.stages import timeline
from hpe.jobs.store.files import Files
from hpe.jobs.store.state import StoreState
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Extraction
from hpe.staging import disturbances
from hpe.staging.disturbances import FPS, Clip
from hpe.training import smears, viewers
from hpe.video import container
from hpe.video.sampling import Sampler
from hpe.viewers.session import Observed

CLIPS_A_HOME = 8


def _clip(video: Path) -> Clip:
    truth = pd.read_parquet(video.parent / f"truth/{video.stem}.parquet")
    with video.open("rb") as file, container.opened(file) as opened:
        samples = Sampler(*opened, Extraction(samples_per_s=FPS))
        t_s, frames = zip(*((s.t_s, s.picture.bgr) for s in samples if s.picture), strict=True)
    times_s = truth.t_s.unique()
    rows = np.abs(np.subtract.outer(t_s, times_s)).argmin(axis=1)
    is_there = truth.state.isin(["attentive", "away"]).to_numpy()[:, None]
    faces, bodies = (
        np.where(is_there, np.stack(truth[part].tolist()), np.nan).reshape(len(times_s), -1, 4)[
            rows
        ]
        for part in ("face", "body")
    )
    words = truth.situations[0].split()
    others = (
        "reflection" if "mirror" in words else "screen" if "second_screen" in words else "picture"
    )
    return Clip(list(frames), faces, bodies, others)


def _film(
    videos: list[Path], photographs: list[np.ndarray], work: Path, each: int, seed: int
) -> None:
    """A clip's truth is written last, and shows that it is done."""
    other = _clip(videos[-1])
    with progress.showing("Disturbing homes", len(videos), len(videos)) as advance:
        for home, video in enumerate(videos):
            clip = _clip(video)
            shutil.copy(video, work / f"clips/{home}-whole.mp4")
            weights.save(work / f"truth/{home}-whole.npz", clip.truth)
            for number in range(each):
                if not (done := work / f"truth/{home}-{number}.npz").exists():
                    rng = np.random.default_rng([seed, home, number])
                    path = work / f"clips/{done.stem}.mp4"
                    weights.save(done, disturbances.film(rng, path, clip, other, photographs))
            other = clip
            advance(1)


def observed_in(store: Path) -> Iterator[tuple[str, Observed]]:
    files = Files(store)
    catalogue = StoreState(files).catalogue
    for session in layout.sessions(e for date in catalogue.dates for e in catalogue.read(date)):
        yield session.session_id, timeline.read_footage(files, session).observed


def _videos(homes: Sequence[Path]) -> list[Path]:
    if videos := [video for folder in homes for video in sorted(folder.glob("home*.mp4"))]:
        return videos
    raise InputError(f"{homes[0]} has no homes. `hpe stage` writes them.")


def train_smears(homes: Sequence[Path], work: Path, seed: int) -> weights.Arrays:
    work.mkdir(parents=True, exist_ok=True)
    cases = []
    for home, video in enumerate(_videos(homes)):
        rng, clip = np.random.default_rng([seed, home]), _clip(video)
        lens = disturbances.WorseCamera(rng, clip, close_up=rng.random() < 0.5)
        frames = (lens.expose(frame, n / FPS)[0] for n, frame in enumerate(clip.frames))
        found = smears.cases_of(rng, frames, tuple(lens.size.tolist()), work)
        cases += [(case, answer, str(home)) for case, answer in found]
    return viewers.fitted("smeared", cases)


def train(
    homes: Sequence[Path], photographs: Iterator[np.ndarray], work: Path, each: int, seed: int
) -> weights.Arrays:
    videos = _videos(homes)
    for folder in "clips", "truth":
        (work / folder).mkdir(parents=True, exist_ok=True)
    _film(videos, list(itertools.islice(photographs, 1200)), work, each, seed)
    nightly.extract(work / "clips", work / "store")
    return viewers.fit(
        (observed, weights.load(work / f"truth/{name}.npz"), name.partition("-")[0])
        for name, observed in observed_in(work / "store")
    )
