"""Fitting a clock to the ads that were heard and logged, and joining a session's files."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from hpe.jobs.schedule import clock
from hpe.schemas.observations import Guess, Heard, Hearing


def fitted(heard, logged):
    """Each is a list of an ad and its start."""
    pairs = [(n, t, u) for n, (ad, t) in enumerate(heard) for other, u in logged if ad == other]
    return clock.fit(*np.reshape(pairs, (-1, 3)).T.astype(float))


@given(st.integers(0, 999), st.floats(-3500, 3500), st.floats(-0.004, 0.004))
def test_offset_and_drift_are_found_among_repeats_and_strays(seed, lag_s, drift):
    rng = np.random.default_rng(seed)
    aired_s = (
        900 * np.arange(12)[:, None] + rng.uniform(0, 200, (12, 1)) + [0, 30, 45, 75]
    ).ravel()
    ads, on_screen_s = rng.integers(0, 12, len(aired_s)), aired_s * (1 + drift) + lag_s
    heard = [pair for pair in zip(ads, on_screen_s, strict=True) if rng.random() < 0.5]
    strays = zip(rng.integers(0, 12, 3), rng.uniform(0, 10_000, 3), strict=True)
    found = fitted([*heard, *strays], list(zip(ads, aired_s.round(), strict=True)))
    assert found.corrected(aired_s) == approx(on_screen_s, abs=1)


def test_a_pause_moves_only_the_ads_after_it():
    logged = list(zip("abcdef", (100, 130, 160, 900, 930, 960), strict=True))
    found = fitted([(ad, t + (2 if t < 500 else 302)) for ad, t in logged], logged)
    assert found.corrected(np.array([190, 990, np.inf])).tolist() == [192, 1292, np.inf]
    assert found.correction_s == -2


def test_one_ad_corrects_a_small_error_and_two_a_large_one():
    assert fitted([("a", 106)], [("a", 100), ("a", 700)]).correction_s == -6
    assert fitted([("a", 55)], [("a", 100)]) is fitted([("a", 100)], [("a", 2800)]) is None
    assert fitted([("a", 0), ("b", 30)], [("a", 600), ("b", 630)]).correction_s == 600


@pytest.mark.parametrize("on_time_s", [400, 720, 1200])
def test_a_second_tv_that_plays_an_earlier_break_moves_no_clock(on_time_s):
    logged = [("a", 100), ("b", 130), ("c", on_time_s)]
    found = fitted([("a", 700), ("b", 730), ("c", on_time_s)], logged)
    assert found.corrected(np.array([100, on_time_s])).tolist() == [100, on_time_s]


def test_a_break_that_fits_at_two_times_or_a_chance_pair_gives_no_answer():
    assert fitted([("a", 0), ("b", 30)], [("a", 600), ("b", 630), ("a", 1500), ("b", 1530)]) is None
    heard = list(zip("abcdef", (0, 30, 400, 1000, 1700, 2500), strict=True))
    assert fitted(heard, list(zip("abcdef", (900, 930, 0, 2900, 50, 400), strict=True))) is None


def hearing(seconds, *heard):
    return Hearing(library="", content="", fingerprint=None, duration_s=seconds, heard=list(heard))


def part(from_s, to_s, evidence=1.0, **starts_s):
    guesses = tuple(Guess(ad, start_s, 30) for ad, start_s in starts_s.items())
    return Heard(guesses, from_s, to_s, to_s - from_s, evidence)


def test_the_two_halves_of_an_ad_settle_which_twin_it_is():
    first, second = part(40, 60, a=40, tag=40), part(0, 10, a=-20, other=-20)
    sound = clock.joined([(0, hearing(60, first)), (60, hearing(60, second))])
    assert sound.heard == (part(40, 70, 2, a=40),) and not sound.is_cut_short(sound.heard[0])


def test_an_ad_is_cut_short_only_where_there_was_sound_to_hear_it_in():
    zapped, ended = part(0, 12, a=0), part(50, 60, a=50)
    sound = clock.joined([(0, hearing(60, zapped, ended)), (60, hearing(0))])
    assert [sound.is_cut_short(own) for own in sound.heard] == [True, False]
    sound = clock.joined([(0, hearing(60, part(31, 60, a=31))), (60, hearing(60))])
    assert sound.heard[0].to_s == 61


def test_a_removed_creative_keeps_its_airings_and_a_renamed_one_does_not_count_twice():
    earlier = hearing(99, part(0, 15, 4, cut=0), part(40, 70, 9, old=40))
    now = hearing(99, part(0, 10, 3, long=0), part(40, 70, 9, new=40))
    kept = now.keeping(earlier)
    assert [own.guesses[0].ad_id for own in kept.heard] == ["cut", "new"]
    edited = hearing(99, part(40, 50, 3, old=40)).keeping(earlier)
    assert edited.heard == earlier.heard
    assert Hearing.from_json(kept.to_json()) == kept
