"""How far a run has come as a whole. The two-stage detector trains all its classes together, in stages."""

from collections.abc import Iterator
from dataclasses import dataclass

from hdpm_core.base.events import Event, Progress
from hdpm_core.base.settings import Settings
from hdpm_core.hierarchy.events import ClassSkipped, SelectionMade, TreeEvent, TreeStarted

FEATURES = "Computing features"
FOLDS = "Cross-validating the box head"
BOX_HEAD = "Training the box head"
TREES = "Growing the trees"
# Their usual shares of the time, with no features cached.
_SHARES = {FEATURES: 0.6, FOLDS: 0.15, TREES: 0.05, BOX_HEAD: 0.2}


@dataclass(frozen=True)
class RunProgress(Event):
    done: float  # estimated share of a two-stage run that is finished, 0 to 1; it never falls


@dataclass(frozen=True)
class ModelSaved(Event):
    """The run's folder holds a model of these classes. It may be only a first one."""

    class_names: tuple[str, ...]


def kept_on_stopping(settings: Settings) -> str:
    return f"The {'computed features' if settings.strategy == 'two_stage' else 'finished nodes'} are kept."


class StageTracker:
    def __init__(self) -> None:
        self._stages = dict.fromkeys(_SHARES, 0.0)
        self._selected: dict[str, bool] = {}  # by class

    def after(self, event: Event) -> Iterator[Event]:
        """What follows from a two-stage fit's event: the progress of the trees, and that of the run."""
        if isinstance(event, ClassSkipped):
            self._selected.pop(event.class_name, None)
        elif isinstance(event, TreeEvent):
            name = event.tree.class_name
            self._selected[name] = self._selected.get(name, False) or isinstance(event, SelectionMade)
            if not isinstance(event, TreeStarted):
                event = Progress(TREES, sum(self._selected.values()), len(self._selected))
                yield event
        if isinstance(event, Progress) and event.task in _SHARES:
            self._stages[event.task] = max(self._stages[event.task], event.done / max(event.total, 1))
            yield RunProgress(sum(_SHARES[task] * done for task, done in self._stages.items()))
