"""Run by the peers' Python: cv_bridge reads our message, and writes its own for the same picture."""

import pickle
import sys
from pathlib import Path

import numpy as np
from cv_bridge import CvBridge

folder = Path(sys.argv[1])
bridge = CvBridge()
np.save(folder / "decoded.npy", bridge.imgmsg_to_cv2(pickle.loads((folder / "ours.pickle").read_bytes())))
picture = np.load(folder / "picture.npy")
theirs = {
    name: bridge.cv2_to_imgmsg(pixels, name) for name, pixels in (("bgr8", picture), ("rgb8", picture[..., ::-1]))
}
(folder / "theirs.pickle").write_bytes(pickle.dumps(theirs))
