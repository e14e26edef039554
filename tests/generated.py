"""Training data and teachers that the tests make for themselves, in the forms of the real ones."""

import warnings

import cv2
import numpy as np

from benchmarks import figures
from hpe.training import material, pointing04


def _on(backdrop, outfit, angles_deg, face_px, xy):
    yaw, pitch, roll = angles_deg
    middle = figures.SIDE / 2
    move = cv2.getRotationMatrix2D((middle, middle), -roll, face_px / figures.FACE_PX)
    move[:, 2] += np.subtract(xy, middle)
    face = figures.head(outfit, abs(yaw), pitch)
    face[int(0.84 * figures.SIDE) :] = 0  # the teachers below would take a red shirt for a face
    face = cv2.flip(face, 1) if yaw < 0 else face  # mirroring is faster than drawing
    layer = cv2.warpAffine(face, move, backdrop.shape[1::-1])
    return (layer[..., :3] + backdrop * (1 - layer[..., 3:])).clip(0, 255).astype(np.uint8)


def pointing(folder):
    """Two sittings in all 91 poses before a grey wall, named as Pointing'04's photographs are."""
    rng = np.random.default_rng(0)
    true_deg = pointing04.true_degrees(pointing04.POSES)
    for number, (pan, tilt) in enumerate(pointing04.POSES):
        for person in (1, 2):
            wall = np.full((288, 384, 3), rng.uniform(160, 190), np.float32)
            angles_deg = true_deg[number] + (0, 0, rng.normal(0, 2))
            bgr = _on(wall, 0, angles_deg, 140 - 10 * person, rng.normal((192, 144), 5))
            cv2.imwrite(str(folder / f"person0{person}1{number + 1:02}{tilt:+}{pan:+}.jpg"), bgr)
    return folder


def _pictures(folder, count, backdrop, face_px):
    rng = np.random.default_rng(1)
    folder.mkdir()
    for number in range(count):
        behind, angles_deg = backdrop(rng), rng.choice([-30, 0, 30], 3) * (1, 0.5, 0.2)
        middle = np.array(behind.shape[1::-1]) / 2
        bgr = _on(behind, number % 2, angles_deg, face_px, middle)
        cv2.imwrite(str(folder / f"{number}.png"), bgr)
    return folder


def portraits(folder, count):
    """Tight crops, like FairFace's."""
    return _pictures(folder, count, lambda rng: np.full((128, 128, 3), rng.uniform(40, 200)), 100)


def heads(folder, count):
    """A table of heads at known angles, like the one that `hpe stage --heads` writes."""
    folder.mkdir()
    rows = ["file,yaw_deg,pitch_deg,roll_deg"]
    for number, yaw in enumerate(np.linspace(-40, 40, count).round()):
        wall = np.full((96, 96, 3), 120, np.float32)
        cv2.imwrite(
            str(folder / f"{number}.png"), _on(wall, 0, np.array([yaw, 0, 0]), 48, (48, 48))
        )
        rows.append(f"{number}.png,{yaw},0,0")
    (folder / "heads.csv").write_text("\n".join(rows))
    return folder / "heads.csv"


def scenes(folder, count):
    """Rooms with a face, like COCO's. They are grey, since the teachers below go by colour."""

    def room(rng):
        return figures.room(rng, (320, 192)).mean(axis=2, keepdims=True).repeat(3, axis=2)

    return _pictures(folder, count, room, 40)


def stand_in_teachers(folder):
    """Write ONNX files with the inputs and outputs of YuNet-n and opentrack. Needs PyTorch.

    The detector takes whatever is redder than it is blue for the one face, and its box follows that
    region's spread. The pose follows the offset of the crop's brightness from its middle.
    """
    import torch

    def grid(plane):
        ones = torch.ones_like(plane)
        return torch.stack([ones.cumsum(-1), ones.cumsum(-2)], dim=-1).reshape(-1, 2) - 1

    def centre_and_spread(image, redness):
        face = (image[0, 2] - image[0, 0] > redness).float()
        shares = face.reshape(1, -1) / (face.sum() + 1e-6)
        centre = shares @ grid(face)
        return centre, (shares @ (grid(face) - centre) ** 2 + 1).sqrt()

    class Detector(torch.nn.Module):
        def forward(self, image):
            centre, spread = centre_and_spread(image, 25)
            outputs = []
            for stride in material.YuNetN.STRIDES:
                offset = centre / stride - grid(image[0, 0, ::stride, ::stride])
                near = (offset.abs().amax(dim=1, keepdim=True) < 1).float() * (spread.min() > 2)
                size = (3.3 * spread / stride).log().expand_as(offset)
                box, points = torch.cat([offset, size], dim=1), offset.repeat(1, 5)
                outputs += [near[None], near[None], box[None], points[None]]
            return outputs

    class Estimator(torch.nn.Module):
        def forward(self, image):
            light = (image + 0.5).reshape(1, -1)
            offset = light @ grid(image[0, 0]) / light.sum() / 64 - 1
            return torch.cat([offset.flip(1), torch.tensor([[0.0, 1.0]])], dim=1)

    def export(network, name, inputs, shape, outputs, free_axes):
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                network,
                (torch.zeros(shape),),
                str(folder / name),
                input_names=inputs,
                output_names=outputs,
                dynamic_axes=free_axes,
                dynamo=False,
            )

    folder.mkdir()
    kinds = ("cls", "obj", "bbox", "kps")
    outputs = [f"{kind}_{stride}" for stride in material.YuNetN.STRIDES for kind in kinds]
    free_axes = {"input": {2: "height", 3: "width"}} | {name: {1: name} for name in outputs}
    export(Detector(), material.YUNET_FILE, ["input"], (1, 3, 64, 64), outputs, free_axes)
    export(Estimator(), material.OPENTRACK_FILE, ["x"], (1, 1, 129, 129), ["quat"], None)
    return folder
