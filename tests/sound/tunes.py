"""Ads and evenings of sound, made of the demo's tunes."""

import io
from fractions import Fraction
from functools import cache

import av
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


def encoded(sound, kind, codec, rate=RATE, picture_from_s=None, times=lambda t_s: t_s):
    """`times` gives each quarter second of sound its timestamp, or None to lose it."""
    file = io.BytesIO()
    with av.open(file, "w", kind) as output:
        stream = output.add_stream(codec, rate=rate, layout="mono")
        if picture_from_s is not None:
            video = output.add_stream("mpeg4", rate=5, width=32, height=32)
            for index in range(round(5 * picture_from_s), 5 * len(sound) // RATE):
                frame = av.VideoFrame(32, 32, "yuv420p")
                frame.pts, frame.time_base = index, Fraction(1, 5)
                output.mux(video.encode(frame))
            output.mux(video.encode())
        for first in range(0, len(sound), RATE // 4):
            if (t_s := times(first / RATE)) is not None:
                piece = sound[None, first : first + RATE // 4].astype(np.float32)
                frame = av.AudioFrame.from_ndarray(piece, "flt", "mono")
                frame.sample_rate, frame.pts = RATE, round(t_s * RATE)
                output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return io.BytesIO(file.getvalue())


def starts_in(file, known):
    with decoding.opened(file) as track:
        return [own.guesses[0].start_s for own in search.search(track, known).heard]
