"""A resumable training loop: a stopped run ends with the weights of an undisturbed one."""

import logging
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from hpe.schemas.errors import InputError

log = logging.getLogger(__name__)

CHECKPOINT_STEPS = 500


def has_bfloat16() -> bool:
    """Whether this CPU multiplies bfloat16 itself. Where it does not, float32 is far quicker."""
    return bool(torch.cpu._is_avx512_bf16_supported())


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz iteration, with the coefficients of Jordan et al.'s Muon optimiser."""
    matrix = matrix / (matrix.norm() + 1e-7)
    matrix = matrix.bfloat16() if has_bfloat16() else matrix
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix.float()


class Optimiser:
    """Muon for the hidden layers, Adam for the rest.

    PyTorch's own Muon refuses convolutions, and works in bfloat16, which is slow on most CPUs.
    """

    def __init__(self, network: nn.Module) -> None:
        named = dict(network.named_parameters())
        self.hidden = {n: p for n, p in named.items() if n.startswith("body") and p.ndim > 1}
        self.rest = {n: p for n, p in named.items() if n not in self.hidden}
        self.state = {f"mean.{n}": torch.zeros_like(p) for n, p in named.items()}
        self.state |= {f"square.{n}": torch.zeros_like(p) for n, p in self.rest.items()}

    @torch.no_grad()
    def step(self, number: int, rate: float) -> None:
        for name, weight in self.hidden.items():
            assert weight.grad is not None
            mean = self.state[f"mean.{name}"].lerp_(weight.grad, 0.07)
            update = _orthogonalised(weight.grad.lerp(mean, 0.93).flatten(1))
            weight.mul_(1 - 0.0004 * rate).sub_(update.view(weight.shape), alpha=0.015 * rate)
        for name, weight in self.rest.items():
            assert weight.grad is not None
            mean = self.state[f"mean.{name}"].lerp_(weight.grad, 0.1)
            square = self.state[f"square.{name}"].lerp_(weight.grad.square(), 0.01)
            spread = (square / (1 - 0.99 ** (number + 1))).sqrt() + 1e-8
            weight.sub_(mean / spread, alpha=0.003 * rate)


def fit(
    network: nn.Module,
    loss: Callable[[Any, Tensor], Tensor],
    batch: Callable[[Generator, int], tuple[np.ndarray, ...]],
    checkpoint: Path,
    *,
    steps: int,
    seed: int,
    rate: float = 1.0,
) -> None:
    """`batch` returns the network's inputs, and last the target."""
    network.to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = Optimiser(network)
    state = {f"network.{name}": value for name, value in network.state_dict().items()}
    state |= optimiser.state
    first = _resume(checkpoint, state, steps, seed) if checkpoint.exists() else 0
    losses = []
    for step in range(first, steps):
        *inputs, target = map(torch.from_numpy, batch(np.random.default_rng([seed, step]), step))
        value = loss(network(*inputs), target)
        network.zero_grad()
        value.backward()
        optimiser.step(
            step, rate * min((step + 1) / min(100, steps / 10), 1, (1 - step / steps) / 0.8)
        )
        losses.append(value.item())
        if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == steps:
            arrays = {name: tensor.numpy() for name, tensor in state.items()}
            unfinished = checkpoint.with_suffix(".part.npz")
            np.savez(unfinished, allow_pickle=False, progress=[step + 1, steps, seed], **arrays)
            unfinished.replace(checkpoint)
            log.info(
                "%s: step %d of %d, loss %.4f", checkpoint.stem, step + 1, steps, np.mean(losses)
            )
            losses = []


def _resume(checkpoint: Path, state: dict[str, Tensor], steps: int, seed: int) -> int:
    with np.load(checkpoint) as file:
        done, planned, used_seed = file["progress"]
        if (planned, used_seed) != (steps, seed):
            raise InputError(
                f"{checkpoint} is from a run of {planned} steps with seed {used_seed}. "
                "Give those to resume it, or use another work folder."
            )
        for name, tensor in state.items():
            tensor.copy_(torch.from_numpy(file[name]))
    return int(done)


def export(network: nn.Module, path: Path, name: str, side: int, free_axes: dict[int, str]) -> None:
    """Write a network that takes grey squares and gives one tensor."""
    export_named(network, path, {name: torch.zeros(2, 1, side, side)}, ["output"], free_axes)


def export_named(
    network: nn.Module,
    path: Path,
    inputs: dict[str, Tensor],
    outputs: Sequence[str],
    free_axes: dict[int, str],
) -> None:
    """Write ONNX that keeps the layers apart, so that fine-tuning can start from it."""
    network.to(memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    unfinished = path.with_suffix(".part")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            network,
            tuple(inputs.values()),
            str(unfinished),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=dict.fromkeys([*inputs, *outputs], free_axes),
            do_constant_folding=False,
            dynamo=False,
        )
    unfinished.replace(path)
