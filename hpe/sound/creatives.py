"""Read a creative. In a master, tone, a clock and black come before it, and a still after."""

import re
from collections.abc import Callable
from typing import BinaryIO

import av
import numpy as np

from hpe.schemas.arrow import runs
from hpe.schemas.errors import VideoError
from hpe.sound import decoding, prints
from hpe.sound.decoding import RATE
from hpe.sound.library import Creative
from hpe.sound.parameters import MASTERS, PRINTING
from hpe.video import container

STEP_S = 0.04
"""Sound and picture are judged in steps this long."""


def _sound(file: BinaryIO) -> tuple[np.ndarray, float]:
    """Return all the tracks together, since any may carry the mix, and the file's length."""
    tracks: list[np.ndarray] = []
    count, length_s = 1, 0.0
    while len(tracks) < count:
        file.seek(0)
        with decoding.opened(file, track=len(tracks)) as track:
            if not (count := track.tracks):
                raise VideoError("It has no sound that can be decoded.")
            pieces = [np.empty(0, np.float32)]
            for piece in track:
                pieces.append(piece)
                if track.duration_s > PRINTING.max_creative_s + 1:
                    raise VideoError(f"It is longer than {PRINTING.max_creative_s / 60:g} minutes.")
        tracks.append(np.concatenate(pieces))
        length_s = max(length_s, track.duration_s, track.picture_s or 0)
    longest = max(map(len, tracks))
    sound = decoding.mixed(np.array([np.pad(one, (0, longest - len(one))) for one in tracks]))
    return sound * count, length_s


def _picture(file: BinaryIO, steps: int, on_progress: Callable[[], None]) -> tuple[str, np.ndarray]:
    """Return the first frame's timecode, and a thumbnail for each step. Either may be empty."""
    times_s, thumbnails = [], []
    file.seek(0)
    try:
        with container.opened(file) as (video, stream):
            tagged = (part.metadata.get("timecode") for part in (video, *video.streams))
            timecode = next(filter(None, tagged), "")
            for frame in video.decode(stream):
                on_progress()
                times_s.append(frame.time or 0)
                thumbnails.append(frame.reformat(32, 18, "gray", interpolation="AREA").to_ndarray())
    except (VideoError, av.FFmpegError):
        timecode = ""
    if len(thumbnails) < 2:
        return timecode, np.empty((0, 18, 32))
    at = np.searchsorted(times_s, times_s[0] + STEP_S * (np.arange(steps) + 0.5), "right") - 1
    return timecode, np.array(thumbnails, float)[at]


def _kinds_of_sound(sound: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Flag the steps that are a line-up tone or a pip, and those that have any other sound."""
    size = round(STEP_S * RATE)
    steps = sound[: len(sound) // size * size].reshape(-1, size)
    power = np.abs(np.fft.rfft(steps * np.hanning(size))) ** 2
    is_loud = (steps**2).mean(axis=1) > 10 ** (MASTERS.quiet_dbfs / 10)
    hz = np.fft.rfftfreq(size, 1 / RATE)
    shares = [power[:, np.abs(hz - tone) <= 75].sum(axis=1) for tone in MASTERS.tones_hz]
    is_tone = is_loud & (np.max(shares, axis=0) > MASTERS.tone_share * power.sum(axis=1))
    # A tone's first and last steps are partly a click.
    return is_tone, is_loud & (np.convolve(is_tone, [1, 1, 1], "same") == 0)


def _by_timecode(timecode: str, length_s: float) -> float | None:
    """An ad begins on the hour, or else on a whole minute."""
    if found := re.fullmatch(r"\d+\D(\d+)\D(\d+)\D(\d+)", timecode):
        minutes, seconds, frames = map(int, found.groups())
        for period_s in 3600, 60:
            start_s = -(60 * minutes + seconds + STEP_S * frames) % period_s
            if 0 < start_s <= length_s - MASTERS.min_ad_s:
                return start_s
    return None


def _by_its_lead_in(is_tone: np.ndarray, is_sound: np.ndarray, pictures: np.ndarray) -> float:
    """Return the end of the silent black that follows a clock, or of the silence after a tone."""
    sounded_s, least = STEP_S * is_sound.cumsum(), MASTERS.min_pause_s / STEP_S
    is_black = pictures.max(axis=(1, 2)) < MASTERS.black if len(pictures) else False
    has_tone = is_tone[sounded_s <= MASTERS.max_ident_s].sum() >= least
    for pauses in (is_black & ~is_sound & ~is_tone, has_tone & ~is_sound & ~is_tone):
        for start, end in runs(pauses)[::-1]:
            is_lead_in = (
                sounded_s[start] <= MASTERS.max_ident_s and sounded_s[-1] > sounded_s[start]
            )
            if is_lead_in and end - start >= least and STEP_S * end >= MASTERS.min_lead_in_s:
                return STEP_S * end
    return 0


def _ad_within(
    file: BinaryIO, sound: np.ndarray, length_s: float, on_progress: Callable[[], None]
) -> tuple[float, float]:
    """Return the ad's start and its length."""
    is_tone, is_sound = _kinds_of_sound(sound)
    lead_in = is_sound[: round(MASTERS.min_lead_in_s / STEP_S)]
    has_a_pause = (np.diff(runs(~is_sound)) >= MASTERS.min_pause_s / STEP_S).any()
    if not is_sound.any() or (lead_in.any() and not has_a_pause):
        return 0, length_s  # no picture need be decoded
    timecode, pictures = _picture(file, len(is_sound), on_progress)
    start_s = _by_timecode(timecode, length_s)
    if start_s is None or STEP_S * is_sound[: round(start_s / STEP_S)].sum() > MASTERS.max_ident_s:
        start_s = _by_its_lead_in(is_tone, is_sound, pictures)
    if not start_s and not timecode.endswith(":00:00:00"):
        return 0, length_s
    changes = np.abs(np.diff(pictures, axis=0)).mean(axis=(1, 2)) > MASTERS.still_change
    moves = np.flatnonzero(np.convolve(np.append(changes, False), np.ones(10), "same") >= 2) - 5
    last_s = STEP_S * max(np.flatnonzero(is_sound)[-1], moves.max(initial=0)) - start_s
    usual_s = (n for n in MASTERS.usual_lengths_s if n >= last_s - MASTERS.max_overrun_s)
    ad_s, left_s = next(usual_s, np.inf), length_s - start_s
    return start_s, ad_s if start_s or left_s - last_s >= MASTERS.min_still_s else left_s


def read(
    ad_id: str,
    file: BinaryIO,
    stated: tuple[float | None, float | None] = (None, None),
    on_progress: Callable[[], None] = lambda: None,
) -> Creative:
    """Raises `VideoError` if the ad could never be found. Its start and length may be `stated`."""
    sound, length_s = _sound(file)
    start_s, ad_s = stated
    if start_s is None or ad_s is None:
        found_start_s, found_s = _ad_within(file, sound, length_s, on_progress)
        start_s = found_start_s if start_s is None else start_s
        ad_s = ad_s or min(found_start_s + found_s, length_s) - start_s
    if ad_s <= 0 or start_s + ad_s > length_s + PRINTING.whole_second_s:
        raise VideoError(f"It is {length_s:.1f} s long, which its stated start and length go past.")
    printed = prints.of_creative([sound[round(start_s * RATE) : round((start_s + ad_s) * RATE)]])
    is_padded = abs(ad_s - round(ad_s)) <= PRINTING.whole_second_s
    trimmed_s = round(start_s, 2), round(max(length_s - start_s - ad_s, 0), 1)
    return Creative(ad_id, float(round(ad_s, 0 if is_padded else 2)), printed, trimmed_s)
