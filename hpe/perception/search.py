"""Do what the gate asks about once a second: find bodies and faces, and measure signs of life."""

import numpy as np

from hpe import boxes
from hpe.boxes import Detections
from hpe.parameters import GATE, MOVEMENT
from hpe.perception import appearance, movement
from hpe.perception.analyzer import FaceAnalyzer
from hpe.perception.faces import FACE_PX
from hpe.perception.framing import Edges
from hpe.perception.movement import Comparison
from hpe.perception.people import PersonDetections, PersonDetector, to_xywh
from hpe.picture import Picture
from hpe.schemas.observations import Bodies, Faces
from hpe.video.gate import Gate, Look

FACE_IN_HEAD = 0.8
"""A head's box takes in the hair."""
FACING_SHARE = 0.1
"""The confidence of a head as a face: the share that show one where the face detector has none."""


def bodies_in(picture: Picture, detector: PersonDetector, gate: Gate, brightness: float) -> Bodies:
    small, scale = picture, 1
    while small.grey.size >= 4 * detector.input_pixels:
        small, scale = small.halved(), 2 * scale
    found = detector.detect(small.bgr)
    sure = found[found.score >= GATE.sure_confidence]
    if len(moving := gate.unexplained(scale * to_xywh(found.xyxy), found.score) / scale):
        lying = detector.detect_lying(small.bgr)
        is_new = ~boxes.has_any(to_xywh(lying.xyxy), to_xywh(sure.xyxy))
        found = PersonDetections.joined(
            [found, lying[is_new & boxes.has_any(to_xywh(lying.xyxy), moving)]]
        )
    return Bodies.of(
        len(found),
        xywh=to_xywh(found.xyxy),
        confidence=found.score,
        head_xywh=to_xywh(found.head_xyxy),
        head_confidence=found.head_score,
        trunk=found.trunk,
        colours=appearance.body_colours(small, found.trunk, brightness),
    ).scaled(scale)


def _as_faces(head_xywh: np.ndarray) -> np.ndarray:
    return boxes.from_centres(boxes.centres(head_xywh), FACE_IN_HEAD * head_xywh[:, 2:])


def newcomers(
    picture: Picture, look: Look, followed: Faces, bodies: Bodies, analyzer: FaceAnalyzer
) -> Faces:
    """Search the look's regions, and the heads of bodies, for faces that are not followed yet."""
    heads = _as_faces(bodies.head_xywh[bodies.confidence >= GATE.likely_confidence])
    parts = []
    for region in look.regions:
        (part, corner), scale = picture.part(region), 1
        while look.least_face_px >= 2 * scale * FACE_PX[0] and min(part.grey.shape) >= 4:
            part, scale = part.halved(), 2 * scale
        found = analyzer.detector(part)
        found = found[found.confidence >= GATE.min_confidence * (look.least_face_px > 0)]
        parts.append(Detections(found.xywh * scale + np.append(corner, (0, 0)), found.confidence))
    # A head is read even where the face detector has a box, since that may be only on its chin.
    of_heads = [Detections(heads, np.full(len(heads), FACING_SHARE))] * bool(analyzer.face_net)
    found = Detections.joined([Detections.joined(parts).distinct(), *of_heads])
    found = found[~boxes.has_any(found.xywh, followed.xywh)]
    return analyzer.confirm(picture, found) if len(found) else Faces.of(0)


def _faceless_heads(faces: Faces, bodies: Bodies) -> np.ndarray:
    """Return where the faces would be of the heads that are bowed or turned away."""
    is_sure = np.minimum(bodies.confidence, bodies.head_confidence) >= GATE.sure_confidence
    apart = boxes.faces_apart(bodies.head_xywh[:, None], faces.xywh)
    return _as_faces(bodies.head_xywh[is_sure & (apart > MOVEMENT.head_faces / 2).all(axis=1)])


def _hiding(bodies: Bodies, index: int) -> np.ndarray:
    """Whoever stands before a poster must not lend it their movement."""
    xywh, confidence = bodies.xywh, bodies.confidence
    hides = confidence > min(confidence[index], GATE.likely_confidence)
    hides[index] = False
    # The more confident of two neighbours keeps what lies outside the other's own box.
    grown = 1 + 2 * GATE.reach_share * (confidence > confidence[index])[:, None]
    # A tile is judged by its middle, and may reach into them by half its side.
    tile_px = np.sqrt(xywh[index, 2:].prod() / movement.BODY_TILES) * (grown > 1)
    return boxes.from_centres(boxes.centres(xywh), grown * xywh[:, 2:] + tile_px)[hides]


def measure_life(
    comparison: Comparison, look: Look, faces: Faces, bodies: Bodies, with_frames: bool
) -> None:
    """Fill in how far each face and body moved, and what else the look asks for."""
    # A tile is judged by its middle, and a face is two tiles wide.
    every = np.vstack([faces.xywh, _faceless_heads(faces, bodies)])
    heads = boxes.squares_around(every, MOVEMENT.head_faces + 1 / 2)
    apart = boxes.faces_apart(faces.xywh[:, None], every)
    is_studied = np.isin(faces.track_id, look.studied)
    for index, xywh in enumerate(faces.xywh):
        # A head that nods before a portrait must not lend it its movement.
        others = heads[apart[index] > MOVEMENT.head_faces / 2]
        faces.movement_px[index] = comparison.movement_px(xywh, movement.FACE_TILES, others)
        if is_studied[index]:
            square, around = boxes.squares_around(xywh, 1), boxes.squares_around(xywh, 2)
            measured = comparison.deformation(square, around, others)
            faces.deformation_px[index], faces.misfit[index] = measured

    # A body moved at least as far as its face did, which mostly saves measuring it.
    bodies.movement_px[:] = 0
    is_its_head = boxes.faces_apart(faces.xywh[:, None], bodies.head_xywh) < 1 / 2
    for movement_px, candidates in zip(faces.movement_px, is_its_head, strict=True):
        if candidates.any():
            bodies.movement_px[(bodies.confidence * candidates).argmax()] = movement_px
    is_likely = bodies.confidence >= GATE.likely_confidence
    within = boxes.same_face(bodies.xywh, faces.xywh)
    is_wanted = (is_likely & ~within.any(axis=1)) | look.studies_bodies
    has_moved = movement.has_moved(bodies.movement_px, bodies.xywh)
    for index in np.flatnonzero(is_wanted | ~has_moved).tolist():
        box, hidden_by = bodies.xywh[index], _hiding(bodies, index)
        if not has_moved[index]:
            bodies.movement_px[index] = comparison.movement_px(box, movement.BODY_TILES, hidden_by)
        if is_wanted[index]:
            measured = comparison.deformation(box, box, hidden_by)
            bodies.deformation_px[index], bodies.misfit[index] = measured
            if (
                bodies.head_confidence[index] >= GATE.likely_confidence / 2
                and not is_its_head[:, index].any()
            ):
                head = bodies.head_xywh[index]
                around = boxes.squares_around(head, MOVEMENT.head_faces)
                bodies.head_misfit[index] = comparison.deformation(head, around, hidden_by)[1]

    is_framable = is_likely & (within[:, is_studied].any(axis=1) | look.studies_bodies)
    if with_frames and (is_studied.any() or is_framable.any()):
        edges = Edges(comparison.after)
        for rows, chosen in (faces, is_studied), (bodies, is_framable):
            rows.framed[chosen] = [edges.framed(xywh) for xywh in rows.xywh[chosen]]
