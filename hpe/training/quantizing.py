"""Turn a trained network's convolutions into 8-bit ones, which run in about half the time."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator

from hpe import runtime

CALIBRATION_BATCHES = 16
_LAYERS = ("Conv", "Gemm", "Add", "Relu", "Flatten")


def _is_hidden(name: str) -> bool:
    """ONNX Runtime renames a layer that it has fused with its normalisation."""
    return "/body/" in name or "Fusion" in name


def quantize(
    source: Path, path: Path, batch: Callable[[Generator], Sequence[np.ndarray]], steps: int
) -> None:
    """Training batches set the range of each layer; no more are drawn than `steps`. The first and
    last layers stay as they are, since they would gain no speed and suffer most from rounding."""
    onnxruntime = runtime.imported()
    import onnx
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
