"""How right the job is on rendered homes, in each situation."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from hpe import boxes
from hpe.jobs.commands import nightly
from hpe.jobs.commands.validate import validate
from hpe.jobs.evaluation import Tables
from hpe.jobs.store.reading import Store
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Settings

_SECOND = ["recording_id", "second"]
_THERE = ["attentive", "away"]
_BY_LOOK = {
    "glance": "eyes alone, off the screen",
    "askance": "watching, head turned",
    "doze": "dozing",
}


def _scores(rows: pd.DataFrame) -> pd.Series:
    seen, watching = rows[rows.found.isin(_THERE)], rows.state == "attentive"
    said = rows.found == "attentive"
    shares = {
        "found": rows.counted.mean(),
        "invented": rows.invented.mean(),
        "right": (rows.state == rows.found).mean(),
        "watchers_found": said[watching].mean(),
        "others_as_watchers": said[~watching].mean(),
        "rate": (seen.found == "attentive").mean(),
        "true_rate": watching.mean(),
    }
    counts = {"homes": rows.recording_id.nunique(), "person_seconds": len(rows)}
    return pd.Series(
        counts | {f"{name}_%": round(100 * share, 1) for name, share in shares.items()},
        dtype=object,
    )


def _by_situation(seconds: pd.DataFrame, store: Store) -> pd.DataFrame:
    """People are found and invented by the head count, as in real clips, and judged by seat."""
    rows = seconds[seconds.state.isin(_THERE)].copy()
    viewers = store.viewer_seconds.query("present_s >= 0.5").groupby(_SECOND).size()
    seated = rows.found.isin(_THERE)
    each = rows.assign(seated=seated).groupby(_SECOND).seated
    people, matched = each.transform("size"), each.transform("sum")
    spare = rows.join(viewers.rename("viewers"), _SECOND).viewers.fillna(0) - matched
    rows["counted"] = seated.astype(float).where(seated, (spare / (people - matched)).clip(0, 1))
    # Whoever is invented while the room is empty is charged to its other seconds.
    truth = each.size()
    extra = viewers.sub(truth, fill_value=0).clip(lower=0).groupby("recording_id").sum()
    rows["invented"] = rows.recording_id.map(extra / truth.groupby("recording_id").sum())
    words = zip(
        rows.posture, rows.situations, rows.looks_at.map(_BY_LOOK).fillna("all"), strict=True
    )
    rows["situation"] = [
        sorted({"all", posture, look, *some.split()}) for posture, some, look in words
    ]
    table = rows.explode("situation", ignore_index=True).groupby("situation").apply(_scores)
    return table.sort_index(key=lambda names: names != "all", kind="stable").reset_index()


def _angle_errors(folder: Path, store: Store, names: list[str]) -> pd.DataFrame:
    """Compare each face that was read with the true one that it overlaps."""
    faces, pairs = store.table("faces", filters=[("seen", "==", True)]), []
    for name in names:
        truth = pd.read_parquet(folder / f"truth/{name}.parquet").query("state in @_THERE")
        measured = faces[faces.recording_id == name].assign(
            ms=lambda rows: (1000 * rows.t_s).round()
        )
        both = truth.assign(ms=(1000 * truth.t_s).round()).merge(measured, on="ms")
        if len(both):
            true, read = np.stack(both.face.tolist()), both[["x", "y", "w", "h"]].to_numpy()
            apart = np.linalg.norm(boxes.centres(true) - boxes.centres(read), axis=1)
            facing = np.abs(np.stack(both.head_deg.tolist())[:, 1]) < 90  # or it is turned away
            pairs.append(both[facing & (apart < true[:, 2:].max(axis=1) / 2)])
    if not pairs:
        return pd.DataFrame()
    both = pd.concat(pairs, ignore_index=True)
    head = np.stack(both.head_deg.tolist()) - both[["yaw_deg", "pitch_deg", "roll_deg"]].to_numpy()
    errors = pd.DataFrame(np.abs(head), columns=["yaw_deg", "pitch_deg", "roll_deg"])
    gaze = np.stack(both.gaze_deg.tolist()) - both[["gaze_yaw_deg", "gaze_pitch_deg"]].to_numpy()
    errors["gaze_deg"] = pd.Series(np.hypot(*gaze.T)).where(
        (both.closed < 0.5) & (both.eyes_readable > 0.5)
    )
    groups = errors.groupby(both.posture)
    return groups.mean().assign(faces=groups.size()).reset_index()


def study(folder: Path, settings: Settings, store: Path | None = None) -> Tables:
    """Run the job on what `hpe stage` wrote, or score a `store` that was made from it."""
    if not ((folder / "truth.csv").is_file() and (folder / "truth").is_dir()):
        raise InputError(f"{folder} is not a finished folder of `hpe stage`.")
    with tempfile.TemporaryDirectory() as scratch:
        if store is None:
            store = Path(scratch) / "store"
            done = nightly.run(
                folder / "recordings.csv", store, ads=folder / "ads.csv", settings=settings
            )
            for name, cause in (done.failed | done.failed_sessions).items():
                raise InputError(f"{name} cannot be measured: {cause}")
        checked, opened = validate(store, folder / "truth.csv"), Store(store)
        truth = pd.read_csv(folder / "truth.csv").fillna({"situations": ""})
        seconds = truth.assign(found=checked.seconds.found)
        return {
            "by situation": _by_situation(seconds, opened),
            "mean error of the angles": _angle_errors(
                folder, opened, truth.recording_id.unique().tolist()
            ),
            "each ad's attention rate": checked.ads,
        }
