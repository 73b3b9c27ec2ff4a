import threading

import pytest

from hdpm_core.base.errors import HdpmError, Stopped
from hdpm_core.base.events import Progress
from hdpm_core.base.files import atomic_write
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.workers import parallel_map


def test_results_come_in_order_also_from_nested_maps():
    sums = parallel_map(lambda n: sum(parallel_map(lambda k: k, range(n))), range(40))
    assert list(sums) == [n * (n - 1) // 2 for n in range(40)]


def test_a_named_task_reports_its_progress():
    events = []
    assert list(Monitor(events.append).map(str, [5, 6], "Counting")) == ["5", "6"]
    assert events == [Progress("Counting", 1, 2), Progress("Counting", 2, 2)]


def test_the_stop_flag_ends_a_map_early():
    stop, ran = threading.Event(), []
    with pytest.raises(Stopped):
        list(Monitor(stop=stop).map(lambda item: (ran.append(item), stop.set()), range(10_000)))
    assert 0 < len(ran) < 1000


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(HdpmError, match=r"kept\.txt: No space"), atomic_write(path) as stream:
        stream.write(b"half")
        raise OSError(28, "No space left on device")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("kept.txt", "old")]
