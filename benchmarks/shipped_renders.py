"""Render what the repository ships: the demo's clips, and the figures of the tests and benchmarks.

python -m benchmarks.shipped_renders ASSETS [demo] [figures]
"""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from benchmarks import figures
from hpe.jobs.commands import stage
from hpe.jobs.demo import panel
from hpe.staging import heads, homes, people, postures, textures
from hpe.staging.assets import Assets
from hpe.staging.behaviour import Role
from hpe.staging.camera import CameraPlan, Sensor
from hpe.staging.lighting import Light, Surround
from hpe.staging.meshes import FORWARD, UP, turned
from hpe.staging.renderer import Renderer

SEED, PEOPLE = 7, (36, 1, 26, 3)
"""The first and third were picked for eyes that the networks read well, even when small."""
SHIRTS = (0.55, 0.07, 0.055), (0.025, 0.18, 0.35), (0.08, 0.35, 0.12), (0.75, 0.55, 0.055)


def _demo_plan(number: int) -> homes.Script:
    """Ordinary evenings, small enough to ship, in which the ads take turns in the break."""
    roles = [
        Role(
            "slouching" if (number + seat) % 5 == 4 else "sitting",
            "book" if (number + seat) % 7 == 3 else "",
            child=seat == 2,
            roams=seat == 0 and number % 8 == 1,
            subtle=False,
        )
        for seat in range((3, 2, 2, 2, 3, 1, 2, 3)[number % 8])
    ]
    ads = [panel.ADS[(number + slot) % len(panel.ADS)] for slot in range(len(panel.ADS))]
    airings = [
        homes.Airing(ad.ad_id, 4 + panel.AD_S * n, panel.AD_S, ad.appeal)
        for n, ad in enumerate(ads)
    ]
    camera = CameraPlan(
        (640, 360), crf=26, preset="veryslow", key_frame_s=13, noise=1, view_deg=(50, 58)
    )
    light = ("ceiling", "day", "ceiling", "lamp")[number % 4]
    feature = "portraits" * (number % 5 == 2)
    return homes.Script(
        panel.SECONDS, tuple(roles), light, feature, "", camera, 2.7, tuple(airings)
    )


def demo(assets: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        stage.write_panel(out, assets, SEED, [_demo_plan(n) for n in range(panel.HOMES)], 1)
        panel.CLIPS.mkdir(exist_ok=True)
        for path in [*out.glob("*.mp4"), out / "ads.csv"]:
            shutil.copy(path, panel.CLIPS)
        truth = pd.read_csv(out / "truth.csv").drop(columns=["posture", "situations"])
        truth.to_csv(panel.CLIPS / "truth.csv", index=False, float_format="%g")


def _person(assets: Assets, look: int) -> people.Human:
    traits = people.Traits(False, look % 2 == 1, 30, (0.1, 0.3, 0.2, 0.4)[look], False, False)
    person = people.make(np.random.default_rng([SEED, PEOPLE[look], 3]), assets, traits)
    parts = list(person.mesh.parts)
    parts[4] = replace(parts[4], texture=textures.encoded(np.array([[SHIRTS[look]]])))
    return replace(person, mesh=replace(person.mesh, parts=tuple(parts)))


def _straight_bgra(rgba: np.ndarray) -> np.ndarray:
    colour = textures.encoded(rgba[..., 2::-1] / np.maximum(rgba[..., 3:], 1e-3))
    return np.dstack([colour, (255 * rgba[..., 3]).round().astype(np.uint8)])


def sprites(folder: Path) -> None:
    assets, quality = Assets(folder, SEED), [cv2.IMWRITE_WEBP_QUALITY, 85]
    around = [Light(way, np.full(3, 0.35), 0) for way in np.vstack([np.eye(3), -np.eye(3)])]
    light = Surround.at(np.zeros(3), [Light(np.array([0.1, 0.3, 1]), np.full(3, 0.75), 0)], around)
    seated = postures.Posture.of(UP, (0, 8, 0), (0, -8, 0), ("beside",) * 2, ("together",) * 2)
    width, height = figures.BODY
    tall, square = (width, 2 * (height - figures.EYES_AT[1])), (figures.SIDE,) * 2
    figures.FOLDER.mkdir(exist_ok=True)
    for look in range(len(SHIRTS)):
        person, tiles = _person(assets, look), []
        for size, (yaw, pitch, asleep) in [
            (tall, (0, 0, False)),
            *((square, pose) for pose in figures.poses(look)),
        ]:
            head = turned(-yaw, pitch - postures.LEVEL_PITCH_DEG)
            ahead = 2 * turned(-yaw, pitch - 22 * (pitch < -30)) @ FORWARD
            face = postures.Expression(head, ahead, float(asleep), smile=0.15, brows=0.3, wide=0.5)
            rgba = heads.photograph(
                Renderer(size), size, person, seated, face, light, figures.FACE_PX, 3, fixed=True
            )[0]
            tiles.append(_straight_bgra(rgba))
        cv2.imwrite(str(figures.FOLDER / f"body{look}.webp"), tiles[0][-height:], quality)
        cv2.imwrite(str(figures.FOLDER / f"heads{look}.webp"), np.vstack(tiles[1:]), quality)
    for number in range(figures.ROOMS):
        plan = replace(_demo_plan(1), roles=(Role(),), camera=CameraPlan((1280, 720), noise=0))
        scene = homes.Home(folder, SEED, 100 + number, plan).scene
        lit = scene.steady + scene.flickering
        bgr = Sensor(np.random.default_rng(0), plan.camera, "day", lit).expose(lit)[0]
        cv2.imwrite(str(figures.FOLDER / f"room{number}.webp"), bgr, quality)


if __name__ == "__main__":
    for name in sys.argv[2:] or ["demo", "figures"]:
        {"demo": demo, "figures": sprites}[name](Path(sys.argv[1]))
