"""One labelled picture."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ad_yolo_ros.core.boxes import Detection
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.data.images import decode_image, image_size, read_image

ANY_CLASS = ""
"""The label of a region in which nothing was labelled."""
SYNONYMS = (
    ("person", "pedestrian", "people"), ("motorcycle", "motorbike", "motor"), ("bicycle", "bike"),
    ("airplane", "aeroplane"), ("couch", "sofa"), ("tv", "tvmonitor"),
)  # fmt: skip


@dataclass(frozen=True)
class Example:
    """Boxes are in shares of the width and height. A box found on an `ignored` one is neither right nor wrong."""

    path: Path
    objects: tuple[Detection, ...]
    ignored: tuple[Detection, ...] = ()
    encoded: bytes = field(default=b"", repr=False)
    """For a frame of a recording, which has no file of its own."""

    def image(self) -> Image:
        return decode_image(self.encoded, self.path) if self.encoded else read_image(self.path)

    def size(self) -> tuple[int, int]:
        return image_size(self.encoded or self.path, self.path)

    def load(self) -> tuple[Image, list[Detection]]:
        image = self.image()
        return image, stretched(self.objects, image.shape[1], image.shape[0])

    def renamed(self, names: Mapping[str, str]) -> Example:
        def anew(objects: tuple[Detection, ...]) -> tuple[Detection, ...]:
            return tuple(replace(each, label=names.get(each.label, each.label)) for each in objects)

        return replace(self, objects=anew(self.objects), ignored=anew(self.ignored))


def stretched(objects: Iterable[Detection], across: float, down: float) -> list[Detection]:
    return [replace(each, box=each.box.scaled(across, down)) for each in objects]


def from_pixels(path: Path, objects: Iterable[Detection], ignored: Iterable[Detection] = ()) -> Example:
    width, height = image_size(path)
    across, down = 1 / width, 1 / height
    return Example(path, tuple(stretched(objects, across, down)), tuple(stretched(ignored, across, down)))


def name_map(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """What each name is called among `known`, whatever its case and spacing, or else by a synonym; or else itself."""
    plain = {_plain(name): name for name in known}
    found = {}
    for name in names:
        others = next((group for group in SYNONYMS if _plain(name) in group), ())
        found[name] = next((plain[each] for each in (_plain(name), *others) if each in plain), name)
    return found


def _plain(name: str) -> str:
    return "".join(letter for letter in name.casefold() if letter not in " _-")
