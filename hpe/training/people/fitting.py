"""The training loop: a stopped run ends with the weights of an undisturbed one."""

import copy
import logging
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from hpe.detection.people import brightened
from hpe.schemas.errors import InputError
from hpe.training import loop
from hpe.training.people import camera, mining, tiles
from hpe.training.people.distillation import Imitation, Teacher
from hpe.training.people.export import export
from hpe.training.people.loss import Targets, detection_loss
from hpe.training.people.network import PersonNetwork
from hpe.training.people.tiles import Stock

log = logging.getLogger(__name__)

BATCHES = ((16, (192, 192)), (11, (256, 192)), (12, (224, 224)), (7, (352, 256)))
"""Tiles and their size, in turn: small ones hold more scenes, and large ones are like a frame."""
BACKBONE_RATE = 4e-4
NECK_RATE = 0.7
IMITATION_WEIGHT = 4.0
WARM_UP_STEPS = 40
STEADY_SHARE = 0.5
"""After this share of the run, hard negatives are mined and the learning rates fall to zero."""
CHECKPOINT_STEPS = 200


class Trainer:
    def __init__(self, network: PersonNetwork, stock: Stock, teacher: Teacher | None) -> None:
        self.network, self.stock, self.teacher = network, stock, teacher
        network.to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.average = copy.deepcopy(network)
        self.imitation = Imitation()
        self.mistakes: Tensor | None = None
        self.neck_optimiser = loop.Optimiser(network.neck)
        self.tuned = [weight for weight in network.backbone.parameters() if weight.requires_grad]
        groups = [{"params": self.tuned}, {"params": list(self.imitation.parameters())}]
        self.optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0, fused=True)
        # Emulated bfloat16 is far slower than float32.
        self.bfloat16 = torch.cpu._is_avx512_bf16_supported()

    def fit(self, checkpoint: Path, steps: int, seed: int) -> PersonNetwork:
        """Return the moving average of the weights."""
        first = self._resume(checkpoint, steps, seed) if checkpoint.exists() else 0
        losses = []
        for step in range(first, steps):
            if step >= STEADY_SHARE * steps and not self.stock.hardened:
                self._harden(checkpoint.with_name("half-trained.onnx"))
            losses.append(self._step(np.random.default_rng([seed, step]), step, steps))
            if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == steps:
                self._save(checkpoint, (step + 1, steps, seed))
                means = np.mean(losses, axis=0)
                log.info(
                    "people: step %d of %d, loss %.3f, imitation %.3f", step + 1, steps, *means
                )
                losses = []
        return self.average

    def _harden(self, model: Path) -> None:
        if self.mistakes is None:
            export(self.average, model)
            found = mining.mistakes(model, self.stock.photographs)
            self.mistakes = torch.from_numpy(found)
        self.stock.harden(self.mistakes.numpy())
        log.info("people: %d mistakes mined, %d decoys", len(self.mistakes), len(self.stock.decoys))

    def _losses(self, rng: Generator, count: int, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
        batch = [tiles.compose(rng, self.stock, size) for _ in range(count)]
        spoiled = np.stack([brightened(camera.spoil(rng, tile.bgr)) for tile in batch])
        # The teacher sees each tile unspoiled, and no turned one, where it is often wrong.
        upright = [index for index, tile in enumerate(batch) if not tile.turned]
        imitation = torch.zeros(())
        with torch.autocast("cpu", enabled=self.bfloat16):
            maps, middle, deep = self.network(torch.from_numpy(spoiled))
            if self.teacher and upright:
                wanted = self.teacher([batch[index].bgr for index in upright])
                imitation = self.imitation(middle[upright], deep[upright], wanted)
        return detection_loss(maps, Targets.of(batch)), imitation

    def _step(self, rng: Generator, step: int, steps: int) -> tuple[float, float]:
        detection, imitation = self._losses(rng, *BATCHES[step % len(BATCHES)])
        self.network.zero_grad()
        self.imitation.zero_grad()
        (detection + IMITATION_WEIGHT * imitation).backward()
        rate = min((step + 1) / WARM_UP_STEPS, 1, (1 - step / steps) / (1 - STEADY_SHARE))
        self.neck_optimiser.step(step, NECK_RATE * rate)
        backbone, translation = self.optimiser.param_groups
        # The backbone waits for the neck, whose first gradients are noise.
        backbone["lr"] = BACKBONE_RATE * rate * min(1, step / 200)
        translation["lr"] = 0.003 * rate
        self.optimiser.step()
        if step % 4 == 3 or step + 1 == steps:
            self._update_average(max(0.02, 24 / (step + 24)))
        return detection.item(), imitation.item()

    @torch.no_grad()
    def _update_average(self, share: float) -> None:
        now = self.network.state_dict()
        for name, mean in self.average.state_dict().items():
            if mean.is_floating_point():
                mean.lerp_(now[name], share)

    def _parts(self) -> dict[str, Any]:
        return {
            "network": self.network,
            "average": self.average,
            "imitation": self.imitation,
            "optimiser": self.optimiser,
        }

    def _save(self, checkpoint: Path, progress: tuple[int, int, int]) -> None:
        state = {name: part.state_dict() for name, part in self._parts().items()}
        unfinished = checkpoint.with_suffix(".part")
        state |= {"neck": self.neck_optimiser.state, "mistakes": self.mistakes}
        torch.save(state | {"progress": progress}, unfinished)
        unfinished.replace(checkpoint)

    def _resume(self, checkpoint: Path, steps: int, seed: int) -> int:
        state = torch.load(checkpoint, weights_only=True)
        done, planned, used_seed = state["progress"]
        # Until the rates begin to fall, runs of all lengths are the same.
        if used_seed != seed or (planned != steps and done > STEADY_SHARE * min(planned, steps)):
            raise InputError(
                f"{checkpoint} is from a run of {planned} steps with seed {used_seed}. "
                "Give those to resume it, or use another work folder."
            )
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.neck_optimiser.state = state["neck"]
        self.mistakes = state["mistakes"]
        return int(done)
