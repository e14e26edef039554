"""`hpe train` and `hpe evaluate`, on a little generated data."""

import json
from importlib.util import find_spec

import cv2
import numpy as np
import pandas as pd
import pytest

from hpe.jobs.commands import train
from hpe.jobs.commands.train import Sources
from hpe.jobs.evaluation import faces, tracking
from hpe.perception import models
from hpe.picture import Picture
from hpe.schemas.settings import Extraction
from hpe.training import dirichlet, examples, material, pointing04
from tests import generated, staging
from tests.conftest import need
from tests.staging import Person, cli


@pytest.fixture(scope="module")
def sitters(tmp_path_factory):
    return generated.pointing(tmp_path_factory.mktemp("pointing04"))


@pytest.fixture
def pytorch():
    need(find_spec("torch") and find_spec("onnx"), "the train extra")


def own_faces(folder, yaws, bias):
    for yaw in yaws:
        cv2.imwrite(
            str(folder / f"{yaw}.png"),
            staging.frames(0.1, lambda t, yaw=yaw: [Person(yaw=yaw, face_px=64)])[0],
        )
    rows = {
        "file": [f"{yaw}.png" for yaw in yaws],
        "yaw_deg": yaws,
        "pitch_deg": bias,
        "roll_deg": 0,
    }
    pd.DataFrame(rows).to_csv(folder / "faces.csv", index=False)
    return folder / "faces.csv"


def test_coarse_to_fine_trains_from_pointing04_alone_and_gives_true_degrees(sitters, tmp_path):
    assert (
        cli("train", "coarse-to-fine", "--pointing04", sitters, "--out", tmp_path).returncode == 0
    )
    profiles = [path for pan in ("-90", "+90") for path in sitters.glob(f"*{pan}.jpg")]
    rows = staging.read_csv(
        cli("pose", *profiles, "--estimator", "coarse-to-fine", "--model-dir", tmp_path).stdout
    )
    by_side = rows.yaw_deg.groupby(rows.file.str[-7:-4]).median()
    assert 40 <= by_side["+90"] <= 70 and -70 <= by_side["-90"] <= -40


def test_folds_run_on_dask_and_draw_their_plots(sitters, tmp_path):
    done = cli(
        "evaluate",
        "pose",
        sitters,
        "--estimator",
        "coarse-to-fine",
        "--roi",
        "--out",
        tmp_path,
        "--json",
    )
    (scores,) = json.loads(done.stdout)["scores"]
    assert scores["images"] == 182 and scores["summed_error"] < 60  # guessing the middle gives 78
    assert {path.stem for path in tmp_path.glob("*.png")} == {
        "confusion",
        "cumulative_error",
        "roi",
    }


def test_a_small_dirichlet_forest_learns_pose_and_nose(sitters):
    rng = np.random.default_rng(0)
    every = examples.cropped(examples.locate_pointing04(pointing04.photographs(sitters), None))
    held_out = np.arange(len(every)) % 5 == 0
    model = dirichlet.fit(
        rng, dirichlet.Patches(rng, every[~held_out]), dirichlet.ForestSize(3, 2000, 60, 8)
    )
    found = [model.estimate(crop) for crop in every[held_out].crops]
    assert np.abs([one.angles_deg for one in found] - every[held_out].angles_deg)[:, 0].mean() < 14
    assert np.linalg.norm([one.nose for one in found] - every[held_out].nose, axis=1).mean() < 15


def test_skin_is_learnt(sitters, tmp_path):
    train.train("skin", Sources(pointing04=sitters), tmp_path, tmp_path, None, 0, False)
    (frontal,) = sitters.glob("person021??+0+0.jpg")
    found = models.load(Extraction(detector="skin", model_dir=tmp_path)).faces(
        Picture.from_bgr(cv2.imread(str(frontal)))
    )
    assert len(found) == 1


def test_the_networks_recipe_is_seeded_and_resumes(pytorch, sitters, tmp_path, monkeypatch):
    from hpe.training import loop

    sources = Sources(
        sitters,
        generated.portraits(tmp_path / "portraits", 12),
        [generated.scenes(tmp_path / f"scenes-{part}", 1) for part in "ab"],
        generated.stand_in_teachers(tmp_path / "teachers"),
        heads=generated.heads(tmp_path / "heads", 12),
    )

    def trained(name):
        return [
            path.read_bytes()
            for path in train.train(
                "networks", sources, tmp_path / name, tmp_path / name, 4, 0, False
            )
        ]

    undisturbed, step = trained("undisturbed"), loop.Optimiser.step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(loop, "CHECKPOINT_STEPS", 2)
        patch.setattr(
            loop.Optimiser,
            "step",
            lambda self, number, share, rate: step(self, number, share + 0 / (number - 3), rate),
        )
        trained("stopped")
    assert trained("stopped") == undisturbed
    labelled_faces = {
        name: len(material.load_faces(tmp_path / "stopped" / f"{name}.npz"))
        for name in ("fairface", "coco", "pointing04")
    }
    assert labelled_faces == {"fairface": 12, "coco": 2, "pointing04": 182}


def test_fine_tuning_learns_the_users_labels(pytorch, tmp_path):
    table = own_faces(tmp_path, list(range(-40, 41, 10)), bias=20)
    train.train("fine-tune", Sources(faces=table), tmp_path / "tuned", tmp_path, 60, 0, False)
    before, after = (
        faces.on_labelled(table, Extraction(model_dir=d), None, None, 1, 180)["scores"].iloc[0]
        for d in (None, tmp_path / "tuned")
    )
    assert after["found_%"] == 100 and after.tilt_error < before.tilt_error - 3


def test_the_networks_keep_their_accuracy(shared, tmp_path):
    pd.read_parquet(shared / "data/aflw2000_half.parquet")[::4].to_parquet(
        tmp_path / "some.parquet"
    )
    scores = faces.on_labelled(tmp_path / "some.parquet", Extraction(), None, None, 1, 180)[
        "scores"
    ].iloc[0]
    assert scores["found_%"] >= 96 and scores.mean_error <= 5.2
    rooms = faces.in_empty_rooms(shared / "data/rooms", Extraction(), shared / "models", None)
    assert rooms["faces in empty rooms"]["false"].item() <= 4


def test_the_consistency_check_keeps_a_track_on_its_face(clip):
    found = tracking.evaluate(
        staging.film(
            clip.with_name("long.mp4"), staging.frames(3.2, lambda t: [Person()], fps=15), fps=15
        )
    )
    errors = (
        found["tracking under occlusion"]
        .query("object_over == 'the middle'")
        .groupby("checked")
        .mean_error_faces.mean()
    )
    assert errors[True] < errors[False]
