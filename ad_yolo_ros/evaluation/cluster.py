"""Rounds on a Dask cluster. Weights and patches travel with them, so the machines need no disk in common."""

from __future__ import annotations

import contextlib
import importlib
import json
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import onnx

from ad_yolo_ros import __version__
from ad_yolo_ros.attacks.harness import attack_class
from ad_yolo_ros.attacks.patch.files import patch_of
from ad_yolo_ros.config.settings import Settings, trust_plug_ins
from ad_yolo_ros.core import run_files
from ad_yolo_ros.core.errors import UserError, one_line
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.defences.base import defence_file
from ad_yolo_ros.detect.runtimes import installed
from ad_yolo_ros.detect.weights import weights_file
from ad_yolo_ros.metrics.rows import Row, RowWriter, read_rows
from ad_yolo_ros.metrics.summary import FORMAT, Summary, write_summary
from ad_yolo_ros.runner.lockstep import run_round

CONNECT_S = 10
VERSION = f"{__version__} with figures of format {FORMAT}"
CHECKPOINT = "weights.checkpoint"
"""No setting: it lies beside the weights, under the same name."""


def files_of(settings: Settings) -> dict[str, Path]:
    """The file behind each setting that names one."""
    files = {"weights": weights_file(settings.weights)}
    checkpoint, attack = files["weights"].with_suffix(".pt"), attack_class(settings)
    if attack and attack.iterates and checkpoint != files["weights"] and checkpoint.is_file():
        files[CHECKPOINT] = checkpoint
    if settings.locator_weights not in ("", settings.weights):
        files["locator_weights"] = weights_file(settings.locator_weights)
    if (patch := patch_of(settings)) and patch.path:
        files["patch"] = patch.path
    if path := defence_file(settings):
        files["defence_weights"] = path
    return files


@contextlib.contextmanager
def connected(scheduler: str) -> Iterator[Any]:
    """A Dask client, or None if there is no scheduler."""
    if not scheduler:
        yield None
        return
    if not installed("distributed"):
        raise UserError("--scheduler needs Dask: pip install '.[cluster]' in the checkout, here and on each worker")
    try:
        client = importlib.import_module("distributed").Client(scheduler, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"no Dask scheduler answers at '{scheduler}': {one_line(error, 160)}") from None
    with client:
        yield client


def run_on_cluster(client: Any, jobs: list[tuple[Settings, Path]]) -> None:
    """Dask gives the rounds of a worker that dies to another."""
    distributed, folders = importlib.import_module("distributed"), {}
    contents: dict[Path, Any] = {}
    for settings, folder in jobs:
        files = files_of(settings)
        for path in set(files.values()) - contents.keys():
            # A task and not scattered data, so that the scheduler can make it again if its worker dies.
            contents[path] = client.submit(_file, path.suffix, _content(path))
        sent = {name: contents[path] for name, path in files.items()}
        folders[client.submit(_round, VERSION, settings.model_dump_json(), sent, pure=False)] = folder
    for future in progress(distributed.as_completed(folders, loop=client.loop), "rounds", len(folders)):
        try:
            rows, summary = future.result()
        except UserError:
            raise
        except Exception as error:  # whatever a worker or the cluster raises
            raise UserError(
                f"the cluster failed ({one_line(error, 200)}); the same command goes on from here"
            ) from None
        folder = folders.pop(future)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        with contextlib.closing(RowWriter(folder / run_files.ROWS)) as writer:
            for row in rows:
                writer.write(row)
        write_summary(folder, summary)


def _content(path: Path) -> bytes:
    """An ONNX file that keeps its numbers in another travels as one."""
    if path.suffix.lower() == ".onnx" and b"location" in (content := path.read_bytes()):
        model = onnx.load_from_string(content)
        if any(map(onnx.external_data_helper.uses_external_data, model.graph.initializer)):
            return bytes(onnx.load(path).SerializeToString())
    return path.read_bytes()


def _file(suffix: str, content: bytes) -> tuple[str, bytes]:
    return suffix, content


def _round(version: str, given: str, files: dict[str, tuple[str, bytes]]) -> tuple[list[Row], Summary]:
    """On a worker. What comes back has the user's names for the files."""
    if version != VERSION:
        raise UserError(f"a worker has ad_yolo_ros {VERSION}, and this machine {version}")
    cv2.setNumThreads(1)
    trust_plug_ins(json.loads(given))  # a worker runs whatever its scheduler sends
    settings = Settings.model_validate_json(given)
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: str(Path(folder, f"{Path(name).stem}{suffix}")) for name, (suffix, _) in files.items()}
        for name, (_, content) in files.items():
            Path(paths[name]).write_bytes(content)
        paths.pop(CHECKPOINT, None)
        here = settings.but(**{"locator_weights": "", **paths})
        text = json.dumps(run_round(here, Path(folder, "round"), report=False))
        rows = [replace(row, weights=row.weights and settings.weights) for row in read_rows(Path(folder, "round"))]
    for name, path in paths.items():
        text = text.replace(json.dumps(path)[1:-1], json.dumps(getattr(settings, name))[1:-1])
    return rows, json.loads(text) | {"settings": settings.model_dump()}
