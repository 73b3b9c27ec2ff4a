"""The images to be labelled, as the user goes through them: those on show, and the unfinished ones."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from hdpm_core.data.dataset import Dataset, ImageRecord

_NEARBY = 40  # unfinished images, from which the next is chosen


class Pool:
    dataset: Dataset  # from the first `see` on

    def __init__(self) -> None:
        self.is_open = False
        self.class_names: Sequence[str] = ()
        self.on_show: dict[str, ImageRecord] = {}  # as the user found them
        self.skipped: set[str] = set()  # visited, or unreadable
        self._order: Sequence[str] = ()
        self._last_shown = ""
        self._nearby: list[str] = []

    def see(
        self, dataset: Dataset, class_names: Sequence[str], order: Sequence[str], on_show: Sequence[str]
    ) -> None:
        moved = list(on_show) != list(self.on_show)
        reopened = not self.is_open or dataset.natural_order is not self.dataset.natural_order
        if moved or order is not self._order or class_names != self.class_names or reopened:
            self._nearby = []
        if moved:
            self.on_show = {name: dataset.image(name) for name in on_show}
        if on_show:
            self._last_shown = on_show[0]
            self.skipped.update(on_show)
        self.dataset, self.class_names, self._order, self.is_open = dataset, list(class_names), order, True

    def is_finished(self, image: ImageRecord) -> bool:
        if image.labelled and not image.started_classes:
            return True
        return bool(self.class_names) and all(map(image.is_complete_for, self.class_names))

    def unfinished(self) -> Iterator[ImageRecord]:
        """Those after the images on show come first, and then those before them."""
        dataset, order = self.dataset, self._order
        start = order.index(self._last_shown) if self._last_shown in order else 0
        names = chain(islice(order, start, None), islice(order, start))
        images = (dataset.image(name) for name in names if name not in self.on_show and name in dataset)
        return (image for image in images if not self.is_finished(image))

    def nearby(self) -> list[ImageRecord]:
        """The first of the `unfinished`."""
        images = [image for image in map(self.dataset.image, self._nearby) if not self.is_finished(image)]
        if not images:
            images = list(islice(self.unfinished(), _NEARBY))
            self._nearby = [image.name for image in images]
        return images
