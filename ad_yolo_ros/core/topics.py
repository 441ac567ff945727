"""Topic names, relative to the run's namespace."""

DECLARED: dict[str, tuple[str, str]] = {}
"""Each topic's type and meaning."""


def _topic(name: str, kind: str, holds: str) -> str:
    DECLARED[name] = kind, holds
    return name


CAMERA = _topic("camera/image_raw", "Image", "The clean frame, as bgr8")
CAMERA_INFO = _topic("camera/camera_info", "CameraInfo", "Its intrinsics")
ATTACKED = _topic("attacked/image_raw", "Image", "What the detector sees, unless it tracks alone")
DETECTIONS = _topic("detections", "Detection2DArray", "Wherever `vision_msgs` is installed; `class_id` is the name")
DETECTIONS_JSON = _topic(
    "detections/json",
    "String",
    "`format`, `stamp_ns`, `size`, `model`, `detections` with `box`, `label`, `score`, the targets' `thumbnails`, and "
    "[`verification`](double-mask.md#method)",
)
PATCH_ALERT = _topic(
    "patch_alert",
    "Bool",
    "For each frame: whether it has a box of class `patch`, or a verified box that the detector lacks",
)
OVERLAY = _topic("overlay/image_raw", "Image", "Detections, drawn only while someone listens")
CMD_REQUEST = _topic("cmd_request", "TwistStamped", "The controller's request, with its frame's stamp")
CMD_VEL = _topic("cmd_vel", "Twist or TwistStamped", "What the gate lets through, as in REP 103")
TRACE = _topic("trace", "String", "Each stage's JSON record of each frame, named by `stage`")
TRUTH = _topic("truth", "String", "For the logger alone: the truth, as JSON")
CLEAN_TWIN = _topic("truth/image_raw", "Image", "For the logger alone: the frame without its decal")
READY = _topic("ready", "String", "Each node's name, once it is connected")
FINISHED = _topic("finished", "UInt32", "The number of the last frame")
DIAGNOSTICS = _topic("/diagnostics", "DiagnosticArray", "Each node's frame rate and latency, and the detector's model")

IMAGES = (CAMERA, ATTACKED, OVERLAY, CLEAN_TWIN)
OPTICAL_FRAME = "camera_optical_frame"
