"""A stand-in for the model hub's client, with a few bytes in place of each network's weights."""

import hashlib
import threading
from pathlib import Path

import huggingface_hub

from hdpm_core.backbones.weights import ALL_WEIGHTS, DINOV2, Weights


class Hub:
    def __init__(self, monkeypatch):
        self.online, self.downloads = True, 0
        self.flowing = threading.Event()  # a download waits half way until it is set
        self.flowing.set()
        megabytes = {weights.name: weights.megabytes for weights in ALL_WEIGHTS}
        monkeypatch.setattr(Weights, "megabytes", property(lambda weights: megabytes[weights.name]))
        for weights in ALL_WEIGHTS:
            monkeypatch.setitem(vars(weights), "size", len(weights.name))
            monkeypatch.setitem(vars(weights), "digest", hashlib.sha256(weights.name.encode()).hexdigest())
        monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", self._download)

    def _download(self, name, file, *, revision, local_dir, tqdm_class, **_):
        assert len(revision) == 40, "a branch can move"
        assert huggingface_hub.constants.HF_HUB_DISABLE_XET, "a Xet transfer cannot be cancelled"
        if not self.online:
            raise ConnectionError("Network is unreachable")
        self.downloads += 1
        bar = tqdm_class()
        bar.update(len(name) / 2)
        while not self.flowing.wait(0.01):
            bar.update(0)
        return folder_of(Path(local_dir), name) / file


def folder_of(folder, name=DINOV2.name):
    """A folder with the stand-in weights of the network of that name."""
    folder.mkdir(exist_ok=True, parents=True)
    (folder / "model.safetensors").write_text(name)
    return folder
