"""Imitate YOLOX-nano's features, which were learnt from far more photographs than we have."""

from pathlib import Path

import cv2
import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from hpe.runtime import open_network
from hpe.schemas.errors import ModelError
from hpe.training.people.network import DEEP_WIDTH, WIDTH

PYRAMID = ("956", "990", "1024")
"""The names of the feature pyramid's levels in the published file, at strides 8, 16 and 32."""
CHANNELS = (64, 128, 256)


class Teacher:
    """YOLOX-nano without its head, for pictures of any size."""

    def __init__(self, path: Path, work: Path) -> None:
        model = onnx.load(path)
        if not set(PYRAMID) <= {name for node in model.graph.node for name in node.output}:
            raise ModelError(f"{path} is not the published export of YOLOX-nano.")
        needed, nodes = set(PYRAMID), []
        for node in reversed(model.graph.node):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        image, *levels = (
            onnx.helper.make_tensor_value_info(
                name, onnx.TensorProto.FLOAT, [1, channels, None, None]
            )
            for name, channels in zip(("images", *PYRAMID), (3, *CHANNELS), strict=True)
        )
        constants = [tensor for tensor in model.graph.initializer if tensor.name in needed]
        model.graph.CopyFrom(
            onnx.helper.make_graph(nodes[::-1], "pyramid", [image], levels, constants)
        )
        onnx.save(model, work / "teacher.onnx")
        self.session = open_network(work / "teacher.onnx")

    def __call__(self, pictures: list[np.ndarray]) -> tuple[Tensor, Tensor]:
        """Return features at strides 16 and 32, with each channel standardised."""
        runs = [
            self.session.run(PYRAMID, {"images": cv2.dnn.blobFromImage(bgr)}) for bgr in pictures
        ]
        fine, middle, deep = (
            torch.as_tensor(np.concatenate(level)) for level in zip(*runs, strict=True)
        )
        middle = torch.cat([functional.avg_pool2d(fine, 2), middle], dim=1)
        return _standardised(middle), _standardised(deep)


def _standardised(features: Tensor) -> Tensor:
    standard = functional.batch_norm(features, None, None, training=True, eps=1e-3)
    return standard.contiguous(memory_format=torch.channels_last)


class Imitation(nn.Module):
    """Translates our features into the teacher's. It is not shipped."""

    def __init__(self) -> None:
        super().__init__()
        self.middle = nn.Conv2d(WIDTH, CHANNELS[0] + CHANNELS[1], 1)
        self.deep = nn.Conv2d(DEEP_WIDTH, CHANNELS[2], 1)
        for layer in (self.middle, self.deep):
            nn.init.zeros_(layer.weight)

    def forward(self, middle: Tensor, deep: Tensor, wanted: tuple[Tensor, Tensor]) -> Tensor:
        return functional.mse_loss(self.middle(middle).float(), wanted[0]) + functional.mse_loss(
            self.deep(deep).float(), wanted[1]
        )
