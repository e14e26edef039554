"""A resumable training loop: a stopped run ends with the weights of an undisturbed one."""

import logging
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from hpe.schemas.errors import InputError
from hpe.training.batches import Batch

log = logging.getLogger(__name__)

CHECKPOINT_STEPS = 500


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz iteration, with the coefficients of Jordan et al.'s Muon optimiser."""
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix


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
    loss: Callable[[Tensor, Tensor], Tensor],
    batch: Callable[[Generator, int], Batch],
    checkpoint: Path,
    *,
    steps: int,
    seed: int,
    rate: float = 1.0,
) -> None:
    network.to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = Optimiser(network)
    state = {f"network.{name}": value for name, value in network.state_dict().items()}
    state |= optimiser.state
    first = _resume(checkpoint, state, steps, seed) if checkpoint.exists() else 0
    losses = []
    for step in range(first, steps):
        inputs, target = batch(np.random.default_rng([seed, step]), step)
        value = loss(network(torch.from_numpy(inputs)), torch.from_numpy(target))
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
    """Write ONNX that keeps the layers apart, so that fine-tuning can start from it."""
    network.to(memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    unfinished = path.with_suffix(".part")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            network,
            (torch.zeros(2, 1, side, side),),
            str(unfinished),
            input_names=[name],
            output_names=["output"],
            dynamic_axes={name: free_axes, "output": free_axes},
            do_constant_folding=False,
            dynamo=False,
        )
    unfinished.replace(path)
