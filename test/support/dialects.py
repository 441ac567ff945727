"""A strict stand-in for each AirSim dialect, in front of the built-in simulator.

Its tables come from the servers' own sources, and share nothing with the client under test.
"""

import contextlib
import re
import socket
import threading

import msgpack
import numpy as np

VECTOR = dict.fromkeys(["x_val", "y_val", "z_val"])
POSE = {"position": VECTOR, "orientation": dict.fromkeys(["w_val", "x_val", "y_val", "z_val"])}
REQUEST = dict.fromkeys(["camera_name", "image_type", "pixels_as_float", "compress"])
YAW = dict.fromkeys(["is_rate", "yaw_or_rate"])
CONTROLS = dict.fromkeys(
    ["throttle", "steering", "brake", "handbrake", "is_manual_gear", "manual_gear", "gear_immediate"]
)
RESPONSE = [
    "image_data_uint8",
    "image_data_float",
    "camera_position",
    "camera_name",
    "camera_orientation",
    "time_stamp",
    "message",
    "pixels_as_float",
    "compress",
    "width",
    "height",
    "image_type",
]
ARGUMENTS = {
    "simGetImages": [[REQUEST], None, None],
    "simGetCameraInfo": [None, None, None],
    "simSetCameraFov": [None, None, None, None],
    "simSetCameraPose": [None, POSE, None, None],
    "simSetVehiclePose": [POSE, None, None],
    "simSetObjectPose": [None, POSE, None],
    "moveByVelocityZBodyFrame": [None, None, None, None, None, YAW, None],
    "setCarControls": [CONTROLS, None],
}
EXTERNAL = {"simGetImages", "simGetCameraInfo", "simSetCameraPose", "simSetCameraFov"}


def as_arrays(value):
    if isinstance(value, dict):
        return [as_arrays(item) for item in value.values()]
    return [as_arrays(item) for item in value] if isinstance(value, list) else value


class Dialect:
    """`requests` keeps every call, `rejected` every malformed one. Each `empty_every`-th image reply is 0×0.

    `cosys` ends its mesh names in an index, and `cosys-unindexed` is the version before that. `repainted` lists each
    mesh that they gave an id, which costs the real one a tick of the game. `immovable` names static actors.
    """

    def __init__(self, upstream, name="airsim", empty_every=0, disguise=True, immovable=()):
        self.indexed, name = name == "cosys", name.removesuffix("-unindexed")
        self.immovable, self.repainted = immovable, []
        self.upstream, self.name, self.empty_every, self.disguise = upstream, name, empty_every, disguise
        self.requests, self.rejected, self.images = [], [], 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = self.listener.getsockname()
        self.url = f"airsim://127.0.0.1:{self.address[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.listener.close()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, names = self.listener.accept()[0], {}
                try:
                    server = socket.create_connection(self.upstream)
                except ConnectionRefusedError:
                    client.close()
                    continue
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for way in ((client, server, self.request, names), (server, client, self.reply, names)):
                    threading.Thread(target=self.pump, args=way, daemon=True).start()

    @staticmethod
    def pump(source, sink, translate, names):
        messages = msgpack.Unpacker()
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                messages.feed(data)
                for message in messages:
                    sink.sendall(msgpack.packb(translate(message, names)))
        with contextlib.suppress(OSError), source:
            sink.shutdown(socket.SHUT_RDWR)

    def request(self, message, names):
        _, number, name, arguments = message
        names[number] = name
        self.requests.append((name, arguments))
        try:
            assert not (self.disguise and name in ("adYoloRewindTraffic", "simLoadLevel")), "not an AirSim call"
            layouts = ARGUMENTS.get(name, [None] * len(arguments))
            if self.name == "cosys":
                arguments = [*arguments, False] if name in EXTERNAL else arguments
                if name == "simGetImages":
                    layouts = [[REQUEST | {"annotation_name": None}], None, None]
                if name == "simGetObjectPose":
                    assert arguments[1:] == [True]
                    arguments, layouts = arguments[:1], [None]
                if name == "simSetSegmentationObjectID":
                    arguments = [self.actors_of(arguments[0], arguments[2]), arguments[1], True]
            if name == "simSetObjectPose" and arguments[0] in self.immovable:
                arguments = ["", *arguments[1:]]  # no actor has this name, so nothing moves and the reply is false
            return [0, number, name, [self.read(*pair) for pair in zip(arguments, layouts, strict=True)]]
        except (AssertionError, ValueError) as error:
            self.rejected.append((name, error))
            return [0, number, "malformed", []]

    def meshes(self):
        """Cosys' name for each mesh, and its actor. People are skinned meshes, which have no prefix."""
        with socket.create_connection(self.upstream) as server, server.makefile("rb", buffering=0) as replies:
            server.sendall(msgpack.packb([0, 0, "simListSceneObjects", [".*"]]))
            actors = next(msgpack.Unpacker(replies))[3]
        return {
            "SM_Body_0_" * (not actor.startswith("Person")) + actor + f"_{index}" * self.indexed: actor
            for index, actor in enumerate(actors, start=800)
        }

    def actors_of(self, name, is_regex):
        matches = re.compile(name, re.IGNORECASE).fullmatch if is_regex else name.__eq__
        actors = [actor for mesh, actor in self.meshes().items() if matches(mesh)]
        self.repainted += actors
        return "|".join(actors)

    def read(self, value, layout):
        if layout is None:
            return value
        if isinstance(layout, list):
            return [self.read(item, layout[0]) for item in value]
        assert isinstance(value, list if self.name == "colosseum" else dict), "wrong container"
        value = dict(zip(layout, value, strict=True)) if self.name == "colosseum" else value
        assert value.keys() == layout.keys(), "wrong fields"
        return {key: self.read(value[key], inner) for key, inner in layout.items()}

    def reply(self, message, names):
        _, number, error, result = message
        name = names.pop(number)
        if error is None and name == "simGetImages":
            self.images += 1
            result = [self.image({key: image[key] for key in RESPONSE}) for image in result]
        if name == "getSettingsString" and self.disguise:
            result = "{}"
        if name in ("getServerVersion", "getMinRequiredClientVersion") and self.name == "cosys":
            result = 4
        return [1, number, error, as_arrays(result) if self.name == "colosseum" else result]

    def image(self, image):
        if self.empty_every and self.images % self.empty_every == 0:
            return image | {"width": 0, "height": 0, "image_data_uint8": b"\0"}
        if self.name == "cosys":
            rgb = np.frombuffer(image["image_data_uint8"], np.uint8).reshape(-1, 3)[:, ::-1]
            return image | {"image_data_uint8": rgb.tobytes(), "annotation_name": ""}
        return image
