"""Single steps of the papers' methods, against arithmetic or another implementation."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.signal import convolve2d
from scipy.spatial.transform import Rotation
from sklearn.svm import SVC

from hpe import angles
from hpe.papers import features, klt
from hpe.papers.trees import Trees
from hpe.perception import models
from hpe.picture import Picture
from hpe.schemas.settings import Extraction
from hpe.training import coarse_to_fine
from tests import staging
from tests.staging import Person


@given(st.floats(-85, 85), st.floats(-85, 85), st.floats(-170, 170))
def test_angles_follow_the_convention(yaw, pitch, roll):
    matrix = angles.to_matrix(np.array([yaw, pitch, roll]))
    assert matrix == approx(
        Rotation.from_euler("XYZ", [pitch, -yaw, roll], degrees=True).as_matrix()
    )
    assert angles.to_angles(angles.mirrored(matrix)) == approx([-yaw, pitch, -roll], abs=1e-6)


def test_points_at_the_rim_weigh_less():
    before = np.array([(-16.0, 0), (0, 0), (16, 0)])
    flow = klt.Flow(before, before + np.array([(9, 0), (1, 0), (9, 0)]), 1)
    assert klt.motion_vector(flow, 8)[0] == approx((1 + 18 * np.exp(-2)) / (1 + 2 * np.exp(-2)))
    assert klt.motion_vector(flow, np.inf)[0] == approx(19 / 3)


def test_each_criterion_of_the_consistency_check_can_fail():
    points = np.random.default_rng(0).uniform(0, 30, (10, 2))
    assert klt.enough_points_kept(klt.Flow(points, points, 0.9))
    assert not klt.enough_points_kept(klt.Flow(points, points, 0.3))
    assert klt.layout_kept(klt.Flow(points, points + 5, 1))
    assert not klt.layout_kept(klt.Flow(points, points * 1.3, 1))
    grey = np.random.default_rng(0).integers(100, 160, (16, 16), np.uint8)
    skin, cushion = (
        klt.joint_histogram(grey, np.full((16, 16, 2), c, np.uint8))
        for c in ((165, 100), (90, 180))
    )
    assert klt.looks_kept(skin, skin) and not klt.looks_kept(skin, cushion)


def test_a_step_of_the_tracker_measures_motion_and_notices_a_cover():
    first, moved = (
        Picture.from_bgr(staging.frames(0.1, lambda t, x=x: [Person(x=x)])[0]) for x in (190, 193.5)
    )
    xywh = models.load(Extraction()).faces(first).xywh[0]
    assert klt.step(first, moved, xywh) - xywh == approx([3.5, 0, 0, 0], abs=0.4)
    covered = cv2.circle(moved.bgr.copy(), (193, 115), 26, (200, 60, 40), -1)
    assert klt.step(first, Picture.from_bgr(covered), xywh) is None


def test_gabor_magnitudes_equal_a_plain_convolution():
    pixels = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32)
    expected = np.abs(
        convolve2d(pixels, features.gabor_kernel(0.25 / np.sqrt(2), np.pi / 8), "same", "symm")
    )
    assert features.GaborBank(0.25, 5, 8, 64).magnitudes(pixels)[9] == approx(
        expected[::2, ::2], abs=1e-4
    )


@pytest.mark.parametrize("classes", [2, 6])
def test_the_stored_svm_answers_as_scikit_learns(classes):
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=300)
    features = (rng.integers(12, size=(300, 8)) + labels[:, None]).astype(np.uint8)
    svm = coarse_to_fine.fit_svm(features[:200], labels[:200])
    reference = SVC(C=10).fit(features[:200].astype(float), labels[:200])
    assert [svm(row) for row in features[200:]] == reference.predict(features[200:]).tolist()


def test_forests_learn_and_selection_finds_the_variables_that_matter():
    rng = np.random.default_rng(0)
    features = rng.integers(256, size=(900, 25), dtype=np.uint8)
    labels = 2 * (features[:, 7] > 100) + (features[:, 19] > 150)
    grown, classes, _ = zip(
        *coarse_to_fine.random_trees(rng, features[:700], labels[:700], 30), strict=True
    )
    trees = Trees.from_arrays(Trees.joined(grown).arrays())
    votes = np.concatenate(classes)[
        trees.leaves(lambda tests, rows: features[rows, tests], np.arange(30), np.arange(700, 900))
    ]
    assert np.mean([np.bincount(column).argmax() for column in votes.T] == labels[700:]) > 0.93
    assert set(coarse_to_fine.select_variables(rng, features, labels, 2)) == {7, 19}
