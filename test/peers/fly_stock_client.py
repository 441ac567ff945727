"""Run by the peers' Python: flies or drives with the stock airsim client, and prints what it saw."""

import json
import sys
import time

import airsim
import numpy as np

port, kind, image_path = int(sys.argv[1]), sys.argv[2], sys.argv[3]
client = (airsim.CarClient if kind == "car" else airsim.MultirotorClient)("127.0.0.1", port)
client.confirmConnection()
client.enableApiControl(True)
client.armDisarm(True)
client.simSetCameraPose("front_center", airsim.Pose(airsim.Vector3r(0.5, 0, -1), airsim.to_quaternion(-0.2, 0, 0)))
seen = {}
if kind == "car":
    client.setCarControls(airsim.CarControls(throttle=1.0))
    time.sleep(1.0)
    seen["speed"] = client.getCarState().speed
else:
    client.takeoffAsync().join()
    client.moveToPositionAsync(0, 0, -4, 4).join()
    client.moveByVelocityZBodyFrameAsync(3, 0, -4, 1.0, yaw_mode=airsim.YawMode(True, 0)).join()
    client.hoverAsync().join()
    seen["landed_state"] = client.getMultirotorState().landed_state
client.simPause(True)
pose = client.simGetVehiclePose()
client.simSetVehiclePose(pose, True)
client.simSetObjectPose("TargetCar", client.simGetObjectPose("TargetCar"))
client.simSetSegmentationObjectID("TargetCar", 9, True)
raw, png = client.simGetImages(
    [airsim.ImageRequest("front_center", airsim.ImageType.Scene, False, compress) for compress in (False, True)]
)
np.save(image_path, np.frombuffer(raw.image_data_uint8, np.uint8).reshape(raw.height, raw.width, 3))
seen |= {
    "position": pose.position.to_numpy_array().tolist(),
    "png": png.image_data_uint8[1:4].decode(),
    "fov": client.simGetCameraInfo("front_center").fov,
    "collided": client.simGetCollisionInfo().has_collided,
}
print(json.dumps(seen))
