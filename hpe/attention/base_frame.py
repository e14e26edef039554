"""The thesis's rule: a viewer watches while they stay as they were first seen (Wu 2015, 4.2)."""

import numpy as np

from hpe.attention.session import SampleGrid, SessionFaces
from hpe.schemas.settings import Attention


def accumulated_motion(viewer: SessionFaces) -> np.ndarray:
    """Equation 4.7. Where tracking failed, the step between the two boxes stands in."""
    steps = np.diff(viewer.centre, axis=0, prepend=viewer.centre[:1])
    motion = np.where(np.isnan(viewer.motion), steps, viewer.motion)
    motion[0] = 0
    return np.linalg.norm(np.cumsum(motion, axis=0), axis=1)


def departure(viewer: SessionFaces, settings: Attention) -> tuple[np.ndarray, np.ndarray]:
    """Equation 4.8: return the largest change over its threshold, and whether that is downwards."""
    yaw, pitch = (viewer.angles_deg - viewer.angles_deg[0])[:, :2].T
    changes = np.array(
        [
            np.abs(yaw) / settings.base_yaw_deg,
            np.abs(pitch) / settings.base_pitch_deg,
            accumulated_motion(viewer) / (settings.base_motion_faces * viewer.xywh[0, 2]),
        ]
    )
    return changes.max(axis=0), (changes.argmax(axis=0) == 1) & (pitch < 0)


def departures(
    viewers: list[SessionFaces], grid: SampleGrid, settings: Attention, other_sessions: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    return [departure(rows, settings) for rows in viewers]
