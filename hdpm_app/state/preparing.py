"""Gets images ready for click-to-box in the background, and learns how the user boxes each class."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from hdpm_app.state.jobs import Job
from hdpm_app.state.workspace import Workspace
from hdpm_core.backbones.weights import SAM
from hdpm_core.base.errors import HdpmError
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.segmentation.class_style import ClassStyle, Margins

if TYPE_CHECKING:
    from hdpm_core.segmentation.clicks import PreparedImage

AHEAD = 2  # images
_OTHERS_KEPT = 2  # the latest, to which the user may go back
_MEASURED = 8  # the last boxes of the current class in each image. The newest counts whatever its class
_REMEMBERED_MARGINS = 15  # the latest of a class, so that a change of habit soon shows
_Step = tuple[Callable[[], object], Callable[..., None]]  # slow work, and what takes its result


class Preparing(QObject):
    """It does nothing until it is woken, so that someone who only looks at images pays nothing."""

    changed = Signal()

    def __init__(self, parent: QObject, workspace: Workspace) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self.awake = False
        self._names: list[str] = []  # the image on show, and then those that come next
        self._prepared: dict[Path, PreparedImage | None] = {}  # None for a file that cannot be read
        self._wanted: Box | None = None
        self._margins: dict[Path, dict[tuple[str, Box], Margins | None]] = {}
        self._styles: dict[str, ClassStyle] = {}
        self._job: Job | None = None
        workspace.editing.opened.connect(self._forget)
        workspace.editing.changed.connect(self._restyle)
        workspace.class_changed.connect(self._go_on)

    @property
    def image(self) -> "PreparedImage | None":
        """The one on show, once it is ready."""
        return next((self._prepared.get(record.path) for record in self._records()), None)

    def wake(self) -> None:
        """It stays asleep without the weights, which are never downloaded unasked."""
        self.awake = SAM.ready
        self._go_on()

    def sleep(self) -> None:
        self.awake = False

    def look_at(self, names: Sequence[str]) -> None:
        if names[:1] != self._names[:1]:
            self._wanted = None
        self._names = list(names)
        wanted = [record.path for record in self._records()]
        most = max(len(wanted), 1 + AHEAD) + _OTHERS_KEPT
        kept = [*(path for path in self._prepared if path not in wanted), *wanted[::-1]][-most:]
        self._prepared = {path: self._prepared[path] for path in kept if path in self._prepared}
        self._go_on()

    def want(self, view: Box | None) -> None:
        """A crop of the image on show, to be prepared before anything else."""
        self._wanted = view
        self._go_on()

    def style(self, name: str) -> ClassStyle:
        if name not in self._styles and (dataset := self._workspace.dataset) is not None:
            measured = (entry for of_image in self._margins.values() for entry in of_image.items())
            margins = [found for (class_name, _), found in measured if class_name == name and found]
            self._styles[name] = ClassStyle.in_images(dataset.images, name, margins[-_REMEMBERED_MARGINS:])
        return self._styles.get(name, ClassStyle())

    def _records(self) -> list[ImageRecord]:
        dataset = self._workspace.dataset
        return [dataset.image(name) for name in self._names if name in dataset] if dataset else []

    def _steps(self) -> Iterator[_Step]:
        """What is left to do, the most urgent first."""
        name, records = self._workspace.class_name, self._records()
        for record in records:
            if record.path not in self._prepared:
                yield partial(_prepare, record), partial(self._keep, record)
            elif record is records[0] and (image := self.image) is not None:
                if self._wanted and not image.has(self._wanted):
                    yield partial(image.prepare, self._wanted), _ignore
                yield from self._measure_margins(record, image, name)
        for image in filter(None, (self._prepared[record.path] for record in records[:AHEAD])):
            for view in image.likely_views(self.style(name)):
                if not image.has(view):
                    yield partial(image.prepare, view), _ignore

    def _measure_margins(self, record: ImageRecord, image: "PreparedImage", name: str) -> Iterator[_Step]:
        boxes = [
            (label.class_name, label.box) for label in record.labels if label.usable and not label.ignored
        ]
        known = self._margins.get(record.path, {})
        known = self._margins[record.path] = {key: known[key] for key in boxes if key in known}

        def take(found: dict[tuple[str, Box], Margins | None]) -> None:
            known.update(found)
            self._styles.clear()

        latest = {*[key for key in boxes if key[0] == name][-_MEASURED:], *boxes[-1:]}
        if new := [key for key in boxes if key in latest and key not in known]:
            yield (lambda: {key: image.margins_of(key[1]) for key in new}), take

    def _keep(self, record: ImageRecord, image: "PreparedImage | None") -> None:
        self._prepared[record.path] = image

    def _go_on(self) -> None:
        if not self.awake or self._job is not None or (step := next(self._steps(), None)) is None:
            return
        work, take = step

        def end() -> None:
            self._job, self.awake = None, self.awake and job.succeeded
            if job.succeeded:
                take(job.result)
            self.changed.emit()
            self._go_on()

        job = self._job = self._workspace.jobs.start(lambda _: work(), on_end=end)

    def _restyle(self) -> None:
        self._styles.clear()
        self._go_on()

    def _forget(self) -> None:
        if self._job is not None:
            self._job.abandon()
        self._job, self.awake, self._prepared, self._margins = None, False, {}, {}


def _prepare(record: ImageRecord) -> "PreparedImage | None":
    from hdpm_core.segmentation.clicks import PreparedImage
    from hdpm_core.segmentation.sam import sessions

    sessions()  # first, so that damaged weights are not taken for a damaged image
    try:
        return PreparedImage.of(record)
    except HdpmError:
        return None  # the canvas says why


def _ignore(_: object) -> None:
    pass
