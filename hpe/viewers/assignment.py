"""From all the faces and bodies of a session to its viewers."""

from dataclasses import dataclass

import numpy as np

from hpe.parameters import GATE
from hpe.viewers import association, life, likenesses
from hpe.viewers.parameters import LIFE
from hpe.viewers.session import Observed, SessionBodies, SessionFaces
from hpe.viewers.viewer import Viewer


@dataclass(frozen=True)
class ViewerAssignment:
    viewers: list[Viewer]
    """In order of arrival."""
    set_aside: dict[int, str]
    """By track, why it is no viewer."""
    unsure_s: float
    """The longest time for which something was in view that may or may not be a person."""


def sifted(observed: Observed) -> tuple[list[SessionFaces], SessionBodies]:
    """Return the tracks and the bodies that could be seen, outside the ignored zones."""
    measured, faces, bodies = observed.grid.measured, observed.faces, observed.bodies
    tracks = faces.tracks(measured[faces.sample] & ~observed.is_ignored(faces.xywh))
    return tracks, bodies[measured[bodies.sample] & ~observed.is_ignored(bodies.head_xywh)]


def assign(observed: Observed) -> ViewerAssignment:
    tracks, bodies = sifted(observed)
    judged = [(spot, life.log_odds(spot, observed)) for spot in life.spots(tracks, bodies)]
    lifeless = [spot for spot, odds in judged if odds < 0]
    set_aside = {int(tracks[n].track_id[0]): "motionless" for s in lifeless for n in s.tracks}
    ignored = observed.faces.track_id[observed.is_ignored(observed.faces.xywh)]
    set_aside |= dict.fromkeys(np.unique(ignored).tolist(), "ignored")
    likely = (
        (spot.faces.t_s if spot.tracks else spot.bodies.t_s, odds)
        for spot, odds in judged
        if spot.faces.sure.any() or (spot.bodies.confidence >= GATE.sure_confidence).any()
    )
    unsure = [t_s for t_s, odds in likely if abs(odds) < LIFE.sure_log_odds]
    viewers = []
    everyone = association.people_of(tracks, bodies, lifeless, observed)
    for viewer, odds in zip(everyone, likenesses.log_odds(everyone, observed), strict=True):
        if odds.max() < 0:
            viewers.append(viewer)
        else:
            set_aside |= dict.fromkeys(viewer.track_ids, list(likenesses.KINDS)[odds.argmax()])
        unsure += [viewer.sightings.t_s] * bool(abs(odds.max()) < LIFE.sure_log_odds)
    return ViewerAssignment(viewers, set_aside, max(map(np.ptp, unsure), default=0))
