"""Finding creatives in sound, and reading that sound from real files."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from hpe.jobs.demo import panel
from hpe.jobs.demo.panel import RATE
from hpe.schemas.errors import VideoError
from hpe.sound import creatives, prints, search
from hpe.sound.library import Library, same_sounding
from tests.sound.tunes import cut, encoded, heard, library, room, samples, silence, starts_in, tune

LONG, SHORT, SHOW = tune("long", 30), tune("short", 6), tune("show", 70)
CUT_DOWN = np.concatenate([cut(LONG, 0, 10), cut(LONG, 25)])
TAGGED = np.concatenate([cut(LONG, 0, 25), tune("tag", 5)])


@pytest.fixture(scope="module")
def twins():
    return library(long=LONG, cut=CUT_DOWN, tag=TAGGED, short=SHORT, first=cut(SHOW, 50, 62))


def airing(ad_id, start_s, heard_s):
    return ad_id, approx(start_s, abs=0.1), approx(heard_s, abs=1)


@settings(max_examples=8)
@given(st.floats(0, 45), st.floats(0.02, 3))
def test_an_ad_is_found_wherever_it_falls_and_however_loud(twins, start_s, gain):
    sound = room(cut(SHOW, 0, 20), cut(SHOW, 0, start_s + 0.01), SHORT, cut(SHOW, 0, 3), talk=0.7)
    assert heard(gain * sound, twins) == [airing("short", 20 + start_s, 6)]


def test_twins_are_told_apart(twins):
    sound = room(cut(SHOW, 0, 5), CUT_DOWN, TAGGED, LONG, cut(SHOW, 5, 9), talk=0.7)
    assert heard(sound, twins) == [
        airing("cut", 5, 15),
        airing("tag", 20, 30),
        airing("long", 50, 30),
    ]


def test_a_part_that_fits_several_creatives_names_them_all(twins):
    sound = room(cut(SHOW, 0, 5), cut(LONG, 0, 8), cut(SHOW, 5, 30), cut(LONG, 0, 17), SHOW[:99999])
    assert heard(sound, twins) == [airing("cut|long|tag", 5, 8), airing("long|tag", 38, 17)]


def test_a_cut_down_that_is_the_long_ads_opening_is_itself():
    known = library(long=LONG, opening=cut(LONG, 0, 15))
    sound = room(cut(SHOW, 0, 5), cut(LONG, 0, 15), cut(SHOW, 5, 25), LONG, cut(SHOW, 0, 3))
    assert heard(sound, known) == [airing("opening", 5, 15), airing("long", 40, 30)]


def test_another_voice_over_the_same_music_is_another_ad():
    def voiced(name):
        speaking = np.random.default_rng(list(name.encode())).random(40) < 0.6
        return 0.6 * tune("bed", 15) + 1.5 * tune(name, 15) * np.repeat(speaking, 15 * RATE // 40)

    sound = room(cut(SHOW, 0, 3), voiced("hers"), cut(SHOW, 3, 6), voiced("his"), cut(SHOW, 6, 9))
    both = library(hers=voiced("hers"), his=voiced("his"))
    assert heard(sound, both) == [airing("hers", 3, 15), airing("his", 21, 15)]
    assert heard(sound, library(his=voiced("his"))) == [airing("his", 21, 15)]


def test_an_ad_that_is_joined_late_or_muted_for_a_while_is_one_airing():
    muted = cut(LONG, 0, 10), silence(8), cut(LONG, 18)
    sound = room(cut(LONG, 21), cut(SHOW, 0, 9), *muted, cut(SHOW, 9, 30), cut(LONG, 20), SHORT)
    assert heard(sound, library(long=LONG)) == [
        airing("long", -21, 9),
        airing("long", 18, 22),
        airing("long", 49, 10),
    ]


def test_silence_and_hiss_hold_no_ad_and_are_not_audible(twins):
    sound = np.concatenate([silence(10), room(silence(20), cut(SHOW, 0, 10))])
    found = search.search([samples(sound)], twins)
    assert not found.heard and found.duration_s == 40
    assert [span for span in found.audible if span[1] > 12] == [approx((30, 40), abs=2)]
    assert search.search([], twins) == search.Found([], [], 0)


def test_a_rooms_print_does_not_depend_on_how_the_sound_arrives():
    sound = samples(cut(SHOW, 0, 20))
    whole, pieces = (
        np.concatenate([block.frames for block in prints.of_room(np.array_split(sound, n), size)])
        for n, size in ((1, 1000), (211, 100))
    )
    assert len(whole) == 20 * prints.FPS and np.abs(whole - pieces).max() < 1e-3


@pytest.mark.parametrize(
    "kind, codec, rate, picture_from_s",
    [
        ("mp4", "aac", 44_100, 0),
        ("mov", "pcm_mulaw", 8000, 0),
        ("mpegts", "mp2", 48_000, 0),
        ("matroska", "libopus", 48_000, 2),
        ("wav", "pcm_s16le", RATE, None),
    ],
)
def test_every_container_gives_the_pictures_time(twins, kind, codec, rate, picture_from_s):
    file = encoded(room(cut(SHOW, 0, 4), SHORT, cut(SHOW, 4, 5)), kind, codec, rate, picture_from_s)
    assert starts_in(file, twins) == [approx(4, abs=0.1)]


def test_lost_sound_a_late_start_and_a_reset_clock_move_no_ad(twins):
    sound = room(cut(SHOW, 0, 8), SHORT, cut(SHOW, 8, 10))
    for lost in (range(3, 6), range(2)):
        times = lambda t_s, lost=lost: None if int(t_s) in lost else t_s  # noqa: E731
        file = encoded(sound, "matroska", "pcm_s16le", picture_from_s=0, times=times)
        assert starts_in(file, twins) == [approx(8, abs=0.1)]
    halves = (
        encoded(half, "mpegts", "mp2", rate).getvalue()
        for half, rate in ((cut(sound, 0, 6), 48_000), (cut(sound, 6), 32_000))
    )
    assert starts_in(io.BytesIO(b"".join(halves)), twins) == [approx(8, abs=0.15)]


@pytest.mark.parametrize(
    "sound, cause",
    [
        (silence(5), "is silent"),
        (np.concatenate([cut(SHORT, 0, 1), silence(4)]), "only 1.. s of sound"),
        (0.3 * np.sin(np.arange(5 * RATE) * 0.4), "steady tone"),
    ],
)
def test_a_creative_that_could_never_be_found_is_refused(sound, cause):
    with pytest.raises(VideoError, match=cause):
        creatives.read("ad", encoded(sound, "wav", "pcm_s16le"))


def test_a_playlist_opens_no_other_file(tmp_path):
    panel.write_sound(tmp_path / "secret.wav", SHORT, "pcm_s16le")
    script = f"ffconcat version 1.0\nfile {tmp_path / 'secret.wav'}\n".encode()
    with pytest.raises(VideoError, match="known container"):
        creatives.read("ad", io.BytesIO(script))


def test_duplicates_are_named_and_twins_are_not():
    files = {
        "a": encoded(LONG, "wav", "pcm_s16le"),
        "b": encoded(0.3 * np.append(silence(0.03), LONG), "mp3", "mp3", 22_050),
        "tag": encoded(TAGGED, "wav", "pcm_s16le"),
    }
    known = [creatives.read(*pair) for pair in files.items()]
    assert [creative.duration_s for creative in known] == [30, 30, 30]
    assert same_sounding(Library(known)) == [("a", "b")]
