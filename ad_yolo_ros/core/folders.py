"""Where shipped files are, and where new output goes."""

from __future__ import annotations

import hashlib
import itertools
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ad_yolo_ros.core.errors import UserError


def shipped(folder: str) -> Path:
    """`models`, `config` or `launch`: in the checkout, or under the prefix of a pip or colcon install."""
    package = Path(__file__).resolve().parents[1]
    for root in (package.parent, *(prefix / "share" / package.name for prefix in package.parents)):
        if (root / "package.xml").is_file() and (root / folder).is_dir():
            return root / folder
    raise UserError(f"this install has no '{folder}' folder; install the package again")


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ad_yolo_ros" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def new_folder(out: str | Path | None, kind: str = "run") -> Path:
    """Makes an output folder. One that holds anything is refused, never overwritten."""
    if out:
        folder = Path(out).absolute()
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise UserError(f"'{out}' exists and is not an empty folder; name a new one")
        folder.mkdir(parents=True, exist_ok=True)
        return folder
    stem = time.strftime(f"{kind}-%Y%m%d-%H%M%S")
    for count in itertools.count(1):
        folder = Path("runs", stem if count == 1 else f"{stem}-{count}").absolute()
        try:
            folder.mkdir(parents=True)
            break
        except FileExistsError:
            continue
    return folder


def resumable_folder(out: str | Path | None, kind: str, job: str) -> Path:
    """Like `new_folder`, but takes up a folder in which this very job was interrupted.

    The job deletes the marker with `finish` when it is done.
    """
    if out and (marker := Path(out, _MARKER)).is_file():
        if marker.read_text() != job:
            raise UserError(
                f"'{out}' holds an unfinished {kind} with other settings; repeat those or name a new folder"
            )
        return Path(out).absolute()
    folder = new_folder(out, kind)
    (folder / _MARKER).write_text(job)
    return folder


def finish(folder: Path) -> None:
    (folder / _MARKER).unlink()


_MARKER = "unfinished.json"


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yields a name to write to; the file gets its real name only when it is whole."""
    partial = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
