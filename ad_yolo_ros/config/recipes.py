"""What `patch` and `train` take, beside settings."""

from __future__ import annotations

from dataclasses import dataclass

from ad_yolo_ros.core.errors import UserError


@dataclass(frozen=True)
class PatchRecipe:
    weights: tuple[str, ...]
    objective: str = "hide"
    steps: int = 1000
    batch: int = 8
    rate: float = 0.12
    size: int = 64
    starts: tuple[str, ...] = ("noise",)
    restarts: int = 0
    """0 is one for each start."""
    until_flat: bool = False
    digital: bool = False
    target_px: tuple[int, int] | None = None
    block: str = ""
    """`cold` or `hot`: only the shape is optimised."""
    sizes: int = 0
    shapes: int = 0
    """The set has a patch for each pair of these. 0 leaves it to the data."""

    def __post_init__(self) -> None:
        if self.size not in range(2, 1025):
            raise UserError("--size must be from 2 to 1024")
        if not 0 < self.rate <= 1:
            raise UserError("--rate must be above 0 and at most 1")
        if min(self.steps, self.batch) < 1 or self.block not in ("", "cold", "hot"):
            raise UserError("steps and batch must be at least 1, and a block is cold or hot")


@dataclass(frozen=True)
class Recipe:
    method: str
    data: tuple[str, ...]
    weights: str = ""
    patches: tuple[str, ...] = ()
    target: str = "car"
    steps: int = 0
    """Like `attack_steps`, 0 leaves it to the method."""
    batch: int = 16
    seed: int = 0
    input_size: tuple[int, int] | None = None
    crop: int | None = None
    attack_steps: int = 0
    target_px: tuple[int, int] | None = None
    model: str = ""
    preset: str = ""
    kgat: str = ""
    budget: int = 8
    select_on: int = 0
    backbone: str = ""
    rate: float = 0.0
    round_steps: int = 0
