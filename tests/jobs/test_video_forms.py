"""Every form of a video gives the original's results; a broken one keeps what it has."""

import http.server
import threading
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from pytest import approx

import hpe
from tests import staging
from tests.staging import film

TIMES = np.arange(40) / 10


def _stretched(_, stream):
    stream.codec_context.sample_aspect_ratio = Fraction(4, 3)


def _with_cover(path, pictures):
    with av.open(str(path), "w") as output:
        cover = output.add_stream("mjpeg", rate=10, width=640, height=640, pix_fmt="yuvj420p")
        stream = output.add_stream("libx264", rate=10, width=384, height=256)
        output.mux(
            cover.encode(av.VideoFrame.from_ndarray(np.zeros((640, 640, 3), np.uint8), "bgr24"))
            + cover.encode()
        )
        for picture in pictures:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "bgr24")))
        output.mux(stream.encode())


def _joined(path, *parts):
    """Cameras and recorders join transport streams by putting one after the other."""
    path.write_bytes(
        b"".join(film(path, pictures, times=times).read_bytes() for pictures, times in parts)
    )


def _sound(path):
    with av.open(str(path), "w") as output:
        stream = output.add_stream("aac", rate=8000)
        frame = av.AudioFrame.from_ndarray(
            np.zeros((1, 8000), np.float32), format="fltp", layout="mono"
        )
        frame.sample_rate = 8000
        output.mux(stream.encode(frame) + stream.encode())


UNEVEN = [n for n in range(40) if n % 2 == 0 or n > 25]
FORMS = {
    "plain.MOV": film,
    "plain.Mkv": film,
    "transport.ts": film,
    "vp9.webm": lambda path, p: film(
        path, p, "libvpx-vp9", options={"cpu-used": "8", "deadline": "realtime"}
    ),
    "mpeg4.avi": lambda path, p: film(path, p, "mpeg4"),
    "windows.WMV": lambda path, p: film(path, p, "wmv2"),
    "rotated.mp4": lambda path, p: film(
        path, [np.rot90(x) for x in p], prepare=lambda _, s: s.set_display_rotation(-90)
    ),
    "upside_down.mp4": lambda path, p: film(
        path, [np.rot90(x, 2) for x in p], prepare=lambda _, s: s.set_display_rotation(180)
    ),
    "variable_rate.mkv": lambda path, p: film(path, [p[n] for n in UNEVEN], times=TIMES[UNEVEN]),
    "late_start.mkv": lambda path, p: film(path, p, times=TIMES + 100),
    "wrapping.ts": lambda path, p: film(path, p, times=TIMES + 2**33 / 90_000 - 2),
    "jump_back.ts": lambda path, p: _joined(path, (p[:20], TIMES + 500), (p[20:], TIMES + 10)),
    "jump_ahead.ts": lambda path, p: _joined(path, (p[:20], TIMES + 10), (p[20:], TIMES + 5000)),
    "no_length.mkv": lambda path, p: film(path, p, container_options={"live": "1"}),
    "wide_pixels.mp4": lambda path, p: film(
        path, [cv2.resize(x, (288, 256)) for x in p], prepare=_stretched
    ),
    "interlaced.mp4": lambda path, p: film(path, p, options={"flags": "+ildct+ilme"}),
    "ten_bits.mkv": lambda path, p: film(path, p, pix_fmt="yuv420p10le"),
    "grey.mkv": lambda path, p: film(path, p, "ffv1", pix_fmt="gray"),
    "size_changes.ts": lambda path, p: _joined(
        path, (p[:20], TIMES + 1), ([cv2.resize(x, (576, 384)) for x in p[20:]], TIMES + 3)
    ),
    "cover_art.mkv": _with_cover,
}


@pytest.fixture(scope="module")
def requests():
    """A server on loopback that notes whatever asks it for something."""
    seen = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port, seen
        server.shutdown()


@pytest.fixture(scope="module")
def done(tmp_path_factory, requests):
    folder = tmp_path_factory.mktemp("forms")
    pictures = staging.frames(4, staging.glancing)
    film(folder / "original.mp4", pictures)
    for name, make in FORMS.items():
        make(folder / f"{name.replace('.', '_')}.{name.partition('.')[2]}", pictures)
    for suffix, options in ("mkv", {}), ("mp4", {"movflags": "faststart"}), ("ts", {}):
        content = film(
            folder / f"damaged_{suffix}.{suffix}", pictures * 3, container_options=options
        ).read_bytes()
        middle = len(content) // 2
        if suffix != "ts":
            (folder / f"cut_{suffix}.{suffix}").write_bytes(content[:middle])
        lost = len(content) // 6
        (folder / f"damaged_{suffix}.{suffix}").write_bytes(
            content[:middle] + bytes(lost) + content[middle + lost :]
        )
    film(folder / "gap.mkv", pictures, times=TIMES + 5 * (TIMES >= 2))
    _sound(folder / "sound.mp4")
    (folder / "empty.mp4").touch()
    (folder / "text.mp4").write_text("not a video\n" * 100)
    (folder / "concat.mp4").write_text("ffconcat version 1.0\nfile original.mp4\n")
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nhttp://127.0.0.1:{requests[0]}/a.ts\n#EXT-X-ENDLIST\n"
    (folder / "playlist.mp4").write_text(playlist)
    return hpe.run(folder, folder / ".store")


@pytest.mark.parametrize("name", [name.replace(".", "_") for name in FORMS])
def test_form_gives_the_originals_results(done, name):
    recording = done.store.recording(name)
    assert (recording.status, recording.width, recording.height) == ("ok", 384, 256)
    assert recording.duration_s == approx(4, abs=0.11)
    seconds = done.store.viewer_seconds.query("second < 4")
    found, original = (seconds[seconds.recording_id == n] for n in (name, "original"))
    assert found.attentive_s.tolist() == approx([1, 1, 0, 1], abs=0.21)
    assert found[["x", "y"]].to_numpy() == approx(original[["x", "y"]].to_numpy(), abs=5)


@pytest.mark.parametrize("name", ["cut_mkv", "cut_mp4", "damaged_mkv", "damaged_mp4", "damaged_ts"])
def test_a_broken_file_is_partial_and_keeps_the_rest(done, name):
    recording = done.store.recording(name)
    assert name in done.partial and recording.duration_s == approx(12, abs=0.3)
    assert (
        5 <= recording.measured_s <= 6.5
        if name.startswith("cut")
        else 8 <= recording.measured_s <= 10.6
    )
    seconds = done.store.viewer_seconds.query("recording_id == @name")
    assert seconds.viewer_id.nunique() == 1 and seconds.present_s.sum() == approx(
        recording.measured_s, abs=0.5
    )


def test_a_gap_in_the_timestamps_is_unmeasured(done):
    assert done.store.recording("gap")[["status", "duration_s", "measured_s"]].tolist() == [
        "partial",
        approx(9, abs=0.1),
        approx(4, abs=0.1),
    ]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("sound", "sound only"),
        ("empty", "empty"),
        ("text", "not a video"),
        ("concat", "not a video"),
        ("playlist", "not a video"),
    ],
)
def test_what_is_no_video_fails_with_its_cause(done, requests, name, cause):
    assert cause in done.failed[name] and not requests[1]


def test_an_oversize_frame_is_refused(tmp_path):
    film(tmp_path / "wide.mkv", [np.zeros((16, 8208, 3), np.uint8)], "ffv1")
    assert "limit is 8192" in hpe.extract(tmp_path / "wide.mkv", tmp_path / "store").failed["wide"]


@pytest.mark.usefixtures("no_report")
def test_real_awkward_containers(shared, tmp_path):
    done = hpe.run(shared / "clips/containers", tmp_path / "store")
    assert done.complete and done.recordings == 5 and (done.store.recordings.duration_s > 0).all()
