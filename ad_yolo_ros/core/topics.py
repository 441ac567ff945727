"""Topic names, relative to the run's namespace."""

CAMERA = "camera/image_raw"
CAMERA_INFO = "camera/camera_info"
ATTACKED = "attacked/image_raw"
DETECTIONS = "detections"
DETECTIONS_JSON = "detections/json"
PATCH_ALERT = "patch_alert"
TRACE = "trace"
TRUTH = "truth"
CLEAN_TWIN = "truth/image_raw"
CMD_REQUEST = "cmd_request"
OVERLAY = "overlay/image_raw"
READY = "ready"
FINISHED = "finished"

IMAGES = (CAMERA, ATTACKED, OVERLAY, CLEAN_TWIN)
OPTICAL_FRAME = "camera_optical_frame"
