"""The boxes that a model proposes for the open dataset, found here or sent from Detect."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from hdpm_app.state.failures import explain
from hdpm_app.state.jobs import Job
from hdpm_app.state.wording import count
from hdpm_app.state.workspace import Workspace
from hdpm_core.base.events import Event
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.classes import class_key
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.editing.proposals import Proposal, entropy
from hdpm_core.data.editing.verdicts import Labelling
from hdpm_core.detector.inference import detect_images
from hdpm_core.detector.model import DetectOptions

if TYPE_CHECKING:
    from hdpm_core.detector.model import Model
    from hdpm_core.ops.detections import Detection

_SHARE_OF_THRESHOLD = 0.5  # a wrong proposal costs one key, and a missing one a drawing
_Unfinished = tuple[ImageRecord, dict[str, str]]  # with the dataset's spelling of each class to look for


@dataclass(frozen=True)
class _Proposed(Event):
    image: str
    proposals: tuple[Proposal, ...] = ()
    failure: str | None = None


class Proposing(QObject):
    changed = Signal()  # progress, or what can be asked for
    arrived = Signal(bool)  # there are new proposals; true if the user is waiting for them

    def __init__(self, parent: QObject, workspace: Workspace) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self.job: Job | None = None
        self.searched = self.total = 0
        self._by_image: dict[str, tuple[Proposal, ...]] = {}
        self._failures: list[str] = []
        workspace.editing.opened.connect(self._forget)
        workspace.detecting.model_changed.connect(self.changed)

    @property
    def model(self) -> "Model | None":
        return self._workspace.detecting.model

    def of(self, image: str) -> tuple[Proposal, ...]:
        """Answered ones too, since undo may open them again."""
        return self._by_image.get(image, ())

    def waiting(self, image: ImageRecord) -> list[Proposal]:
        return [each for each in self.of(image.name) if each.is_open(Labelling.of(image))]

    def most_useful_first(self, images: Iterable[ImageRecord]) -> list[ImageRecord]:
        """Test images come last, because training learns nothing from them."""
        return sorted(images, key=lambda image: (image.split == "test", -entropy(self.waiting(image))))

    def unfinished(self) -> Iterator[_Unfinished]:
        """The images that may lack boxes of the model's classes. Nobody has looked for a class with none."""
        model, dataset = self.model, self._workspace.dataset
        if model is None or dataset is None:
            return
        known = {class_key(name): name for name in dataset.class_counts()}
        spelt = {name: known.get(class_key(name)) for name in model.class_names}
        all_known = all(spelt.values())
        for image in dataset.images:
            if all_known and image.labelled and not image.started_classes:
                continue  # the usual case, kept quick because this is asked after each edit
            wanted = {
                name: own or name for name, own in spelt.items() if not (own and image.is_complete_for(own))
            }
            if wanted:
                yield image, wanted

    def start(self) -> None:
        model, dataset, editing = self.model, self._workspace.dataset, self._workspace.editing
        images = list(self.unfinished())
        if model is None or self.job is not None or not images:
            return
        self.searched, self.total, self._failures = 0, len(images), []
        self.job = self._workspace.jobs.start(
            lambda monitor: _search(model, images, monitor),
            on_event=self._hear,
            on_end=lambda: self._end(awaited=editing.dataset is dataset),
        )
        self.changed.emit()

    def stop(self) -> None:
        """What has been found so far is kept."""
        if self.job is not None:
            self.job.stop()

    def add(self, detections: "Mapping[str, Sequence[Detection]]") -> None:
        calibrated = self.model is None or self.model.calibrated
        self._by_image |= {
            image: tuple(_proposal(each, each.class_name, calibrated) for each in found)
            for image, found in detections.items()
        }
        self.changed.emit()

    def take(self, detections: "Mapping[str, Sequence[Detection]]") -> None:
        """`add`, and lead the user to them."""
        self.add(detections)
        self._announce("Each of those detections has its box already, or was dismissed.", awaited=True)

    def rename(self, old: str, new: str) -> None:
        """Or accepting a proposal would bring the old name back."""
        if old and new:
            self._by_image = {
                image: tuple(
                    replace(each, class_name=new) if each.class_name == old else each for each in found
                )
                for image, found in self._by_image.items()
            }

    def _hear(self, event: Event) -> None:
        if isinstance(event, _Proposed):
            self._by_image[event.image] = event.proposals
            self._failures += [event.failure] if event.failure else []
            self.searched += 1
            self.changed.emit()

    def _end(self, awaited: bool) -> None:
        self.job = None
        if failures := self._failures:
            more = f" {count(len(failures) - 1, 'other image')} failed too." if failures[1:] else ""
            self._workspace.failed.emit(f"{failures[0]}{more}")
        self._announce(f"The model found nothing new in {count(self.searched, 'image')}.", awaited)

    def _announce(self, if_none: str, awaited: bool) -> None:
        dataset = self._workspace.dataset
        if dataset and any(name in dataset and self.waiting(dataset.image(name)) for name in self._by_image):
            self.arrived.emit(awaited)
        else:
            self._workspace.told.emit(if_none)
        self.changed.emit()

    def _forget(self) -> None:
        if self.job is not None:
            self.job.abandon()
        self.job, self._by_image = None, {}
        self.changed.emit()


def _proposal(detection: "Detection", class_name: str, calibrated: bool) -> Proposal:
    return Proposal(class_name, detection.box, detection.score if calibrated else None)


def _search(model: "Model", images: list[_Unfinished], monitor: Monitor) -> None:
    share = _SHARE_OF_THRESHOLD if model.calibrated else 1
    floors = {name: share * model.threshold(name) for name in model.class_names}

    options = DetectOptions(min(floors.values()))
    outcomes = detect_images(model, [image for image, _ in images], options, monitor)
    for (image, spelt), outcome in zip(images, outcomes, strict=True):
        if isinstance(outcome, Exception):
            monitor.report(_Proposed(image.name, failure=explain(outcome)))
            continue
        found = [each for each in outcome.detections.above(floors).to_list() if each.class_name in spelt]
        proposals = tuple(_proposal(each, spelt[each.class_name], model.calibrated) for each in found)
        monitor.report(_Proposed(image.name, proposals))
