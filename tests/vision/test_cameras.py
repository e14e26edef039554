"""What real cameras do to a picture: turn it, clean it, freeze it, damage it and light it oddly."""

import itertools
import random

import cv2
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import hpe
from hpe.perception.pipeline import observe
from hpe.schemas.settings import Extraction
from hpe.video import container
from hpe.video.quality import SeenFaces, frozen
from hpe.video.sampling import Sampler
from tests import cameras, staging
from tests.staging import Person, film, write

TURNS = {"inverted": 180, "on its left": 90, "on its right": 270}
SCRIPT = [1, 1, 0, 1, 1, 1]


def first_picture(path):
    with path.open("rb") as file, container.opened(file) as opened:
        return next(iter(Sampler(*opened, Extraction()))).picture


def off_centre(t):
    return [Person(x=120, yaw=62 * (2 <= t < 3))]


def tagged(a, b, c, d):
    matrix = [round(65536 * value) for value in (a, b, 0, c, d, 0, 0, 0)] + [1 << 30]
    return lambda _, stream: stream.set_display_matrix(matrix)


@pytest.fixture(scope="module")
def pictures():
    return staging.frames(6, off_centre)


@pytest.mark.parametrize("codec", ["h264", "hevc"])
@pytest.mark.parametrize("mirror", [1, -1])
@pytest.mark.parametrize("quarters", range(4))
def test_the_whole_display_matrix_is_applied(tmp_path, pictures, codec, mirror, quarters):
    cosine, sine = ((1, 0), (0, 1), (-1, 0), (0, -1))[quarters]
    stored = np.rot90(pictures[0], quarters)[:, ::mirror]
    tag = tagged(mirror * cosine, mirror * sine, -sine, cosine)
    shown = first_picture(cameras.encode(tmp_path / "a.mp4", codec, [stored] * 5, prepare=tag))
    assert np.abs(shown.bgr.astype(int) - pictures[0]).mean() < 5


def test_a_tag_of_any_angle_is_applied(tmp_path, pictures):
    tilted = cv2.warpAffine(pictures[0], cv2.getRotationMatrix2D((191.5, 127.5), 20, 1), (384, 256))
    cosine, sine = np.cos(np.radians(20)), np.sin(np.radians(20))
    shown = first_picture(
        film(tmp_path / "a.mp4", [tilted], prepare=tagged(cosine, sine, -sine, cosine))
    )
    assert np.abs(shown.bgr.astype(int) - pictures[0])[60:-60, 60:-60].mean() < 5


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv444p", "yuv420p10le"])
@pytest.mark.parametrize("matrix", ["YCgCo", "bt2020c", "ICtCp"])
def test_unusual_colour_tags(tmp_path, pictures, matrix, pix_fmt):
    picture = pictures[0]
    if matrix == "YCgCo":  # given as BT.601, so that the encoder's conversion leaves these planes
        to_ycocg = np.array([[0.25, 0.5, 0.25, 0], [-0.5, 0, 0.5, 128], [-0.25, 0.5, -0.25, 128]])
        picture = cv2.cvtColor(cv2.transform(picture, to_ycocg), cv2.COLOR_YCrCb2BGR)
    options = {"x264-params": f"colormatrix={matrix}:transfer=log316"}
    shown = first_picture(film(tmp_path / "a.mkv", [picture], pix_fmt=pix_fmt, options=options))
    assert np.abs(shown.bgr.astype(int) - pictures[0]).mean() < 5


@pytest.mark.usefixtures("no_report")
def test_an_untagged_camera_is_turned_upright_and_a_manifest_can_say_so(tmp_path, pictures):
    late = staging.frames(12, lambda t: off_centre(t - 6) * int(t >= 6))
    for name, degrees in TURNS.items():
        film(tmp_path / f"{name}.mp4", [np.rot90(p, degrees // 90) for p in pictures])
    film(tmp_path / "late.mp4", [np.rot90(p, 2) for p in late])
    gets_up = staging.frames(12, lambda t: [Person(x=250, roll=90) if t < 8 else Person()])
    film(tmp_path / "gets up.mp4", gets_up)
    for degrees in (90, 180):
        film(tmp_path / f"ornament {degrees}.mp4", [np.rot90(pictures[0], degrees // 90)] * 60)
    store = hpe.run(tmp_path, tmp_path / "store").store
    turns = store.recordings.set_index("recording_id").rotation_deg
    unturned = dict.fromkeys(["gets up", "ornament 90", "ornament 180"], 0)
    assert turns.to_dict() == TURNS | {"late": 180} | unturned
    every = store.viewer_seconds
    for name in [*TURNS, "late"]:
        seconds = every[every.recording_id == name]
        assert seconds.attentive_s.tolist() == approx(SCRIPT, abs=0.21)
        assert seconds.x.tolist() == approx([120] * 6, abs=20)  # a turned face lies to one side

    manifest = write(tmp_path / "m.csv", "path,rotation_deg\ninverted.mp4,0\non its left.mp4,-270°")
    assert hpe.run(manifest, tmp_path / "store").extracted == 1
    assert store.recording("inverted").rotation_deg == 0
    hpe.overlay(tmp_path / "store", "on its left", tmp_path / "store/drawn.mp4", end_s=1)
    assert first_picture(tmp_path / "store/drawn.mp4").grey.shape == (256, 384)
    with pytest.raises(hpe.HpeError, match="row 2, column 'rotation_deg': '45' is not 0, 90"):
        hpe.run(write(manifest, "path,rotation_deg\nlate.mp4,45"), tmp_path / "store")


@pytest.mark.usefixtures("no_report")
def test_the_files_of_a_session_are_all_turned_one_way(tmp_path, pictures):
    empty, lying = (staging.frames(4, lambda t, n=n: [Person(x=250, roll=90)] * n) for n in (0, 1))
    files = {"a1": (empty, 1), "a2": (pictures, 1), "b1": (lying, 0), "b2": (pictures, 0)}
    for name, (frames, quarters) in files.items():
        film(tmp_path / f"{name}.mp4", [np.rot90(frame, quarters) for frame in frames])
    rows = "\n".join(f"{name}.mp4,{name[0]}" for name in files)
    manifest = write(tmp_path / "m.csv", f"path,session_id\n{rows}")
    assert hpe.run(tmp_path / "b1.mp4", tmp_path / "store").store.recording("b1").rotation_deg
    for redone in (2, 0):
        done = hpe.run(manifest, tmp_path / "store")
        assert done.store.recordings.rotation_deg.tolist() == [90, 90, 0, 0]
        assert done.sessions_aggregated == redone


def test_a_freeze_of_minutes_needs_no_lively_viewer():
    """From stored measures alone: a face that stirs now and then, and then not at all."""
    t_s = np.arange(1000) / 5
    moved = (np.arange(1000) % 4 == 0) & (t_s < 50)

    def frozen_s(length):
        faces = SeenFaces(np.arange(length), np.ones(length), moved[:length], np.zeros(length))
        return frozen(t_s[:length], np.ones(length), np.zeros(length), faces).sum() / 5

    assert frozen_s(400) == 0 and frozen_s(1000) == approx(150, abs=1.5)


@pytest.mark.usefixtures("no_report")
def test_a_raw_stream_is_asked_for_its_frame_rate(tmp_path, pictures):
    cameras.without_frame_rate(tmp_path / "a.h264", "h264", pictures)
    assert "--frame-rate" in hpe.run(tmp_path, tmp_path / "store").failed["a"]
    done = hpe.run(tmp_path, tmp_path / "store", frame_rate=10)
    assert done.complete and done.store.viewer_seconds.attentive_s.tolist() == approx(SCRIPT)
    for rate, duration_s in ("12,5", 4.8), ("30000/1001", 2.002):
        done = hpe.run(write(tmp_path / "m.csv", f"path;fps\na.h264;{rate}"), tmp_path / "store")
        assert done.store.recording("a").duration_s == approx(duration_s)


def with_grain(frames, sigma):
    rng = np.random.default_rng(1)
    return [cv2.add(f, sigma * rng.standard_normal(f.shape, "f"), dtype=cv2.CV_8U) for f in frames]


def frozen_for(frames, start, end):
    return frames[:start] + [frames[start - 1]] * (end - start) + frames[end:]


def bands(t, frame):
    return frame * (0.8 + 0.2 * np.sin(np.arange(256) / 16 + 5 * t))[:, None, None]


PORTRAIT = Person(x=290, y=60, look=1, sway=0, face_px=30)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cameras")
    viewer = staging.frames(20, lambda t: [Person(sway=2)])
    scenes = {
        "clean and empty": staging.frames(20, lambda t: [], noisy=False),
        "clean and left": staging.frames(
            20, lambda t: [PORTRAIT, *[Person(x=130)] * (not 5 <= t < 15)], noisy=False
        ),
        "clean and quiet": staging.frames(
            20, lambda t: [Person(sway=0.3, yaw=56 * (8 <= t < 11))], noisy=False
        ),
        "frozen viewer": frozen_for(viewer, 60, 140),
        "frozen grain": frozen_for(with_grain(staging.frames(20, lambda t: []), 12), 60, 140),
        "frozen throughout": viewer[:1] * 200,
        "bands": staging.frames(20, lambda t: [PORTRAIT, Person(x=130)], bands),
    }
    rows = ["path,session_id"]
    for name, frames in scenes.items():
        for codec in ("h264", "hevc"):
            cameras.encode(folder / f"{name} {codec}.mp4", codec, frames, fps=10)
            rows.append(f"{name} {codec}.mp4,{name} {codec}")
    for part in range(4):
        film(folder / f"part{part}.mp4", frozen_for(viewer, 40, 160)[50 * part :][:50])
        rows.append(f"part{part}.mp4,frozen across files")
    glances = staging.frames(20, lambda t: [Person(yaw=56 * (t % 4 >= 2))])
    kept = [n for n in range(200) if n % 10 == 0 or not 40 < n < 160]
    film(folder / "slows.mp4", [glances[n] for n in kept], times=np.array(kept) / 10)
    rows.append("slows.mp4,slows")
    return hpe.run(write(folder / "m.csv", "\n".join(rows)), folder / "store").store


def figures(store, name):
    session = store.sessions.set_index("session_id").loc[name]
    attentive_s = store.viewer_seconds.query("session_id == @name").attentive_s.sum()
    return session.measured_s, session.viewers, attentive_s


@pytest.mark.parametrize("codec", ["h264", "hevc"])
@pytest.mark.parametrize(
    ("name", "measured_s", "viewers", "attentive_s"),
    [
        ("clean and empty", 20, 0, 0),
        ("clean and left", 20, 1, 10),
        ("clean and quiet", 20, 1, 17),
        ("frozen viewer", 12, 1, 12),
        ("frozen grain", 12, 0, 0),
        ("bands", 20, 1, 20),
    ],
)
def test_stillness_freezes_and_flicker(store, codec, name, measured_s, viewers, attentive_s):
    expected = measured_s, viewers, attentive_s
    assert figures(store, f"{name} {codec}") == approx(expected, abs=0.9)
    assert store.recording(f"{name} {codec}").measured_s == approx(measured_s, abs=0.9)


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_a_session_that_is_frozen_from_start_to_end_is_not_an_empty_room(store, codec):
    session = store.sessions.set_index("session_id").loc[f"frozen throughout {codec}"]
    assert (session.measured_s, session.lost_s) == approx((0, 20))


@pytest.mark.parametrize(("grain", "measured_s"), [(0, 0), (1, 660)], ids=["frozen", "denoised"])
def test_an_empty_room_is_frozen_if_its_key_frames_repeat_for_minutes(
    tmp_path, in_process, grain, measured_s
):
    """A camera that removes noise repeats a picture too, but only up to the next key frame."""
    room = staging.frames(0.1, lambda t: [], size=(192, 128), noisy=False)
    pictures = [picture for picture in with_grain(room * 165, grain) for _ in range(4)]
    video = film(tmp_path / "a.mp4", pictures, fps=1, options={"g": "4", "qp": "24"})
    hpe.extract(video, tmp_path / "store")
    assert hpe.aggregate(tmp_path / "store").store.sessions.measured_s.item() == measured_s


def test_a_freeze_that_spans_several_files(store):
    assert figures(store, "frozen across files") == approx((8, 1, 8), abs=0.9)


def test_looks_keep_their_length_where_the_camera_slows(store):
    seconds = store.viewer_seconds.query("session_id == 'slows'")
    assert seconds.attentive_s.tolist() == approx([1, 1, 0, 0] * 5, abs=0.21)


@pytest.mark.parametrize("fill", ["zeros", "garbage"])
@pytest.mark.parametrize("codec", ["h264", "hevc", "vp9", "av1"])
def test_a_damaged_picture_is_not_measured(tmp_path, codec, fill):
    key_frames = itertools.count(1)

    def overwrite_the_second_key_frame(index, packet):
        content = bytearray(bytes(packet))
        if packet.is_keyframe and next(key_frames) == 2:
            start, length = len(content) // 8, len(content) // 2
            content[start : start + length] = (
                bytes(length) if fill == "zeros" else random.Random(0).randbytes(length)
            )
        return cameras.with_bytes(packet, content)

    whole = cameras.encode(tmp_path / "whole.mkv", codec, staging.frames(9, off_centre), fps=10)
    damaged = cameras.copy(whole, tmp_path / "damaged.mkv", overwrite_the_second_key_frame)
    with damaged.open("rb") as file:
        frames = observe(file, Extraction(), lambda *_: None)
    measured = np.array([reason is None for reason in frames.reason])
    assert not measured[(frames.t_s > 3.3) & (frames.t_s < 5.7)].any()
    assert measured[(frames.t_s < 2.6) | (frames.t_s > 6.1)].all()


# From the data folder's `cases/README.md`: length, measured, viewers and attentive seconds.
CASES = dict.fromkeys(["control", "hflip_tag", "upside_down", "raw", "nvr"], (20, 20, 4, 44)) | {
    "dropouts": (30, 22, 4, 46),
    "gap_bframes": (20, 15.3, 4, 34),
    "late_key": (16, 10, 4, 22),
    "quiet_real": (20, 20, 1, 20),
    "still_one_glance": (20, 20, 1, 17),
    "bands": (20, 20, 2, 32),
    "swap_out": (22, 22, 2, 29),
}


@pytest.mark.usefixtures("no_report")
def test_files_that_went_wrong(shared, tmp_path):
    done = hpe.run(shared / "cases" / "*.*", tmp_path / "store")
    assert not done.failed and set(done.partial) == {"dropouts", "gap_bframes", "late_key"}
    for name, (duration_s, measured_s, viewers, attentive_s) in CASES.items():
        assert done.store.recording(name).duration_s == approx(duration_s, abs=0.1)
        assert figures(done.store, name)[:2] == approx((measured_s, viewers), abs=0.1), name
        assert figures(done.store, name)[2] == approx(attentive_s, rel=0.08), name
    # At a frame a second, each change of state is placed up to a second late.
    slow, control = figures(done.store, "one_fps_stretch"), figures(done.store, "control")
    assert slow[:2] == approx(control[:2], abs=0.1) and slow[2] == approx(control[2], abs=3)
    swapped = done.store.viewer_seconds.query("recording_id == 'swap_out' and second in (0, 20)")
    assert swapped.sort_values(["viewer_id", "second"]).x.tolist() == approx(
        [195, 435, 440, 200], abs=20
    )
    lost = pd.read_parquet(tmp_path / "store/spans").query("state == 'unmeasured'")
    edges = lost.set_index("session_id").loc[["late_key", "gap_bframes"], ["start_s", "end_s"]]
    assert edges.to_numpy() == approx(np.array([[0, 6], [7.3, 12]]), abs=0.15)
