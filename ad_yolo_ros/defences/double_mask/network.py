"""The verifier. Its tokens are computed once; each pair of masks then costs one sum and a few small layers."""

from __future__ import annotations

import contextlib
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ad_yolo_ros.defences.double_mask.masks import CELL_PX, CELLS, CONTEXT, TOKENS
from ad_yolo_ros.models.device import low_precision

WIDTH, HIDDEN = 128, 192
CENTRED = 0.5 + torch.tensor([-0.5, -0.5, 0.5, 0.5]) / CONTEXT


def _layer(before: int, after: int, kernel: Any = 1, stride: Any = 1, dilation: Any = 1) -> nn.Module:
    """With no padding, so that an output sees just the cells that `TOKEN_KINDS` says."""
    return nn.Sequential(
        nn.Conv2d(before, after, kernel, stride, 0, dilation, bias=False), nn.BatchNorm2d(after), nn.ReLU()
    )


class VerifierNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(_layer(3, 32, CELL_PX, CELL_PX), _layer(32, 64, 2))
        self.small = _layer(64, 64, 1, 2)
        self.middle = nn.Sequential(_layer(64, 128, 3, 2), _layer(128, 128))
        self.large = nn.Sequential(_layer(128, 128, 2), _layer(128, 128))
        self.wide, self.tall = _layer(64, 96, (1, 4), (1, 4), (1, 2)), _layer(64, 96, (4, 1), (4, 1), (2, 1))
        self.embed = nn.ModuleList(nn.Linear(channels, WIDTH) for channels in (64, 128, 128, 96, 96))
        centres = torch.tensor((TOKENS[:, :2] + TOKENS[:, 2:]) / CELLS - 1, dtype=torch.float32)
        self.register_buffer("centres", centres, persistent=False)
        first, second = nn.Linear(2, 64), nn.Linear(64, 2 * WIDTH)
        first.weight.data *= 5
        second.weight.data *= 3
        self.place = nn.Sequential(first, nn.Tanh(), second)
        self.vote = nn.Linear(WIDTH, 8)
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Sequential(
            nn.Linear(WIDTH + 8, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 5)
        )

    def forward(self, crops: Tensor, visible: Tensor) -> Any:
        """From crops × RGB × rows × columns and crops × pairs × tokens, to each pair's answer.

        That is a box, in shares of the crop, and the logit of the target being there. Each token votes for each edge,
        with a weight; in training its votes are returned too.
        """
        with low_precision() if self.training else contextlib.nullcontext():
            fine = self.stem(4 * crops - 2)
            middle = self.middle(fine)
            maps = self.small(fine), middle, self.large(middle), self.wide(fine), self.tall(fine)
            tokens = [layer(each.flatten(2).transpose(1, 2)) for layer, each in zip(self.embed, maps, strict=True)]
            shift, gain = self.place(self.centres).chunk(2, dim=1)
            features = functional.relu(torch.cat(tokens, dim=1) + shift)
            ballots, summed = self.vote(features), visible @ (features * gain)
        votes, weights = ballots.float().chunk(2, dim=2)
        weights = torch.exp(5 * torch.tanh(weights / 2) - 2)
        total, tally = (visible @ torch.cat([weights, weights * votes], dim=2)).chunk(2, dim=2)
        voted = tally / (total + 1)
        pooled = self.norm(summed.float() / 100)
        answers = self.head(torch.cat([pooled, 2 * voted, torch.log(total + 1) / 2 - 2], dim=2))
        centred = CENTRED.to(answers)
        answers = torch.cat([centred + 0.1 * (voted + answers[..., :4]), 2 * answers[..., 4:]], dim=2)
        return (answers, centred + 0.1 * votes) if self.training else answers
