"""Tell whether a file shows a stored recording's footage. This runs in a worker's child process.

The earlier file is gone, so a few stretches of the new one are measured, and set against the stored
rows. A file that was completed or copied into a new container gives the very same brightness. One
that was encoded again gives nearly the same, and the same faces at the same moments.
"""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hpe.cluster.child import heartbeat
from hpe.jobs.stages.tasks import merged, opened_source
from hpe.jobs.store import results
from hpe.jobs.store.files import Files
from hpe.parameters import CONFIRMATION
from hpe.perception.pipeline import observe
from hpe.schemas import tables
from hpe.schemas.arrow import as_frame
from hpe.schemas.choices import Camera
from hpe.schemas.errors import LostFileError, VideoError
from hpe.schemas.observations import Bodies, Faces
from hpe.schemas.rows import Entry, Outcome
from hpe.schemas.settings import Extraction
from hpe.schemas.states import Unmeasured
from hpe.video.sampling import ROUNDING_S

STRETCHES, STRETCH_S = 6, 5.0
MIN_IDENTICAL_SHARE = 0.8
"""Of the samples. Damage that no decoder reported may have changed the rest."""
MIN_CORRELATION, MIN_STEPS = 0.7, 15
"""Of the brightness's steps from one sample to the next."""
MAX_TURN_DEG, MAX_TURNED_SHARE = 15, 0.1
"""Two readings of one face may differ by so much, in so many of its samples."""


def shows(location: str, entry: Entry, store: str, settings: Extraction) -> bool | None:
    """Return None if either cannot be read, or if the picture never changes, as any night's may."""
    try:
        return _shows(location, entry, store, settings)
    except (VideoError, LostFileError):
        return None


def _shows(location: str, entry: Entry, store: str, settings: Extraction) -> bool | None:
    files, used = Files(store), json.loads(entry.outcome.settings or "{}")
    settings = settings.model_copy(
        update={name: used[name] for name in used.keys() & {"samples_per_s", "max_side_px"}}
    )

    def stored(name: str) -> pa.Table:
        return files.read_table(results.path_of(name, entry), tables.BY_RECORDING[name])

    old = as_frame(stored("frames").select(["t_s", "brightness", "reason"]))
    old = old[old.brightness.notna() & (old.reason != Unmeasured.DAMAGED)]
    if old.brightness.nunique() < 2:
        return None
    starts_s = old.t_s.iloc[np.arange(STRETCHES) * len(old) // STRETCHES]
    new, faces = _observed(location, starts_s, entry.outcome, settings)
    both = _paired(old, new, settings)
    same_frames = both[(both.t_s - both.t_s_new).abs() <= ROUNDING_S]
    is_identical = (same_frames.brightness - same_frames.brightness_new).abs() < 1e-4
    if 2 * len(same_frames) > len(both) and is_identical.mean() >= MIN_IDENTICAL_SHARE:
        return True if same_frames.brightness.nunique() > 1 else None
    steps = both[["brightness", "brightness_new"]].diff().dropna()
    if len(steps) < MIN_STEPS or not steps.corr("spearman").to_numpy()[0, 1] >= MIN_CORRELATION:
        return False
    return _turned_share(stored("faces"), faces, settings) <= MAX_TURNED_SHARE


def _observed(
    location: str, starts_s: pd.Series, earlier: Outcome, settings: Extraction
) -> tuple[pd.DataFrame, pa.Table]:
    """Return the brightness and the faces of the stretches that begin at these times."""
    windows = [(low, high) for low, high in merged([[t_s, t_s + STRETCH_S] for t_s in starts_s])]
    camera, faces = Camera(earlier.rotation_deg or 0, earlier.raw_frame_rate), list[Faces]()

    def keep(rows: list[Faces], _: list[Bodies], to_full_size: float) -> None:
        faces.extend(batch.scaled(to_full_size) for batch in rows)

    with opened_source(location) as source:
        seen = observe(source, settings, keep, windows, lambda _: heartbeat(), camera)
    frames = pd.DataFrame({"t_s": seen.t_s, "brightness": seen.brightness}).dropna()
    return frames, Faces.joined(faces).to_table("")


def _paired(old: pd.DataFrame, new: pd.DataFrame, settings: Extraction) -> pd.DataFrame:
    """Join the rows of each sample. Two encodings need not offer the same frame for it."""
    old, new = (
        table.assign(sample=(table.t_s + ROUNDING_S) * settings.samples_per_s // 1)
        for table in (old, new)
    )
    return old.merge(new, on="sample", suffixes=("", "_new"))


def _turned_share(stored: pa.Table, found: pa.Table, settings: Extraction) -> float:
    """Return how often a sure face looks another way than the stored one in its place."""
    columns = ["t_s", "x", "y", "h", "yaw_deg", "pitch_deg"]
    is_sure = pc.field("confidence") >= CONFIRMATION.sure_confidence
    old, new = (as_frame(side.filter(is_sure).select(columns)).dropna() for side in (stored, found))
    pairs = _paired(old, new.reset_index(names="face"), settings)
    pairs = pairs[np.hypot(pairs.x - pairs.x_new, pairs.y - pairs.y_new) < pairs.h / 2]
    pairs["turn_deg"] = np.hypot(
        pairs.yaw_deg - pairs.yaw_deg_new, pairs.pitch_deg - pairs.pitch_deg_new
    )
    return float((pairs.groupby("face").turn_deg.min() > MAX_TURN_DEG).mean()) if len(pairs) else 0
