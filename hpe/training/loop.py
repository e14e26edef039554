"""The training loop of every network. On a processor, a run that is stopped and resumed ends with
the very weights of an undisturbed one."""

import contextlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import safetensors.torch
import torch
from numpy.random import Generator
from torch import Tensor, nn

from hpe.schemas.errors import InputError

log = logging.getLogger(__name__)

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CHECKPOINT_STEPS = 250
MUON_RATE, ADAM_RATE = 0.015, 0.003

Losses = Callable[[Generator, int], dict[str, Tensor]]
"""Draws one step's batch, and gives its losses by name. Their sum is minimised."""


def begin(seed: int) -> None:
    """Keep to one thread, since the order of a parallel sum would change the weights."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)


def _has_bfloat16() -> bool:
    """Where it has to be emulated, float32 is far quicker."""
    if DEVICE == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())


def mixed_precision(enabled: bool) -> torch.autocast:
    """Train in bfloat16 where the hardware has it, in 60% of the time."""
    return torch.autocast(DEVICE, torch.bfloat16, enabled=enabled and _has_bfloat16())


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz iteration, with the coefficients of Jordan et al.'s Muon optimiser."""
    matrix = matrix / (matrix.norm() + 1e-7)
    matrix = matrix.bfloat16() if _has_bfloat16() else matrix
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix.float()


class Optimiser:
    """Muon for the layers under a network's `body`, and Adam for the rest.

    PyTorch's own Muon refuses convolutions, and works in bfloat16, which is slow on most CPUs.
    """

    def __init__(self, network: nn.Module) -> None:
        self.weights = {n: p for n, p in network.named_parameters() if p.requires_grad}
        self.state = {}
        for name, weight in self.weights.items():
            self.state[f"mean.{name}"] = torch.zeros_like(weight)
            if "body" not in name.split(".") or weight.ndim == 1:
                self.state[f"square.{name}"] = torch.zeros_like(weight)

    @torch.no_grad()
    def step(self, number: int, share: float, rate_of: Callable[[str, int], float]) -> None:
        for name, weight in self.weights.items():
            gradient, rate = weight.grad, share * rate_of(name, number)
            if gradient is None:
                continue
            mean, square = self.state[f"mean.{name}"], self.state.get(f"square.{name}")
            if square is None:
                ahead = gradient.lerp(mean.lerp_(gradient, 0.07), 0.93)
                update = _orthogonalised(ahead.flatten(1)).view(weight.shape)
                weight.mul_(1 - 0.0004 * rate).sub_(update, alpha=MUON_RATE * rate)
            else:
                square.lerp_(gradient.square(), 0.01)
                spread = (square / (1 - 0.99 ** (number + 1))).sqrt() + 1e-8
                weight.sub_(mean.lerp_(gradient, 0.1) / spread, alpha=ADAM_RATE * rate)


def supervised(
    network: nn.Module,
    loss: Callable[[Any, Tensor], Tensor],
    batch: Callable[[Generator, int], tuple[np.ndarray, ...]],
) -> Losses:
    """`batch` returns the network's inputs, and last the target."""

    def losses(rng: Generator, step: int) -> dict[str, Tensor]:
        *inputs, target = map(torch.as_tensor, batch(rng, step))
        return {"loss": loss(network(*inputs), target)}

    return losses


def fit(
    network: nn.Module,
    losses: Losses,
    checkpoint: Path,
    *,
    steps: int,
    seed: int,
    rate_of: Callable[[str, int], float] = lambda name, step: 1,
    steady_share: float = 0.2,
    after_step: Callable[[int], None] = lambda step: None,
) -> None:
    """Learning rates warm up, hold for `steady_share` of the steps, and then fall to zero.

    `rate_of` scales the rate of a weight, by its name and the step.
    """
    network.to(DEVICE, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = Optimiser(network)
    state = {f"network.{name}": value for name, value in network.state_dict().items()}
    state |= optimiser.state
    first = _resume(checkpoint, state, steps, seed) if checkpoint.exists() else 0
    history = []
    for step in range(first, steps):
        # Whatever tensor a loss makes then lies beside the network.
        with torch.device(DEVICE) if DEVICE != "cpu" else contextlib.nullcontext():
            parts = losses(np.random.default_rng([seed, step]), step)
        network.zero_grad()
        torch.stack(list(parts.values())).sum().backward()
        warmth = (step + 1) / min(100, steps / 10)
        optimiser.step(step, min(warmth, 1, (1 - step / steps) / (1 - steady_share)), rate_of)
        after_step(step)
        history.append([part.item() for part in parts.values()])
        if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == steps:
            _save(checkpoint, state | {"progress": torch.tensor([step + 1, steps, seed])})
            means = zip(parts, np.mean(history, axis=0), strict=True)
            shown = ", ".join(f"{name} {mean:.4f}" for name, mean in means)
            log.info("%s: step %d of %d, %s", checkpoint.stem, step + 1, steps, shown)
            history = []
    network.cpu()


def _save(checkpoint: Path, state: dict[str, Tensor]) -> None:
    unfinished = checkpoint.with_suffix(".part")
    safetensors.torch.save_file(
        {name: tensor.contiguous() for name, tensor in state.items()}, unfinished
    )
    unfinished.replace(checkpoint)


def _resume(checkpoint: Path, state: dict[str, Tensor], steps: int, seed: int) -> int:
    saved = safetensors.torch.load_file(checkpoint)
    done, planned, used_seed = saved["progress"].tolist()
    if (planned, used_seed) != (steps, seed):
        raise InputError(
            f"{checkpoint} is from a run of {planned} steps with seed {used_seed}. "
            "Give those to resume it, or use another work folder."
        )
    for name, tensor in state.items():
        tensor.copy_(saved[name])
    return int(done)
