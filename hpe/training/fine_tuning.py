"""Go on training the shipped face network, on a user's own labelled faces."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import onnx
import torch

from hpe import boxes, models, weights
from hpe.picture import Picture
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Extraction
from hpe.training import batches, loop, networks, recipe
from hpe.training.batches import TrainingSet
from hpe.training.labelling import NO_MATTE, with_context
from hpe.training.material import Face

FINE_TUNING_RATE = 0.1
"""The learning rate, as a fraction of the full recipe's. Raising it causes more forgetting."""


def own_training_set(labelled: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> TrainingSet:
    """Take pictures with a box, which may be NaN, and angles. The rest of each is background."""
    reader = models.load(Extraction())
    faces, scenes = [], []
    for bgr, stated, angles_deg in labelled:
        picture = Picture.from_bgr(bgr)
        found = np.reshape([face.xywh for face in reader.faces(picture)], (-1, 4))
        xywh = found[0] if len(found) else None
        if np.isfinite(stated).all():
            # Our own box where there is one, since people draw boxes in many ways.
            overlaps = boxes.iou(stated[None], found)[0]
            xywh = found[overlaps.argmax()] if overlaps.max(initial=0) > 0.3 else stated
        if xywh is not None:
            image, moved = with_context(picture.grey, xywh)
            faces.append(Face(image, NO_MATTE, moved, angles_deg, 1.0, "own"))
            scene = picture.grey.copy()
            for box in (xywh, *found):
                cv2.ellipse(
                    scene,
                    (tuple(boxes.centres(box)), tuple(box[2:] * 1.3), 0),
                    int(scene.mean()),
                    -1,
                )
            scenes.append(boxes.halved(scene) if min(scene.shape) > 700 else scene)
    if not faces:
        raise InputError("No face was found in any of the pictures. Give their boxes: x, y, w, h.")
    return TrainingSet(faces, scenes)


def fine_tune(training_set: TrainingSet, work: Path, out: Path, steps: int, seed: int) -> None:
    loop.begin(seed)
    network = networks.FaceNetwork()
    shipped = onnx.load(weights.locate(weights.FACE_FLOAT)).graph.initializer
    tensors = {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in shipped}
    # ONNX leaves out the counts of batches, which only training uses.
    counts = {name: value for name, value in network.state_dict().items() if "num_batches" in name}
    network.load_state_dict(tensors | counts)
    checkpoint = work / "fine-tuned.safetensors"
    losses = loop.supervised(
        network, networks.face_loss, lambda rng, _: batches.face_batch(rng, training_set)
    )
    loop.fit(
        network, losses, checkpoint, steps=steps, seed=seed, rate_of=lambda *_: FINE_TUNING_RATE
    )
    recipe.write_face_network(network, training_set, out, steps)
    checkpoint.unlink()  # or a later run on other faces would take it for its own
