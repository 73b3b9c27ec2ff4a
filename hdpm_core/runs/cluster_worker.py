"""The tasks of a Dask cluster's workers. Their features and nodes go straight to the shared run folder."""

import hashlib
import json
import pickle
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

from hdpm_core.audit.audit_file import AUDIT_FILE, write_audit
from hdpm_core.backbones.cache_space import cache_limit
from hdpm_core.backbones.store import RelayStore, Store
from hdpm_core.backbones.weights import prepare_weights
from hdpm_core.base.archive import explaining
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Event, Notice
from hdpm_core.base.files import write_file
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.wording import some
from hdpm_core.model.events import RunProgress, TreeEvent
from hdpm_core.model.fitting import ClassGroup, FitJob, FitState, TrainingData
from hdpm_core.model.model_file import RUN_MODEL, load_model, save_model
from hdpm_core.runs.checkpoints import Recorder, parent_state
from hdpm_core.runs.fit import fit
from hdpm_core.runs.leases import LeaseRevoked, holding_class, holding_part, relay_folder
from hdpm_core.runs.out_of_fold_file import write_out_of_fold
from hdpm_core.runs.run_folder import RunHeader, class_folder

_IMAGES_LOOKED_FOR = 1000
_SKIPPED_FILE = "skipped.json"


@dataclass(frozen=True)
class Order:
    """All that a worker needs besides the shared files. The labels travel with it, unsaved edits included."""

    lease: Path
    header: RunHeader
    data: TrainingData
    skip_untrainable: bool

    def packed(self) -> bytes:
        """Dask would pickle it too, but first search every label for tasks. It is never stored."""
        return zlib.compress(pickle.dumps(self), 1)


def program_digest() -> str:
    """Other code would give other models, and a version number does not tell two checkouts apart."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"), key=Path.as_posix)
    return hashlib.sha256("".join(path.read_text("utf-8") for path in sources).encode()).hexdigest()


def read_result(order: Order, group: ClassGroup) -> FitState:
    """What a worker has left of a finished group. Its trees and out-of-fold detections are in the run."""
    path = _model_path(order, group)
    with explaining(path.with_name(_SKIPPED_FILE), "run file"):
        skipped = dict(json.loads(path.with_name(_SKIPPED_FILE).read_bytes()))
    return FitState(load_model(path), {}, tuple(name for name in group if name not in skipped), skipped)


def _write_result(order: Order, group: ClassGroup, state: FitState) -> None:
    """The model comes last, and so tells that the group is finished."""
    assert state.model is not None
    path = _model_path(order, group)
    if state.out_of_fold:
        write_out_of_fold(order.lease.parent, state.out_of_fold, order.data.digests)
    if state.history:
        state.history.write(order.lease.parent)
    if state.audit:
        write_audit(order.lease.parent / AUDIT_FILE, state.audit)
    write_file(path.with_name(_SKIPPED_FILE), json.dumps(dict(state.skipped)).encode())
    save_model(state.model, path)


def _model_path(order: Order, group: ClassGroup) -> Path:
    return class_folder(order.lease.parent, order.header.class_names.index(group[0])) / RUN_MODEL


def features_on_worker(program: str, packed_order: bytes, group: ClassGroup, part: int, parts: int) -> None:
    """Compute one part of a joint detector's feature maps. What is missing later, training computes."""
    from distributed import get_worker

    worker = get_worker()
    order = _unpacked(program, packed_order, worker.name, slice(part, None, parts))
    with holding_part(order.lease, part):
        if _model_path(order, group).exists():
            return
        worker.log_event(order.lease.name, {"helping": str(worker.name)})
        monitor, settings = Monitor(stop=LeaseRevoked(order.lease)), order.header.settings
        prepare_weights(settings.weights, monitor)
        data, store = replace(order.data, class_names=group), _relay_store(order, sending=True)
        parent = parent_state(order.header, data, FitState(), monitor)  # which may decide the scale
        job = FitJob(data, settings, monitor, store, FitState(), parent, order.skip_untrainable, None)
        settings.detector.cache_features(job, slice(part, None, parts))


def train_on_worker(program: str, packed_order: bytes, group: ClassGroup, *feature_parts: None) -> None:
    """Safe to run again, when it goes on from what is done."""
    from distributed import get_worker

    worker = get_worker()
    order = _unpacked(program, packed_order, worker.name, slice(None))
    header, joint = order.header, order.header.settings.detector.joint
    recorder = Recorder(order.lease.parent, header, order.data.digests)

    def pass_on(event: Event) -> None:
        recorder.record_tree(event)
        if isinstance(event, Notice):
            worker.log_event(order.lease.name, {"notice": event.message})
        elif isinstance(event, RunProgress if joint else TreeEvent):
            worker.log_event(order.lease.name, {"classes": group, "done": float(event.done)})

    with holding_class(order.lease, header.class_names.index(group[0])):
        if _model_path(order, group).exists():
            return
        pass_on(Notice(f"Training {some(group)} on the worker {worker.name}."))
        monitor, resume = Monitor(pass_on, LeaseRevoked(order.lease)), recorder.resume_state(group)
        data = replace(order.data, class_names=group)
        parent = parent_state(header, data, resume, monitor)
        state = fit(
            data,
            header.settings,
            monitor,
            store=_relay_store(order, sending=False) if feature_parts else Store(),
            resume=resume,
            warm_start=parent,
            skip_untrainable=order.skip_untrainable,
        )
        _write_result(order, group, state)


def _relay_store(order: Order, *, sending: bool) -> Store:
    return RelayStore(cache_limit(), relay_folder(order.lease), sending=sending)


def _unpacked(program: str, packed_order: bytes, worker: str, looked_for: slice) -> Order:
    """The worker must see the files, or training would take the images for damaged, and go on without."""
    if program != program_digest():
        raise HdpmError(f"The worker {worker} has another version of HDPM. Install the same everywhere.")
    order: Order = pickle.loads(zlib.decompress(packed_order))
    records = order.data.records[looked_for]
    for path in (
        order.lease,
        *(record.path for record in records[:: len(records) // _IMAGES_LOOKED_FOR + 1]),
    ):
        if not path.exists():
            raise HdpmError(
                f"The worker {worker} cannot see {path.parent if path == order.lease else path}. "
                "The run and the dataset must be on shared storage, under the same paths on every machine."
            )
    return order
