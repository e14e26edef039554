"""The person detector's network: MobileNetV3-Large (Howard et al. 2019) and a stride-16 head."""

from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from hpe.schemas.errors import ModelError
from hpe.training import loop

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


class Predictions(NamedTuple):
    """For each tile and cell, in pixels."""

    logit: Tensor
    xyxy: Tensor
    own_head_xyxy: Tensor
    head_logit: Tensor
    head_xyxy: Tensor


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
        self.head = nn.Conv2d(WIDTH, 12, 1)
        with torch.no_grad():
            self.head.weight *= 0.1
            self.head.bias = nn.Parameter(torch.tensor([-4.0, -4.0] + [0.0] * 10))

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
    return Predictions(cells[..., 0], xyxy, own_head, cells[..., 1], head)


class PersonNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone()
        self.neck = Neck()

    def forward(self, bgr: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the raw maps, and the features at strides 16 and 32 that imitate the teacher."""
        return self.neck(*self.backbone(bgr))
