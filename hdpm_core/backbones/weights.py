"""The pretrained networks' weights: which they are, and how they get onto this computer."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hdpm_core.base.download import DownloadError, download
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Progress
from hdpm_core.base.files import atomic_write, data_folder
from hdpm_core.base.monitor import Monitor

_FILE = "model.safetensors"
# Loose files, a folder for each model, and the hub's cache of one model or of all.
_PLACES = ("*.safetensors", "*/*.safetensors", f"snapshots/*/{_FILE}", f"models--*/snapshots/*/{_FILE}")


@dataclass(frozen=True)
class Weights:
    """One safetensors file on the Hugging Face hub."""

    name: str
    revision: str
    digest: str  # SHA-256
    size: int  # in bytes
    without: str = "To train with no download, choose HOG features (--features hog)."

    @property
    def file(self) -> Path:
        """Kept with the user's data, since clearing a cache must not stop a model from working offline."""
        return data_folder() / "weights" / f"{self.digest[:16]}.safetensors"

    @property
    def ready(self) -> bool:
        return self.file.is_file()

    @property
    def megabytes(self) -> int:
        return round(self.size / 1e6)

    def fetch(self, monitor: Monitor | None = None) -> None:
        """Download them unless they are here. Raises `Stopped` when the monitor's stop flag is set."""
        if self.ready:
            return
        from huggingface_hub import try_to_load_from_cache

        cached = try_to_load_from_cache(self.name, _FILE, revision=self.revision)
        if isinstance(cached, str) and self.keep_if_genuine(Path(cached)):
            return
        content = self._download(monitor or Monitor())
        if not self._keep(content):
            raise HdpmError(f"The download is not the {self.name} that HDPM needs. {self._advice}")

    def read(self) -> bytes:
        """The file's content, downloaded if need be, and checked against the digest."""
        self.fetch()
        if not self._is_genuine(content := self._content_of(self.file)):
            self.file.unlink()
            raise HdpmError(f"{self.file} was damaged, and will be downloaded anew. {self._advice}")
        return content

    def tensors(self) -> dict[str, np.ndarray]:
        from safetensors import safe_open

        self.read()
        # One by one, since all at once would hold the GIL for long.
        with safe_open(self.file, "np") as stored:
            return {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118

    def keep_if_genuine(self, path: Path) -> bool:
        return self._keep(self._content_of(path))

    @property
    def _advice(self) -> str:
        address = f"https://huggingface.co/{self.name}/resolve/{self.revision}/{_FILE}"
        return (
            f"Try again, or get {address} on another computer and choose its folder "
            f"(hdpm weights --from FOLDER). {self.without}"
        )

    def _download(self, monitor: Monitor) -> bytes:
        from huggingface_hub import hf_hub_url

        def report(received: int) -> None:
            done = self.megabytes * min(received, self.size) // self.size
            monitor.report(Progress(f"Downloading {self.name}", done, self.megabytes))

        try:
            return download(hf_hub_url(self.name, _FILE, revision=self.revision), self.size, monitor, report)
        except DownloadError as error:
            raise HdpmError(f"Cannot download {self.name}: {error}. {self._advice}") from error

    def _content_of(self, path: Path) -> bytes:
        """Nothing, if the size is wrong."""
        try:
            return path.read_bytes() if path.stat().st_size == self.size else b""
        except OSError as error:
            raise HdpmError(f"Cannot read {path}: {error.strerror}.") from error

    def _is_genuine(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.digest

    def _keep(self, content: bytes) -> bool:
        if genuine := self._is_genuine(content):
            with atomic_write(self.file) as stream:
                stream.write(content)
        return genuine


DINOV2 = Weights(
    "facebook/dinov2-small",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    88_249_960,
)
RESNET18 = Weights(
    "timm/resnet18.a1_in1k",
    "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    46_807_446,
)
MOBILENET = Weights(
    "timm/mobilenetv4_conv_small.e2400_r224_in1k",
    "331fb803779522b685cf942e15f914fb6741c1eb",
    "7a7102ec18f62bbfb555b6fe829bbb5af749516b84174926c29ffdfdfc03aec4",
    15_223_016,
)
SAM = Weights(
    "facebook/sam2.1-hiera-tiny",
    "de431c4043854a71d8101e17995dfe596bf101a5",
    "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7",
    155_908_064,
    without="Drawing boxes works without it.",
)
LABELLING_WEIGHTS = (DINOV2, RESNET18, SAM)
ALL_WEIGHTS = (*LABELLING_WEIGHTS, MOBILENET)


def missing(wanted: Iterable[Weights]) -> list[Weights]:
    return [weights for weights in wanted if not weights.ready]


def prepare_weights(wanted: Iterable[Weights], monitor: Monitor | None, *, verify: bool = False) -> None:
    """Download what is missing. Training should `verify` them, or take bad weights for bad images."""
    for weights in wanted:
        weights.fetch(monitor)
        if verify:
            weights.read()


def download_megabytes(wanted: Iterable[Weights]) -> int:
    return sum(weights.megabytes for weights in missing(wanted))


def take_from_folder(folder: Path | str, wanted: Sequence[Weights]) -> list[Weights]:
    """Copy those of `wanted` that a folder of the user's holds, and return them. It must hold one."""
    folder, names = Path(folder), " or ".join(weights.name for weights in wanted)
    if not folder.is_dir():
        raise HdpmError(f"{folder} is not a folder. Choose the one that holds {_FILE} of {names}.")
    files = [path for place in _PLACES for path in sorted(folder.glob(place)) if path.is_file()]
    if not files:
        raise HdpmError(f"{folder} holds no {_FILE}. It must be the one of {names}.")
    taken = [weights for weights in wanted if any(map(weights.keep_if_genuine, files))]
    if not taken:
        raise HdpmError(f"{files[0]} is not the weights of {names}. It is another model, or incomplete.")
    return taken
