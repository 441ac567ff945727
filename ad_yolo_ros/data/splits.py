"""Three splits for any set, and the file that keeps them."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from pydantic import BaseModel, ValidationError

from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import atomically
from ad_yolo_ros.data.example import Example
from ad_yolo_ros.data.layouts import ALL, Layout

FILE = "split.json"
BLOCKS = 50
"""Neighbouring files are often frames of one video, so they are dealt out in runs, and not one by one."""


class _Saved(BaseModel):
    format: int = 1
    data: Path
    train: list[str]
    val: list[str]
    test: list[str]


def three_splits(layout: Layout) -> dict[str, list[Example]]:
    """A set's own, where it has them. With no `test`, its `val` is the test, and a new `val` comes out of `train`."""
    given = {name: read() for name, read in layout.splits.items()}
    train, val, test = given.get("train") or given.get(ALL, []), given.get("val"), given.get("test")
    if not test:
        test, val = val, None
    if not test:
        train, test = _part(train, (3, 8))
    if not val:
        train, val = _part(train, (5,))
    if not (train and val and test):
        raise UserError("the set has too few images to make training, validation and test splits of")
    return {"train": train, "val": val, "test": test}


def _part(examples: list[Example], tenths: tuple[int, ...]) -> tuple[list[Example], list[Example]]:
    blocks = min(BLOCKS, len(examples))
    taken = [index * blocks // len(examples) % 10 in tenths for index in range(len(examples))]
    rest, out = ([each for each, gone in zip(examples, taken, strict=True) if gone == way] for way in (False, True))
    return rest, out


def save(data: Path, splits: dict[str, list[Example]], path: Path) -> None:
    files = {name: [_key(data, each) for each in examples] for name, examples in splits.items()}
    with atomically(path) as partial_file:
        partial_file.write_text(json.dumps({"format": 1, "data": str(data.absolute()), **files}, indent=1) + "\n")


def anchored(path: Path) -> str:
    """A saved split's text, for a copy in another folder."""
    saved = _read(path)
    return saved.model_copy(update={"data": (path.parent / saved.data).absolute()}).model_dump_json(indent=1) + "\n"


def _read(path: Path) -> _Saved:
    try:
        return _Saved.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except (ValidationError, UnicodeDecodeError):
        raise UserError(f"'{path}' is not a saved split: it needs data, train, val and test") from None


def find(path: Path, layout_of: Callable[[Path], Layout | None]) -> Layout | None:
    if path.name != FILE:
        return None
    saved = _read(path)
    data = path.parent / saved.data
    layout = None if data.name == FILE else layout_of(data)
    if layout is None:
        raise UserError(f"'{path}' is a split of '{data}', which is not a labelled set")

    @cache
    def known() -> dict[str, Example]:
        return {_key(data, each): each for read in layout.splits.values() for each in read()}

    def listed(files: list[str]) -> list[Example]:
        for missing in set(files) - known().keys():
            raise UserError(f"'{path}' lists '{missing}', which '{data}' does not have")
        return [known()[file] for file in files]

    splits = {name: partial(listed, getattr(saved, name)) for name in ("train", "val", "test")}
    return Layout(layout.names, dict(splits), layout.simulator)


def _key(data: Path, example: Example) -> str:
    root, path = (data if data.is_dir() else data.parent).absolute(), example.path.absolute()
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
