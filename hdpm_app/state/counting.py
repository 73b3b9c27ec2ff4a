"""Detect's answers: the plan in force, and a count for each image and video on the page."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from hdpm_app.state.detecting import Detecting
from hdpm_app.state.loading import tasks
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Progress
from hdpm_core.base.files import data_folder
from hdpm_core.base.monitor import Monitor
from hdpm_core.base.wording import count as count_text
from hdpm_core.counting.counts import Count, count_image
from hdpm_core.counting.plan import Plan, load_plan, save_plan
from hdpm_core.model.inference import Photo

Source = Photo | Path  # the second is a video
_SLICE = 0.015  # seconds of counting images, after which the window has its turn


def last_plan() -> Path:
    return data_folder() / "last-plan.json"


def path_of(source: Source) -> Path:
    return source.path if isinstance(source, Photo) else source


class Counting(QObject):
    changed = Signal()
    listed = Signal()  # `sources`
    plan_changed = Signal()

    def __init__(self, detecting: Detecting) -> None:
        super().__init__(detecting)
        self._detecting, self._playback = detecting, detecting.playback
        self.plan = Plan()
        self.sources: list[Source] = []
        self.counts: dict[Source, Count] = {}
        self.totals = Counter[str]()  # by class
        self.verdicts = Counter[str | None]()
        self._verdicts: dict[Source, str | None] = {}
        self._thresholds: Mapping[str, float] = {}
        self._stale: dict[Source, None] = {}
        self._later = QTimer(self, singleShot=True, interval=0)
        self._later.timeout.connect(self._catch_up)
        detecting.outdated.connect(self._outdate)
        detecting.changed.connect(self._catch_up)
        detecting.photos_changed.connect(self._list)
        self._playback.files_changed.connect(self._list)
        self._playback.tallies.changed.connect(self._take_tallies)

    def verdict(self, source: Source) -> str | None:
        return self._verdicts.get(source)

    def time(self, source: Source) -> str | None:
        if isinstance(source, Photo):
            return self._detecting.times.get(source)
        return tally.time if (tally := self._playback.tallies.videos.get(source)) else None

    def failure(self, source: Source) -> str | None:
        if isinstance(source, Photo):
            return self._detecting.failures.get(source)
        error = self._playback.searches.failures.get(source) if self._playback.searches else None
        return str(error) if error else None

    def set_plan(self, plan: Plan) -> None:
        """It is also kept as the last one, so that none is lost for want of saving."""
        self.plan = plan
        self._playback.set_plan(plan)
        self._outdate(self.sources)
        self._catch_up()
        self.plan_changed.emit()
        if plan.parts:
            with suppress(HdpmError):
                save_plan(self._whole_plan(), last_plan())

    def open_plan(self, path: Path) -> None:
        try:
            plan = load_plan(path)
            if (model := self._detecting.model) is not None:
                plan.check_classes(model.class_names)
                model.with_thresholds(plan.thresholds)  # which checks them
        except HdpmError as error:
            self._detecting.failed.emit(str(error))
            return
        self._detecting.set_thresholds(plan.thresholds)
        self.set_plan(plan)

    def save_plan(self, path: Path) -> None:
        try:
            save_plan(self._whole_plan(), path)
        except HdpmError as error:
            self._detecting.failed.emit(str(error))
        else:
            self._detecting.wrote.emit(f"Saved the plan as {path}. 'hdpm count' takes it with --plan.", path)

    def export_table(self, out: Path, sub_categories: Mapping[tuple[str, str], str]) -> None:
        """The user has agreed to replace `out`."""
        names, plan, fixed = tuple(self._detecting.thresholds), self.plan, set(self._detecting.corrections)
        times = {source: self.time(source) for source in self.sources}

        def write(counts: Iterable[tuple[Source, Count]]) -> None:
            columns = tasks.Columns(names, plan, sub_categories, "corrected" if fixed else None)
            with tasks.new_table(out, columns, overwrite=True) as table:
                for source, count in counts:
                    table.add(columns.row(str(path_of(source)), count, times[source], source in fixed))

        self._export(write, "Wrote the counts of", out)

    def export_copies(self, folder: Path, *, by_verdict: bool) -> None:
        names, plan = tuple(self._detecting.thresholds), self.plan

        def write(counts: Iterable[tuple[Source, Count]]) -> None:
            sorter = tasks.Sorter(folder, names, plan, by_verdict=by_verdict)
            for source, count in counts:
                sorter.copy(path_of(source), count)

        self._export(write, "Copied", folder)

    def _export(self, write: Callable[[Iterable[tuple[Source, Count]]], None], did: str, out: Path) -> None:
        if self._stale:
            QTimer.singleShot(0, self, lambda: self._export(write, did, out))
            return
        counts = [(source, self.counts[source]) for source in self.sources if source in self.counts]
        news = f"{did} {count_text(len(counts), 'file')} to {out}."
        if others := len(self.sources) - len(counts):
            news += f" That leaves out {others:,}, unreadable or not yet counted."

        def reporting(monitor: Monitor) -> Iterator[tuple[Source, Count]]:
            for done, pair in enumerate(counts):
                monitor.check()
                monitor.report(Progress("Exporting", done, len(counts)))
                yield pair

        self._detecting.exporting.start(
            "Exporting",
            lambda monitor: write(reporting(monitor)),
            lambda _: self._detecting.wrote.emit(news, out),
        )

    def _whole_plan(self) -> Plan:
        return replace(self.plan, thresholds=self._detecting.chosen_thresholds)

    def _list(self) -> None:
        self.sources = [*self._playback.files, *self._detecting.photos]
        self._outdate(self.counts.keys() - self.sources)
        self.listed.emit()
        self._catch_up()

    def _take_tallies(self) -> None:
        self._outdate(file for file in self._playback.files if self._count(file) is not self.counts.get(file))
        self._catch_up()
        self.changed.emit()

    def _outdate(self, sources: Iterable[Source]) -> None:
        self._stale.update(dict.fromkeys(sources))

    def _catch_up(self) -> None:
        if self._thresholds != self._detecting.thresholds:
            self._thresholds = self._detecting.thresholds
            self._outdate(self.counts)
        if not self._stale or (self._later.isActive() and len(self._stale) > 1):
            return
        deadline = time.thread_time() + _SLICE
        while self._stale and time.thread_time() < deadline:
            source, _ = self._stale.popitem()
            if (old := self.counts.pop(source, None)) is not None:
                self.totals.subtract(old.counts)
                self.verdicts[self._verdicts.pop(source)] -= 1
            if (new := self._count(source)) is not None:
                self.counts[source], self._verdicts[source] = new, self.plan.verdict(new.counts)
                self.totals.update(new.counts)
                self.verdicts[self._verdicts[source]] += 1
        if self._stale:
            self._later.start()
        self.changed.emit()

    def _count(self, source: Source) -> Count | None:
        if isinstance(source, Path):
            tally = self._playback.tallies.videos.get(source) if source in self._playback.files else None
            return tally.count if tally and tally.complete else None
        if (prediction := self._detecting.predictions.get(source)) is None:
            return None
        return count_image(prediction.detections.above(self._thresholds), prediction.size, self.plan)
