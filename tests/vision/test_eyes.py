"""The eye network on real photographs that our dependencies install, and its training."""

import sys
import sysconfig
import venv
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from matplotlib import cbook
from pytest import approx
from skimage import data

from hpe import angles, boxes, weights
from hpe.jobs.commands import train
from hpe.jobs.evaluation import eyes as evaluation
from hpe.perception import eyes, models
from hpe.perception.eyes import EyeNet
from hpe.picture import Picture
from hpe.schemas.errors import InputError, ModelError
from hpe.schemas.settings import Extraction
from hpe.training import eye_batches, eye_labels
from hpe.training.eye_labels import BLENDSHAPES, Meshes
from tests.conftest import need

ASTRONAUT_EYES = (203.5, 101.5), (246.5, 104)


@pytest.fixture(scope="module")
def net():
    return EyeNet(weights.locate(weights.EYES))


def located(grey):
    """Return `EyeNet.read`'s arguments for the picture's surest face."""
    faces = models.load(Extraction()).faces(Picture.from_grey(grey))
    return grey, faces.xywh[:1], faces.angles_deg[:1]


@pytest.fixture(scope="module")
def astronaut():
    """Eileen Collins smiles into the lens."""
    return located(cv2.cvtColor(data.astronaut(), cv2.COLOR_RGB2GRAY))


def with_lids(centres, width, opening):
    """Return landmarks that outline two almond-shaped eyes, and lie between them otherwise."""
    landmarks = np.tile(np.mean(centres, axis=0), (478, 1))
    along = np.linspace(-1, 1, 9)
    for centre, lids in zip(centres, eye_labels.LIDS, strict=True):
        for lid, bulge in zip(lids, (-0.6, 0.4), strict=True):
            landmarks[lid] = centre + np.c_[along * width / 2, bulge * opening * (1 - along**2)]
    landmarks[eye_labels.IRISES] = centres
    return landmarks


def glancing(grey, right, down):
    """Turn the astronaut's eyes, as training does."""
    corner, step = np.array([177, 79]), 1.5
    points = (with_lids(ASTRONAUT_EYES, 20, 7.5)[None] - corner) / step
    lids, irises = points[:, eye_labels.LIDS], points[:, eye_labels.IRISES]
    sources = eye_batches.sources_of_a_glance(lids, irises, np.array([[right, down]]))[0][0]
    sources = cv2.resize(sources.astype(np.float32), None, fx=step, fy=step) * step + corner - 0.5
    turned = grey.copy()
    turned[79:127, 177:273] = cv2.remap(grey, sources.astype(np.float32), None, cv2.INTER_LINEAR)
    return turned


def test_people_who_look_into_the_lens_read_so_with_or_without_glasses(net, astronaut):
    hopper = cv2.imread(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)), 0)
    for face in astronaut, located(hopper):
        read = net.read(*face)
        assert read.readable[0] > 0.8 and read.closed[0] < 0.2
        assert np.hypot(*read.gaze_deg[0]) < 2 * read.gaze_error_deg[0] < 25


def test_eyes_that_turn_are_read_to_scale_and_then_as_closed(net, astronaut):
    grey, *face = astronaut
    ahead, left, right, down, shut = (
        net.read(glancing(grey, *glance), *face)
        for glance in [(0, 0), (-0.26, 0), (0.26, 0), (0, 0.26), (0, 2)]
    )
    assert (left.gaze_deg - right.gaze_deg)[0, 0] == approx(30, abs=9)
    assert (down.gaze_deg - ahead.gaze_deg)[0, 1] == approx(-15, abs=7)
    assert ahead.closed[0] < 0.2 < 0.7 < shut.closed[0] and shut.readable[0] > 0.8


@pytest.mark.parametrize("quarters", [1, 3])
def test_the_gaze_of_a_lying_head_turns_with_the_picture(net, astronaut, quarters):
    grey, xywh, angles_deg = astronaut
    grey = glancing(grey, 0, 0.4)
    turn, middle = angles.about_axis(2, 90 * quarters), len(grey) / 2
    centre = (boxes.centres(xywh) - middle) @ turn[:2, :2].T + middle
    lying = net.read(
        np.ascontiguousarray(np.rot90(grey, -quarters)),
        boxes.from_centres(centre, xywh[:, :1:-1]),
        angles.to_angles(turn @ angles.to_matrix(angles_deg)),
    )
    upright = eye_labels.direction(net.read(grey, xywh, angles_deg).gaze_deg)
    assert lying.gaze_deg == approx(eyes.to_degrees((upright @ turn.T)[:, :2]), abs=1)


def test_a_jittery_box_barely_moves_the_reading(net, astronaut):
    grey, xywh, angles_deg = astronaut
    rng = np.random.default_rng(0)
    jittery = xywh + rng.normal(0, 0.025, (40, 4)) * xywh[0, 3]
    read = net.read(grey, jittery, angles_deg + rng.normal(0, 2.5, (40, 3)))
    assert (read.gaze_deg.std(axis=0) < 3).all() and read.closed.max() < 0.3
    assert len(read) == 40 and len(read[read.closed > 0.5]) == 0


def test_a_large_face_reads_as_a_small_one_does(net, astronaut):
    grey, xywh, angles_deg = astronaut
    small, large = (
        net.read(boxes.resized(grey, (side, side)), xywh * side / len(grey), angles_deg)
        for side in (256, 2560)
    )
    assert large.gaze_deg == approx(small.gaze_deg, abs=4) and large.readable[0] > 0.8


@pytest.mark.parametrize("why", ["sunglasses", "covered", "tiny", "dark", "blurred"])
def test_eyes_that_cannot_be_seen_are_unreadable_and_not_closed(net, astronaut, why):
    grey, xywh, angles_deg = astronaut
    sunglasses = grey.copy()
    for centre in ASTRONAUT_EYES:
        cv2.ellipse(sunglasses, (centre, (36, 26), 0), 25, -1)
    spoilt = {
        "sunglasses": sunglasses,
        "covered": cv2.rectangle(grey.copy(), (170, 86), (280, 118), 180, -1),
        "tiny": boxes.resized(grey, (56, 56)),
        "dark": np.random.default_rng(0).normal(grey * 0.02 + 8, 3).clip(0).astype(np.uint8),
        "blurred": cv2.GaussianBlur(grey, (0, 0), 7),
    }[why]
    read = net.read(spoilt, xywh * len(spoilt) / len(grey), angles_deg)
    assert read.readable[0] < 0.3 and read.closed[0] < 0.5


def test_no_face_and_faces_beyond_the_edge_are_read_and_bad_input_is_named(net, astronaut):
    grey, xywh, angles_deg = astronaut
    assert net.read(grey, xywh[:0], angles_deg[:0]).gaze_deg.shape == (0, 2)
    outside = np.array([[-900.0, -900, 300, 400], [600, 40, 30, 40], [5, 5, 0, 0]])
    assert (net.read(grey, outside, np.zeros((3, 3))).readable < 0.3).all()
    with pytest.raises(ValueError, match="8-bit grey"):
        net.read(data.astronaut(), xywh, angles_deg)
    with pytest.raises(ValueError, match=r"angles \(n, 3\)"):
        net.read(grey, xywh, angles_deg[0])
    with pytest.raises(ValueError, match="not finite"):
        net.read(grey, xywh * np.nan, angles_deg)
    with pytest.raises(ModelError, match="not an eye network"):
        EyeNet(weights.locate(weights.FACE))


def test_the_network_keeps_its_accuracy(shared, tmp_path):
    pd.read_parquet(shared / "data/eyes.parquet")[::2].to_parquet(tmp_path / "some.parquet")
    (table,) = evaluation.closed_and_contact(tmp_path / "some.parquet", Extraction(), [40]).values()
    scores = table.iloc[0]
    assert scores["closed_found_%"] >= 65 and scores["false_%"] <= 2
    assert scores["found_at_4%_false"] >= 88
    assert scores.contact_auc >= max(0.8, scores.head_alone_auc + 0.05)
    with pytest.raises(InputError, match="needs a column eyes"):
        evaluation.closed_and_contact(shared / "data/rooms", Extraction(), [40])


def test_auc_counts_ties_as_half():
    assert evaluation.auc(pd.Series([1, 2, 2, 3]), pd.Series([False, False, True, True])) == 0.875


def drawn_sitters(count):
    """Return drawn faces, their boxes and angles, their meshes by a teacher of unknown scale, and
    their true gazes. Half look into the lens, and the last tenth have their eyes closed."""
    rng = np.random.default_rng(0)
    head_deg = rng.normal(0, (12, 8, 0), (count, 3))
    rotation = angles.to_matrix(head_deg)
    in_head = rng.normal(0, (16, 9), (count, 2))
    in_head[: count // 2] = eyes.to_degrees(rotation[: count // 2, 2, :2])
    gaze = eyes.to_degrees(np.einsum("nij,nj->ni", rotation, eye_labels.direction(in_head))[:, :2])
    shut = np.arange(count) >= 0.9 * count
    xywh, centres = eye_labels.PORTRAIT_BOX * 64, [(22, 26), (42, 26)]
    pictures = np.full((count, 64, 64, 3), 150, np.uint8)
    for image, (yaw, pitch), closed in zip(pictures, gaze, shut, strict=True):
        for x, y in centres:
            lids = (x, y), (14, 1 if closed else 8), 0
            cv2.ellipse(image, lids, (40 if closed else 230,) * 3, -1)
            if not closed:
                cv2.ellipse(
                    image, ((x - yaw / 12, y - pitch / 12), (5, 5), 0), (30,) * 3, -1, cv2.LINE_AA
                )
    left, up = ((in_head + rng.normal(0, 1.5, (count, 2))) / (35, 50) - (0, 0.2)).T
    scores = {"eyeLookOutRight": left, "eyeLookInLeft": left, "eyeLookUpLeft": 2 * up}
    scores["eyeBlinkLeft"] = scores["eyeBlinkRight"] = 0.1 + 0.6 * shut
    blendshapes = np.stack([scores.get(name, np.zeros(count)) for name in BLENDSHAPES], axis=1)
    landmarks = (with_lids(centres, 14, 8) - boxes.centres(xywh)) / xywh[3]
    found = np.c_[np.tile(xywh, (count, 1)), head_deg]
    return pictures, found, Meshes(blendshapes, np.tile(landmarks, (count, 1, 1))), gaze


def test_those_who_look_into_the_lens_are_found_and_no_photograph_is_given_a_gaze():
    pictures, found, meshes, gaze = drawn_sitters(400)
    pictures[0, 16:36, 12:29] = pictures[0, 16:36, 35:52] = 20
    meshes.landmarks[0, eye_labels.AROUND_EYES[0]] = meshes.landmarks[0, eye_labels.IRISES[0]]
    meshes.landmarks[0, eye_labels.AROUND_EYES[1]] = meshes.landmarks[0, eye_labels.IRISES[1]]
    meshes.blendshapes[-1] = np.nan
    labels = eye_labels.of_photographs(pictures, found, meshes)
    assert (labels.at_lens[1:200] > 0.6).mean() > 0.95 and np.isnan(labels.gaze).all()
    assert (labels.at_lens[np.hypot(*gaze[:-1].T) > 10] < 0.6).all()
    assert labels.closed.tolist() == [0] * 360 + [1] * 39
    assert labels.visible.tolist() == [0] + [1] * 398
    with pytest.raises(InputError, match="look into the lens"):
        eye_labels.of_photographs(pictures[:5], found[:5], meshes[np.arange(5)])


def test_a_short_training_learns_closed_eyes_and_gaze(tmp_path):
    need(find_spec("torch") and find_spec("onnx"), "the train extra")
    from hpe.training.eyes import train_eye_network

    pictures, found, meshes, gaze = drawn_sitters(200)
    truth = np.c_[gaze, np.arange(200) >= 180]
    faces = eye_labels.of_photographs(pictures, found, meshes)
    faces += eye_labels.of_renders(pictures[:100], found[:100], truth[:100])
    train_eye_network(eye_batches.EyeTrainingSet.of(faces), tmp_path, tmp_path, 80, 0)
    read = EyeNet(tmp_path / weights.EYES).read_each(
        list(faces.image[:200]), *np.hsplit(found, [4])
    )
    assert evaluation.auc(pd.Series(read.closed), pd.Series(truth[:, 2] == 1)) > 0.95
    # Of these, it was never told where they look.
    assert np.abs(read.gaze_deg - gaze)[100:180, 0].mean() < 0.7 * np.abs(gaze[100:180, 0]).mean()


STAND_IN_MEDIAPIPE = """
import sys
from types import SimpleNamespace as Group

def detect(rgb):
    rows, columns = (rgb[..., 0] > 200).nonzero()
    if not len(rows):
        return Group(face_landmarks=[])
    red = Group(x=(columns.mean() + 0.5) / len(rgb), y=(rows.mean() + 0.5) / len(rgb), z=0)
    shapes = [Group(category_name=name, score=len(name)) for name in sorted(sys.argv[3:])]
    return Group(face_landmarks=[[red] * 478], face_blendshapes=[shapes])

Image, ImageFormat = lambda kind, rgb: rgb, Group(SRGB=1)
landmarker = Group(create_from_options=lambda options: Group(detect=detect))
vision = Group(FaceLandmarker=landmarker, FaceLandmarkerOptions=lambda *_, **__: None)
tasks = Group(BaseOptions=Group, vision=vision)
"""


def test_the_teacher_runs_in_another_environment_and_its_failure_is_named(tmp_path):
    venv.create(tmp_path / "env", symlinks=sys.platform != "win32")
    folders = sysconfig.get_paths("venv", dict.fromkeys(("base", "platbase"), tmp_path / "env"))
    python, packages = Path(folders["scripts"], Path(sys.executable).name), Path(folders["purelib"])
    (packages / "numpy.pth").write_text(str(Path(np.__file__).parents[1]))
    blank, xywh = np.zeros((100, 100, 3), np.uint8), np.array([30.0, 20, 40, 50])
    faces = [
        (cv2.rectangle(blank.copy(), (55, 25), (64, 34), (0, 0, 255), -1), xywh),
        (blank, xywh),
    ]
    with pytest.raises(ModelError, match=r"face_landmarker\.task does not exist"):
        eye_labels.meshed(faces, tmp_path, python)
    (tmp_path / eye_labels.MESH_FILE).touch()
    (packages / "mediapipe.py").write_text("raise ImportError('a library is missing')")
    with pytest.raises(ModelError, match=r"could not run MediaPipe.*a library is missing"):
        eye_labels.meshed(faces, tmp_path, python)
    (packages / "mediapipe.py").write_text(STAND_IN_MEDIAPIPE)
    meshes = eye_labels.meshed(faces, tmp_path, python)
    assert meshes.found.tolist() == [True, False]
    assert meshes.blendshapes[0].tolist() == [len(name) for name in BLENDSHAPES]
    assert meshes.landmarks[0, 0] == approx([0.2, -0.3, 0], abs=0.01)
    with pytest.raises(InputError, match="needs --mediapipe"):
        train.train("eyes", train.Sources(), tmp_path, tmp_path, None, 0, False)
