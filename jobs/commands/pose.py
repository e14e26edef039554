"""Head poses and gaze in still images."""

from dataclasses import dataclass

import cv2
import numpy as np

from hpe import boxes
from hpe.jobs import locations
from hpe.jobs.locations import Location
from hpe.perception import models
from hpe.picture import Picture
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Extraction
from hpe.viewers.parameters import EYES


@dataclass(frozen=True)
class Pose:
    x: float
    y: float
    w: float
    h: float
    yaw_deg: float
    pitch_deg: float
    roll_deg: float
    gaze_yaw_deg: float
    gaze_pitch_deg: float
    eyes_closed: float
    """From 0 to 1. These three are NaN where the eyes cannot be read."""


def pose(image: Location, settings: Extraction | None = None) -> list[Pose]:
    """Return the faces of one image, the most confident first."""
    settings = settings or Extraction()
    name = locations.redacted(str(image))
    with locations.reading_input(image):
        filesystem, path = locations.resolve(image)
        content = filesystem.cat_file(path)
    try:
        bgr = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR) if content else None
    except cv2.error as error:
        raise InputError(f"{name} cannot be read: {locations.safe_message(str(error))}") from None
    if bgr is None:
        raise InputError(f"{name} is not an image in a known format.")
    reduction = max(1, max(bgr.shape) / settings.max_side_px)
    width, height = (max(1, round(side / reduction)) for side in bgr.shape[1::-1])
    faces = models.load(settings).faces(Picture.from_bgr(boxes.resized(bgr, (width, height))))
    eyes = np.column_stack([faces.gaze_deg, faces.eyes_closed])
    eyes[~(faces.eyes_readable >= EYES.min_readable)] = np.nan
    return [
        Pose(*row) for row in np.hstack([faces.xywh * reduction, faces.angles_deg, eyes]).tolist()
    ]
