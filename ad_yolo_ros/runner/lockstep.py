"""One closed-loop round in a paused simulator: every frame is seen, and the result is repeatable."""

from __future__ import annotations

import math
import time
from collections import deque
from pathlib import Path

from ad_yolo_ros.airsim.bridge import Bridge
from ad_yolo_ros.attacks.patch.files import decal_of
from ad_yolo_ros.config.settings import Settings
from ad_yolo_ros.core.errors import reason
from ad_yolo_ros.core.frames import STOP
from ad_yolo_ros.core.records import elapsed_ms
from ad_yolo_ros.metrics.ranking import Ranking
from ad_yolo_ros.metrics.summary import Summary
from ad_yolo_ros.runner.pipeline import Models, Pipeline, is_attacked
from ad_yolo_ros.sim.process import simulator_address
from ad_yolo_ros.track.gate import clamp


def run_round(settings: Settings, folder: Path, report: bool = True) -> Summary:
    models = Models(settings)
    in_flight = deque([STOP] * max(1, math.ceil(settings.latency_s * settings.rate_hz - 1e-9)))
    with simulator_address(settings) as address, Bridge(address, settings, decal_of(settings)) as bridge:
        bridge.start_round(settings)
        folder.mkdir(parents=True, exist_ok=True)
        pipeline = Pipeline(settings, folder, models, has_truth=True, report=report)
        ranking = Ranking(settings.target, is_attacked(settings))
        pipeline.log.watcher = ranking.add
        try:
            for number in range(1, round(settings.duration_s * settings.rate_hz) + 1):
                began_ns = time.monotonic_ns()
                shot = bridge.capture_paused()
                command = pipeline(number, shot, elapsed_ms(began_ns))
                in_flight.append(clamp(command, settings) if settings.drive else STOP)
                bridge.drive(in_flight.popleft())
                bridge.airsim.step(1 / settings.rate_hz)
        except BaseException as error:
            pipeline.log.close(reason(error))
            raise
    return pipeline.log.close(ap50=ranking.ap50())
