"""Stands in for ROS 2's `launch`, which no registry has: the part that our launch files use, with real processes."""

import os
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

from launch import actions


class LaunchDescription:
    def __init__(self, entities):
        self.entities = entities


class LaunchService:
    def __init__(self, argv):
        self.context = SimpleNamespace(argv=argv, launch_configurations={}, is_shutdown=False)
        self._running, self._waiting = {}, []

    def include_launch_description(self, description):
        self._waiting += description.entities

    def run(self):
        try:
            self._perform(self._waiting)
            while self._running:
                time.sleep(0.05)
                for process in [each for each in self._running if each.poll() is not None]:
                    event = SimpleNamespace(returncode=process.returncode)
                    self._perform(self._running.pop(process).on_exit(event, self.context))
        except Exception as error:
            print(error, file=sys.stderr)
            return 1
        return 0

    def _perform(self, entities):
        for each in entities:
            match each:
                case actions.DeclareLaunchArgument():
                    self.context.launch_configurations.setdefault(each.name, each.default_value)
                case actions.OpaqueFunction():
                    self._perform(each.function(self.context, *each.args))
                case actions.LogInfo():
                    print(each.msg, flush=True)
                case actions.ExecuteProcess():
                    words = ["".join(part.text for part in word) for word in each.cmd]
                    self._running[subprocess.Popen(words, env=os.environ | each.additional_env)] = each
                case actions.Shutdown():
                    self.context.is_shutdown = True
                    for process in self._running:
                        process.send_signal(signal.SIGINT)
