"""Read MakeHuman's skins, clothes, hair, brows and lashes, and keep some back for measuring."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from scipy import sparse

from hpe.schemas.errors import InputError

MEASURING_SEEDS = range(9000, 10_000)
"""No model is trained on these seeds, and only they use what `_HELD_BACK` matches."""
_HELD_BACK = re.compile(
    r"male_casualsuit0[25]|female_casualsuit01|short0[23]|ponytail01|bob02"
    r"|middleage_darkskinned.*|.*_diffuse2"
)
BASE_VERTICES = 19_158
_WHERE = (
    "Give the folder `base` of MakeHuman's system assets "
    "(github.com/makehumancommunity/makehuman-assets), as docs/staging.md describes."
)


@dataclass(frozen=True)
class Garment:
    """Anything that MakeHuman ties to the base mesh: each vertex follows three of the body's."""

    ties: sparse.csr_array
    offsets: np.ndarray
    """In lengths of the body's `rulers`."""
    rulers: np.ndarray
    """For x, y and z, two of the body's vertices."""
    corners: np.ndarray
    """For each triangle's corners, the vertex and the row of `uv`."""
    uv: np.ndarray
    texture: np.ndarray
    hides: np.ndarray
    """The body's vertices under it."""

    def on(self, body: np.ndarray) -> np.ndarray:
        lengths = np.abs(np.diagonal(body[self.rulers[:, 0]] - body[self.rulers[:, 1]]))
        return self.ties @ body + self.offsets * lengths


def triangulated(quads: np.ndarray) -> np.ndarray:
    return np.concatenate([quads[:, [0, 1, 2]], quads[:, [0, 2, 3]]])


@cache
def read_texture(path: Path) -> np.ndarray:
    """Return RGB or RGBA, 512 px square, which is more than a viewer fills of a picture."""
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None or pixels.ndim != 3:
        raise InputError(f"{path} is not a colour picture.")
    pixels = cv2.resize(pixels, (512, 512), interpolation=cv2.INTER_AREA)
    return pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]


def _rows(path: Path) -> list[list[str]]:
    lines = path.read_text(encoding="utf-8").splitlines()
    return [line.split() for line in lines if line.strip() and not line.startswith("#")]


def _parsed(path: Path) -> Garment:
    rows, shape = _rows(path), _rows(path.with_suffix(".obj"))
    keys = {row[0]: number for number, row in enumerate(rows)}
    end = keys.get("delete_verts", len(rows))
    listed = [row for row in rows[keys["verts"] : end] if row[0].isdigit()]
    # A row of one number is that vertex of the body itself.
    table = np.array([r if len(r) > 1 else [*r * 3, 1, 0, 0, 0, 0, 0] for r in listed], float)
    rulers = np.array([rows[keys[f"{axis}_scale"]][1:] for axis in "xyz"], float)
    entries = np.repeat(np.arange(len(table)), 3), table[:, :3].astype(int).ravel()
    ties = sparse.csr_array((table[:, 3:6].ravel(), entries), (len(table), BASE_VERTICES))
    hides = np.zeros(BASE_VERTICES, bool)
    for first, last in re.findall(r"(\d+)(?: - (\d+))?", " ".join(map(" ".join, rows[end:]))):
        hides[int(first) : int(last or first) + 1] = True
    faces = [[c.split("/")[:2] for c in (r[1:] + r[-1:])[:4]] for r in shape if r[0] == "f"]
    uv = np.array([row[1:3] for row in shape if row[0] == "vt"], float)
    pictures = [p for p in sorted(path.parent.iterdir()) if p.suffix in (".png", ".webp")]
    picture = next(p for p in pictures if p.stem == path.stem or p.stem.endswith("diffuse"))
    corners, texture = triangulated(np.array(faces, int) - 1), read_texture(picture)
    offsets = table[:, 6:] / rulers[:, 2]
    return Garment(ties, offsets, rulers[:, :2].astype(int), corners, uv, texture, hides)


@cache
def read_garment(path: Path) -> Garment:
    try:
        return _parsed(path)
    except (OSError, LookupError, ValueError, StopIteration) as error:
        raise InputError(
            f"{path} needs its .obj and its texture beside it, and all three must be whole "
            f"({error!r})."
        ) from error


class Assets:
    """What one seed may draw on."""

    _PATTERNS = {  # noqa: RUF012
        "skins": r"(young|middleage|old)_(dark|light)skinned_(fe)?male_diffuse\d?\.(png|webp)",
        "clothes": r"((fe)?male_\w+suit|shoes)0\d\.mhclo",
        "hair": r"(afro|bob|braid|long|ponytail|short)0\d\.mhclo",
        "eyebrows": r"eyebrow0\d\d\.mhclo",
        "eyelashes": r"eyelashes0\d\.mhclo",
    }

    def __init__(self, folder: Path, seed: int) -> None:
        self.folder, self.measuring = folder, seed in MEASURING_SEEDS
        self._paths: dict[str, list[Path]] = {}
        for kind, pattern in self._PATTERNS.items():
            found = (p for p in (folder / kind).rglob("*") if re.fullmatch(pattern, p.name))
            self._paths[kind] = sorted(found, key=lambda path: path.name)
            if not self._paths[kind]:
                raise InputError(f"{folder} has no {kind} to render people with. {_WHERE}")

    def pick(self, rng: Generator, kind: str, pattern: str = "") -> Path:
        """Choose among those whose names begin with `pattern`."""
        paths = [path for path in self._paths[kind] if re.match(pattern, path.stem)]
        if kind in ("skins", "hair") or "suit" in pattern:
            paths = [p for p in paths if bool(_HELD_BACK.fullmatch(p.stem)) == self.measuring]
        if not paths:
            raise InputError(f"{self.folder / kind} lacks some of its files. {_WHERE}")
        return paths[rng.integers(len(paths))]
