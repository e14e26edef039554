"""Rendered homes: their truth is true of the pictures, and they follow from a seed."""

import itertools
import os
import shutil
import sys
from dataclasses import replace
from importlib.util import find_spec

import av
import cv2
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import hpe
from hpe import weights
from hpe.jobs.commands import train_viewers
from hpe.jobs.evaluation import rendered
from hpe.perception.eyes import EyeNet
from hpe.perception.faces import FaceNet
from hpe.picture import Picture
from hpe.schemas.errors import InputError
from hpe.training import viewers
from tests.conftest import need
from tests.staging import cli_process

if find_spec("anny") and find_spec("moderngl"):
    from hpe.jobs.commands import stage
    from hpe.staging import behaviour, heads, homes, people, rooms
    from hpe.staging.assets import MEASURING_SEEDS, Assets
    from hpe.staging.camera import CameraPlan
    from hpe.staging.meshes import unit


@pytest.fixture(scope="module")
def assets(shared):
    need(find_spec("anny") and find_spec("moderngl"), "the extra `stage`")
    return shared / "makehuman"


def small(roles, seconds=4, feature="", fault="", **changes):
    camera = CameraPlan((480, 272), fps=5, view_deg=(55, 56), fault=fault)
    ads = (homes.Airing("A", 0, seconds, (0.5,)),)
    return replace(
        homes.Script(seconds, roles, "ceiling", feature, "", camera, 2.5, ads), **changes
    )


def test_the_networks_read_from_heads_what_their_truth_says(assets):
    drawn = itertools.islice(heads.heads(np.random.default_rng(0), Assets(assets, 0), each=20), 100)
    face_net, eye_net = FaceNet(weights.locate(weights.FACE)), EyeNet(weights.locate(weights.EYES))
    true, read = [], []
    for head in (head for head in drawn if np.abs(head.head_deg).max() < 45):
        picture = Picture.from_bgr(head.bgr)
        face = face_net.read(picture, head.face[None])
        eyes = eye_net.read(picture.grey, face.xywh, face.angles_deg)
        true.append([*head.head_deg, *head.gaze_deg - head.head_deg[:2], head.closed])
        read.append([*face.angles_deg[0], *eyes.gaze_deg[0] - face.angles_deg[0, :2], *eyes.closed])
    true, read = np.array(true), np.array(read)
    assert (np.abs(true - read)[:, :3].mean(axis=0) < (4, 6, 3)).all()
    # The eyes' turn within the head, and the lids.
    assert min(np.corrcoef(true[:, n], read[:, n])[0, 1] for n in (3, 4, 5)) > 0.3


@pytest.mark.parametrize("posture", ["sitting", "lying", "slouching", "standing"])
def test_looks_fall_where_they_are_said_to(assets, posture):
    rng = np.random.default_rng(len(posture))
    person = people.make(rng, Assets(assets, 0), people.Traits.random(rng, False))
    layout, role = rooms.FloorPlan.random(rng, 3, True), behaviour.Role(posture, dozes=True)
    actor = behaviour.Actor(
        rng, person, role, layout.place(0), layout, 300, lambda t: 0.3, alone=True
    )
    rows = []
    for t_s in np.arange(0, 300, 0.4):
        moment = actor.at(t_s, np.zeros(3))
        gaze, head = unit(moment.face.target - actor.eyes_at), moment.face.rotation[:, 2]
        off = (behaviour.degrees_off_screen(layout, actor.eyes_at, way) for way in (gaze, head))
        rows.append((moment.looks_at, *off, moment.face.closed))
    rows = pd.DataFrame(rows, columns=["at", "gaze", "head", "closed"])
    usual = rows.groupby("at").median()
    assert usual.gaze.screen == usual.gaze.askance == 0 and usual["head"].askance > 5
    assert 14 < usual.gaze.glance < 25 and usual["head"].glance < usual.gaze.glance / 2
    assert usual.gaze.aside > 20 and usual.closed.doze > 0.95
    assert 0.005 < (rows.closed[rows["at"] != "doze"] > 0.5).mean() < 0.12


def test_redrawing_what_moved_gives_the_whole_picture_and_the_truth_follows_a_bump(assets):
    roles = behaviour.Role(roams=True), behaviour.Role(child=True, still=True)
    home = homes.Home(assets, 1, 0, small(roles, 6, "mirror", "bump"))
    empty = home.scene.steady.copy()
    frames = list(home.frames())
    kept, size = home.scene.steady.copy(), home.scene.lens.size
    home.scene._stale = [(0, 0, *size)]
    home.scene.refresh()
    assert np.quantile(np.abs(kept - home.scene.steady), 0.995) < 0.05 * kept.mean()
    glass = home.scene.lens.project(home.scene._mirror.at[None])[0]
    x, y = glass[:2].astype(int)
    assert (
        np.abs(kept - empty)[max(y - 40, 0) : y + 40, max(x - 40, 0) : x + 40].max()
        > kept.mean() / 2
    )
    (first, before), (last, after) = frames[0], frames[-1]
    x, y, w, h = np.int32(before[1]["face"])
    moved = np.subtract(
        cv2.minMaxLoc(
            cv2.matchTemplate(last, first[y - 8 : y + 2 * h, x - 8 : x + w + 8], cv2.TM_SQDIFF)
        )[2],
        (x - 8, y - 8),
    )
    assert np.hypot(*moved) > 3
    assert np.subtract(after[1]["face"], before[1]["face"])[:2] == approx(moved, abs=4)


def test_a_staged_folder_is_run_scored_and_resumed_and_follows_from_its_seed(
    assets, tmp_path, monkeypatch
):
    two = behaviour.Role(subtle=False), behaviour.Role("slouching", subtle=False)
    plans = [small(two, 8, blackout_s=3), small(two[:1], 8, "second_screen")]
    monkeypatch.setattr(homes, "plan", lambda seed, number, seconds: plans[number])
    stage.stage(tmp_path / "a", assets, 3, 2, 8 / 60, workers=1)
    video = tmp_path / "a/home1.mp4"
    with av.open(str(video)) as container:
        assert sum(1 for _ in container.decode(video=0)) == 40
    truth = pd.read_csv(tmp_path / "a/truth.csv")
    assert len(truth) == 24 and (truth.state == "unmeasured").sum() == 10
    tables = rendered.study(tmp_path / "a", hpe.Settings().changed(workers=1))
    scores = tables["by situation"].set_index("situation")
    assert scores.person_seconds[["all", "slouching", "second_screen"]].tolist() == [14, 3, 8]
    assert scores["found_%"]["all"] >= 75 and tables["mean error of the angles"].yaw_deg.max() < 8
    with pytest.raises(InputError, match="too few cases to fit"):
        train_viewers.train(
            [tmp_path / "a"], iter([np.zeros((90, 90, 3), "u1")]), tmp_path / "work", 2, 0
        )
    kinds = {
        viewers.kind_of(
            seen.faces[seen.faces.seen][:3],
            seen.bodies,
            weights.load(tmp_path / f"work/truth/{name}.npz"),
        )
        for name, seen in train_viewers.observed_in(tmp_path / "work/store")
        if seen.faces.seen.any()
    }
    assert "person" in kinds
    content, untouched = video.read_bytes(), (tmp_path / "a/home2.mp4").stat().st_mtime_ns
    video.unlink()
    stage.stage(tmp_path / "a", assets, 3, 2, 8 / 60, workers=1)
    assert (
        video.read_bytes() == content and (tmp_path / "a/home2.mp4").stat().st_mtime_ns == untouched
    )
    with pytest.raises(InputError, match="was staged with"):
        stage.stage(tmp_path / "a", assets, 4, 2, 8 / 60)
    with pytest.raises(InputError, match="in use"):
        stage.stage(tmp_path, assets, 3, 2, 1)


def test_single_frames_come_with_their_people(assets, tmp_path):
    table = pd.read_parquet(stage.stage_pictures(tmp_path, assets, 4, "frames", 2))
    assert len(table) == 2 and table.image[0] != table.image[1]
    height, width = cv2.imdecode(np.frombuffer(table.image[0], np.uint8), 1).shape[:2]
    x, y, w, h = table.people[0][0]["body"]
    assert 0 <= x < x + w <= width and 0 <= y < y + h <= height + 2 and h > height / 8


def test_thirty_homes_have_every_situation_and_any_length_has_an_ad(assets):
    plans = [homes.plan(9000, number, 60) for number in range(30)]
    roles = [role for plan in plans for role in plan.roles]
    assert {role.posture for role in roles} == set(behaviour.POSTURES)
    assert {role.holds for role in roles} == {"", "phone", "book", "laptop"}
    assert {(plan.camera.codec, plan.camera.fps) for plan in plans} == set(
        itertools.product(["libx264", "libx265"], [15, 30])
    )
    for seconds in 1, 2, 7, 59, 125:
        ads = homes.plan(0, 0, seconds).airings
        assert ads and all(ad.start_s + ad.duration_s <= seconds for ad in ads)


def test_measuring_seeds_share_no_skin_outfit_or_hair_with_the_others(assets):
    def drawn(seed):
        rng, own = np.random.default_rng(0), Assets(assets, seed)
        kinds = ("skins", ""), ("hair", ""), ("clothes", ".*suit")
        return {own.pick(rng, *kind) for kind in kinds for _ in range(300)}

    assert drawn(0) == drawn(MEASURING_SEEDS.stop) and not drawn(0) & drawn(MEASURING_SEEDS.start)


def test_what_is_missing_is_named(assets, tmp_path):
    with pytest.raises(InputError, match=r"has no skins.*makehuman-assets"):
        stage.stage(tmp_path / "out", tmp_path, 0, 1, 1)
    assert not (tmp_path / "out").exists()
    shutil.copytree(assets, tmp_path / "assets", ignore=shutil.ignore_patterns("shoes*.obj"))
    with pytest.raises(InputError, match=r"shoes0\d\.mhclo needs its \.obj"):
        stage.stage(tmp_path / "out", tmp_path / "assets", 0, 1, 1)
    if sys.platform == "linux":
        no_driver = os.environ | {"__EGL_VENDOR_LIBRARY_FILENAMES": str(tmp_path / "none.json")}
        done = cli_process("stage", tmp_path / "new", "--assets", assets, env=no_driver)
        assert done.returncode == 2 and "apt install libegl1" in done.stderr
