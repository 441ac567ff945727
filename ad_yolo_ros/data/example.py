"""One labelled picture."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.data.images import decode_image, image_header, image_size, read_image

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
    has_label_file: bool = True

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


def loaded(examples: Sequence[Example], doing: str) -> Iterator[tuple[Image, list[Detection], list[Detection]]]:
    """Each picture with its objects and its ignored regions, in pixels."""
    for example in progress(examples, doing):
        image, objects = example.load()
        yield image, objects, stretched(example.ignored, image.shape[1], image.shape[0])


def stretched(objects: Iterable[Detection], across: float, down: float) -> list[Detection]:
    return [replace(each, box=each.box.scaled(across, down)) for each in objects]


def box_around(points: Sequence[float]) -> Box:
    """Of x, y, x, y and so on."""
    return Box(min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2]))


def from_pixels(
    path: Path, objects: Iterable[Detection], ignored: Iterable[Detection] = (), stated: tuple[int, int] = (0, 0)
) -> Example:
    """`stated` is the size that the labels give. The picture may since have been scaled, or turned by EXIF."""
    width, height, orientation = image_header(path)
    is_turned = orientation in (5, 6, 7, 8)
    shown = (height, width) if is_turned else (width, height)
    stated = stated if min(stated) > 0 else shown
    parts = [stretched(part, 1 / stated[0], 1 / stated[1]) for part in (objects, ignored)]
    if not _same_shape(stated, shown):
        inside = all(max(each.box) <= 1.01 for part in parts for each in part)
        if not (is_turned and inside and _same_shape(stated, (width, height))):
            raise UserError(
                f"'{path}' is {shown[0]}×{shown[1]}, and its labels are for {stated[0]}×{stated[1]}; "
                "export the labels and the images together"
            )
        parts = [[replace(each, box=_upright(each.box, orientation)) for each in part] for part in parts]
    return Example(path, tuple(parts[0]), tuple(parts[1]))


def _same_shape(one: tuple[int, int], other: tuple[int, int]) -> bool:
    """But for the rounding of a side to whole pixels."""
    return abs(one[0] * other[1] - one[1] * other[0]) <= max(*one, *other)


def _upright(box: Box, orientation: int) -> Box:
    """From shares of the stored picture. EXIF's 5 swaps the axes, and 6 to 8 then mirror one or both."""
    x1, x2 = (1 - box.y2, 1 - box.y1) if orientation in (6, 7) else (box.y1, box.y2)
    y1, y2 = (1 - box.x2, 1 - box.x1) if orientation in (7, 8) else (box.x1, box.x2)
    return Box(x1, y1, x2, y2)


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
