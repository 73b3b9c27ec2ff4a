"""Spreads a run over a Dask cluster with shared storage.

Each group of classes, as the detector makes them, is one task. For a joint detector, which has one group,
tasks that compute the feature maps of a few images each come before it.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice, Progress
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.wording import some
from hdpm_core.model.fitting import ClassGroup, FitState, TrainingData, Untrainable
from hdpm_core.runs.cluster_worker import (
    Order,
    features_on_worker,
    program_digest,
    read_result,
    train_on_worker,
)
from hdpm_core.runs.leases import grant_lease, revoke_leases
from hdpm_core.runs.run_folder import RunHeader

if TYPE_CHECKING:
    from distributed import Client, Future

SECONDS_TO_CONNECT = 10.0
_POLL_SECONDS = 0.1
_STEPS = 1000
_FEWEST_IMAGES_IN_A_PART, _MOST_PARTS = 8, 128  # each part unpacks the whole order
_KEPT = "What is done is kept, and training resumes from it."


@contextmanager
def connected(address: str) -> Iterator["Client"]:
    try:
        from distributed import Client
    except ImportError:
        raise HdpmError("A cluster needs Dask. Install HDPM with its extra: 'hdpm[cluster]'.") from None
    try:
        client = Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise HdpmError(f"Cannot reach a Dask scheduler at {address!r}: {error}") from error
    try:
        yield client
    finally:
        client.close()


@contextmanager
def spread(
    client: "Client",
    run: Path,
    header: RunHeader,
    data: TrainingData,
    monitor: Monitor,
    skip_untrainable: bool,
    groups: Sequence[ClassGroup],
) -> Iterator[Callable[[ClassGroup], FitState]]:
    """Start a task for each group of classes, and give a function that waits for one's result."""
    lease = grant_lease(run)
    try:
        yield _Tasks(client, Order(lease, header, data, skip_untrainable), groups, monitor).result_of
    finally:
        revoke_leases(run)


class _Tasks:
    def __init__(
        self, client: "Client", order: Order, groups: Sequence[ClassGroup], monitor: Monitor
    ) -> None:
        self._order, self._monitor = order, monitor
        self._messages: deque[dict[str, Any]] = deque()
        self._shares = {name: 0.0 for group in groups for name in group}
        topic, program = order.lease.name, program_digest()
        client.subscribe_topic(topic, lambda timed: self._messages.append(timed[1]))
        if not (workers := sorted(client.nthreads())):
            monitor.report(Notice("The cluster has no worker yet. Training starts when one joins."))
        # A task, unlike scattered data, outlives the workers that hold its result.
        packed = client.submit(bytes, order.packed(), key=f"hdpm-order{topic}")
        joint = order.header.settings.detector.joint
        parts = min(math.ceil(len(order.data.records) / _FEWEST_IMAGES_IN_A_PART), _MOST_PARTS) * joint
        self._feature_workers: set[str] = set()
        self._parts: list[Future] = [
            client.submit(
                features_on_worker,
                *(program, packed, groups[0], part, parts),
                key=f"hdpm-features{topic}-{part}",
                # Preferably where it went last time, and is in the cache. Idle workers still take it over.
                workers=workers[part % len(workers)] if workers else None,
                allow_other_workers=bool(workers),
            )
            for part in range(parts)
        ]
        self._futures: dict[ClassGroup, Future] = {
            group: client.submit(
                train_on_worker,
                *(program, packed, group, *self._parts),
                key=f"hdpm-class{topic}-{place}",
                priority=-place,
            )
            for place, group in enumerate(groups)
        }

    def result_of(self, group: ClassGroup) -> FitState:
        while not self._futures[group].done():
            self._monitor.check()
            time.sleep(_POLL_SECONDS)
            self._relay_messages()
        self._conclude(group)
        del self._futures[group]
        return read_result(self._order, group)

    def _relay_messages(self) -> None:
        while self._messages:
            message = self._messages.popleft()
            if "notice" in message:
                self._monitor.report(Notice(message["notice"]))
            elif "helping" in message:
                if message["helping"] not in self._feature_workers:
                    self._feature_workers.add(message["helping"])
                    self._monitor.report(Notice(f"The worker {message['helping']} is computing features."))
            else:
                self._shares |= dict.fromkeys(message["classes"], message["done"])
        for group, future in self._futures.items():
            if future.done():
                self._shares |= dict.fromkeys(group, 1.0)
                if future.status != "finished":
                    with suppress(Untrainable):  # that waits its turn, but other failures end the run now
                        self._conclude(group)
        if self._parts:
            done, total = sum(part.done() for part in self._parts), len(self._parts)
            self._monitor.report(Progress("Computing features on the cluster", done, total))
            if done < total:
                return
            self._parts = []
        share = sum(self._shares.values()) / len(self._shares)
        self._monitor.report(Progress("Training on the cluster", int(share * _STEPS), _STEPS))

    def _conclude(self, group: ClassGroup) -> None:
        """Raises whatever ended the group's task."""
        from distributed import KilledWorker

        future = self._futures[group]
        try:
            if future.status in ("error", "cancelled"):
                future.result()
        except KilledWorker as error:
            raise HdpmError(
                f"Workers keep dying as they train {some([repr(name) for name in group])}, "
                f"perhaps for want of memory. {_KEPT}"
            ) from error
        except CancelledError as error:
            raise HdpmError(f"The scheduler has gone, or has dropped the work. {_KEPT}") from error
