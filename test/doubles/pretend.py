"""What the doubles of TensorRT and CUDA pretend to be, and a record of what was asked of them.

A test puts this folder on PYTHONPATH, and sets PRETEND to a JSON object of the choices below.
"""

import json
import os

_choices = json.loads(os.environ.get("PRETEND", "{}"))
VERSION = _choices.get("version", "10.3.0")
GPU = _choices.get("gpu", "Double")
CAPABILITY = _choices.get("capability", [8, 7])
FAULT = _choices.get("fault", "")
HOLD = _choices.get("hold", "")
"""A build does not end while this file exists."""


class Misuse(AssertionError):
    """What the real thing answers with a crash, a wrong result or a silent slowdown."""


def note(call):
    if path := _choices.get("log"):
        with open(path, "a") as file:
            print(call, file=file)
