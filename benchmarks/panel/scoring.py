"""Run the job on a staged panel, and set what it found beside the truth."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

import hpe
from hpe.jobs.commands.validate import Validation


def measure(folder: Path, settings: Path | None, workers: int) -> Validation:
    store = folder / "store"
    if store.exists():  # it would remember an earlier run's settings
        shutil.rmtree(store)
    done = hpe.run(
        folder / "recordings.csv", store, ads=folder / "ads.csv", settings=settings, workers=workers
    )
    if not done.complete:
        raise hpe.HpeError(f"The job did not finish {folder}: see `hpe status {store}`.")
    return hpe.validate(store, folder / "truth.csv")


def figures(panels: list[Validation]) -> dict[str, object]:
    """Pool the panels' viewer-seconds, and average the errors of their ads' rates."""
    confusion = sum((panel.confusion for panel in panels[1:]), panels[0].confusion)
    homes = pd.concat(panel.by_recording for panel in panels)
    # An ad in which nobody was found has no rate, and must not lower the average error.
    errors = 100 * np.abs(np.concatenate([panel.ads.error for panel in panels]))
    right = pd.Series(np.diag(confusion), confusion.index)
    return {
        "viewers": homes.seats.sum(),
        "found": homes.viewers.sum(),
        "homes miscounted": (homes.viewers != homes.seats).sum(),
        "false viewer s": homes.seconds_in_no_seat.sum(),
        "right %": 100 * right.sum() / confusion.to_numpy().sum(),
        **{f"{state} %": share for state, share in (100 * right / confusion.sum(axis=1)).items()},
        "mean ad error": errors.mean(),
        "worst": errors.max(),
    }


def ad_rates(panel: Validation) -> pd.DataFrame:
    rates = 100 * panel.ads.set_index("ad_id")[["coded_rate", "found_rate", "error"]]
    return rates.set_axis(["true %", "found %", "error"], axis=1).reset_index()


def acts(folder: Path, panel: Validation) -> pd.DataFrame:
    """Return the scripted act and the state found, for each viewer-second with the lights on."""
    scripted = pd.read_csv(folder / "truth.csv", dtype={"seat": str})
    found = panel.seconds[["recording_id", "second", "seat", "found"]]
    return scripted.merge(found).query("state != 'unmeasured'")[["act", "found"]]
