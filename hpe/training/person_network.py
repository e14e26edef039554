"""The person detector's network, MobileNetV3-Large (Howard et al. 2019) and a neck, and its loss.

Cells are given to boxes by task alignment (Feng et al. 2021), and a cell's score learns how well
its person is boxed (quality focal loss, Li et al. 2020).
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from hpe.schemas.errors import ModelError
from hpe.training import loop
from hpe.training.person_tiles import MIN_HEAD_PX, Tile

STRIDE = 16
WIDTH = 96
DEEP_WIDTH = 128

# Kernel, expanded channels, output channels and squeezed channels; each stage's stride comes first.
STAGES = (
    (1, [(3, 16, 16, 0)]),
    (2, [(3, 64, 24, 0), (3, 72, 24, 0)]),
    (2, [(5, 72, 40, 24), (5, 120, 40, 32), (5, 120, 40, 32)]),
    (2, [(3, 240, 80, 0), (3, 200, 80, 0), (3, 184, 80, 0), (3, 184, 80, 0)]),
    (1, [(3, 480, 112, 120), (3, 672, 112, 168)]),
    (2, [(5, 672, 160, 168), (5, 960, 160, 240), (5, 960, 160, 240)]),
)
FROZEN_STAGES = 2

CELLS_PER_BOX = (4, 24)
"""A large box gets more cells. With few, its many equally good cells would all learn low scores."""


class Predictions(NamedTuple):
    """For each tile and cell, in pixels."""

    logit: Tensor
    xyxy: Tensor
    own_head_xyxy: Tensor
    head_logit: Tensor
    head_xyxy: Tensor
    trunk: Tensor
    """The x and y of the middle of the shoulders, and of the hips."""


class _HalvingDepthwise(torch.autograd.Function):
    """A fixed depthwise convolution of stride 2. PyTorch's own gradient is slow in bfloat16."""

    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.weight, context.shape = weight, features.shape
        return functional.conv2d(features, weight, bias, 2, weight.shape[2] // 2, 1, len(weight))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        weight = context.weight.flip(2, 3).to(gradient.dtype)
        spread = torch.empty(context.shape, dtype=gradient.dtype, memory_format=torch.channels_last)
        spread.zero_()[:, :, ::2, ::2] = gradient
        padding = weight.shape[2] // 2
        return functional.conv2d(spread, weight, None, 1, padding, 1, len(weight)), None, None


class Convolution(nn.Conv2d):
    """A convolution with a fixed batch normalisation folded in, which saves a pass each way."""

    gain: Tensor

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1):
        super().__init__(inputs, outputs, kernel, stride, kernel // 2, groups=groups)
        nn.init.kaiming_normal_(self.weight, nonlinearity="linear")
        self.register_buffer("gain", torch.ones(outputs, 1, 1, 1))
        # The gradient of a depthwise kernel costs more on a CPU than the rest of the network.
        self.weight.requires_grad_(groups == 1)
        assert self.bias is not None
        self.bias.requires_grad_(groups == 1)

    def forward(self, features: Tensor) -> Tensor:
        weight = self.weight * self.gain
        if self.groups > 1 and self.stride[0] == 2 and features.requires_grad and self.training:
            return _HalvingDepthwise.apply(features, weight, self.bias)
        return self._conv_forward(features, weight, self.bias)

    @torch.no_grad()
    def take(self, tensors: dict[str, Tensor], convolution: str, norm: str) -> None:
        assert self.bias is not None
        gain = tensors[f"{norm}.weight"] / (tensors[f"{norm}.running_var"] + 1e-5).sqrt()
        self.weight.copy_(tensors[f"{convolution}.weight"])
        self.gain.copy_(gain[:, None, None, None])
        self.bias.copy_(tensors[f"{norm}.bias"] - gain * tensors[f"{norm}.running_mean"])


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, layout: tuple[int, ...], stride: int, swish: bool) -> None:
        super().__init__()
        kernel, expanded, outputs, squeezed = layout
        self.expand = Convolution(inputs, expanded, 1) if expanded != inputs else None
        self.depthwise = Convolution(expanded, expanded, kernel, stride, expanded)
        self.squeeze = nn.Conv2d(expanded, squeezed, 1) if squeezed else None
        self.excite = nn.Conv2d(squeezed, expanded, 1) if squeezed else None
        self.project = Convolution(expanded, outputs, 1)
        self.activation = nn.Hardswish() if swish else nn.ReLU(inplace=True)
        self.residual = stride == 1 and inputs == outputs

    def forward(self, features: Tensor) -> Tensor:
        wide = self.activation(self.expand(features)) if self.expand else features
        wide = self.activation(self.depthwise(wide))
        if self.squeeze and self.excite:
            summary = self.squeeze(functional.adaptive_avg_pool2d(wide, 1)).relu()
            wide = wide * functional.hardsigmoid(self.excite(summary))
        return features + self.project(wide) if self.residual else self.project(wide)

    @torch.no_grad()
    def take(self, tensors: dict[str, Tensor], block: str) -> None:
        layers = [
            (self.depthwise, "conv_dw"),
            (self.project, "conv_pwl" if self.expand else "conv_pw"),
        ]
        if self.expand:
            layers.insert(0, (self.expand, "conv_pw"))
        for number, (layer, name) in enumerate(layers, 1):
            layer.take(tensors, f"{block}.{name}", f"{block}.bn{number}")
        for gate, name in ((self.squeeze, "conv_reduce"), (self.excite, "conv_expand")):
            if gate:
                gate.load_state_dict(
                    {k: tensors[f"{block}.se.{name}.{k}"] for k in ("weight", "bias")}
                )


class Backbone(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = Convolution(3, 16, 3, 2)
        self.stages = nn.ModuleList()
        self.blocks: dict[str, InvertedResidual] = {}
        inputs = 16
        for stage, (stride, layouts) in enumerate(STAGES):
            blocks = []
            for index, layout in enumerate(layouts):
                blocks.append(InvertedResidual(inputs, layout, 1 if index else stride, stage >= 3))
                self.blocks[f"blocks.{stage}.{index}"], inputs = blocks[-1], layout[2]
            self.stages.append(nn.Sequential(*blocks))
        self.stem.requires_grad_(False)
        self.stages[:FROZEN_STAGES].requires_grad_(False)

    def load_published(self, path: Path) -> None:
        """Take the weights of timm's `mobilenetv3_large_100`."""
        try:
            tensors = safetensors.torch.load_file(path)
        except (OSError, safetensors.SafetensorError) as error:
            raise ModelError(f"{path} cannot be read as a safetensors file: {error}") from error
        try:
            self.stem.take(tensors, "conv_stem", "bn1")
            for name, block in self.blocks.items():
                block.take(tensors, name)
        except (KeyError, RuntimeError) as error:
            raise ModelError(f"{path} does not hold timm's MobileNetV3-Large: {error}") from error
        self.stem.weight.data = self.stem.weight.data.flip(1)  # it was trained on RGB

    def forward(self, bgr: Tensor) -> list[Tensor]:
        """From uint8 pictures (n, height, width, 3) to features at strides 8, 16 and 32."""
        mean = torch.tensor([103.53, 116.28, 123.675])[:, None, None]
        spread = torch.tensor([57.375, 57.12, 58.395])[:, None, None]
        features = [
            functional.hardswish(self.stem((bgr.permute(0, 3, 1, 2).float() - mean) / spread))
        ]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return [features[3], features[5], features[6]]


def _layer(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class Neck(nn.Module):
    """Merges the three scales at stride 16. Muon trains the layers under `body`."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.ModuleDict(
            {
                "deep": _layer(160, DEEP_WIDTH, 1),
                "context1": _layer(DEEP_WIDTH, DEEP_WIDTH, 3),
                "context2": _layer(DEEP_WIDTH, DEEP_WIDTH, 3),
                "fine": _layer(40, 48, 3, 2),
                "merge": _layer(48 + 112 + DEEP_WIDTH, WIDTH, 1),
                "mix1": _layer(WIDTH, WIDTH, 3),
                "mix2": _layer(WIDTH, WIDTH, 3),
                "tower": _layer(WIDTH, WIDTH, 3),
            }
        )
        self.head = nn.Conv2d(WIDTH, 16, 1)
        with torch.no_grad():
            self.head.weight *= 0.1
            self.head.bias = nn.Parameter(torch.tensor([-4.0, -4.0] + [0.0] * 14))

    def forward(self, fine: Tensor, middle: Tensor, deep: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        layers = self.body
        deep = layers["deep"](deep)
        deep = deep + layers["context1"](deep)
        deep = deep + layers["context2"](deep)
        enlarged = functional.interpolate(deep, scale_factor=2.0)
        merged = layers["merge"](torch.cat([layers["fine"](fine), middle, enlarged], dim=1))
        merged = merged + layers["mix1"](merged)
        merged = merged + layers["mix2"](merged)
        tower = layers["tower"](merged)
        with loop.mixed_precision(False):  # boxes need more than bfloat16's three digits
            return self.head(tower.float()), merged, deep


def cell_centres(maps: Tensor) -> Tensor:
    rows, columns = torch.meshgrid(
        torch.arange(maps.shape[2]), torch.arange(maps.shape[3]), indexing="ij"
    )
    return (torch.stack([columns, rows], dim=2).reshape(-1, 2).float() + 0.5) * STRIDE


def decoded(maps: Tensor) -> Predictions:
    centres = cell_centres(maps)
    cells = maps.flatten(2).transpose(1, 2)
    # Half a cell is taken off, so that a small box can lie beside its cell's centre.
    reach = 3 * STRIDE * cells[..., 2:6].clamp(max=4).exp() - STRIDE / 2
    xyxy = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], dim=2)
    size = (reach.detach().sum(dim=2, keepdim=True) / 2).clamp(min=STRIDE / 2)

    def square(values: Tensor, unit: Tensor | int) -> Tensor:
        centre = centres + unit * values[..., :2]
        half = unit * values[..., 2:].clamp(-4, 4).exp() / 2
        return torch.cat([centre - half, centre + half], dim=2)

    own_head, head = square(cells[..., 6:9], size / 3), square(cells[..., 9:12], 2 * STRIDE)
    trunk = torch.cat([centres, centres], dim=1) + size / 3 * cells[..., 12:16]
    return Predictions(cells[..., 0], xyxy, own_head, cells[..., 1], head, trunk)


class PersonNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone()
        self.neck = Neck()

    def forward(self, bgr: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the raw maps, and the features at strides 16 and 32 that imitate the teacher."""
        return self.neck(*self.backbone(bgr))


@dataclass(frozen=True)
class Targets:
    """Boxes (tiles, boxes, 4) as xyxy, padded with zeros. A person and their head share a row."""

    people: Tensor
    heads: Tensor
    unsure: Tensor
    unsure_heads: Tensor
    trunks: Tensor
    """NaN where a point is not known."""

    @staticmethod
    def of(tiles: list[Tile]) -> "Targets":
        people, heads, unsure_heads = [], [], []
        for tile in tiles:
            people.append([figure.xyxy for figure in tile.figures])
            heads.append([_head_box(figure.head) for figure in tile.figures])
            unsure_heads.append(
                tile.unsure
                + [f.xyxy for f in tile.figures if not f.head_known or f.head[2] < MIN_HEAD_PX]
            )
        unsure = [tile.unsure for tile in tiles]
        trunks = [[figure.trunk.ravel() for figure in tile.figures] for tile in tiles]
        return Targets(*map(_padded, (people, heads, unsure, unsure_heads, trunks)))


def _head_box(head: np.ndarray) -> np.ndarray:
    if not head[2] >= MIN_HEAD_PX:
        return np.zeros(4)
    return np.concatenate([head[:2] - head[2] / 2, head[:2] + head[2] / 2])


def _padded(lists: list[list[np.ndarray]]) -> Tensor:
    table = np.zeros((len(lists), max(1, *map(len, lists)), 4), np.float32)
    for row, found in zip(table, lists, strict=True):
        row[: len(found)] = np.reshape(found, (-1, 4))
    return torch.as_tensor(table)


def _area(low: Tensor, high: Tensor) -> Tensor:
    sides = (high - low).clamp(min=0)
    return sides[..., 0] * sides[..., 1]


def _iou(first: Tensor, second: Tensor, generalised: bool = False) -> Tensor:
    (low, high), (other_low, other_high) = first.split(2, -1), second.split(2, -1)
    shared = _area(low.maximum(other_low), high.minimum(other_high))
    union = _area(low, high) + _area(other_low, other_high) - shared + 1e-6
    if not generalised:
        return shared / union
    hull = _area(low.minimum(other_low), high.maximum(other_high)) + 1e-6
    return shared / union - (hull - union) / hull


def _distance(centres: Tensor, xyxy: Tensor) -> Tensor:
    """From each box's centre to each cell's: 1 at the box's edge, and infinite for padding."""
    low, high = xyxy[:, :, None].split(2, -1)
    reach = ((high - low) / 2).clamp(min=0.55 * STRIDE)
    distance = ((centres - (low + high) / 2).abs() / reach).amax(dim=3)
    return distance.masked_fill(high[..., 0] <= low[..., 0], torch.inf)


@torch.no_grad()
def _assigned(logit: Tensor, xyxy: Tensor, centres: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """Return each cell's box, as an index, and the score that it should give."""
    distance = _distance(centres, truth)
    iou = _iou(xyxy[:, None], truth[:, :, None]).clamp(min=0.02) * (distance < 1)
    fitness = logit.sigmoid()[:, None].sqrt() * iou**3 * (-1.5 * distance**2).exp()
    cells = (2 * _area(*truth.split(2, -1)).sqrt() / STRIDE).clamp(*CELLS_PER_BOX).long()
    least = fitness.topk(CELLS_PER_BOX[1], dim=2).values.gather(2, cells[..., None] - 1)
    chosen = (fitness >= least) & (fitness > 0)
    owner = (iou * chosen).argmax(dim=1)
    chosen &= owner[:, None] == torch.arange(truth.shape[1])[:, None]
    fitness = fitness.sqrt() * chosen
    # The root keeps a person who is hard to box, as one lying down is, from scoring as nobody.
    quality = (iou * chosen).amax(dim=2, keepdim=True).sqrt()
    return owner, (fitness / (fitness.amax(dim=2, keepdim=True) + 1e-12) * quality).amax(dim=1)


def _rows(table: Tensor, owner: Tensor) -> Tensor:
    return table.gather(1, owner[..., None].expand(-1, -1, 4))


def _finding_loss(
    logit: Tensor, xyxy: Tensor, truth: Tensor, wanted: Tensor, ignored: Tensor
) -> Tensor:
    entropy = functional.binary_cross_entropy_with_logits(logit, wanted, reduction="none")
    positive = wanted > 0
    # Purely focal weights would squeeze all scores towards the middle.
    focus = (0.2 + (logit.sigmoid() - wanted).abs().detach()) * (positive | ~ignored)
    misplaced = 1 - _iou(xyxy[positive], truth[positive], generalised=True)
    total = 2 * (entropy * focus).sum() + 2 * (misplaced * wanted[positive]).sum()
    return total / wanted.sum().clamp(min=1)


def detection_loss(maps: Tensor, targets: Targets) -> Tensor:
    found, centres = decoded(maps), cell_centres(maps)
    owner, wanted = _assigned(found.logit, found.xyxy, centres, targets.people)
    ignored = _distance(centres, targets.unsure).amin(dim=1) < 1
    people = _finding_loss(found.logit, found.xyxy, _rows(targets.people, owner), wanted, ignored)

    own_head = _rows(targets.heads, owner)
    side = own_head[..., 2] - own_head[..., 0]
    weight = wanted * (side > 0)
    off = (found.own_head_xyxy - own_head).abs().mean(dim=2) / side.clamp(min=STRIDE)
    pointing = (off.log1p() * weight).sum() / weight.sum().clamp(min=1)

    trunk, box = _rows(targets.trunks, owner), _rows(targets.people, owner)
    weight = wanted[..., None] * trunk.isfinite()
    unit = (box[..., 2:] - box[..., :2]).mean(dim=2, keepdim=True).clamp(min=STRIDE) / 3
    off = (found.trunk - trunk.nan_to_num()).abs() / unit
    pointing += (off.log1p() * weight).sum() / weight.sum().clamp(min=1)

    owner, wanted = _assigned(found.head_logit, found.head_xyxy, centres, targets.heads)
    ignored = _distance(centres, targets.unsure_heads).amin(dim=1) < 1
    heads = _finding_loss(
        found.head_logit, found.head_xyxy, _rows(targets.heads, owner), wanted, ignored
    )
    return people + 0.7 * pointing + 0.4 * heads
