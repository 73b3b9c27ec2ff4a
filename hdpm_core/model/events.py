"""What training reports. Each `TreeEvent` carries the whole tree as it then stands."""

from collections.abc import Mapping
from dataclasses import dataclass

from hdpm_core.base.events import Event, Notice
from hdpm_core.model.tree import Tree


@dataclass(frozen=True)
class ClassSkipped(Notice):
    """A class cannot be trained, and the run goes on without it."""

    class_name: str
    reason: str

    @staticmethod
    def of(class_name: str, reason: str) -> "ClassSkipped":
        return ClassSkipped(f"{reason} The run goes on without it.", class_name, reason)


@dataclass(frozen=True)
class TreeEvent(Event):
    tree: Tree
    done: float  # estimated share of this class's work that is finished, 0 to 1; it never falls


@dataclass(frozen=True)
class TreeStarted(TreeEvent):
    """The samples are known, and the tree holds its untrained root or what an earlier run grew."""


@dataclass(frozen=True)
class NodeStarted(TreeEvent):
    node_id: str


@dataclass(frozen=True)
class RoundDone(TreeEvent):
    node_id: str
    stage: str  # in the user's words
    round: int  # from 1
    rounds: int
    objective: float  # of the SVM; comparable between the rounds of one stage


@dataclass(frozen=True)
class NodeDone(TreeEvent):
    node_id: str


@dataclass(frozen=True)
class SplitMade(TreeEvent):
    """The node's children have joined the tree."""

    node_id: str


@dataclass(frozen=True)
class SelectionMade(TreeEvent):
    """`tree.selection` is set. Only the refit of the selected nodes remains."""


@dataclass(frozen=True)
class RunProgress(Event):
    done: float  # estimated share of a joint fit that is finished, 0 to 1


@dataclass(frozen=True)
class ModelSaved(Event):
    """The run's folder holds a model of these classes. It may be only a first one."""

    class_names: tuple[str, ...]


@dataclass(frozen=True)
class LossReport(Event):
    """A network's losses, as means over its steps since the last report."""

    task: str  # as in `Progress`
    network: str
    step: int
    steps: int
    losses: Mapping[str, float]  # by name; training minimises their sum
