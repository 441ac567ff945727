"""Any ONNX detector as a torch module. Its convolutions train, and a small head beside its own learns new classes."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ad_yolo_ros.detect import graph as edit
from ad_yolo_ros.detect.identify import layout_named
from ad_yolo_ros.detect.model_file import ModelFile
from ad_yolo_ros.models.base import Candidates, DetectorModel, widened
from ad_yolo_ros.models.onnx_graph import as_module
from ad_yolo_ros.models.onnx_surgery import between, folded, last_convolutions, without_selection

HEAD_CHANNELS = 48


class _Network(nn.Module):
    def __init__(self, body: nn.Module, tail: nn.Module | None) -> None:
        super().__init__()
        self.body, self.tail = body, tail
        self.heads = nn.ModuleList()


class OnnxModel(DetectorModel):
    """Its config has the `graph`, its `layout` and `size`, and how many `classes` that has.

    A file of a fixed size is cut after its last convolutions, where it can be. The part before takes batches of any
    size. Their maps are then laid side by side for the part after, whose grids are fixed.
    """

    sums_over_batch, stores_half, top_rate = True, False, 2e-4

    def __init__(self, config: Mapping[str, Any], names: Sequence[str]) -> None:
        super().__init__(config, names)
        graph = edit.load(config["graph"].numpy().tobytes())
        self.input_size = self._size = tuple(config["size"])
        self.stride, self.nms_iou, self.resize = config["stride"], config["nms_iou"], config["resize"]
        self._layout = layout_named(config["layout"], config["classes"])
        self._places: dict[tuple[int, ...], Tensor] = {}
        image, outputs = edit.image_input(graph.graph).name, [each.name for each in graph.graph.output]
        last = last_convolutions(graph)
        maps, features = [node.output[0] for node in last], list(dict.fromkeys(node.input[0] for node in last))
        is_cnn = all(node.op_type == "Conv" for node in edit.learned_layers(graph.graph))
        self.network, self._features = None, len(features)
        if maps and is_cnn and not self.stride and (tail := between(graph, maps, outputs)):
            with contextlib.suppress(RuntimeError), torch.no_grad():  # attention has its shapes built in
                body = as_module(between(graph, [image], [*maps, *features]))
                if all(each.shape[0] == 2 for each in body(torch.zeros(2, 3, 64, 96))):
                    self.network = _Network(body, as_module(tail))
        self.trains_on_crops = self.network is not None
        self.takes_windows = is_cnn and (self.trains_on_crops or bool(self.stride))
        self.network = self.network or _Network(as_module(between(graph, [image], [*outputs, *features])), None)
        with torch.no_grad():
            found = self._body(torch.zeros(1, 3, *((64, 64) if self.trains_on_crops else self._size)))[1]
        self._taps = sorted({each.shape[2:]: index for index, each in enumerate(found)}.values())
        self._channels = [found[index].shape[1] for index in self._taps]
        self.names = self.names[: config["classes"]]
        self.add_classes(names)

    @classmethod
    def of_file(cls, file: ModelFile) -> OnnxModel:
        graph, layout, nms_iou = edit.load(file.content), file.layout, file.nms_iou
        edit.drop_quantisation(graph.graph)
        graph = folded(graph)
        if layout_named(layout, len(file.names)).may_be_empty:
            nms_iou = 0.7 * any(node.op_type == "NonMaxSuppression" for node in graph.graph.node)
            graph, layout = without_selection(graph, file)
        content = torch.frombuffer(bytearray(graph.SerializeToString()), dtype=torch.uint8)
        config: dict[str, Any] = {"name": "onnx", "graph": content}
        config |= {"layout": layout, "classes": len(file.names), "size": list(file.size), "stride": file.stride}
        model = cls(config | {"nms_iou": nms_iou, "resize": file.resize}, file.names)
        model.notes = {"trained_on": "simulator" * file.knows_only_simulator, "made_on": file.made_on}
        return model.eval()

    def predict(self, images: Tensor) -> Candidates:
        outputs, features = self._body(images)
        size = images.shape[2], images.shape[3]
        boxes, scores = self._decoded(outputs, size) if self.network.tail is None else self._through_tail(outputs, size)
        if not len(self.network.heads):
            return Candidates(boxes, scores)
        own = [
            _side_candidates(head(features[tap]), size)
            for head, tap in zip(self.network.heads, self._taps, strict=True)
        ]
        known = scores.shape[2]
        columns = [
            functional.pad(scores, (0, len(self.names) - known)),
            *(functional.pad(s, (known, 0)) for _, s in own),
        ]
        return Candidates(torch.cat([boxes, *(b for b, _ in own)], dim=1), torch.cat(columns, dim=1))

    def widen(self, count: int) -> None:
        if count and not self._channels:
            super().widen(count)
        for channels in self._channels if count and not len(self.network.heads) else ():
            layers = nn.Conv2d(channels, HEAD_CHANNELS, 3, padding=1), nn.SiLU(), nn.Conv2d(HEAD_CHANNELS, 4, 1)
            self.network.heads.append(nn.Sequential(*layers))
        for head in self.network.heads:
            widened(head[-1], head[-1].out_channels, count)

    def lower(self, column: int, logits: float) -> None:
        if column < self.config["classes"]:
            super().lower(column, logits)
        for head in self.network.heads:
            head[-1].bias.data[4 + column - self.config["classes"]] -= logits

    def param_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        """The batch norms are folded in, so the graph's own weights bear only small steps."""
        fixed = {
            each.weight
            for each in self.modules()
            if isinstance(each, nn.Conv2d) and each.bias is None and each.out_channels == 1
        }
        own = [each for each in self.network.body.parameters() if each not in fixed]
        return [(own, 1.0), (list(self.network.heads.parameters()), 20.0)]

    def _body(self, images: Tensor) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        batches = [images.contiguous(memory_format=torch.channels_last)] if self.network.tail else images.split(1)
        results = [_listed(self.network.body(each)) for each in batches]
        values = results[0] if len(results) == 1 else [torch.cat(each) for each in zip(*results, strict=True)]
        return values[: len(values) - self._features], values[len(values) - self._features :]

    def _decoded(self, outputs: Sequence[Tensor], size: tuple[int, int]) -> tuple[Tensor, Tensor]:
        return self._layout.decode([each.float() for each in outputs], size)

    def _through_tail(self, maps: Sequence[Tensor], size: tuple[int, int]) -> tuple[Tensor, Tensor]:
        across, down = self._size[1] // size[1], self._size[0] // size[0]
        corners = [(x * size[1], y * size[0]) for y in range(down) for x in range(across)]
        found = []
        for start in range(0, len(maps[0]), len(corners)):
            windows = [each[start : start + len(corners)] for each in maps]
            boxes, scores = self._laid_out(windows, corners, size)
            if size == self._size:
                found.append((boxes, scores))
            else:
                places = torch.stack([self._place(maps, each, size) for each in corners[: len(windows[0])]])
                shifts = boxes.new_tensor(corners[: len(places)]).repeat(1, 2)[:, None]
                found.append((boxes[0, places] - shifts, scores[0, places]))
        return torch.cat([boxes for boxes, _ in found]), torch.cat([scores for _, scores in found])

    def _laid_out(
        self, maps: Sequence[Tensor], corners: Sequence[tuple[int, int]], size: tuple[int, int]
    ) -> tuple[Tensor, Tensor]:
        whole = list(maps)
        for index, windows in enumerate(maps if size != self._size else ()):
            (rows, columns), step = windows.shape[2:], size[0] // windows.shape[2]
            whole[index] = windows.new_zeros(1, windows.shape[1], self._size[0] // step, self._size[1] // step)
            for window, (x, y) in zip(windows, corners, strict=False):
                whole[index][0, :, y // step : y // step + rows, x // step : x // step + columns] = window
        return self._decoded(_listed(self.network.tail(*(each.contiguous() for each in whole))), self._size)

    def _place(self, maps: Sequence[Tensor], corner: tuple[int, int], size: tuple[int, int]) -> Tensor:
        """Which candidates are of the window at this corner: those that are no numbers when it is none."""
        if (*corner, *size) not in self._places:
            marks = [torch.full_like(each[:1], torch.nan) for each in maps]
            self._places[(*corner, *size)] = self._laid_out(marks, [corner], size)[0][0, :, 0].isnan().nonzero()[:, 0]
        return self._places[(*corner, *size)].to(maps[0].device)


def _listed(output: Any) -> list[Tensor]:
    return [output] if isinstance(output, Tensor) else list(output)


def _side_candidates(output: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Each cell gives its distances to the four edges, and the new classes."""
    step = size[0] / output.shape[2]
    y, x = torch.meshgrid(*(torch.arange(side, device=output.device) + 0.5 for side in output.shape[2:]), indexing="ij")
    rows = output.flatten(2).transpose(1, 2)
    reach = 2 * functional.softplus(rows[..., :4]) * rows.new_tensor([-1, -1, 1, 1])
    return (torch.stack([x, y, x, y], dim=2).flatten(0, 1) + reach) * step, rows[..., 4:].sigmoid()
