import threading

import pytest
from huggingface_hub import constants

from hdpm_core.base.download import DownloadError, download
from hdpm_core.base.errors import Stopped
from hdpm_core.base.monitor import Monitor

CONTENT = b"0123456789"


def get(hub, monitor=None, report=lambda _: None):
    return download(f"{hub.address}/{CONTENT.decode()}/resolve/", len(CONTENT), monitor or Monitor(), report)


@pytest.mark.parametrize(("stall", "received"), [("answering", 0), ("flowing", 5)])
def test_stopping_does_not_wait_for_a_stalled_server(hub, stall, received):
    monitor = Monitor()
    getattr(hub, stall).clear()
    with pytest.raises(Stopped):
        get(hub, monitor, lambda count: hub.requests and count == received and monitor.stop.set())
    (transfer,) = (thread for thread in threading.enumerate() if thread.name == "hdpm-download")
    assert transfer.daemon  # it is still blocked, and must not keep the program from ending
    getattr(hub, stall).set()
    transfer.join()
    assert len(hub.requests) == 1


def test_a_server_that_stays_silent_is_given_up(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.05)
    hub.answering.clear()
    with pytest.raises(DownloadError, match="timed out"):
        get(hub)


def test_a_broken_transfer_is_resumed(hub):
    hub.breaks_after = 4
    assert get(hub) == CONTENT
    assert [headers.get("Range") for *_, headers in hub.requests] == [None, "bytes=4-", "bytes=8-"]


def test_a_server_that_always_breaks_at_the_same_place_is_given_up(hub):
    hub.breaks_after, hub.resumes = 4, False
    with pytest.raises(DownloadError, match="received 4 bytes"):
        get(hub)
    assert len(hub.requests) == 2


def test_the_hubs_offline_mode_is_heeded(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(DownloadError, match="offline"):
        get(hub)
    assert hub.requests == []
