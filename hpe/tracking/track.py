"""One face through time."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from hpe.picture import Picture
from hpe.tracking import body, consistency, klt
from hpe.tracking.window import FACE_PX, View, Window

SIGMA = FACE_PX / 4
"""Of equation 4.5. The thesis gives no value; this leaves the rim a seventh of the weight."""
COLOURS_EVERY_S = 1.0

# These only decide when to stop following a place. They are laxer than the thresholds by which
# aggregation judges the stored values.
FAINT_MATCH, FAINT_CHANGE = 0.35, 0.2
PATIENCE_S = 2.0
MAX_STILL_UNSEEN_S = 600.0


@dataclass(frozen=True)
class Face:
    """A face that was seen."""

    xywh: np.ndarray
    confidence: float
    angles_deg: np.ndarray
    error_deg: float


@dataclass
class Observation:
    """A row of the `faces` table, in pixels of the picture."""

    t_s: float
    track_id: int
    xywh: np.ndarray
    face: Face | None = None
    motion: np.ndarray = field(default_factory=lambda: np.full(2, np.nan))
    face_change: float = math.nan
    body_change: float = math.nan
    body_match: float = math.nan
    colours: np.ndarray | None = None


class Track:
    def __init__(self, track_id: int, t_s: float, picture: Picture, face: Face) -> None:
        self.id = track_id
        self.xywh = face.xywh
        self.confidence = face.confidence
        self.seen = True
        self.consistent = True
        """Whether the last step passed the consistency check."""
        self._born_s = self._seen_s = self._hinted_s = self._stirred_s = t_s
        self._coloured_s = -math.inf
        self._frame(picture)
        self.observation = Observation(t_s, track_id, face.xywh)

    def _frame(self, picture: Picture) -> None:
        self.window = Window.around(self.xywh)
        self.view = self.window.view(picture)
        self._likeness = body.Likeness(self.view)
        self._histogram: np.ndarray | None = None

    def advance(self, t_s: float, picture: Picture, sigma: float = SIGMA) -> None:
        """Move the box by weighted KLT, and check the step (figure 4.6)."""
        before, self.view = self.view, self.window.view(picture)
        self.observation = Observation(t_s, self.id, self.xywh)
        self.observation.face_change = body.change(before, self.view, body.FACE)
        self.observation.body_change = body.change(before, self.view, body.BODY)
        self.consistent = self.seen and self._step(before, sigma)
        if not self.consistent:
            self._histogram = None

    def _step(self, before: View, sigma: float) -> bool:
        box = self.window.inside(self.xywh)
        contrast = cv2.meanStdDev(before.face(box)[0])[1].item() + body.NOISE
        flow = klt.follow(
            before.grey, self.view.grey, klt.feature_points(before.grey, box), contrast
        )
        if len(flow.after) < consistency.MIN_POINTS:
            return False
        shift = np.array([*klt.motion_vector(flow, sigma), 0, 0])
        self.xywh = self.window.outside(box + shift)
        earlier = self._histogram
        if earlier is None:
            earlier = consistency.joint_histogram(*before.face(box))
        self._histogram = consistency.joint_histogram(*self.view.face(box + shift))
        valid = (
            consistency.enough_points_kept(flow)
            and consistency.layout_kept(flow)
            and consistency.looks_kept(earlier, self._histogram)
        )
        if valid:
            self.observation.motion = shift[:2] * self.window.scale
        return valid

    def see(self, picture: Picture, face: Face, room_brightness: float) -> Observation:
        now = self.observation
        self.xywh = now.xywh = face.xywh
        now.face, self.confidence, self.seen = face, face.confidence, True
        self._seen_s = self._hinted_s = self._stirred_s = now.t_s
        if self.window.suits(face.xywh):
            self._likeness.learn(self.view)
        else:
            self._frame(picture)
        if now.t_s - self._coloured_s > COLOURS_EVERY_S - 0.01:
            self._coloured_s = now.t_s
            box = self.window.inside(face.xywh)
            now.colours = body.colours(self.view, box, face.angles_deg[2], room_brightness)
        return now

    def miss(self) -> Observation:
        """Keep to the place where the face was last seen, and note how like the person it looks."""
        now = self.observation
        self.xywh, self.seen = now.xywh, False
        now.motion = np.full(2, np.nan)
        now.body_match = self._likeness.match(self.view)
        if now.body_change > FAINT_CHANGE:
            self._hinted_s = self._stirred_s = now.t_s
        elif now.body_match > FAINT_MATCH:
            self._hinted_s = now.t_s
        return now

    @property
    def is_lost(self) -> bool:
        t_s = self.observation.t_s
        # A false find on the furniture matches its place for ever, but was seen only briefly.
        allowed_s = min(MAX_STILL_UNSEEN_S, PATIENCE_S + 30 * (self._seen_s - self._born_s))
        return t_s - self._hinted_s > PATIENCE_S or t_s - self._stirred_s > allowed_s
