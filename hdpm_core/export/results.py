"""What is to be exported, and the names that its images get."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hdpm_core.data.folders import folded, shared_start
from hdpm_core.model.inference import Prediction
from hdpm_core.ops.detections import Detection, Detections


@dataclass(frozen=True)
class Results:
    predictions: Sequence[Prediction[Detections]]
    thresholds: dict[str, float]  # for every class of the model, in its order
    calibrated: bool
    colours: Mapping[str, str] | None = None  # by class; the window's, which also suit the dataset's classes

    @property
    def count(self) -> int:
        return sum(int(prediction.detections.reach(self.thresholds).sum()) for prediction in self.predictions)

    def of(self, prediction: Prediction[Detections]) -> list[Detection]:
        return prediction.detections.above(self.thresholds).to_list()


def image_names(paths: Sequence[Path]) -> list[str]:
    """Stems. Where those clash, with the folders that tell them apart, such as "monday_001"."""
    counts = Counter(folded(path.stem) for path in paths)
    folders = {path: path.absolute().parent.parts for path in paths if counts[folded(path.stem)] > 1}
    shared = shared_start(*folders.values())
    return ["_".join([*folders.get(path, ())[shared:], path.stem]) for path in paths]
