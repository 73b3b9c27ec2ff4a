"""A model that learns while the user labels, and proposes the boxes of the images that are left.

It starts no thread. Its driver tells it what the user sees, asks for the `next_step`, runs that step's slow
`work` wherever it likes, and hands the result to `take`. docs/labelling.md gives the method.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import replace
from heapq import nlargest
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple

from hdpm_core.base.errors import HdpmError
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.settings import LIVE
from hdpm_core.base.workers import thread_count
from hdpm_core.data.boxes import Box
from hdpm_core.data.classes import class_key
from hdpm_core.data.dataset import Dataset, ImageRecord
from hdpm_core.data.editing.proposals import Proposal, renamed
from hdpm_core.data.editing.verdicts import Labelling
from hdpm_core.detector.model import Model
from hdpm_core.features.backbones import TWO_STAGE_WEIGHTS
from hdpm_core.features.cache_space import cache_limit
from hdpm_core.features.store import Store
from hdpm_core.features.weights import SAM, missing
from hdpm_core.labelling import active_learning as choices
from hdpm_core.labelling.searching import ImageProposals, Searcher

if TYPE_CHECKING:
    from hdpm_core.training.state import FitState

_NEARBY = 40  # unfinished images, from which the next is chosen
_MOST_SEARCHED = 500  # of the nearest unfinished images, when all are wanted
_SEARCHED_AGAIN = 4  # after an update, for each image on show, so that the processor soon rests
_USUAL_TOKENS = 1200  # of an image, until a model has chosen its scale
_EASY_IMAGES = 3  # so many are finished before the doubtful ones come
_SUPERIOR_IMAGES = 200  # a model that was trained on so many is used as it is
_JUDGED_IMAGES = 8  # the latest, by which the threshold is set


class Step(NamedTuple):
    work: Callable[[Monitor], Any]
    take: Callable[[Any], None]
    is_update: bool = False


class _Search(NamedTuple):
    version: int  # of the model
    proposals: tuple[Proposal, ...]
    is_close: bool  # its boxes are tightened, and new ones can be given a class


class Learner:
    """It learns from images of every split. Its model is never stored or scored, so nothing leaks."""

    def __init__(self) -> None:
        self.model: Model | None = None
        self.is_trained = False  # the model is one that the user has trained or opened
        self._is_superior = False  # and it has seen far more than an update can
        self.lesson_count = 0  # the images that the model has learnt from
        self.problem = ""  # why the last update failed
        self.searches_all = False  # every unfinished image is wanted, and from the latest model
        self.chosen_threshold: float | None = None
        self._own_threshold = choices.USUAL_THRESHOLD
        self._state: FitState | None = None
        self._version = self._searched_again = 0
        self._spelt: dict[str, str] = {}  # the dataset's name for each class that the model may propose
        self._searches: dict[str, _Search] = {}
        self._taught: dict[str, ImageRecord] = {}  # as at the last update, in the order of their changes
        self._store: Store | None = None
        self._dataset: Dataset | None = None
        self._class_names: Sequence[str] = ()
        self._order: Sequence[str] = ()
        self._searcher = Searcher()
        self._on_show: dict[str, ImageRecord] = {}  # as the user found them
        self._last_shown = ""
        self._passed_over: set[str] = set()  # visited, or unreadable
        self._changed: list[ImageRecord] | None = None
        self._nearby: list[str] | None = None

    @property
    def can_learn(self) -> bool:
        return not missing(TWO_STAGE_WEIGHTS)

    @property
    def can_propose(self) -> bool:
        return bool(self._spelt)

    @property
    def threshold(self) -> float:
        return self._own_threshold if self.chosen_threshold is None else self.chosen_threshold

    def see(
        self, dataset: Dataset, class_names: Sequence[str], order: Sequence[str], on_show: Sequence[str]
    ) -> None:
        """`order` has the images that the user is going through, and `on_show` one or a sheet of them."""
        moved = list(on_show) != list(self._on_show)
        reopened = self._dataset is None or dataset.natural_order is not self._dataset.natural_order
        if moved or order is not self._order or class_names != self._class_names or reopened:
            self._nearby = None
        if moved or dataset is not self._dataset:
            self._changed = None
        if moved:
            self._on_show = {name: dataset.image(name) for name in on_show}
        if on_show:
            self._last_shown = on_show[0]
            self._passed_over.update(on_show)
        self._dataset, self._class_names, self._order = dataset, list(class_names), order

    def adopt(self, model: Model, images_seen: int = 0) -> bool:
        """Go on from a trained model. False if it has none of the classes."""
        known = {class_key(name): name for name in self._class_names}
        spelt = {name: known[class_key(name)] for name in model.class_names if class_key(name) in known}
        if not spelt or self._dataset is None:
            return False
        self._take_model(model, spelt)
        self._is_superior = images_seen >= _SUPERIOR_IMAGES
        self.is_trained, self._state, self._changed = True, None, None
        if model.calibrated:
            self._own_threshold = sum(map(model.threshold, spelt)) / len(spelt)
        self._taught = {image.name: image for image in self._lessons()} if self._knows_every_class() else {}
        return True

    def rename(self, old: str, new: str) -> None:
        """Or accepting a proposal would bring the old name back. With no `new` name, the class is gone."""
        self._spelt = {own: name for own, was in self._spelt.items() if (name := new if was == old else was)}
        self._searches = {
            image: search._replace(proposals=renamed(search.proposals, old, new))
            for image, search in self._searches.items()
        }

    def proposals(self, image: ImageRecord) -> list[Proposal]:
        """The likeliest first. Answered ones are among them, since undo may open them again."""
        found = self._searches[image.name].proposals if image.name in self._searches else ()
        return [
            each for each in self.worth_showing(found, image) if not image.is_complete_for(each.class_name)
        ]

    def worth_showing(self, found: Iterable[Proposal], image: ImageRecord) -> list[Proposal]:
        return [
            each for each in found if each.reaches(self.threshold) and not each.is_contradicted(image.labels)
        ]

    def guess_class(self, image: str, box: Box) -> str | None:
        """Of a new box in an image on show, if the model has looked at that and knows several classes."""
        guesser = self._searcher.guessers.get(image)
        return guesser.guess(box, self._spelt) if guesser and len(self._spelt) > 1 else None

    @property
    def searched(self) -> list[str]:
        return list(self._searches)

    def is_finished(self, image: ImageRecord) -> bool:
        if image.labelled and not image.started_classes:
            return True
        return bool(self._class_names) and all(map(image.is_complete_for, self._class_names))

    def next_images(self, count: int = 1, but: Container[str] = ()) -> list[str]:
        """After a few easy ones, those which will teach most. Without a model, they are simply the next."""
        if (dataset := self._dataset) is None:
            return []
        counts, finished = dataset.class_counts(), [each for each in self._taught.values() if each.checked]
        finished_groups = {image.group for image in finished}

        def worth(image: ImageRecord) -> tuple[bool, bool, bool, float]:
            search = self._searches.get(image.name)
            if search is None or not self.can_propose:
                value = 0.0
            elif len(finished) < _EASY_IMAGES:
                value = choices.ease(search.proposals)
            else:
                value = choices.doubt(search.proposals, counts)
            # What the user has passed over, or has finished before a class was added, can wait.
            waits = image.name in self._passed_over or image.checked
            return not waits, not (image.group and image.group in finished_groups), search is not None, value

        candidates = (image for image in self._candidates() if image.name not in but)
        return [image.name for image in nlargest(count, candidates, key=worth)]

    def next_step(self) -> Step | None:
        """The most urgent. It is to be taken before another is asked for."""
        if self._dataset is None:
            return None
        shown = list(filter(self._wants_search_on_show, self._on_show))
        if self._is_behind():  # the update would spoil a search, which is worth it only to fill the wait
            unsearched = [name for name in shown if name not in self._searches]
            return self._search(unsearched, closely=True) if unsearched else self._update()
        if shown:
            return self._search(shown, closely=True)
        if self.model is None:
            return None
        for images, closely in self._to_search():
            if names := list(islice(images, thread_count())):
                return self._search(names, closely=closely)
        return None

    def store(self) -> Store:
        """The feature cache. Opening it is slow, so ask from a step's `work`."""
        if self._store is None or self._store.overflowed:
            self._store = Store(cache_limit())
        return self._store

    # Learning

    def _lessons(self) -> Iterator[ImageRecord]:
        assert self._dataset is not None
        return (e for e in self._dataset.images if e.split and (e.labels or e.checked or e.dismissed))

    def _changed_lessons(self) -> list[ImageRecord]:
        """Since the last update. An image that no longer teaches anything is among them."""
        assert self._dataset is not None
        if self._changed is None:
            now = {image.name: image for image in self._lessons()}
            self._changed = [
                *(self._dataset.image(n) for n in self._taught.keys() - now.keys() if n in self._dataset),
                *(
                    image
                    for name, image in now.items()
                    if (was := self._taught.get(name)) is not image
                    and (was is None or Labelling.of(was) != Labelling.of(image))
                ),
            ]
        return self._changed

    def _is_behind(self) -> bool:
        """An image on show counts once it is complete, so that not every box sets off an update.

        The very first box does, though. That gives the scale at which the next images' features are wanted.
        """
        if self.is_trained and self._is_superior and self._knows_every_class():
            return False
        is_due = any(
            (shown := self._on_show.get(image.name)) is None
            or (self.model is None and not self._taught)
            or image.complete_for != self._taught.get(image.name, shown).complete_for
            for image in self._changed_lessons()
        )
        return is_due and self.can_learn

    def _knows_every_class(self) -> bool:
        return self._dataset is not None and self._dataset.class_counts().keys() <= set(self._spelt.values())

    def _update(self) -> Step:
        changed, now = self._changed_lessons(), {image.name: image for image in self._lessons()}
        fresh = dict.fromkeys(image.name for image in changed)
        in_order = [*(name for name in self._taught if name not in fresh), *fresh]
        taught = {name: now[name] for name in in_order if name in now}
        answered = [
            (image, self._searches[name].proposals)
            for name, image in taught.items()
            if name in self._searches and image.checked
        ][-_JUDGED_IMAGES:]
        state, model, version = self._state, self.model, self._version

        def work(monitor: Monitor) -> "tuple[FitState, list[ImageRecord], float] | HdpmError":
            from hdpm_core.detector.two_stage import TwoStageModel
            from hdpm_core.training.state import FitState

            tokens = model.scale.tokens if isinstance(model, TwoStageModel) else _USUAL_TOKENS
            lessons = choices.choose_lessons(list(taught.values()), tokens, seed=version)
            try:
                fitted = _fit(lessons, state or FitState(model), self.store(), monitor)
            except HdpmError as error:
                return error
            return fitted, lessons, choices.break_even(answered)

        def take(result: "tuple[FitState, list[ImageRecord], float] | HdpmError") -> None:
            if model is not self.model:
                return  # a trained one has come meanwhile
            self._taught, self._changed, self.problem = taught, None, ""
            if isinstance(result, HdpmError):
                self.problem = str(result)
                return
            self._state, lessons, self._own_threshold = result
            self.is_trained, self.lesson_count = False, min(len(taught), self.lesson_count + len(lessons))
            if (fitted := self._state.model) is not None:
                # Until a class has seen some background, it finds itself everywhere.
                sound = (n for n in fitted.class_names if any(e.is_complete_for(n) for e in lessons))
                self._take_model(fitted, {name: name for name in sound if name in self._class_names})

        return Step(work, take, is_update=True)

    def _take_model(self, model: Model, spelt: dict[str, str]) -> None:
        if not self.can_propose:
            self._searches.clear()  # they only filled the cache
        self.model, self._spelt = model, spelt
        self._version, self._searched_again = self._version + 1, 0

    # Searching

    def _unfinished(self) -> Iterator[ImageRecord]:
        """Those after the image on show come first, and then those before it."""
        dataset, order, shown = self._dataset, self._order, self._on_show
        assert dataset is not None
        start = order.index(self._last_shown) if self._last_shown in order else 0
        names = (
            name
            for name in chain(islice(order, start, None), islice(order, start))
            if name not in shown and name in dataset
        )
        return (image for image in map(dataset.image, names) if not self.is_finished(image))

    def _candidates(self) -> list[ImageRecord]:
        assert self._dataset is not None
        if self._nearby is not None:
            images = [each for each in map(self._dataset.image, self._nearby) if not self.is_finished(each)]
            if images:
                return images
        self._nearby = [image.name for image in islice(self._unfinished(), _NEARBY)]
        return list(map(self._dataset.image, self._nearby))

    def _is_current(self, name: str, *, closely: bool = False) -> bool:
        search = self._searches.get(name)
        return search is not None and search.version == self._version and search.is_close >= closely

    def _wants_search_on_show(self, name: str) -> bool:
        assert self._dataset is not None
        image = self._dataset.image(name)
        if not self.can_propose or self.is_finished(image) or self._is_being_answered(name):
            return False
        return not self._is_current(name, closely=True) or (
            self._guesses and name not in self._searcher.guessers
        )

    @property
    def _guesses(self) -> bool:
        """The grid has no new boxes, and too many images to keep their maps."""
        return len(self._spelt) > 1 and not self.searches_all

    def _is_being_answered(self, name: str) -> bool:
        """Once the user has begun on what is on show, its proposals stay."""
        dataset = self._dataset
        return (
            dataset is not None
            and name in self._on_show
            and name in self._searches
            and any(Labelling.of(dataset.image(e.name)) != Labelling.of(e) for e in self._on_show.values())
        )

    def _to_search(self) -> Iterator[tuple[Iterable[str], bool]]:
        """Groups of images, the most urgent first, each with whether to look closely."""
        if self.searches_all:
            every = (image.name for image in islice(self._unfinished(), _MOST_SEARCHED))
            yield (name for name in every if not self._is_current(name, closely=True)), True
            return
        nearby = [image.name for image in self._candidates()]
        yield (name for name in nearby if name not in self._searches), False
        stale = [name for name in nearby if not self._is_current(name)]
        allowance = max(_SEARCHED_AGAIN * len(self._on_show) - self._searched_again, 0)
        yield sorted(stale, key=lambda name: self._searches[name].version)[:allowance], False
        if self.can_propose:  # last, since each search may change which images come next
            following = self.next_images(len(self._on_show))
            yield (name for name in following if not self._is_current(name, closely=True)), True

    def _search(self, names: Sequence[str], *, closely: bool) -> Step:
        model, version = self.model, self._version
        assert model is not None and self._dataset is not None
        images = list(map(self._dataset.image, names))
        guesses = closely and self._guesses
        tightens = closely and self.can_propose and not self.is_trained and SAM.ready

        def work(monitor: Monitor) -> list[ImageProposals]:
            found = self._searcher.search(model, images, self.store(), monitor)
            if guesses:
                self._searcher.prepare_guesses(model, images, self.store(), monitor)
            return self._searcher.tightened(images, found, monitor) if tightens else found

        def take(found: list[ImageProposals]) -> None:
            if version != self._version:
                return
            for name, proposals in zip(names, found, strict=True):
                if self._is_being_answered(name):
                    continue
                if proposals is None:
                    self._passed_over.add(name)  # the canvas says why
                respelt = (
                    replace(each, class_name=self._spelt[each.class_name])
                    for each in proposals or ()
                    if each.class_name in self._spelt
                )
                self._searched_again += name in self._searches and not closely
                self._searches[name] = _Search(version, tuple(respelt), closely)

        return Step(work, take)


def _fit(lessons: Sequence[ImageRecord], earlier: "FitState", store: Store, monitor: Monitor) -> "FitState":
    from hdpm_core.training.fit import fit
    from hdpm_core.training.state import TrainingData

    labels = (label for image in lessons for label in image.labels if label.usable and not label.ignored)
    if not (names := sorted({label.class_name for label in labels})):
        raise HdpmError("There is no box to learn from yet.")
    data = TrainingData.of(lessons, names, monitor)
    return fit(data, LIVE, monitor, store=store, warm_start=earlier, skip_untrainable=True)
