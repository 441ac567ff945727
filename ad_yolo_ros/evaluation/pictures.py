"""The pictures that `evaluate` and `certify` score, with their classes under a model's names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ad_yolo_ros.core.errors import UserError, reason
from ad_yolo_ros.data.example import Example, name_map
from ad_yolo_ros.data.labelled import LabelledSet
from ad_yolo_ros.data.layouts import ALL
from ad_yolo_ros.data.overlap import shared_count
from ad_yolo_ros.data.samples import spread
from ad_yolo_ros.metrics.summary import FORMAT, Summary, versions

BACKGROUND_SHARE = 0.1
"""Up to this share of a set's images may be without a label file because they show nothing."""


@dataclass(frozen=True)
class Pictures:
    data: LabelledSet
    split: str
    examples: list[Example]
    cautions: list[str]

    @classmethod
    def read(cls, path: Path, split: str | None, limit: int | None) -> Pictures:
        """Unless a split is named: `test`, else `val`, else the whole of a set that has none. Never `train`."""
        data = LabelledSet(path)
        split = split.lower() if split else data.first_split("test", "val", ALL)
        if split is None:
            raise UserError(f"'{path}' has no test or val split; to score its training images, add --split train")
        examples = data.split(split)
        notes = {
            "train": "These are training images, so the figures flatter a model that was trained on them.",
            ALL: "This set has no splits. The figures flatter a model that was trained on any of it.",
        }
        cautions = [notes[split]] if split in notes else _overlap(data, split, examples)
        if (missing := sum(not each.has_label_file for each in examples)) > BACKGROUND_SHARE * len(examples):
            cautions.append(
                f"{missing} of the {len(examples)} images have no label file, and are scored as if they showed nothing."
            )
        return cls(data, split, spread(examples, limit or len(examples)), cautions)

    def summary(self, verdict: str, cautions: Iterable[str], settings: Mapping[str, Any], **figures: Any) -> Summary:
        """What every result on a set holds, around its own figures."""
        head = {"format": FORMAT, "verdict": verdict, "cautions": list(dict.fromkeys([*self.cautions, *cautions]))}
        where = {"data": str(self.data.path), "split": self.split, "images": len(self.examples)}
        return head | where | figures | {"settings": dict(settings), "versions": versions()}

    def named_as(self, classes: tuple[str, ...], target: str) -> list[Example]:
        names = name_map(self.data.names, classes)
        examples = [example.renamed(names) for example in self.examples]
        if not any(each.is_a(target) for example in examples for each in example.objects):
            there = sorted({each.label for example in examples for each in example.objects} & set(classes))
            raise UserError(
                f"these images of '{self.data.path}' have no labelled '{target}'; "
                + (f"set target to one of: {', '.join(there[:12])}" if there else "nor another class of the weights")
            )
        return examples


def _overlap(data: LabelledSet, split: str, examples: list[Example]) -> list[str]:
    try:
        trained = [each.path for each in data.split("train", required=False)]
        count = shared_count([each.path for each in examples], trained)
    except (UserError, OSError) as error:
        return [f"The '{split}' images could not be checked against the training images: {reason(error)}."]
    overlap = f"The '{split}' split overlaps 'train': {count} of its {len(examples)} images are in both"
    return [f"{overlap}, so the figures flatter a model that was trained on them."] if count else []
