"""The live model's latest boxes in each image, and which images to search next."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from hdpm_core.backbones.weights import SAM
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.workers import thread_count
from hdpm_core.data.boxes import Box
from hdpm_core.data.editing.proposals import Proposal, renamed, takes_proposals
from hdpm_core.labelling.live_model import LiveModel, Step
from hdpm_core.labelling.pool import Pool
from hdpm_core.labelling.searching import ImageProposals, Searcher

_MOST_SEARCHED = 500  # of the nearest unfinished images, when all are wanted
_SEARCHED_AGAIN = 4  # after an update, for each image on show, so that the processor soon rests


class _Search(NamedTuple):
    version: int  # of the model
    is_refined: bool
    is_final: bool  # its boxes are tightened, or were never going to be


class Predictions:
    """A *refined* search also tightens the boxes, and prepares the guess of a new box's class.

    An image on show gets its boxes once. Later models never replace them while it stays on show, so that the
    user accepts what they have looked at. Test images are not searched.
    """

    def __init__(self, pool: Pool, live: LiveModel) -> None:
        self.by_image: dict[str, tuple[Proposal, ...]] = {}  # the likeliest first
        self.searches_all = False  # every unfinished image is wanted, and from the latest model
        self._pool, self._live, self._searcher = pool, live, Searcher()
        self._searches: dict[str, _Search] = {}
        self._version = self._searched_again = 0
        self._only_fills_cache = True

    def rename(self, old: str, new: str) -> None:
        self.by_image = {image: renamed(found, old, new) for image, found in self.by_image.items()}

    def of(self, name: str) -> tuple[Proposal, ...]:
        """An image on show has none until they are final."""
        return self.by_image.get(name, ()) if name not in self._pool.on_show or self.is_held(name) else ()

    def is_held(self, name: str) -> bool:
        """Whether the image is on show, with the boxes that it will keep."""
        return name in self._pool.on_show and name in self._searches and self._searches[name].is_final

    def is_awaited(self, name: str) -> bool:
        """Whether the image is on show, and its boxes are still to come."""
        return name in self._pool.on_show and self._is_wanted(name) and not self.is_held(name)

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

    def search_on_show(self) -> Step | None:
        names = [
            name
            for name in filter(self._is_wanted, self._pool.on_show)
            if not self.is_held(name) or (self._guesses and name not in self._searcher.guessers)
        ]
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
        search = self._searches.get(name)
        return search is not None and search.version == self._version and search.is_refined >= refined

    def _is_wanted(self, name: str) -> bool:
        image = self._pool.dataset.image(name)
        return self._live.can_propose and takes_proposals(image) and not self._pool.is_finished(image)

    def _queues(self, next_images: Callable[[int], list[str]]) -> Iterator[tuple[Iterable[str], bool]]:
        """The most urgent first, each with whether its search is refined."""
        if self.searches_all:
            every = (i.name for i in islice(filter(takes_proposals, self._pool.unfinished()), _MOST_SEARCHED))
            yield (name for name in every if not self._is_current(name, refined=True)), True
            return
        nearby, shown = (
            [image.name for image in self._pool.nearby() if takes_proposals(image)],
            len(self._pool.on_show),
        )
        yield (name for name in nearby if name not in self._searches), False
        stale = [name for name in nearby if not self._is_current(name)]
        stale.sort(key=lambda name: self._searches[name].version)
        yield stale[: max(_SEARCHED_AGAIN * shown - self._searched_again, 0)], False
        if self._live.can_propose:  # last, since each search may change which images come next
            following = filter(self._is_wanted, next_images(shown))
            yield (name for name in following if not self._is_current(name, refined=True)), True

    def _search(self, names: Sequence[str], *, refined: bool) -> Step:
        live, model, version = self._live, self._live.model, self._version
        assert model is not None
        images = list(map(self._pool.dataset.image, names))
        guesses = refined and self._guesses
        needs_tightening = live.can_propose and not live.is_trained and SAM.ready
        tightens = refined and needs_tightening and not all(map(self.is_held, names))

        def work(monitor: Monitor) -> list[ImageProposals]:
            found = self._searcher.search(model, images, live.store(), monitor)
            if guesses:
                self._searcher.prepare_guesses(model, images, live.store(), monitor)
            return self._searcher.tightened(images, found, monitor) if tightens else found

        def take(found: list[ImageProposals]) -> None:
            for name, proposals in zip(names, found, strict=True):
                if version != live.version or self.is_held(name):
                    continue
                if proposals is None:
                    self._pool.skipped.add(name)  # the canvas says why
                self.by_image[name] = tuple(
                    replace(proposal, class_name=live.class_map[proposal.class_name])
                    for proposal in proposals or ()
                    if proposal.class_name in live.class_map
                )
                self._searched_again += name in self._searches and not refined
                self._searches[name] = _Search(version, refined, is_final=refined or not needs_tightening)

        return Step(work, take)
