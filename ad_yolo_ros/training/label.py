"""`ad-yolo label`: a large detector labels pictures for a small one, as in the Ad_YOLO+ paper's Algorithm 1."""

from __future__ import annotations

import itertools
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import cv2
import yaml

from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core.boxes import VEHICLE, Detection, classes_named
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.extras import training_extra
from ad_yolo_ros.core.folders import atomically, finish, resumable_folder
from ad_yolo_ros.core.frames import Image
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.core.sources import without_password
from ad_yolo_ros.data import bags
from ad_yolo_ros.data.example import Example, name_map, stretched
from ad_yolo_ros.data.filling import filled, kinds_of, refined
from ad_yolo_ros.data.images import image_files
from ad_yolo_ros.data.labelled import labelled_set
from ad_yolo_ros.data.layouts import ALL, split_named_in
from ad_yolo_ros.data.recordings import Recording
from ad_yolo_ros.detect.detector import Detector
from ad_yolo_ros.detect.model_file import read_model
from ad_yolo_ros.detect.weights import HUB, hub_source, is_hugging_face

SPLITS = ("train", "val", "test")
SURE_ON_HUB, SURE = 0.85, 0.4
"""The scores from which a box is a label. A DETR is surer of itself than a YOLO."""
FAINT = 0.05
"""A fainter box still says what kind a given object is."""


@dataclass(frozen=True)
class LabelRecipe:
    classes: str = "car,truck,bus,person"
    coarse: str = VEHICLE
    threshold: float | None = None
    input_size: tuple[int, int] | None = None
    splits: tuple[str, ...] = SPLITS
    every: int = 1


def label(settings: Settings, recipe: LabelRecipe) -> tuple[Path, Counter[str], list[str]]:
    """Returns the set's folder, its boxes by class, and notes. The same command takes up an interrupted one."""
    source = Path(settings.source)
    if source.is_dir() and Path(settings.out).resolve().is_relative_to(source.resolve()):
        raise UserError(f"--out '{settings.out}' lies inside the input, which is never changed; name another folder")
    given_names, pictures, notes = _pictures(settings, recipe)
    detector, known, credit = _teacher(settings, recipe)
    threshold = recipe.threshold or (SURE if isinstance(detector, Detector) else SURE_ON_HUB)
    asked = list(classes_named(recipe.classes))
    as_asked = {name: own for name, own in name_map(known, asked).items() if own in asked}
    names = [name for name in asked if name in as_asked.values()]
    if not names:
        raise UserError(
            f"weights '{settings.weights}' have none of the classes {', '.join(asked)}; set --classes to some of: "
            + ", ".join(known[:12])
        )
    if lacking := [name for name in asked if name not in names and VEHICLE not in asked]:
        notes.append(f"The model has no class {', '.join(lacking)}, so it added no such box.")
    kinds, renamed = kinds_of(recipe.coarse, names), name_map(given_names, names)
    coarse = {name for name in renamed.values() if kinds and name.casefold() == recipe.coarse.casefold()} - set(names)
    names += [name for name in dict.fromkeys(renamed.values()) if name not in {*names, *coarse}]
    stated = settings.but(source=without_password(settings.source)).model_dump(exclude={"out"})
    job = json.dumps([asdict(recipe), stated, credit])
    out, splits, counts = resumable_folder(settings.out, "labelling", job), {}, Counter[str]()
    for number, (split, picture) in enumerate(progress(pictures, "labelling"), start=1):
        stem = f"{number:06}-{picture.path.stem[:100]}" if isinstance(picture, Example) else f"{number:06}"
        file, splits[split] = out / "labels" / split / f"{stem}.txt", f"images/{split}"
        if not file.exists():
            image, given = picture.renamed(renamed).load() if isinstance(picture, Example) else (picture, [])
            found = [
                Detection(o.box, as_asked[o.label], o.score) for o in detector.detect(image) if o.label in as_asked
            ]
            given = [refined(each, found, kinds) if each.label in coarse else each for each in given]
            objects = filled(given, [each for each in found if each.score >= threshold])
            _save_picture(picture, out / splits[split], stem)
            _save_labels(stretched(objects, 1 / image.shape[1], 1 / image.shape[0]), names, file)
        counts.update(names[int(line.split()[0])] for line in file.read_text().splitlines())
    marks = {"labels": "model-labelled", "labelled_by": credit | {"threshold": threshold}}
    (out / "data.yaml").write_text(yaml.safe_dump(splits | {"names": names} | marks, sort_keys=False))
    finish(out)
    return out, counts, notes


def _teacher(settings: Settings, recipe: LabelRecipe) -> tuple[Any, tuple[str, ...], dict[str, str]]:
    """A detector, its classes, and what names it in the set."""
    weights, faint = settings.weights, min(FAINT, recipe.threshold or 1)
    if is_hugging_face(weights):
        with training_extra():
            from ad_yolo_ros.training.labeller import HubDetector

        labeller = HubDetector(hub_source(weights), faint, recipe.input_size)
        return labeller, labeller.names, {"weights": weights if weights.lower().startswith(HUB) else Path(weights).name}
    if recipe.input_size:
        raise UserError("--input-size is for a Hugging Face model; give other weights theirs with ad-yolo export")
    model = read_model(weights, settings)
    detector = Detector(weights, settings.but(target=model.names[0], threshold=faint))
    return detector, model.names, {"weights": Path(weights).name, "sha256": model.sha256}


def _pictures(
    settings: Settings, recipe: LabelRecipe
) -> tuple[list[str], Iterable[tuple[str, Example | Image]], list[str]]:
    """The input's own classes, each picture with its split, and a list that a recording adds its faults to."""
    source, names = Path(settings.source), []
    if data := labelled_set(source):
        names, found = data.names, [(split, each) for split in SPLITS for each in data.split(split, required=False)]
    elif source.is_dir() and not bags.is_bag(source):
        files = image_files(source, recursive=True)
        named = (split_named_in(str(file.parent.relative_to(source))).replace(ALL, "train") for file in files)
        found = [(split, Example(file, ())) for split, file in zip(named, files, strict=True)]
    else:
        recording = Recording(settings)
        return [], itertools.islice(_frames(recording), 0, None, recipe.every), recording.faults
    if chosen := [pair for pair in found if pair[0] in recipe.splits][:: recipe.every]:
        return names, chosen, []
    raise UserError(f"'{source}' has no images in {', '.join(recipe.splits)}")


def _frames(recording: Recording) -> Iterator[tuple[str, Image]]:
    return (("train", shot.frame.image) for _, shot in recording)


def _save_picture(picture: Example | Image, folder: Path, stem: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(picture, Example):
        (folder / f"{stem}{picture.path.suffix.lower()}").write_bytes(picture.path.read_bytes())
    else:
        (folder / f"{stem}.jpg").write_bytes(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes())


def _save_labels(objects: Iterable[Detection], names: list[str], file: Path) -> None:
    rows = ((names.index(o.label), *o.box.centre, o.box.width, o.box.height) for o in objects)
    file.parent.mkdir(parents=True, exist_ok=True)
    with atomically(file) as partial:
        partial.write_text("".join("{} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(*row) for row in rows))
