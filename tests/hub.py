"""A stand-in for the model hub on this computer, with a few bytes in place of each network's weights."""

import hashlib
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub

from hdpm_core.backbones.weights import ALL_WEIGHTS, DINOV2, Weights


class Hub(ThreadingHTTPServer):
    def __init__(self, monkeypatch):
        super().__init__(("127.0.0.1", 0), _Answer)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.online, self.downloads, self.requests = True, 0, []
        self.resumes, self.breaks_after = True, None  # whether it heeds a range; the bytes that it then sends
        self.answering, self.flowing = threading.Event(), threading.Event()  # it waits for this one half way
        self.answering.set()
        self.flowing.set()
        megabytes = {weights.name: weights.megabytes for weights in ALL_WEIGHTS}
        monkeypatch.setattr(Weights, "megabytes", property(lambda weights: megabytes[weights.name]))
        for weights in ALL_WEIGHTS:
            monkeypatch.setitem(vars(weights), "size", len(weights.name))
            monkeypatch.setitem(vars(weights), "digest", hashlib.sha256(weights.name.encode()).hexdigest())
        monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
        template = self.address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def server_close(self):
        self.answering.set()
        self.flowing.set()
        self.shutdown()
        super().server_close()


class _Answer(BaseHTTPRequestHandler):
    def parse_request(self):
        understood = super().parse_request()
        self.server.requests.append((self.command, self.path, dict(self.headers)))
        return understood

    def do_GET(self):
        hub = self.server
        hub.answering.wait()
        with suppress(ConnectionError):  # the client has gone
            if not hub.online:
                return self.send_error(503)
            hub.downloads += 1
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.resumes else 0
            content = self.path[1:].split("/resolve/")[0].encode()[start:]
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            content = content[: hub.breaks_after]
            self.wfile.write(content[: len(content) // 2])
            hub.flowing.wait()
            self.wfile.write(content[len(content) // 2 :])

    def log_message(self, *_):
        pass


def folder_of(folder, name=DINOV2.name):
    """A folder with the stand-in weights of the network of that name."""
    folder.mkdir(exist_ok=True, parents=True)
    (folder / "model.safetensors").write_text(name)
    return folder
