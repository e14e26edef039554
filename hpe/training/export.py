"""Write a trained network as ONNX, and make it smaller or quicker with 8-bit numbers."""

import copy
import io
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.random import Generator
from onnx import helper, numpy_helper
from torch import Tensor, nn

from hpe.perception import runtime

CALIBRATION_BATCHES = 16
MIN_PACKED_VALUES = 4096
"""Small layers weigh little and suffer most from rounding."""
_LAYERS = ("Conv", "Gemm", "Add", "Relu", "Flatten")


def to_onnx(
    network: nn.Module,
    path: Path,
    inputs: dict[str, Tensor],
    free_axes: dict[str, dict[int, str]],
    packed: bool = False,
) -> None:
    """`free_axes` names every input and output, each with the axes whose size may vary.

    Unless its weights are `packed`, the layers are kept apart, so that training can go on from it.
    """
    network = copy.deepcopy(network).eval()
    network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    buffer = io.BytesIO()
    # The warnings are about tracing, and this exporter's age.
    with warnings.catch_warnings(action="ignore"), torch.device("cpu"):
        torch.onnx.export(
            network,
            tuple(example.cpu() for example in inputs.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=[name for name in free_axes if name not in inputs],
            dynamic_axes=free_axes,
            do_constant_folding=packed,
            opset_version=17,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    if packed:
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
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, tensors))


def _is_hidden(name: str) -> bool:
    """ONNX Runtime renames a layer that it has fused with its normalisation."""
    return "/body/" in name or "Fusion" in name


def quantize(
    source: Path, path: Path, batch: Callable[[Generator], Sequence[np.ndarray]], steps: int
) -> None:
    """Run the convolutions in 8 bits, in about half the time.

    Training batches set the range of each layer; no more are drawn than `steps`. The first and
    last layers stay as they are, since they would gain no speed and suffer most from rounding.
    """
    onnxruntime = runtime.imported()
    from onnxruntime import quantization

    rng, names = np.random.default_rng(0), [port.name for port in onnx.load(source).graph.input]
    # A batch ends with its target, which is left over.
    inputs = (
        dict(zip(names, batch(rng), strict=False)) for _ in range(min(steps, CALIBRATION_BATCHES))
    )

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(inputs, None)

    with tempfile.TemporaryDirectory() as scratch:
        folded, unfinished = Path(scratch, "folded.onnx"), path.with_suffix(".part")
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(folded)
        onnxruntime.InferenceSession(str(source), options, providers=[runtime.CPU])
        layers = [node for node in onnx.load(folded).graph.node if node.op_type in _LAYERS]
        hidden = [node.name for node in layers if _is_hidden(node.name)]
        quantization.quantize_static(
            folded,
            unfinished,
            Reader(),
            nodes_to_quantize=hidden,
            per_channel=True,
            # With all eight bits of weight, sums overflow on processors that lack VNNI.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        unfinished.replace(path)
