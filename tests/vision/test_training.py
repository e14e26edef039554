"""`hpe train` and `hpe evaluate`, on little data."""

import json
import shutil
from importlib.util import find_spec

import cv2
import numpy as np
import pandas as pd
import pytest

from hpe import models
from hpe.jobs.commands import train
from hpe.jobs.commands.train import Sources
from hpe.jobs.evaluation import detection, labelled, tracking
from hpe.picture import Picture
from hpe.schemas.settings import Extraction
from hpe.training import examples, pointing04
from hpe.training.papers import dirichlet
from tests import staging
from tests.conftest import need
from tests.staging import Person, cli


@pytest.fixture(scope="module")
def sitters(shared, tmp_path_factory):
    """One series of two people."""
    folder = tmp_path_factory.mktemp("pointing04")
    for path in (shared / "data/pointing04").glob("Person0[12]/person0?1*.jpg"):
        shutil.copy(path, folder)
    return folder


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
    (profile,) = sitters.glob("person011??+0+90.jpg")
    rows = staging.read_csv(
        cli("pose", profile, "--estimator", "coarse-to-fine", "--model-dir", tmp_path).stdout
    )
    assert 50 <= rows.yaw_deg[0] <= 70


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


def test_a_small_dirichlet_forest_learns_pose_and_nose(sitters, shared):
    rng = np.random.default_rng(0)
    every = examples.cropped(examples.sitters(pointing04.photographs(sitters), shared / "models"))
    held_out = np.arange(len(every)) % 5 == 0
    model = dirichlet.fit(
        rng, dirichlet.Patches(rng, every[~held_out]), dirichlet.Effort(3, 2000, 60, 8)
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


def test_the_networks_recipe_is_seeded_and_resumes(pytorch, shared, sitters, tmp_path, monkeypatch):
    from hpe.training import loop

    for name, count in ("fairface", 40), ("coco_scenes", 4):
        pd.read_parquet(shared / f"data/{name}.parquet")[:count].to_parquet(
            tmp_path / f"{name}.parquet"
        )
    sources = Sources(
        sitters, tmp_path / "fairface.parquet", tmp_path / "coco_scenes.parquet", shared / "models"
    )

    def train(name):
        return [
            path.read_bytes()
            for path in train.train(
                "networks", sources, tmp_path / name, tmp_path / name, 4, 0, False
            )
        ]

    undisturbed, step = train("undisturbed"), loop.Optimiser.step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(loop, "CHECKPOINT_STEPS", 2)
        patch.setattr(
            loop.Optimiser,
            "step",
            lambda self, number, rate: step(self, number, rate + 0 / (number - 3)),
        )
        train("stopped")
    assert train("stopped") == undisturbed


def test_fine_tuning_learns_the_users_labels(pytorch, tmp_path):
    table = own_faces(tmp_path, list(range(-40, 41, 10)), bias=20)
    train.train("fine-tune", Sources(faces=table), tmp_path / "tuned", tmp_path, 60, 0, False)
    before, after = (
        labelled.evaluate(table, Extraction(model_dir=d), None, None, 1, 180)["scores"].iloc[0]
        for d in (None, tmp_path / "tuned")
    )
    assert after["found_%"] == 100 and after.tilt_error < before.tilt_error - 3


def test_the_networks_keep_their_accuracy(shared, tmp_path):
    pd.read_parquet(shared / "data/aflw2000_half.parquet")[::4].to_parquet(
        tmp_path / "some.parquet"
    )
    scores = labelled.evaluate(tmp_path / "some.parquet", Extraction(), None, None, 1, 180)[
        "scores"
    ].iloc[0]
    assert scores["found_%"] >= 96 and scores.mean_error <= 5.2
    rooms = detection.in_empty_rooms(shared / "data/rooms", Extraction(), shared / "models", None)
    assert rooms["faces in empty rooms"]["false"].item() <= 3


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
