"""The two networks, and their losses."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from hpe.pose import net as face_net
from hpe.training import loop


def convolution(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class Residual(nn.Module):
    def __init__(self, channels: int, dilation: int = 1) -> None:
        super().__init__()
        self.body = convolution(channels, channels, dilation=dilation)[:2]

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.body(features))


class DetectorNetwork(nn.Module):
    """For each 8 px cell: is a face centred here, its offset in cells, and its log size."""

    def __init__(self) -> None:
        super().__init__()
        self.edges = nn.Parameter(torch.randn(8, 1, 4, 4) * 0.25)
        self.body = nn.Sequential(
            nn.BatchNorm2d(8),
            nn.ReLU(inplace=True),
            convolution(8, 16, 2),
            Residual(16),
            convolution(16, 32, 2),
            Residual(32),
            Residual(32, dilation=2),
            Residual(32),
        )
        self.head = nn.Conv2d(32, 5, 1)
        with torch.no_grad():
            self.head.weight *= 0.1
            self.head.bias = nn.Parameter(torch.tensor([-4.0, 0, 0, 0, 0]))

    def forward(self, image: Tensor) -> Tensor:
        edges = self.edges - self.edges.mean(dim=(2, 3), keepdim=True)
        features = functional.conv2d(image, edges, stride=2)
        if self.training:
            features = features.contiguous(memory_format=torch.channels_last)
        return self.head(self.body(features))


def detector_loss(output: Tensor, target: Tensor) -> Tensor:
    """`target` holds, for each cell: is a face, the four box values, and two loss weights."""
    is_face, box, face_weight, box_weight = target[:, 0], target[:, 1:5], target[:, 5], target[:, 6]
    entropy = functional.binary_cross_entropy_with_logits(output[:, 0], is_face, reduction="none")
    # Focal weighting: the thousands of easy cells of wall would drown the hard ones.
    focus = (output[:, 0].sigmoid() - is_face).abs().detach() + 0.01
    found = (entropy * focus * face_weight).sum() / is_face.sum().clamp(min=1)
    misplaced = (output[:, 1:] - box).abs() * torch.tensor([0.5, 0.5, 1, 1])[:, None, None]
    return found + (misplaced.sum(dim=1) * box_weight).sum() / box_weight.sum().clamp(min=1)


class FaceNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(1, 16, 4, 2, 1, bias=False)
        self.body = nn.Sequential(
            nn.BatchNorm2d(16),
            nn.ReLU(inplace=True),
            convolution(16, 32, 2),
            Residual(32),
            convolution(32, 64, 2),
            Residual(64),
            Residual(64),
            convolution(64, 128, 2),
            Residual(128),
            nn.Flatten(),
            nn.Linear(128 * 4 * 4, 160, bias=False),
            nn.BatchNorm1d(160),
            nn.ReLU(inplace=True),
        )
        self.head = nn.Linear(160, face_net.OUTPUTS)
        with torch.no_grad():
            self.head.weight *= 0.1
            self.head.bias[:] = 0
            bias = face_net.Outputs.of(self.head.bias)
            bias.rotation.copy_(torch.eye(3).flatten())
            bias.log_error_deg.fill_(2.5)

    def forward(self, crops: Tensor) -> Tensor:
        with loop.mixed_precision(self.training):
            features = self.stem(crops)
            if self.training:
                features = features.contiguous(memory_format=torch.channels_last)
            features = self.body(features)
        return self.head(features.float())


def face_loss(output: Tensor, target: Tensor) -> Tensor:
    """`target` has the columns of the output, with the pose's weight in place of its error."""
    said, truth = face_net.Outputs.of(output), face_net.Outputs.of(target)
    is_face, trust = truth.face_logit, truth.log_error_deg
    entropy = functional.binary_cross_entropy_with_logits(said.face_logit, is_face)
    misplaced = 2 * (said.shift - truth.shift).abs() + (said.log_size - truth.log_size).abs()
    # For small angles, the distance between two matrices is √2 times the angle in radians.
    distance = ((said.rotation - truth.rotation).square().sum(dim=1) + 1e-4).sqrt()
    error_deg = torch.rad2deg(distance.detach() / 2**0.5)
    log_error = said.log_error_deg
    misjudged = log_error + error_deg / log_error.exp()  # least where the guess is the mean error
    per_face = 0.6 * misplaced.sum(dim=1) + 3 * trust * distance + 0.1 * misjudged
    return 2 * entropy + (per_face * is_face).sum() / is_face.sum().clamp(min=1)
