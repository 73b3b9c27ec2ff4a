from itertools import count
from types import SimpleNamespace

from PySide6.QtCore import QObject

from hdpm_app.state import jobs
from hdpm_core.base.events import Notice


def test_a_burst_of_events_is_spread_over_turns_and_all_come_before_the_result(qtbot, monkeypatch):
    clock = count(step=0.6 * jobs._LONGEST_DELIVERY)  # each event uses up a turn
    monkeypatch.setattr(jobs, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    parent, heard, notices = QObject(), [], [Notice(str(number)) for number in range(3)]
    own = jobs.Jobs(parent)
    own.start(
        lambda monitor: len(list(map(monitor.report, notices))), heard.append, on_event=heard.append
    ).thread.join()
    own._deliver()
    assert heard == notices[:1]
    qtbot.waitUntil(lambda: not own.busy)
    assert heard == [*notices, 3]
