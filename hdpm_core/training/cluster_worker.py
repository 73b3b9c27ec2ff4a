"""Training some classes on a worker of a Dask cluster. Its nodes go straight to the shared run folder."""

import hashlib
import pickle
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Event, Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.wording import some
from hdpm_core.features.cache_space import cache_limit
from hdpm_core.features.store import Store
from hdpm_core.hierarchy.events import TreeEvent
from hdpm_core.io.model_file import RUN_MODEL, save_model
from hdpm_core.io.run_folder import RunHeader, class_folder
from hdpm_core.training.checkpoints import Recorder, parent_state
from hdpm_core.training.fit import fit
from hdpm_core.training.leases import LeaseRevoked, holding_class
from hdpm_core.training.state import ClassGroup, TrainingData

_IMAGES_LOOKED_FOR = 1000


@dataclass(frozen=True)
class Order:
    """All that a worker needs besides the shared files. The labels travel with it, unsaved edits included."""

    lease: Path
    header: RunHeader
    data: TrainingData

    def packed(self) -> bytes:
        """Dask would pickle it too, but first search every label for tasks. It is never stored."""
        return zlib.compress(pickle.dumps(self), 1)


def program_digest() -> str:
    """Other code would give other models, and a version number does not tell two checkouts apart."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix)
    return hashlib.sha256("".join(path.read_text("utf-8") for path in sources).encode()).hexdigest()


def model_path(run: Path, header: RunHeader, group: ClassGroup) -> Path:
    """Where a worker leaves a group's finished model."""
    return class_folder(run, header.class_names.index(group[0])) / RUN_MODEL


def train_on_worker(program: str, packed_order: bytes, group: ClassGroup) -> None:
    """Safe to run again, when it goes on from the last finished node."""
    from distributed import get_worker

    worker = get_worker()
    if program != program_digest():
        raise HdpmError(f"The worker {worker.name} has another version of HDPM. Install the same everywhere.")
    order: Order = pickle.loads(zlib.decompress(packed_order))
    run, header = order.lease.parent, order.header
    _require_shared_files(order, worker.name)

    recorder = Recorder(run, header, order.data.digests)

    def pass_on(event: Event) -> None:
        recorder.record_tree(event)
        if isinstance(event, Notice):
            worker.log_event(order.lease.name, {"notice": event.message})
        elif isinstance(event, TreeEvent):
            worker.log_event(order.lease.name, {"class": event.tree.class_name, "done": float(event.done)})

    with holding_class(order.lease, header.class_names.index(group[0])):
        if model_path(run, header, group).exists():
            return
        pass_on(Notice(f"Training {some(group)} on the worker {worker.name}."))
        monitor, resume = Monitor(pass_on, LeaseRevoked(order.lease)), recorder.resume_state(group)
        data, parent = replace(order.data, class_names=group), parent_state(header, resume, group, monitor)
        model = fit(
            data, header.settings, monitor, store=Store(cache_limit()), resume=resume, warm_start=parent
        ).model
        assert model is not None
        save_model(model, model_path(run, header, group))


def _require_shared_files(order: Order, worker: str) -> None:
    """Or training would take the images for damaged, and go on without them."""
    images = [
        record.path for record in order.data.records[:: len(order.data.records) // _IMAGES_LOOKED_FOR + 1]
    ]
    for path in (order.lease, *images):
        if not path.exists():
            raise HdpmError(
                f"The worker {worker} cannot see {path.parent if path == order.lease else path}. "
                "The run and the dataset must be on shared storage, under the same paths on every machine."
            )
