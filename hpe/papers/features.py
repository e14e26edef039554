"""What both papers' estimators start from: a face's crop, and banks of Gabor filters."""

import cv2
import numpy as np
from scipy import fft

from hpe import boxes

SIDE_PX = 125
MARGIN = 1.1
"""The crop is square, since the shape of a detector's box would leak the pose."""

RADIUS_PX = 12
"""The kernels are 25 px square."""
SHARPNESS = np.sqrt(2)
"""The thesis's gamma and eta, which set the width of the Gaussian envelope."""


def face_crop(grey: np.ndarray, xywh: np.ndarray) -> np.ndarray:
    return boxes.crop(grey, boxes.squares_around(xywh, MARGIN), (SIDE_PX, SIDE_PX))


def standardised(grey: np.ndarray) -> np.ndarray:
    pixels = grey.astype(np.float32)
    return (pixels - pixels.mean()) / (pixels.std() + 1)


def gabor_kernel(frequency: float, orientation: float) -> np.ndarray:
    y, x = np.mgrid[-RADIUS_PX : RADIUS_PX + 1, -RADIUS_PX : RADIUS_PX + 1]
    along = x * np.cos(orientation) + y * np.sin(orientation)
    envelope = np.exp(-((frequency / SHARPNESS) ** 2) * (x * x + y * y))
    wave = np.exp(2j * np.pi * frequency * along)
    # Remove the mean, or the truncated kernel would respond to uniform brightness.
    wave -= (wave * envelope).sum() / envelope.sum()
    return wave * envelope / envelope.sum()


class GaborBank:
    def __init__(self, highest_frequency: float, scales: int, orientations: int, side: int) -> None:
        self._side = side
        self._padded = 2 * fft.next_fast_len((side + 1) // 2 + RADIUS_PX)
        kernels = [
            gabor_kernel(highest_frequency / np.sqrt(2) ** scale, np.pi * turn / orientations)
            for scale in range(scales)
            for turn in range(orientations)
        ]
        self._spectra = fft.fft2(np.array(kernels), (self._padded,) * 2).astype(np.complex64)

    def magnitudes(self, pixels: np.ndarray) -> np.ndarray:
        """Return each filter's magnitude at every second pixel."""
        rest, half = self._padded - self._side - RADIUS_PX, self._padded // 2
        padded = cv2.copyMakeBorder(pixels, RADIUS_PX, rest, RADIUS_PX, rest, cv2.BORDER_REFLECT)
        product = self._spectra * fft.fft2(padded)
        # Adding a spectrum's halves subsamples its image by two, which quarters the inverse FFT.
        folded = product[:, :half] + product[:, half:]
        responses = fft.ifft2(folded[..., :half] + folded[..., half:])
        kept = slice(RADIUS_PX, RADIUS_PX + (self._side + 1) // 2)
        return np.abs(responses[:, kept, kept]) / 4
