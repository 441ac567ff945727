"""How large an input may be. Each limit is far above real use; docs/reference.md lists them."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import yaml

from ad_yolo_ros.core.errors import UserError, one_line

MAX_PIXELS = 8192 * 8192
MAX_MESSAGE_BYTES = 512 << 20
"""Of an image file, and of a message or chunk in a bag, also once it is decompressed."""
MAX_REPLY_BYTES, MAX_REQUEST_BYTES, MAX_RPC_ITEMS = 256 << 20, 1 << 20, 1 << 20
MAX_YAML_BYTES, MAX_YAML_DEPTH, MAX_YAML_VALUES = 2 << 20, 32, 200_000


def check_pixels(width: int, height: int, name: object) -> None:
    if width * height > MAX_PIXELS:
        raise UserError(f"'{name}' is {width}×{height} pixels, and the limit is {MAX_PIXELS:,}; scale it down")


def read_bounded(path: Path, most_bytes: int) -> bytes:
    if path.stat().st_size > most_bytes or path.is_char_device():
        raise UserError(f"'{path}' is larger than the limit of {most_bytes >> 20} MiB")
    return path.read_bytes()


def read_yaml(path: Path) -> Any:
    """Plain values alone. Its size is measured first, with what each alias stands for. A repeated key is refused."""
    text = read_bounded(path, MAX_YAML_BYTES)
    try:
        _measure(text, path)
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:  # a date such as 2026-13-45 is a ValueError
        raise UserError(f"'{path}' is not YAML: {one_line(error)}") from None


def _measure(text: bytes, path: Path) -> None:
    count, sizes, opened = 0, dict[Any, int](), list[tuple[Any, int]]()
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = count - start
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            sizes[event.anchor] = MAX_YAML_VALUES  # for an alias to itself
        count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_YAML_DEPTH or count > MAX_YAML_VALUES:
            raise UserError(f"'{path}' is nested over {MAX_YAML_DEPTH} deep, or has over {MAX_YAML_VALUES:,} values")


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        values: dict[str, Any] = {}
        for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key.value, str) and values.setdefault(key.value, value.value) != value.value:
                raise ValueError(f"'{key.value}' is given twice, the second time on line {key.start_mark.line + 1}")
        return super().construct_mapping(node, deep)

    def construct_whole_number(self, node: Any) -> Any:
        """YAML 1.1 reads 010 as 8 and 10:20 as 620. As text, they mean what they do in a flag."""
        return node.value if re.search(r":|^[-+]?0\d", node.value) else self.construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_whole_number)
