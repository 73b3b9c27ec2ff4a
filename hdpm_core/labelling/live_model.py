"""The model that learns while the user labels: when an update is due, and what it is trained on."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from hdpm_core.backbones.store import Store
from hdpm_core.backbones.weights import missing
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.classes import class_key
from hdpm_core.data.dataset import Dataset, ImageRecord
from hdpm_core.data.editing.proposals import Proposal
from hdpm_core.data.editing.verdicts import Labelling
from hdpm_core.labelling.active_learning import USUAL_THRESHOLD, break_even, sample_training_images
from hdpm_core.labelling.pool import Pool
from hdpm_core.model.model import Model
from hdpm_core.model.settings import Settings

if TYPE_CHECKING:
    from hdpm_core.model.fitting import FitState

_FROZEN_IMAGES = 200  # a model that was trained on so many is used as it is
_CALIBRATION_IMAGES = 8  # the latest finished ones, by which the threshold is set


class Step(NamedTuple):
    """Slow `work` that may run on any thread, and what takes its result on the caller's."""

    work: Callable[[Monitor], Any]
    take: Callable[[Any], None]
    is_update: bool = False


class LiveModel:
    """It learns from images of every split. It is never stored or scored, so nothing leaks."""

    def __init__(self, pool: Pool) -> None:
        self.model: Model | None = None
        self.version = 0  # counts the models
        self.class_map: dict[str, str] = {}  # the dataset's name for each class that the model may propose
        self.threshold = USUAL_THRESHOLD
        self.is_trained = False  # the model is one that the user has trained or opened
        self.images_seen = 0
        self.problem = ""  # why the last update failed
        self.learnt: dict[str, ImageRecord] = {}  # as at the last update, in the order of their changes
        self._pool = pool
        self._frozen_until = 0.0  # labelled images, below which no update would better a trained model
        self._state: FitState | None = None
        self._store: Store | None = None
        self._changed: tuple[Dataset, list[ImageRecord]] | None = None

    @property
    def can_learn(self) -> bool:
        return not missing(Settings().weights)

    @property
    def can_propose(self) -> bool:
        return bool(self.class_map)

    def store(self) -> Store:
        """The feature cache. Opening it is slow, so ask from a step's `work`."""
        if self._store is None or self._store.overflowed:
            self._store = Store()
        return self._store

    def adopt(self, model: Model, images_seen: int = 0) -> bool:
        """Go on from a trained model. False if it has none of the classes."""
        known = {class_key(name): name for name in self._pool.class_names}
        class_map = {name: known[class_key(name)] for name in model.class_names if class_key(name) in known}
        if not class_map:
            return False
        self.model, self.class_map, self.version = model, class_map, self.version + 1
        starts_afresh = model.weights and model.weights != Settings.live().weights  # as from a tuned network
        self._frozen_until = (
            math.inf if images_seen >= _FROZEN_IMAGES else 2 * images_seen * bool(starts_afresh)
        )
        self.is_trained, self._state, self._changed = True, None, None
        if model.calibrated:
            self.threshold = sum(map(model.threshold, class_map)) / len(class_map)
        self.learnt = self._annotated() if self._knows_every_class() else {}
        return True

    def rename(self, old: str, new: str) -> None:
        names = ((model_name, new if name == old else name) for model_name, name in self.class_map.items())
        self.class_map = {model_name: name for model_name, name in names if name}

    def is_behind(self) -> bool:
        """An image on show counts once it is complete, so that not every box sets off an update.

        The very first box does, though. That gives the scale at which the next images' features are wanted.
        """
        if self.is_trained and len(self._annotated()) < self._frozen_until and self._knows_every_class():
            return False
        is_due = any(
            (shown := self._pool.on_show.get(image.name)) is None
            or (self.model is None and not self.learnt)
            or image.complete_for != self.learnt.get(image.name, shown).complete_for
            for image in self._changed_images()
        )
        return is_due and self.can_learn

    def update(self, proposed: Mapping[str, Sequence[Proposal]]) -> Step:
        """How the boxes that were `proposed` in each image fared sets the new threshold."""
        now, changed = self._annotated(), dict.fromkeys(image.name for image in self._changed_images())
        in_order = [*(name for name in self.learnt if name not in changed), *changed]
        learnt = {name: now[name] for name in in_order if name in now}
        answered = [(i, proposed[name]) for name, i in learnt.items() if name in proposed and i.checked]
        state, model, version = self._state, self.model, self.version

        def work(monitor: Monitor) -> "tuple[FitState, list[ImageRecord], float] | HdpmError":
            from hdpm_core.labelling.live_fit import fit_live, tokens_per_image

            images = sample_training_images(list(learnt.values()), tokens_per_image(model), seed=version)
            try:
                fitted = fit_live(images, model, state, self.store(), monitor)
            except HdpmError as error:
                return error
            return fitted, images, break_even(answered[-_CALIBRATION_IMAGES:])

        def take(result: "tuple[FitState, list[ImageRecord], float] | HdpmError") -> None:
            if model is not self.model:
                return  # a trained one has come meanwhile
            self.learnt, self._changed, self.problem = learnt, None, ""
            if isinstance(result, HdpmError):
                self.problem = str(result)
                return
            self._state, images, self.threshold = result
            self.is_trained, self.images_seen = False, min(len(learnt), self.images_seen + len(images))
            if (fitted := self._state.model) is not None:
                # Until a class has seen some background, it finds itself everywhere.
                sound = (n for n in fitted.class_names if any(image.is_complete_for(n) for image in images))
                self.class_map = {name: name for name in sound if name in self._pool.class_names}
                self.model, self.version = fitted, self.version + 1

        return Step(work, take, is_update=True)

    def _annotated(self) -> dict[str, ImageRecord]:
        images = self._pool.dataset.images
        return {i.name: i for i in images if i.split and (i.labels or i.checked or i.dismissed)}

    def _changed_images(self) -> list[ImageRecord]:
        """Since the last update. An image that has lost all its annotations is among them."""
        dataset = self._pool.dataset
        if self._changed is None or self._changed[0] is not dataset:
            now = self._annotated()
            emptied = [dataset.image(name) for name in self.learnt.keys() - now.keys() if name in dataset]
            edited = [
                image
                for name, image in now.items()
                if (was := self.learnt.get(name)) is not image
                and (was is None or Labelling.of(was) != Labelling.of(image))
            ]
            self._changed = dataset, emptied + edited
        return self._changed[1]

    def _knows_every_class(self) -> bool:
        return self._pool.dataset.class_counts().keys() <= set(self.class_map.values())
