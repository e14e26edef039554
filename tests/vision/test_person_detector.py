"""The person detector, its peer, and its training."""

import re
from importlib.util import find_spec

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hpe import boxes, weights
from hpe.perception import published
from hpe.perception.people import PersonDetector, brightened, to_xywh
from hpe.schemas.errors import InputError, ModelError
from hpe.training import person_photographs, person_tiles
from tests.conftest import need

# A standing figure, in heads from the middle of its box: COCO's 17 keypoints in order.
POSE = np.array(
    [
        *[(0, -2.4), (0.15, -2.55), (-0.15, -2.55), (0.36, -2.5), (-0.36, -2.5)],
        *[(0.7, -1.7), (-0.7, -1.7), (1, -0.8), (-1, -0.8), (1.1, 0), (-1.1, 0)],
        *[(0.4, 0.3), (-0.4, 0.3), (0.5, 1.5), (-0.5, 1.5), (0.5, 2.7), (-0.5, 2.7)],
    ]
)


def drawn(rng, width=192, height=192):
    """Return a dull blotchy picture with a white figure in it, the figure's box and keypoints."""
    bgr = cv2.resize(rng.integers(20, 110, (5, 5, 3), np.uint8), (width, height))
    unit = rng.uniform(17, 24)
    centre = rng.uniform((1.5 * unit, 3.2 * unit), (width - 1.5 * unit, height - 3.2 * unit))
    points = centre + unit * POSE
    head = np.array([*points[3:5].mean(axis=0), unit])
    mask = person_photographs.figure(points, head, (width, height), 0.6)
    bgr[mask > 0] = 240
    return bgr, np.array(cv2.boundingRect(mask), float), np.column_stack([points, np.full(17, 2)])


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("coco"), np.random.default_rng(0)
    scenes, people = [], []
    for number in range(8):
        bgr, xywh, keypoints = drawn(rng)
        name = {"file": f"{number}.png"}
        scenes.append(name | {"image": cv2.imencode(".png", bgr)[1].tobytes()})
        box = dict(zip("xywh", xywh, strict=True))
        people.append(name | box | {"keypoints": keypoints.ravel().tolist()})
    pq.write_table(pa.Table.from_pylist(scenes), folder / "scenes.parquet")
    pq.write_table(pa.Table.from_pylist(people), folder / "people.parquet")
    return [folder / "scenes.parquet"], folder / "people.parquet"


@pytest.fixture
def train(tables, monkeypatch):
    """The recipe from random weights, on batches small enough for a test."""
    need(find_spec("torch") and find_spec("onnx"), "the train extra")
    from hpe.training import people

    monkeypatch.setattr(people, "BATCHES", ((4, (96, 96)),))

    def run(work, teachers=None, backbone=None, **options):
        out = work / "people.onnx"
        people.train_people(*tables, teachers, work, out, backbone=backbone, **options)
        return out

    return run


@pytest.fixture(scope="module")
def detector():
    return PersonDetector()


def frame_of(path, second):
    capture = cv2.VideoCapture(str(path))
    capture.set(cv2.CAP_PROP_POS_MSEC, 1000 * second)
    return capture.read()[1]


@pytest.fixture(scope="module")
def two_people(shared):
    """A man and a woman side by side at a table, whose heads are at `HEADS`."""
    return frame_of(shared / "homes/two_talk.mp4", 5)


HEADS = np.array([(0.3, 0.28), (0.78, 0.33)])


def head_places(found, bgr):
    places = boxes.centres(to_xywh(found.head_xyxy)) / bgr.shape[1::-1]
    return places[np.argsort(places[:, 0])]


def dim_and_grey(bgr):
    noisy = bgr.mean(axis=2) * 0.15 + np.random.default_rng(0).normal(0, 1.5, bgr.shape[:2])
    return cv2.cvtColor(noisy.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2BGR)


@pytest.mark.parametrize(
    "change", [np.copy, dim_and_grey, lambda bgr: cv2.resize(bgr, (1760, 1440))]
)
def test_neighbours_get_one_box_each_with_their_own_head(detector, two_people, change):
    bgr = change(two_people)
    found = detector.detect(bgr, 0.5)
    assert len(found) == 2
    assert head_places(found, bgr) == pytest.approx(HEADS, abs=0.06)
    assert (found.head_score > 0.3).all()
    assert (boxes.overlap(to_xywh(found.xyxy), to_xywh(found.head_xyxy)).diagonal() > 0.7).all()


def test_someone_is_found_from_behind_and_on_their_side(detector, shared):
    bgr = frame_of(shared / "homes/backs_turned.mp4", 10)
    upright, lying = detector.detect(bgr, 0.4), detector.detect(np.rot90(bgr), 0.4)
    assert len(upright) == len(lying) == 1
    left, top, right, bottom = upright.xyxy[0]
    turned = np.array([[top, bgr.shape[1] - right, bottom - top, right - left]])
    assert boxes.iou(to_xywh(lying.xyxy), turned)[0, 0] > 0.6


@pytest.mark.parametrize("quarters", [1, -1])
def test_a_second_look_places_someone_who_lies_with_their_head_and_trunk(
    detector, shared, quarters
):
    bgr = np.ascontiguousarray(np.rot90(frame_of(shared / "homes/backs_turned.mp4", 10), quarters))
    first, second = detector.detect(bgr)[:1], detector.detect_lying(bgr)[:1]
    assert boxes.iou(to_xywh(first.xyxy), to_xywh(second.xyxy))[0, 0] > 0.7
    head_x, (neck_x, _, hips_x, _) = second.head_xyxy[0, ::2].mean(), second.trunk[0]
    assert head_x * quarters < neck_x * quarters < hips_x * quarters


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (3000, 2), (481, 639)])
@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_frame_of_any_shape_has_nobody(detector, shape, level):
    found = detector.detect(np.full((*shape, 3), level, np.uint8), 0.3)
    assert found.xyxy.shape == found.head_xyxy.shape == (0, 4)
    assert found.score.shape == found.head_score.shape == (0,)


def test_weak_detections_are_ranked_and_inside_the_frame(detector):
    found = detector.detect(drawn(np.random.default_rng(1), 333, 201)[0], 0.0)
    assert len(found) > 1
    assert found.xyxy.dtype == found.head_xyxy.dtype == np.float32
    assert (np.diff(found.score) <= 0).all()
    assert (found.xyxy >= 0).all() and (found.xyxy <= (333, 201, 333, 201)).all()
    assert np.isfinite(found.head_xyxy).all()


def test_only_dim_pictures_are_brightened():
    ramp = np.tile(np.arange(256, dtype=np.uint8)[:, None, None], (1, 8, 3))
    assert (brightened(ramp) == ramp).all()
    assert brightened(ramp // 8).mean() > 100


def test_wrong_pictures_and_wrong_models_are_refused(detector):
    with pytest.raises(InputError, match=r"uint8 of shape \(8, 8\)"):
        detector.detect(np.zeros((8, 8), np.uint8))
    with pytest.raises(ModelError, match="not a person detector"):
        PersonDetector(weights.locate(weights.FACE))
    with pytest.raises(ModelError, match="not YOLOX-nano"):
        published.YoloxDetector(weights.locate(weights.PEOPLE))


def test_the_weights_are_small():
    assert weights.locate(weights.PEOPLE).stat().st_size < 4e6


def test_the_peer_finds_the_same_people(detector, two_people, shared):
    peer = published.YoloxDetector(shared / "models" / published.YOLOX_FILE)
    theirs, ours = peer.detect(two_people, 0.5), detector.detect(two_people, 0.5)
    assert len(theirs) == 2
    assert (boxes.iou(to_xywh(theirs.xyxy), to_xywh(ours.xyxy)).max(axis=1) > 0.6).all()
    assert len(peer.detect(np.zeros((90, 160, 3), np.uint8))) == 0


def test_a_head_is_placed_from_the_shoulders_when_no_face_shows():
    _, xywh, keypoints = drawn(np.random.default_rng(2))
    xyxy = np.concatenate([xywh[:2], xywh[:2] + xywh[2:]])
    facing = person_photographs.person_of(xyxy, keypoints).head
    keypoints[:5] = 0
    assert person_photographs.person_of(xyxy, keypoints).head == pytest.approx(
        facing, abs=0.2 * facing[2]
    )
    xyxy[1] = keypoints[5, 1] - 2  # cut off at the shoulders
    assert np.isnan(person_photographs.person_of(xyxy, keypoints).head).all()


def test_labels_follow_people_through_turning_cutting_and_pasting(tables):
    stock = person_tiles.Stock(person_photographs.read(*tables, None))
    rng = np.random.default_rng(0)
    on_white, lying = [], 0
    for _ in range(60):
        tile = person_tiles.compose(rng, stock, (128, 96))
        for figure in tile.figures:
            column, row = np.minimum(figure.shape, (127, 95)).astype(int).T
            on_white.append(np.mean(tile.bgr[row, column].mean(axis=1) > 100))
            lying += np.ptp(column) > 1.5 * np.ptp(row)
    assert len(on_white) > 40 and lying > 5
    assert np.mean(on_white) > 0.7  # the figure covers about a tenth of its picture


def test_training_learns_to_find_figures_that_it_has_not_seen(train, tmp_path):
    trained = PersonDetector(train(tmp_path, steps=60), input_pixels=96 * 96)
    rng, ious = np.random.default_rng(5), []
    for _ in range(10):
        bgr, xywh, _ = drawn(rng)
        ious.append(boxes.iou(to_xywh(trained.detect(bgr, 0.0).xyxy[:1]), xywh[None])[0, 0])
    assert np.median(ious) > 0.5


def test_training_is_seeded_and_resumes(train, tmp_path, monkeypatch):
    from hpe.training import loop

    monkeypatch.setattr(loop, "CHECKPOINT_STEPS", 2)
    whole = train(tmp_path / "whole", steps=6).read_bytes()
    assert train(tmp_path / "other", steps=6, seed=1).read_bytes() != whole

    compose, composed = person_tiles.compose, []

    def compose_until_stopped(*arguments):
        composed.append(arguments)
        if len(composed) == 10:  # in the third step
            raise KeyboardInterrupt
        return compose(*arguments)

    monkeypatch.setattr(person_tiles, "compose", compose_until_stopped)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "stopped", steps=6)
    assert train(tmp_path / "stopped", steps=6).read_bytes() == whole
    assert len(composed) == 10 + 4 * 4
    for options in ({"steps": 20}, {"steps": 6, "seed": 1}):
        with pytest.raises(InputError, match="a run of 6 steps with seed 0"):
            train(tmp_path / "stopped", **options)


def test_the_network_comes_to_imitate_the_teacher(train, shared, tmp_path, monkeypatch, caplog):
    from hpe.training import loop

    monkeypatch.setattr(loop, "CHECKPOINT_STEPS", 6)
    with caplog.at_level("INFO", loop.log.name):
        train(tmp_path, shared / "models", steps=12)
    first, last = map(float, re.findall(r"imitation (\S+)", caplog.text))
    assert 0 < last < 0.95 * first


def test_the_quick_gradient_of_a_halving_convolution_is_the_true_one(train):
    import torch

    from hpe.training.person_network import Convolution

    torch.manual_seed(0)
    layer, features = Convolution(4, 4, 5, 2, 4), torch.randn(2, 4, 8, 6, requires_grad=True)
    quick, true = (
        torch.autograd.grad(layer.train(mode)(features).square().sum(), features)[0]
        for mode in (True, False)
    )
    assert torch.allclose(quick, true, atol=1e-5)


def test_unusable_training_inputs_are_named(train, tables, tmp_path):
    scenes, people = tables
    with pytest.raises(InputError, match="has no column image"):
        person_photographs.read([people], people, None)
    with pytest.raises(InputError, match="cannot be read as a Parquet table"):
        person_photographs.read(scenes, tmp_path / "absent.parquet", None)
    with pytest.raises(ModelError, match=r"yolox_nano\.onnx does not exist"):
        train(tmp_path, teachers=tmp_path)
    with pytest.raises(ModelError, match="cannot be read as a safetensors file"):
        train(tmp_path, backbone=people)
