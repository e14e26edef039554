"""Ads and evenings of sound, made of the demo's tunes."""

from functools import cache

import numpy as np
from scipy import signal

from hpe.jobs.demo import panel
from hpe.jobs.demo.panel import RATE
from hpe.sound import decoding, prints, search
from hpe.sound.library import Creative, Library


@cache
def tune(name, seconds):
    return panel.compose(np.random.default_rng(list(name.encode())), seconds)


def cut(sound, from_s=0, to_s=None):
    return sound[round(from_s * RATE) : to_s and round(to_s * RATE)]


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def room(*parts, talk=0.0):
    """Play the parts in turn, with another tune as the family's talk."""
    tv = np.concatenate(parts)
    if talk:
        tv = tv + talk * tune("talk", len(tv) / RATE)
    return panel.in_a_room(np.random.default_rng(0), tv)


def samples(sound):
    return signal.resample_poly(sound, decoding.RATE, RATE).astype(np.float32)


def library(**ads):
    return Library(
        [Creative(n, len(s) / RATE, prints.of_creative([samples(s)])) for n, s in ads.items()]
    )


def heard(sound, known):
    """Return each airing's ads, its start and how much was heard."""
    found = search.search(np.array_split(samples(sound), 7), known).heard
    return [("|".join(g.ad_id for g in h.guesses), h.guesses[0].start_s, h.heard_s) for h in found]
