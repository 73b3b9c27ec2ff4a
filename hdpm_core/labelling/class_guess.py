"""The class that a model takes a new box for, so that the user need not choose one."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

from hdpm_core.backbones.store import Store
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.model.model import DetectOptions, Model


class ClassGuesser:
    """For one image. Making it is slow, and a guess takes about a millisecond."""

    def __init__(self, classifier: Callable[[Box], list[float]], class_names: Sequence[str]) -> None:
        self._logits, self._names = lru_cache(32)(classifier), class_names  # every repaint asks
        self._logits(Box(0, 0, 1, 1))  # the first call may load a kernel

    @staticmethod
    def of(model: Model, image: ImageRecord, store: Store) -> "ClassGuesser | None":
        classifier = model.box_classifier(image.read(), DetectOptions(store=store))
        return ClassGuesser(classifier, model.class_names) if classifier else None

    def guess(self, box: Box, names: Mapping[str, str]) -> str | None:
        """`names` has the dataset's name for each of the model's classes that may be guessed."""
        logits = zip(self._logits(box), self._names, strict=True)
        return max(((logit, names[name]) for logit, name in logits if name in names), default=(0, None))[1]
