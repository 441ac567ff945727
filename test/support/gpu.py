"""Running the product on the doubles of TensorRT and CUDA. They take the place of packages, so always in a child."""

import json
import os
import subprocess
import sys

from support.tools import ROOT, ad_yolo

VERSIONS = ("10.3.0", "11.4.0.106")


class Pretence:
    def __init__(self, folder):
        self.folder, self.log = folder, folder / "calls.log"
        self.cache = folder / "cache/ad_yolo_ros/engines"

    def environment(self, **choices):
        return os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT / "test/doubles"), os.environ.get("PYTHONPATH")])),
            "PRETEND": json.dumps({"log": str(self.log), **choices}),
            "XDG_CACHE_HOME": str(self.folder / "cache"),
        }

    def ad_yolo(self, *arguments, check=True, **choices):
        return ad_yolo(*arguments, check=check, env=self.environment(**choices), cwd=self.folder)

    def python(self, code, **choices):
        done = subprocess.run(
            [sys.executable, "-c", code],
            env=self.environment(**choices),
            cwd=self.folder,
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout

    def calls(self):
        return self.log.read_text().splitlines() if self.log.exists() else []

    def engines(self):
        return sorted(self.cache.glob("*.engine"))
