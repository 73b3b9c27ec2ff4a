"""One class's training on a worker of a Dask cluster. Its nodes go straight to the shared run folder."""

import hashlib
import pickle
import zlib
from dataclasses import dataclass
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Event, Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.detector.model import Model
from hdpm_core.hierarchy.events import TreeEvent
from hdpm_core.io.model_file import RUN_MODEL, save_model
from hdpm_core.io.run_folder import RunHeader, class_folder, read_projection
from hdpm_core.training.checkpoints import ClassRecorder
from hdpm_core.training.leases import LeaseRevoked, holding_class
from hdpm_core.training.run_features import require_weights
from hdpm_core.training.sliding_window import train_class

_IMAGES_LOOKED_FOR = 1000


@dataclass(frozen=True)
class Order:
    """All that a worker needs besides the shared files. The labels travel with it, unsaved edits included."""

    lease: Path
    header: RunHeader
    records: list[ImageRecord]
    contents: dict[str, str]

    def packed(self) -> bytes:
        """Dask would pickle it too, but first search every label for tasks. It is never stored."""
        return zlib.compress(pickle.dumps(self), 1)


def program_digest() -> str:
    """Other code would give other models, and a version number does not tell two checkouts apart."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix)
    return hashlib.sha256("".join(path.read_text("utf-8") for path in sources).encode()).hexdigest()


def model_path(run: Path, header: RunHeader, name: str) -> Path:
    """Where a worker leaves the finished class."""
    return class_folder(run, header.class_names.index(name)) / RUN_MODEL


def train_on_worker(program: str, packed_order: bytes, name: str) -> None:
    """Safe to run again, when it goes on from the last finished node."""
    from distributed import get_worker

    worker = get_worker()
    if program != program_digest():
        raise HdpmError(f"The worker {worker.name} has another version of HDPM. Install the same everywhere.")
    order: Order = pickle.loads(zlib.decompress(packed_order))
    run, header = order.lease.parent, order.header
    _require_shared_files(order, worker.name)

    def pass_on(event: Event) -> None:
        if isinstance(event, Notice):
            worker.log_event(order.lease.name, {"notice": event.message})
        elif isinstance(event, TreeEvent):
            worker.log_event(order.lease.name, {"class": name, "done": float(event.done)})

    with holding_class(order.lease, header.class_names.index(name)):
        if model_path(run, header, name).exists():
            return
        pass_on(Notice(f"Training {name} on the worker {worker.name}."))
        monitor = Monitor(pass_on, LeaseRevoked(order.lease))
        if (projection := read_projection(run)) is not None:
            require_weights(monitor)
        recorder = ClassRecorder(run, header, name, projection)
        model = train_class(recorder, order.records, order.contents, monitor)
        save_model(Model((model,), projection), model_path(run, header, name))


def _require_shared_files(order: Order, worker: str) -> None:
    """Or training would take the images for damaged, and go on without them."""
    images = [record.path for record in order.records[:: len(order.records) // _IMAGES_LOOKED_FOR + 1]]
    for path in (order.lease, *images):
        if not path.exists():
            raise HdpmError(
                f"The worker {worker} cannot see {path.parent if path == order.lease else path}. "
                "The run and the dataset must be on shared storage, under the same paths on every machine."
            )
