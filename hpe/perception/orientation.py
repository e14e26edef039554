"""Tell from the faces whether a camera is upside down or on its side."""

import math
from collections import Counter

import numpy as np

from hpe import boxes
from hpe.parameters import CONFIRMATION, TURNING
from hpe.perception.analyzer import FaceAnalyzer
from hpe.perception.faces import FaceNet
from hpe.perception.movement import FACE_TILES, Comparison, Snapshot, corners_of, has_moved
from hpe.picture import Picture
from hpe.schemas.choices import MAX_DISSENT, Turn
from hpe.schemas.observations import ACTIVITY_SHAPE, Faces
from hpe.video.gate import changed


def _any_moved(before: Picture, after: Picture, xywh: np.ndarray) -> bool:
    earlier, later = Snapshot(before.grey), Snapshot(after.grey)
    comparison = Comparison.of(earlier, later, np.zeros(ACTIVITY_SHAPE), corners_of(later), xywh)
    movement_px = [comparison.movement_px(box, FACE_TILES, xywh[:0]) for box in xywh]
    return bool(has_moved(np.array(movement_px), xywh).any())


class Orientation:
    """Takes a vote at each of the gate's looks, until the picture has proved upright."""

    def __init__(self, analyzer: FaceAnalyzer, face_net: FaceNet) -> None:
        self._analyzer, self._face_net = analyzer, face_net
        self._votes: Counter[int] = Counter()
        self._lively_votes: Counter[int] = Counter()
        """Those whose face went on to move. An ornament can look like a face on its side."""
        self._last_found: dict[int, tuple[Picture, np.ndarray]] = {}
        """For each turn that got the last vote, the turned picture and its faces."""
        self._next_search_s = -math.inf
        self._searched: np.ndarray | None = None
        """The thumbnail of the last picture in which no turn showed a face."""

    def vote(self, t_s: float, picture: Picture, small: np.ndarray, followed: Faces) -> None:
        if self.turn.proved_upright:
            return
        for deg, (before, xywh) in self._last_found.items():
            self._lively_votes[deg] += _any_moved(before, picture.turned(deg), xywh)
        self._last_found = {}
        if any(self._is_upright(picture, face, 0) for face in followed):
            self._votes[0] += 1
        elif t_s >= self._next_search_s and self._has_changed(small):
            for deg in (90, 180, 270):
                turned = picture.turned(deg)
                faces = self._analyzer.faces(turned)
                if upright := [face.xywh for face in faces if self._is_upright(turned, face, deg)]:
                    self._last_found[deg] = turned, np.array(upright)
            found = list(self._last_found)
            self._votes.update(found)
            self._searched = None if found else small
            # A search costs three runs of the detector, so it is rarer as the recording goes on.
            promising = found and self._votes[found[0]] < TURNING.early_votes
            self._next_search_s = t_s if promising else t_s + max(1.9, min(t_s / 10, 30))

    def _has_changed(self, small: np.ndarray) -> bool:
        last = self._searched
        return last is None or bool(changed(last, small).any())

    def _is_upright(self, picture: Picture, face: Faces, turn_deg: int) -> bool:
        """The network takes one inverted face in ten for upright, so compare the two ways."""
        is_level = abs(face.angles_deg[2]) < TURNING.max_roll_deg[turn_deg % 180 > 0]
        if not (is_level and face.confidence > CONFIRMATION.sure_confidence):
            return False
        part, corner = picture.part(boxes.squares_around(face.xywh, 2))
        xy, wh = face.xywh[:2] - corner, face.xywh[2:]
        inverted = part.turned(180), np.append(part.grey.shape[::-1] - xy - wh, wh)
        return self._face_net.log_odds(picture, face.xywh) > self._face_net.log_odds(*inverted)

    def _best(self) -> int:
        lively = [
            deg
            for deg in (90, 180, 270)
            if self._lively_votes[deg] > TURNING.min_lively_share * self._votes[deg]
        ]
        best = max(lively, key=self._votes.__getitem__, default=0)
        votes = self._votes[best]
        needed = 1 if best == 180 else TURNING.min_votes
        return best if votes >= needed and self._votes[0] <= MAX_DISSENT * votes else 0

    @property
    def turn(self) -> Turn:
        """The clockwise turn that the picture needs, by the votes so far."""
        best, upright = self._best(), self._votes[0]
        return Turn(best, upright > 0, upright >= TURNING.min_votes and not best)

    @property
    def is_upside_down(self) -> bool:
        """A quarter turn must wait for the end, since someone who is lying down may yet get up."""
        return self._votes[180] >= TURNING.early_votes and self._best() == 180
