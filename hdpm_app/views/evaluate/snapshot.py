"""What every part of the page is given, and how a part asks for examples to be shown."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from hdpm_core.evaluation.assessment import Comparison, Evaluation
from hdpm_core.evaluation.diagnosis import Diagnosis, Examples
from hdpm_core.evaluation.learning_curve import LearningCurve
from hdpm_core.evaluation.recall_groups import Leaves


@dataclass(frozen=True)
class Snapshot:
    evaluation: Evaluation
    diagnosis: Diagnosis
    class_name: str | None  # the one that is chosen; None for all
    comparison: Comparison | None
    leaves: Leaves
    curves: Mapping[str | None, LearningCurve]

    @property
    def subject(self) -> str:
        return "all classes" if self.class_name is None else self.class_name


class Selection(NamedTuple):
    """Some examples. They are picked anew whenever the labels or the thresholds change."""

    title: str
    pick: Callable[[Snapshot], Examples]
