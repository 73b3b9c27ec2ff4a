"""A network camera on the loopback address: just enough RTSP to play H.264 over TCP, in a loop."""

import base64
import itertools
import socketserver
import struct
import threading
import time
from contextlib import suppress
from fractions import Fraction

import av

_SDP = "v=0\r\ns=-\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"


class RtspServer(socketserver.TCPServer):
    def __init__(self, images, rate=25, haste=1.0, login=None):
        super().__init__(("127.0.0.1", 0), _Session)
        self.frames, self.rate, self.haste, self.login = _encoded(images, rate), rate, haste, login
        self.address = f"rtsp://127.0.0.1:{self.server_address[1]}/live"
        self.sent = self.plays = 0
        self.dropping = threading.Event()
        self._thread = threading.Thread(target=self.serve_forever, args=(0.02,))
        self._thread.start()

    def drop(self):
        self.dropping.set()

    def __exit__(self, *_):
        self.drop()
        self.shutdown()
        self._thread.join()
        self.server_close()


def _encoded(images, rate):
    """The NAL units of each frame."""
    codec = av.CodecContext.create("libx264", "w")
    codec.height, codec.width = images[0].shape[:2]
    codec.pix_fmt, codec.time_base, codec.gop_size, codec.thread_count = "yuv420p", Fraction(1, rate), 10, 1
    codec.options = {"tune": "zerolatency", "preset": "ultrafast"}
    frames = []
    for number, image in enumerate(images):
        frame = av.VideoFrame.from_ndarray(image, "rgb24")
        frame.pts = number
        (packet,) = codec.encode(frame)
        frames.append([unit.rstrip(b"\0") for unit in bytes(packet).split(b"\0\0\1")[1:]])
    return frames


class _Session(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            while request := self.rfile.readline().decode():
                lines = itertools.takewhile(str.strip, map(bytes.decode, self.rfile))
                headers = dict(line.strip().split(": ", 1) for line in lines)
                login = self.server.login and f"Basic {base64.b64encode(self.server.login.encode()).decode()}"
                status, fields, body = "200 OK", "Session: 1", ""
                if login and headers.get("Authorization") != login:
                    status, fields = "401 Unauthorized", 'WWW-Authenticate: Basic realm="camera"'
                elif request.startswith("DESCRIBE"):
                    fields, body = f"Content-Type: application/sdp\r\nContent-Length: {len(_SDP)}", _SDP
                elif request.startswith("SETUP"):
                    fields += "\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1"
                self.wfile.write(
                    f"RTSP/1.0 {status}\r\nCSeq: {headers['CSeq']}\r\n{fields}\r\n\r\n{body}".encode()
                )
                if request.startswith("PLAY"):
                    return self._play()

    def _play(self):
        server, sequence, start = self.server, itertools.count(), time.monotonic()
        server.dropping.clear()
        server.plays += 1
        for number, units in enumerate(itertools.cycle(server.frames)):
            if server.dropping.wait(start + number / server.rate / server.haste - time.monotonic()):
                return
            for unit in units:
                marker, stamp = 128 * (unit is units[-1]), number * 90_000 // server.rate % 2**32
                header = struct.pack("!BBHII", 128, 96 + marker, next(sequence) % 2**16, stamp, 1)
                self.wfile.write(struct.pack("!cBH", b"$", 0, len(header + unit)) + header + unit)
            server.sent += 1
