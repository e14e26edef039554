"""Creatives as agencies deliver them, and sound as broadcasters and recorders change it."""

import io
from fractions import Fraction

import av
import numpy as np
import psutil
import pytest
from pytest import approx
from scipy import signal

from hpe.jobs.demo.panel import RATE
from hpe.schemas.errors import VideoError
from hpe.schemas.settings import Extraction
from hpe.sound import creatives, decoding, search
from hpe.sound.library import Library
from hpe.video import container
from hpe.video.sampling import Sampler
from tests.sound.tunes import cut, encoded, heard, library, room, samples, silence, starts_in, tune

AD, NEXT, SHOW = tune("ad", 15), tune("next", 10), tune("show", 70)
EVENING = room(cut(SHOW, 0, 6), AD, NEXT, cut(SHOW, 6, 10))
TONE = (0.1 * np.sin(2 * np.pi * 1000 * np.arange(4 * RATE) / RATE)).astype(np.float32)


@pytest.fixture(scope="module")
def known():
    return library(ad=AD, next=NEXT)


def delivered(*tracks, shots=(), timecode=None):
    """A track has a row for each channel. A shot is its kind, and its length in seconds."""
    file, rng = io.BytesIO(), np.random.default_rng(0)
    with av.open(file, "w", "mov") as output:
        layouts = [{1: "mono", 2: "stereo", 6: "5.1"}[len(track)] for track in tracks]
        streams = [output.add_stream("pcm_s16le", rate=RATE, layout=one) for one in layouts]
        if shots:
            video = output.add_stream("mpeg4", rate=25, width=64, height=48)
            video.metadata.update({"timecode": timecode} if timecode else {})
            for shot in (shot for shot, seconds in shots for _ in range(25 * seconds)):
                if shot != "still":
                    picture = rng.integers(0, 1 if shot == "black" else 255, (3, 4), np.uint8)
                frame = av.VideoFrame.from_ndarray(picture.repeat(16, 0).repeat(16, 1), "gray")
                output.mux(video.encode(frame))
            output.mux(video.encode())
        for stream, track, layout in zip(streams, tracks, layouts, strict=True):
            frame = av.AudioFrame.from_ndarray(np.array(track, np.float32), "fltp", layout)
            frame.sample_rate, frame.pts = RATE, 0
            output.mux([*stream.encode(frame), *stream.encode()])
    return io.BytesIO(file.getvalue())


SLATED = [("clock", 7), ("black", 3), ("ad", 15), ("still", 5)]
MASTERS = {
    "timecode": ([silence(10), AD, silence(5)], SLATED, "09:59:50:00", (10, 5)),
    "clock and black": ([silence(10), AD, silence(5)], SLATED, None, (10, 5)),
    "a timecode of zero": ([TONE, silence(6), AD, silence(5)], SLATED, "00:00:00:00", (10, 5)),
    "a voice reads the clock": ([cut(SHOW, 0, 3), silence(7), AD], SLATED[:3], None, (10, 0)),
    "tone, with no picture": ([TONE, silence(3), AD, silence(2)], (), None, (7, 2)),
    "only a still": ([AD, silence(10)], [("ad", 15), ("still", 10)], "10:00:00:00", (0, 10)),
    "no master": ([AD], [("ad", 15)], "14:23:51:07", (0, 0)),
}


@pytest.mark.parametrize("sound, shots, timecode, trimmed_s", MASTERS.values(), ids=MASTERS)
def test_the_ad_is_found_within_its_master(sound, shots, timecode, trimmed_s):
    ad = creatives.read("ad", delivered([np.concatenate(sound)], shots=shots, timecode=timecode))
    assert ad.duration_s == 15 and ad.trimmed_s == approx(trimmed_s, abs=0.1)
    assert heard(EVENING, Library([ad])) == [("ad", approx(6, abs=0.15), approx(15, abs=1))]


def test_an_ad_that_opens_and_ends_in_silence_keeps_those_seconds():
    sound = np.concatenate([silence(4), cut(AD, 0, 9), silence(2)])
    ad = creatives.read("ad", delivered([sound], shots=[("ad", 13), ("still", 2)]))
    assert (ad.duration_s, ad.trimmed_s) == (15, (0, 0))


def test_a_stated_start_and_length_have_the_last_word():
    file = delivered([np.concatenate([cut(SHOW, 0, 8), AD, NEXT])])
    ad = creatives.read("ad", file, (8, 15))
    assert heard(EVENING, Library([ad])) == [("ad", approx(6, abs=0.1), approx(15, abs=1))]
    with pytest.raises(VideoError, match=r"33\.0 s long"):
        creatives.read("ad", file, (20, 15))


@pytest.mark.parametrize(
    "tracks",
    [[[0 * AD], [0 * AD], [AD]], [[AD, -AD]], [[AD], [-AD]], [[0 * AD] * 5 + [AD]]],
    ids=["a later track", "opposite phase", "tracks in opposite phase", "the last channel"],
)
def test_the_mix_is_found_in_whichever_channels_carry_it(tracks):
    ad = creatives.read("ad", delivered(*tracks))
    assert starts_in(delivered([EVENING, -EVENING]), Library([ad])) == [approx(6, abs=0.1)]


def played(sound, speed, keeps_pitch):
    if not keeps_pitch:
        return signal.resample_poly(sound, 1000, round(1000 * speed))
    graph = av.filter.Graph()
    source = graph.add_abuffer(
        sample_rate=RATE, format="flt", layout="mono", time_base=Fraction(1, RATE)
    )
    graph.link_nodes(source, graph.add("atempo", str(speed)), graph.add("abuffersink")).configure()
    frame = av.AudioFrame.from_ndarray(sound[None].astype(np.float32), "flt", "mono")
    frame.sample_rate, frame.pts, pieces = RATE, 0, []
    graph.push(frame)
    graph.push(None)
    with pytest.raises(EOFError):
        while True:
            pieces.append(graph.pull().to_ndarray()[0])
    return np.concatenate(pieces)


@pytest.mark.parametrize("keeps_pitch", [False, True])
@pytest.mark.parametrize("speed", [0.95, 0.985, 1.02, 1.05])
def test_an_ad_at_another_speed_is_one_whole_airing(known, speed, keeps_pitch):
    sound = room(cut(SHOW, 0, 6), played(AD, speed, keeps_pitch), NEXT, cut(SHOW, 6, 9), talk=0.5)
    first, second = search.search([samples(sound)], known).heard
    assert first.guesses[0] == ("ad", approx(6, abs=0.15), 15, approx(speed, abs=0.005))
    assert (first.to_s, second.from_s) == approx([6 + 15 / speed] * 2, abs=0.2)


@pytest.mark.parametrize("pace", [0.99, 1.01])
def test_a_microphone_whose_clock_is_off_follows_its_timestamps(known, pace):
    sound = played(room(cut(SHOW, 0, 40), EVENING), pace, keeps_pitch=False)
    file = encoded(sound, "matroska", "pcm_s16le", picture_from_s=0, times=lambda t_s: pace * t_s)
    assert starts_in(file, known) == approx([46, 61], abs=0.15)


def test_packets_that_are_stamped_as_they_arrive_lose_no_sound(known):
    def arrival_s(t_s):
        return np.ceil(t_s) + t_s / 1000

    file = encoded(EVENING, "matroska", "pcm_s16le", picture_from_s=0, times=arrival_s)
    with decoding.opened(file) as track:
        found = search.search(track, known).heard
    assert [(one.from_s, one.heard_s) for one in found] == [
        approx((6, 15), abs=0.2),
        approx((21, 10), abs=0.2),
    ]


@pytest.mark.parametrize("codec, rate", [("mp2", 48_000), ("aac", 8000)])
def test_sound_and_picture_of_joined_pieces_keep_one_clock(known, codec, rate):
    pieces = np.split(np.concatenate([room(cut(SHOW, 0, 45)), EVENING]), 20)
    joined = b"".join(encoded(one, "mpegts", codec, rate, 0).getvalue() for one in pieces)
    with container.opened(io.BytesIO(joined)) as opened:
        last_frame_s = max(sample.t_s for sample in Sampler(*opened, Extraction()))
    with decoding.opened(io.BytesIO(joined)) as track:
        assert sum(map(len, track)) / decoding.RATE == approx(last_frame_s, abs=0.5)


def test_decoding_starts_no_thread():
    process, file = psutil.Process(), encoded(EVENING, "mp4", "aac", 44_100)
    before = process.num_threads()
    with decoding.opened(file) as track:
        assert max(process.num_threads() for _ in track) <= before
