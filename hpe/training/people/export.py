"""Write the trained network as ONNX, with its large weights stored in eight bits."""

import copy
import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from hpe.detection.people import INPUT, OUTPUTS
from hpe.training.people.network import PersonNetwork, decoded

MIN_PACKED_VALUES = 4096
"""Small layers weigh little and suffer most from rounding."""


class _Decoding(nn.Module):
    def __init__(self, network: PersonNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, bgr: Tensor) -> tuple[Tensor, ...]:
        logit, xyxy, own_head_xyxy, head_logit, head_xyxy = decoded(self.network(bgr)[0])
        return logit.sigmoid(), xyxy, own_head_xyxy, head_logit.sigmoid(), head_xyxy


def export(network: PersonNetwork, path: Path) -> None:
    whole = _Decoding(copy.deepcopy(network)).eval()
    whole.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # about tracing, and this exporter's age
        torch.onnx.export(
            whole,
            (torch.zeros(1, 64, 96, 3, dtype=torch.uint8),),
            buffer,  # type: ignore[arg-type]
            input_names=[INPUT],
            output_names=list(OUTPUTS),
            dynamic_axes={INPUT: {1: "height", 2: "width"}}
            | {name: {1: "cells"} for name in OUTPUTS},
            opset_version=17,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    _pack_weights(model.graph)
    unfinished = path.with_suffix(".part")
    unfinished.write_bytes(model.SerializeToString())
    unfinished.replace(path)


def _pack_weights(graph: onnx.GraphProto) -> None:
    """ONNX Runtime unpacks these once, on loading, so the arithmetic stays in float32."""
    tensors, unpacking = [], []
    for tensor in graph.initializer:
        values, name = numpy_helper.to_array(tensor), tensor.name
        if values.ndim < 4 or values.size < MIN_PACKED_VALUES or values.shape[1] == 1:
            tensors.append(numpy_helper.from_array(values, name))
            continue
        step = np.maximum(np.abs(values).max(axis=(1, 2, 3), keepdims=True), 1e-12) / 127
        tensors += [
            numpy_helper.from_array(np.rint(values / step).astype(np.int8), f"{name}.packed"),
            numpy_helper.from_array(step, f"{name}.step"),
        ]
        unpacking += [
            helper.make_node(
                "Cast", [f"{name}.packed"], [f"{name}.steps"], to=onnx.TensorProto.FLOAT
            ),
            helper.make_node("Mul", [f"{name}.steps", f"{name}.step"], [name]),
        ]
    nodes = [*unpacking, *graph.node]
    graph.CopyFrom(helper.make_graph(nodes, "people", graph.input, graph.output, tensors))
