"""Every setting, declared once. Launch arguments, node parameters and flags all come from here."""

from __future__ import annotations

import contextlib
import difflib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, get_args
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from ad_yolo_ros.core.boxes import Box, classes_named
from ad_yolo_ros.core.errors import UserError
from ad_yolo_ros.core.limits import read_yaml
from ad_yolo_ros.core.sizes import size_of
from ad_yolo_ros.core.topics import CMD_VEL

Scenario = Literal["drone-static", "drone-moving", "car-moving"]
SCENARIOS: tuple[Scenario, ...] = get_args(Scenario)
Attack = Literal[
    "none", "pgd", "cls", "loc", "mtd", "cwa", "hide", "dag", "aip", "random", "blur", "salt-pepper", "gaussian",
    "patch-pgd",
]  # fmt: skip
PATCH_PGD = "patch-pgd"
SourceKind = Literal["builtin", "airsim", "file", "topic"]
ROS_NAME = r"[A-Za-z_]\w*(/[A-Za-z_]\w*)*"
AIRSIM_PORT = 41451
SHIPPED = {"baseline": "rgb", "ad-yolo-plus": "rgb", "thermal-baseline": "thermal", "kgat": "thermal"}
"""The models of the built-in simulator, and their cameras."""
TRUE = ("true", "1", "yes", "on", "t", "y")
BUILTIN_FOV_DEG = 40.0


def _field(default: Any, meaning: str, **limits: Any) -> Any:
    return Field(default, description=meaning, **limits)


class Settings(BaseModel):
    """Build one with `parse`, which also fills in the defaults that depend on source and scenario."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    weights: str = _field(
        "ad-yolo-plus",
        "A shipped model, a .pt, .onnx or .engine file, or an Ultralytics name to download. kgat if thermal.",
    )
    runtime: str = _field("auto", "auto, tensorrt, openvino, onnxruntime or torch.")
    precision: Literal["auto", "fp32", "fp16", "int8"] = _field(
        "auto", "auto, fp32, fp16 or int8. auto is int8 for INT8 weights, else fp16 on TensorRT and fp32 on a CPU."
    )
    class_names: str = _field("", "car,truck,… in order, for weights that do not name their classes.")
    check_data: str = _field("", "Images, a video or a bag with the model's classes, to check a new engine on.")
    threshold: float = _field(0.25, "The lowest score that counts as a detection.", gt=0, lt=1)
    defence: Literal["none", "lgs", "jedi", "patchzero"] = _field(
        "none", "A filter in front of the detector: none, lgs (local gradient smoothing), jedi or patchzero."
    )
    defence_weights: str = _field("", "PatchZero's patch segmenter, as ONNX. Empty: the shipped one.")
    threads: int = _field(0, "CPU threads for each model; 0 shares the cores out.", ge=0, le=256)
    target: str = _field("car", "The class to follow; several, as car,truck; or vehicle, for car, van, truck and bus.")
    target_box: str = _field("", "x1,y1,x2,y2 of the vehicle to start on. Empty: the one nearest the image centre.")

    patch: str = _field(
        "none",
        "An image file, a shipped patch, grey, noise, cold, hot or none. In the built-in simulator the default is the "
        "patch shipped against the weights.",
    )
    patch_ratio: float = _field(0.30, "The patch's share of the area of the target's box.", gt=0, le=1)
    patch_start_s: float = _field(0.5, "When the patch comes on. 0 for a file.", ge=0)
    placement: Literal["target", "off-centre", "rotated", "sliding", "decal", "background"] = _field(
        "target",
        "target (centred), off-centre, rotated, sliding (off the target, from 8 s), decal (on the vehicle, in the "
        "built-in simulator) or background (on road, walls and clutter, clear of every vehicle).",
    )
    patch_offset: str = _field(
        "0,0", "right,down: the patch's shift, in shares of the box's width and height. 0.2,0.15 if off-centre."
    )
    patch_angle_deg: float = _field(0.0, "How far the patch is turned anticlockwise. 20 if rotated.", ge=-360, le=360)
    attack: Attack = _field(
        "none",
        "In place of a fixed patch. patch-pgd optimises one anew on every frame. On every pixel: "
        "PGD on the total loss (pgd), or as cls, loc, mtd, cwa or hide; dag; aip "
        "(a cold or hot block on each object); random (noise of the budget's size); blur, salt-pepper or gaussian.",
    )
    budget: int = _field(8, "The most that an attack may change a pixel, in grey levels: 8 is 8/255.", ge=1, le=255)
    attack_steps: int = _field(10, "An attack's steps. 150 for dag.", ge=1, le=100_000)
    block_ratio: float = _field(0.15, "aip: a block's share of its object's box.", ge=0.01, le=1)
    blur_px: float = _field(4.0, "blur: the Gaussian's standard deviation.", gt=0, le=100)
    salt_share: float = _field(0.01, "salt-pepper: the share of the pixels that turn white or black.", gt=0, le=1)
    noise_sigma: float = _field(6.0, "gaussian: the noise's standard deviation, in grey levels.", gt=0, le=255)
    locator_weights: str = _field("", "The attacker's own detector. Empty: weights, as they were at the start.")

    source: str = _field("builtin", "builtin, airsim://host:port, a bag, video or image folder, or an image /topic.")
    scenario: Scenario = _field("drone-moving", "drone-static, drone-moving or car-moving.")
    camera: Literal["rgb", "thermal"] = _field("rgb", "rgb or thermal. Follows a shipped model.")
    seed: int = _field(0, "Chooses the simulated world and the noise patch.", ge=0, lt=2**31)
    duration_s: float = _field(24.0, "The length of the run; 0 has no limit, the default for a file or topic.", ge=0)
    rate_hz: float = _field(10.0, "Frames a second from a simulator or an image folder.", ge=4, le=120)
    latency_s: float = _field(0.0, "Lockstep: a command acts this long after its frame, and at least one frame.", ge=0)
    topic: str = _field("", "The image topic of a bag that has several.")
    frames: str = _field("", "first:last, counted from 1: the part of a recording to use.", pattern=r"^(\d*:\d*)?$")
    clean_topic: str = _field("", "A bag's topic with the same frames free of the patch.")
    holds_patch: bool = _field(False, "The recording already shows a patch on the target, and has no clean topic.")
    truth: str = _field("", "A MOTChallenge text file with the truth for a recording.")
    camera_info_topic: str = _field("", "For a topic source. Empty: camera_info beside the image topic.")

    distance_m: float = _field(
        10.0,
        "The distance to hold, over the ground, from camera to target centre. To drive, 4 or more from a car.",
        gt=0,
    )
    vehicle_kind: Literal["multirotor", "car"] = _field("multirotor", "multirotor or car. Follows the scenario.")
    max_speed_mps: float = _field(8.0, "Speed limit. 1 with a topic as source.", gt=0)
    max_accel_mps2: float = _field(4.0, "How fast the requested speed may rise.", gt=0)
    max_yaw_rate_rps: float = _field(1.0, "Turn rate limit, in radians a second.", gt=0)
    patch_cue: bool = _field(
        False, "Take a detected patch where the target just was as a sign of it. Whoever holds the patch then steers."
    )
    coast_s: float = _field(0.7, "How long the controller goes on without a detection before it stops.", ge=0, le=5)
    target_length_m: float = _field(
        4.4, "The target's length. Follows a known class; another needs all three, to drive.", gt=0
    )
    target_width_m: float = _field(1.8, "The target's width. Follows a known class.", gt=0)
    target_height_m: float = _field(1.5, "The target's height. Follows a known class.", gt=0)
    camera_height_m: float = _field(
        3.4, "The camera's height above the ground. 1.4 on a car. A topic needs it, to drive.", gt=0
    )
    camera_pitch_deg: float = _field(
        14.0,
        "How far the camera looks down. 4 on a car; less with a wider lens. A topic needs it, to drive.",
        ge=-30,
        le=80,
    )
    camera_sway_deg: float = _field(1.0, "How far the pitch strays. More leans on the target's size for range.", gt=0)

    drive: bool = _field(True, "Publish cmd_vel. False with a topic as source; a file never drives.")
    drive_under_attack: bool = _field(False, "Allow a topic source to drive with a patch on its frames.")
    drive_on_sim_weights: bool = _field(
        False, "Allow a topic source to drive on a shipped model, or on one that knows only a simulator."
    )
    cmd_vel_stamped: bool = _field(False, "Publish cmd_vel as TwistStamped, and not as Twist.")
    tracking_only: bool = _field(False, "Live: detector, controller and gate alone, as tracking.launch.py starts them.")
    use_sim_time: bool = _field(False, "Stamp cmd_vel by /clock. Time-outs always run on the machine's own clock.")
    lan: bool = _field(False, "Let other machines see the run's topics. A topic as source does that anyway.")
    cmd_vel_topic: str = _field(CMD_VEL, "Where the gate publishes.", pattern=f"^/?{ROS_NAME}$")

    vehicle_name: str = _field("", "AirSim's name for the follower. Empty: its first vehicle.")
    camera_name: str = _field("front_center", "AirSim's name for the camera.")
    fov_deg: float = _field(BUILTIN_FOV_DEG, "The simulated camera's horizontal field of view.", ge=10, le=120)
    target_object: str = _field("TargetCar", "AirSim's name for the target.")
    start_pose: str = _field(
        "", "north,east,yaw_deg of the follower in the world. Empty: twice distance_m from the target, facing it."
    )
    route: str = _field("", "The target's way, as north,east;north,east;… in the world.")
    target_speed_mps: float = _field(4.0, "The target's speed along the route.", gt=0)
    labels: str = _field(
        r"car=(car|suv|sedan)[_\d].*;truck=(truck|bus)[_\d].*;person=(person|pedestrian)[_\d].*",
        "class=pattern;… Which other scene objects the truth lists, by name.",
    )

    record: bool = _field(False, "Also write an MCAP bag into the run folder.")
    out: str = _field("", "The run folder; it must be new or empty. Empty: a new folder under runs/.")
    params_file: str = _field("", "A YAML file of these settings. Arguments win over it.")
    namespace: str = _field("ad_yolo", "The ROS namespace; a second run gets ad_yolo_2.", pattern=f"^/?{ROS_NAME}$")

    @field_validator("target_box", "start_pose", "route", "patch_offset")
    @classmethod
    def _is_numbers(cls, text: str, info: Any) -> str:
        count = {"target_box": 4, "start_pose": 3, "route": 2, "patch_offset": 2}[info.field_name]
        rows = number_rows(text)
        if any(len(row) != count for row in rows) or (len(rows) > 1 and info.field_name != "route"):
            raise ValueError(f"expected {count} numbers with commas between them")
        if info.field_name == "patch_offset" and any(abs(share) > 2 for row in rows for share in row):
            raise ValueError("expected shares from -2 to 2")
        return text

    @field_validator("target")
    @classmethod
    def _names_a_class(cls, text: str) -> str:
        if not classes_named(text):
            raise ValueError("expected a class")
        return text

    @field_validator("budget", mode="before")
    @classmethod
    def _in_levels(cls, value: Any) -> Any:
        return value.replace(" ", "").removesuffix("/255") if isinstance(value, str) else value

    @field_validator("labels")
    @classmethod
    def _is_patterns(cls, text: str) -> str:
        try:
            _label_patterns(text)
        except (re.error, ValueError):
            raise ValueError("expected class=pattern;class=pattern") from None
        return text

    @property
    def source_kind(self) -> SourceKind:
        return source_kind(self.source)

    @property
    def simulated(self) -> bool:
        return self.source_kind in ("builtin", "airsim")

    @property
    def drives_outside(self) -> bool:
        """A vehicle that would go on moving if this run ended."""
        return self.drive and self.source_kind in ("airsim", "topic")

    @property
    def address(self) -> tuple[str, int]:
        try:
            parts = urlsplit(self.source)
            return parts.hostname or "127.0.0.1", parts.port or AIRSIM_PORT
        except ValueError as error:
            raise UserError(f"source '{self.source}' is not airsim://host:port: {error}") from None

    @property
    def target_class(self) -> str:
        """What a simulator's target is labelled as."""
        classes = classes_named(self.target)
        return self.target if len(classes) == 1 else "car" if "car" in classes else classes[0]

    @property
    def named_box(self) -> Box | None:
        return Box(*number_rows(self.target_box)[0]) if self.target_box else None

    @property
    def offset(self) -> tuple[float, float]:
        (right, down), *_ = number_rows(self.patch_offset) or [[0.0, 0.0]]
        return right, down

    @property
    def label_patterns(self) -> dict[str, re.Pattern[str]]:
        return _label_patterns(self.labels)

    @property
    def period_ns(self) -> int:
        return round(1e9 / self.rate_hz)

    def but(self, **changes: Any) -> Settings:
        return self.model_copy(update=changes)


def _label_patterns(text: str) -> dict[str, re.Pattern[str]]:
    pairs = (part.split("=", 1) for part in text.split(";") if part.strip())
    return {label.strip(): re.compile(pattern.strip(), re.IGNORECASE) for label, pattern in pairs}


def number_rows(text: str) -> list[list[float]]:
    rows = [row.strip("[]() ") for row in text.split(";") if row.strip()]
    if not all(re.fullmatch(r"[-+\d.eE, ]+", row) for row in rows):
        raise ValueError("expected numbers with commas between them")
    return [[float(cell) for cell in row.split(",")] for row in rows]


def source_kind(source: str) -> SourceKind:
    if source.lower() == "builtin":
        return "builtin"
    if source.lower().startswith("airsim://"):
        return "airsim"
    path = Path(source)
    in_a_folder = path.exists() or (path.parent != Path("/") and path.parent.exists())
    return "topic" if re.fullmatch(f"/{ROS_NAME}", source) and not in_a_folder else "file"


def parse(given: Mapping[str, Any]) -> Settings:
    """Settings from what the user gave, over their `params_file`, over the defaults.

    Their `model_fields_set` names what the user gave.
    """
    values = {name: _as_typed(value) for name, value in given.items()}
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
    for name in ("scenario", "camera", "placement", "runtime", "precision", "vehicle_kind", "defence", "attack"):
        if name in values:
            values[name] = str(values[name]).strip().lower().replace("center", "centre")
    for name in ("weights", "locator_weights", "defence_weights", "patch", "source", "truth", "check_data", "out"):
        if str(values.get(name)).startswith("~"):  # a shell leaves the tilde in name:=~/path
            values[name] = str(Path(values[name]).expanduser())
    for name in ("weights", "locator_weights", "patch"):
        if (text := str(values.get(name))).lower() in SHIPPED and not Path(text).exists():
            values[name] = text.lower()
    try:
        return Settings.model_construct(set(values), **dict(Settings(**(_situational_defaults(values) | values))))
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        cause = fault["msg"].removeprefix("Value error, ")
        meaning = Settings.model_fields[name].description
        raise UserError(f"{name}:={fault['input']} is not valid: {cause}. {meaning}") from None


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
        defaults["patch"] = weights
    if kind in ("file", "topic"):
        defaults |= {"duration_s": 0.0, "drive": False}
    if kind == "file":
        defaults["patch_start_s"] = 0.0
    if kind == "topic":
        defaults["max_speed_mps"] = 1.0
    return defaults


def read_params(path: Path) -> dict[str, Any]:
    """Reads a flat mapping, or ROS's layout with `ros__parameters` under any node names."""
    try:
        document = read_yaml(path)
    except OSError as error:
        raise UserError(f"params_file '{path}' cannot be read: {error.strerror}") from None
    if not isinstance(document, dict | None):
        raise UserError(f"params_file '{path}' is not a mapping of name: value")
    values: dict[str, Any] = {}

    def collect(mapping: dict[Any, Any]) -> None:
        for key, value in mapping.items():
            name = str(key).strip().lower()
            if isinstance(value, dict):
                collect(value)
            elif value is not None:
                value = _as_text(value) if isinstance(value, list) else value
                if values.setdefault(name, value) != value:
                    raise UserError(f"params_file '{path}' gives '{name}' two values; all nodes share one")

    collect(document or {})
    return values


def _as_typed(value: Any) -> Any:
    """Python's paths and lists, as a flag would give them."""
    if isinstance(value, list | tuple):
        return _as_text([list(row) if isinstance(row, tuple) else row for row in value])
    return str(value) if isinstance(value, Path) else value


def _as_text(numbers: list[Any]) -> str:
    rows = numbers if numbers and isinstance(numbers[0], list) else [numbers]
    return ";".join(",".join(map(str, row)) if isinstance(row, list) else str(row) for row in rows)
