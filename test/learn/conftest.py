import pytest

from ad_yolo_ros.learn import resume


@pytest.fixture
def interrupt(monkeypatch):
    """Saves after every step, and presses Ctrl-C once, after the second."""
    reached, steps = resume.Savepoint.reached, []

    def reach(self, step):
        reached(self, step)
        steps.append(step)
        if steps == [1, 2]:
            raise KeyboardInterrupt

    monkeypatch.setattr(resume, "EVERY_S", 0)
    monkeypatch.setattr(resume.Savepoint, "reached", reach)
    return steps
