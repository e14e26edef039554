"""The thesis's rule: a viewer watches while they stay as they were first seen (Wu 2015, 4.2)."""

import numpy as np

from hpe.schemas.settings import Attention
from hpe.viewers.attention import Departure
from hpe.viewers.session import SampleGrid, SessionFaces


def accumulated_motion(viewer: SessionFaces) -> np.ndarray:
    """Equation 4.7. Where tracking failed, the step between the two boxes stands in."""
    steps = np.diff(viewer.centre, axis=0, prepend=viewer.centre[:1])
    motion = np.where(np.isnan(viewer.motion), steps, viewer.motion)
    motion[0] = 0
    return np.linalg.norm(np.cumsum(motion, axis=0, dtype=float), axis=1)


def departure(viewer: SessionFaces, grid: SampleGrid, settings: Attention) -> Departure:
    """Equation 4.8: the distance is the largest change over its threshold."""
    yaw, pitch = (viewer.angles_deg - viewer.angles_deg[0])[:, :2].T
    changes = np.array(
        [
            np.abs(yaw) / settings.base_yaw_deg,
            np.abs(pitch) / settings.base_pitch_deg,
            accumulated_motion(viewer) / (settings.base_motion_faces * viewer.xywh[0, 2]),
        ]
    )
    downwards = (changes.argmax(axis=0) == 1) & (pitch < 0)
    return Departure(
        changes.max(axis=0), downwards, np.zeros_like(downwards), np.ones_like(downwards)
    )
