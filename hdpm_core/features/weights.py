"""The pretrained network's weights: which they are, and how they get onto this computer."""

import hashlib
import tempfile
import textwrap
from pathlib import Path
from typing import Any

from hdpm_core.base.errors import HdpmError, Stopped
from hdpm_core.base.events import Progress
from hdpm_core.base.files import atomic_write, data_folder
from hdpm_core.base.monitor import Monitor

WEIGHTS_NAME = "facebook/dinov2-small"
WEIGHTS_DIGEST = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"  # SHA-256
WEIGHTS_MEGABYTES = 88
PATCH = 14  # pixels across a token
TOKEN_WIDTH = 384

_FILE = "model.safetensors"
WEIGHTS_BYTES = 88_249_960
_TASK = "Downloading the pretrained network"
_BY_HAND = (
    f"Or get {_FILE} of {WEIGHTS_NAME} on another computer, and choose its folder (hdpm weights --from)."
)


def weights_file() -> Path:
    """Kept with the user's data, since clearing a cache must not stop a model from working offline."""
    return data_folder() / "weights" / f"{WEIGHTS_DIGEST[:16]}.safetensors"


def weights_ready() -> bool:
    return weights_file().is_file()


def fetch_weights(monitor: Monitor | None = None) -> None:
    """Download the weights unless they are here. Raises `Stopped` when the monitor's stop flag is set."""
    if weights_ready():
        return
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    monitor = monitor or Monitor()
    cached = try_to_load_from_cache(WEIGHTS_NAME, _FILE)
    if isinstance(cached, str) and _keep_if_genuine(Path(cached)):
        return
    monitor.report(Progress(_TASK, 0, WEIGHTS_MEGABYTES))
    with tempfile.TemporaryDirectory() as folder:
        try:
            # The model is public, so a token of the user's has no need to travel.
            path = hf_hub_download(
                WEIGHTS_NAME, _FILE, local_dir=folder, token=False, tqdm_class=_reporter(monitor)
            )
        except Stopped:
            raise
        except Exception as error:  # the client raises its own kinds, its HTTP library's and the system's
            monitor.check()
            raise HdpmError(
                f"Cannot download the pretrained network: {_cause(error)}. "
                f"Check the connection and try again. {_BY_HAND}"
            ) from error
        if not _keep_if_genuine(Path(path)):
            raise HdpmError(f"The download is not the {WEIGHTS_NAME} that HDPM needs. Try again. {_BY_HAND}")


def use_weights_folder(folder: Path | str) -> None:
    """Take a copy of the weights in a folder of the user's, which may be nested as the hub's cache is."""
    folder = Path(folder)
    if not folder.is_dir():
        raise HdpmError(f"{folder} is not a folder. Choose the one that holds {_FILE} of {WEIGHTS_NAME}.")
    candidates = [*sorted(folder.glob("*.safetensors")), *sorted(folder.glob(f"snapshots/*/{_FILE}"))]
    if not candidates:
        raise HdpmError(f"{folder} holds no {_FILE}. It must be the one of {WEIGHTS_NAME}.")
    if not any(map(_keep_if_genuine, candidates)):
        raise HdpmError(
            f"{candidates[0]} is not the weights of {WEIGHTS_NAME} ({WEIGHTS_MEGABYTES} MB). "
            "It is another model, or incomplete."
        )


def read_weights() -> bytes:
    fetch_weights()
    if (content := _genuine_content(weights_file())) is None:
        weights_file().unlink()
        raise HdpmError(f"{weights_file()} was damaged. Try again, and it is downloaded anew. {_BY_HAND}")
    return content


def _keep_if_genuine(path: Path) -> bool:
    if (content := _genuine_content(path)) is not None:
        with atomic_write(weights_file()) as stream:
            stream.write(content)
    return content is not None


def _genuine_content(path: Path) -> bytes | None:
    try:
        content = path.read_bytes() if path.stat().st_size == WEIGHTS_BYTES else b""
    except OSError as error:
        raise HdpmError(f"Cannot read {path}: {error.strerror}.") from error
    return content if hashlib.sha256(content).hexdigest() == WEIGHTS_DIGEST else None


def _cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    line = (str(error).strip().splitlines() or [type(error).__name__])[0]
    return textwrap.shorten(line.rstrip("."), 150, placeholder="…")


def _reporter(monitor: Monitor) -> Any:
    """A progress bar for the hub's client, which draws nothing and tells the monitor."""
    from tqdm import tqdm

    class Reporter(tqdm):
        monitor_interval = 0  # or each download would leave a thread behind

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(disable=True)

        def update(self, n: float | None = 1) -> None:
            monitor.check()
            self.n += n or 0
            monitor.report(
                Progress(_TASK, int(WEIGHTS_MEGABYTES * min(self.n / WEIGHTS_BYTES, 1)), WEIGHTS_MEGABYTES)
            )

    return Reporter
