from types import SimpleNamespace

import pytest

from hdpm_app.state import eta


def test_the_time_left_follows_the_pace_since_the_first_report(monkeypatch):
    clock, task = SimpleNamespace(monotonic=None), eta.Eta()
    monkeypatch.setattr(eta, "time", clock)

    def left(now, done):
        clock.monotonic = lambda: now
        task.advance(done)
        return task.seconds_left()

    assert left(100, 0.5) is None and left(101, 0.51) is None
    assert left(110, 0.6) == pytest.approx(40) and left(115, 0.6) == pytest.approx(35)
    assert left(200, 0) is None and left(202, 0.5) == pytest.approx(2)
    task.change_pace()
    assert left(203, 0.51) == pytest.approx(1) and left(212, 0.6) == pytest.approx(40)
