"""What the groups of settings share."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ad_yolo_ros.core.errors import UserError

ROS_NAME = r"[A-Za-z_]\w*(/[A-Za-z_]\w*)*"
G = TypeVar("G", bound="Group")


def setting(default: Any, meaning: str, **limits: Any) -> Any:
    return Field(default, description=meaning, **limits)


class Group(BaseModel):
    """Frozen, and valid once it is built. `model_fields_set` names what the user gave."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    @classmethod
    def of(cls: type[G], settings: G) -> G:
        """This group's part of a wider one."""
        own = {name: getattr(settings, name) for name in cls.model_fields}
        return cls.model_construct(settings.model_fields_set & own.keys(), **own)

    @classmethod
    def checked(cls: type[G], values: Mapping[str, Any], given: Iterable[str]) -> G:
        try:
            return cls.model_construct(set(given), **dict(cls(**values)))
        except ValidationError as error:
            fault = error.errors()[0]
            name, cause = str(fault["loc"][0]), fault["msg"].removeprefix("Value error, ")
            meaning = cls.model_fields[name].description if name in cls.model_fields else ""
            raise UserError(f"{name}:={fault['input']} is not valid: {cause}. {meaning}") from None

    def but(self: G, **changes: Any) -> G:
        return self.checked(dict(self) | changes, self.model_fields_set | changes.keys())


def numbers(text: str, count: int, several: bool = False) -> list[list[float]]:
    """Rows of `count` numbers."""
    rows = [row.strip("[]() ") for row in text.split(";") if row.strip()]
    shaped = all(re.fullmatch(r"[-+\d.eE, ]+", row) and row.count(",") == count - 1 for row in rows)
    if not shaped or (len(rows) > 1 and not several):
        raise ValueError(f"expected {count} numbers with commas between them")
    return [[float(cell) for cell in row.split(",")] for row in rows]
