"""KAIST Multispectral: `images/setNN/VNNN/lwir/INNNNN.jpg`, with labels as XML or as Dollár's bbGt text.

Sets 0 to 5 are for training and 6 to 11 for testing. Only `person` counts; groups, cyclists and doubts are ignored.
"""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path

from ad_yolo_ros.core.boxes import Box, Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.data.example import ANY_CLASS, Example, from_pixels
from ad_yolo_ros.data.images import files_under
from ad_yolo_ros.data.layouts import Layout, voc
from ad_yolo_ros.data.tables import lines_of

CHOSEN_FRAMES = ("sanitized_annotations", "annotations_KAIST_test_set")
"""These label only the frames that the KGAT paper uses."""
LABEL_FOLDERS = (
    *CHOSEN_FRAMES,
    "annotations-xml-new-sanitized",
    "annotations-xml-new",
    "annotations-xml",
    "annotations",
)
"""The corrected labels come first."""
LISTS = {"train": "imageSets/train-all-02.txt", "test": "imageSets/test-all-20.txt"}
FRAME = re.compile(r"set(\d\d)[/_](V\d+)[/_](?:lwir/)?(I\d+)")
PERSON = "person"


def find(data: Path) -> Layout | None:
    for root in (data, *sorted(data.glob("kaist-cvpr15*"))):
        if any(root.glob("images/set[0-9][0-9]/V*/lwir")):
            return Layout([PERSON], {split: partial(_examples, root, split) for split in LISTS})
    return None


def _examples(root: Path, split: str) -> list[Example]:
    for folder in LABEL_FOLDERS:
        files = {
            match.groups(): file
            for file in sorted(files_under(root / folder) if (root / folder).is_dir() else ())
            if file.suffix.lower() in (".txt", ".xml") and (match := FRAME.search(file.relative_to(root).as_posix()))
            if (int(match[1]) < 6) == (split == "train")
        }
        if files:
            break
    if folder not in CHOSEN_FRAMES and (root / LISTS[split]).is_file():
        listed = {match.groups() for line in lines_of(root / LISTS[split]) if (match := FRAME.search(line))}
        files = {frame: file for frame, file in files.items() if frame in listed}
    return [_example(root / "images/set{}/{}/lwir/{}.jpg".format(*frame), file) for frame, file in files.items()]


def _example(image: Path, file: Path) -> Example:
    objects, ignored, _ = (
        (voc.labels_in(file) or voc.Labels([], [])) if file.suffix.lower() == ".xml" else _from_text(file)
    )
    ignored += [each for each in objects if not each.is_a(PERSON)]
    people = [Detection(each.box, PERSON) for each in objects if each.is_a(PERSON)]
    return from_pixels(image, people, [Detection(each.box, ANY_CLASS) for each in ignored])


def _from_text(file: Path) -> voc.Labels:
    objects: list[Detection] = []
    ignored: list[Detection] = []
    for label, *numbers in (line.split() for line in lines_of(file) if not line.startswith("%")):
        try:
            x, y, width, height, *flags = map(float, numbers)
        except ValueError:
            raise UserError(f"'{file}' has a line that is not a name and x y w h") from None
        (ignored if any(flags[5:6]) else objects).append(Detection(Box(x, y, x + width, y + height), label))
    return voc.Labels(objects, ignored)
