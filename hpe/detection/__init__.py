"""Face detectors. Each is called with a picture and returns `Detections`."""

from collections.abc import Callable

from hpe.boxes import Detections
from hpe.picture import Picture

Detector = Callable[[Picture], Detections]
