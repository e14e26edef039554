"""The shipped models on real photographs that our dependencies install, so that none is skipped."""

import cv2
import numpy as np
import pytest
from matplotlib import cbook
from pytest import approx
from skimage import data

from tests.staging import cli, read_csv


def poses(folder, pictures, *options):
    for name, picture in pictures.items():
        cv2.imwrite(str(folder / f"{name}.png"), picture)
    done = cli("pose", *(f"{name}.png" for name in pictures), *options, cwd=folder)
    assert done.returncode == 0
    rows = read_csv(done.stdout).dropna(subset="x")
    return rows.set_index(rows.file.str.removesuffix(".png"))


def test_small_faces_of_a_hundred_people_are_found_and_their_backgrounds_are_not(tmp_path):
    """scikit-image has 100 faces and 100 patches of background from LFW, at 25 px."""
    crops = (255 * data.lfw_subset()).astype(np.uint8)
    names = [f"{kind}{number}" for kind in ("face", "other") for number in range(100)]
    padded = (np.pad(crop, 16, "edge") for crop in crops)
    found = poses(tmp_path, dict(zip(names, padded, strict=True)))
    faces = found[found.index.str.startswith("face")]
    assert faces.index.is_unique and len(faces) >= 96 and len(found) - len(faces) <= 3
    assert faces.yaw_deg.abs().median() < 15  # LFW's faces were found by a frontal detector


@pytest.mark.parametrize("estimator", ["net", "coarse-to-fine"])  # the forest misreads him
def test_a_real_head_turned_to_the_images_right_has_a_negative_yaw(estimator, tmp_path):
    """Grace Hopper faces the camera. The cameraman looks to the image's right, and down."""
    hopper = cv2.imread(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))
    pictures = {"front": hopper, "right": data.camera(), "left": data.camera()[:, ::-1]}
    found = poses(tmp_path, pictures, "--estimator", estimator)
    assert found.index.tolist() == list(pictures)
    assert found.loc["front", ["yaw_deg", "pitch_deg"]].tolist() == approx([0, 0], abs=10)
    assert found.yaw_deg["right"] < -25 and found.yaw_deg["left"] > 25
    assert (found.pitch_deg[["right", "left"]] < 0).all()
