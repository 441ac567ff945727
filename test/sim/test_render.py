import numpy as np

from ad_yolo_ros.core.pose import Pose
from ad_yolo_ros.sim.render import GROUND, SKY, Renderer
from ad_yolo_ros.sim.world import World


def test_traffic_that_lags_while_out_of_sight_changes_no_pixel(monkeypatch):
    world = World(Renderer(160, 120, 40), "drone-static", 3)
    renderer, rng = world.renderer, np.random.default_rng(0)
    for _ in range(150):
        world.advance(300_000_000)
        camera = world.spawn.carrying(Pose(0, 0, -3.4, *rng.normal((0, -0.2, 0), (0.8, 0.2, 0.1))))
        quick = renderer.scene(world.things.values(), camera)
        with monkeypatch.context() as exact:
            exact.setattr(renderer, "_outside", lambda _: lambda *_: False)
            exact.setattr(renderer, "_arranged", [])
            assert np.array_equal(renderer.scene(world.things.values(), camera), quick)

    camera, ids = world.spawn.carrying(Pose(z=-3.4)), dict.fromkeys(world.segment_ids, 0)
    assert not renderer.segmentation(world.things.values(), camera, ids).any()
    painted = renderer.segmentation(world.things.values(), camera, ids | {GROUND: 1, SKY: 2})
    assert len(np.unique(painted.reshape(-1, 3), axis=0)) == 3
