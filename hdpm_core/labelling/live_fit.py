"""One short fit of the live model. Training code is slow to import, so only an update imports this."""

from collections.abc import Sequence

from hdpm_core.backbones.store import Store
from hdpm_core.backbones.vit import PATCH
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.model.fitting import FitState, TrainingData
from hdpm_core.model.model import Model
from hdpm_core.model.settings import Settings
from hdpm_core.runs.fit import fit

_USUAL_TOKENS = 1200  # of an image, until a model has chosen its scale


def tokens_per_image(model: Model | None) -> float:
    return (model.input_side / PATCH) ** 2 if model and model.input_side else _USUAL_TOKENS


def fit_live(
    images: Sequence[ImageRecord], model: Model | None, state: FitState | None, store: Store, monitor: Monitor
) -> FitState:
    """Warm-started from the `state` of the last update, or else from a trained `model`."""
    labels = (label for image in images for label in image.labels if label.usable and not label.ignored)
    if not (names := sorted({label.class_name for label in labels})):
        raise HdpmError("There is no box to learn from yet.")
    data = TrainingData.of(images, names, monitor)
    return fit(
        data,
        Settings.live(),
        monitor,
        store=store,
        warm_start=state or FitState(model),
        skip_untrainable=True,
    )
