"""A stand-in for the model hub's client, with a few bytes in place of the pretrained weights."""

import hashlib
import threading
from pathlib import Path

import huggingface_hub

from hdpm_core.features import weights

CONTENT = b"the weights"


class Hub:
    def __init__(self, monkeypatch):
        self.online, self.downloads = True, 0
        self.flowing = threading.Event()  # a download waits half way until it is set
        self.flowing.set()
        monkeypatch.setattr(weights, "WEIGHTS_BYTES", len(CONTENT))
        monkeypatch.setattr(weights, "WEIGHTS_DIGEST", hashlib.sha256(CONTENT).hexdigest())
        monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", self._download)

    def _download(self, _name, file, *, local_dir, tqdm_class, **_):
        if not self.online:
            raise ConnectionError("Network is unreachable")
        self.downloads += 1
        bar = tqdm_class()
        bar.update(len(CONTENT) / 2)
        while not self.flowing.wait(0.01):
            bar.update(0)
        return folder_of(Path(local_dir)) / file


def folder_of(folder, content=CONTENT):
    folder.mkdir(exist_ok=True)
    (folder / "model.safetensors").write_bytes(content)
    return folder
