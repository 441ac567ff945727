# For params_file:=, with AirSim's Neighborhood map and one of the settings files beside this one.
# Add weights:= and target_object:=. See docs/airsim.md.
source: airsim://127.0.0.1:41451
vehicle_name: Follower
camera_name: front_center
start_pose: [0, 0, 0]
route: [[16, 0], [115, 0]]
# AirSim's camera tilts with the multirotor, so the lens is wide and range leans on the target's size.
fov_deg: 75
distance_m: 8
camera_sway_deg: 6
max_accel_mps2: 2
