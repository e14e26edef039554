"""Turn sound into a print: a log spectrogram, less its local mean along each axis."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import fft, ndimage, optimize, signal, sparse

from hpe.schemas.errors import VideoError
from hpe.sound.decoding import RATE
from hpe.sound.parameters import AUDIBILITY, PRINTING

FPS = RATE / PRINTING.hop
"""Frame n is centred on the time n / FPS."""
STEPS = 24
"""A creative's print is kept as int8, with a root mean square of this many steps."""
UNIT = STEPS * PRINTING.bands**0.5
"""The length of a creative's average frame."""

_TAPER = signal.get_window("hann", PRINTING.window).astype(np.float32)
_TINY = 1e-14


@dataclass(frozen=True)
class Print:
    """A creative's."""

    frames: np.ndarray
    """Quiet ones stay short, so that they weigh little in a match."""
    loudness_db: np.ndarray
    """Of each frame, over that of the seconds around it."""


@dataclass(frozen=True)
class RoomBlock:
    frames: np.ndarray
    """Each has length 1, or 0 in silence."""
    loudness_db: np.ndarray
    """Of each frame, in a few broad parts of the spectrum."""


@cache
def _band_edges() -> np.ndarray:
    """Bands are one bin wide at the bottom, and widen by a constant ratio."""
    low, high = (round(hz * PRINTING.window / RATE) for hz in (PRINTING.low_hz, PRINTING.high_hz))
    order = np.arange(PRINTING.bands)
    ratio = optimize.brentq(lambda r: (r**order).sum() - (high - low), 1, 1.1)
    return low + np.append(0, (ratio**order).cumsum()).round().astype(int)


@cache
def _band_sums() -> sparse.csr_array:
    edges = _band_edges()
    bins = np.arange(edges[0], edges[-1])
    # With this scale, a frame's bands sum to the mean square of its samples.
    scale = np.full(len(bins), 2 / (PRINTING.window * (_TAPER**2).sum()), np.float32)
    shape = PRINTING.bands, PRINTING.window // 2 + 1
    return sparse.csr_array((scale, bins, edges - edges[0]), shape)


def _between(frames: np.ndarray, places: np.ndarray, axis: int) -> np.ndarray:
    """Interpolate, and restore the contrast that this loses."""
    first = places.astype(int).clip(0, frames.shape[axis] - 2)
    share = np.expand_dims((places - first).clip(0, 1).astype(np.float32), 1 - axis)
    mean = frames.take(first, axis) * (1 - share) + frames.take(first + 1, axis) * share
    return mean / np.sqrt(1 - share * (1 - share))


def at_pitch(frames: np.ndarray, pitch: float) -> np.ndarray:
    """Return a print's frames with every frequency multiplied by `pitch`."""
    middles = (_band_edges()[:-1] + _band_edges()[1:] - 1) / 2
    places = np.interp(middles / pitch, middles, range(len(middles)))
    return frames.astype(np.float32) if pitch == 1 else _between(frames, places, 1)


def at_speed(printed: Print, speed: float, pitch: float) -> Print:
    places = np.arange(0, len(printed.frames), speed)
    frames = _between(at_pitch(printed.frames, pitch), places, 0)
    return Print(frames, printed.loudness_db[places.astype(int)])


def _powers(pieces: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    waiting = margin = np.zeros(PRINTING.window // 2, np.float32)
    for piece in (piece for source in (pieces, [margin[1:]]) for piece in source):
        waiting = np.concatenate([waiting, piece])
        if len(waiting) >= PRINTING.window:
            windows = np.lib.stride_tricks.sliding_window_view(waiting, PRINTING.window)
            spectra = fft.rfft(windows[:: PRINTING.hop] * _TAPER, overwrite_x=True)
            waiting = waiting[len(spectra) * PRINTING.hop :]
            yield np.ascontiguousarray((_band_sums() @ (spectra.real**2 + spectra.imag**2).T).T)


def _detail(power: np.ndarray) -> np.ndarray:
    detail = np.log(power + _TINY)
    detail -= ndimage.uniform_filter1d(detail, PRINTING.mean_bands, axis=1)
    detail -= ndimage.uniform_filter1d(detail, PRINTING.mean_frames, axis=0)
    detail[_is_below(power, PRINTING.silent_dbfs)] = 0
    return detail.clip(-PRINTING.max_detail, PRINTING.max_detail, out=detail)


def _is_below(power: np.ndarray, dbfs: float) -> np.ndarray:
    return power.sum(axis=1) < 10 ** (dbfs / 10)


def of_room(pieces: Iterable[np.ndarray], block_frames: int) -> Iterator[RoomBlock]:
    """Yield blocks of `block_frames`, and then what is left."""
    context, first = PRINTING.mean_frames // 2, 0
    waiting = [np.empty((0, PRINTING.bands), np.float32)]
    for power in _powers(pieces):
        waiting.append(power)
        while sum(map(len, waiting)) >= first + block_frames + context:
            held, end = np.concatenate(waiting), first + block_frames
            yield _room_block(held[: end + context], slice(first, end))
            waiting, first = [held[end - context :]], context
    if sum(map(len, waiting)) > first:
        yield _room_block(np.concatenate(waiting), slice(first, None))


def _room_block(power: np.ndarray, frames_at: slice) -> RoomBlock:
    frames = _detail(power)[frames_at]
    frames /= np.linalg.norm(frames, axis=1, keepdims=True) + 1e-3
    parts = power[frames_at].reshape(len(frames), AUDIBILITY.parts, -1).sum(axis=2)
    return RoomBlock(frames, 10 * np.log10(parts + 10 ** (PRINTING.silent_dbfs / 10)))


def of_creative(pieces: Iterable[np.ndarray]) -> Print:
    power = np.concatenate([np.empty((0, PRINTING.bands), np.float32), *_powers(pieces)])
    sounding_s = np.count_nonzero(~_is_below(power, PRINTING.min_creative_dbfs)) / FPS
    if not sounding_s:
        raise VideoError("It is silent, so it cannot be found by its sound.")
    if sounding_s < PRINTING.min_creative_s:
        raise VideoError(
            f"It has only {sounding_s:.1f} s of sound, and needs {PRINTING.min_creative_s:g} s."
        )
    echoing = power.copy()
    for lag in 1, 2:
        echoing[lag:] += PRINTING.echo**lag * power[:-lag]
    usual = power.mean(axis=0) + PRINTING.empty_band * power.mean()
    detail = _detail(echoing + PRINTING.floor * usual)
    strength = np.sqrt((detail**2).mean())
    if strength < PRINTING.min_creative_detail:
        raise VideoError("Its sound is a steady tone or hum, so it cannot be found by its sound.")
    frames = (detail * (STEPS / strength)).round().clip(-127, 127).astype(np.int8)
    # Each band counts alike, or the bass of the music would hide the voice.
    loudness_db = 10 * np.log10((power / usual).mean(axis=1) + 1e-3)
    loudness_db -= ndimage.uniform_filter1d(loudness_db, PRINTING.mean_frames)
    return Print(frames, loudness_db.astype(np.float16))
