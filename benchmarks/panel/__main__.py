"""Stage panels of homes, run the job on them, and print how close it comes to the truth.

The faces are real photographs and the behaviour is scripted, so call the results "staged".
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import cv2
import pandas as pd

import hpe
from benchmarks import watching
from benchmarks.panel import cutting, filming, scoring
from benchmarks.panel.script import KINDS, Stage

DATA = Path(os.environ.get("HPE_DATA", "../shared")) / "data"
MIN_SECONDS = 20


def _arguments() -> tuple[argparse.Namespace, Stage]:
    parser = argparse.ArgumentParser("python -m benchmarks.panel", description=__doc__)
    add = parser.add_argument
    add("--seeds", type=int, nargs="+", default=[1], help="one panel for each")
    add("--homes", type=int, default=len(KINDS), help="in each panel")
    add("--seconds", type=int, default=Stage.seconds, help="of each home")
    add("--size", type=int, nargs=2, default=[Stage.width, Stage.height], metavar=("W", "H"))
    add("--face-px", type=int, default=Stage.face_px, help="from hairline to chin")
    add("--pointing04", type=Path, default=DATA / "pointing04", help="see docs/data.md")
    add("--drawn", action="store_true", help="use the demo's drawn head, which needs no data")
    add("--rooms", type=Path, help="a folder of photographs of empty rooms; else rooms are drawn")
    add("--copy-test", action="store_true", help="cut the homes into one recording for each ad")
    add("--settings", type=Path, help="a TOML file of the job's settings")
    add("--workers", type=int, default=1)
    add(
        "--keep",
        type=Path,
        help="a folder in which to leave the stores, and footage to reuse",
    )
    chosen = parser.parse_args()
    stage = Stage(chosen.size[0], chosen.size[1], chosen.face_px, chosen.seconds)
    if chosen.homes < 1 or stage.seconds < MIN_SECONDS or min(chosen.seeds) < 0:
        parser.error(f"give at least one home, {MIN_SECONDS} seconds, and seeds from 0 upwards")
    if stage.face_px < 8 or stage.seats < 2 or stage.height < 6 * stage.face_px:
        parser.error("faces must be 8 px or more, and the frame at least 8 faces wide and 6 high")
    if stage.width % 2 or stage.height % 2:
        parser.error("H.264 needs an even width and height")
    return chosen, stage


def _rooms(folder: Path | None) -> list[Path]:
    if folder is None:
        return []
    found = sorted(p for p in folder.glob("*") if p.suffix.lower() in (".jpg", ".jpeg", ".png"))
    if not found:
        raise hpe.HpeError(f"{folder} has no JPEG or PNG file.")
    return found


def _benchmark(work: Path, chosen: argparse.Namespace, stage: Stage) -> None:
    faces, rooms = None if chosen.drawn else chosen.pointing04, _rooms(chosen.rooms)
    title = (
        f"{chosen.homes} homes of {stage.seconds} s, {stage.width}x{stage.height}, "
        f"{'real' if faces else 'drawn'} faces of {stage.face_px} px, {len(rooms) or 'drawn'} rooms"
    )
    panels, acts = {}, []
    for seed in dict.fromkeys(chosen.seeds):
        folder = work / "-".join(title.replace(",", "").split()) / f"seed{seed}"
        if not (folder / "truth.csv").exists():
            filming.stage_panel(folder, seed, chosen.homes, stage, faces, rooms)
        if chosen.copy_test:
            cutting.one_ad_a_recording(folder, folder / "cut")
            folder /= "cut"
        panels[seed] = scoring.measure(folder, chosen.settings, chosen.workers)
        acts.append(scoring.acts(folder, panels[seed]))
        print(f"Seed {seed} is measured.", file=sys.stderr)
    rows = [{"seed": seed} | scoring.figures([panel]) for seed, panel in panels.items()]
    rows.append({"seed": "all"} | scoring.figures(list(panels.values())))
    watching.show(f"Staged: {title}. Errors are in percentage points.", rows)
    rates = pd.concat({seed: scoring.ad_rates(one) for seed, one in panels.items()}, names=["seed"])
    watching.show("Each ad's attention rate", rates.reset_index("seed"))
    seconds = pd.concat(acts, ignore_index=True)
    by_act = pd.crosstab(seconds.act, seconds.found).reset_index()
    watching.show("Viewer-seconds by scripted act and state found", by_act)


def main() -> None:
    chosen, stage = _arguments()
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            _benchmark(chosen.keep or Path(scratch), chosen, stage)
        except hpe.HpeError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
