"""The demo: its rendered clips are given sound and logs, and the job is run on them."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from hpe.jobs.commands import nightly
from hpe.jobs.demo import soundtrack
from hpe.jobs.store.files import Files
from hpe.jobs.store.reading import Store
from hpe.jobs.summary import Summary
from hpe.schemas import paths
from hpe.schemas.errors import InputError

NOTE = "These recordings are staged: the homes are rendered, and the ads are invented."
CLIPS = Path(__file__).with_name("clips")
HOMES, SECONDS, AD_S = 16, 26, 6
CLOCK_ERRORS_S = {"home3": 6, "home6": -600}
"""How far wrong `wrong-clocks.csv` sets these homes' clocks."""


@dataclass(frozen=True)
class Ad:
    ad_id: str
    name: str
    brand: str
    appeal: tuple[float, float, float]
    """The chance of being watched, in each third."""


ADS = (
    Ad("DEMO-DOG", "Dog on a surfboard", "Seaside Snacks", (0.95, 0.98, 0.95)),
    Ad("DEMO-CAR", "Car on a coast road", "Example Motors", (0.8, 0.4, 0.25)),
    Ad("DEMO-LOAN", "Loan small print", "Sample Bank", (0.12, 0.08, 0.08)),
)


def scripted_rates() -> "pd.Series[float]":
    present = pd.read_csv(CLIPS / "truth.csv").query("state != 'absent'")
    return present.groupby("ad_id").attentive_s.mean().sort_values(ascending=False)


def stage(folder: Path) -> None:
    """Write the recordings, the creatives, the manifests, `ads.csv` and `truth.csv`."""
    tunes = {
        ad.ad_id: soundtrack.tune(np.random.default_rng([3, n]), AD_S) for n, ad in enumerate(ADS)
    }
    labels = pd.DataFrame(
        [(ad.ad_id, ad.name, ad.brand) for ad in ADS], columns=["ad_id", "name", "brand"]
    )
    airings, names = pd.read_csv(CLIPS / "ads.csv"), [f"home{n + 1}" for n in range(HOMES)]
    creatives = folder / "creatives"
    if not (creatives / "creatives.csv").exists():  # it is written last
        for number, name in enumerate(names):
            rng = np.random.default_rng([4, number])
            tv = soundtrack.tune(rng, SECONDS)
            for ad_id, start in airings.loc[
                airings.recording_id == name, ["ad_id", "start"]
            ].to_numpy():
                tv[start * soundtrack.RATE :][: AD_S * soundtrack.RATE] = tunes[ad_id]
            soundtrack.dub(
                CLIPS / f"{name}.mp4", soundtrack.in_a_room(rng, tv), folder / f"{name}.mp4"
            )
        creatives.mkdir(exist_ok=True)
        for ad_id, tune in tunes.items():
            soundtrack.write(creatives / f"{ad_id}.m4a", tune)
        labels.to_csv(creatives / "creatives.csv", index=False)
    manifest = pd.DataFrame(
        {"path": [f"{name}.mp4" for name in names], "recording_id": names, "household_id": names}
    )
    manifest.to_csv(folder / "recordings.csv", index=False)
    errors = [CLOCK_ERRORS_S.get(name, 0) for name in names]
    manifest.assign(clock_offset_s=errors).to_csv(folder / "wrong-clocks.csv", index=False)
    airings.merge(labels).to_csv(folder / "ads.csv", index=False)
    shutil.copyfile(CLIPS / "truth.csv", folder / "truth.csv")


def demo(folder: Path, workers: int | None = None) -> Summary:
    marker = folder / "STAGED.txt"
    is_ours = marker.is_file() and marker.read_text(encoding="utf-8").strip() == NOTE
    if folder.exists() and not is_ours and (folder.is_file() or any(folder.iterdir())):
        raise InputError(
            f"{folder} is in use, and not by this demo. Remove it, or name another with --out."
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
