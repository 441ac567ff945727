"""Several data sets as one, with their classes matched by name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from numpy.random import Generator

from ad_yolo_ros.attacks.patch.scenes import attackable
from ad_yolo_ros.config.detector import DetectorSettings
from ad_yolo_ros.config.settings import parse
from ad_yolo_ros.core.boxes import PATCH_CLASS, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.data.example import Example, name_map
from ad_yolo_ros.data.labelled import LabelledSet, labelled_set
from ad_yolo_ros.data.recordings import Recording
from ad_yolo_ros.data.reservoir import kept_frames
from ad_yolo_ros.detect.detector import BareDetector

SURE = 0.4
"""The score from which a box of the starting model serves as a label."""


@dataclass(frozen=True)
class Part:
    """One set. It says nothing of the classes that it does not have."""

    path: Path
    classes: frozenset[str]
    train: list[Example]
    held_out: list[Example]
    targets: list[Example]
    simulated: bool = False
    validation: Sequence[Example] = ()
    """The held-out ones, unless they are the test split."""


class Dataset:
    """`names` are those of the starting model, then the new ones."""

    def __init__(
        self, sources: Sequence[str], weights: str, known: Sequence[str], settings: DetectorSettings | None = None
    ) -> None:
        self.names, self._settings = list(known), settings or DetectorSettings()
        self.parts = [self._part(Path(source).expanduser(), weights, known) for source in sources]
        self._all = [(example, part) for part in self.parts for example in part.train]

    def draw(self, rng: Generator, having: Sequence[tuple[Example, Part]] = ()) -> tuple[Example, Part]:
        return (having or self._all)[int(rng.integers(len(having or self._all)))]

    def __len__(self) -> int:
        return len(self._all)

    def __getitem__(self, index: int) -> tuple[Example, Part]:
        return self._all[index]

    def labelled_for(self, classes: frozenset[str]) -> list[tuple[Example, Part]]:
        return [pair for pair in self._all if pair[1].classes == classes]

    def largest_share(self) -> float:
        """The longer side that 1% of the objects exceed, as a share of the picture's."""
        sides = sorted(max(o.box.width, o.box.height) for example, _ in self._all for o in example.objects)
        return sides[len(sides) * 99 // 100] if sides else 0.0

    def having(self, label: str) -> list[tuple[Example, Part]]:
        found = [pair for pair in self._all if any(each.is_a(label) for each in pair[0].objects)]
        if not found:
            raise UserError(f"the data has no labelled '{label}'; set --target to one of: {', '.join(self.names[:12])}")
        return found

    def _part(self, path: Path, weights: str, known: Sequence[str]) -> Part:
        if data := labelled_set(path):
            return self._labelled(data)
        if not path.exists():
            raise UserError(f"'{path}' does not exist")
        if not weights:
            raise UserError(f"'{path}' is not a labelled set, and there are no --weights to label it with")
        frames = kept_frames(path, _model_labelled(path, weights, self._settings.but(target=known[0])))
        return Part(path, frozenset(known) - {PATCH_CLASS}, frames, [], frames)

    def _labelled(self, data: LabelledSet) -> Part:
        names: dict[str, str] = {}
        for name in data.names:
            names |= name_map([name], self.names)
            self.names += [] if names[name] in self.names else [names[name]]
        train = [example.renamed(names) for example in data.split("train")]
        seen, split = {example.path for example in train}, data.first_split("val", "test")
        others = data.split(split, required=False) if split else []
        held_out = [example.renamed(names) for example in others if example.path not in seen]
        return Part(
            data.path, frozenset(names.values()), train, held_out, attackable(data, train), bool(data.simulator),
            held_out if split == "val" else (),
        )  # fmt: skip


def _model_labelled(path: Path, weights: str, settings: DetectorSettings) -> Iterator[tuple[Image, list[Detection]]]:
    recording, detector = Recording(parse({"source": str(path.absolute())})), BareDetector(weights, settings)
    for _, shot in progress(recording, "labelling"):
        yield shot.frame.image, [found for found in detector(shot.frame.image, SURE) if not found.is_a(PATCH_CLASS)]
