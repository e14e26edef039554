"""One face through time."""

import math
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from hpe.picture import Picture
from hpe.tracking import appearance, consistency, klt
from hpe.tracking.window import FACE_PX, View, Window

SIGMA = FACE_PX / 4
"""Of equation 4.5. The thesis gives no value; this leaves the rim a seventh of the weight."""
COLOURS_EVERY_S = 1.0
MIN_CHANGE = 0.08
"""A view that has changed less is not read again. Raising it saves time, and delays poses."""
MAX_HOLD_S, MAX_HOLD_FACES = 0.7, 0.045
"""A pose is kept while the face has moved less than this, which is about 6° of turn."""
CLEAR_CHANGE = 0.3
"""More than compression does to a picture on the wall."""
_STILL, _UNKNOWN, _NO_POINTS = np.zeros(2), np.full(2, np.nan), np.empty((0, 2), np.float32)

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
    motion: np.ndarray = field(default_factory=lambda: _UNKNOWN)
    face_change: float = math.nan
    body_change: float = math.nan
    body_match: float = math.nan
    colours: np.ndarray | None = None

    @property
    def is_judged(self) -> bool:
        return self.face is not None or not math.isnan(self.body_match)


class Track:
    def __init__(self, track_id: int, t_s: float, picture: Picture, face: Face) -> None:
        self.id = track_id
        self.xywh = face.xywh
        self.confidence = face.confidence
        self.seen = True
        self.consistent = True
        """Whether the last step passed the consistency check."""
        self.unchanged = self.has_moved = False
        self._born_s = self._seen_s = self._hinted_s = self._stirred_s = t_s
        self._read_s, self._unread_px = t_s, 0.0
        self._coloured_s, self._colours = -math.inf, np.empty(0, np.uint8)
        self._frame(picture)
        self.observation = Observation(t_s, track_id, face.xywh)

    def _frame(self, picture: Picture) -> None:
        self.window = Window.around(self.xywh)
        self.view = self.window.view(picture)
        self._likeness = appearance.Likeness(self.view)
        self._histogram: np.ndarray | None = None
        self._points, self._steps = _NO_POINTS, 0

    def advance(self, t_s: float, picture: Picture, sigma: float = SIGMA) -> None:
        """Move the box by weighted KLT, and check the step (figure 4.6)."""
        view, last = self.window.view(picture), self.observation
        before = self.view.lit_like(view)
        now = self.observation = Observation(t_s, self.id, self.xywh)
        now.face_change, now.body_change = appearance.changes(before, view)
        self.unchanged = max(now.face_change, now.body_change) < MIN_CHANGE and last.is_judged
        if self.unchanged:
            # The view is kept, so that slow motion adds up until it can be measured.
            now.face, now.body_match, self.consistent = last.face, last.body_match, self.seen
            now.motion = _STILL if self.seen else _UNKNOWN
            return
        self.view = view
        self.has_moved |= self.seen and now.face_change > CLEAR_CHANGE
        self.consistent = self.seen and self._step(before, sigma)
        if not self.consistent:
            self._histogram, self._points = None, _NO_POINTS
        elif last.face and self._pose_holds(t_s, last.face):
            now.face = replace(last.face, xywh=self.xywh)

    def _pose_holds(self, t_s: float, face: Face) -> bool:
        """A head cannot turn far without moving the points on its face."""
        self._unread_px += math.hypot(*self.observation.motion.tolist())
        recent = abs(t_s - self._read_s) < MAX_HOLD_S
        return (
            recent
            and face.confidence > 0.9
            and self._unread_px < MAX_HOLD_FACES * self.window.face_px
        )

    def _step(self, before: View, sigma: float) -> bool:
        box = self.window.inside(self.xywh)
        planes = before.face(box)
        contrast = cv2.meanStdDev(planes[0])[1].item() + appearance.NOISE
        points = self._points if len(self._points) else klt.feature_points(before.grey, box)
        flow = klt.follow(before.grey, self.view.grey, points, contrast)
        # New points are chosen once some are lost, and now and then since they creep.
        self._steps += 1
        self._points = flow.after[: len(points) * (flow.share_kept > 0.9 and self._steps % 4 > 0)]
        if len(flow.after) < consistency.MIN_POINTS:
            return False
        dx, dy = klt.motion_vector(flow, sigma).tolist()
        shift = np.array([dx, dy, 0, 0])
        self.xywh = self.xywh + shift * self.window.scale
        earlier = self._histogram
        if earlier is None:
            earlier = consistency.joint_histogram(*planes)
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
        if now.face is None:
            self._read_s, self._unread_px = now.t_s, 0.0
        self.xywh = now.xywh = face.xywh
        now.face, self.confidence, self.seen = face, face.confidence, True
        self._seen_s = self._hinted_s = self._stirred_s = now.t_s
        if not self.window.suits(face.xywh):
            self._frame(picture)
        elif not self.unchanged:
            self._likeness.learn(self.view)
        if now.t_s - self._coloured_s > COLOURS_EVERY_S - 0.1:
            self._coloured_s = now.t_s
            if not (self.unchanged and len(self._colours)):
                box = self.window.inside(face.xywh)
                self._colours = appearance.colours(
                    self.view, box, face.angles_deg[2], room_brightness
                )
            now.colours = self._colours
        return now

    def miss(self) -> Observation:
        """Keep to the place where the face was last seen, and note how like the person it looks."""
        now = self.observation
        self.xywh, self.seen = now.xywh, False
        now.face, now.motion = None, _UNKNOWN
        if math.isnan(now.body_match):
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
