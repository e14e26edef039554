"""Pictures to train or measure on: a folder, or a table with or without their angles."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from hpe.jobs.inputs import headings, numbers, sheet
from hpe.jobs.inputs.sheet import Problems
from hpe.schemas.errors import InputError

SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".webp")
ANGLES = ["yaw_deg", "pitch_deg", "roll_deg"]
GAZE = ["gaze_yaw_deg", "gaze_pitch_deg"]
BOX = ["x", "y", "w", "h"]


@dataclass(frozen=True)
class Pictures:
    rows: pd.DataFrame
    """`file` names each; `image` holds its bytes, if they are not in a file of that name."""
    folder: Path

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[np.ndarray]:
        held = self.rows.image if "image" in self.rows else [None] * len(self)
        for name, content in zip(self.rows.file, held, strict=True):
            try:
                content = content or (self.folder / name).read_bytes()
            except OSError as error:
                raise InputError(f"The picture {name} cannot be read: {error}") from None
            bgr = cv2.imdecode(np.frombuffer(content or b" ", np.uint8), cv2.IMREAD_COLOR)
            if bgr is None:
                raise InputError(f"{name} is not an image in a known format.")
            yield bgr

    def only(self, wanted: pd.Series) -> "Pictures":
        return Pictures(self.rows[wanted].reset_index(drop=True), self.folder)

    def backs(self) -> "Pictures":
        """Return the backs of the heads, which `hpe stage` draws for some."""
        rows = self.rows.reindex(columns=["file", "back"]).dropna()
        return Pictures(rows.rename(columns={"back": "image"}), self.folder)

    def split(self, name: str) -> "Pictures":
        return self.only(self.rows.split == name) if "split" in self.rows else self

    @property
    def boxes(self) -> np.ndarray:
        """NaN where the table gives none."""
        return self.rows.reindex(columns=BOX).to_numpy(float)


def read(path: Path, with_angles: bool = False) -> Pictures:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir():
        found = sorted(p for p in path.rglob("[!.]*") if p.suffix.lower() in SUFFIXES)
        pictures = Pictures(pd.DataFrame({"file": [str(p.relative_to(path)) for p in found]}), path)
    else:
        pictures = Pictures(_with_bytes(path) if _holds_bytes(path) else _listed(path), path.parent)
    if not len(pictures):
        raise InputError(f"{path} has no picture.")
    if with_angles and pictures.rows.reindex(columns=ANGLES).isna().any(axis=None):
        raise InputError(
            f"{path} must be a table that gives {', '.join(ANGLES)} for every picture."
        )
    return pictures


def _holds_bytes(path: Path) -> bool:
    try:
        kind = pq.read_schema(path).field("image").type
    except (pa.ArrowInvalid, KeyError):
        return False
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _with_bytes(path: Path) -> pd.DataFrame:
    rows = pd.read_parquet(path).reset_index(drop=True)
    return rows if "file" in rows else rows.assign(file=[f"row {n + 1}" for n in rows.index])


def _listed(path: Path) -> pd.DataFrame:
    problems = Problems()
    rows = sheet.read(path, headings.PICTURES, {}, problems)
    mark = numbers.decimal_mark(rows, ANGLES + BOX)

    def column(name: str) -> np.ndarray:
        def parse(row: int) -> float:
            value = numbers.number(rows[name][row], mark)
            if (name in ANGLES and abs(value) > 180) or (name in "wh" and value <= 0):
                raise ValueError("is out of range.")
            return value

        return np.array(rows.parsed(name, parse), float)

    if 0 < len(rows.columns.keys() & BOX) < len(BOX):
        problems.add(f"{rows.name}: a box needs all of the columns {', '.join(BOX)}.")
    rows.require("file")
    table = {name: column(name) for name in ANGLES + BOX if name in rows.columns}
    problems.raise_any()
    files = [name.replace("\\", "/") for name in rows["file"]]
    return pd.DataFrame(rows.others | table | {"file": files})
