"""Which pictures of one split are also in another."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path


def shared_count(scored: Sequence[Path], others: Iterable[Path]) -> int:
    """By their bytes, so that a link or a renamed copy counts. Only files of equal length are read."""
    lengths = {path: path.stat().st_size for path in scored}
    wanted = set(lengths.values())
    alike = {path: length for path in set(others) if (length := path.stat().st_size) in wanted}
    digests, met = set(map(_digest, alike)), set(alike.values())
    return sum(lengths[path] in met and _digest(path) in digests for path in scored)


def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()
