"""Mining: the background that the networks take for faces, and the faces that they doubt."""

import cv2
import numpy as np
from numpy.random import Generator

from hpe import boxes
from hpe.detection.net import NetDetector
from hpe.picture import Picture
from hpe.pose.net import FaceNet, Outputs, network_input
from hpe.training import batches
from hpe.training.augment import log_uniform

VIEWS_PER_SCENE = 6
KEPT = 6000
SURE_LOG_ODDS = 3.0
"""A face that scores this is half in doubt."""


def hard_negatives(
    rng: Generator, scenes: list[np.ndarray], detector: NetDetector, face_net: FaceNet
) -> list[np.ndarray]:
    """Return the false detections in these scenes that the face network scores highest."""
    patches, confidences = [], []
    for scene in scenes:
        for view in range(VIEWS_PER_SCENE):
            zoom = log_uniform(rng, 0.5, 1.6)
            stretched = (zoom * np.array(scene.shape[::-1]) * rng.uniform(0.8, 1.25, 2)).astype(int)
            grey = np.rot90(boxes.resized(scene, (stretched[0], stretched[1])), view * (view < 4))
            grey = cv2.flip(grey, 1) if rng.random() < 0.5 else np.ascontiguousarray(grey)
            picture = Picture.from_grey(255 - grey if view == 5 else grey)
            found = face_net.read(picture, detector(picture).xywh[:12])
            confidences += found.confidence.tolist()
            for square in boxes.squares_around(found.xywh, 2):
                side = int(min(square[2], 112))
                patches.append(boxes.crop(picture.grey, square, (side, side)))
    return [patches[index] for index in np.argsort(confidences, kind="stable")[::-1][:KEPT]]


def doubts(rng: Generator, training_set: batches.TrainingSet, face_net: FaceNet) -> np.ndarray:
    """Return how much the network doubts each face when it is small and dim, from 0 to 1.

    Whoever the network serves worst is then drawn more often, without labels of race or age.
    """
    log_odds = []
    for start in range(0, len(training_set.faces), 32):
        faces = training_set.faces[start : start + 32]
        crops = np.stack([batches.small_dim_view(rng, training_set, face) for face in faces])
        output = face_net.session.run(None, {"crops": network_input(crops)})[0]
        log_odds.append(Outputs.of(output).face_logit)
    return 1 / (1 + np.exp(np.concatenate(log_odds) - SURE_LOG_ODDS, dtype=float))
