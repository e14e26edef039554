"""Each picture shows its own frame number, so every sample's time can be checked against it."""

from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from hpe.schemas.choices import Camera
from hpe.schemas.errors import VideoError
from hpe.schemas.settings import Extraction
from hpe.video import container
from hpe.video.sampling import Decoder, Sampler
from tests import cameras
from tests.cameras import FPS, number_in, numbered

FILES = [
    *(f"h264.{suffix}" for suffix in ("mp4", "mkv", "ts", "flv", "avi", "mpg")),
    *(f"hevc.{suffix}" for suffix in ("mp4", "mkv", "ts")),
    *("vp8.webm", "vp9.webm", "vp9.mp4", "av1.mkv", "mpeg2.ts", "mpeg2.mpg"),
    *("mpeg4.mp4", "mpeg4.avi", "wmv.wmv", "mjpeg.avi"),
]
EVERY = list(range(12 * FPS))
SHOWN = {
    "steady": EVERY,
    "gap": [n for n in EVERY if not 50 <= n < 121],
    "two gaps": [n + 400 * (n > 41) + 3000 * (n > 102) for n in EVERY],
    "slow stretch": [n for n in range(24 * FPS) if n % FPS == 0 or not 47 < n < 300],
}
XVID = Path(__file__).parents[1] / "fixtures/xvid-packed.avi"
"""`EVERY`, by ffmpeg -c:v libxvid -bf 2 -g 30, which packs each B-frame with a later frame."""


def sampled(path, windows=None, camera=Camera()):
    """Return the sound samples' times, the times that they show, and the file's length."""
    with path.open("rb") as file, container.opened(file) as opened:
        sampler = Sampler(*opened, Extraction(), windows, camera=camera)
        rows = [(s.t_s, number_in(s.picture)) for s in sampler if s.picture]
        t_s, numbers = np.array(rows, float).T
        return t_s, numbers / FPS, sampler.declared_s


def made(folder, name, numbers=EVERY, **options):
    pictures = [numbered(n) for n in numbers]
    if name.endswith(".mpg"):  # which stamps a frame only if it fills a block of 2 kB
        rng = np.random.default_rng(0)
        pictures = [
            np.vstack([p, rng.integers(256, size=p.shape, dtype=p.dtype)]) for p in pictures
        ]
    return cameras.encode(folder / name, name.split(".")[0], pictures, numbers, **options)


def assert_true_to(numbers, t_s, shown_s, length_s):
    assert t_s == approx(shown_s, abs=0.07)
    assert length_s == approx((numbers[-1] + 1) / FPS, abs=0.21)
    assert len({int(5 * n / FPS) for n in numbers}) - len(t_s) <= 2


@pytest.mark.parametrize("kind", SHOWN)
@pytest.mark.parametrize("name", FILES)
def test_time_never_shifts(tmp_path, name, kind):
    assert_true_to(SHOWN[kind], *sampled(made(tmp_path, name, SHOWN[kind])))


@pytest.mark.parametrize("name", [n for n in FILES if "mjpeg" not in n and "mpg" not in n])
def test_what_lies_before_the_first_key_frame_is_passed_over_and_keeps_its_time(tmp_path, name):
    cut = cameras.copy(made(tmp_path, name), tmp_path / f"cut_{name}", lambda n, p: n >= 9 and p)
    t_s, shown_s, _ = sampled(cut)
    first_s = 0 if name.endswith(".avi") else 9 / FPS  # AVI keeps the place of what was dropped
    assert shown_s[0] == approx(2, abs=0.21) and t_s + first_s == approx(shown_s, abs=0.21)


@pytest.mark.parametrize("name", ["late.mp4", "late.mkv", "late.ts"])
def test_a_picture_that_begins_after_the_sound_keeps_its_time(tmp_path, name):
    late = cameras.copy(made(tmp_path, "h264.mkv", EVERY[60:]), tmp_path / name, sound_from_s=0)
    t_s, shown_s, length_s = sampled(late)
    assert t_s == approx(shown_s, abs=0.15) and length_s == approx(12, abs=0.3)


@pytest.mark.parametrize("name", ["h264.mp4", "hevc.mp4", "mpeg4.mp4"])
def test_an_mp4_cut_between_key_frames_starts_where_its_edit_list_says(tmp_path, name):
    def earlier(_, packet):
        shift = round(20 / FPS / packet.time_base)
        packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
        return packet

    t_s, shown_s, length_s = sampled(
        cameras.copy(made(tmp_path, name), tmp_path / "a.mp4", earlier)
    )
    assert_true_to(EVERY[:-20], t_s, shown_s - 20 / FPS, length_s)


@pytest.mark.parametrize("jump_s", [-100, 100])
def test_one_broken_timestamp_moves_no_other_frame(tmp_path, jump_s):
    path = made(tmp_path, "h264.ts", [n + 200 * FPS for n in EVERY], options={"bf": "0"})
    content = bytearray(path.read_bytes())
    header = content.index(b"\0\0\1\xe0", len(content) // 3)
    stamp = int.from_bytes(content[header + 9 : header + 14]) + (jump_s * 90_000 >> 15 << 17)
    content[header + 9 : header + 14] = stamp.to_bytes(5)
    path.write_bytes(content)
    t_s, shown_s, length_s = sampled(path)
    assert_true_to(EVERY, t_s, shown_s - 200, length_s)


@pytest.mark.parametrize("name", ["h264.h264", "hevc.hevc"])
def test_raw_streams_and_recorders_files(tmp_path, name):
    raw = made(tmp_path, name)
    assert_true_to(EVERY, *sampled(raw, camera=Camera(default_frame_rate=50)))
    assert sampled(raw, camera=Camera(frame_rate=30))[2] == approx(6)
    numbers = SHOWN["gap"]
    live = {"bf": "0", "x265-params": "log-level=none:keyint=30:bframes=0:pools=none"}
    wrapped = cameras.dav(made(tmp_path, name, numbers, options=live), tmp_path / "a.dav", numbers)
    assert_true_to(numbers, *sampled(wrapped))


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_a_raw_stream_without_a_frame_rate_is_not_guessed_at(tmp_path, codec):
    raw = cameras.without_frame_rate(tmp_path / f"a.{codec}", codec, [numbered(n) for n in EVERY])
    with pytest.raises(VideoError, match="frame_rate"):
        sampled(raw)
    assert_true_to(EVERY, *sampled(raw, camera=Camera(default_frame_rate=FPS)))


@pytest.mark.parametrize("name", [*FILES, "h264.h264", "hevc.hevc", "xvid"])
def test_decoding_resumes_cleanly_at_any_point(tmp_path, name):
    path = XVID if name == "xvid" else made(tmp_path, name)
    for start_s in np.arange(3.6, 6.5, 0.2).round(1):
        t_s, shown_s, _ = sampled(path, [(start_s, start_s + 1), (10, 11)])
        assert t_s == approx(shown_s, abs=0.14) and len(t_s) == 10


@pytest.mark.parametrize(
    ("codec", "options", "is_spared"),
    [
        ("h264", {"bf": "0"}, True),
        ("vp9", {"g": "30"}, True),
        ("h264", {"bf": "0", "x264-params": "intra-refresh=1:scenecut=0"}, False),
    ],
)
def test_the_frames_between_a_sample_and_a_key_frame_are_spared_only_if_nothing_changes(
    tmp_path, monkeypatch, codec, options, is_spared
):
    path, decoded = made(tmp_path, f"{codec}.mkv", options=options), []
    decode = Decoder._decoded
    monkeypatch.setattr(Decoder, "_decoded", lambda *call: decoded.append(1) or decode(*call))

    def pictures():
        decoded.clear()
        with path.open("rb") as file, container.opened(file) as opened:
            return [sample.picture.grey for sample in Sampler(*opened, Extraction())], len(decoded)

    quick, count = pictures()
    monkeypatch.setattr(Decoder, "can_drop_to_a_key", False)
    whole, whole_count = pictures()
    assert np.array_equal(quick, whole) and (count < whole_count) == is_spared
