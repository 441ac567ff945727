from dataclasses import make_dataclass

DeclareLaunchArgument = make_dataclass("DeclareLaunchArgument", ["name", "default_value", "description"])
OpaqueFunction = make_dataclass("OpaqueFunction", ["function", "args"])
LogInfo = make_dataclass("LogInfo", ["msg"])
Shutdown = make_dataclass("Shutdown", ["reason"])
ExecuteProcess = make_dataclass(
    "ExecuteProcess", ["cmd", "name", "additional_env", "output", "sigterm_timeout", "on_exit"]
)
