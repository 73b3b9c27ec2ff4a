"""Where a run in training has got to, and how long it will yet take."""

import time
from dataclasses import dataclass, field

from hdpm_app.state.jobs import Job
from hdpm_core.base.events import Progress
from hdpm_core.hierarchy.events import NodeDone, NodeStarted, RoundDone, TreeEvent, TreeStarted
from hdpm_core.hierarchy.tree import ROOT_ID

_LEAST_SHARE_TO_ESTIMATE = 0.03


@dataclass
class Live:
    """What is known only while a run trains."""

    job: Job
    again: bool  # it started from an earlier run, after corrections
    task: Progress | None = None
    class_name: str = ""  # in training now. All below is about this class
    done: float = 0.0
    start: tuple[float, float] | None = None  # the time and `done` when the first round was over
    finish: float | None = None  # the time at which it is expected to end
    node_id: str | None = None  # in training now
    last_node_id: str = ROOT_ID
    last_round: RoundDone | None = None  # of `node_id`
    news: list[str] = field(default_factory=list)  # the notices since the last node was done

    @property
    def node_share(self) -> float:
        return self.last_round.round / self.last_round.rounds if self.last_round else 0.0

    def seconds_left(self) -> float | None:
        return None if self.finish is None else max(0.0, self.finish - time.monotonic())

    def advance(self, event: TreeEvent) -> None:
        now, self.task, self.class_name = time.monotonic(), None, event.tree.class_name
        self.node_id = event.node_id if isinstance(event, NodeStarted | RoundDone) else None
        self.last_node_id = self.node_id or self.last_node_id
        self.last_round = event if isinstance(event, RoundDone) else None
        if isinstance(event, TreeStarted):
            self.start, self.finish, self.last_node_id = None, None, ROOT_ID
        elif isinstance(event, NodeDone):
            self.news.clear()
        elif isinstance(event, RoundDone) and self.start is None:
            self.start = now, event.done  # leaves compiling and resumed nodes out of the pace
        if self.start and event.done > max(self.done, self.start[1] + _LEAST_SHARE_TO_ESTIMATE):
            self.finish = now + (now - self.start[0]) * (1 - event.done) / (event.done - self.start[1])
        self.done = event.done
