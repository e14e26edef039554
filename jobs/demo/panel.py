"""The demo's homes, what each viewer does in each second, and the job run on their recordings."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from hpe.jobs import progress
from hpe.jobs.commands import nightly
from hpe.jobs.demo import scene, soundtrack
from hpe.jobs.store.files import Files
from hpe.jobs.store.reading import Store
from hpe.jobs.summary import Summary
from hpe.schemas import paths
from hpe.schemas.errors import InputError

NOTE = "These recordings are staged: one portrait, turned by a script. The ads are invented."
HOMES, SECONDS, FPS, SIZE, FACE_PX = 8, 26, 10, (512, 288), 40
BREAK_AT_S, AD_S = 4, 6
PROGRAMME_APPEAL = 0.8
CLOCK_ERRORS_S = {"home3": 6, "home6": -600}
"""How far wrong `wrong-clocks.csv` sets these homes' clocks."""

Pose = tuple[int, int]
WATCHING: Pose = (0, 0)
AWAY: tuple[Pose, ...] = ((56, 0), (-56, 0), (0, -32))


@dataclass(frozen=True)
class Ad:
    ad_id: str
    name: str
    brand: str
    appeal: tuple[float, float, float]
    """The chance of being watched, in each third."""


ADS = (
    Ad("DEMO-DOG", "Dog on a surfboard", "Seaside Snacks", (0.85, 1.0, 0.9)),
    Ad("DEMO-CAR", "Car on a coast road", "Example Motors", (0.8, 0.5, 0.3)),
    Ad("DEMO-LOAN", "Loan small print", "Sample Bank", (0.45, 0.15, 0.15)),
)


@dataclass(frozen=True)
class Viewer:
    look: scene.Outfit
    x: float
    y: float
    script: list[Pose | None]
    """The pose in each second; None when out of the room."""


def _name(home: int) -> str:
    return f"home{home + 1}"


def _on_air(home: int) -> list[tuple[Ad, int]]:
    return [(ADS[(home + slot) % len(ADS)], BREAK_AT_S + AD_S * slot) for slot in range(len(ADS))]


def viewers(home: int) -> list[Viewer]:
    rng = np.random.default_rng([1, home])
    appeal = np.full(SECONDS, PROGRAMME_APPEAL)
    for ad, start in _on_air(home):
        appeal[start : start + AD_S] = np.repeat(ad.appeal, AD_S // 3)
    count, people = (3, 2, 2, 1)[home % 4], []
    for seat in range(count):
        script: list[Pose | None] = [WATCHING] * 2
        while len(script) < SECONDS:
            watches = rng.random() < appeal[len(script)]
            script += [WATCHING if watches else AWAY[rng.integers(len(AWAY))]] * 2
        if home % 4 == 1 and seat == 0:
            script[14:20] = [None] * 6
        x = SIZE[0] * (0.485 + 0.25 * (seat - (count - 1) / 2))
        people.append(
            Viewer(
                scene.OUTFITS[(home + seat) % len(scene.OUTFITS)],
                x,
                SIZE[1] * rng.uniform(0.45, 0.49),
                script,
            )
        )
    return people


def truth(homes: int = HOMES) -> pd.DataFrame:
    """Return the script in the form that `hpe validate` reads."""
    rows = []
    for home in range(homes):
        ad_ids = {start + second: ad.ad_id for ad, start in _on_air(home) for second in range(AD_S)}
        for seat, viewer in enumerate(viewers(home)):
            for second, pose in enumerate(viewer.script):
                state = {None: "absent", WATCHING: "attentive"}.get(pose, "away")
                rows.append(
                    (
                        _name(home),
                        second,
                        seat,
                        round(viewer.x),
                        round(viewer.y),
                        state,
                        ad_ids.get(second),
                    )
                )
    return pd.DataFrame(
        rows, columns=["recording_id", "second", "seat", "x", "y", "state", "ad_id"]
    )


def scripted_rates() -> "pd.Series[float]":
    present = truth().query("state != 'absent'")
    return (
        (present.state == "attentive")
        .astype(float)
        .groupby(present.ad_id)
        .mean()
        .sort_values(ascending=False)
    )


def _frames(home: int) -> Iterator[np.ndarray]:
    room, people = scene.room(np.random.default_rng([2, home]), SIZE), viewers(home)
    light = np.float32(0.45 if home % 4 == 2 else 1)
    for index in range(SECONDS * FPS):
        second, within = divmod(index, FPS)
        frame = room.copy()
        for seat, viewer in enumerate(people):
            if pose := viewer.script[second]:
                following = viewer.script[min(second + 1, SECONDS - 1)] or pose
                if within == FPS - 1:  # halfway through the turn
                    pose = (pose[0] + following[0]) // 2, (pose[1] + following[1]) // 2
                dx, dy, roll = np.sin(index / FPS * np.array([0.9, 1.5, 0.6]) + 2 * seat + home)
                scene.paste(
                    frame,
                    scene.figure(viewer.look, *pose, FACE_PX),
                    viewer.x + dx,
                    viewer.y + dy,
                    1.5 * roll,
                )
        yield frame * light


def _tune(ad: Ad) -> np.ndarray:
    return soundtrack.tune(np.random.default_rng([3, ADS.index(ad)]), AD_S)


def _record(home: int, path: Path) -> None:
    rng = np.random.default_rng([4, home])
    tv = soundtrack.tune(rng, SECONDS)
    for ad, start in _on_air(home):
        tv[start * soundtrack.RATE :][: AD_S * soundtrack.RATE] = _tune(ad)
    silent, draft = (path.with_name(f".{kind}-{path.name}") for kind in ("silent", "draft"))
    scene.film(silent, scene.with_noise(np.random.default_rng(home), _frames(home)), FPS)
    soundtrack.dub(silent, soundtrack.in_a_room(rng, tv), draft)
    silent.unlink()
    draft.replace(path)


def _write_creatives(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for ad in ADS:
        soundtrack.write(folder / f"{ad.ad_id}.m4a", _tune(ad))
    labels = [(ad.ad_id, ad.name, ad.brand) for ad in ADS]
    table = pd.DataFrame(labels, columns=["ad_id", "name", "brand"])
    table.to_csv(folder / "creatives.csv", index=False)


def stage(folder: Path, homes: int = HOMES) -> None:
    """Write the recordings, the creatives, the manifests, `ads.csv` and `truth.csv`."""
    folder.mkdir(parents=True, exist_ok=True)
    names = [_name(home) for home in range(homes)]
    has_sound = (folder / "creatives/creatives.csv").exists()  # it is written last
    with progress.showing("Staging", homes, homes) as advance:
        for home, name in enumerate(names):
            if not (has_sound and (folder / f"{name}.mp4").exists()):
                _record(home, folder / f"{name}.mp4")
            advance(1)
    if not has_sound:
        _write_creatives(folder / "creatives")
    manifest = {
        "path": [f"{name}.mp4" for name in names],
        "recording_id": names,
        "household_id": names,
    }
    pd.DataFrame(manifest).to_csv(folder / "recordings.csv", index=False)
    errors = {"clock_offset_s": [CLOCK_ERRORS_S.get(name, 0) for name in names]}
    pd.DataFrame(manifest | errors).to_csv(folder / "wrong-clocks.csv", index=False)
    airings = [
        (_name(home), ad.ad_id, start, AD_S, ad.name, ad.brand)
        for home in range(homes)
        for ad, start in _on_air(home)
    ]
    pd.DataFrame(
        airings, columns=["recording_id", "ad_id", "start", "duration", "name", "brand"]
    ).to_csv(folder / "ads.csv", index=False)
    truth(homes).to_csv(folder / "truth.csv", index=False)


def demo(folder: Path, workers: int | None = None) -> Summary:
    marker = folder / "STAGED.txt"
    if folder.exists() and not marker.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(
            f"{folder} is in use, and not by the demo. Name another folder with --out."
        )
    folder.mkdir(parents=True, exist_ok=True)
    marker.write_text(f"{NOTE}\n", encoding="utf-8")
    stage(folder)
    store = folder / "store"
    Files(store).write_json(paths.NOTE, NOTE)
    ads, creatives = folder / "ads.csv", folder / "creatives"
    return nightly.run(
        folder / "wrong-clocks.csv", store, ads=ads, creatives=creatives, workers=workers
    )


def clock_note(store: Store) -> str:
    found = store.sessions.set_index("session_id").clock_correction_s
    each = (
        f"{home} was {error_s:+} s off, and was corrected by {found[home]:+.1f} s"
        for home, error_s in CLOCK_ERRORS_S.items()
    )
    return f"Two clocks were set wrong, for the ads' sound to put right: {'; '.join(each)}."
