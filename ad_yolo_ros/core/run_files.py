"""The files of a run's folder."""

DECLARED: dict[str, str] = {}


def _file(name: str, holds: str) -> str:
    DECLARED[name] = holds
    return name


REPORT = _file("report.html", "The verdict, an animation, timeline, path, latency and frames. It opens offline.")
SUMMARY = _file("summary.json", "The figures, every setting, versions, and hashes of weights and patch, at `format` 2")
ROWS = _file("frames.csv", "A row for every camera frame, written as the run goes")
ANIMATION = _file("animation.webp", "Up to 100 frames, evenly spaced, as the detector saw them")
BAG = _file("bag", "With `record:=true`: MCAP of clean and attacked frames, camera info, truth, detections and trace")
CONTROLS = _file("controls", "From `replay`: the same run under grey and noise squares, or under random noise")
PARAMETERS = _file("params.yaml", "Live: what the nodes were given")
ENDED = _file("ended.txt", "Live: why the run failed, if it did")
NOTES = _file("running.json", "Until the run ends: what `ad-yolo report` needs if it is killed")
