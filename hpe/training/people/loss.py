"""What the network is asked for, and how far it is off.

Cells are given to boxes by task alignment (Feng et al. 2021), and a cell's score learns how well
its person is boxed (quality focal loss, Li et al. 2020).
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hpe.training.people import network
from hpe.training.people.network import STRIDE
from hpe.training.people.tiles import MIN_HEAD_PX, Tile

CELLS_PER_BOX = (4, 24)
"""A large box gets more cells. With few, its many equally good cells would all learn low scores."""


@dataclass(frozen=True)
class Targets:
    """Boxes (tiles, boxes, 4) as xyxy, padded with zeros. A person and their head share a row."""

    people: Tensor
    heads: Tensor
    unsure: Tensor
    unsure_heads: Tensor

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
        return Targets(_padded(people), _padded(heads), _padded(unsure), _padded(unsure_heads))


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
    found, centres = network.decoded(maps), network.cell_centres(maps)
    owner, wanted = _assigned(found.logit, found.xyxy, centres, targets.people)
    ignored = _distance(centres, targets.unsure).amin(dim=1) < 1
    people = _finding_loss(found.logit, found.xyxy, _rows(targets.people, owner), wanted, ignored)

    own_head = _rows(targets.heads, owner)
    side = own_head[..., 2] - own_head[..., 0]
    weight = wanted * (side > 0)
    off = (found.own_head_xyxy - own_head).abs().mean(dim=2) / side.clamp(min=STRIDE)
    pointing = (off.log1p() * weight).sum() / weight.sum().clamp(min=1)

    owner, wanted = _assigned(found.head_logit, found.head_xyxy, centres, targets.heads)
    ignored = _distance(centres, targets.unsure_heads).amin(dim=1) < 1
    heads = _finding_loss(
        found.head_logit, found.head_xyxy, _rows(targets.heads, owner), wanted, ignored
    )
    return people + 0.7 * pointing + 0.4 * heads
