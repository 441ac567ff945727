"""`train --model one-grid`: a tiny detector. With `predict` alone it trains, is attacked and exports."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ad_yolo_ros import Candidates, DetectorModel


class OneGrid(DetectorModel):
    def __init__(self, config: Mapping[str, Any], names: Sequence[str]) -> None:
        super().__init__(config, names)
        layers: list[nn.Module] = []
        for before, after in ((3, 16), (16, 32), (32, 64), (64, 64)):
            layers += [nn.Conv2d(before, after, 5, 2, 2), nn.BatchNorm2d(after), nn.ReLU()]
        head = nn.Conv2d(64, 4 + len(names), 3, padding=1)
        nn.init.constant_(head.bias[4:], -4)
        self.network = nn.Sequential(*layers, head)

    def predict(self, images: Tensor) -> Candidates:
        """Each cell of 16 pixels gives its distances to a box's edges, and a logit for each class."""
        cells = self.run(images)
        y, x = (16 * torch.ones_like(cells[:, :1]).cumsum(axis) - 8 for axis in (2, 3))
        centres, reach = torch.cat([x, y], dim=1), 32 * nn.functional.softplus(cells[:, :4])
        boxes = torch.cat([centres - reach[:, :2], centres + reach[:, 2:]], dim=1)
        return Candidates(boxes.flatten(2).transpose(1, 2), cells[:, 4:].sigmoid().flatten(2).transpose(1, 2))
