"""Every detector and estimator, as shipped."""

import cv2
import numpy as np
import pytest
from pytest import approx

import hpe
from hpe import weights
from hpe.perception import models, published
from hpe.picture import Picture
from hpe.schemas.errors import ModelError
from hpe.schemas.settings import Extraction
from tests import staging
from tests.staging import Person, cli_process


def picture(**person):
    return staging.frames(0.1, lambda t: [Person(**person)])[0]


def faces(bgr, **settings):
    return models.load(Extraction(**settings)).faces(Picture.from_bgr(bgr))


@pytest.mark.parametrize("estimator", ["net", "coarse-to-fine", "dirichlet-forest"])
def test_angles_have_the_documented_signs(estimator, shared):
    def angles(tilt, pan):
        """A positive pan turns the sitter's nose to the image's left, and a tilt lifts it."""
        found = shared.glob(f"data/pointing04/Person1[1-5]/person1?1??{tilt:+}{pan:+}.jpg")
        each = [faces(cv2.imread(str(path)), estimator=estimator)[0] for path in found]
        return np.median([face.angles_deg for face in each], axis=0)

    assert [angles(0, pan)[0] for pan in (-60, 0, 60)] == approx([-49, 0, 49], abs=15)
    assert angles(60, 0)[1] > 15 and angles(-60, 0)[1] < -15


@pytest.mark.parametrize("roll", [-80, -30, 30, 80])
def test_a_rolled_head(roll):
    assert faces(picture(roll=roll))[0].angles_deg[2] == approx(roll, abs=12)


@pytest.mark.parametrize("face_px", [15, 30, 100, 220])
def test_faces_of_any_size(face_px):
    (face,) = faces(picture(face_px=face_px))
    assert face.xywh[3] == approx(face_px, rel=0.25)


@pytest.mark.parametrize("shape", [(1, 1), (7, 300), (20, 20)])
@pytest.mark.parametrize("detector", ["net", "skin", "viola-jones"])
def test_a_tiny_picture_has_no_face(shape, detector):
    assert not len(faces(np.zeros((*shape, 3), np.uint8), detector=detector))


@pytest.mark.parametrize(
    ("detector", "estimator", "rule"),
    [
        ("viola-jones", "coarse-to-fine", "base-frame"),
        ("skin", "net", "calibrated"),
        ("net", "dirichlet-forest", "calibrated"),
    ],
)
@pytest.mark.usefixtures("no_report")
def test_each_choice_works_in_the_job(tmp_path, detector, estimator, rule):
    video = staging.film(
        tmp_path / "v.mp4",
        staging.frames(6, lambda t: [Person(face_px=60, yaw=-56 * (3 <= t < 5))]),
    )
    store = hpe.run(
        video, tmp_path / "store", detector=detector, estimator=estimator, rule=rule
    ).store
    faces, turned = store.faces, store.faces.t_s.between(3, 4.9)
    assert store.sessions.viewers.item() == 1 and store.viewer_seconds.attentive_s.sum() > 1
    # The forest knows only photographs, and reads little of a drawn head's turn but its side.
    turn_deg = 2 if estimator == "dirichlet-forest" else 12
    assert not faces.yaw_deg[turned].mean() > faces.yaw_deg[~turned].mean() - turn_deg  # or hidden


def test_yunet_from_a_folder(shared):
    assert len(faces(picture(), detector="yunet", model_dir=shared / "models")) == 1


def test_yunet_is_checked_and_nothing_takes_its_place(tmp_path, monkeypatch):
    (tmp_path / published.FILE).write_bytes(b"another model")
    with pytest.raises(ModelError, match="SHA-256"):
        published.locate_yunet(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    done = cli_process("pose", "any.jpg", "--detector", "yunet")
    assert done.returncode == 2 and "--model-dir" in done.stderr


def test_an_unknown_provider_is_refused():
    with pytest.raises(ModelError, match="no execution provider"):
        models.load(Extraction(provider="NoSuchProvider"))


def test_the_models_fit_their_budgets():
    def megabytes(name):
        return weights.locate(name).stat().st_size / 1e6

    assert sum(map(megabytes, (weights.DETECTOR, weights.FACE, weights.PEOPLE, weights.EYES))) < 10
    assert (
        max(map(megabytes, (weights.COARSE_TO_FINE, weights.DIRICHLET_FOREST, weights.SKIN))) <= 8
    )


def test_pose_prints_csv_and_goes_on_after_a_bad_image(tmp_path):
    cv2.imwrite(str(tmp_path / "=a,b.png"), picture(yaw=56))
    (tmp_path / "bad.jpg").write_text("no")
    done = cli_process("pose", "bad.jpg", "=a,b.png", cwd=tmp_path)
    rows = staging.read_csv(done.stdout)
    assert done.returncode == 3 and "bad.jpg is not an image" in done.stderr
    assert list(rows) == [
        "file",
        "x",
        "y",
        "w",
        "h",
        "yaw_deg",
        "pitch_deg",
        "roll_deg",
        "gaze_yaw_deg",
        "gaze_pitch_deg",
        "eyes_closed",
    ]
    assert rows.file.item() == "./=a,b.png" and rows.yaw_deg.item() == approx(56, abs=8)
