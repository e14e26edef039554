"""One face through time."""

import math
from dataclasses import replace

import cv2
import numpy as np

from hpe import boxes
from hpe.parameters import APPEARANCE, KLT, TRACKING
from hpe.picture import Picture
from hpe.schemas.observations import Faces
from hpe.tracking import appearance, consistency, klt, movement
from hpe.tracking.window import FACE_PX, Surroundings, Window, half_size_part

_STILL, _UNKNOWN, _NO_POINTS = np.zeros(2), np.full(2, np.nan), np.empty((0, 2), np.float32)


class Track:
    """For each sample, call `compare`, then `follow` or `jump_to`, and then `see` or `miss`,
    which return the sample's row."""

    def __init__(self, track_id: int, t_s: float, picture: Picture, face: Faces) -> None:
        self.id, self.t_s = track_id, t_s
        self.xywh, self.confidence = face.xywh, face.confidence
        self.seen = self.consistent = True
        """Whether the face was seen, and whether the last step passed the consistency check."""
        self.unchanged = self.has_moved = False
        self.is_passed_over = False
        """Whether the face is dormant, and was not looked at in this sample."""
        self.vacant_s = 0.0
        """How long the place has looked unlike the person since their face was last seen."""
        self._step_s = 0.0
        self.held: Faces | None = None
        """The last reading of the face, for as long as it need not be read again."""
        self.motion = _UNKNOWN
        self._last_xywh = face.xywh
        self._face_change = self._body_change = self._body_match = math.nan
        self._born_s = self._seen_s = self._hinted_s = self._changed_s = t_s
        self._read_s, self._unread_px = t_s, 0.0
        self._stirred_s = self._compared_s = t_s
        self._last_row = face
        self._coloured_s, self._colours = -math.inf, np.empty(0, np.uint8)
        self._place_window(picture)

    def _place_window(self, picture: Picture) -> None:
        self.window = Window.around(self.xywh)
        self.view = self._before = self.window.view(picture)
        self._likeness = appearance.Likeness(self.view)
        self._points, self._steps = _NO_POINTS, 0

    def compare(self, t_s: float, picture: Picture) -> None:
        """Measure how much the window has changed."""
        self._step_s, self.t_s, self._last_xywh = abs(t_s - self.t_s), t_s, self.xywh
        self.is_passed_over = (
            self._is_dormant() and t_s - self._compared_s < TRACKING.dormant_every_s
        )
        if self.is_passed_over:
            self.unchanged, self.motion = True, _STILL
            return
        view, self._compared_s = self.window.view(picture), t_s
        before = self.view.lit_like(view)
        self._face_change, self._body_change = appearance.changes(before, view)
        was_judged = self.held is not None or not math.isnan(self._body_match)
        change = max(self._face_change, self._body_change)
        self.unchanged = was_judged and change < TRACKING.min_change
        if self.unchanged:
            # The old view is kept, so that slow motion adds up until it can be measured.
            self.consistent, self.motion = self.seen, _STILL if self.seen else _UNKNOWN
            return
        self.view, self.motion, self._body_match = view, _UNKNOWN, math.nan
        self.has_moved |= self.seen and self._face_change > TRACKING.clear_change
        self._before = before

    def _is_dormant(self) -> bool:
        """The search for bodies writes a face's movement into its row, after `see`."""
        row = self._last_row
        moved = row.movement_px > 0 and movement.has_moved(row.movement_px, row.xywh)
        if moved or not self.seen or self.changed_much:
            self._stirred_s = self.t_s
        return self.t_s - self._stirred_s > TRACKING.dormant_after_s

    @property
    def changed_much(self) -> bool:
        return self.seen and self._face_change > TRACKING.large_change

    def jump_to(self, face: Faces) -> None:
        """Take a face that was read at the old box, in place of `follow`."""
        self.motion = boxes.centres(face.xywh) - boxes.centres(self.xywh)
        self.consistent, self.held, self._points = True, None, _NO_POINTS

    def follow(self, sigma_faces: float = KLT.sigma_faces) -> None:
        """Move the box by weighted KLT, and check the step (Wu 2015, figure 4.6)."""
        if self.unchanged:
            return
        self.consistent = self.seen and self._step(self._before, sigma_faces * FACE_PX)
        if not self.consistent:
            self._points = _NO_POINTS
        if self.consistent and self.held is not None and self._pose_holds():
            self.held = replace(self.held, xywh=self.xywh)
        else:
            self.held = None

    def _pose_holds(self) -> bool:
        """A head cannot turn far without moving the points on its face."""
        self._unread_px += math.hypot(*self.motion.tolist())
        return (
            abs(self.t_s - self._read_s) < TRACKING.max_hold_s
            and self.confidence > TRACKING.min_hold_confidence
            and self._unread_px < TRACKING.max_hold_faces * self.window.face_px
        )

    def _step(self, before: Surroundings, sigma_px: float) -> bool:
        box = self.window.inside(self.xywh)
        contrast = cv2.meanStdDev(before.half[half_size_part(box)])[1].item() + APPEARANCE.noise
        points = self._points if len(self._points) else klt.feature_points(before.grey, box)
        flow = klt.follow(before.grey, self.view.grey, points, contrast)
        self._steps += 1
        renew = flow.share_kept <= KLT.renew_below_share or not self._steps % KLT.renew_every_steps
        self._points = _NO_POINTS if renew else flow.after
        if len(flow.after) < KLT.min_points:
            return False
        dx, dy = klt.motion_vector(flow, sigma_px).tolist()
        shift = np.array([dx, dy, 0, 0])
        self.xywh = self.xywh + shift * self.window.scale
        valid = consistency.enough_points_kept(flow) and consistency.layout_kept(flow)
        if valid and self.changed_much:
            looks = before.face(box), self.view.face(box + shift)
            valid = consistency.looks_kept(*(consistency.joint_histogram(*own) for own in looks))
        if valid:
            self.motion = shift[:2] * self.window.scale
        return valid

    def _row(self, face: Faces) -> Faces:
        return replace(
            face,
            t_s=self.t_s,
            track_id=self.id,
            motion=self.motion,
            face_change=self._face_change,
            body_change=self._body_change,
            body_match=self._body_match,
        )

    def see(self, picture: Picture, face: Faces, room_brightness: float) -> Faces:
        if self.held is None:
            self._read_s, self._unread_px = self.t_s, 0.0
        self.held, self.xywh, self.confidence, self.seen = face, face.xywh, face.confidence, True
        self._seen_s = self._hinted_s = self._changed_s = self.t_s
        self.vacant_s = 0
        if not self.window.suits(face.xywh):
            self._place_window(picture)
        elif not self.unchanged:
            self._likeness.learn(self.view)
        row = self._last_row = self._row(face)
        if self.t_s - self._coloured_s > TRACKING.colours_every_s:
            self._coloured_s = self.t_s
            if not (self.unchanged and len(self._colours)):
                box, roll_deg = self.window.inside(face.xywh), face.angles_deg[2]
                self._colours = appearance.colours(self.view, box, roll_deg, room_brightness)
            row.colours = self._colours
        return row

    def miss(self) -> Faces:
        """Stay where the face was last seen, and measure how like the person that still looks."""
        self.xywh, self.seen, self.held, self.motion = self._last_xywh, False, None, _UNKNOWN
        if math.isnan(self._body_match):
            self._body_match = self._likeness.match(self.view)
        self.vacant_s += self._step_s * (self._body_match < TRACKING.vacant_match)
        if self._body_change > TRACKING.faint_change:
            self._hinted_s = self._changed_s = self.t_s
        elif self._body_match > TRACKING.faint_match:
            self._hinted_s = self.t_s
        return self._row(Faces(xywh=self.xywh))

    @property
    def is_lost(self) -> bool:
        earned_s = TRACKING.patience_s + TRACKING.still_s_per_seen_s * (self._seen_s - self._born_s)
        return self.t_s - self._hinted_s > TRACKING.patience_s or self.t_s - self._changed_s > min(
            TRACKING.max_still_s, earned_s
        )
