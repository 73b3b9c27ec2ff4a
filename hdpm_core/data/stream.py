"""A network camera's RTSP stream, which is taken up again whenever it drops."""

import math
import os
import re
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.camera import Camera, Pictures
from hdpm_core.data.video import picture_pixels

if TYPE_CHECKING:
    from av.container import InputContainer

PASSWORD_VARIABLE = "HDPM_STREAM_PASSWORD"  # other users can read a command line
RETRY_SECONDS = 1.0
_TIMEOUT = 5.0  # seconds of silence
_MOST_LAG = 3.0  # seconds behind the camera, at which connecting anew drops what has queued up
_OPTIONS = {"rtsp_transport": "tcp", "allowed_media_types": "video", "analyzeduration": "500000"}
# A password may hold any character, so the login ends at the last @, unless that is in a path's parameters.
_ADDRESS = re.compile(
    r"(?P<scheme>[a-z]{2,})://(?:(?![^/@:]+(?::\d+)?/[^@]*=)(?P<user>[^:]*)(?::(?P<password>.*))?@)?"
    r"(?P<host>[^/?]*)(?P<path>.*)",
    re.IGNORECASE | re.DOTALL,
)


def is_address(text: str) -> bool:
    return _ADDRESS.fullmatch(text) is not None


class Stream(Camera):
    """Its `name`, which is all that messages and results show, has no login and no parameters."""

    def __init__(self, address: str) -> None:
        super().__init__()
        if (parts := _ADDRESS.fullmatch(address.strip())) is None:
            raise HdpmError("A stream's address has the form rtsp://USER:PASSWORD@HOST:PORT/PATH.")
        scheme, host, path = parts["scheme"].lower(), parts["host"], parts["path"]
        self.name = f"{scheme}://{host}{re.sub(r'([?;]|[^/?;]*=)(?s:.*)', '', path)}"
        if scheme not in ("rtsp", "rtsps") or not re.fullmatch(r"([\w.-]+|\[[\w:.%]+\])(:\d+)?", host):
            raise HdpmError(
                "Only rtsp:// and rtsps:// addresses with a host, and a number for any port, are read."
            )
        password = unquote(parts["password"] or "") or os.environ.get(PASSWORD_VARIABLE, "")
        login = f"{quote(unquote(parts['user']), '')}:{quote(password, '')}@" if parts["user"] else ""
        self._address = f"{scheme}://{login}{host}{path}"

    def ask_permission(self) -> None:
        """A stream needs none."""

    @contextmanager
    def _opened(self, monitor: Monitor) -> Iterator[Pictures]:
        with self._connect() as container, closing(self._pictures(container, monitor)) as pictures:
            yield pictures

    def _connect(self) -> "InputContainer":
        import av

        try:
            container = av.open(self._address, "r", "rtsp", container_options=_OPTIONS, timeout=_TIMEOUT)
        except av.FFmpegError as error:  # whose own text has the whole address
            cause = "it does not answer" if isinstance(error, av.ExitError) else error.strerror
            raise HdpmError(f"Cannot open the stream {self.name}: {cause}.") from None
        if not container.streams.video or container.streams.video[0].codec_context is None:
            container.close()
            raise HdpmError(f"Cannot use the stream {self.name}: it has no video that can be decoded.")
        return container

    def _pictures(self, container: "InputContainer", monitor: Monitor) -> Pictures:
        last, arrived, shift = -math.inf, 0.0, 0.0
        while True:
            with container:
                for taken, pixels in _until_it_drops(container):
                    now = time.perf_counter()
                    if taken + shift <= last:  # the camera's clock had run ahead of ours
                        shift = last + now - arrived - taken
                    last, arrived = taken + shift, now
                    yield last, pixels
            monitor.report(Notice(f"The stream {self.name} has dropped or fallen behind. Connecting again."))
            while True:
                yield None
                monitor.stop.wait(RETRY_SECONDS)
                with suppress(HdpmError):
                    container = self._connect()
                    break
            monitor.report(Notice(f"The stream {self.name} is back."))


def _until_it_drops(container: "InputContainer") -> Generator[tuple[float, partial]]:
    """Times follow the camera's stamps, since the network delivers frames in bursts."""
    import av
    from av.video.reformatter import VideoReformatter

    reformatter, stream = VideoReformatter(), container.streams.video[0]
    taken = stamp = None
    least_lag = math.inf
    with suppress(av.FFmpegError):
        for packet in container.demux(stream):
            with suppress(av.InvalidDataError):  # it mends at the next keyframe
                for picture in stream.decode(packet):
                    now, step = time.perf_counter(), (picture.time or 0) - (stamp or 0)
                    taken = taken + step if taken and stamp is not None and 0 < step < _MOST_LAG else now
                    stamp, least_lag = picture.time, min(least_lag, now - taken)
                    if now - taken - least_lag > _MOST_LAG:
                        return
                    yield taken, partial(picture_pixels, picture, reformatter)
