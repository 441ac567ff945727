"""The groups of settings as one. Launch arguments, node parameters and flags all come from here."""

from __future__ import annotations

import contextlib
import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ad_yolo_ros import registry
from ad_yolo_ros.config.attack import AttackSettings
from ad_yolo_ros.config.controller import ControllerSettings
from ad_yolo_ros.config.params_file import as_typed, read_params
from ad_yolo_ros.config.run import RunSettings
from ad_yolo_ros.config.scene import source_kind
from ad_yolo_ros.config.source import SourceSettings
from ad_yolo_ros.core.boxes import classes_named, is_among
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.sizes import size_of

SHIPPED = {"baseline": "rgb", "ad-yolo-plus": "rgb", "thermal-baseline": "thermal", "kgat": "thermal"}
"""The models of the built-in simulator, and their cameras."""
TRUE = ("true", "1", "yes", "on", "t", "y")


class Settings(RunSettings, SourceSettings, ControllerSettings, AttackSettings):
    """Every group, under flat names. Build one with `parse`, which fills in the defaults that depend on others."""


def parse(given: Mapping[str, Any], trusted: bool = True, live: bool = False) -> Settings:
    """Settings from what the user gave, over their `params_file`, over the defaults.

    `given` may name a plug-in by its import path, unless it is itself from a file, and so not `trusted`.
    A `live` run that names no detector gets our best one, inside our best defence.
    """
    values = {name: as_typed(value) for name, value in given.items()}
    if trusted:
        trust_plug_ins(values)
    if values.get("params_file"):
        values = read_params(Path(values["params_file"]).expanduser()) | {
            name: value for name, value in values.items() if value is not None
        }
    for name in values.keys() - Settings.model_fields.keys():
        near = difflib.get_close_matches(name, Settings.model_fields, n=1)
        raise UserError(
            f"unknown argument '{name}'; " + (f"did you mean '{near[0]}'?" if near else "see ad-yolo run --help")
        )
    values = {name: value for name, value in values.items() if value is not None}
    for name in values.keys() & {"scenario", "camera", "placement", "runtime", "precision", "vehicle_kind"}:
        values[name] = str(values[name]).strip().lower().replace("center", "centre")
    for name in values.keys() & registry.BY_SETTING.keys():
        values[name] = registry.name_of(values[name])
    for name in ("weights", "locator_weights", "defence_weights", "patch", "source", "truth", "check_data", "out"):
        if str(values.get(name)).startswith("~"):  # a shell leaves the tilde in name:=~/path
            values[name] = str(Path(values[name]).expanduser())
    for name in ("weights", "locator_weights", "patch"):
        if (text := str(values.get(name))).lower() in SHIPPED and not Path(text).exists():
            values[name] = text.lower()
    guard = {"defence": "double-mask"} if live and _leaves_the_detector_to_us(values) else {}
    return Settings.checked(guard | _situational_defaults(guard | values) | values, values)


def trust_plug_ins(given: Mapping[str, Any]) -> None:
    for name in given.keys() & registry.BY_SETTING.keys():
        for each in given[name] if isinstance(given[name], list | tuple) else [given[name]]:
            registry.trust(registry.name_of(each))


def _leaves_the_detector_to_us(values: Mapping[str, Any]) -> bool:
    """For a vehicle in the built-in simulator's colour camera, under no threat that the defence is not for."""
    is_vehicle = all(is_among(name, "vehicle") for name in classes_named(str(values.get("target", "car"))))
    is_builtin = source_kind(str(values.get("source", "builtin"))) == "builtin" and values.get("camera") != "thermal"
    return (
        is_vehicle and is_builtin and "weights" not in values and values.get("attack", "none") in ("none", "patch-pgd")
    )


def _situational_defaults(values: Mapping[str, Any]) -> dict[str, Any]:
    kind = source_kind(str(values.get("source", "builtin")))
    defaults: dict[str, Any] = {}
    if values.get("vehicle_kind", "car" if values.get("scenario") == "car-moving" else "") == "car":
        defaults |= {"vehicle_kind": "car", "camera_height_m": 1.4, "camera_pitch_deg": 4.0, "scenario": "car-moving"}
    else:
        with contextlib.suppress(KeyError, TypeError, ValueError):  # a wider lens sees the near ground with less tilt
            defaults["camera_pitch_deg"] = 22 - min(80, max(10, float(values["fov_deg"]))) / 5
    if size := size_of(str(values.get("target", ""))):
        defaults |= {f"target_{name}": metres for name, metres in size._asdict().items()}
    if values.get("placement") == "off-centre":
        defaults["patch_offset"] = "0.2,0.15"
    if values.get("placement") == "rotated":
        defaults["patch_angle_deg"] = 20.0
    if values.get("attack") == "dag":
        defaults["attack_steps"] = 150
    if values.get("camera") == "thermal":
        defaults["weights"] = "kgat"
    weights = str((defaults | dict(values)).get("weights", Settings.model_fields["weights"].default))
    defaults["camera"] = SHIPPED.get(weights, "rgb")
    patchless = values.get("attack", "none") != "none" or str(values.get("tracking_only")).lower() in TRUE
    if kind == "builtin" and weights in SHIPPED and not patchless:
        is_guarded = (weights, values.get("defence")) == ("ad-yolo-plus", "double-mask")
        defaults["patch"] = "double-mask" if is_guarded else weights
    if kind in ("file", "topic"):
        defaults |= {"duration_s": 0.0, "drive": False}
    if kind == "file":
        defaults["patch_start_s"] = 0.0
    if kind == "topic":
        defaults["max_speed_mps"] = 1.0
    return defaults
