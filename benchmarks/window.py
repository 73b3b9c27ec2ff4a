"""How the real window keeps up: python -m benchmarks.window DATASET CLASS [--label | --scroll]

It runs in a new process, with an empty feature cache and data folder, and is worked by mouse clicks. It needs
a display, such as Xvfb. Run it once beforehand, or compiling the kernels is timed too. It trains, detects
meanwhile, reviews, evaluates, and stops and resumes. With --label it labels a few of DATASET's photos from
nothing instead. With --scroll it only scrolls through DATASET; open_dataset.write_dataset makes a large one.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from PySide6.QtCore import QEventLoop, QPoint, QPointF, Qt, QTimer
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QTabWidget, QWidget

import hdpm_core
from benchmarks.stalls import STALL, StallWatch
from hdpm_app.launch import create_window, favour_the_window
from hdpm_app.state.workspace import Page
from hdpm_app.widgets.grid import ThumbnailGrid
from hdpm_core.backbones.weights import DINOV2
from hdpm_core.base.files import data_folder
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.model.detector import FEATURES
from hdpm_core.model.inference import Photo
from hdpm_core.model.settings import Settings

LAUNCHED = "HDPM_BENCHMARK_LAUNCHED"
STOP_AFTER = (0.5, 3, 8)  # seconds from pressing Resume
WHEEL_STEPS = 300
LABELLED_IMAGES, FOLDER_IMAGES, CLICKS = 3, 8, 5


class Bench:
    def __init__(self, explain_from: float | None) -> None:
        """With None, stalls are not watched for, which itself takes time."""
        self.window = create_window()
        sys.excepthook = sys.__excepthook__
        self.workspace = self.window.workspace
        self.workspace.failed.connect(lambda message: say(f"The window reports: {message}"))
        self.window.show()
        favour_the_window()
        QTest.qWaitForWindowExposed(self.window)
        self.window.repaint()
        self.window.activateWindow()  # for the keys, where there is no window manager
        if explain_from is not None:
            self._stalls = StallWatch(self._doing, explain_from)

    def close(self) -> None:
        self.window.close()
        self.wait(lambda: not self.window.isVisible())

    def wait(self, condition: Callable[[], object] = lambda: False, most: float = 900) -> float:
        """Run the event loop until `condition` holds, and return the seconds that took."""
        start, loop, timer = time.monotonic(), QEventLoop(), QTimer(interval=min(20, round(1000 * most)))
        timer.timeout.connect(lambda: loop.quit() if condition() or time.monotonic() - start > most else None)
        timer.start()
        loop.exec()
        timer.stop()
        return time.monotonic() - start

    def click(self, widget: QWidget, until: Callable[[], object]) -> float:
        assert widget.isVisible() and widget.isEnabled()
        start = time.monotonic()
        QTest.mouseClick(widget, Qt.MouseButton.LeftButton)
        self.wait(until)
        return time.monotonic() - start

    def go_to(self, page: Page) -> None:
        self.click(self.window.rail.buttons[page], lambda: True)

    def is_loaded(self, grid: ThumbnailGrid) -> bool:
        """Whether every tile in view has its thumbnail."""
        view, pitch = grid.viewport().rect(), grid.gridSize()
        rows = {
            grid.indexAt(QPoint(x, y)).row()
            for x in range(pitch.width() // 2, view.width(), pitch.width())
            for y in range(0, view.height(), pitch.height() // 2)
        } - {-1}
        pictures = [self.workspace.pictures.get(grid.describe(row).picture) for row in rows]
        return bool(pictures) and all(each is not None for each in pictures)

    def settle(self) -> None:
        """Wait until nothing goes on in the background."""
        self.wait(lambda: not self.workspace.jobs.busy)

    def press(self, key: Qt.Key, modifier: Qt.KeyboardModifier = Qt.KeyboardModifier.NoModifier) -> None:
        QTest.keyClick(self.window.windowHandle(), key, modifier)
        self.wait(most=0.1)

    def report_gaps(self, during: str) -> None:
        say("\n".join(self._stalls.report(during)))

    def _doing(self) -> str:
        live = self.workspace.training.live
        task = live.task if live else self.workspace.opening.progress
        doing = task.task if task else (live.node_id or "between nodes") if live else "no task"
        return f"{self.window.page.name.title()} page, {doing}"


def say(line: str) -> None:
    print(line, flush=True)


def open_dataset(bench: Bench, path: Path, class_name: str) -> None:
    workspace, start = bench.workspace, time.monotonic()
    bench.window.commands.open(path)
    bench.wait(lambda: not workspace.opening.running)
    if workspace.dataset is None:
        sys.exit(2)
    say(f"Opened {len(workspace.dataset.images):,} images: {time.monotonic() - start:.2f} s")
    known = workspace.dataset.class_counts()
    workspace.choose_class(workspace.dataset.resolve_class(class_name) if known else class_name)
    bench.wait(lambda: bench.is_loaded(bench.window.dataset.browser.grid))
    bench.report_gaps("while opening")


def scroll(bench: Bench) -> None:
    grid, centre = bench.window.dataset.browser.grid, QPointF(50, 50)
    plain = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False
    for _ in range(WHEEL_STEPS):
        QApplication.sendEvent(
            grid.viewport(), QWheelEvent(centre, centre, QPoint(), QPoint(0, -120), *plain)
        )
        bench.wait(most=0.016)
    waits, bar = [bench.wait(lambda: bench.is_loaded(grid))], grid.verticalScrollBar()
    for tenth in range(1, 11):
        bar.setValue(bar.maximum() * tenth // 10)
        waits.append(bench.wait(lambda: bench.is_loaded(grid)))
    say(f"Thumbnails in view after scrolling or a jump: {max(waits):.2f} s at worst")
    bench.report_gaps("while scrolling")


def label(bench: Bench, images: Sequence[ImageRecord], class_name: str) -> None:
    """Copies of the `images` are open without their labels, which say where to click."""
    page, truth = bench.window.dataset, {image.path.name: image.labels for image in images}
    canvas, buttons = page.editor.canvas, Qt.MouseButton

    def point_at(box: Box) -> QPoint:
        centre = canvas.area_of(box).center().toPoint()
        for step in range(6, -1, -1):
            QTest.mouseMove(canvas, centre - QPoint(10 * step, 6 * step))
            bench.wait(most=0.03)
        return centre

    bench.wait(lambda: canvas.ready)
    canvas.setFocus()
    bench.press(Qt.Key.Key_W)
    assert canvas.drawing
    for number in range(1, LABELLED_IMAGES + 1):
        bench.wait(lambda: canvas.ready and page.editor.clicks.preparing.image)
        for proposal in list(canvas.proposals.values())[:1]:
            QTest.mouseClick(canvas, buttons.RightButton, pos=point_at(proposal.box))
        for each in [each for each in truth[canvas.record.path.name] if each.class_name == class_name][
            :CLICKS
        ]:
            QTest.mouseClick(canvas, buttons.LeftButton, pos=point_at(each.box))
        bench.press(Qt.Key.Key_S)
        if number == 1:
            bench.press(Qt.Key.Key_M)
            bench.wait(lambda: not page.proposing.finding.task.running)
        say(f"Image {number}: {len(canvas.record.labels)} boxes, {len(canvas.proposals)} proposals")
        bench.wait(most=0.6)  # F is refused just after proposals have appeared
        bench.press(Qt.Key.Key_F)
        if number == 1:  # the later updates run while the pointer moves
            bench.settle()
        bench.report_gaps(f"while labelling image {number}")
    bench.press(Qt.Key.Key_G)
    bench.settle()
    bench.report_gaps("in the grid of proposals")


def train(bench: Bench, features: str, seconds: float) -> None:
    workspace, page, training = bench.workspace, bench.window.train, bench.workspace.training

    def has_card() -> bool:
        cards = [workspace.pictures.get(card.picture) for card in page.tree_view.cards.values()]
        return bool(cards) and cards[0] is not None and bench.is_loaded(page.node_panel.examples.grid)

    bench.go_to(Page.TRAIN)
    page.setup.choices.features.choose(features)
    end = time.monotonic() + seconds
    first = bench.click(page.setup.train, lambda: has_card() or not training.live)
    if not training.live:
        sys.exit(2)
    say(f"Train pressed to the first card with thumbnails: {first:.2f} s")
    bench.report_gaps("until the first card")

    bench.wait(lambda: training.model or not training.live, max(0.02, end - time.monotonic()))
    if training.live and training.model:
        detect(bench)
    else:
        say("Detection during training: not timed, since there was no model yet. Raise --seconds.")
    bench.wait(lambda: not training.live, max(0.02, end - time.monotonic()))
    bench.report_gaps(f"in the rest of {seconds:g} s of training")
    if training.finished:
        say("Training had finished by then.")
        review_and_evaluate(bench)
        bench.click(page.header.anew, page.setup.isVisible)
        bench.click(page.setup.train, lambda: workspace.tree)
    stop_and_resume(bench)


def detect(bench: Bench) -> None:
    detecting = bench.workspace.detecting
    bench.go_to(Page.DETECT)
    times = []
    for image in bench.workspace.dataset.images[:3]:
        detecting.add([Photo(image.path, image.upright)])
        times.append(f"{bench.wait(lambda: detecting.complete):.2f}")
    say(f"Detection during training, three images in turn: {', '.join(times)} s")
    bench.go_to(Page.TRAIN)


def review_and_evaluate(bench: Bench) -> None:
    bench.go_to(Page.REVIEW)
    bench.wait(lambda: bench.workspace.reviewing.queue or not bench.workspace.jobs.busy)
    for _ in range(5):
        bench.wait(lambda: bench.window.review.editor.canvas.ready, 1)
        bench.press(Qt.Key.Key_Space)
    bench.settle()
    bench.report_gaps("while reviewing")
    bench.go_to(Page.EVALUATE)
    bench.settle()
    for tabs in bench.window.evaluate.findChildren(QTabWidget):
        for place in range(tabs.count()):
            tabs.setCurrentIndex(place)
            bench.wait(most=0.3)
    bench.report_gaps("while evaluating")
    bench.go_to(Page.TRAIN)


def stop_and_resume(bench: Bench) -> None:
    header, setup, training = bench.window.train.header, bench.window.train.setup, bench.workspace.training
    for delay in (0, *STOP_AFTER):
        if delay:
            bench.settle()
            if training.finished:
                bench.click(header.anew, setup.isVisible)
            bench.click(setup.train if training.finished else header.resume, lambda: True)
            bench.wait(lambda: not training.live, delay)
        if training.live:
            doing = header.detail.text()
            say(f"Stop acts in {bench.click(header.stop, lambda: not training.live):.2f} s ({doing})")
    bench.report_gaps("while stopping and resuming")


def to_label(options: argparse.Namespace) -> list[ImageRecord]:
    images = hdpm_core.open_dataset(options.dataset).images
    having = [image for image in images if any(e.class_name == options.class_name for e in image.labels)]
    return having[:FOLDER_IMAGES] or sys.exit(f"No image has a box of the class {options.class_name}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("class_name", metavar="class")
    parser.add_argument("--features", choices=FEATURES, default=Settings().features)
    parser.add_argument("--seconds", type=float, default=180, help="how long to train before the first Stop")
    parser.add_argument("--explain", type=float, default=STALL, help="give the causes of gaps this long")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--label", action="store_true", help="label photos, instead of training")
    instead.add_argument("--scroll", action="store_true", help="open and scroll, instead of training")
    options = parser.parse_args()
    if LAUNCHED not in os.environ:
        with tempfile.TemporaryDirectory() as folder:
            if (weights := DINOV2.file.parent).is_dir():
                shutil.copytree(weights, Path(folder, "data", weights.name))
            if options.label:
                Path(folder, "data", "photos").mkdir(parents=True)
                for image in to_label(options):
                    shutil.copyfile(image.path, Path(folder, "data", "photos", image.path.name))
            fresh = {"HDPM_DATA_DIR": f"{folder}/data", "HDPM_CACHE_DIR": f"{folder}/cache"}
            environment = os.environ | fresh | {LAUNCHED: str(time.time())}
            sys.exit(subprocess.call([sys.executable, *sys.orig_argv[1:]], env=environment))

    images = to_label(options) if options.label else ()
    application = QApplication(["hdpm"])
    bench = Bench(options.explain)
    say(f"Window shown ({application.platformName()}): {time.time() - float(os.environ[LAUNCHED]):.2f} s")
    try:
        open_dataset(bench, data_folder() / "photos" if images else options.dataset, options.class_name)
        if images:
            label(bench, images, options.class_name)
        elif options.scroll:
            scroll(bench)
        else:
            train(bench, options.features, options.seconds)
    finally:
        bench.close()


if __name__ == "__main__":
    main()
