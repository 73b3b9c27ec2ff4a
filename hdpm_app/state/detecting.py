"""The images on the Detect page, the model in use, and what it has found so far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from hdpm_app.state.failures import explain
from hdpm_app.state.jobs import CancellableTask, Jobs
from hdpm_app.state.loading import tasks
from hdpm_app.state.pictures import Pictures
from hdpm_app.state.playback import Playback
from hdpm_core.base.events import Event, Progress
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.wording import count
from hdpm_core.counting.counts import Correction, corrected
from hdpm_core.data.dataset import Dataset
from hdpm_core.data.media import find_media, time_taken
from hdpm_core.export.results import Results
from hdpm_core.model.inference import Photo, Prediction, detect_images
from hdpm_core.model.model import DetectOptions, Model
from hdpm_core.model.tree import UNFAMILIAR_ID
from hdpm_core.ops.detections import Detection


@dataclass(frozen=True)
class _Searched(Event):
    photo: Photo
    outcome: Prediction | str  # or why it failed
    time: str | None


class Detecting(QObject):
    photos_changed = Signal()
    model_changed = Signal()
    changed = Signal()  # predictions, thresholds or progress
    outdated = Signal(object)  # the photos whose predictions have changed, before `changed` says so
    wrote = Signal(str, object)  # the news, and the path
    failed = Signal(str)

    def __init__(self, parent: QObject, jobs: Jobs, pictures: Pictures) -> None:
        super().__init__(parent)
        self._jobs, self._pictures = jobs, pictures
        self.search, self.exporting = CancellableTask(self, jobs), CancellableTask(self, jobs)
        self._watched = False
        self._due = False  # something has changed since the search was last started
        self.trained: Model | None = None
        self.opened: tuple[Path, Model] | None = None
        self._prefers_opened = False
        self.model: Model | None = None
        self.options = DetectOptions()
        self.photos: list[Photo] = []
        # Everything above the slider's floor, so that moving the slider needs no more work.
        self.predictions: dict[Photo, Prediction] = {}
        self.failures: dict[Photo, str] = {}
        self.times: dict[Photo, str | None] = {}  # when each was taken
        self.unfamiliar: dict[Photo, list[Detection]] = {}  # of the photos that have any
        # `predictions` include these, and so will those of another model.
        self.corrections: dict[Photo, list[Correction]] = {}
        self._uncorrected: dict[Photo, Prediction] = {}
        self.chosen_thresholds: dict[str, float] = {}  # other classes are at the model's own
        self.thresholds: dict[str, float] = {}
        self.playback = Playback(self, jobs, self.exporting)
        self.playback.wrote.connect(self.wrote)
        self.search.changed.connect(self.changed)
        self.exporting.changed.connect(self.changed)

    @property
    def waiting(self) -> int:
        """How many photos have not been searched."""
        return len(self.photos) - len(self.predictions) - len(self.failures)

    @property
    def complete(self) -> bool:
        return self.waiting == 0

    def offer_trained(self, model: Model | None) -> None:
        self.trained = model
        self.prefer_opened(self._prefers_opened)

    def offer_opened(self, path: Path, model: Model) -> None:
        self.opened = path, model
        self.prefer_opened(True)

    def prefer_opened(self, prefer: bool) -> None:
        self._prefers_opened = prefer
        model = self.opened[1] if self.opened and (prefer or self.trained is None) else self.trained
        if model is not self.model:
            self.model = model
            self._choose_thresholds({})
            self._search_afresh()
        self.model_changed.emit()

    def set_scale(self, scale: str, zoom: float) -> None:
        """As `DetectOptions` has them."""
        if (options := DetectOptions(zoom=zoom, scale=scale)) != self.options:
            self.options = options
            self._search_afresh()

    def watch(self, watched: bool) -> None:
        """Work starts only while someone looks, so that a new model does not take cores from training."""
        self._watched = watched
        self.playback.watch(watched)
        if watched and self._due:
            self.resume()

    def add_paths(self, paths: list[Path]) -> None:
        """Images, videos and folders of either."""

        def take(found: tuple[list[Path], list[Path]]) -> None:
            stills, videos = found
            if stills:
                self.add([Photo(path) for path in stills])
            if videos:
                self.playback.open(videos)
            if not (stills or videos):
                self.failed.emit(f"There are no images or videos in {', '.join(map(str, paths))}.")

        self._jobs.start(lambda monitor: find_media(paths, monitor), take)

    def add(self, photos: Sequence[Photo]) -> None:
        """New photos go first. One that is given again is read again. They take the place of a video."""
        self.playback.close()
        self._pictures.forget({photo.path for photo in photos})
        self._forget(photos)
        self.photos = list(dict.fromkeys([*photos, *self.photos]))
        self.photos_changed.emit()
        self.resume()

    def clear(self) -> None:
        self.playback.close()
        self._remove(self.photos)

    def leave_dataset(self, old: Dataset, new: Dataset | None) -> None:
        """Its images go with it, or they would be searched and exported along with the next one's."""
        if self.photos:
            gone = {image.path for image in old.images} - {
                image.path for image in (new.images if new else ())
            }
            if leaving := [photo for photo in self.photos if photo.path in gone]:
                self._remove(leaving)

    def resume(self) -> None:
        """Search the photos that are waiting. `search.cancel` stops that, and keeps what was found."""
        self._due = not self._watched
        if self._watched and (model := self.model) is not None and not self.complete:
            options = replace(self.options, min_score=model.lowest_score)
            photos = [p for p in self.photos if not (p in self.predictions or p in self.failures)]
            done = len(self.photos) - len(photos)
            self.search.start(
                "Detecting",
                lambda monitor: _search(model, options, photos, done, monitor),
                on_event=self._hear,
            )
        else:
            self.search.cancel()
            self.changed.emit()

    def set_threshold(self, class_names: Sequence[str], threshold: float | None) -> None:
        """None gives the classes the model's own."""
        others = {name: value for name, value in self.chosen_thresholds.items() if name not in class_names}
        self.set_thresholds(others if threshold is None else others | dict.fromkeys(class_names, threshold))

    def set_thresholds(self, chosen: Mapping[str, float]) -> None:
        self._choose_thresholds(dict(chosen))
        self.playback.changed.emit()
        self.changed.emit()

    def correct(self, photo: Photo, correction: Correction | None) -> None:
        """None takes back the photo's last one."""
        earlier = self.corrections.pop(photo, [])
        if corrections := [*earlier, correction] if correction else earlier[:-1]:
            self.corrections[photo] = corrections
        self._take(self._uncorrected[photo])
        self.changed.emit()

    def settle_unfamiliar(self, photo: Photo, detection: Detection) -> None:
        """The user has said what it is."""
        if others := [each for each in self.unfamiliar.pop(photo, ()) if each != detection]:
            self.unfamiliar[photo] = others
        self.changed.emit()

    def shown(self, photo: Photo) -> list[Detection]:
        prediction = self.predictions.get(photo)
        return prediction.detections.above(self.thresholds).to_list() if prediction else []

    def results(self) -> Results:
        predictions = [self.predictions[photo] for photo in self.photos if photo in self.predictions]
        return Results(predictions, self.thresholds, self.model is None or self.model.calibrated)

    def export(
        self, to: str, out: Path, colours: Mapping[str, str] | None = None, *, overwrite: bool = False
    ) -> None:
        """What is shown, in a form that `EXPORTS` names."""
        results = replace(self.results(), colours=colours)
        lacking = f" It leaves out {count(len(self.failures), 'image')} that failed." * bool(self.failures)
        lacking += f" It leaves out {count(self.waiting, 'image')} not yet searched." * bool(self.waiting)

        def write(monitor: Monitor) -> str:
            remarks = tasks.export_detections(results, out, to, monitor, overwrite=overwrite)
            return " ".join([f"Wrote {count(results.count, 'detection')} to {out}.{lacking}", *remarks])

        self.exporting.start("Exporting", write, lambda news: self.wrote.emit(news, out))

    def _search_afresh(self) -> None:
        self._forget(self.photos)
        self.playback.use(self.model, self.options)
        self.resume()

    def _choose_thresholds(self, chosen: dict[str, float]) -> None:
        defaults = self.model.thresholds if self.model else {}
        self.chosen_thresholds, self.thresholds = chosen, defaults | chosen
        self.playback.thresholds = self.thresholds

    def _remove(self, photos: Sequence[Photo]) -> None:
        leaving = set(photos)
        self._forget(photos)
        for photo in photos:
            self.corrections.pop(photo, None)
        self.photos = [photo for photo in self.photos if photo not in leaving]
        self.photos_changed.emit()
        self.resume()

    def _forget(self, photos: Sequence[Photo]) -> None:
        for photo in photos:
            for known in (self.predictions, self._uncorrected, self.failures, self.times, self.unfamiliar):
                known.pop(photo, None)
        self.outdated.emit(photos)

    def _take(self, prediction: Prediction) -> None:
        photo = prediction.photo
        found = corrected(prediction.detections, self.corrections.get(photo, ()))
        self._uncorrected[photo] = prediction
        self.predictions[photo] = replace(prediction, detections=found)
        self.unfamiliar.pop(photo, None)
        if (rejected := found.node == UNFAMILIAR_ID).any():
            self.unfamiliar[photo] = found[rejected].to_list()
        self.outdated.emit([photo])

    def _hear(self, event: Event) -> None:
        if isinstance(event, _Searched):
            if isinstance(event.outcome, str):
                self.failures[event.photo] = event.outcome
            else:
                self.times[event.photo] = event.time
                self._take(event.outcome)


def _search(model: Model, options: DetectOptions, photos: list[Photo], done: int, monitor: Monitor) -> None:
    """`done` photos were searched before these."""
    outcomes = detect_images(model, photos, options, monitor)
    for number, (photo, outcome) in enumerate(zip(photos, outcomes, strict=True), start=done + 1):
        found = explain(outcome) if isinstance(outcome, Exception) else outcome
        monitor.report(_Searched(photo, found, time_taken(photo.path)))
        monitor.report(Progress("Detecting", number, done + len(photos)))
