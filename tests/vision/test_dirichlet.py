"""The Dirichlet-tree forest: its steps, and how it copes with a covered face."""

import cv2
import numpy as np
import pytest
from pytest import approx

from hpe import weights
from hpe.jobs.evaluation import folds
from hpe.jobs.evaluation.folds import Cover
from hpe.papers import dirichlet, features, patches
from hpe.papers.dirichlet import DirichletForest, Method
from hpe.training import examples, pointing04
from hpe.training.dirichlet import leaf_votes
from hpe.training.examples import LocatedFace


@pytest.fixture(scope="module")
def shipped():
    return DirichletForest.load(weights.locate(weights.DIRICHLET_FOREST))


@pytest.fixture(scope="module")
def unseen_faces(shared):
    photographs = pointing04.photographs(shared / "data/pointing04")
    unseen = [p for p in photographs if p.person > pointing04.LAST_TRAINING_PERSON]
    return examples.locate_pointing04(unseen[::37], None)


def test_the_positive_patches_steady_the_pose_of_a_covered_face(shipped, unseen_faces):
    rng, errors_deg = np.random.default_rng(0), []
    for face in unseen_faces:
        behind, hidden = folds.behind_a_block(rng, face, Cover(0.5, of_crop=True))
        crop = features.face_crop(behind.grey, face.xywh)
        estimates = (
            shipped.estimate(crop),
            shipped.estimate(crop, hidden=hidden),
            shipped.estimate(crop, Method(positive_patches=False)),
        )
        errors_deg.append([np.abs(e.angles_deg - face.angles_deg)[:2].sum() for e in estimates])
    classified, oracle, every_patch = np.mean(errors_deg, axis=0)
    assert max(classified, oracle) < 0.9 * every_patch


def test_the_table_of_covers_scores_every_estimator(shipped, unseen_faces):
    rows = folds.occlusion_outcomes(np.random.default_rng(0), shipped, unseen_faces[::3], Cover(0))
    (scores,) = folds.occlusion_accuracy(rows).to_dict("records")
    assert (scores.pop("covered"), scores.pop("images")) == ("0% of the face", 9)
    assert "net_%" in scores and min(scores.values()) > 30  # chance gives 4


def test_a_cover_leaves_distant_channels_as_they_were(shipped):
    crop = cv2.blur(np.random.default_rng(0).integers(256, size=(125, 125), dtype=np.uint8), (3, 3))
    covered = crop.copy()
    covered[:, 85:] = 255
    rectangles = patches.RectangleTests.random(np.random.default_rng(0), 500, 0)
    before, after = (
        rectangles.values(
            patches.integral_channels(pixels, shipped.projection),
            np.arange(500),
            np.full(500, patches.starts(np.array([8, 28]))),
        )
        for pixels in (crop, covered)
    )
    assert np.abs(after - before).mean() < 0.25 * np.abs(before - np.median(before)).mean()


@pytest.mark.parametrize("share", [0, 0.1, 0.5])
def test_a_cover_hides_its_share_of_the_face_and_says_where(share):
    xywh, rng = np.array([60.0, 40, 80, 120]), np.random.default_rng(0)
    face = LocatedFace(np.full((200, 200), 7, np.uint8), xywh, *np.zeros((3, 2)), 1)
    for _ in range(10):
        behind, hidden = folds.behind_a_block(rng, face, Cover(share))
        changed = behind.grey != face.grey
        assert changed[40:160, 60:140].sum() == changed.sum()
        assert changed.sum() / (80 * 120) == approx(share, abs=0.03)
        assert np.mean(hidden == (features.face_crop(behind.grey, xywh) != 7)) > 0.95


def test_refitted_leaves_cancel_the_blur_of_a_shared_leaf():
    """Two faces share a leaf, so counted votes would give each only 0.75 for its own label."""
    reached, labels = np.array([[0, 1], [1, 2]]), np.eye(2)
    votes = leaf_votes(reached, np.ones((2, 2)), labels, 3)
    assert (votes[reached].mean(axis=1).diagonal() > 0.85).all()


def test_rectangle_tests_are_exact_although_the_integral_image_wraps():
    rng = np.random.default_rng(0)
    channels = rng.integers(
        256, size=(patches.CELLS, patches.CELLS, patches.CHANNELS), dtype=np.uint8
    )
    tests = patches.RectangleTests.random(rng, 50, 0)
    memory = cv2.integral(channels).astype(np.uint16).ravel()
    base = patches.starts(np.array([40, 45]))
    patch = channels[45:, 40:]
    expected = [
        patch[b:d, a:c, n].mean() - (patch[f:h, e:g, n].mean() if g > e else 0)
        for n, a, b, c, d, e, f, g, h in tests.rows
    ]
    assert tests.values(
        memory, np.arange(50), np.full(50, base)
    ) / patches.STEPS_PER_GREY_LEVEL == approx(expected, abs=1e-3)


def test_a_plain_rim_is_background():
    crop = np.random.default_rng(0).integers(256, size=(125, 125), dtype=np.uint8)
    crop[:, :44] = 90
    kept = patches.foreground(crop)
    assert not kept[:, 0].any() and kept[1:-1, 1].all() and kept[:, 3:].all()


def test_trees_are_chosen_by_the_evidence():
    assert (dirichlet.choose_trees(np.array([3.0, 0, 1]), 8, adaptive=True) // 8).tolist() == [
        0
    ] * 6 + [2] * 2
    assert (dirichlet.choose_trees(np.array([3.0, 0, 1]), 8, adaptive=False) // 8).tolist() == [
        0
    ] * 8


def test_mean_shift_ignores_a_far_minority():
    points = np.array([[10.0, 10]] * 7 + [[100.0, 100]] * 3)
    assert dirichlet.mean_shift(points, np.ones(10), 15) == approx([10, 10], abs=0.1)
