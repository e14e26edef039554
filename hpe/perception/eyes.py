"""The eye network: are a face's eyes closed, where do they look, and can they be read at all?"""

import math
from dataclasses import dataclass, fields
from pathlib import Path

import cv2
import numpy as np

from hpe import angles, boxes
from hpe.perception.runtime import CPU, open_network
from hpe.schemas.errors import ModelError

BAND_PX = (64, 32)
"""Width and height of the network's input, a band across both eyes."""
BAND_WIDTH = 0.62
"""In diagonals of the face's box, which keep their length as the head rolls."""
EYES_IN_BOX = np.array([0.0, -0.08])
"""From the upright box's centre to the band's, in diagonals."""
EYES_SHIFT = np.array([0.15, 0.0])
"""How far they move with the way that the head faces. The box follows them in a nod."""
CLOSED_OFFSET = 0.55
"""Training sees more closed eyes than there are, so this is taken from the logit. Lowering it takes
narrow eyes for closed, and raising it misses sleepers."""
TURN_SCALE = np.array([1, 1.12])
"""Of the eyes' turn in the head. Real lids follow a look up or down less than trained ones do."""
AT_REST = np.array([0, 0.028])
"""People smile in the training photographs. Unsmiling ones who look into a lens read this high."""
INPUTS = ("bands", "facing")
OUTPUTS = ("closed_logit", "gaze", "log_error_deg", "readable_logit")

_LEVELS = np.arange(256, dtype=np.float32)


@dataclass(frozen=True)
class Eyes:
    """The eyes of some faces, as parallel arrays."""

    closed: np.ndarray
    """0 to 1. Eyes that are lowered far read as closed too."""
    gaze_deg: np.ndarray
    """Yaw and pitch of head and eyes together, signed as the head's; (0, 0) is at the camera."""
    gaze_error_deg: np.ndarray
    """The expected angle between the gaze and the truth."""
    readable: np.ndarray
    """0 to 1: low for a tiny, dark or blurred face, a profile, sunglasses or covered eyes."""

    def __len__(self) -> int:
        return len(self.closed)

    def __getitem__(self, which: np.ndarray | slice) -> "Eyes":
        return Eyes(*(getattr(self, field.name)[which] for field in fields(self)))


@dataclass(frozen=True)
class Bands:
    """Where each face's band lies in the picture. A band is turned so that its face is upright."""

    centre: np.ndarray
    width_px: np.ndarray
    axes: np.ndarray
    """(n, 2, 2): the columns are the band's right and down, in the picture."""
    facing: np.ndarray
    """The x and y of the unit vector along which the head points, in the band's axes."""

    @classmethod
    def of(cls, xywh: np.ndarray, angles_deg: np.ndarray) -> "Bands":
        rotation = angles.to_matrix(angles_deg)
        # The head's down axis keeps its direction in a profile; the line of the eyes does not.
        tilt = np.arctan2(-rotation[:, 0, 1], rotation[:, 1, 1])
        cosine, sine = np.cos(tilt), np.sin(tilt)
        axes = np.array([[cosine, -sine], [sine, cosine]]).transpose(2, 0, 1)
        facing = np.einsum("nij,ni->nj", axes, rotation[:, :2, 2])
        diagonal = np.hypot(xywh[:, 2], xywh[:, 3])
        offset = np.einsum("nij,nj->ni", axes, EYES_IN_BOX + EYES_SHIFT * facing)
        centre = boxes.centres(xywh) + offset * diagonal[:, None]
        return cls(centre, BAND_WIDTH * diagonal, axes, facing)


def cut(
    grey: np.ndarray,
    centre: np.ndarray,
    axes: np.ndarray,
    step_px: float,
    size: tuple[int, int] = BAND_PX,
) -> np.ndarray:
    """Sample a turned rectangle every `step_px`. The picture's edges repeat outside it."""
    if step_px >= 1.6:  # interpolating alone would alias, and keep all of the sensor's noise
        side = 4 * math.ceil(step_px * math.hypot(*size) / 4 + 1)
        corner = np.rint(centre - side / 2)
        left, top = corner.astype(int).tolist()
        reduced = side // 2 ** int(math.log2(step_px / 0.8))
        grey = boxes.quick_square(grey, left, top, side, reduced)
        centre, step_px = (centre - corner) * reduced / side, step_px * reduced / side
    move = np.empty((2, 3))
    move[:, :2] = axes * step_px
    move[:, 2] = centre - 0.5 - move[:, :2] @ ((size[0] - 1) / 2, (size[1] - 1) / 2)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(grey, move, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)


def network_input(bands: list[np.ndarray]) -> np.ndarray:
    """Standardise each band by its middle, so that neither skin nor lighting sets its contrast."""
    inputs = np.empty((len(bands), 1, *BAND_PX[::-1]), np.float32)
    for band, row in zip(bands, inputs, strict=True):
        mean, spread = (value.item() for value in cv2.meanStdDev(band[8:28, 12:52]))
        row[0] = cv2.LUT(band, ((_LEVELS - mean) / (1.3 * spread + 2)).clip(-3, 3))
    return inputs


def to_degrees(direction: np.ndarray) -> np.ndarray:
    """From the x and y of unit vectors that point to the camera's side, to yaw and pitch."""
    x, y = (direction / np.maximum(np.hypot(*direction.T), 1)[:, None]).T
    z = np.sqrt(np.maximum(1 - x * x - y * y, 0))
    return np.degrees(np.stack([-np.arcsin(np.clip(x, -1, 1)), np.arctan2(-y, z)], axis=1))


class EyeNet:
    def __init__(self, path: Path, provider: str = CPU) -> None:
        self.session = open_network(path, provider)
        names = {port.name for port in self.session.get_inputs() + self.session.get_outputs()}
        if missing := sorted({*INPUTS, *OUTPUTS} - names):
            raise ModelError(f"{path} is not an eye network: it lacks {', '.join(missing)}.")

    def read(self, grey: np.ndarray, xywh: np.ndarray, angles_deg: np.ndarray) -> Eyes:
        """Read the eyes in a full-resolution picture, given the face network's boxes and angles."""
        if grey.ndim != 2 or grey.dtype != np.uint8:
            raise ValueError(f"The picture must be 8-bit grey, not {grey.dtype} {grey.shape}.")
        if xywh.shape != (len(xywh), 4) or angles_deg.shape != (len(xywh), 3):
            raise ValueError(
                f"Boxes must be (n, 4) and angles (n, 3), not {xywh.shape} and {angles_deg.shape}."
            )
        return self.read_each([grey] * len(xywh), xywh, angles_deg)

    def read_each(self, greys: list[np.ndarray], xywh: np.ndarray, angles_deg: np.ndarray) -> Eyes:
        """The same with a picture for each face, so that one call can serve many samples."""
        if not (np.isfinite(xywh).all() and np.isfinite(angles_deg).all()):
            raise ValueError("A face's box or angles are not finite.")
        if not len(xywh):
            return Eyes(np.empty(0), np.empty((0, 2)), np.empty(0), np.empty(0))
        bands = Bands.of(xywh, angles_deg)
        steps_px = (bands.width_px / BAND_PX[0]).tolist()
        pixels = network_input(list(map(cut, greys, bands.centre, bands.axes, steps_px)))
        closed_logit, gaze, log_error_deg, readable_logit = self.session.run(
            OUTPUTS, {"bands": pixels, "facing": bands.facing.astype(np.float32)}
        )
        gaze = bands.facing + TURN_SCALE * (gaze - bands.facing) + AT_REST
        return Eyes(
            closed=_sigmoid(closed_logit - CLOSED_OFFSET),
            gaze_deg=to_degrees(np.einsum("nij,nj->ni", bands.axes, gaze)),
            gaze_error_deg=np.exp(log_error_deg, dtype=float),
            readable=_sigmoid(readable_logit),
        )


def _sigmoid(logit: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logit, dtype=float))
