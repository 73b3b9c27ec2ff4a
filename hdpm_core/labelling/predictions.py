"""The live model's latest boxes in each image, and which images to search next."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from hdpm_core.backbones.weights import SAM
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.workers import thread_count
from hdpm_core.data.boxes import Box
from hdpm_core.data.editing.proposals import Proposal, renamed
from hdpm_core.labelling.live_model import LiveModel, Step
from hdpm_core.labelling.pool import Pool
from hdpm_core.labelling.searching import ImageProposals, Searcher

_MOST_SEARCHED = 500  # of the nearest unfinished images, when all are wanted
_SEARCHED_AGAIN = 4  # after an update, for each image on show, so that the processor soon rests


class Predictions:
    """A *refined* search also tightens the boxes, and prepares the guess of a new box's class."""

    def __init__(self, pool: Pool, live: LiveModel) -> None:
        self.by_image: dict[str, tuple[Proposal, ...]] = {}  # the likeliest first
        self.searches_all = False  # every unfinished image is wanted, and from the latest model
        self._pool, self._live, self._searcher = pool, live, Searcher()
        self._searches: dict[str, tuple[int, bool]] = {}  # the model's version, and whether it was refined
        self._version = self._searched_again = 0
        self._only_fills_cache = True

    def rename(self, old: str, new: str) -> None:
        self.by_image = {image: renamed(found, old, new) for image, found in self.by_image.items()}

    def guess_class(self, image: str, box: Box) -> str | None:
        """Of a new box in an image on show, if the model has looked at that and knows several classes."""
        guesser, class_map = self._searcher.guessers.get(image), self._live.class_map
        return guesser.guess(box, class_map) if guesser and len(class_map) > 1 else None

    def follow_model(self) -> None:
        if self._version != self._live.version:
            if self._only_fills_cache:
                self.by_image, self._searches = {}, {}
            self._version, self._searched_again = self._live.version, 0
        self._only_fills_cache = not self._live.can_propose

    def search_on_show(self, *, only_new: bool) -> Step | None:
        names = [name for name in self._pool.on_show if self._wants_search(name)]
        names = [name for name in names if not (only_new and name in self._searches)]
        return self._search(names, refined=True) if names else None

    def search_ahead(self, next_images: Callable[[int], list[str]]) -> Step | None:
        for images, refined in self._queues(next_images):
            if names := list(islice(images, thread_count())):
                return self._search(names, refined=refined)
        return None

    @property
    def _guesses(self) -> bool:
        """The grid has no new boxes, and too many images to keep their maps."""
        return len(self._live.class_map) > 1 and not self.searches_all

    def _is_current(self, name: str, *, refined: bool = False) -> bool:
        return self._searches.get(name, (-1, False)) >= (self._version, refined)

    def _wants_search(self, name: str) -> bool:
        pool = self._pool
        if not self._live.can_propose or pool.is_finished(pool.dataset.image(name)) or self._is_held(name):
            return False
        lacks_guesser = self._guesses and name not in self._searcher.guessers
        return lacks_guesser or not self._is_current(name, refined=True)

    def _is_held(self, name: str) -> bool:
        """Once the user has begun on what is on show, its proposals stay."""
        return name in self._pool.on_show and name in self._searches and self._pool.has_begun()

    def _queues(self, next_images: Callable[[int], list[str]]) -> Iterator[tuple[Iterable[str], bool]]:
        """The most urgent first, each with whether its search is refined."""
        if self.searches_all:
            every = (image.name for image in islice(self._pool.unfinished(), _MOST_SEARCHED))
            yield (name for name in every if not self._is_current(name, refined=True)), True
            return
        nearby, shown = [image.name for image in self._pool.nearby()], len(self._pool.on_show)
        yield (name for name in nearby if name not in self._searches), False
        stale = [name for name in nearby if not self._is_current(name)]
        stale.sort(key=lambda name: self._searches[name][0])
        yield stale[: max(_SEARCHED_AGAIN * shown - self._searched_again, 0)], False
        if self._live.can_propose:  # last, since each search may change which images come next
            yield (name for name in next_images(shown) if not self._is_current(name, refined=True)), True

    def _search(self, names: Sequence[str], *, refined: bool) -> Step:
        live, model, version = self._live, self._live.model, self._version
        assert model is not None
        images = list(map(self._pool.dataset.image, names))
        guesses = refined and self._guesses
        tightens = refined and live.can_propose and not live.is_trained and SAM.ready

        def work(monitor: Monitor) -> list[ImageProposals]:
            found = self._searcher.search(model, images, live.store(), monitor)
            if guesses:
                self._searcher.prepare_guesses(model, images, live.store(), monitor)
            return self._searcher.tightened(images, found, monitor) if tightens else found

        def take(found: list[ImageProposals]) -> None:
            for name, proposals in zip(names, found, strict=True):
                if version != live.version or self._is_held(name):
                    continue
                if proposals is None:
                    self._pool.passed_over.add(name)  # the canvas says why
                self.by_image[name] = tuple(
                    replace(each, class_name=live.class_map[each.class_name])
                    for each in proposals or ()
                    if each.class_name in live.class_map
                )
                self._searched_again += name in self._searches and not refined
                self._searches[name] = version, refined

        return Step(work, take)
