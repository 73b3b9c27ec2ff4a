"""The table of classes, which the window, the command line and the report all show."""

from typing import NamedTuple

from hdpm_core.evaluation.assessment import Evaluation
from hdpm_core.evaluation.diagnosis import Diagnosis
from hdpm_core.metrics.calibration import score_text

HEADINGS = ("Boxes", "AP50", "AP50:95", "Precision", "Recall", "Threshold")


class Row(NamedTuple):
    boxes: int
    ap50: float
    ap50_95: float
    precision: float | None  # None without detections
    recall: float
    threshold: float | None  # None for all classes

    @staticmethod
    def of(evaluation: Evaluation, diagnosis: Diagnosis, class_name: str | None) -> "Row":
        """For one class, or the means over all."""
        if class_name is None:
            aps, threshold = evaluation.mean_aps, None
        else:
            accuracy = evaluation.classes[class_name].accuracy
            aps, threshold = (accuracy.ap50, accuracy.ap50_95), diagnosis.thresholds[class_name]
        rates = diagnosis.precision(class_name), diagnosis.recall(class_name)
        return Row(diagnosis.boxes(class_name), *aps, *rates, threshold)

    def texts(self, calibrated: bool) -> list[str]:
        return [
            f"{self.boxes:,}",
            f"{self.ap50:.1f}",
            f"{self.ap50_95:.1f}",
            "–" if self.precision is None else f"{self.precision:.0%}",
            f"{self.recall:.0%}",
            "" if self.threshold is None else score_text(self.threshold, calibrated),
        ]
