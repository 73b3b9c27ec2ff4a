"""Downloading one file from the Hugging Face hub, in a way that can be stopped at any moment.

The client's own `hf_hub_download` cannot be: it waits for 10 MB at a time. It also makes a request of its own
for telemetry, and names the user's other software in its headers. So only its HTTP session is used, which
heeds the user's proxy and offline mode, and adds no token.
"""

import textwrap
import threading
from collections.abc import Callable
from io import BytesIO

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor

_STOP_CHECK = 0.1  # seconds


class DownloadError(HdpmError):
    """Its message is the cause alone."""


def download(url: str, size: int, monitor: Monitor, report: Callable[[int], None]) -> bytes:
    """What is at `url`, which should be `size` bytes. `report` is told how many have come."""
    monitor.check()
    transfer = _Transfer(url, size)
    transfer.start()
    try:
        while transfer.is_alive():
            report(transfer.content.tell())
            transfer.join(_STOP_CHECK)
            monitor.check()
    finally:
        transfer.wanted = False
    if transfer.error is not None:
        raise DownloadError(_cause(transfer.error)) from transfer.error
    report(size)
    return transfer.content.getvalue()


class _Transfer(threading.Thread):
    """A blocked read cannot be interrupted. So this is left behind, to end at its next bytes or time-out."""

    def __init__(self, url: str, size: int) -> None:
        super().__init__(name="hdpm-download", daemon=True)
        self._url, self._size = url, size
        self.content, self.wanted = BytesIO(), True
        self.error: Exception | None = None

    def run(self) -> None:
        """A broken transfer is resumed, for as long as each attempt gets further than the last."""
        while self.wanted:
            before = self.content.tell()
            try:
                return self._receive(before)
            except Exception as error:  # the client's kinds, its HTTP library's and the system's
                if self.content.tell() <= before:
                    self.error = error
                    return

    def _receive(self, start: int) -> None:
        from huggingface_hub import constants, get_session

        headers, seconds = {"Range": f"bytes={start}-"} if start else {}, constants.HF_HUB_DOWNLOAD_TIMEOUT
        with get_session().stream("GET", self._url, headers=headers, timeout=seconds) as response:
            if not response.is_success:
                raise ConnectionError(f"the server answered {response.status_code} {response.reason_phrase}")
            if response.status_code != 206:  # not a part, but the whole again
                self.content = BytesIO()
            for chunk in response.iter_bytes():
                self.content.write(chunk)
                if not self.wanted or self.content.tell() > self._size:
                    return


def _cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    line = (str(error).strip().splitlines() or [type(error).__name__])[0]
    return textwrap.shorten(line.rstrip("."), 150, placeholder="…")
