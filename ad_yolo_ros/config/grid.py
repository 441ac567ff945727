"""From settings that may have several values to their combinations, whether flags, a file or Python gave them."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ad_yolo_ros.config.params_file import read_params
from ad_yolo_ros.config.scene import source_kind
from ad_yolo_ros.config.settings import Settings, parse, trust_plug_ins
from ad_yolo_ros.config.source import SCENARIOS
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.limits import read_yaml

ONSETS_S = (0.5, 8.0)
"""While the follower is still far, and once it has settled."""
COMPARED = ("weights", "defence", "patch", "placement", "patch_ratio", "attack", "budget")
CAMPAIGN = (*COMPARED, "latency_s", "patch_cue", "patch_start_s", "scenario")
"""The settings that a campaign takes several values of."""
EVALUATION = (*COMPARED, "attack_steps")


def stated(given: Mapping[str, Any], several: Collection[str] = ()) -> dict[str, Any]:
    """What the user said: `given` over its `params_file`. Each of `several` that is there is a list."""
    values = {name: value for name, value in given.items() if value is not None}
    trust_plug_ins(values)
    if values.get("params_file"):
        path = Path(values["params_file"]).expanduser()
        values = read_params(path) | _lists(read_yaml(path) or {}, several) | values
    for name in values.keys() & set(several):
        values[name] = list(values[name]) if isinstance(values[name], list | tuple) else [values[name]]
        if not values[name]:
            raise UserError(f"{name} is an empty list; give it a value, or leave it out")
    return values


def combinations(values: Mapping[str, Any], several: Collection[str]) -> list[Settings]:
    """Settings for every choice among the lists of what was `stated`."""
    names = [name for name in several if name in values]
    choices = itertools.product(*(values[name] for name in names))
    return [parse(dict(values) | dict(zip(names, each, strict=True)), trusted=False) for each in choices]


def with_scenarios(values: Mapping[str, Any]) -> dict[str, Any]:
    """Unless one is stated, every scenario that the vehicle has. A real AirSim has one kind of vehicle."""
    if "scenario" in values or source_kind(str(values.get("source", "builtin"))) != "builtin":
        return dict(values)
    kind = str(values.get("vehicle_kind", "")).strip().lower()
    prefix = {"car": "car", "multirotor": "drone"}.get(kind, "")
    return {**values, "scenario": [name for name in SCENARIOS if name.startswith(prefix)]}


def campaign_combinations(given: Mapping[str, Any], gated: bool = False) -> list[Settings]:
    """With a campaign's defaults. A gate is not left to pass on a clean run that nobody asked for."""
    values = {"patch_start_s": list(ONSETS_S)} | with_scenarios(stated(given, CAMPAIGN))
    if any(str(attack).strip().lower() != "none" for attack in values.get("attack", ())):
        values.setdefault("patch", ["none"])  # so that attack none, beside an attack, is the clean control
    found = combinations(values, CAMPAIGN)
    for each in found if gated and "patch" not in values else ():
        if each.patch == "none":
            raise UserError(
                f"no patch is shipped for weights '{each.weights}' on source '{each.source}', so the gate would pass "
                "on clean frames; name one with --patch (ad-yolo patch makes it), or ask for --patch none"
            )
    return found


def evaluation_combinations(given: Mapping[str, Any], data: Path) -> list[Settings]:
    return combinations({"patch": ["none"]} | stated({**given, "source": data.absolute()}, EVALUATION), EVALUATION)


def _lists(mapping: Mapping[Any, Any], names: Collection[str]) -> dict[str, list[Any]]:
    """`read_params` joins a list into one text, as a box or a route needs."""
    found: dict[str, list[Any]] = {}
    for key, value in mapping.items():
        if isinstance(value, dict):
            found |= _lists(value, names)
        elif isinstance(value, list) and (name := str(key).strip().lower()) in names:
            found[name] = value
    return found
