"""Records a labelled data set, in YOLO layout, from viewpoints around the target."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import yaml

from ad_yolo_ros.airsim.bridge import Bridge
from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core.boxes import Detection
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.folders import atomically, finish, resumable_folder
from ad_yolo_ros.core.frames import STOP, Shot
from ad_yolo_ros.core.progress import progress
from ad_yolo_ros.sim.process import simulator_address

MIN_LABEL_PX = 8
VALIDATE_EVERY = 10
LEFT_BEHIND_S = 10.0


def record(scenarios: list[Settings], rounds: int, frames: int, left_behind: bool = False) -> Path:
    """Round `i` has seed `seed + i` and takes the scenarios in turn. Every tenth round is for validation."""
    first = scenarios[0]
    if not first.simulated:
        raise UserError(f"record needs a simulator as source, not '{first.source}'")
    job = json.dumps([[settings.model_dump() for settings in scenarios], rounds, frames, left_behind])
    names = list(dict.fromkeys([first.target_class, *first.label_patterns]))
    with simulator_address(first) as address, Bridge(address, first) as bridge:
        bridge.check()
        out = resumable_folder(first.out, "data", job)
        for index in progress(range(rounds), "recording"):
            settings = scenarios[index % len(scenarios)].but(seed=first.seed + index)
            split = "val" if index % VALIDATE_EVERY == min(rounds, VALIDATE_EVERY) - 1 and rounds > 1 else "train"
            stems = [f"{split}/{settings.scenario}-{settings.seed}-{frame:03}" for frame in range(frames)]
            if not (out / f"labels/{stems[-1]}.txt").exists():
                views = _left_behind(bridge, settings, frames) if left_behind else _views(bridge, settings)
                for stem, shot in zip(stems, views, strict=False):
                    _save(shot, settings.target_class, names, out, stem)
        simulator = "built-in" if bridge.airsim.is_builtin else "AirSim"
    splits = {split: f"images/{split}" for split in ("train", "val") if (out / "images" / split).is_dir()}
    description = splits | {"names": names, "simulator": simulator}
    (out / "data.yaml").write_text(yaml.safe_dump(description, sort_keys=False))
    finish(out)
    return out


def _views(bridge: Bridge, settings: Settings) -> Iterator[Shot]:
    """Mostly what a follower would see, from nearer than its distance to five times as far."""
    rng = np.random.default_rng(settings.seed)
    bridge.set_scene(settings)
    while True:
        target = bridge.target_pose()
        from_any_side = settings.scenario == "drone-static" or rng.random() < 0.15
        bearing = target.yaw + (rng.uniform(-math.pi, math.pi) if from_any_side else rng.normal(0, 0.25))
        reach_m = settings.distance_m * math.exp(rng.triangular(-0.4, 0.1, 1.0 if from_any_side else 1.7))
        north, east = target.x - reach_m * math.cos(bearing), target.y - reach_m * math.sin(bearing)
        bridge.put_camera(north, east, bearing + rng.normal(0, 0.15))
        bridge.mount_camera(
            settings.camera_pitch_deg + rng.normal(0, 3), settings.camera_height_m * rng.uniform(-0.2, 0.4)
        )
        bridge.airsim.step(0.01)
        yield bridge.capture_paused()
        bridge.airsim.step(2.0)


def _left_behind(bridge: Bridge, settings: Settings, frames: int) -> Iterator[Shot]:
    """What a follower sees that is blinded at the start of a round, for as long as the target is in view."""
    bridge.start_round(settings)
    for _ in range(frames):
        shot = bridge.capture_paused()
        if shot.truth and shot.truth.in_view:
            yield shot
        bridge.drive(STOP)
        bridge.airsim.step(LEFT_BEHIND_S / frames)


def _save(shot: Shot, target: str, names: list[str], out: Path, stem: str) -> None:
    assert shot.truth is not None
    width, height = shot.frame.size
    objects = [*([Detection(shot.truth.box, target)] if shot.truth.box else []), *shot.truth.others]
    lines = [
        f"{names.index(o.label)} {o.box.centre[0] / width:.6f} {o.box.centre[1] / height:.6f} "
        f"{o.box.width / width:.6f} {o.box.height / height:.6f}\n"
        for o in objects
        if min(o.box.width, o.box.height) >= MIN_LABEL_PX
    ]
    image, labels = out / f"images/{stem}.jpg", out / f"labels/{stem}.txt"
    for path in (image, labels):
        path.parent.mkdir(parents=True, exist_ok=True)
    quality = [cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    image.write_bytes(cv2.imencode(".jpg", shot.frame.image, quality)[1].tobytes())
    with atomically(labels) as partial:
        partial.write_text("".join(lines))
