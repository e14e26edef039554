"""What operators add in `hpe review`: zones, the clips that were drawn, and their codes.

Each is a small file of its own, so writing one needs no lock, and a kill loses no other.
"""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hpe.jobs.store.files import Files
from hpe.jobs.store.state import StoreState
from hpe.schemas import paths, tables
from hpe.schemas.arrow import as_frame

CLIP_S = 2
ANSWERS = "watching", "not watching", "not a person", "cannot tell"
REACH_HEADS = 1.0
"""The viewer whose head is this near to the mark is the one who was coded."""
_VIEWED = ["recording_id", "second", "viewer_id", "x", "y", "head_px", "present_s", "attentive_s"]


@dataclass(frozen=True)
class Clip:
    """One person, marked by their head, for `CLIP_S` from a whole second. It holds no picture."""

    household_id: str
    recording_id: str
    second: int
    x: float
    y: float
    head_px: float
    number: int = 0
    """Its place in the order in which every coder gets the clips."""

    @property
    def key(self) -> str:
        return paths.digest(self.recording_id, self.second, round(self.x), round(self.y))


def viewer_seconds(files: Files, date: str, recording_ids: list[str]) -> pd.DataFrame:
    """A date's file may be too large to hold, so it is read in batches."""
    schema = pa.schema(map(tables.VIEWER_SECONDS.field, _VIEWED))
    path, wanted = paths.of_date("viewer_seconds", date), pa.array(recording_ids, pa.string())
    batches = files.batches(path, schema) if files.exists(path) else ()
    parts = [rows.filter(pa.compute.is_in(rows["recording_id"], wanted)) for rows in batches]
    return as_frame(pa.concat_tables(parts or [schema.empty_table()]))


class Reviewed:
    def __init__(self, files: Files) -> None:
        self._files = Files(files.location, drafts="")  # a run clears the usual folder of drafts
        self._unchanging: dict[str, Any] = {}

    def _all(self, kind: str) -> dict[str, dict[str, Any]]:
        folder = f"{paths.REVIEWED}/{kind}"
        names = (f"{folder}/{name}" for name in self._files.names(folder) if name[0] != ".")
        found = {path: self._unchanging.get(path) or self._files.read_json(path) for path in names}
        self._unchanging |= found if kind == "clips" else {}
        return {path: content for path, content in found.items() if content}

    def zones(self) -> dict[str, str]:
        """By home, as a manifest writes them."""
        return {home["household_id"]: home["zones"] for home in self._all("zones").values()}

    def set_zones(self, household_id: str, zones: str) -> None:
        path = f"{paths.REVIEWED}/zones/{paths.digest(household_id)}.json"
        self._files.write_json(path, {"household_id": household_id, "zones": zones})

    def clips(self) -> list[Clip]:
        found = (Clip(**clip) for clip in self._all("clips").values())
        return sorted(found, key=lambda clip: (clip.number, clip.key))

    def add(self, clip: Clip) -> None:
        self._files.write_json(f"{paths.REVIEWED}/clips/{clip.key}.json", asdict(clip))

    def coded_by(self, coder: str) -> set[str]:
        names = self._files.names(f"{paths.REVIEWED}/codes")
        return {name[:16] for name in names if name.endswith(f"-{paths.digest(coder)}.json")}

    def code(self, clip: Clip, coder: str, answer: str | None, missed: bool = False) -> None:
        """No answer takes the code back. `missed` says that someone in the room has no mark."""
        path = f"{paths.REVIEWED}/codes/{clip.key}-{paths.digest(coder)}.json"
        if answer is None:
            self._files.remove(path)
        else:
            said = {"clip": clip.key, "coder": coder, "answer": answer, "missed": missed}
            self._files.write_json(path, asdict(clip) | said)

    def forget(self, state: StoreState, recording_ids: set[str]) -> None:
        for kind in "zones", "clips", "codes":
            for path, held in self._all(kind).items():
                is_forgotten = state.forgotten.has("household_id", held["household_id"])
                if is_forgotten or held.get("recording_id") in recording_ids:
                    self._files.remove(path)

    def codes(self, state: StoreState) -> pd.DataFrame:
        """Return each code, with what the store now says: the shares of the clip for which that
        person was `present` and `attentive`. Both are 0 if it no longer counts them."""
        columns = [*Clip.__annotations__, "clip", "coder", "answer", "missed"]
        codes = pd.DataFrame(list(self._all("codes").values()), columns=columns)
        keys = [("recording_id", name) for name in codes.recording_id.unique()]
        dates = {key[1]: min(of) for key, of in state.catalogue.table.dates_by_key(keys).items()}
        codes = codes.assign(date=codes.recording_id.map(dates)).dropna(subset="date")
        said = pd.DataFrame(0.0, codes["clip"].unique(), ["present", "attentive"])
        for date, clips in codes.drop_duplicates("clip").groupby("date"):
            viewers = viewer_seconds(state.files, str(date), clips.recording_id.unique().tolist())
            seconds = pd.concat(clips.assign(second=clips.second + n) for n in range(CLIP_S))
            rows = seconds.merge(viewers, on=["recording_id", "second"], suffixes=("", "_now"))
            rows["apart"] = np.hypot(rows.x - rows.x_now, rows.y - rows.y_now) / rows.head_px
            nearest = rows[rows.apart <= REACH_HEADS].sort_values("apart").drop_duplicates("clip")
            rows = rows.merge(nearest[["clip", "viewer_id"]])
            sums = rows.groupby("clip")[["present_s", "attentive_s"]].sum()
            said.loc[sums.index] = sums.to_numpy() / CLIP_S
        return codes.join(said, "clip")
